"""Checking a report against the sources that its run read."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from perdure.citations.bibliography import source_list
from perdure.citations.draft import Draft, Sentence
from perdure.citations.judge import Finding, Judge
from perdure.citations.prose import MARKER
from perdure.contracts import Citation, SourceText
from perdure.documents.passages import Passage
from perdure.text import clean

UNSUPPORTED = "[unsupported]"


class Verdict(BaseModel):
    """A decision on one doubtful sentence."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    id: int
    verdict: Literal["confirm", "mend", "drop"]
    quotation: str | None = None
    """To confirm or mend: the words that bear the sentence out, copied from one passage."""
    sentence: str | None = None
    """To mend: the sentence, rewritten to say only what the quotation says."""


@dataclass(frozen=True)
class Doubt:
    """A sentence that the local check could not bear out."""

    id: int
    sentence: str
    """As plain text, without its citations."""
    sources: list[int]
    """Those that it cites."""
    passages: list[Passage]
    """The likeliest first. Doubts often share passages, so a prompt should list each once."""


@dataclass(frozen=True)
class Report:
    text: str
    citations: list[Citation]
    counts: Counter[str]
    """Cited sentences: supported, re-attributed, confirmed, mended, dropped and unsupported."""

    @property
    def summary(self) -> str:
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in self.counts.items())
        return f"Cited sentences: {outcomes or 'none'}."


def check_report(
    markdown: str, sources: Mapping[int, SourceText], *, shown: Iterable[Passage] = ()
) -> "Check":
    """Check each cited sentence locally. `shown` are the passages that the model was given."""
    return Check(Draft(clean(markdown), sources), sources, list(shown))


class Check:
    """A report after the local check. `finish` applies the model's verdicts on its `doubts`."""

    def __init__(
        self, draft: Draft, sources: Mapping[int, SourceText], shown: Sequence[Passage]
    ) -> None:
        self._draft, self._sources = draft, sources
        claims = {sentence: draft.claim(sentence) for sentence in draft.cited()}
        self._judge = Judge({n: s.text for n, s in sources.items()}, list(claims.values()), shown)
        self._findings = {s: self._judge.find(claim, self._cited(s)) for s, claim in claims.items()}
        doubtful = [sentence for sentence, found in self._findings.items() if not found.supported]
        self._doubts: dict[Sentence, Doubt] = {}
        for at, sentence in enumerate(doubtful, 1):
            claim, cited = claims[sentence], self._cited(sentence)
            self._doubts[sentence] = Doubt(at, claim, cited, self._judge.candidates(claim, cited))

    @property
    def doubts(self) -> list[Doubt]:
        return list(self._doubts.values())

    def finish(self, verdicts: Iterable[Verdict] = (), appendix: str = "") -> Report:
        """The final report. A doubt without a verdict that holds is marked in the text."""
        by_id = {verdict.id: verdict for verdict in verdicts}
        edits: dict[Sentence, str] = {}
        citations: list[Citation] = []
        counts: Counter[str] = Counter()
        for sentence in self._findings:
            outcome, final, found = self._settle(sentence, by_id)
            counts[outcome] += 1
            if outcome == "dropped":
                edits[sentence] = ""
            else:
                edits[sentence] = _cite(final.text, found)
                citations += _citations(self._draft.claim(final), found)
        parts = self._draft.write(edits), appendix, source_list(citations, self._sources)
        return Report("\n\n".join(filter(None, parts)), citations, counts)

    def _settle(
        self, sentence: Sentence, verdicts: Mapping[int, Verdict]
    ) -> tuple[str, Sentence, Finding]:
        found = self._findings[sentence]
        if found.supported:
            kept = found.passages.keys() <= set(sentence.markers)
            return "supported" if kept else "re-attributed", sentence, found
        doubt = self._doubts[sentence]
        verdict = verdicts.get(doubt.id)
        # The words of a lead are another cell's or block's, and not this sentence's to change.
        if verdict is None or (sentence.lead and verdict.verdict != "confirm"):
            return "unsupported", sentence, found
        if verdict.verdict == "drop":
            return "dropped", sentence, found
        outcome, final = "confirmed", sentence
        if verdict.verdict == "mend":
            space = sentence.text[len(sentence.text.rstrip()) :]
            text = self._draft.read(clean(verdict.sentence or "")) + space
            outcome, final = "mended", replace(sentence, text=text)
        claim, quotation = self._draft.claim(final), verdict.quotation or ""
        checked = self._judge.confirm(claim, quotation, doubt.sources, doubt.passages)
        if checked is None and outcome == "mended":
            checked = self._judge.find_among(claim, doubt.passages)
        return (outcome, final, checked) if checked else ("unsupported", sentence, found)

    def _cited(self, sentence: Sentence) -> list[int]:
        return [n for n in sentence.markers if n in self._sources]


def _cite(text: str, found: Finding) -> str:
    """The sentence, citing the finding's sources and no others."""
    kept = MARKER.sub(lambda marker: marker[0] * (int(marker[1]) in found.passages), text)
    added = "".join(f"[{n}]" for n in found.passages if f"[{n}]" not in kept)
    addition = added if found.supported else UNSUPPORTED
    if not addition:
        return kept
    # Before the full stop, unless the citations stand after it.
    end = len(kept.rstrip().rstrip(".!?。！？:："))
    return f"{kept[:end]} {addition}{kept[end:]}"


def _citations(claim: str, found: Finding) -> list[Citation]:
    return [
        Citation(
            sentence=claim,
            source=n,
            passage=passage.text,
            page=passage.page,
            supported=found.supported,
            score=round(found.score, 3),
        )
        for n, passage in found.passages.items()
    ]
