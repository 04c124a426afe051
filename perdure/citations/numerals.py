"""The values of numbers that are written in digits or in words."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

_BELOW_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_SPELLED = {word: n for n, word in enumerate(_BELOW_TWENTY)} | {
    word: 10 * n for n, word in enumerate(_TENS, 2)
}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
MONTHS = "january february march april may june july august september october november december"
IMPLIED = {
    word: n
    for row in (
        "once twice",
        "single both",
        "a double triple",
        "an doubled tripled",
        _ORDINALS,
        "eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
        "un deux trois quatre cinq six sept huit neuf dix onze douze",
        "uno dos tres cuatro cinco seis siete ocho nueve diez",
        "один два три четыре пять шесть семь восемь девять десять",
        "一 二 三 四 五 六 七 八 九 十",
        MONTHS,
    )
    for n, word in enumerate(row.split(), 1)
} | {"两": 2, "dozen": 12, "no": 0, "none": 0}
"""Words of a source that support a number. In a claim they are not taken for figures."""

_BELOW_100 = (
    rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_BELOW_TWENTY[1:10])}))?"
    rf"|{'|'.join(_BELOW_TWENTY)})\b"
)
_BELOW_1000 = rf"(?:(?:a|{_BELOW_100}) hundred\b(?: (?:and )?{_BELOW_100})?|{_BELOW_100})"
WORDS = (
    rf"(?i:{_BELOW_1000}(?: thousand (?:and )?{_BELOW_1000}(?! thousand))?"
    r"|(?:half )?a(?= (?:thousand|[mb]illion)))"
)
DIGITS = (
    r"(?:\d{1,3}(?:[ \u00a0\u202f'’]\d{3}(?!\d)){1,8}|\d{1,40})(?:[.,]\d{1,40}){0,8}"
    r"|(?<![\w.])\.\d{1,40}"
)
EXPONENT = r"⁻?[⁰¹²³⁴-⁹]{1,2}|[eE][-+]?\d\d?\b"
FRACTION_SIGN = r"\d{0,9}[¼-¾⅐-⅞]"

_DENOMINATORS = {word: n for n, word in enumerate(_ORDINALS.split()[2:], 3)} | {"quarter": 4}
_FRACTION = re.compile(
    rf"(?i)\b(?:half|(?P<part>a|{_BELOW_100})(?:[- ](?P<ordinal>{'|'.join(_DENOMINATORS)})s?"
    rf"| (?:in|out of) (?:every )?(?P<whole>(?!zero){_BELOW_100})))\b"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,\s'’])(?:\d{2,3}\1)*\d{3})|\d*")
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_DECIMAL_POINT = re.compile(r"(?i)\b(?:the|and|of|was|were|from|millions)\b|[\u4e00-\u9fff]")
_DECIMAL_COMMA = re.compile(
    r"\d,\d\d?(?!\d)|\d\.\d{3}\.\d{3}|[а-я]{3}|\b(?:und|der|les|los|TEUR|millones)\b"
)


def decimal_mark(text: str) -> str | None:
    """The decimal mark that a text uses, if its language or its numbers show it."""
    return "." if _DECIMAL_POINT.search(text) else "," if _DECIMAL_COMMA.search(text) else None


def from_words(words: str) -> Decimal:
    total = Decimal(0)
    for word in re.split("[- ]", words.casefold()):
        if word == "half":
            return Decimal("0.5")
        if word == "hundred":
            total += total % 1000 * 99
        elif word == "thousand":
            total *= 1000
        elif word != "and":
            total += _SPELLED.get(word, 1)
    return total


def from_fraction_sign(written: str) -> Decimal:
    return Decimal(written[:-1] or 0) + Decimal(f"{unicodedata.numeric(written[-1]):.3g}")


def from_digits(digits: str, exponent: str | None, point: str | None) -> tuple[Decimal, ...]:
    """What the digits may mean, given the decimal mark of their text, if that is known."""
    if exponent and exponent[0] in "eE" and re.fullmatch(r"\d*\.?\d+", digits):
        return (Decimal(digits + exponent),)
    if exponent and digits == "10":
        return (Decimal(f"1e{exponent.translate(_SUPERSCRIPTS)}"),)
    *leading, last = re.split(r"\D", digits)
    whole, mark = digits[: -len(last) - 1], digits[-len(last) - 1 :][0]
    readings = [Decimal("".join(leading) + last)] if _GROUPED.fullmatch(digits) else []
    if mark in ".," and mark not in whole and _GROUPED.fullmatch(whole):
        fraction = Decimal(f"{''.join(leading)}.{last}")
        if mark == point or not readings:
            return (fraction,)
        if point is None and mark == ".":
            readings.append(fraction)
    return tuple(readings)


def fractions(text: str) -> Iterator[tuple[re.Match[str], Decimal]]:
    """Each share that is put into words, such as "two-thirds" or "one in five", with its value."""
    for match in _FRACTION.finditer(text):
        if match["whole"]:
            whole = from_words(match["whole"]) or Decimal(1)
        else:
            whole = Decimal(_DENOMINATORS.get((match["ordinal"] or "").casefold(), 2))
        yield match, from_words(match["part"] or "one") / whole
