"""Finding a quotation in a stored text, whatever its spacing, case, quote marks and dashes."""

import re

import numpy as np

_IGNORED = np.array(
    [ord(c) for c in "\"'`´“”„‟‘’‚«»‹›「」『』*_\\-‐‑‒–—\u00ad\u200b"]
    + [code for code in range(0x3001) if chr(code).isspace()],
    dtype=np.uint32,
)
_QUOTED = re.compile(r"""["“„«「『]([^"“”„«»「」『』]{1,1000})["”“»」』]""")
_ELISION = re.compile(r"\.{3,}|…|\[[^\]\[]*\]")
_EDGES = ".,;:!?…。，；：！？、"


class Quotable:
    """A text, ready to be searched."""

    def __init__(self, text: str) -> None:
        self._squeezed, self._offsets = _squeeze(text)

    def find(self, quotation: str) -> tuple[int, int] | None:
        """Where the quotation starts and ends in the text."""
        wanted = _squeeze(quotation)[0].strip(_EDGES)
        at = self._squeezed.find(wanted) if wanted else -1
        if at < 0:
            return None
        return int(self._offsets[at]), int(self._offsets[at + len(wanted) - 1]) + 1


def quoted(sentence: str) -> list[str]:
    """What a sentence puts in quotation marks, in pieces where it leaves words out."""
    pieces = (piece for match in _QUOTED.findall(sentence) for piece in _ELISION.split(match))
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def _squeeze(text: str) -> tuple[str, "np.ndarray[tuple[int], np.dtype[np.intp]]"]:
    lowered = text.replace("İ", "i").lower()  # The one letter whose lower case is longer.
    codes = np.frombuffer(lowered.encode("utf-32-le", "replace"), dtype=np.uint32)
    offsets = np.flatnonzero(~np.isin(codes, _IGNORED))
    return codes[offsets].tobytes().decode("utf-32-le"), offsets
