"""Joining the lines of a paragraph."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from perdure.documents.readers.pdf.geometry import Piece, around, joined

RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_BROKEN_WORD = re.compile(r"[^\W\d_]{2}[-\u00ad\u2010]$")
_UNSPACED = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]{2}")


def reading_order(line: list[Piece]) -> str:
    """The text of one line."""
    text = joined(line).text
    if len(line) > 1 and not text.isascii() and 3 * len(RIGHT_TO_LEFT.findall(text)) > len(text):
        return " ".join(piece.text for piece in reversed(line))
    return text


def paragraphs(lines: list[Piece]) -> Iterator[str]:
    """The paragraphs in a block of lines. A line that ends well short of the rest stays a line."""
    box = around(lines)
    gaps = [line.top - before.bottom for before, line in pairwise(lines)]
    usual, runs = min(gaps, default=0), [[lines[0].text]]
    for (before, line), gap in zip(pairwise(lines), gaps, strict=True):
        if gap > min(usual, 0.5 * line.height) + 0.4 * line.height and _starts_anew(
            before, line, gap - usual
        ):
            yield "\n".join(map(unwrap, runs))
            runs = [[line.text]]
        elif _ends_early(before, line, box):
            runs.append([line.text])
        else:
            runs[-1].append(line.text)
    yield "\n".join(map(unwrap, runs))


def _starts_anew(before: Piece, line: Piece, extra: float) -> bool:
    """A wide gap ends a paragraph, unless the text is double-spaced and the sentence goes on."""
    ended = extra > 0.4 * line.height or len(before.text) < 40 or before.text[-1] in ".:!?"
    return ended and not line.text[0].islower()


def _ends_early(before: Piece, line: Piece, box: Piece) -> bool:
    """Whether the next line's first word would have fitted on this one."""
    word = (line.right - line.left) * (len(line.text.split(" ", 1)[0]) + 3) / len(line.text)
    room = (box.right - box.left) - (before.right - before.left)
    return (room > word + 2 * line.height or len(before.text) < 35) and not line.text[0].islower()


def unwrap(lines: Iterable[str]) -> str:
    """Lines as one, with the words whole that a line's end had broken."""
    parts: list[str] = []
    for line in filter(None, lines):
        if not parts or _UNSPACED.match(parts[-1][-1] + line[0]):
            parts.append(line)
        elif _BROKEN_WORD.search(parts[-1][-3:]):
            # "de-" and "salination" lose the hyphen. "non-" and "GAAP", or "up-to-", keep it.
            if line[0].islower() and "-" not in parts[-1].rsplit(" ", 1)[-1][:-1]:
                parts[-1] = parts[-1][:-1]
            parts.append(line)
        else:
            parts.append(f" {line}")
    return "".join(parts).replace("~~ ~~", " ")
