"""RTF's superscripts, symbols, hidden text and page headers, spelt out before anydoc reads it."""

import re
from typing import NamedTuple

from perdure.documents.readers.typography import SYMBOL_FONTS, lowered, raised, symbols

_TOKEN = re.compile(rb"\\([a-z]+)(-?\d+)? ?|\\'([0-9a-fA-F]{2})|\\.|[{}]|[^\\{}\r\n]+", re.DOTALL)
_FONT = re.compile(
    rb"\\f(\d+)(?:\\[a-z]+-?\d* ?|\{[^{}]*\})*+ ?([A-Za-z][A-Za-z0-9 ]{0,30})(?:\{[^{}]*\})?;"
)
_MARGIN = re.compile(rb"(header|footer)[lrf]?")
_SCRIPTS = {b"super": raised, b"up": raised, b"sub": lowered, b"dn": lowered}


class _Style(NamedTuple):
    script: bytes = b""
    font: str = ""
    hidden: bool = False
    in_table: bool = False
    """Of fonts or styles, whose names are not text."""


def spell_out(data: bytes) -> bytes:
    # Binary data has braces of its own, which would throw the groups out of step.
    if re.search(rb"\\bin\d", data):
        return data
    fonts = {number: name.decode().strip().lower() for number, name in _FONT.findall(data)}
    groups = [_Style()]

    def rewrite(token: re.Match[bytes]) -> bytes:
        text, word, number, code = token[0], token[1], token[2], token[3]
        style = groups[-1]
        if text == b"{":
            groups.append(style)
        elif text == b"}":
            del groups[max(1, len(groups) - 1) :]
        elif word and (margin := _MARGIN.fullmatch(word)) and number is None:
            return b"Page %b: " % margin[1]
        elif style.hidden and word in (None, b"u"):
            return b"{}"
        elif word:
            groups[-1] = _changed(style, word, number, fonts)
        elif not style.in_table and (code or not text.startswith(b"\\")):
            return _shown(bytes.fromhex(code.decode()) if code else text, style) or text
        return text

    return _TOKEN.sub(rewrite, data)


def _changed(style: _Style, word: bytes, number: bytes | None, fonts: dict[bytes, str]) -> _Style:
    match word:
        case b"super" | b"sub" | b"up" | b"dn":
            return style._replace(script=b"" if number == b"0" else word)
        case b"nosupersub":
            return style._replace(script=b"")
        case b"v" | b"deleted":
            return style._replace(hidden=number != b"0")
        case b"f":
            return style._replace(font=fonts.get(number or b"", ""))
        case b"fonttbl" | b"stylesheet" | b"listtable" | b"pict" | b"fldinst":
            return style._replace(in_table=True)
        case b"plain" | b"footnote":
            return _Style(in_table=style.in_table)
    return style


def _shown(raw: bytes, style: _Style) -> bytes | None:
    """Text as Unicode escapes, if its style changes what it says."""
    if style.font not in SYMBOL_FONTS and not (style.script and raw.isascii()):
        return None
    text = raw.decode("latin-1")
    if style.font in SYMBOL_FONTS:
        text = symbols(text, style.font)
    if style.script:
        text = _SCRIPTS[style.script](text)
    units = memoryview(text.encode("utf-16-le")).cast("h")
    return b"{\\uc0%b}" % b"".join(b"\\u%d " % unit for unit in units)
