"""What code makes of a verdict: it stands only if its quotations and its figures do."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from perdure.citations.draft import Claim, Draft
from perdure.citations.evidence import COMPUTATION, offset_of
from perdure.citations.figure_check import FigureCheck, UnsupportedFigures
from perdure.citations.judge import Judgement, Quote
from perdure.citations.prose import Cite, cites_in
from perdure.citations.quotations import SearchableText, Span, quoted_words
from perdure.citations.statements import find_statement, names_in
from perdure.contracts import Quotation, SourceText, Verdict
from perdure.documents.terms import terms
from perdure.text import clean, preview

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
        self._searchable = cache(lambda n: SearchableText(sources[n].text))
        self._unsupported: dict[Claim, Finding] = {}

    def own_statement(self, claim: Claim) -> Finding | None:
        """The finding, if the claim is word for word a whole sentence of each source it cites."""
        said = self._draft.plain_text(claim)
        if claim.is_row or len(terms(said)) < _LEAST_STATEMENT or _REFERS_BACK.match(said):
            return None
        if any(self._is_computation(cite.source) for cite in claim.cites):
            return None  # Code prints whatever the model told it to.
        block = claim.block
        earlier = block.pieces[: block.pieces.index(claim.pieces[0])]
        names = names_in(
            block.headings, [block.lead, *(self._draft.plain(p.text) for p in earlier)]
        )
        spans = {
            n: find_statement(
                self._searchable(n), self._sources[n].title, said, names, offset_of(cite)
            )
            for cite in claim.cites
            for n in [cite.source]
        }
        found = {n: [self._quotation(n, span)] for n, span in spans.items() if span}
        return Finding(Verdict.QUOTED, found) if spans and len(found) == len(spans) else None

    def finding(self, claim: Claim, judgement: Judgement) -> Finding | None:
        """None if an uncited sentence asserts no fact, or gives the writer's own figures."""
        earlier = self._unsupported.get(claim)
        if earlier and judgement.verdict == "no_claim":
            # A second look may find support, but it may not wave away what the first one found.
            figures = FigureCheck(self._draft, claim, [p.text for p in claim.pieces], judgement)
            if not figures.named_as_own:
                return earlier
        finding = self._judge(claim, judgement)
        if finding and finding.verdict is Verdict.UNSUPPORTED:
            self._unsupported[claim] = finding
        return finding

    def _judge(self, claim: Claim, judgement: Judgement) -> Finding | None:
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
            return self._verify(claim, judgement, reason)
        except _Objection as objection:
            if judgement.verdict == "supported" or judgement.verdict == "no_claim":
                return objection.finding
            # The judge has said that the claim is wrong, even if it has not shown what is right.
            because = reason or objection.finding.reason
            return replace(objection.finding, verdict=Verdict.UNSUPPORTED, reason=because)

    def _verify(self, claim: Claim, judgement: Judgement, reason: str | None) -> Finding | None:
        quotations = self._locate(
            claim, judgement.quotes if judgement.verdict != "no_claim" else []
        )
        if judgement.verdict == "contradicted":
            return Finding(Verdict.UNSUPPORTED, quotations, reason=reason, dropped=True)
        texts, rewording = [piece.text for piece in claim.pieces], None
        if judgement.verdict == "corrected":
            rewording = self._draft.reword(claim, clean(judgement.correction))
            if rewording is None or self._draft.plain_text(
                claim, rewording
            ) == self._draft.plain_text(claim):
                remedy = "Give the whole sentence, or the whole row with each of its cells."
                raise _Objection(Verdict.UNSUPPORTED, "The correction did not fit.", remedy)
            texts = rewording
        self._check_quoted_words(self._draft.plain_text(claim, texts), [*quotations])
        figures = FigureCheck(self._draft, claim, texts, judgement)
        for n, found in quotations.items():
            figures.add_evidence(self._sources[n], found, is_printed=self._is_computation(n))
        try:
            results, own = figures.settle(self._goal)
        except UnsupportedFigures as error:
            raise _Objection(Verdict.UNSUPPORTED, error.reason, error.remedy) from None
        ran_code = any(map(self._is_computation, quotations))
        verdict = Verdict.COMPUTED if results or ran_code else Verdict.CONFIRMED
        if own:  # No source could support a suggestion, and none refutes it.
            if not claim.cites and not rewording:
                return None
            verdict = Verdict.UNCHECKED
            listed = preview(", ".join(figure.text for figure in own), 200)
            reason = f"{reason or ''} The writer's own, and not the source's: {listed}.".lstrip()
        return Finding(
            verdict,
            quotations,
            [f"{result.formula} = {float(result.value):,.6g}" for result in results],
            reason,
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
            if spans := self._searchable(cite.source).find_pieces(text, offset_of(cite)):
                return cite.source, spans
        reason = f"The judge's quotation “{preview(clean(text), 80)}” is not in the source."
        raise _Objection(Verdict.UNCHECKED, reason, "Copy it exactly, with its passage's label.")

    def _check_quoted_words(self, said: str, sources: Sequence[int]) -> None:
        texts = [*map(self._searchable, sources), SearchableText(self._goal)]
        for words in quoted_words(said):
            if not any(text.has_fairly(words) for text in texts):
                reason = f"The source does not have the words “{preview(words, 80)}”."
                raise _Objection(Verdict.UNSUPPORTED, reason, "Correct them, or remove the marks.")

    def _quotation(self, n: int, span: Span) -> Quotation:
        text, (start, end) = self._sources[n].text, span
        # To whole words, so that a quotation cannot leave out a minus sign or a digit.
        start -= len(_WORD_END.findall(text[max(0, start - 30) : start])[0])
        end += len(_WORD_START.findall(text[end : end + 30])[0])
        page = text.count("\f", 0, start) + 1 if "\f" in text else None
        return Quotation(text=text[start:end], start=start, page=page)


_WORD_END = re.compile(r"[!-{€£−]*\Z")
_WORD_START = re.compile(r"[!-{]*")
