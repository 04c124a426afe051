"""Finding words in a stored text, whatever their spacing, case, quote marks and table rules."""

import re
from collections.abc import Iterator

import numpy as np

from perdure.citations.sentences import sentences

_IGNORED = np.array(
    [ord(c) for c in "\"'`´“”„‟‘’‚«»‹›「」『』*_\\|#-‐‑‒–—−\u00ad\u200b"]
    + [code for code in range(0x3001) if chr(code).isspace()],
    dtype=np.uint32,
)
_QUOTED = re.compile(r"""["“„«「『]([^"“”„«»「」『』]{1,1000})["”“»」』]""")
_ELISION = re.compile(r"\[?(?:\.{3,}|…)\]?")
_INSERTION = re.compile(r"\[[^\]\[]*\]")
_EDGES = ".,;:!?…。，；：！？、"
_BLOCK_START = re.compile(r"\n\s*\n|\f|^(?:#+ .*$|[ >]*(?:[-*+•]|\d+[.)]) )", re.MULTILINE)
_STYLE = str.maketrans("“”„‘’", '"""\'\'', "*`")
_AROUND = 2_000  # Characters within which a quotation's sentence begins and ends.

Span = tuple[int, int]


class Quotable:
    """A text, ready to be searched."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._squeezed, self._offsets = _squeeze(text)

    def find(self, quotation: str, near: int = 0) -> Span | None:
        """Where the quotation stands: of several places, the one nearest to the offset `near`."""
        return min(self._places(quotation), key=lambda span: abs(span[0] - near), default=None)

    def find_pieces(self, quotation: str, near: int = 0) -> list[Span] | None:
        """As `find`, for a quotation that may leave out words, or the rows under a header."""
        if whole := self.find(quotation, near):
            return [whole]
        pieces = [p for line in quotation.split("\n") for p in _ELISION.split(line) if _says(p)]
        spans = [span for piece in pieces if (span := self.find(piece, near))]
        return spans if pieces and len(spans) == len(pieces) else None

    def find_statement(self, sentence: str, near: int = 0) -> Span | None:
        """Where the text has just this as a whole sentence, with nothing before or after it."""
        wanted = _statement(sentence)
        for start, end in sorted(self._places(sentence), key=lambda span: abs(span[0] - near))[:9]:
            opening = _BLOCK_START.split(self.text[max(0, start - _AROUND) : start])[-1]
            rest = _BLOCK_START.split(self.text[end : end + _AROUND])[0]
            block, at = (opening + self.text[start:end] + rest).replace("\n", " "), 0
            for found in sentences(block):
                if at <= len(opening) < (at := at + len(found)) and _statement(found) == wanted:
                    first = start - len(opening) + at - len(found.lstrip())
                    return first, first + len(found.strip())
        return None

    def _places(self, quotation: str) -> Iterator[Span]:
        wanted = _squeeze(quotation)[0].strip(_EDGES)
        at = self._squeezed.find(wanted) if wanted else -1
        while at >= 0:
            yield int(self._offsets[at]), int(self._offsets[at + len(wanted) - 1]) + 1
            at = self._squeezed.find(wanted, at + len(wanted))


def quoted(sentence: str) -> list[str]:
    """What a sentence puts in quotation marks, in pieces where it leaves words out or adds some."""
    quotations = (_INSERTION.sub("…", match) for match in _QUOTED.findall(sentence))
    return [piece for text in quotations for piece in _ELISION.split(text) if _says(piece)]


def _says(piece: str) -> bool:
    return any(map(str.isalnum, piece))


def _statement(sentence: str) -> str:
    words = " ".join(sentence.translate(_STYLE).split()).rstrip(".。")
    return words[:1].lower() + words[1:]  # Elsewhere case can matter: mW is not MW.


def _squeeze(text: str) -> tuple[str, "np.ndarray[tuple[int], np.dtype[np.intp]]"]:
    lowered = text.replace("İ", "i").lower()  # The one letter whose lower case is longer.
    codes = np.frombuffer(lowered.encode("utf-32-le", "replace"), dtype=np.uint32)
    offsets = np.flatnonzero(~np.isin(codes, _IGNORED))
    return codes[offsets].tobytes().decode("utf-32-le"), offsets
