"""Holding each figure of a claim against the judge's quotations and formulas."""

import re
from collections.abc import Iterator, Sequence

from perdure.citations.draft import Claim, Draft
from perdure.citations.figure_reader import figures_in_claim, figures_in_source
from perdure.citations.figures import NO_CURRENCY, Figure, TableUnits, agrees, as_printed
from perdure.citations.formulas import BadFormula, Result, evaluate
from perdure.citations.judge import Judgement
from perdure.contracts import Quotation, SourceText

_BEFORE, _AFTER = 4_000, 600  # Characters around a quotation that may give its scale and year.
_ROW_NUMBERS = re.compile(r"(?i)#|no\.?|rank(?:ing)?|step|priority|order")
_REMEDY = (
    "Code compares value, sign, scale, currency and unit. Quote the words that hold each figure "
    "and the line that gives its scale, or give a formula, or correct the claim."
)


class UnsupportedFigures(Exception):
    def __init__(self, missing: Sequence[Figure], problems: Sequence[str]) -> None:
        listed = ", ".join(dict.fromkeys(figure.text for figure in missing))
        self.reason = f"The evidence does not give {listed}."
        self.remedy = " ".join([*problems, _REMEDY])


class FigureCheck:
    """The figures of a claim whose pieces have these texts. Call `add_evidence`, then `settle`."""

    def __init__(
        self, draft: Draft, claim: Claim, texts: Sequence[str], judgement: Judgement
    ) -> None:
        cells = [draft.plain(text) for text in texts]
        self._claimed = (
            [*_row_figures(claim, cells)] if claim.is_row else figures_in_claim(cells[0])
        )
        self._column_years = [*_column_years(claim, cells)] if claim.is_row else []
        self._formulas = judgement.formulas
        own = {f.numbers for text in judgement.own_figures for f in figures_in_claim(str(text))}
        self.named_as_own = [figure for figure in self._claimed if figure.numbers in own]
        self._quoted: list[Figure] = []
        self._printed: list[Figure] = []
        self._nearby: list[Figure] = []

    def add_evidence(
        self, source: SourceText, quotations: Sequence[Quotation], *, is_printed: bool
    ) -> None:
        self._nearby += figures_in_source(f"{source.title}\n{source.text[:_AFTER]}")
        for quotation in quotations:
            start = min(quotation.start, _BEFORE)
            end = start + len(quotation.text)
            window = source.text[quotation.start - start :][: end + _AFTER]
            table = TableUnits.of(window[:end], *(q.text for q in quotations if q is not quotation))
            around = figures_in_source(window)
            inside = [figure for figure in around if figure.start < end and figure.end > start]
            self._nearby += around
            self._quoted += (reading for figure in inside for reading in figure.readings(table))
            if is_printed:
                self._printed += inside

    def settle(self, goal: str) -> tuple[list[Result], list[Figure]]:
        """The formulas that the claim rests on, and its figures that are only the writer's own.

        Raises:
            UnsupportedFigures: If any other figure is not in the evidence.
        """
        asked = figures_in_source(goal)
        # Where the evidence has no year at all, only the judge can tell which one it speaks of.
        years = self._column_years if any(map(_is_year, self._nearby)) else []
        unstated = [f for f in (*self._claimed, *years) if not self._is_stated(f, asked)]
        results, problems = [], []
        for formula in self._formulas if unstated else ():
            try:
                results.append(evaluate(formula, self._quoted, [*asked, *self.named_as_own]))
            except BadFormula as problem:
                problems.append(f"But {problem}.")
        left = [f for f in unstated if not any(result.supports(f) for result in results)]
        if missing := [figure for figure in left if figure not in self.named_as_own]:
            problems += (f"{r.formula} is {float(r.value):,.6g}." for r in results)
            raise UnsupportedFigures(missing, problems)
        return [result for result in results if any(map(result.supports, unstated))], left

    def _is_stated(self, figure: Figure, asked: Sequence[Figure]) -> bool:
        nearby = [*self._nearby, *asked]
        if figure.name:  # "COVID-19" needs no support, but "15X" is wrong if the source has "3X".
            has_rival = any(other.name == figure.name for other in self._quoted)
            return not has_rival or any(figure.numbers == other.numbers for other in nearby)
        is_small_count = figure.spelled and not (figure.units or figure.powers or figure.currencies)
        if figure.identifier or is_small_count:
            return any(agrees(figure, other) for other in nearby)
        printed = (as_printed(other, figure) for other in self._printed)
        return any(agrees(figure, other) for other in (*self._quoted, *printed))


def _row_figures(claim: Claim, cells: Sequence[str]) -> Iterator[Figure]:
    table = TableUnits.of(f"{claim.block.lead} {' '.join(claim.block.columns)}")
    lead = TableUnits.of(claim.block.lead)
    for at, (column, cell) in enumerate(zip(claim.block.columns, cells, strict=True)):
        if _ROW_NUMBERS.fullmatch(column) and re.fullmatch(r"\d\d?", cell):
            continue
        own = TableUnits.of(f"{column} {cells[0] if at else ''}")
        # What is given for the table as a whole may not be meant for this column.
        powers = own.powers or (table.powers and table.powers | {0})
        currencies = own.currencies
        if lead.currencies and not (own.currencies or own.units):
            currencies = lead.currencies | {NO_CURRENCY}
        for figure in figures_in_claim(cell):
            yield figure.with_units(TableUnits(powers, currencies, own.units))


def _column_years(claim: Claim, cells: Sequence[str]) -> Iterator[Figure]:
    """The years that head the cells in which a row gives a figure."""
    for column, cell in zip(claim.block.columns, cells, strict=True):
        if figures_in_claim(cell):
            yield from filter(_is_year, figures_in_claim(column))


def _is_year(figure: Figure) -> bool:
    return figure.identifier and figure.numbers[0] >= 1000
