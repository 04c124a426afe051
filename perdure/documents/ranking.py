"""Ranking passages that are in memory, and choosing those that fit a budget."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from perdure.documents.index import best_first, match, passage_scores, postings_of, weigh, worth
from perdure.documents.passages import Passage

# Looking any further would fill the last of the room with whatever is short.
_MISFITS = 4


def rank(query: str, passages: Sequence[Passage]) -> list[Passage]:
    """The passages that match the query, best first. Give each source's in reading order."""
    if not passages:
        return []
    by_source = groupby(passages, key=lambda passage: passage.source)
    texts = [[passage.in_context for passage in group] for _, group in by_source]
    sizes = list(map(len, texts))
    lengths = np.array([len(text) for group in texts for text in group], float)
    matches = match(weigh(query), list(map(postings_of, texts)), sizes)
    scores = passage_scores(matches, worth(matches, np.ones(len(passages))), lengths, sizes)
    return [passages[position] for position in best_first(scores).tolist()]


def best(query: str, passages: Sequence[Passage], chars: int) -> list[Passage]:
    """The best passages that fit in `chars` characters, best first and without duplicates."""
    return fit(rank(query, passages), chars)


def fit(ranked: Iterable[Passage], chars: int) -> list[Passage]:
    """The first passages that fit in `chars` characters, each text once."""
    chosen, misfits = [], 0
    for passage in distinct(ranked):
        if (size := len(passage.header) + len(passage.text)) <= chars:
            chosen.append(passage)
            chars -= size
        elif (misfits := misfits + 1) == _MISFITS:
            break
    return chosen


def distinct(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Leave out each passage that repeats an earlier one, case and spacing aside."""
    seen = set()
    for passage in passages:
        if (key := " ".join(f"{passage.header} {passage.text}".casefold().split())) not in seen:
            seen.add(key)
            yield passage
