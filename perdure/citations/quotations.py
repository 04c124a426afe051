"""Finding words in a stored text, whatever their spacing, case, quote marks and table rules."""

import re
from collections.abc import Iterator

import numpy as np

_IGNORED = np.array(
    [ord(c) for c in "\"'`´“”„‟‘’‚«»‹›「」『』*_\\|#-‐‑‒–—−\u00ad\u200b"]
    + [code for code in range(0x3001) if chr(code).isspace()],
    dtype=np.uint32,
)
_QUOTED = re.compile(r"""["“„«「『]([^"“”„«»「」『』]{1,1000})["”“»」』]""")
_ELISION = re.compile(r"\[?(?:\.{3,}|…)\]?")
_INSERTION = re.compile(r"\[[^\]\[]*\]")
_EDGES = ".,;:!?…。，；：！？、"
_SO_CALLED = re.compile(r"(?i)\b(?:so-called|sogenannte\w*) \Z")
_NEGATION = re.compile(r"(?i)\b(?:not?|never|cannot|nicht|kein\w*|pas|не)\b|n['’]t\b|[不没未]")
_SHORT_GAP = 40  # Characters.

Span = tuple[int, int]


class SearchableText:
    """A text, ready to be searched."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._squeezed, self._offsets = _squeeze(text)

    def find(self, quotation: str, near: int = 0) -> Span | None:
        """Where the quotation stands: of several places, the one nearest to the offset `near`."""
        return min(self.places(quotation), key=lambda span: abs(span[0] - near), default=None)

    def find_pieces(self, quotation: str, near: int = 0) -> list[Span] | None:
        """As `find`, for a quotation that may leave out words, or the rows under a header."""
        if whole := self.find(quotation, near):
            return [whole]
        spans: list[Span] = []
        for line in quotation.split("\n"):
            for at, piece in enumerate(filter(_has_words, _ELISION.split(line))):
                span = self.find(piece, spans[-1][1] if at else near)
                if span is None:
                    return None
                # The reader must see a short gap, which may hold a "not".
                if at and 0 <= span[0] - spans[-1][1] < _SHORT_GAP:
                    span = spans.pop()[0], span[1]
                spans.append(span)
        return spans or None

    def has_fairly(self, quotation: str) -> bool:
        """Whether the text has these words, and no short gap in them leaves out a negation."""
        spans = self.find_pieces(quotation) or []
        negations = sum(len(_NEGATION.findall(self.text[start:end])) for start, end in spans)
        is_whole = not _ELISION.search(quotation)
        return bool(spans) and (is_whole or negations <= len(_NEGATION.findall(quotation)))

    def places(self, quotation: str) -> Iterator[Span]:
        wanted = _squeeze(quotation)[0].strip(_EDGES)
        at = self._squeezed.find(wanted) if wanted else -1
        while at >= 0:
            yield int(self._offsets[at]), int(self._offsets[at + len(wanted) - 1]) + 1
            at = self._squeezed.find(wanted, at + len(wanted))


def quoted_words(sentence: str) -> list[str]:
    """What a sentence puts in quotation marks, with an ellipsis for words that it adds."""
    return [
        words
        for match in _QUOTED.finditer(sentence)
        if _has_words(words := _INSERTION.sub("…", match[1]))
        and not _SO_CALLED.search(sentence, 0, match.start())
    ]


def _has_words(piece: str) -> bool:
    return any(map(str.isalnum, piece))


def _squeeze(text: str) -> tuple[str, "np.ndarray[tuple[int], np.dtype[np.intp]]"]:
    lowered = text.replace("İ", "i").lower()  # The one letter whose lower case is longer.
    codes = np.frombuffer(lowered.encode("utf-32-le", "replace"), dtype=np.uint32)
    offsets = np.flatnonzero(~np.isin(codes, _IGNORED))
    return codes[offsets].tobytes().decode("utf-32-le"), offsets
