"""A figure, with its sign, scale, currency and unit, and whether two figures agree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Self

from perdure.citations.signs import Sign
from perdure.citations.units import CURRENCIES, LETTER, SCALE_LETTERS, SCALES, UNITS, Unit

NO_CURRENCY = "XXX"
"""ISO's code for it. Among a figure's currencies, it says that the figure may not be money."""

_DECLARED_SCALE = re.compile(
    rf"(?:\b[Ii]n |\bв |[(（,：] ?|(?:{CURRENCIES.pattern}) ?)(?P<scale>{SCALES.pattern})"
    rf"|(?:[$€£¥]|\b[A-Z]{{3}} |\()(?P<letter>MM|[kKMB]|(?<!\()[mb])\b|[$€£'’](?P<zeros>000)s?\b"
)
_DECLARED_UNIT = re.compile(rf"(?:\(|\bin |, |/)({UNITS.pattern})|([%％])")
_ANY_CURRENCY = re.compile(rf"(?<!{LETTER}){CURRENCIES.pattern}|\$")


@dataclass(frozen=True)
class TableUnits:
    """What a heading or a table says of the bare numbers under it, as in "(In millions)"."""

    powers: frozenset[int] = frozenset()
    currencies: frozenset[str] = frozenset()
    units: frozenset[Unit] = frozenset()

    @classmethod
    def of(cls, *texts: str) -> Self:
        """In each text, a scale replaces those of earlier paragraphs."""
        text = "\n".join(texts)
        return cls(
            frozenset(power for text in texts for power in _last_scales(text)),
            frozenset(code for name in _ANY_CURRENCY.findall(text) for code in CURRENCIES[name]),
            frozenset(UNITS[named or sign] for named, sign in _DECLARED_UNIT.findall(text)),
        )


@dataclass(frozen=True)
class Figure:
    text: str
    start: int
    end: int
    numbers: tuple[Decimal, ...]
    """As written, without sign or scale. There are two if 1.234 may be either."""
    powers: frozenset[int] = frozenset()
    """Its scale, as a power of ten: none if it has none, and several if that is unclear."""
    sign: Sign = field(default_factory=Sign)
    currencies: frozenset[str] = frozenset()
    units: frozenset[Unit] = frozenset()
    per: frozenset[Unit] = frozenset()
    """What it is a rate of: the month of "$10 per month"."""
    stands_alone: bool = False
    """No word follows it, so a table's heading may say what it counts."""
    is_total: bool = False
    """If it is money, it is too large or too round to be a price that its table leaves unscaled."""
    hedge: str | None = None
    identifier: bool = False
    """It names and does not measure, as a year or a version. It need only be near a quotation."""
    is_date: bool = False
    """It is surely a year or a month, and so supports no count."""
    spelled: bool = False
    implied: bool = False
    """It is a word such as "both", which supports a number but claims none."""
    name: str | None = None
    """The name that it is part of, with # for the number: "COVID-#"."""

    def with_units(self, table: TableUnits) -> Self:
        """With the scale, currency and unit of its table, where it has none of its own."""
        if self.identifier or self.units:
            return self
        if not (self.stands_alone or self.currencies or self.powers):
            return self
        return replace(
            self,
            powers=self.powers or table.powers,
            currencies=self.currencies or table.currencies,
            units=frozenset() if self.currencies else table.units,
        )

    def readings(self, table: TableUnits) -> list[Self]:
        """What a source's figure may mean. "In millions" leaves out prices and head counts."""
        scaled = self.with_units(table)
        if scaled.powers == self.powers:
            return [scaled]
        currencies = frozenset() if self.is_total else scaled.currencies
        return [scaled, replace(scaled, powers=self.powers, currencies=currencies)]

    def values(self) -> Iterator[Decimal]:
        return (number.scaleb(power) for number in self.numbers for power in self.powers or [0])

    def is_rounding_of(self, exact: Decimal) -> bool:
        """Whether this figure is an honest way to write that amount, its sign aside."""
        return any(
            _is_rounded(number, exact.scaleb(-power), self.hedge)
            for number in self.numbers
            for power in self.powers or [0]
        )

    def fits_currency(self, currencies: frozenset[str]) -> bool:
        return not self.currencies or not self.currencies.isdisjoint(currencies or [NO_CURRENCY])


def agrees(claim: Figure, source: Figure) -> bool:
    """Whether a claim's figure is the source's, in value, sign, scale, currency and unit."""
    if claim.identifier:
        short_years = [year % 100 for year in source.numbers if 1000 <= year < 2200]
        return not {*claim.numbers}.isdisjoint([*source.numbers, *short_years])
    if source.is_date or (claim.per and source.per and claim.per.isdisjoint(source.per)):
        return False
    if claim.units and claim.currencies:  # Pounds are either.
        meanings = replace(claim, units=frozenset()), replace(claim, currencies=frozenset())
        return any(agrees(meaning, source) for meaning in meanings)
    if not claim.fits_currency(source.currencies):
        return False
    amounts = [-value if source.sign.negative else value for value in source.values()]
    if claim.units:
        amounts = [
            theirs.convert(amount, ours)
            for amount in amounts
            for ours in claim.units
            for theirs in source.units
            if ours.base == theirs.base
        ]
    return any(
        claim.is_rounding_of(abs(amount))
        and claim.sign.agrees(source.sign._replace(negative=amount < 0))
        for amount in amounts
    )


def as_printed(source: Figure, claim: Figure) -> Figure:
    """A bare number that code printed, in the claim's terms: only the judge can tell its unit."""
    if source.units or source.currencies or source.powers:
        return source
    powers = {0, 3, 6, 9} if claim.powers else {0}
    if any(unit.base in ("%", "points") for unit in claim.units):
        powers.add(2)
    return replace(source, powers=frozenset(powers), currencies=claim.currencies, units=claim.units)


def _last_scales(text: str) -> list[int]:
    for paragraph in reversed(text.split("\n\n")):
        if found := list(_DECLARED_SCALE.finditer(paragraph)):
            return [
                SCALES[m["scale"]] if m["scale"] else SCALE_LETTERS[(m["letter"] or "k").lower()]
                for m in found
            ]
    return []


def _is_rounded(number: Decimal, exact: Decimal, hedge: str | None) -> bool:
    last_digit = Decimal(1).scaleb(int(number.as_tuple().exponent))
    if abs(number - exact) <= last_digit / 2:
        return True
    # The zeros of "12,000" are padding. Those of "9,000" are so only after a hedge.
    if not hedge and len(number.normalize().as_tuple().digits) > 1:
        hedge = "about"
    step = Decimal(1).scaleb(int(number.normalize().as_tuple().exponent))
    step = min(step if last_digit == 1 else last_digit, number / 2)
    match hedge:
        case "about":
            return abs(number - exact) <= step / 2
        case "over":
            return number <= exact < number + step
        case "under":
            return number - step < exact <= number
    return False
