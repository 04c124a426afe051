"""The figures in a text, each with its sign, scale, currency and unit, and whether two agree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

from perdure.citations.units import CURRENCIES, LETTER, SCALE_LETTERS, SCALES, UNITS, Unit

_ONES = """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLED = (
    {"one": 1}
    | {word: n for n, word in enumerate(_ONES.split(), 2)}
    | {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
)
_MONTHS = "january february march april may june july august september october november december"
# A source may spell what a report writes in digits. These bear a number out, but claim none.
_IMPLIED = {
    word: n
    for row in (
        "once twice",
        "single both",
        "first second third fourth fifth sixth seventh eighth ninth tenth",
        "eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
        "один два три четыре пять шесть семь восемь девять десять",
        "一 二 三 四 五 六 七 八 九 十",
        _MONTHS,
    )
    for n, word in enumerate(row.split(), 1)
} | {"两": 2, "dozen": 12}

_WORD = "|".join(sorted(_SPELLED, key=len, reverse=True))
_DIGITS = r"(?:\d{1,3}(?:[ \u00a0\u202f'’]\d{3}(?!\d)){1,8}|\d{1,40})(?:[.,]\d{1,40}){0,8}"
_SIGN = rf"(?<![\d%)]|{LETTER}|[-–])[-−–+]"
_FIGURE = re.compile(
    rf"(?P<sign>{_SIGN})?(?P<open>\( ?)?"
    rf"(?:(?<!{LETTER})(?P<before>{CURRENCIES.pattern})[\s|]{{0,4}}"
    r"(?P<inner_open>\( ?)?(?P<inner_sign>[-−–])?)?"
    rf"(?:(?P<digits>{_DIGITS}|(?<![\w.])\.\d{{1,40}})(?P<exponent>⁻?[⁰¹²³⁴-⁹]{{1,2}})?"
    rf"|\b(?P<words>(?i:(?:{_WORD})(?:-(?:{_WORD}))?|a(?= (?:hundred|thousand|[mb]illion))))\b)"
    r"(?P<close> ?\))?"
    rf"(?:[\s-]?(?P<scale>{SCALES.pattern})\.?|(?P<letter>MM|[kKmMbBT])(?![\w²³]))?"
    rf"(?:(?: \| |[\s-])?(?:(?P<unit>{UNITS.pattern})"
    rf"|(?P<after>{CURRENCIES.pattern})(?![\s|]*[\d(])))?"
    r"(?P<outer_close>\))?"
)
_IMPLYING = re.compile(rf"(?i)(?<!{LETTER})(?:{'|'.join(_IMPLIED)})(?!{LETTER})")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,\s'’])(?:\d{2,3}\1)*\d{3})|\d*")
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_DECIMAL_POINT = re.compile(r"(?i)\b(?:the|and|of|was|were|from|millions)\b|[\u4e00-\u9fff]")
_DECIMAL_COMMA = re.compile(r"\d,\d\d?(?!\d)|\d\.\d{3}\.\d{3}|[а-я]{3}|\b(?:und|der|les|los)\b")

_MONTH = rf"(?:{'|'.join(month[:3].title() for month in _MONTHS.split())}|Okt|Dez|Mai|Mär)[a-z]*\.?"
_DATE_BEFORE = re.compile(rf"(?:\b{_MONTH} |FY ?'?|\b\d{{4}}[-–/](?:\d\d-)?|\d[月:])\Z")
_DATE_AFTER = re.compile(rf"(?:st|nd|rd|th|\.)? {_MONTH}| ?(?:[月日월]|世纪|世紀|年代)|:\d\d")
_NUMBERED = re.compile(  # As in "GPL 3.0", "under Apache 2.0" and "section 7.2".
    r"(?:[A-Z]\w*[A-Z]\w*|[a-z,] [A-Z]\w+|(?i:version|section|clause|article|chapter|page)|§) \Z"
)
_NAME_BEFORE = re.compile(rf"(?:{LETTER}|[A-Z]-|_)\Z")
_NAME_AFTER = re.compile(r"-?[A-Z](?![a-z])")
_RANGE = re.compile(r" ?(?:[-–—→]|to|and|or|bis) ?")
_ABOUT = (
    r"about|around|roughly|approx\w*\.?|some|circa|ca\.|etwa|rund|environ|около|примерно|[~≈约]"
)
_OVER = r"over|above|more than|at least|exceed\w*|über|mehr als|plus de|más de|более|超过|>"
_UNDER = r"under|below|less than|fewer than|nearly|almost|fast|knapp|près de|casi|почти|近|<"
_HEDGE = re.compile(rf"(?i)(?:(?P<about>{_ABOUT})|(?P<over>{_OVER})|(?P<under>{_UNDER})) ?\Z")
_BELOW_ZERO = re.compile(
    r"(?i)\b(?:loss|lost|deficit|negative|minus|below (?:zero|sea|freez)"
    r"|verlust|perte|pérdida|убыт)|亏损|零下"
)
_OUTLAY = re.compile(
    r"(?i)\b(?:outflow|expense|cost|spen[dt]|paid|used|charge|(?:re)?purchas|debit)"
)
_CLAUSE_END = re.compile(r"[,;:.] |\n| but | while ")
_DECLINE = re.compile(
    r"(?i)\b(?:f[ae]ll|drop|declin|decreas|down|lower|less|reduc|shr[aiu]nk|contract|cut|slip"
    r"|sank|rückgang|baisse|сниз|сниж|упал|сократ)|下降|减少"
)
_RISE = re.compile(
    r"(?i)\b(?:r[io]se|increas|gr[eo]w|gain|up\b|higher|more|jump|climb|stieg|hausse|вырос)|增长|上升"
)
_LEVEL = re.compile(r"\b(?:to|at|from|auf) \Z")  # "Fell to 20" is no fall of 20.

_DECLARED_SCALE = re.compile(
    rf"(?:\b[Ii]n |\bв |[(（,：] ?|(?:{CURRENCIES.pattern}) ?)(?P<scale>{SCALES.pattern})"
    rf"|(?:[$€£¥]|\b[A-Z]{{3}} |\()(?P<letter>MM|[kKMB]|(?<!\()[mb])\b|[$€£'’](?P<zeros>000)s?\b"
)
_DECLARED_UNIT = re.compile(rf"(?:\(|\bin |, |/)({UNITS.pattern})|([%％])")
_ANY_CURRENCY = re.compile(rf"(?<!{LETTER}){CURRENCIES.pattern}|\$")


@dataclass(frozen=True)
class Declared:
    """What a heading or a table says of the bare numbers under it, as in "(In millions)"."""

    powers: frozenset[int] = frozenset()
    currencies: frozenset[str] = frozenset()
    units: frozenset[Unit] = frozenset()

    @classmethod
    def of(cls, text: str) -> Self:
        powers = (
            SCALES[m["scale"]] if m["scale"] else SCALE_LETTERS[(m["letter"] or "k").lower()]
            for m in _DECLARED_SCALE.finditer(text)
        )
        return cls(
            frozenset(powers),
            frozenset(CURRENCIES[written] for written in _ANY_CURRENCY.findall(text)),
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
    negative: bool = False
    may_be_negative: bool = False
    """Its sign is in words ("a loss of"), or it is in brackets that may not be an accountant's."""
    direction: int = 0
    """1 if its clause calls it a rise, and -1 if a fall."""
    currencies: frozenset[str] = frozenset()
    units: frozenset[Unit] = frozenset()
    bare: bool = False
    """No word follows it, so a table's heading may say what it counts."""
    hedge: str | None = None
    identifier: bool = False
    """It names and does not measure, as a year or a version. It need only be near a quotation."""
    spelled: bool = False
    in_name: bool = False

    def under(self, declared: Declared) -> Self:
        """With the scale, currency and unit of its table, where it has none of its own."""
        if self.identifier or self.units or not (self.bare or self.currencies or self.powers):
            return self
        return replace(
            self,
            powers=self.powers or declared.powers,
            currencies=self.currencies or declared.currencies,
            units=frozenset() if self.currencies else declared.units,
        )

    def values(self) -> Iterator[Decimal]:
        return (number.scaleb(power) for number in self.numbers for power in self.powers or [0])

    def rounds(self, exact: Decimal) -> bool:
        """Whether this figure is an honest way to write that amount, its sign aside."""
        return any(
            _is_rounded(number, exact.scaleb(-power), self.hedge)
            for number in self.numbers
            for power in self.powers or [0]
        )


def claimed(text: str) -> list[Figure]:
    """The figures that a sentence asserts. The 19 of COVID-19 is none, nor is a lone "one"."""
    return [
        figure
        for figure in _figures(text)
        if not figure.in_name and not (figure.text.lower() == "one" and figure.spelled)
    ]


def stated(text: str) -> list[Figure]:
    """Every figure that a source's text can bear out."""
    found = _figures(text)
    for figure in found.copy():
        if " " in (digits := figure.text.strip("$() ")):  # Perhaps cells that only stand together.
            parts = (_figures(part) for part in digits.split() if digits[-1].isdecimal())
            found += (replace(f, start=figure.start, end=figure.end) for p in parts for f in p)
    for word in _IMPLYING.finditer(text):
        number = Decimal(_IMPLIED.get(word[0].lower(), 0))
        found.append(Figure(word[0], *word.span(), (number,), spelled=True))
    return found


def agrees(claim: Figure, source: Figure, declared: Declared) -> bool:
    """Whether a claim's figure is the source's, in value, sign, scale, currency and unit."""
    if claim.identifier:
        short_years = [year % 100 for year in source.numbers if 1000 <= year < 2200]
        return not {*claim.numbers}.isdisjoint([*source.numbers, *short_years])
    if not _signs_agree(claim, source):
        return False
    read = source.under(declared)
    if claim.currencies and claim.currencies.isdisjoint(read.currencies):
        return False
    amounts = [*read.values()]
    # "In millions" leaves out shares, prices and head counts, but not a large sum of money.
    if not (claim.currencies and max(source.numbers) >= 1000):
        amounts += source.values()
    factors = [
        theirs.factor / ours.factor
        for ours in claim.units
        for theirs in read.units
        if ours.base == theirs.base
    ]
    return any(
        claim.rounds(amount * factor)
        for amount in amounts
        for factor in (factors if claim.units else [Decimal(1)])
    )


def _signs_agree(claim: Figure, source: Figure) -> bool:
    if claim.direction * source.direction < 0:
        return False
    if claim.negative == source.negative:
        return True
    return (source if claim.negative else claim).may_be_negative


def _is_rounded(number: Decimal, exact: Decimal, hedge: str | None) -> bool:
    last_digit = Decimal(1).scaleb(int(number.as_tuple().exponent))
    if abs(number - exact) <= last_digit / 2:
        return True
    # Only a hedge makes the zeros of "about 9,000" mere padding.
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


def _figures(text: str) -> list[Figure]:
    point = "." if _DECIMAL_POINT.search(text) else "," if _DECIMAL_COMMA.search(text) else None
    found = [figure for match in _FIGURE.finditer(text) for figure in _read(match, point)]
    for at in reversed(range(len(found) - 1)):  # In "$3 to 5 million", each end lends to the other.
        low, high = found[at : at + 2]
        if _RANGE.fullmatch(text, low.end, high.start) and not (low.identifier or high.identifier):
            if not low.powers and not low.units:
                powers = high.powers and high.powers | {0}
                found[at] = replace(low, powers=powers, units=high.units)
            found[at + 1] = replace(high, currencies=high.currencies or low.currencies)
    return found


def _read(match: re.Match[str], point: str | None) -> list[Figure]:
    text, (start, end) = match.string, match.span()
    before, after = text[max(0, start - 20) : start], text[end : end + 20]
    opened, closed = match["open"] or match["inner_open"], match["close"] or match["outer_close"]
    written = match[0] if opened and closed else match[0].strip("() ").removesuffix(".")
    numbers = _numbers(match, point)
    if not numbers:  # A date or a version, such as 6.10.1973.
        parts = re.findall(r"\d+", match["digits"])
        return [Figure(written, start, end, (Decimal(part),), identifier=True) for part in parts]

    currency, letter = match["before"] or match["after"], match["letter"]
    powers = {SCALES[match["scale"]]} if match["scale"] else set()
    units = {UNITS[match["unit"]]} if match["unit"] else set()
    if letter:  # "$5m" is millions, but "5m" may be metres.
        powers = {SCALE_LETTERS[letter.lower()], *([] if currency or letter != "m" else [0])}
    plain = not (currency or powers) and (match["digits"] or "").isdecimal()
    is_year = plain and 1000 <= numbers[0] < 2200 and units <= {UNITS["years"]}
    is_date = is_year or (plain and (_DATE_BEFORE.search(before) or _DATE_AFTER.match(after)))
    is_version = re.fullmatch(r"\d\d?(\.\d\d?)?", match[0]) and _NUMBERED.search(before)
    if is_date or is_version:
        return [Figure(written, start, end, numbers, identifier=True)]

    bare = not re.match(rf" ?{LETTER}", after)
    # An accountant's brackets stand in a table or after a currency sign. Others are an aside.
    bracketed = bool(opened and closed)
    is_aside = re.search(r"[^\W\d] ?\Z", before) and not re.match(r" *(?:[\n\d($|]|\Z)", after)
    accounting = bracketed and bool(match["inner_open"] or not is_aside)
    sign = match["sign"] or match["inner_sign"]
    clause = _clause(text, start, end)
    falls, rises = (bool(w.search(clause)) and not _LEVEL.search(before) for w in (_DECLINE, _RISE))
    worded = falls or _BELOW_ZERO.search(clause) or (not units and _OUTLAY.search(clause))
    hedge = _HEDGE.search(before)
    figure = Figure(
        written,
        start,
        end,
        numbers,
        frozenset(powers),
        negative=accounting or sign not in (None, "+"),
        may_be_negative=sign != "+" and bool(worded or bracketed),
        direction=rises - falls,
        currencies=frozenset([CURRENCIES[currency]] if currency else []),
        units=frozenset(units),
        bare=bare,
        hedge=hedge.lastgroup if hedge else None,
        spelled=bool(match["words"]),
        in_name=plain
        and not (units or opened)
        and bool(_NAME_BEFORE.search(before) or _NAME_AFTER.match(after)),
    )
    return [figure]


def _clause(text: str, start: int, end: int) -> str:
    """The words around a figure that may give its sign."""
    before = _CLAUSE_END.split(text[max(0, start - 80) : start])[-1]
    return f"{before} {_CLAUSE_END.split(text[end : end + 25])[0]}"


def _numbers(match: re.Match[str], point: str | None) -> tuple[Decimal, ...]:
    """What the digits may mean, given the decimal mark of their text, if that is known."""
    if words := match["words"]:
        return (Decimal(sum(_SPELLED.get(word, 1) for word in words.lower().split("-"))),)
    digits = match["digits"]
    if digits == "10" and match["exponent"]:
        return (Decimal(f"1e{match['exponent'].translate(_SUPERSCRIPTS)}"),)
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
