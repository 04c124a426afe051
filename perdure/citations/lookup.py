"""An index of a run's sources, for finding the passages that speak to each sentence."""

import math
from array import array
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import chain

import numpy as np

from perdure.citations.support import weight
from perdure.documents.passages import Passage, split
from perdure.documents.terms import terms

_CONSIDERED = 12
_JOINED = 4  # The most passages that may bear out one sentence together.


class Lookup:
    """Indexes only the terms of `sentences`, so its size follows the report's, not the sources'."""

    def __init__(self, texts: Mapping[int, str], sentences: Iterable[str]) -> None:
        self._passages = [passage for n, text in texts.items() for passage in split(text, n)]
        self._sources = np.array([passage.source for passage in self._passages], dtype=int)
        self._holders = {term: array("i") for sentence in sentences for term in terms(sentence)}
        wanted = set(self._holders)
        # No term spans a space, and most of what stands between spaces has been seen before.
        held = lru_cache(1 << 16)(lambda piece: tuple(wanted.intersection(terms(piece))))
        for at, passage in enumerate(self._passages):
            for term in set(chain.from_iterable(map(held, passage.text.split()))):
                self._holders[term].append(at)

    def matches(self, sentence: str, sources: Collection[int] | None = None) -> list[Passage]:
        """The passages that share the most with the sentence, rare terms counting most."""
        scores = np.zeros(len(self._passages))
        for term in dict.fromkeys(terms(sentence)):
            if holders := self._holders.get(term):
                scores[np.asarray(holders)] += weight([term]) * math.log1p(
                    len(scores) / len(holders)
                )
        if sources is not None:
            scores *= np.isin(self._sources, list(sources))
        found = np.flatnonzero(scores)
        best = found[np.argsort(-scores[found], kind="stable")[:_CONSIDERED]]
        return [self._passages[at] for at in best]

    def evidence(self, sentence: str, sources: Collection[int]) -> list[Passage]:
        """The few passages that together hold most of the sentence, the best one first."""
        wanted = set(terms(sentence))
        held = {
            passage: wanted.intersection(terms(passage.text))
            for source in sources
            for passage in self.matches(sentence, [source])
        }
        chosen: list[Passage] = []
        while held and len(chosen) < _JOINED + len(sources) - 1:
            passage = max(held, key=lambda passage: weight(held[passage] & wanted))
            if not held[passage] & wanted:
                break
            chosen.append(passage)
            wanted -= held.pop(passage)
            # A number that turns up on its own, somewhere else in a long source, proves nothing.
            held = {p: t for p, t in held.items() if weight(t) >= 2 or _adjacent(p, passage)}
        return chosen


def joined(passages: Iterable[Passage]) -> list[str]:
    """The passages' texts in reading order, neighbours made one, as a sentence may span them."""
    texts: list[str] = []
    last = None
    for passage in sorted(passages, key=lambda passage: (passage.source, passage.start)):
        if last and _adjacent(last, passage):
            texts[-1] += " " * (passage.start - last.start - len(last.text)) + passage.text
        else:
            texts.append(passage.text)
        last = passage
    return texts


def _adjacent(one: Passage, other: Passage) -> bool:
    first, second = sorted((one, other), key=lambda passage: passage.start)
    return one.source == other.source and second.start - first.start - len(first.text) <= 4
