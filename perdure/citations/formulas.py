"""Arithmetic that a judge offers for a computed figure, evaluated on the numbers it quoted."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from perdure.citations.figures import Figure
from perdure.citations.signs import Sign
from perdure.citations.units import TIME, UNITS

_LONGEST = 500
_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
# What arithmetic needs and no source states: small counts, percent, the calendar, bytes.
_CONSTANTS = {*map(Decimal, [*range(1, 13), 24, 30, 52, 60, 100, 365, 1024, 3600])}
_THOUSANDS = {Decimal(1000**power) for power in range(1, 5)}
_CONSTANTS |= {Decimal(10_000), *_THOUSANDS}
_SYMBOLS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "$": "", "%": ""})
_TIMES_100 = re.compile(r"\* *10{2,4}(?![\d.])|(?<![\d.])100 *\*")
_SHARES = {"%", "points"}
_UNEVEN = (TIME, {UNITS["MB"].base})  # Units with no one right factor: 1 kB may be 1024 bytes.


class BadFormula(ValueError):
    """Its message tells the judge what is wrong."""


@dataclass(frozen=True)
class _Operand:
    """A number in a formula."""

    meanings: list[tuple[Figure, int]]
    """Each figure that it may be, with its power of ten: 4700 is $4.7 billion, in millions."""
    is_quoted: bool
    """If not, it is from the user's question, or the writer's own."""

    @property
    def figures(self) -> list[Figure]:
        return [figure for figure, _ in self.meanings]


@dataclass(frozen=True)
class _Term:
    """A part of a formula. With no operands, it is a constant."""

    value: Decimal
    operands: tuple[_Operand, ...] = ()
    powers: frozenset[int] = frozenset([0])
    """The scales that `value` may be in, as powers of ten."""
    factor: Decimal = Decimal(1)
    """The constant by which all of it was multiplied."""
    is_product: bool = False
    """It multiplies or divides operands by each other, and so may have a new unit."""
    trend: int = 0
    """In a relative change, 1 if it is from the smaller number, and -1 if from the larger."""


@dataclass(frozen=True)
class Result:
    formula: str
    _term: _Term

    @property
    def value(self) -> Decimal:
        return self._term.value

    def supports(self, claim: Figure) -> bool:
        term = self._term
        if not term.operands:  # A count, of things or of years.
            is_count = _bases([claim]) <= TIME and not claim.sign.negative
            return is_count and claim.fits_currency(frozenset()) and self.value in claim.values()
        figures = [figure for operand in term.operands for figure in operand.figures]
        if not claim.fits_currency(frozenset(c for figure in figures for c in figure.currencies)):
            return False
        repeats_negative = any(f.sign.negative and self.value in f.numbers for f in figures)
        negative = self.value < 0 or (repeats_negative and not term.trend)
        # A fall may be worked out as old less new, so a positive result may be one.
        sign = Sign(negative, may_be_negative=term.trend < 0, trend=term.trend)
        return claim.sign.agrees(sign) and any(map(claim.is_rounding_of, self._amounts(claim)))

    def _amounts(self, claim: Figure) -> Iterator[Decimal]:
        """What the result may come to, in the claim's unit."""
        term, amount = self._term, abs(self.value)
        if _bases([claim]) & _SHARES:
            yield from self._shares(claim)
            return
        if len(term.operands) == 1 and not term.is_product:
            # A constant may only convert a number. Code has already tried the exact conversions.
            for figure, power in term.operands[0].meanings:
                if term.factor not in (1, -1) and _needs_conversion(figure, claim):
                    yield from (amount, amount.scaleb(power))
            return
        if claim.powers == {-2} and term.factor == 100:  # The formula gives it in cents.
            amount /= 100
        for factor in self._unit_factors(claim):
            yield from (amount.scaleb(power) * factor for power in term.powers)

    def _shares(self, claim: Figure) -> Iterator[Decimal]:
        term, amount = self._term, abs(self.value)
        of_shares = all(_bases(operand.figures) & _SHARES for operand in term.operands)
        if abs(term.factor) > 100 / min(unit.factor for unit in claim.units):
            return
        if len(term.operands) == 1 and not term.is_product:
            is_bare = any(f.stands_alone and not f.units for f in term.operands[0].figures)
            if is_bare and term.factor == 100 and amount <= 100:
                yield amount
        elif term.is_product or of_shares or all(map(_may_be_bare, term.operands)):
            yield amount
            if not _TIMES_100.search(self.formula):
                if term.is_product or any(p < 0 for o in term.operands for _, p in o.meanings):
                    yield amount * 100
                yield from (amount / unit.factor for unit in claim.units)

    def _unit_factors(self, claim: Figure) -> Iterator[Decimal]:
        """The factors that turn the result into the claim's unit, if it can have that unit."""
        operands = self._term.operands
        figures = [figure for operand in operands for figure in operand.figures]
        if not claim.units or claim.currencies:
            money = (any(f.currencies for f in o.figures) or _may_be_bare(o) for o in operands)
            if self._term.is_product or claim.fits_currency(frozenset()) or all(money):
                yield Decimal(1)
            return
        if self._term.is_product:
            if len(_bases(figures)) > 1:  # Watts times hours, which is left to the judge.
                yield Decimal(1)
        elif not all(_bases(o.figures) & _bases([claim]) or _may_be_bare(o) for o in operands):
            return
        is_converted = self._term.factor != 1 and any(_needs_conversion(f, claim) for f in figures)
        if is_converted or (_bases([claim]) <= TIME and any(f.identifier for f in figures)):
            yield Decimal(1)
        for ours in claim.units:
            units = (unit for figure in figures for unit in figure.units if unit.base == ours.base)
            yield from (unit.factor / ours.factor for unit in units)


def evaluate(formula: str, quoted: Sequence[Figure], assumed: Sequence[Figure] = ()) -> Result:
    """Raises `BadFormula` unless it is plain arithmetic on quoted numbers and constants.

    Args:
        assumed: Figures that no source gives, which may be used only together with quoted ones.
    """
    expression = re.sub(r"(?<=\d),(?=\d{3})", "", formula.partition("=")[0].translate(_SYMBOLS))
    expression = expression.strip()
    try:
        if len(expression) > _LONGEST:
            raise SyntaxError
        if re.fullmatch(r"1(?: *\+ *1)+", expression):
            return Result(expression, _Term(Decimal(expression.count("1"))))
        term = _term(ast.parse(expression, mode="eval").body, quoted, assumed)
        if not term.value.is_finite() or abs(term.value.adjusted()) > 100:
            raise OverflowError
    except BadFormula as problem:
        raise BadFormula(f"in the formula {formula!r}, {problem}") from None
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        raise BadFormula(f"{formula[:100]!r} is not arithmetic with + - * / ** and abs()") from None
    unquoted = [f for operand in term.operands if not operand.is_quoted for f in operand.figures]
    repeats = any(abs(term.value) in figure.numbers for figure in unquoted)
    if repeats or not any(operand.is_quoted for operand in term.operands):
        raise BadFormula(f"the formula {formula!r} does not rest on a quoted number")
    return Result(expression, term)


def _term(node: ast.expr, quoted: Sequence[Figure], assumed: Sequence[Figure]) -> _Term:
    match node:
        case ast.Constant(int() | float() as written):
            return _number(Decimal(str(written)), quoted, assumed)
        case ast.UnaryOp(ast.USub(), inner):
            term = _term(inner, quoted, assumed)
            return replace(term, value=-term.value)
        case ast.Call(ast.Name("abs"), [inner], []):
            term = _term(inner, quoted, assumed)
            return replace(term, value=abs(term.value))
        case ast.BinOp(first, op, second) if type(op) in _OPERATORS:
            left, right = _term(first, quoted, assumed), _term(second, quoted, assumed)
            term = _combine(left, op, right)
            match first, op:
                case ast.BinOp(ast.Constant(a), ast.Sub(), ast.Constant(b)), ast.Div():
                    low, high = sorted(Decimal(str(number)) for number in (a, b))
                    return replace(term, trend=(right.value == low) - (right.value == high))
            return term
    raise SyntaxError


def _number(number: Decimal, quoted: Sequence[Figure], assumed: Sequence[Figure]) -> _Term:
    in_quotations = _meanings(number, quoted)
    if not in_quotations and number in _CONSTANTS:
        return _Term(number)
    meanings = in_quotations or _meanings(number, assumed)
    if not meanings:
        raise BadFormula(f"{number:f} is in none of the quotations")
    powers = frozenset(0 if figure.units and power < 0 else power for figure, power in meanings)
    return _Term(number, (_Operand(meanings, is_quoted=bool(in_quotations)),), powers)


def _meanings(number: Decimal, figures: Sequence[Figure]) -> list[tuple[Figure, int]]:
    found: list[tuple[Figure, int]] = []
    for figure in figures:
        powers = {p for p in range(0, 13, 3) if number.scaleb(p) in figure.values()}
        if number in _CONSTANTS and not figure.powers:  # The 1 of "x - 1" is not a quoted 1,000.
            powers &= {0}
        if number in figure.numbers:
            powers |= figure.powers
        if "%" in _bases([figure]) and number * 100 in figure.numbers and number != 1:
            powers.add(-2)
        found += ((figure, power) for power in powers)
    return found


def _combine(left: _Term, op: ast.operator, right: _Term) -> _Term:
    value = _OPERATORS[type(op)](left.value, right.value)
    operands, adds = left.operands + right.operands, isinstance(op, ast.Add | ast.Sub)
    if not operands:
        return _Term(value)
    term, other = (left, right) if left.operands else (right, left)
    if other.operands:
        is_product = not adds or left.is_product or right.is_product
        powers, trend = _powers(left, op, right), 0 if adds else left.trend
        return _Term(value, operands, powers, is_product=is_product, trend=trend)
    if adds:
        figures = [figure for operand in operands for figure in operand.figures]
        # As in "a / b - 1", "100 - 43" for the rest of a whole, and "2022 - 2020 + 1".
        is_relative = term.is_product or "%" in _bases(figures)
        if other.value not in (1, 100) or not (is_relative or all(f.identifier for f in figures)):
            raise BadFormula(f"{other.value:f} is added, but is in none of the quotations")
        return _Term(value, operands, is_product=True)
    if isinstance(op, ast.Mult) or (isinstance(op, ast.Div) and term is left):
        factor = _OPERATORS[type(op)](Decimal(1), other.value)
        # Dividing by 1000 changes a number's scale, and not the amount.
        shift = factor.adjusted() if other.value in _THOUSANDS else 0
        powers = frozenset(power - shift for power in term.powers)
        return replace(term, value=value, powers=powers, factor=term.factor * factor)
    return _Term(value, operands, is_product=term.is_product or isinstance(op, ast.Div))


def _powers(left: _Term, op: ast.operator, right: _Term) -> frozenset[int]:
    match op:
        case ast.Mult():
            return frozenset(a + b for a in left.powers for b in right.powers)
        case ast.Div():
            return frozenset(a - b for a in left.powers for b in right.powers)
        case ast.Pow():
            return frozenset([0])
    return left.powers & right.powers


def _bases(figures: Sequence[Figure]) -> set[str]:
    return {unit.base for figure in figures for unit in figure.units}


def _may_be_bare(operand: _Operand) -> bool:
    """Whether its source may leave its unit unsaid, as in "from 80 to 100 MW" or in a table."""
    return any(
        (f.stands_alone or f.identifier) and not (f.units or f.currencies) for f in operand.figures
    )


def _needs_conversion(source: Figure, claim: Figure) -> bool:
    """Whether the two are rates over different periods, or in units such as days and years."""
    if source.per != claim.per:
        # Watts times hours are watt-hours.
        return source.units == claim.units or _bases([claim]) == {f"{b}h" for b in _bases([source])}
    differ = source.units and claim.units and source.units != claim.units
    return bool(differ) and any(_bases([source, claim]) <= bases for bases in _UNEVEN)
