"""How texts write scales, currencies and units, in the languages that reports most often use."""

import re
from collections.abc import Hashable, Mapping
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

from babel import Locale
from babel.numbers import get_territory_currencies

T = TypeVar("T", bound=Hashable)

LETTER = r"[^\W\d_\u2e80-\ud7ff]"
"""A letter of a script that puts spaces between its words."""


class Unit(NamedTuple):
    base: str
    factor: Decimal = Decimal(1)
    """How many of `base` it is."""
    zero: Decimal = Decimal(0)
    """What it reads where `base` reads 0."""

    def convert(self, amount: Decimal, to: "Unit") -> Decimal:
        return (amount - self.zero) * self.factor / to.factor + to.zero


class Vocabulary(Generic[T]):
    """Meanings by the regular expressions that spell them. Earlier spellings win."""

    def __init__(self, spellings: Mapping[str, T]) -> None:
        self._meanings = list(spellings.values())
        self.pattern = rf"(?:{'|'.join(spellings)})(?:(?<!{LETTER})|(?!{LETTER}))"
        self._exact = re.compile("|".join(f"({spelling})" for spelling in spellings))

    def __getitem__(self, written: str) -> T:
        match = self._exact.fullmatch(written)
        if match is None or match.lastindex is None:
            raise KeyError(written)
        return self._meanings[match.lastindex - 1]


SCALES = Vocabulary(
    {
        rf"(?i:trillions?|billionen|tn|трлн|триллион{LETTER}*)|万亿|兆": 12,
        rf"(?i:billions?|mil+[ij]ard{LETTER}*|mrd|bn|млрд|миллиард{LETTER}*)|Mds?": 9,
        "(?i:mil millones)": 9,
        "亿|億|억": 8,
        "千万|千萬|(?i:crores?)": 7,
        rf"(?i:mill?[ij][oó]n{LETTER}*|milh[õã]{LETTER}*|mio|mn|млн|миллион{LETTER}*)|百万|百萬": 6,
        "(?i:mill[oó]n(?:es)?)": 6,
        "(?i:lakhs?)": 5,
        "万|萬|만": 4,
        rf"(?i:thousands?|tausend|тыс{LETTER}*)|千(?![米克瓦])": 3,
        "(?i:hundred)": 2,
    }
)
"""Powers of ten."""
SCALE_LETTERS = {"k": 3, "m": 6, "mm": 6, "b": 9, "t": 12}

_ENGLISH = Locale("en")
_CODES = sorted({c for land in _ENGLISH.territories for c in get_territory_currencies(str(land))})
# Beside a number, as in "PHP 8" or "COP 28", these are seldom money.
_ALSO_NAMES = "ALL|AMD|BSD|CDF|COP|CRC|CUP|CVE|GEL|KGS|MAD|PHP|SOS|SSP|TOP"
_SHARED_NAMES = ("peso", "franc", "rupee", "dinar", "dirham", "shilling", "krona", "krone")
_OTHER_SPELLINGS = {
    r"C\$|(?i:canadian dollars?)": "CAD",
    r"AU\$|(?i:australian dollars?)": "AUD",
    r"SG?\$|(?i:singapore dollars?)": "SGD",
    "(?i:hong kong dollars?)|港元": "HKD",
    rf"US ?\$|(?i:(?:u\.?s\.?[ -])?d[oó]ll?ar(?:e?s)?|доллар{LETTER}*)|美元": "USD",
    "(?i:euros?|евро)|欧元": "EUR",
    "(?i:pounds sterling)|英镑": "GBP",
    "[¥￥]": "JPY CNY",
    "(?i:yen)|日元|円": "JPY",
    "RMB|(?i:yuan|renminbi)|元": "CNY",
    r"Rs\.|Rs": "INR PKR LKR NPR",
    rf"₽|(?i:ro?ubles?|руб{LETTER}*)": "RUB",
    "(?i:swiss francs?|franken)": "CHF",
    "(?i:kronor|kroner)|kr": "SEK NOK DKK ISK",
    "(?i:cents?)|¢": "USD EUR CAD AUD NZD",
    "(?i:pence)": "GBP",
}
CURRENCIES = Vocabulary(
    {spelling: frozenset(codes.split()) for spelling, codes in _OTHER_SPELLINGS.items()}
    | {
        re.escape(spelling): frozenset([code])
        for code in _CODES
        for spelling in (code, _ENGLISH.currency_symbols.get(code, code))
        if not re.fullmatch(_ALSO_NAMES, spelling)
    }
    | {
        f"(?i:{name}s?)": frozenset(c for c in _CODES if name in _ENGLISH.currencies[c].lower())
        for name in _SHARED_NAMES
    }
)
"""The ISO codes that a spelling may stand for."""
HUNDREDTHS = re.compile("(?i:cents?|pence)|¢")

_PREFIXES = {
    ("P", "peta"): 15,
    ("T", "tera"): 12,
    ("G", "giga"): 9,
    ("M", "mega"): 6,
    ("[kK]", "kilo"): 3,
    ("h", "hecto"): 2,
    ("d", "deci"): -1,
    ("c", "[cz]enti"): -2,
    ("m", "milli"): -3,
    ("(?:[µμu]|mc)", "mi[ck]ro"): -6,
    ("n", "nano"): -9,
    ("", ""): 0,
}
# A unit's symbol, its name, and the powers of ten that it is written with.
_METRIC = [
    ("Wh", "watt[- ]?(?:hours?|stunden?)", (12, 9, 6, 3, 0)),
    ("W", "watts?", (12, 9, 6, 3, -3, 0)),
    ("Hz", "hertz", (9, 6, 3, 0)),
    ("(?:bps|bit/s)", "bits? per second", (9, 6, 3)),
    ("i?B", "bytes?", (15, 12, 9, 6, 3)),
    ("b(?:its?)?", "bits?", (12, 9, 6)),
    ("Ah", "amp(?:ere)?[- ]hours?", (-3, 0)),
    ("A", "amp(?:ere)?s?", (3, -3, -6, 0)),
    ("Pa", "pascals?", (9, 6, 3, 2, 0)),
    ("Sv", "sieverts?", (-3, -6, 0)),
    ("mol", "moles?", (-3, -6, -9, 0)),
    ("eV", "electron ?volts?", (12, 9, 6, 3, 0)),
    ("Ω", "ohms?", (6, 3, -3, 0)),
    ("N", "newtons?", (6, 3)),
    ("V", "volts?", (3, -3, 0)),
    ("J", "joules?", (9, 6, 3, 0)),
    ("g", "gram(?:me?)?s?", (3, -3, -6, -9, 0)),
    ("[lL]", "lit(?:re|er)[sn]?", (-1, -3, -6, 0)),
    ("m", "m[eè]t(?:re|er|ro)[sn]?", (3, -2, -3, -6, -9, 0)),
    ("s", "se[ck]onds?|se[ck]unden?|secs?", (-3, -6, -9)),
]
_MILLION = Decimal(10**6)
UNITS = Vocabulary(
    {
        "(?i:(?:percentage[ -])?points?|prozentpunkten?)|pp|个百分点": Unit("points"),
        "(?i:basis points?)|bps?": Unit("points", Decimal("0.01")),
        rf"[%％]|(?i:per ?cent|prozent|pour ?cent|por ciento|процент{LETTER}*)": Unit("%"),
        "° ?C|℃|(?i:(?:degrees? |grad )?celsius)": Unit("°C"),
        "° ?F|℉|(?i:(?:degrees? |grad )?fahrenheit)": Unit("°C", Decimal(5) / 9, Decimal(32)),
        "km/h|kph|(?i:kilomet(?:re|er)s (?:per|an) hour)": Unit("km/h"),
        "mph|(?i:miles (?:per|an) hour)": Unit("km/h", Decimal("1.609344")),
        "km[²2]|(?i:square kilomet(?:re|er)s?|quadratkilometern?)|平方公里": Unit("m²", _MILLION),
        "(?i:square miles?)": Unit("m²", Decimal("2589988.11")),
        "(?i:square f(?:ee|oo)t|sq\\.? ?ft)": Unit("m²", Decimal("0.09290304")),
        "(?i:hectares?|hektar)|ha|公顷": Unit("m²", Decimal(10_000)),
        "(?i:acres?)": Unit("m²", Decimal("4046.856")),
        "psi": Unit("Pa", Decimal("6894.757")),
        "bar": Unit("Pa", Decimal(100_000)),
        "m[²2]|(?i:square met(?:re|er)s?|quadratmetern?)|平方米": Unit("m²"),
        "m[³3]|(?i:cubic met(?:re|er)s?|kubikmetern?)|立方米": Unit("m³"),
        **{
            f"{prefix}{symbol}|(?i:{spelled}(?:{name}))": Unit(symbol, Decimal(10) ** power)
            for symbol, name, powers in _METRIC
            for (prefix, spelled), power in _PREFIXES.items()
            if power in powers
        },
        rf"км|километр{LETTER}*|公里|千米": Unit("m", Decimal(1000)),
        rf"м|метр{LETTER}*|米": Unit("m"),
        "кг|公斤|千克": Unit("g", Decimal(1000)),
        rf"(?i:(?:metric )?ton(?:ne)?[sn]?|тонн{LETTER}*)|吨": Unit("g", _MILLION),
        "kt|(?i:kiloton(?:ne)?s?)": Unit("g", Decimal(10**9)),
        "Mt|(?i:megaton(?:ne)?s?)": Unit("g", Decimal(10**12)),
        "Gt|(?i:gigaton(?:ne)?s?)": Unit("g", Decimal(10**15)),
        "(?i:bytes?)": Unit("i?B"),
        "(?i:miles?|meilen?)|mi|英里": Unit("m", Decimal("1609.344")),
        "(?i:feet|foot|fuß)|ft|英尺": Unit("m", Decimal("0.3048")),
        "(?i:inch(?:es)?)": Unit("m", Decimal("0.0254")),
        "lbs?|(?i:pounds?(?! sterling))": Unit("g", Decimal("453.59237")),
        "(?i:gallons?)": Unit("[lL]", Decimal("3.785412")),
        rf"(?i:se[ck]onds?|sekunden?|secs?|секунд{LETTER}*)|秒": Unit("s"),
        r"(?<!\d0)s": Unit("s"),  # But not in "the 1990s".
        "h": Unit("s", Decimal(3600)),
        r"(?<!\d)d": Unit("s", Decimal(86_400)),
        rf"(?i:minut[eo][sn]?|mins?|минут{LETTER}*)|分钟": Unit("s", Decimal(60)),
        "(?i:hours?|hrs?|stunden?|heures?|horas?|час(?:а|ов)?)|小时": Unit("s", Decimal(3600)),
        "(?i:days?|tage?n?|jours?|días?|дн(?:я|ей)|день)|天": Unit("s", Decimal(86_400)),
        rf"(?i:weeks?|wochen?|semaines?|semanas?|недел{LETTER}+)|周": Unit("s", Decimal(604_800)),
        rf"(?i:months?|monate?n?|mois|meses|месяц{LETTER}*)|个月": Unit("months"),
        "(?i:years?|yrs?|jahre?n?|ans|años?|лет|года?)|年|岁": Unit("months", Decimal(12)),
        "(?i:decades?)": Unit("months", Decimal(120)),
    }
)
TIME = {"s", "months"}
"""The bases of the units of time. A month has no fixed number of seconds."""
