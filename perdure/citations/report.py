"""The checked report: its marks, its citations from 1, and the list of what the check changed."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from perdure.citations.bibliography import source_list
from perdure.citations.draft import Claim, Draft, Piece, markers
from perdure.citations.evidence import quotation_of
from perdure.citations.findings import Finding
from perdure.citations.prose import MARKER, literal, sources_of
from perdure.contracts import Citation, Quotation, Source, Verdict
from perdure.documents.passages import Passage
from perdure.text import preview

CHECK_HEADING = "## Citation check"
_NOT_QUOTED = Finding(
    Verdict.UNCHECKED, reason="The judge confirmed the claim from another source, not this one."
)
_MARKERS = re.compile(rf"(?:{MARKER.pattern})+")


@dataclass(frozen=True)
class CheckedClaim:
    """What became of one claim."""

    claim: Claim
    finding: Finding
    original: str
    sentence: str
    sources: list[int]
    """Those that it now cites."""

    @property
    def removed(self) -> list[int]:
        return [n for n in sources_of(self.claim.cites) if n not in self.sources]

    @property
    def added(self) -> list[int]:
        return [n for n in self.sources if n not in sources_of(self.claim.cites)]

    @property
    def unquoted(self) -> list[int]:
        """Sources that a supported claim cites beside those that bore it out."""
        supported = self.finding.verdict.supported
        return [n for n in self.sources if supported and n not in self.finding.quotations]

    @property
    def outcome(self) -> str:
        if self.finding.dropped:
            return "removed"
        if self.finding.rewording:
            return "corrected"
        return "re-cited" if self.removed else self.finding.verdict.value


@dataclass(frozen=True)
class Report:
    text: str
    citations: list[Citation]
    claims: list[CheckedClaim]
    body: str
    """The text without its appendices, citing as the run's steps do. A follow-up builds on it."""

    @property
    def summary(self) -> str:
        counts = Counter(checked.outcome for checked in self.claims)
        return f"Claims: {', '.join(f'{n} {outcome}' for outcome, n in counts.items()) or 'none'}."


def write_report(
    draft: Draft,
    findings: Mapping[Claim, Finding],
    sources: Mapping[int, Source],
    nearest: Mapping[Claim, Sequence[Passage]],
    appendix: str,
) -> Report:
    claims = [_checked_claim(draft, claim, finding) for claim, finding in findings.items()]
    lines = draft.edited({piece: text for r in claims for piece, text in _edits(r).items()})
    cited = {n for checked in claims for n in checked.sources}
    in_order = sources_of(cite for line in lines.values() for cite in markers(line))
    numbers = {n: at for at, n in enumerate(filter(cited.__contains__, in_order), 1)}

    citations = [
        _citation(checked, n, numbers[n], nearest[checked.claim])
        for checked in claims
        for n in checked.sources
    ]
    listed = (sources[n].model_copy(update={"n": number}) for n, number in numbers.items())
    parts = [
        draft.write({node: _numbered(line, numbers) for node, line in lines.items()}),
        appendix,
        _changes(draft, claims, sources),
        source_list(citations, listed),
    ]
    return Report("\n\n".join(filter(None, parts)), citations, claims, draft.write(lines))


def _checked_claim(draft: Draft, claim: Claim, finding: Finding) -> CheckedClaim:
    sources = sources_of(claim.cites)
    if finding.dropped:
        sources = []
    elif finding.verdict.supported:
        # The writer's sources stay, unless the judge rejected them or quoted from none of them.
        stays = not finding.quotations.keys().isdisjoint(sources)
        kept = [n for n in sources if stays and n not in finding.wrong_sources]
        sources = list(dict.fromkeys([*kept, *finding.quotations]))
    return CheckedClaim(
        claim, finding, draft.plain_text(claim), draft.plain_text(claim, finding.rewording), sources
    )


def _edits(checked: CheckedClaim) -> dict[Piece, str]:
    """The claim's pieces, citing its sources and no others, and with its mark."""
    claim, finding = checked.claim, checked.finding
    if finding.dropped:
        return dict.fromkeys(claim.pieces, "")
    texts = [
        MARKER.sub(lambda marker: marker[0] if int(marker[1]) in checked.sources else "", text)
        for text in finding.rewording or (piece.text for piece in claim.pieces)
    ]
    present = sources_of([*markers("".join(texts)), *claim.inherited])
    if missing := "".join(f"[{n}]" for n in checked.sources if n not in present):
        at = max((at for at, text in enumerate(texts) if markers(text)), default=-1)
        texts[at] = _append(texts[at], missing)
    if not finding.verdict.supported:
        texts[-1] = _append(texts[-1], f"[{finding.verdict}]")
    return dict(zip(claim.pieces, texts, strict=True))


def _append(text: str, addition: str) -> str:
    """Before the full stop, unless the citations stand after it."""
    end = len(text.rstrip().rstrip(".!?。！？:："))
    joins = text[:end].endswith("]") and addition[1].isdecimal()
    return f"{text[:end]}{'' if joins else ' '}{addition}{text[end:]}"


def _numbered(line: str, numbers: Mapping[int, int]) -> str:
    def renumbered(run: re.Match[str]) -> str:
        cited = sorted({numbers[c.source] for c in markers(run[0]) if c.source in numbers})
        space = " " if cited and run[0].startswith(" ") else ""
        return space + "".join(f"[{n}]" for n in cited)

    return _MARKERS.sub(renumbered, line)


def _citation(checked: CheckedClaim, n: int, number: int, nearest: Sequence[Passage]) -> Citation:
    finding = _NOT_QUOTED if n in checked.unquoted else checked.finding
    closest = [quotation_of(p) for p in nearest if p.source == n]
    quotations = finding.quotations.get(n) or closest[:1]
    original = checked.original if checked.finding.rewording else None
    return citation_of(checked.sentence, finding, quotations, number, read_as=n, original=original)


def citation_of(
    sentence: str,
    finding: Finding,
    quotations: list[Quotation],
    source: int,
    *,
    read_as: int,
    original: str | None = None,
) -> Citation:
    return Citation(
        sentence=sentence,
        source=source,
        passage=quotations[0].text if quotations else "",
        page=quotations[0].page if quotations else None,
        supported=finding.verdict.supported,
        score=finding.verdict.supported,
        verdict=finding.verdict,
        quotations=quotations,
        formulas=finding.formulas,
        reason=finding.reason,
        original=original,
        read_as=read_as,
    )


def _changes(draft: Draft, claims: Sequence[CheckedClaim], sources: Mapping[int, Source]) -> str:
    entries = [entry for checked in claims for entry in _entries(checked, sources)]
    entries += (
        f"**Removed with the draft's own source list:** “{literal(line)}”"
        for line in draft.removed_lines
    )
    tallies = {
        "Claims that no judge settled, marked as unchecked": sum(
            checked.finding.verdict is Verdict.UNCHECKED for checked in claims
        ),
        "Claims that were given a further citation": sum(
            bool(checked.added and not checked.removed) for checked in claims
        ),
        "Citations left unchecked, because another source bore their claim out": sum(
            len(checked.unquoted) for checked in claims
        ),
        "Images, stray citations and links to no source that were taken out": draft.removals,
    }
    entries += (f"{what}: {count}." for what, count in tallies.items() if count)
    return "\n".join([f"{CHECK_HEADING}\n", *(f"- {e}" for e in entries)]) if entries else ""


def _entries(checked: CheckedClaim, sources: Mapping[int, Source]) -> Iterator[str]:
    def titles(numbers: list[int]) -> str:
        return ", ".join(literal(preview(sources[n].title, 80)) for n in numbers)

    finding, said = checked.finding, f"“{literal(checked.original)}”"
    reason = literal(finding.reason or "")
    if finding.dropped:
        quotations = chain.from_iterable(finding.quotations.values())
        words = literal(preview(" … ".join(quotation.text for quotation in quotations), 300))
        yield " ".join(filter(None, ["**Removed:**", said, reason, f"The source says “{words}”"]))
        return
    if finding.rewording:
        yield f"**Corrected:** {said} now reads “{literal(checked.sentence)}” {reason}".rstrip()
    elif finding.verdict is Verdict.UNSUPPORTED:
        yield f"**Not supported:** {said} {reason}".rstrip()
    if checked.removed:
        change = f"cited {titles(checked.removed)}, and now cites {titles(checked.sources)}."
        if any(cite.source in checked.removed for cite in checked.claim.inherited):
            change += " The citation for its whole table or paragraph does not hold for it."
        yield f"**Citation changed:** {said} {change}"
