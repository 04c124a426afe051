"""The numbers in a text, as values: 1.234,5 is 1,234.5, and 5 million is 500万."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from perdure.documents.terms import words

_SCALES = {
    "тыс|thousand|tausend|千|k\\b": 3,
    "万|萬|만": 4,
    "百万|百萬|mill?[ij][oó]n|milh[õã]|mio\\b|mn?\\b|млн|миллион": 6,
    "千万|千萬": 7,
    "亿|億|억": 8,
    "billion\\b|billions|mil+[ij]ard|mrd\\b|bn?\\b|млрд|миллиард": 9,
    "万亿|兆|trillion|billionen|tn\\b|трлн|триллион": 12,
}
_SCALE = "|".join(f"(?P<e{power}>{names})" for names, power in reversed(_SCALES.items()))
_NUMBER = re.compile(
    r"(?P<digits>(?:\d{1,3}(?:[ '’]\d{3}(?!\d)){1,8}|\d{1,40})(?:[.,]\d{1,40}){0,8})"
    # A lone letter is a scale only when attached: "5m" may be millions, "5 m" is metres.
    rf"(?:(?:[ -](?![kmb]\b))?(?:{_SCALE})|(?P<calendar> ?(?:月|월|世纪|世紀|年代)))?",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([., '’])(?:\d{2,3}\1)*\d{3})|\d+")
_SMALL = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLED = {word: n for n, word in enumerate(_SMALL.split(), 2)} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
# A source may spell what a report writes in digits. These bear a number out, but claim none.
_COUNTING = (
    "one",
    "first second third fourth fifth sixth seventh eighth ninth tenth",
    "january february march april may june july august september october november december",
    "eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
    "один два три четыре пять шесть семь восемь девять десять",
)
_IMPLIED = {word: n for row in _COUNTING for n, word in enumerate(words(row), 1)}
_HAN = {digit: n for n, digit in enumerate("一二三四五六七八九十", 1)} | {"两": 2}


@dataclass(frozen=True)
class Figure:
    readings: tuple[frozenset[Decimal], ...]
    """What it may mean: 1,234 has two readings, and 6.10.1973 one with three values."""
    translatable: bool = False
    """Whether another language might write it without these digits, as with months."""

    def among(self, values: set[Decimal]) -> bool:
        return any(reading <= values for reading in self.readings)


def figures(text: str) -> list[Figure]:
    """The numbers that a sentence claims."""
    text = unicodedata.normalize("NFKC", text)
    claimed = [
        Figure(tuple(_readings(match, _power(match))), translatable=bool(match["calendar"]))
        for match in _NUMBER.finditer(text)
    ]
    spelled = (frozenset([Decimal(_SPELLED[w])]) for w in words(text) if w in _SPELLED)
    return claimed + [Figure((reading,), translatable=True) for reading in spelled]


def values(text: str) -> set[Decimal]:
    """Every value that a source's text can bear out."""
    text = unicodedata.normalize("NFKC", text)
    found = {Decimal(n) for word in words(text) if (n := _SPELLED.get(word) or _IMPLIED.get(word))}
    found |= {Decimal(n) for digit, n in _HAN.items() if digit in text}
    for match in _NUMBER.finditer(text):
        found.update(*_readings(match, 0), *_readings(match, _power(match)))
    return found


def _power(match: re.Match[str]) -> int:
    return next((power for power in _SCALES.values() if match[f"e{power}"]), 0)


def _readings(match: re.Match[str], power: int) -> Iterator[frozenset[Decimal]]:
    digits = match["digits"]
    parts = re.split(r"\D", digits)
    numbers = ["".join(parts)] if _GROUPED.fullmatch(digits) else []
    whole, point = digits[: -len(parts[-1]) - 1], digits[-len(parts[-1]) - 1 :][0]
    if point in ".," and point not in whole and _GROUPED.fullmatch(whole):
        numbers.append(f"{''.join(parts[:-1])}.{parts[-1]}")
    for number in numbers:
        yield frozenset([Decimal(f"{number}e{power}")])
    if not numbers or " " in digits:  # A date, a version, or numbers that only stand together.
        yield frozenset(map(Decimal, parts))
