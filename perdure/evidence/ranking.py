"""Ranking passages for a query."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from perdure.evidence.passages import Passage
from perdure.evidence.terms import terms


def rank(query: str, passages: Sequence[Passage]) -> list[Passage]:
    """The passages that match the query, best first."""
    counts = [Counter(terms(passage.text)) for passage in passages]
    scores = [0.0] * len(passages)
    for term in set(terms(query)):
        holders = [at for at, count in enumerate(counts) if term in count]
        rarity = math.log((len(passages) + 1) / (len(holders) + 0.5))
        for at in holders:
            scores[at] += rarity * counts[at][term] / (counts[at][term] + 1.2)
    order = sorted(range(len(passages)), key=lambda at: -scores[at])
    return [passages[at] for at in order if scores[at] > 0]


def best(query: str, passages: Sequence[Passage], chars: int) -> list[Passage]:
    """The best passages that fit in `chars` characters, best first and without duplicates."""
    return fit(rank(query, passages), chars)


def fit(ranked: Iterable[Passage], chars: int) -> list[Passage]:
    """The first passages that fit in `chars` characters, leaving out any text seen before."""
    chosen: dict[str, Passage] = {}
    for passage in ranked:
        if len(passage.text) <= chars:
            key = " ".join(passage.text.casefold().split())
            if key not in chosen:
                chosen[key] = passage
                chars -= len(passage.text)
    return list(chosen.values())
