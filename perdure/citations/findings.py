"""What code makes of a verdict: it stands only if its quotations and its figures do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from perdure.citations.draft import Claim, Draft
from perdure.citations.evidence import COMPUTATION, offset_of
from perdure.citations.figures import Declared, Figure, agrees, claimed, stated
from perdure.citations.formulas import BadFormula, Result, evaluate
from perdure.citations.judge import Judgement, Quote
from perdure.citations.prose import Cite, cites_in
from perdure.citations.quotations import Quotable, Span, quoted
from perdure.contracts import Quotation, SourceText, Verdict
from perdure.documents.terms import terms
from perdure.text import clean, preview

_BEFORE, _AFTER = 4_000, 600  # Characters around a quotation that may give its scale and year.
_LEAST_STATEMENT = 4  # Terms.
# Copied under another heading, a sentence that opens so would speak of something else.
_REFERS_BACK = re.compile(
    r"(?i)(?:it|its|they|their|he|his|she|her|we|our|this|that|these|those|such|the company"
    r"|er|sie|es|dies\w*|il|elle|он|она|они|это)\b|[他她它这该]"
)


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    quotations: Mapping[int, list[Quotation]] = field(default_factory=dict)
    """By source."""
    formulas: list[str] = field(default_factory=list)
    reason: str | None = None
    rewording: list[str] | None = None
    """The corrected texts of the claim's pieces."""
    dropped: bool = False
    wrong_sources: list[int] = field(default_factory=list)
    objection: str | None = None
    """What to tell the judge, if a second look might settle the claim."""
    search: str = ""


class _Objection(Exception):
    """Why a verdict does not stand, for the reader; and what the judge can do about it."""

    def __init__(self, verdict: Verdict, reason: str, remedy: str) -> None:
        self.finding = Finding(verdict, reason=reason, objection=f"{reason} {remedy}")


class Verifier:
    def __init__(self, draft: Draft, sources: Mapping[int, SourceText], goal: str) -> None:
        self._draft, self._sources, self._goal = draft, sources, goal
        self._quotable = cache(lambda n: Quotable(sources[n].text))

    def own_statement(self, claim: Claim) -> Finding | None:
        """The finding, if the claim is word for word a whole sentence of each source it cites."""
        said = self._draft.says(claim)
        if claim.is_row or len(terms(said)) < _LEAST_STATEMENT or _REFERS_BACK.match(said):
            return None
        if any(self._is_computation(cite.source) for cite in claim.cites):
            return None  # Code prints whatever the model told it to.
        spans = {
            cite.source: self._quotable(cite.source).find_statement(said, offset_of(cite))
            for cite in claim.cites
        }
        found = {n: [self._quotation(n, span)] for n, span in spans.items() if span}
        return Finding(Verdict.QUOTED, found) if spans and len(found) == len(spans) else None

    def finding(self, claim: Claim, judgement: Judgement) -> Finding | None:
        """None if the judge says that an uncited sentence asserts no fact."""
        reason = preview(clean(judgement.reason), 400) or None
        if judgement.verdict == "no_claim" and not claim.cites:
            return None
        if judgement.verdict == "not_found":
            return Finding(
                Verdict.UNSUPPORTED,
                reason=reason or "The sources were not found to say this.",
                objection="You found no support. The passages now include a wider search.",
                search=preview(judgement.search, 500),
            )
        try:
            return replace(self._verify(claim, judgement), reason=reason or _own(judgement))
        except _Objection as objection:
            if judgement.verdict == "supported" or judgement.verdict == "no_claim":
                return objection.finding
            # The judge has said that the claim is wrong, even if it has not shown what is right.
            because = reason or objection.finding.reason
            return replace(objection.finding, verdict=Verdict.UNSUPPORTED, reason=because)

    def _verify(self, claim: Claim, judgement: Judgement) -> Finding:
        quotations = self._locate(
            claim, judgement.quotes if judgement.verdict != "no_claim" else []
        )
        if judgement.verdict == "contradicted":
            return Finding(Verdict.UNSUPPORTED, quotations, dropped=True)
        texts, rewording = [piece.text for piece in claim.pieces], None
        if judgement.verdict == "corrected":
            rewording = self._draft.reword(claim, clean(judgement.correction))
            if rewording is None or self._draft.says(claim, rewording) == self._draft.says(claim):
                remedy = "Give the whole sentence, or the whole row with each of its cells."
                raise _Objection(Verdict.UNSUPPORTED, "The correction did not fit.", remedy)
            texts = rewording
        self._check_quoted_words(self._draft.says(claim, texts), [*quotations])
        results = self._check_figures(claim, texts, quotations, judgement)
        ran_code = any(map(self._is_computation, quotations))
        return Finding(
            Verdict.COMPUTED if results or ran_code else Verdict.CONFIRMED,
            quotations,
            [f"{result.formula} = {float(result.value):,.6g}" for result in results],
            rewording=rewording,
            wrong_sources=[n for n in judgement.wrong_sources if n not in quotations],
        )

    def _is_computation(self, n: int) -> bool:
        return self._sources[n].title.startswith(f"{COMPUTATION}(")

    def _locate(self, claim: Claim, quotes: Sequence[Quote]) -> dict[int, list[Quotation]]:
        found: dict[int, list[Quotation]] = {}
        for quote in quotes:
            named = cites_in(f"[{quote.passage.strip('[] ')}]", self._sources)
            n, spans = self._find(quote.text, [*named, *claim.cites])
            known = found.setdefault(n, [])
            known += (q for span in spans if (q := self._quotation(n, span)) not in known)
        said = " ".join(q.text for quotations in found.values() for q in quotations)
        if len(terms(said)) < 2 and not re.search(r"\d", said):
            remedy = "A cited claim needs quotes that bear it out, or that it follows from."
            raise _Objection(Verdict.UNCHECKED, "The judge quoted nothing for it.", remedy)
        return found

    def _find(self, text: str, cites: Sequence[Cite]) -> tuple[int, list[Span]]:
        for cite in cites:
            if spans := self._quotable(cite.source).find_pieces(text, offset_of(cite)):
                return cite.source, spans
        reason = f"The judge's quotation “{preview(clean(text), 80)}” is not in the source."
        raise _Objection(Verdict.UNCHECKED, reason, "Copy it exactly, with its passage's label.")

    def _check_quoted_words(self, said: str, sources: Sequence[int]) -> None:
        texts = [*map(self._quotable, sources), Quotable(self._goal)]
        for words in quoted(said):
            if not any(text.find(words) for text in texts):
                reason = f"The source does not have the words “{preview(words, 80)}”."
                raise _Objection(Verdict.UNSUPPORTED, reason, "Correct them, or remove the marks.")

    def _check_figures(
        self,
        claim: Claim,
        texts: Sequence[str],
        quotations: Mapping[int, list[Quotation]],
        judgement: Judgement,
    ) -> list[Result]:
        """The formulas that the claim's figures rest on. It objects to any figure left over."""
        # A suggested threshold or an example is the writer's, and no source could give it.
        own = [figure for text in judgement.own_figures for figure in claimed(str(text))]
        asked = [*stated(self._goal), *own]
        inside: list[tuple[Figure, Declared]] = []
        nearby = [*asked]
        for n, found in quotations.items():
            nearby += stated(f"{self._sources[n].title}\n{self._sources[n].text[:_AFTER]}")
            for quotation in found:
                figures, around, declared = _figures_of(self._sources[n].text, quotation, found)
                inside += ((figure, declared) for figure in figures)
                nearby += around

        def is_stated(figure: Figure) -> bool:
            if any(figure.numbers == other.numbers for other in own):
                return True
            if figure.identifier or (figure.spelled and not (figure.units or figure.powers)):
                return any(agrees(figure, other, Declared()) for other in nearby)
            return any(agrees(figure, other, declared) for other, declared in inside)

        unstated = [figure for figure in self._claimed(claim, texts) if not is_stated(figure)]
        operands = [*(figure.under(declared) for figure, declared in inside), *asked]
        results, problems = [], []
        for formula in judgement.formulas if unstated else ():
            try:
                results.append(evaluate(formula, operands))
            except BadFormula as problem:
                problems.append(f"But {problem}.")
        if missing := [f.text for f in unstated if not any(r.gives(f) for r in results)]:
            problems += (f"{r.formula} is {float(r.value):,.6g}." for r in results)
            raise _Objection(
                Verdict.UNSUPPORTED,
                f"The evidence does not give {', '.join(dict.fromkeys(missing))}.",
                " ".join([*problems, _FIGURE_REMEDY]),
            )
        return [result for result in results if any(map(result.gives, unstated))]

    def _claimed(self, claim: Claim, texts: Sequence[str]) -> Iterator[Figure]:
        cells = [self._draft.plain(text) for text in texts]
        if not claim.is_row:
            yield from claimed(cells[0])
            return
        table = Declared.of(f"{claim.block.lead} {' '.join(claim.block.columns)}")
        for column, cell in zip(claim.block.columns, cells, strict=True):
            own = Declared.of(f"{column} {cells[0] if cell is not cells[0] else ''}")
            # A scale that is given for the table as a whole may not be meant for this column.
            powers = own.powers or (table.powers and table.powers | {0})
            for figure in claimed(cell):
                yield figure.under(replace(own, powers=powers))

    def _quotation(self, n: int, span: Span) -> Quotation:
        text, (start, end) = self._sources[n].text, span
        # To whole words, so that a quotation cannot leave out a minus sign or a digit.
        start -= len(_WORD_END.findall(text[max(0, start - 30) : start])[0])
        end += len(_WORD_START.findall(text[end : end + 30])[0])
        page = text.count("\f", 0, start) + 1 if "\f" in text else None
        return Quotation(text=text[start:end], start=start, page=page)


_WORD_END = re.compile(r"[!-{€£−]*\Z")
_WORD_START = re.compile(r"[!-{]*")
_FIGURE_REMEDY = (
    "Code compares value, sign, scale, currency and unit. Quote the words that hold each figure "
    "and the line that gives its scale, or give a formula, or correct the claim. Where the claim "
    "rightly puts a minus sign into words, give a formula such as abs(-120)."
)


def _own(judgement: Judgement) -> str | None:
    listed = preview(", ".join(map(str, judgement.own_figures)), 200)
    return f"The writer's own, and not the source's: {listed}." if listed else None


def _figures_of(
    text: str, quotation: Quotation, others: Sequence[Quotation]
) -> tuple[list[Figure], list[Figure], Declared]:
    """The figures in a quotation, those around it, and what its surroundings declare of them."""
    first = max(0, quotation.start - _BEFORE)
    start, end = quotation.start - first, quotation.start - first + len(quotation.text)
    window = text[first : first + end + _AFTER]
    around = stated(window)
    declared = Declared.of(" ".join([window[:end], *(other.text for other in others)]))
    return [f for f in around if f.start < end and f.end > start], around, declared
