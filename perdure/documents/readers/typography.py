"""Characters for what a format shows through styling: raised digits, struck text, symbol fonts."""

import re

_RAISED = dict(
    zip(
        "0123456789+-−–=()abcdefghijklmnoprstuvwxyz, *†‡§®™°",
        "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ, *†‡§®™°",
        strict=True,
    )
)
_LOWERED = dict(zip("0123456789+-−=() ", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ ", strict=True))
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_ORDINAL = re.compile(r"\s*(?:st|nd|rd|th|er|re|ème)\s*")

# The Symbol font's characters from 0x20 to 0x7E and from 0xA1 to 0xE5, after Adobe's encoding.
_LOW = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    "‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"
)
_HIGH = "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑"
# Of the picture fonts, the boxes, ticks, bullets, faces and arrows that carry meaning in prose.
_WINGDINGS = b"JKLlmnopqrx\x9f\xa1\xa7\xa8\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xfb\xfc\xfd\xfe"
_FONTS = {
    "symbol": dict(enumerate(_LOW, 0x20)) | dict(enumerate(_HIGH, 0xA1)),
    "wingdings": dict(zip(_WINGDINGS, "☺😐☹●○■☐☐☐☐☒•○▪☐➢←→↑↓←→✗✓☒☑", strict=True)),
    "wingdings 2": dict(zip(b"OPQRST\x97\x98\x99\xa3", "✗✓☒☑☒☒•●○☐", strict=True)),
}
SYMBOL_FONTS = frozenset(_FONTS)


def raised(text: str) -> str:
    """A superscript: "⁴" where Unicode has the characters, and otherwise "^(K)"."""
    if _ORDINAL.fullmatch(text):
        return text
    if all(character in _RAISED for character in text):
        return "".join(_RAISED[character] for character in text)
    return f"^({text.strip()})" + text[len(text.rstrip()) :]


def lowered(text: str) -> str:
    """A subscript: "₂" where Unicode has the characters, and otherwise "_(max)"."""
    if all(character in _LOWERED for character in text):
        return "".join(_LOWERED[character] for character in text)
    return f"_({text.strip()})" + text[len(text.rstrip()) :]


def struck(text: str) -> str:
    """Text with a line through it, marked as Markdown does, and apart from what replaces it."""
    if not text.strip():
        return text
    return f"{text[: len(text) - len(text.lstrip())]}~~{text.strip()}~~ "


def symbols(text: str, font: str) -> str:
    """What one of `SYMBOL_FONTS` draws for a text. A picture that we do not know becomes U+FFFD."""
    # Word and PDF writers move these fonts' codes up to U+F000.
    codes = (ord(character) - 0xF000 * (0xF000 <= ord(character) <= 0xF0FF) for character in text)
    return "".join(
        _FONTS[font].get(code, "\ufffd") if 0x20 < code <= 0xFF else chr(code) for code in codes
    )


def list_marker(family: str, number: int) -> str:
    """What stands before a list's item. A bullet is "*", since "- 5" would read as a minus."""
    if family == "bullet":
        return "*"
    label = str(number)
    if family.endswith("alpha") and 0 < number < 1_000:
        label = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif family.endswith("roman") and 0 < number < 4_000:
        label = ""
        for numeral, worth in _ROMAN.items():
            count, number = divmod(number, worth)
            label += numeral * count
    return f"{label.upper() if family.startswith('upper') else label}."
