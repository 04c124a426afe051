"""Arithmetic that a judge offers for a computed figure, evaluated on the numbers it quoted."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from perdure.citations.figures import Figure

_LONGEST = 500
_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
# What arithmetic needs and no source states: small counts, percent, the calendar, bytes.
_CONSTANTS = {*map(Decimal, [*range(13), 24, 52, 60, 100, 365, 1000, 1024, 3600, 10**6, 10**9])}
_SYMBOLS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "$": "", "%": ""})


class BadFormula(ValueError):
    """Its message tells the judge what is wrong."""


@dataclass(frozen=True)
class Result:
    formula: str
    value: Decimal
    operands: list[Figure]
    """The quoted figures that went into it."""
    powers: frozenset[int]
    """The scales in which its operands were written, and so in which it may be."""

    def gives(self, claim: Figure) -> bool:
        currencies = {currency for operand in self.operands for currency in operand.currencies}
        if claim.currencies and claim.currencies.isdisjoint(currencies):
            return False
        if claim.negative != (self.value < 0) and not claim.may_be_negative:
            return False
        amount, bases = abs(self.value), {unit.base for unit in claim.units}
        # A formula that only repeats a number cannot give it another unit.
        same = [f for f in self.operands if amount in f.numbers]
        if claim.units and same and all(f.units and f.units != claim.units for f in same):
            return False
        if bases & {"%", "points"}:
            return claim.rounds(amount) or claim.rounds(amount * 100)
        return any(claim.rounds(amount.scaleb(power)) for power in self.powers)


def evaluate(formula: str, quoted: Sequence[Figure]) -> Result:
    """Raises `BadFormula` unless it is plain arithmetic on quoted numbers and constants."""
    expression = re.sub(r"(?<=\d),(?=\d{3})", "", formula.partition("=")[0].translate(_SYMBOLS))
    written: list[Decimal] = []
    try:
        if len(expression) > _LONGEST:
            raise SyntaxError
        value = _value(ast.parse(expression.strip(), mode="eval").body, written)
        if not value.is_finite() or abs(value.adjusted()) > 100:
            raise OverflowError
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        raise BadFormula(f"{formula[:100]!r} is not arithmetic with + - * / ** and abs()") from None

    operands, powers = [], set()
    for number in written:
        found = [(figure, power) for figure in quoted for power in _scales(number, figure)]
        if not found and number not in _CONSTANTS:
            raise BadFormula(f"{number:f} in the formula {formula!r} is in none of the quotations")
        operands += [figure for figure, _ in found]
        powers |= {power for _, power in found}
    if not operands and set(written) != {1}:  # Adding ones is counting.
        raise BadFormula(f"the formula {formula!r} uses no quoted number")
    if "/" in expression or not powers:  # A ratio has no scale.
        powers.add(0)
    return Result(expression.strip(), value, operands, frozenset(powers))


def _scales(number: Decimal, figure: Figure) -> set[int]:
    """The powers of ten that make an operand this figure: 4700 is $4.7 billion, in millions."""
    powers = {p for p in range(0, 13, 3) for value in figure.values() if number.scaleb(p) == value}
    if number in figure.numbers:
        powers |= figure.powers if number >= 1000 and figure.powers else {0, *figure.powers}
    if figure.text.endswith("%") and number * 100 in figure.numbers:
        powers.add(0)
    return powers


def _value(node: ast.expr, written: list[Decimal]) -> Decimal:
    match node:
        case ast.Constant(int() | float() as number):
            written.append(Decimal(str(number)))
            return written[-1]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, written)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, written), _value(right, written))
        case ast.Call(ast.Name("abs"), [argument], []):
            return abs(_value(argument, written))
    raise SyntaxError
