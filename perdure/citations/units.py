"""How texts write scales, currencies and units, in the languages that reports most often use."""

import re
from collections.abc import Hashable, Mapping
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)

LETTER = r"[^\W\d_\u2e80-\ud7ff]"
"""A letter of a script that puts spaces between its words."""


class Unit(NamedTuple):
    base: str
    factor: Decimal = Decimal(1)
    """How many of `base` it is."""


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
        rf"(?i:billions?|mil+[ij]ard{LETTER}*|mrd|bn|млрд|миллиард{LETTER}*)": 9,
        "亿|億|억": 8,
        "千万|千萬|(?i:crores?)": 7,
        rf"(?i:mill?[ij][oó]n{LETTER}*|milh[õã]{LETTER}*|mio|mn|млн|миллион{LETTER}*)|百万|百萬": 6,
        "(?i:lakhs?)": 5,
        "万|萬|만": 4,
        rf"(?i:thousands?|tausend|тыс{LETTER}*)|千(?![米克瓦])": 3,
        "(?i:hundred)": 2,
    }
)
"""Powers of ten."""
SCALE_LETTERS = {"k": 3, "m": 6, "mm": 6, "b": 9, "t": 12}

CURRENCIES = Vocabulary(
    {
        r"CA?\$|CAD|(?i:canadian dollars?)": "CAD",
        r"AU?\$|AUD|(?i:australian dollars?)": "AUD",
        rf"(?:US ?)?\$|USD|(?i:(?:u\.?s\.?[ -])?d[oó]ll?ar(?:e?s)?|доллар{LETTER}*)|美元": "USD",
        "€|EUR|(?i:euros?|евро)|欧元": "EUR",
        "£|GBP|(?i:pounds sterling)|英镑": "GBP",
        "[¥￥]|JPY|CNY|RMB|(?i:yen|yuan)|日元|円|元": "JPY or CNY",
        "₹|INR|(?i:rupees?)": "INR",
        rf"₽|RUB|(?i:ro?ubles?|руб{LETTER}*)": "RUB",
        "₩|KRW": "KRW",
        "CHF|(?i:swiss francs?|franken)": "CHF",
    }
)

_PREFIXES = {
    ("T", "tera"): 12,
    ("G", "giga"): 9,
    ("M", "mega"): 6,
    ("[kK]", "kilo"): 3,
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
    ("i?B", "bytes?", (12, 9, 6, 3)),
    ("V", "volts?", (3, -3, 0)),
    ("J", "joules?", (9, 6, 3, 0)),
    ("g", "gram(?:me?)?s?", (3, -3, -6, -9, 0)),
    ("[lL]", "lit(?:re|er)[sn]?", (-3, 0)),
    ("m", "m[eè]t(?:re|er|ro)[sn]?", (3, -2, -3, -6, -9, 0)),
    ("s", "se[ck]onds?|se[ck]unden?|secs?", (-3, -6, -9)),
]
UNITS = Vocabulary(
    {
        "(?i:(?:percentage[ -])?points?|prozentpunkten?)|pp|个百分点": Unit("points"),
        "(?i:basis points?)": Unit("points", Decimal("0.01")),
        rf"[%％]|(?i:per ?cent|prozent|pour ?cent|por ciento|процент{LETTER}*)": Unit("%"),
        "° ?C|℃|(?i:(?:degrees? |grad )?celsius)": Unit("°C"),
        "° ?F|℉|(?i:(?:degrees? |grad )?fahrenheit)": Unit("°F"),
        "km/h|kph|(?i:kilomet(?:re|er)s (?:per|an) hour)": Unit("km/h"),
        "mph|(?i:miles (?:per|an) hour)": Unit("mph"),
        "km[²2]|(?i:square kilomet(?:re|er)s?|quadratkilometern?)|平方公里": Unit("km²"),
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
        rf"(?i:(?:metric )?ton(?:ne)?[sn]?|тонн{LETTER}*)|吨": Unit("g", Decimal(10**6)),
        "(?i:bytes?)": Unit("i?B"),
        "(?i:miles?|meilen?)|mi|英里": Unit("miles"),
        "(?i:feet|foot|fuß)|ft|英尺": Unit("feet"),
        "(?i:inch(?:es)?)": Unit("inches"),
        "lbs?": Unit("pounds"),
        "(?i:gallons?)": Unit("gallons"),
        rf"(?i:se[ck]onds?|sekunden?|secs?|секунд{LETTER}*)|秒": Unit("s"),
        rf"(?i:minut[eo][sn]?|mins?|минут{LETTER}*)|分钟": Unit("s", Decimal(60)),
        "(?i:hours?|hrs?|stunden?|heures?|horas?|час(?:а|ов)?)|小时": Unit("s", Decimal(3600)),
        "(?i:days?|tage?n?|jours?|días?|дн(?:я|ей)|день)|天": Unit("s", Decimal(86_400)),
        rf"(?i:weeks?|wochen?|semaines?|semanas?|недел{LETTER}+)|周": Unit("s", Decimal(604_800)),
        rf"(?i:months?|monate?n?|mois|meses|месяц{LETTER}*)|个月": Unit("months"),
        "(?i:years?|jahre?n?|ans|años?|лет|года?)|年|岁": Unit("months", Decimal(12)),
    }
)
