"""Deciding which sources bear out a claim: locally, or by a quotation that a model offers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from perdure.citations import languages
from perdure.citations.figures import figures, values
from perdure.citations.lookup import Lookup, joined
from perdure.citations.quotations import Quotable
from perdure.citations.support import SUPPORTED, coverage, has_figures, is_exact, score, weight
from perdure.documents.passages import LONGEST, Passage, iter_passages
from perdure.documents.terms import terms

_RELEVANT = 0.25  # The share of a claim's terms that a passage needs to have a part in it.
_UNCITED = 0.7  # The score that a source needs when the writer did not name it.
_LEAST_QUOTED = 3  # Terms, by weight.
_CANDIDATES = 8


@dataclass(frozen=True)
class Finding:
    passages: dict[int, Passage]
    """The sources to cite, each with its best passage."""
    score: float
    supported: bool


class Judge:
    def __init__(
        self, texts: Mapping[int, str], claims: Sequence[str], shown: Sequence[Passage]
    ) -> None:
        self._texts, self._shown = texts, shown
        self._report = " ".join(claims)
        self._lookup = Lookup(texts if claims else {}, claims)
        self._quotable = lru_cache(maxsize=8)(lambda n: Quotable(texts[n]))

    def find(self, claim: str, cited: Sequence[int]) -> Finding:
        """What the cited sources say, alone or together, or else another that bears it out."""
        own = {n: self._lookup.evidence(claim, [n]) for n in cited}
        together = self._lookup.evidence(claim, cited) if len(cited) > 1 else []
        best = max([together, *own.values()], key=lambda evidence: score(claim, joined(evidence)))
        if found := _borne_out(claim, best, SUPPORTED, others=own.values()):
            return found
        for n in _sources(self._lookup.matches(claim))[:3]:
            if found := _borne_out(claim, self._lookup.evidence(claim, [n]), _UNCITED):
                return found
        passages = {n: own[n][0] if own[n] else self._opening(n) for n in cited}
        return Finding(passages, score(claim, joined(best)), supported=False)

    def candidates(self, claim: str, cited: Sequence[int]) -> list[Passage]:
        """The passages in which a model might find support that shared words do not show."""
        wanted = set(terms(claim))
        matched = self._lookup.evidence(claim, cited)
        elsewhere = [p for p in self._lookup.matches(claim)[:2] if _has_part(claim, [p])]
        passages = matched + elsewhere
        if coverage(wanted, set(terms(" ".join(joined(matched))))) < 0.5:
            # Perhaps it is in another language. It was still written from what the run was shown.
            shown = [p for p in self._shown if p.source in cited or not cited]
            shown.sort(key=lambda passage: -weight(wanted.intersection(terms(passage.text))))
            passages += shown or [*self._lookup.matches(claim, cited), *map(self._opening, cited)]
        return [passage for passage in dict.fromkeys(passages) if passage.text][:_CANDIDATES]

    def confirm(
        self, claim: str, quotation: str, cited: Sequence[int], offered: Sequence[Passage]
    ) -> Finding | None:
        """The finding, if the quotation is in a source, says something, and fits the claim."""
        wanted, quoted = set(terms(claim)), set(terms(quotation))
        if not wanted or weight(quoted) < min(_LEAST_QUOTED, max(2, weight(wanted))):
            return None
        passage = self._locate(quotation, [*cited, *_sources(offered)])
        if passage is None:
            return None
        text, end = self._texts[passage.source], passage.start + len(passage.text)
        around = text[max(0, passage.start - LONGEST) : end + LONGEST]
        others = [
            p for p in offered if p.source in (passage.source, *cited) and _has_part(claim, [p])
        ]
        evidence = [around, *joined(others)]
        fits = coverage(wanted, quoted) >= _RELEVANT and is_exact(claim, evidence)
        # Across languages no words are shared, and only the numbers can be held against the model.
        if not fits and not (
            has_figures(claim, evidence, translated=True) and languages.differ(self._report, around)
        ):
            return None
        return Finding(_firsts([passage, *others]), score(claim, evidence), supported=True)

    def find_among(self, claim: str, passages: Sequence[Passage]) -> Finding | None:
        """The local check of a mended claim, whose terms the index does not hold."""
        ordered = sorted(passages, key=lambda passage: -score(claim, [passage.text]))
        return _borne_out(claim, ordered[:1], SUPPORTED)

    def _locate(self, quotation: str, sources: Iterable[int]) -> Passage | None:
        for n in dict.fromkeys(sources):
            if span := self._quotable(n).find(quotation):
                text, (start, end) = self._texts[n], span
                page = text.count("\f", 0, start) + 1 if "\f" in text else None
                return Passage(n, start, text[start:end], page)
        return None

    def _opening(self, n: int) -> Passage:
        return next(iter_passages(self._texts[n], n), Passage(n, 0, ""))


def _borne_out(
    claim: str, evidence: list[Passage], least: float, others: Iterable[list[Passage]] = ()
) -> Finding | None:
    """The finding, if the evidence scores enough. `others` stay cited if they have a part."""
    if (points := score(claim, joined(evidence))) < least:
        return None
    also = [passages[0] for passages in others if _has_part(claim, passages)]
    return Finding(_firsts(evidence + also), points, supported=True)


def _has_part(claim: str, passages: Sequence[Passage]) -> bool:
    text = " ".join(joined(passages))
    if coverage(set(terms(claim)), set(terms(text))) >= _RELEVANT:
        return True
    return any(figure.among(values(text)) for figure in figures(claim))


def _firsts(passages: Sequence[Passage]) -> dict[int, Passage]:
    return {n: next(p for p in passages if p.source == n) for n in _sources(passages)}


def _sources(passages: Iterable[Passage]) -> list[int]:
    return list(dict.fromkeys(passage.source for passage in passages))
