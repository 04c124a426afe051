"""RTF's superscripts, subscripts and hidden text, spelt out before anydoc reads it."""

import re

from perdure.documents.readers.typography import lowered, raised

_TOKEN = re.compile(rb"\\([a-z]+)(-?\d+)? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[^\\{}\r\n]+", re.DOTALL)
_RELEVANT = re.compile(rb"\\(?:super|sub|v)(?![a-z])")


def spell_out(data: bytes) -> bytes:
    # Binary data has braces of its own, which would throw the groups out of step.
    if not _RELEVANT.search(data) or re.search(rb"\\bin\d", data):
        return data
    groups = [(b"", False)]  # For each open group: its script, and whether it is hidden.

    def rewrite(token: re.Match[bytes]) -> bytes:
        text, word, (script, hidden) = token[0], token[1], groups[-1]
        if text == b"{":
            groups.append(groups[-1])
        elif text == b"}":
            del groups[max(1, len(groups) - 1) :]
        elif word in (b"super", b"sub"):
            groups[-1] = (word, hidden)
        elif word == b"v":
            groups[-1] = (script, token[2] != b"0")
        elif word in (b"nosupersub", b"plain", b"footnote"):
            groups[-1] = (b"", hidden and word == b"nosupersub")
        elif hidden and word in (None, b"u"):
            return b"{}"
        elif script and text.isascii() and not text.startswith(b"\\"):
            shown = (raised if script == b"super" else lowered)(text.decode())
            return b"{\\uc0%b}" % b"".join(b"\\u%d " % ord(character) for character in shown)
        return text

    return _TOKEN.sub(rewrite, data)
