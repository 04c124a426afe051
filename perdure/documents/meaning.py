"""Adding meaning to a search. Only the texts that a query needs are embedded, when it is asked."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from perdure.documents import search
from perdure.documents.index import Weights, key_of, weigh
from perdure.documents.passages import Passage
from perdure.documents.search import Corpus, Unit
from perdure.documents.terms import terms

if TYPE_CHECKING:
    from perdure.documents.embeddings import Embeddings

Read = Callable[[Sequence[Unit]], Awaitable[list[list[Passage]]]]
"""Fetches the passages of each of some units."""

# Embedding takes about 5 ms for a unit and 2 ms for a heading, which bounds these.
_COMPARED = 40
_SKIMMED, _HEADINGS = 400, 300
_SHORTEST_COMPARED = 30  # Characters. A page number or the like is a little close to everything.
_REREAD = 3  # Pages whose passages are each compared.
# What closeness counts for, beside spelling, whose best score is 1.
_WEIGHT, _WEIGHT_WHEN_SKIMMING = 2.5, 6.0


async def rank(
    corpus: Corpus, weights: Weights, embeddings: "Embeddings | None", read: Read
) -> list[Unit]:
    """The units that answer a query, best first. Without a model, only by spelling."""
    words = search.without_figures(corpus.subject)
    if not embeddings or not await embeddings.understands(words):
        return await asyncio.to_thread(corpus.shortlist, weights, 0)
    if lacking := " ".join(await asyncio.to_thread(corpus.missing_words)):
        # Parts of such a word would match by chance, as "headcount" does "account".
        parts = weigh(lacking).keys() - map(key_of, terms(lacking))
        weights = {key: weight for key, weight in weights.items() if key not in parts}
        units = await asyncio.to_thread(corpus.shortlist, weights, _SKIMMED)
        return await _skim_headings(units, words, lacking, embeddings, read)
    units = await asyncio.to_thread(corpus.shortlist, weights, _COMPARED)
    gists = list(map(search.gist, await read(units[:_COMPARED])))
    return search.rerank(units, await embeddings.closeness(words, gists) or [0], _WEIGHT)


async def _skim_headings(
    units: list[Unit], subject: str, lacking: str, embeddings: "Embeddings", read: Read
) -> list[Unit]:
    """Skim many more units by their headings, as a person would, and then read the likeliest."""

    async def near(query: str, texts: Sequence[str]) -> list[float]:
        return await embeddings.closeness(query, texts) or [0.0] * len(texts)

    passages = await read(units[:_SKIMMED])
    headings = list(map(search.headings, passages))
    distinct = list(dict.fromkeys(heading for own in headings for heading in own))[:_HEADINGS]
    of_heading = dict(zip(distinct, await near(lacking, distinct), strict=True))
    closeness = [
        max((of_heading.get(heading, 0) for heading in own), default=0) for own in headings
    ]
    gists = list(map(search.gist, passages[: _COMPARED // 2 if distinct else 3 * _COMPARED]))
    for at, each in enumerate(await near(lacking if distinct else subject, gists)):
        closeness[at] = max(closeness[at], each)
    units = search.rerank(units, closeness, _WEIGHT_WHEN_SKIMMING)
    for at, own in enumerate(await read(units[:_REREAD])):
        if len(own) == len(units[at].positions) > 1:
            # A heading that opens a long passage says more alone than with it.
            texts = [
                [p.text, *search.headings([p])] if len(p.text) > _SHORTEST_COMPARED else []
                for p in own
            ]
            scores = [max([0.01, *await near(lacking, each)]) for each in texts]
            units[at] = units[at]._replace(passage_scores=scores)
    return units
