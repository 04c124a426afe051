"""Checking a draft: which claims are still open, what the judge must read, and the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from perdure.citations.draft import Claim, Draft, measurements
from perdure.citations.evidence import Lookup, cited_passages
from perdure.citations.figure_reader import figures_in_source
from perdure.citations.findings import Finding, Verifier
from perdure.citations.judge import Batch, Judgement, OpenClaim, batches
from perdure.citations.prose import sources_of
from perdure.citations.report import Report, write_report
from perdure.contracts import SourceText, Verdict
from perdure.documents.passages import Passage, split
from perdure.text import clean

MAX_PASSES = 2
"""How often a claim may go to the judge. A second look has code's objection and a wider search."""

_MOST_TABLE_PASSAGES = 24
_NO_VERDICT = Finding(Verdict.UNCHECKED, reason="The judge gave no verdict.")
_HAS_A_FIGURE = Finding(
    Verdict.UNCHECKED,
    reason="The judge did not check its figure.",
    objection="It has a figure. Say no_claim again only if that is advice or an example.",
)


class Check:
    """Give `batches` to a judge and its answers to `apply_verdicts`, and at last call `finish`.

    Args:
        evidence: The passages that the writer had. Without them, the sources are searched.
    """

    def __init__(
        self,
        markdown: str,
        sources: Mapping[int, SourceText],
        evidence: Sequence[Passage] = (),
        goal: str = "",
    ) -> None:
        self._draft, self._sources = Draft(clean(markdown), sources), sources
        self._evidence, self._goal = evidence, goal
        self._verifier = Verifier(self._draft, sources, goal)
        self._findings: dict[Claim, Finding | None] = {
            claim: self._verifier.own_statement(claim) or _NO_VERDICT
            for claim in self._draft.claims
        }

    @property
    def claims(self) -> list[str]:
        """Each sentence and row that may assert a fact, as plain text."""
        return [
            self._draft.plain_text(claim) for claim in self._draft.claims if not claim.introductory
        ]

    def batches(self, characters: int) -> list[Batch]:
        """The open claims, in batches for a prompt with room for so many characters."""
        open_ = self._open()
        queries = [self._query(claim, finding) for claim, finding in open_.items()]
        written_from = Lookup(self._evidence, queries)
        widen = not self._evidence or any(finding.objection for finding in open_.values())
        everything = Lookup(self._all_passages if widen and open_ else [], queries)
        of_tables = self._table_evidence() if any(f.search for f in open_.values()) else []
        open_claims = []
        for (claim, finding), query in zip(open_.items(), queries, strict=True):
            passages = self._passages(claim, query, written_from if self._evidence else everything)
            if finding.objection:
                wider = self._wider(claim, finding, everything) + (
                    of_tables if finding.search else []
                )
                passages = list(dict.fromkeys([*passages, *wider]))
            open_claims.append(OpenClaim(claim, passages, finding.objection))
        titles = {n: source.title for n, source in self._sources.items()}
        return batches(self._draft, open_claims, titles, characters)

    def apply_verdicts(self, judgements: Iterable[Judgement]) -> None:
        open_ = {claim.id: claim for claim in self._open()}
        dismissed = {}
        for judgement in judgements:
            if claim := open_.pop(judgement.id, None):
                is_first = self._findings[claim] is _NO_VERDICT
                self._findings[claim] = self._verifier.finding(claim, judgement)
                if is_first and self._findings[claim] is None:
                    dismissed[claim] = judgement
        self._question_dismissals(dismissed)

    def _question_dismissals(self, dismissed: Mapping[Claim, Judgement]) -> None:
        """Ask once more about a "no claim" with a figure that no supported claim has."""
        supported = [
            self._draft.plain_text(claim, finding.rewording)
            for claim, finding in self._findings.items()
            if finding and finding.verdict.supported
        ]
        known = {f.numbers for text in [self._goal, *supported] for f in figures_in_source(text)}
        for claim, judgement in dismissed.items():
            own = {
                f.numbers for text in judgement.own_figures for f in figures_in_source(str(text))
            }
            figures = measurements(self._draft.plain_text(claim))
            if any(f.numbers not in known and f.numbers not in own for f in figures):
                self._findings[claim] = _HAS_A_FIGURE

    def finish(self, appendix: str = "") -> Report:
        findings = {
            claim: finding
            for claim, finding in self._findings.items()
            if finding and not (claim.introductory and finding is _NO_VERDICT)
        }
        return write_report(self._draft, findings, self._sources, self._nearest(findings), appendix)

    def _open(self) -> dict[Claim, Finding]:
        return {c: f for c, f in self._findings.items() if f and (f is _NO_VERDICT or f.objection)}

    @cached_property
    def _all_passages(self) -> list[Passage]:
        return [p for n, source in self._sources.items() for p in split(source.text, n)]

    def _query(self, claim: Claim, finding: Finding) -> str:
        block = claim.block
        subject = [*block.headings[-1:], *(self._draft.plain(p.text) for p in block.pieces[:1])]
        # A short opening, such as "**Apple.**", names the subject of its paragraph.
        named = [text for text in subject if len(text) < 30]
        return " ".join([*named, self._draft.plain_text(claim), finding.search])

    def _passages(self, claim: Claim, query: str, lookup: Lookup) -> list[Passage]:
        """The passages that a claim cites, or else the likeliest of the sources that it cites."""
        cited = cited_passages(claim.cites, self._evidence)
        if not claim.cites:
            return [] if claim.introductory else lookup.best(query, None, 3)
        unplaced = [n for n in sources_of(claim.cites) if all(p.source != n for p in cited)]
        for n in unplaced:
            # In another language no word matches, but the claim was still written from these.
            had = [passage for passage in self._evidence if passage.source == n][:8]
            found = lookup.best(query, [n], 3 if len(unplaced) == 1 else 2)
            cited += dict.fromkeys(found + had if len(found) < 2 else found)
        return cited

    def _wider(self, claim: Claim, finding: Finding, lookup: Lookup) -> list[Passage]:
        """For a second look: what the claim and the judge's searches find in the whole sources."""
        cited = sources_of(claim.cites)
        searches = [*finding.search.split(";")[:6], self._query(claim, replace(finding, search=""))]
        return [
            passage
            for search in filter(str.strip, searches)
            for sources, most in [*(([n], 2) for n in cited), (None, 2)]
            for passage in lookup.best(search, sources, most)
        ]

    def _table_evidence(self) -> list[Passage]:
        """What bore out the report's tables. A claim such as "grew most" rests on every row."""
        rows = [finding for claim, finding in self._findings.items() if finding and claim.is_row]
        quoted = [
            (n, q.start) for row in rows for n, found in row.quotations.items() for q in found
        ]
        return [
            passage
            for passage in self._all_passages
            if any(
                n == passage.source and 0 <= at - passage.start < len(passage.text)
                for n, at in quoted
            )
        ][:_MOST_TABLE_PASSAGES]

    def _nearest(self, findings: Mapping[Claim, Finding]) -> dict[Claim, list[Passage]]:
        """Where a reader might look in each source that a claim cites and no judge has quoted."""
        queries = {claim: self._query(claim, finding) for claim, finding in findings.items()}
        lookup = Lookup(self._evidence, queries.values())
        return {claim: self._passages(claim, query, lookup) for claim, query in queries.items()}
