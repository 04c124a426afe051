"""Ranking the passages of stored documents: first by spelling, then the leaders by meaning.

The unit that is ranked is a page, or a passage where a document has no pages. A heading, a table
and its caption say together what a page is about, and no one passage of it does.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perdure.documents.index import (
    Postings,
    Scores,
    Weights,
    best_first,
    bm25,
    grouped,
    in_headings,
    match,
    passage_scores,
    worth,
)
from perdure.documents.passages import Passage

# Embedding takes about 10 ms a unit, so only this many are compared by meaning...
_COMPARED = 40
# ...unless spelling finds so little that the answer is probably in other words.
_COMPARED_AT_A_LOSS = 250
_LEAST_COVER = 0.35  # Of the query's worth, in the best unit.
_CANDIDATES = 2_000  # Far more than fit, since a folder may hold hundreds of copies of a passage.

_NAMED = 3.0  # A document that the question names counts this many times more.
_HEADINGS = 0.5
# A table says each thing once, where prose repeats it, so counting words undervalues it.
_TABLES = 1.0
_BEST_PASSAGE = 0.5
_MEANING = 2.0
_PAGE_B = 0.9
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


class Shortlist(NamedTuple):
    units: list[Unit]
    """Best first."""
    compared: int
    """How many of them are worth comparing by meaning."""


def shortlist(
    weights: Weights, postings: Sequence[Postings], layouts: Sequence[NDArray[np.void]], named: Sequence[float]
) -> Shortlist:
    """Rank by spelling. The last three arguments each have an entry for each document."""
    sizes = [len(layout) for layout in layouts]
    layout, document = np.concatenate(layouts), np.arange(len(sizes)).repeat(sizes)
    page, lengths = layout["page"], layout["length"].astype(float)
    opens = np.r_[True, (page[1:] != page[:-1]) | (document[1:] != document[:-1])] | (page == 0)
    unit, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    # Only the documents that are named best get the whole of the favour.
    favour = np.array(named, float)[document] ** 3

    matches = match(weights, postings, sizes)
    worths = worth(matches, np.ones(len(layout)))
    by_passage = passage_scores(matches, worths, lengths, sizes)
    scores = _scaled(np.maximum.reduceat(by_passage, firsts))
    if (paged := page[firsts] > 0).any():
        headings = match(in_headings(weights), postings, sizes)
        size = np.bincount(unit, lengths)
        damping = 1 - _PAGE_B + _PAGE_B * size / size[paged].mean()
        # A word is rare or common among the pages that the question is about.
        counted = 0.02 + favour[firsts] if favour.any() else np.ones(len(firsts))
        body, heads = grouped(matches, unit), grouped(headings, unit)
        by_page = (
            _scaled(bm25(body, worth(body, counted), damping), counted)
            + _HEADINGS * _scaled(bm25(heads, worth(heads, counted), np.ones(len(size))), counted)
            + _BEST_PASSAGE * _scaled(scores, counted)
        ) * (1 + _TABLES * np.bincount(unit, lengths * layout["in_table"]) / (size + 200))
        # On the passages' scale, so that neither kind of document buries the other.
        scores = np.where(paged, _scaled(by_page * paged) * scores[paged].max(), scores)
    scores = _scaled(scores * (1 + _NAMED * favour[firsts]))

    ranked = best_first(scores)[:_CANDIDATES]
    held = np.unique(matches.term[np.isin(unit[matches.passage], ranked[:1])])
    compared = _COMPARED if worths[held].sum() > _LEAST_COVER * worths.sum() else _COMPARED_AT_A_LOSS
    unmatched = np.flatnonzero(scores == 0)
    unmatched = unmatched[np.argsort(-favour[firsts][unmatched], kind="stable")]
    ends, starts = np.r_[firsts[1:], len(layout)], np.cumsum(sizes) - sizes
    units = []
    for at in [*ranked, *unmatched[: max(0, compared - len(ranked))]]:
        first, end = int(firsts[at]), int(ends[at])
        offset = int(starts[document[first]])
        positions = range(first - offset, end - offset)
        own = by_passage[first:end].tolist()
        units.append(Unit(int(document[first]), positions, scores[at], favour[first], own))
    return Shortlist(units, compared)


def _scaled(scores: Scores, counted: Scores | None = None) -> Scores:
    """As shares of the best score, among the units that count most."""
    best = scores.max() if counted is None else scores[counted == counted.max()].max()
    return scores / (best or scores.max() or 1)


def gist(passages: Sequence[Passage]) -> str:
    """What the embedding model reads of a unit: its headings and first words, without figures."""
    if passages and not passages[0].page:
        return passages[0].in_context
    text = "\n".join(passage.text for passage in passages)
    headings = " ".join(_HEADING_LINE.findall(text))[: _GIST // 2]
    return without_figures(f"{headings} {_HEADING_LINE.sub('', text)}")[:_GIST]


def without_figures(text: str) -> str:
    """Figures use up what the model can read, and mean little to it."""
    return " ".join(_NOT_WORDS.sub(" ", text).split()) or text


def rerank(units: Sequence[Unit], closeness: Sequence[float]) -> list[Unit]:
    """Best first by spelling and meaning together. `closeness` is of the leading units."""
    if not closeness:
        return [unit for unit in units if unit.score]
    # Those that were not compared are taken to be as far off as the farthest that was.
    least = min(closeness)
    gains = [_MEANING * (each - least) for each in closeness] + [0] * (len(units) - len(closeness))
    most = max(unit.named for unit in units)
    scored = [
        unit._replace(score=unit.score + gain * (1 + _NAMED * unit.named) / (1 + _NAMED * most))
        for unit, gain in zip(units, gains, strict=True)
    ]
    return sorted(scored, key=lambda unit: -unit.score)


def passages_of(units: Sequence[Unit]) -> list[tuple[int, int]]:
    """The (document, position) of the passages to show, best first: mostly one for each page."""
    scored = []
    for unit in units:
        best = max(unit.passage_scores)
        lead = unit.passage_scores.index(best)
        for at, (position, score) in enumerate(zip(unit.positions, unit.passage_scores, strict=True)):
            if at == lead or score:
                share = 1 if at == lead else _FURTHER_PASSAGE * score / best
                scored.append((unit.score * share, unit.document, position))
    scored.sort(key=lambda entry: -entry[0])
    return [(document, position) for _, document, position in scored[:_CANDIDATES]]
