"""What liteparse's text leaves out of a line: raised and lowered digits, and struck words."""

import ctypes
import re
from bisect import bisect
from functools import cached_property
from itertools import groupby

import pypdfium2
import pypdfium2.raw as pdfium

from perdure.documents.readers.pdf.geometry import Piece, Rule, joined, lines_of
from perdure.documents.readers.typography import lowered, raised, struck

FORMULA = re.compile(r"\$[^$]*(?:\\[a-z]{2}|[_^]\{)")
"""liteparse writes mathematics as LaTeX, with its own superscripts and bars."""
_PRECISION = 16  # Pdfium converts coordinates from whole pixels.


class Glyphs:
    """The characters of a page, each with its baseline. Loaded only if a word needs them."""

    def __init__(self, document: pypdfium2.PdfDocument, number: int) -> None:
        self._document, self._number = document, number

    @cached_property
    def _page(self) -> pypdfium2.PdfPage:
        return self._document[self._number - 1]

    @cached_property
    def _text(self) -> pypdfium2.PdfTextPage:
        return self._page.get_textpage()

    def baselines(self, word: Piece) -> list[float] | None:
        """How high each character of a word stands, or None if the word cannot be found."""
        width, height = (round(side * _PRECISION) for side in self._page.get_size())
        point = pypdfium2.PdfPosConv(self._page, (0, 0, width, height, 0)).to_page(
            round((word.left + 1) * _PRECISION), round(word.y * _PRECISION)
        )
        index = self._text.get_index(*point, 2, word.height / 3)
        if index is None or self._page.get_rotation():
            return None
        x, y, found = ctypes.c_double(), ctypes.c_double(), []
        # Pdfium invents a space or a line break where the baseline moves.
        for at in range(index, min(index + 3 * len(word.text), self._text.count_chars())):
            if not (character := chr(pdfium.FPDFText_GetUnicode(self._text, at))).isspace():
                pdfium.FPDFText_GetCharOrigin(self._text, at, x, y)
                found.append((character, y.value))
        found = found[: len(word.text)]
        # liteparse straightens dashes and quotation marks, so only the rest can be compared.
        same = len(found) == len(word.text) and all(
            ours == theirs or not ours.isalnum()
            for ours, (theirs, _) in zip(word.text, found, strict=True)
        )
        return [baseline for _, baseline in found] if same else None


def mark_scripts(pieces: list[Piece], glyphs: Glyphs) -> None:
    """Rewrite superscripts and subscripts, which would otherwise turn 10⁴ into 104."""
    for line in lines_of(pieces):
        if len(line) == 1 and all(w.height > 0.93 * line[0].height for w in line[0].words):
            continue
        if any(FORMULA.search(piece.text) for piece in line):
            continue
        words = [(piece, word) for piece in line for word in piece.words or [piece]]
        usual = sorted(words, key=lambda pair: pair[1].height)[len(words) // 2][1]
        for at, (piece, word) in enumerate(words):
            before = words[at - 1][1] if at else None
            if (text := _scripted(word, before, usual, glyphs)) != word.text:
                word.text = text
                piece.text = joined(piece.words or [word]).text


def _scripted(word: Piece, before: Piece | None, usual: Piece, glyphs: Glyphs) -> str:
    if before and word.height < 0.9 * before.height and word.left - before.right < word.height / 3:
        # A small word that leans on the one before it.
        if before.bottom - word.bottom > 0.2 * before.height and word.text.strip(".,;:"):
            return raised(word.text)
        if word.bottom - before.bottom > 0.08 * before.height and word.text.isdecimal():
            return lowered(word.text)
    tall = word.height > 1.07 * usual.height or word is usual
    if not tall or len(word.text) < 2 or not any(map(str.isdecimal, word.text)):
        return word.text
    if word is usual and before is not None and word.height <= 1.07 * before.height:
        return word.text
    if (baselines := glyphs.baselines(word)) is None:
        return word.text
    shifts = [round((baseline - baselines[0]) / word.height / 0.16) for baseline in baselines]
    runs = [
        (shift, "".join(character for character, _ in run))
        for shift, run in groupby(zip(word.text, shifts, strict=True), lambda pair: pair[1])
    ]
    if len(runs) == 2 and runs[1][0] < 0 and runs[1][1][0].isalpha():
        return raised(runs[0][1]) + runs[1][1]  # The mark that opens a footnote.
    return "".join(raised(t) if shift > 0 else lowered(t) if shift < 0 else t for shift, t in runs)


def mark_struck(pieces: list[Piece], horizontal: list[Rule]) -> None:
    """Mark the words that a line runs through. `horizontal` is sorted."""
    for piece in pieces:
        first = bisect(horizontal, (piece.y - 0.1 * piece.height,))
        last = bisect(horizontal, (piece.y + 0.2 * piece.height,))
        if first == last or FORMULA.search(piece.text):
            continue
        # A strike ends with the text. A table's border or a chart's axis runs on past it.
        beside = [other for other in pieces if abs(other.y - piece.y) < piece.height / 2]
        edges = [(w.left, w.right) for other in beside for w in other.words or [other]]
        near = piece.height / 2
        strikes = [
            rule
            for rule in horizontal[first:last]
            if any(left - near < rule.start < right for left, right in edges)
            and any(left < rule.end < right + near for left, right in edges)
        ]
        words = piece.words or [piece]
        marked = [_strike(word, strikes) for word in words]
        if marked != [word.text for word in words]:
            for word, text in zip(words, marked, strict=True):
                word.text = text
            piece.text = " ".join(marked).replace("~~ ~~", " ")


def _strike(word: Piece, strikes: list[Rule]) -> str:
    if not any(map(str.isalnum, word.text)) or word.right <= word.left:
        return word.text
    step = (word.right - word.left) / len(word.text)
    crossed = (
        any(rule.start < word.left + (at + 0.5) * step < rule.end for rule in strikes)
        for at in range(len(word.text))
    )
    runs = groupby(zip(word.text, crossed, strict=True), lambda pair: pair[1])
    parts = [(through, "".join(character for character, _ in run)) for through, run in runs]
    return "".join(struck(text) if through else text for through, text in parts).rstrip()
