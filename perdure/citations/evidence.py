"""The passages that notes and reports cite, and finding those that speak to a claim."""

import math
import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, groupby

import numpy as np

from perdure.citations.prose import Cite
from perdure.contracts import Quotation
from perdure.documents.passages import Passage
from perdure.documents.terms import terms
from perdure.text import preview

COMPUTATION = "code_execution"
"""The tool whose output, once stored as a source, bears out a computed figure."""

_STRIDE = 100
_NUMBER = re.compile(r"[1-9][\d,.]{0,20}\d")


def cite_of(passage: Passage) -> Cite:
    """How a passage is cited. The label is its offset, so every step and run agrees on it."""
    return Cite(passage.source, passage.start // _STRIDE)


def quotation_of(passage: Passage) -> Quotation:
    return Quotation(text=passage.text, start=passage.start, page=passage.page)


def offset_of(cite: Cite) -> int:
    return (cite.passage or 0) * _STRIDE


def cited_passages(cites: Iterable[Cite], passages: Iterable[Passage]) -> list[Passage]:
    """Those of the passages that the citations name, in the order of the citations."""
    by_cite: dict[Cite, list[Passage]] = {}
    for passage in passages:
        by_cite.setdefault(cite_of(passage), []).append(passage)
    return list(dict.fromkeys(p for cite in cites for p in by_cite.get(cite, ())))


def citable(passages: Iterable[Passage], titles: Mapping[int, str]) -> str:
    """What a writer or a judge reads: under each source's title, its passages with their labels."""
    blocks = []
    ordered = sorted(passages, key=lambda passage: (passage.source, passage.start))
    for source, group in groupby(ordered, key=lambda passage: passage.source):
        blocks.append(f"[{source}] {preview(titles[source], 150)}")
        for passage in group:
            page = f" (page {passage.page})" if passage.page else ""
            blocks.append(f"{cite_of(passage)}{page}\n{passage.in_context}")
    return "\n\n".join(blocks)


class Lookup:
    """Finds passages for a judge to read. Shared words decide nothing else.

    It indexes only the terms of `queries`, so its size follows the report's, not the sources'.
    """

    def __init__(self, passages: Sequence[Passage], queries: Iterable[str]) -> None:
        self._passages = passages
        self._sources = np.array([passage.source for passage in passages], dtype=int)
        self._holders = {key: array("i") for query in queries for key in _keys(query)}
        wanted = set(self._holders)
        # No term spans a space, and most of what stands between spaces has been seen before.
        held = lru_cache(1 << 16)(lambda word: tuple(wanted.intersection(_keys(word, round_=True))))
        for at, passage in enumerate(passages):
            for key in set(chain.from_iterable(map(held, passage.in_context.split()))):
                self._holders[key].append(at)

    def best(self, query: str, sources: Collection[int] | None, most: int) -> list[Passage]:
        """The passages that share most with the query, each favoured for what the others lack."""
        allowed = np.isin(self._sources, list(sources)) if sources is not None else 1
        holders = [
            (key, np.asarray(h)) for key in set(_keys(query)) if (h := self._holders.get(key))
        ]
        weights = {key: math.log1p(len(self._passages) / len(h)) for key, h in holders}
        chosen: list[int] = []
        while holders and len(chosen) < most:
            scores = np.zeros(len(self._passages))
            for key, places in holders:
                scores[places] += weights[key]
            scores *= allowed
            scores[chosen] = 0
            if not scores.any():
                break
            chosen.append(int(scores.argmax()))
            weights |= {key: weights[key] / 2 for key, places in holders if chosen[-1] in places}
        rest = (other for at in chosen for other in self._rest_of_table(at))
        return [self._passages[at] for at in dict.fromkeys([*chosen, *rest])]

    def _rest_of_table(self, at: int) -> Iterator[int]:
        """The passages on each side that go on with its table, as a ratio needs other rows."""
        for first in range(max(0, at - 1), min(at + 1, len(self._passages) - 1)):
            above, below = self._passages[first : first + 2]
            gap = below.start - above.start - len(above.text)
            if below.header and above.source == below.source and 0 <= gap <= 2:
                yield from (first, first + 1)


def _keys(text: str, *, round_: bool = False) -> list[str]:
    """A text's terms and significant digits. With `round_`, $66.3 billion finds 66,288."""
    keys = terms(text)
    for number in _NUMBER.findall(text):
        digits = re.sub(r"\D", "", number)
        shorter = (round(int(digits), kept - len(digits)) for kept in (2, 3, 4) if round_)
        keys += (f"#{form}".rstrip("0") for form in (digits, *shorter))
    return keys
