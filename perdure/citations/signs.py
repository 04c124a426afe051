"""What the words around a figure say of its sign."""

import re
from typing import NamedTuple

_FALL = (
    r"fell|fall(?:s|en|ing)?|drop(?:s|ped|ping)?|(?:declin|decreas|reduc)(?:e[sd]?|ing|tion)"
    r"|down|lower(?:ed)?|less|fewer|shr[aiu]nks?|contract(?:ed|ion)|cuts?|slipped"
    r"|sank(?:en)?|rückgang|baissé?e?|сни[зж]\w+|упал\w*|сократ\w+"
)
_RISE = (
    r"rose|ris(?:e[sn]?|ing)|increas(?:e[sd]?|ing)|grew|grow(?:s|n|th|ing)?|gained|up|higher|more"
    r"|jump(?:ed)?|climbed|stieg(?:en)?|hausse|вырос\w*"
)
_LOSS = r"loss(?:es)?|deficit|verlust|perte|pérdida|убыт\w+"
_PROFIT = r"profits?|surplus|(?:net|operating) income|gewinn|bénéfice|прибыл\w+"
_LINK = r"(?: (?:by|of|was|were|is|about|around|roughly|nearly|almost|over|another|um|von|de|на))*"


class _Opposites:
    """Two sets of words that give a figure opposite signs when they stand right beside it."""

    def __init__(self, positive: str, negative: str, chinese: tuple[str, str]) -> None:
        self._before = [
            re.compile(rf"(?i)(?:\b(?:{words}){_LINK} |(?:{signs})了? ?)\Z")
            for words, signs in zip((positive, negative), chinese, strict=True)
        ]
        self._after = [
            re.compile(rf"(?i) (?:net |operating )?(?:{words})\b(?! (?:from|to|front)\b)")
            for words in (positive, negative)
        ]

    def sign(self, before: str, after: str) -> int:
        positive, negative = (bool(words.search(before)) for words in self._before)
        if not (positive or negative):
            positive, negative = (bool(words.match(after)) for words in self._after)
        return positive - negative


_TREND = _Opposites(_RISE, _FALL, ("增长|上升", "下降|减少"))
_OUTCOME = _Opposites(_PROFIT, _LOSS, ("盈利", "亏损"))
_MINUS = re.compile(r"(?i)(?:(?<!plus or )\b(?:minus|negative) |零下)\Z")
_ANY_FALL = re.compile(rf"(?i)\b(?:{_FALL})\b|下降|减少")
_BELOW_ZERO = re.compile(
    rf"(?i)\b(?:{_LOSS}|los[te]|losing|negative|minus|shortfall|below (?:zero|sea|freez))|亏损"
)
_OUTLAY = re.compile(
    r"(?i)\b(?:outflow|expens|expenditure|capex|cost|spen[dt]|pa(?:id|y)|used|charge|debit|absorb"
    r"|(?:re)?purchas|buyback|burn|consum|impair|writ(?:e|ten)[- ]?(?:off|down))"
)
_LEVEL = re.compile(r"\b(?:to|at|from|auf) \Z")  # "Fell to 20" is no fall of 20.
_CLAUSE_END = re.compile(r"[,;:.] |\n| but | while ")


class Sign(NamedTuple):
    negative: bool = False
    may_be_negative: bool = False
    """Its clause may put a minus into words, or it is in brackets that may be an accountant's."""
    trend: int = 0
    """1 if it is called a rise, and -1 if a fall."""
    outcome: int = 0
    """1 if it is called a profit, and -1 if a loss."""

    def agrees(self, other: "Sign") -> bool:
        if self.trend * other.trend < 0 or self.outcome * other.outcome < 0:
            return False
        if self.negative == other.negative:
            return True
        return (other if self.negative else self).may_be_negative


def sign_in_words(before: str, after: str, *, has_unit: bool) -> Sign:
    """The sign of a figure that has no plus or minus, from the text on each side of it."""
    trend, outcome = _TREND.sign(before, after), _OUTCOME.sign(before, after)
    if _MINUS.search(before):
        # "Sales minus 20" subtracts 20, which is itself positive.
        return Sign(negative=True) if has_unit else Sign(may_be_negative=True)
    clause = f"{_CLAUSE_END.split(before)[-1]} {_CLAUSE_END.split(after)[0]}"
    worded = (
        (_ANY_FALL.search(clause) and not _LEVEL.search(before))
        or _BELOW_ZERO.search(clause)
        or (not has_unit and _OUTLAY.search(clause))
    )
    return Sign(False, bool(worded) and (trend or outcome) <= 0, trend, outcome)
