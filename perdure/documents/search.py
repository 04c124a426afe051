"""Ranking the passages of stored documents: by spelling. `meaning.py` builds on it.

The unit that is ranked is a page, or a passage where a document has no pages. A heading, a table
and its caption say together what a page is about, and no one passage of it does.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perdure.documents.index import (
    Matches,
    Postings,
    Scores,
    Weights,
    best_first,
    bm25,
    grouped,
    in_headings,
    key_of,
    match,
    passage_scores,
    weigh,
    worth,
)
from perdure.documents.naming import Named, named
from perdure.documents.passages import Passage
from perdure.documents.topics import Profile

_CANDIDATES = 2_000  # Far more than fit, since a folder may hold hundreds of copies of a passage.
_COMMON = 0.3  # A word in this share of the units says little of which to read.

_NAMED = 3.0  # A document that the question names counts this many times more.
_COVER = 0.9  # How surely its cover page names a document, where its name would be 1.
_HEADINGS = 0.5
# A table says each thing once, where prose repeats it, so counting words undervalues it.
_TABLES, _SHORT_PAGE = 1.0, 200
_BEST_PASSAGE = 0.5
_PAGE_B = 0.9
_WORTH_SHOWING = 0.3  # Of the best score. By meaning, everything matches a little.
_FURTHER_PASSAGE = 0.7  # Of its page's score, at most.

_GIST = 400  # Characters.
_NOT_WORDS = re.compile(r"[^\w\s]*\d[^\s|]*|[|#]|-{3}")
_HEADING_LINE = re.compile(r"^#{1,6} .*", re.MULTILINE)


class Unit(NamedTuple):
    document: int
    """Its document's place among those searched."""
    positions: range
    """Those of its passages."""
    score: float
    """By spelling, at most 1."""
    named: float
    passage_scores: list[float]

    @property
    def lead(self) -> int:
        """Which of its passages matches best."""
        return self.passage_scores.index(max(self.passage_scores))


class Corpus:
    """The documents of one search, with their passages and units numbered through them all."""

    def __init__(
        self,
        postings: Sequence[Postings],
        layouts: Sequence[NDArray[np.void]],
        labels: Sequence[tuple[str, str]],
        query: str,
        question: str | None,
    ) -> None:
        """The first three arguments have an entry for each document. A label is (name, title)."""
        self._postings, self._sizes = postings, [len(layout) for layout in layouts]
        layout = np.concatenate(layouts)
        page, self._lengths = layout["page"], layout["length"].astype(float)
        owner = np.arange(len(layouts)).repeat(self._sizes)
        opens = np.r_[True, (page[1:] != page[:-1]) | (owner[1:] != owner[:-1])] | (page == 0)
        self._unit = np.cumsum(opens) - 1  # Of each passage. The rest are of each unit.
        self._first = np.flatnonzero(opens)
        self._document, self._page = owner[self._first], page[self._first]
        self._length = np.bincount(self._unit, self._lengths).astype(float)
        self._in_tables = np.bincount(self._unit, self._lengths * layout["in_table"])
        names = named(query, question, labels, lambda w: set(self._document[self._holders(w)]))
        self.subject, self._favour = names.subject, self._favoured(names)

    def shortlist(self, weights: Weights, least: int) -> list[Unit]:
        """The units that match by spelling, best first, and others if there are under `least`."""
        favour = self._favour
        matches = self._match(weights)
        worths = worth(matches, np.ones(len(self._unit)))
        by_passage = passage_scores(matches, worths, self._lengths, self._sizes)
        scores = _scaled(np.maximum.reduceat(by_passage, self._first))
        if (paged := self._page > 0).any():
            by_page = self._page_scores(matches, self._match(in_headings(weights)), scores, favour)
            # On the passages' scale, so that neither kind of document buries the other.
            scores = np.where(paged, _scaled(by_page * paged) * scores[paged].max(), scores)
        scores = _scaled(scores * (1 + _NAMED * favour))

        ranked = best_first(scores)[:_CANDIDATES]
        unmatched = np.flatnonzero(scores == 0)
        unmatched = unmatched[np.argsort(-favour[unmatched], kind="stable")]
        ends, starts = np.r_[self._first[1:], len(self._unit)], np.cumsum([0, *self._sizes])
        units = []
        for at in [*ranked, *unmatched[: max(0, least - len(ranked))]]:
            document, first, end = int(self._document[at]), self._first[at], ends[at]
            positions = range(first - starts[document], end - starts[document])
            units.append(
                Unit(document, positions, scores[at], favour[at], by_passage[first:end].tolist())
            )
        return units

    def _match(self, weights: Weights) -> Matches:
        return match(weights, self._postings, self._sizes)

    def _holders(self, term: str) -> NDArray[np.intp]:
        """The units that have one of the query's terms."""
        return np.unique(self._unit[self._match({key_of(term): 1}).passage])

    def missing_words(self) -> list[str]:
        """The words that the documents asked about never use, if all the others are common."""
        asked = (self._favour >= self._favour.max() / 2) | (self._favour.max() < 0.5)
        lacking = []
        for term, word in Profile.of(self.subject).topic.items():
            if word.isalpha() and len(word) > 2:
                if not (holders := asked[self._holders(term)].sum()):
                    lacking.append(word)
                elif holders < _COMMON * asked.sum():
                    return []
        return lacking

    def _favoured(self, names: Named) -> Scores:
        """From 0 to 1, how far the question asks for each unit's document."""
        strengths = np.array(names.strengths, float)
        covers = self._page == 1
        if covers.sum() > 1 and (weights := weigh(names.unplaced)):
            matches = grouped(self._match(weights), self._unit)
            worths = worth(matches, covers.astype(float))
            found = bm25(matches, worths, np.ones(len(covers)))[covers]
            # Measured against a word that only one cover has, so that a common one favours none.
            found /= max(found.max(), np.log(covers.sum()) / 2)
            strengths[self._document[covers]] += _COVER * found
        # Only the documents that are named best get the whole of the favour.
        favour: Scores = (strengths / max(1, strengths.max()))[self._document] ** 3
        return favour

    def _page_scores(
        self, matches: Matches, in_heading: Matches, best_passage: Scores, favour: Scores
    ) -> Scores:
        # A word is rare or common among the pages that the question is about.
        counted = 0.02 + favour if favour.max() > 0.1 else np.ones(len(favour))
        body, heads = grouped(matches, self._unit), grouped(in_heading, self._unit)
        damping = 1 - _PAGE_B + _PAGE_B * self._length / self._length[self._page > 0].mean()
        in_body = bm25(body, worth(body, counted), damping)
        in_heads = bm25(heads, worth(heads, counted), np.ones(len(favour)))
        scores: Scores = (
            _scaled(in_body, counted)
            + _HEADINGS * _scaled(in_heads, counted)
            + _BEST_PASSAGE * _scaled(best_passage, counted)
        ) * (1 + _TABLES * self._in_tables / (self._length + _SHORT_PAGE))
        return scores


def _scaled(scores: Scores, counted: Scores | None = None) -> Scores:
    """As shares of the best score, among the units that count most."""
    best = scores.max() if counted is None else scores[counted == counted.max()].max()
    return scores / (best or scores.max() or 1)


def gist(passages: Sequence[Passage]) -> str:
    """What the embedding model reads of a unit. Of a page, its headings and its first words."""
    if passages and not passages[0].page:
        return passages[0].in_context
    text = "\n".join(passage.text for passage in passages)
    above = " ".join(headings(passages))[: _GIST // 2]
    return without_figures(f"{above} {_HEADING_LINE.sub('', text)}")[:_GIST]


def without_figures(text: str) -> str:
    """Figures use up what the model can read, and mean little to it."""
    return " ".join(_NOT_WORDS.sub(" ", text).split()) or text


def headings(passages: Sequence[Passage]) -> list[str]:
    """The headings in some passages."""
    return [line.lstrip("# ") for p in passages for line in _HEADING_LINE.findall(p.text)]


def rerank(units: Sequence[Unit], closeness: Sequence[float], weight: float) -> list[Unit]:
    """Best first by spelling and meaning together. `closeness` is of the first units."""
    # Those that were not compared are taken to be as far off as the farthest that was.
    least = min(closeness)
    gains = [weight * (each - least) for each in closeness] + [0] * (len(units) - len(closeness))
    most = max(unit.named for unit in units)
    scored = [
        unit._replace(score=unit.score + gain * (1 + _NAMED * unit.named) / (1 + _NAMED * most))
        for unit, gain in zip(units, gains, strict=True)
    ]
    scored.sort(key=lambda unit: -unit.score)
    # The favour is left out of this, in case the question only seemed to name a document.
    plain = [unit.score / (1 + _NAMED * unit.named) for unit in scored]
    return [
        unit
        for unit, score in zip(scored, plain, strict=True)
        if score >= _WORTH_SHOWING * plain[0]
    ]


def passages_of(units: Sequence[Unit]) -> list[tuple[int, int]]:
    """The (document, position) of the passages to show, best first: mostly one for each page."""
    scored = []
    for unit in units:
        best, lead = max(unit.passage_scores), unit.lead
        for at, (position, score) in enumerate(
            zip(unit.positions, unit.passage_scores, strict=True)
        ):
            if at == lead or score:
                share = 1 if at == lead else _FURTHER_PASSAGE * score / best
                scored.append((unit.score * share, unit.document, position))
    scored.sort(key=lambda entry: -entry[0])
    return [(document, position) for _, document, position in scored[:_CANDIDATES]]
