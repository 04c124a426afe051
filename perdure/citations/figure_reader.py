"""Finding the figures in a text."""

import re
from dataclasses import replace
from decimal import Decimal

from perdure.citations import numerals
from perdure.citations.figures import Figure
from perdure.citations.signs import Sign, sign_in_words
from perdure.citations.units import CURRENCIES, HUNDREDTHS, LETTER, SCALE_LETTERS, SCALES, UNITS

_SIGN = rf"(?<![\d%)]|{LETTER}|[-–])[-−–+]"
_BEFORE_UNIT = (  # As in "30 calendar days" and "5 millions d'euros".
    r"(?i:(?:calendar|business|working|trading|fiscal|full|whole|clear|consecutive|successive"
    r"|straight|more|further|additional|extra|de)[ -]|d['’]){0,2}"
)
_FIGURE = re.compile(
    rf"(?P<sign>{_SIGN})?(?P<open>\( ?)?"
    rf"(?:(?<!{LETTER})(?P<before>{CURRENCIES.pattern})[\s|]{{0,4}}"
    r"(?P<inner_open>\( ?)?(?P<inner_sign>[-−–])?)?"
    rf"(?:(?P<fraction>{numerals.FRACTION_SIGN})"
    rf"|(?P<digits>{numerals.DIGITS})(?P<exponent>{numerals.EXPONENT})?"
    rf"|\b(?P<words>{numerals.WORDS})\b"
    rf"|(?<!{LETTER})(?P<implied>(?i:{'|'.join(numerals.IMPLIED)}))(?!{LETTER}))"
    r"(?P<close> ?\))?"
    rf"(?:[\s-]?(?P<scale>{SCALES.pattern})\.?|(?P<thousands> ?T(?=EUR|CHF|€))"
    r"|(?: (?=[kKM][€$£]))?(?P<letter>MM|[kKmMbBT])(?![\w²³]))?"
    rf"(?:(?: \| |[\s-])?{_BEFORE_UNIT}(?:(?P<unit>{UNITS.pattern})"
    rf"|(?P<after>{CURRENCIES.pattern})(?![\s|]*[\d(])))?"
    r"(?P<outer_close>\))?"
)
_RATE = re.compile(rf"(?:(?:/| per | an? ){LETTER}+){{1,3}}")
_PER = re.compile(rf"(?:/| per | an? )({UNITS.pattern})")

_MONTH_NAMES = "|".join(month[:3].title() for month in numerals.MONTHS.split())
_MONTH = rf"(?:{_MONTH_NAMES}|Okt|Dez|Mai|Mär)[a-z]*\.?"
_DATE_BEFORE = re.compile(rf"(?:\b{_MONTH} |FY ?'?|\b\d{{4}}[-–/](?:\d\d-)?|\d[月:])\Z")
_DATE_AFTER = re.compile(rf"(?:st|nd|rd|th|\.)? {_MONTH}| ?(?:[月日월]|世纪|世紀|年代)|:\d\d")
_NUMBERED = re.compile(  # As in "GPL 3.0", "under Apache 2.0" and "section 7.2".
    r"(?:[A-Z]\w*[A-Z]\w*|[a-z,] [A-Z]\w+|(?i:version|section|clause|article|chapter|page)|§) \Z"
)
_YEAR_BEFORE = re.compile(r"(?i)\b(?:in|since|until|during) \Z")
_COUNTED = re.compile(
    r" (?:people|persons|staff|employees|workers|students|patients|participants|residents"
    r"|users|customers|members|units|times)\b"
)
_DETERMINER = re.compile(r"(?i)(?:\b(?:the|its|their|our|fiscal|of|by|for)|['’]s) \Z")
_AGE = re.compile(r"(?i)\b(?:aged?|age of) \Z")
_NAME_BEFORE = re.compile(
    rf"(?:{LETTER}+|[A-Z]+-|_|\b(?:S&P|FTSE|Fortune|Nasdaq|Nikkei|Russell|CAC) )\Z"
)
_NAME_AFTER = re.compile(r"-?[A-Z](?![a-z])")
_LIST_NUMBER = re.compile(r"\(\d\) \w")
_ENDS_IN_NUMBER = re.compile(rf"\b{numerals.WORDS} \Z")
_PRICE_ROW = re.compile(r"(?i)\b(?:per|price|average|basic|diluted|fee|each)")
_RANGE = re.compile(r" ?(?:[-–—→]|to|and|or|bis) ?")
_ABOUT = (
    r"about|around|roughly|approx\w*\.?|some|circa|ca\.|etwa|rund|environ|около|примерно|[~≈约]"
)
_OVER = r"over|above|more than|at least|exceed\w*|über|mehr als|plus de|más de|более|超过|>"
_UNDER = r"under|below|less than|fewer than|nearly|almost|fast|knapp|près de|casi|почти|近|<"
_HEDGE = re.compile(
    rf"(?i)(?<![a-z])(?:(?P<about>{_ABOUT})|(?P<over>{_OVER})|(?P<under>{_UNDER})) ?\Z"
)


def figures_in_claim(text: str) -> list[Figure]:
    """The figures that a sentence asserts. A lone "one" is none, nor is a share in words."""
    shares = [range(*match.span()) for match, _ in numerals.fractions(text)]
    return [
        figure
        for figure in _figures(text)
        if not figure.implied
        and figure.text.lower() not in ("one", "zero")
        and not _LIST_NUMBER.match(text, figure.start)
        and (figure.powers or not any(figure.start in share for share in shares))
    ]


def figures_in_source(text: str) -> list[Figure]:
    """Every figure that a source's text can support."""
    found = _figures(text)
    for figure in found.copy():
        if " " in (digits := figure.text.strip("$() ")):  # Perhaps cells that only stand together.
            parts = (_figures(part) for part in digits.split() if digits[-1].isdecimal())
            found += (replace(f, start=figure.start, end=figure.end) for p in parts for f in p)
        if not figure.units and _AGE.search(text, max(0, figure.start - 8), figure.start):
            found.append(replace(figure, units=frozenset([UNITS["years"]])))
    for match, share in numerals.fractions(text):
        found.append(Figure(match[0], *match.span(), (share,)))
        found.append(Figure(match[0], *match.span(), (share * 100,), units=frozenset([UNITS["%"]])))
    return found


def _figures(text: str) -> list[Figure]:
    point = numerals.decimal_mark(text)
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
    before, after = text[max(0, start - 30) : start], text[end : end + 30]
    written = match[0] if _is_bracketed(match) else match[0].strip("() ").removesuffix(".")
    implied = (match["implied"] or "").lower()
    if implied in ("a", "an") and not match["unit"]:
        return []
    numbers = _numbers(match, point)
    if not numbers:  # A date or a version, such as 6.10.1973.
        parts = re.findall(r"\d+", match["digits"])
        return [Figure(written, start, end, (Decimal(part),), identifier=True) for part in parts]

    currencies, powers = _currencies(match), _powers(match)
    units = frozenset([UNITS[match["unit"]]] if match["unit"] and not match["before"] else [])
    stands_alone = not re.match(rf" ?{LETTER}", after)
    plain = not (currencies or powers) and (match["digits"] or "").isdecimal()
    after_in = bool(_YEAR_BEFORE.search(before))
    counted = _COUNTED.match(after) and not (after_in or _DETERMINER.search(before))
    is_year = plain and 1000 <= numbers[0] < 2200 and units <= {UNITS["years"]} and not counted
    in_date = plain and (_DATE_BEFORE.search(before) or _DATE_AFTER.match(after))
    is_version = re.fullmatch(r"\d\d?(\.\d\d?)?", match[0]) and _NUMBERED.search(before)
    if is_year or in_date or is_version:
        is_date = is_year and after_in and stands_alone
        return [Figure(written, start, end, numbers, identifier=True, is_date=is_date)]

    rate, hedge = _RATE.match(after), _HEDGE.search(before)
    row = text[max(0, start - 200) : start].rpartition("\n")[2]
    whole_cell = (
        row.startswith("|") and numbers[0] == int(numbers[0]) and not _PRICE_ROW.search(row)
    )
    figure = Figure(
        written,
        start,
        end,
        numbers,
        powers,
        _sign(match),
        currencies,
        units,
        per=frozenset(UNITS[name] for name in _PER.findall(rate[0] if rate else "")),
        stands_alone=stands_alone,
        is_total=max(numbers) >= 1000 or whole_cell,
        hedge=hedge.lastgroup if hedge else None,
        is_date=implied in numerals.MONTHS.split(),
        spelled=bool(match["words"]),
        implied=bool(implied),
        name=_name(match, before, after) if plain else None,
    )
    return [figure]


def _numbers(match: re.Match[str], point: str | None) -> tuple[Decimal, ...]:
    if match["words"]:
        return (numerals.from_words(match["words"]),)
    if match["implied"]:
        return (Decimal(numerals.IMPLIED.get(match["implied"].lower(), 0)),)
    if match["fraction"]:
        return (numerals.from_fraction_sign(match["fraction"]),)
    return numerals.from_digits(match["digits"], match["exponent"], point)


def _currencies(match: re.Match[str]) -> frozenset[str]:
    if currency := match["before"] or match["after"]:
        return CURRENCIES[currency]
    return CURRENCIES["£"] if (match["unit"] or "").lower().startswith("pound") else frozenset()


def _powers(match: re.Match[str]) -> frozenset[int]:
    if letter := match["letter"]:
        may_be_metres = letter == "m" and not _currencies(match)
        return frozenset([SCALE_LETTERS[letter.lower()], *([0] if may_be_metres else [])])
    if match["scale"]:
        return frozenset([SCALES[match["scale"]]])
    if match["thousands"]:
        return frozenset([3])
    return frozenset([-2] if HUNDREDTHS.fullmatch(match["after"] or "") else [])


def _is_bracketed(match: re.Match[str]) -> bool:
    return bool((match["open"] or match["inner_open"]) and (match["close"] or match["outer_close"]))


def _sign(match: re.Match[str]) -> Sign:
    if sign := match["sign"] or match["inner_sign"]:
        return Sign(negative=sign != "+")
    text, (start, end) = match.string, match.span()
    before, after = text[max(0, start - 80) : start], text[end : end + 25]
    if not _is_bracketed(match) or _ENDS_IN_NUMBER.search(before):  # As in "thirty (30) days".
        return sign_in_words(before, after, has_unit=bool(match["unit"]))
    # An accountant's brackets stand in a table or after a currency sign. Others are an aside.
    is_aside = re.search(r"[^\W\d] ?\Z", before) and not re.match(r" *(?:[\n\d($|]|\Z)", after)
    return Sign(negative=bool(match["inner_open"] or not is_aside), may_be_negative=True)


def _name(match: re.Match[str], before: str, after: str) -> str | None:
    if match[0].rstrip(")") == f"{match['digits']}A":  # "Item 1A" has no amperes.
        return "#A"
    prefix, suffix = _NAME_BEFORE.search(before), _NAME_AFTER.match(after)
    if match["unit"] or match["open"] or not (prefix or suffix):
        return None
    return f"{prefix[0] if prefix else ''}#{suffix[0] if suffix else ''}"
