"""Writing a document's index to Postgres, and searching many of them as one."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from asyncpg import Record

from perdure.documents import meaning, search
from perdure.documents.index import POSTING, VERSION, in_headings, weigh
from perdure.documents.indexing import LAYOUT, Index
from perdure.documents.naming import with_full_years
from perdure.documents.passages import Passage
from perdure.store.database import Database, Queries, Session

if TYPE_CHECKING:
    from perdure.documents.embeddings import Embeddings

SQL = Queries("documents")

_ROWS = 4_000  # In one statement: encoding more at once would hold the event loop.


async def write_index(session: Session, document_id: str, text_id: int, index: Index) -> None:
    """Store an index, unless it is there already or its text is gone. Needs a transaction."""
    await session.rows(SQL.avoid_scans)
    index_id = await session.value(
        SQL.add_index,
        id=document_id,
        text_id=text_id,
        version=VERSION,
        passages=len(index.texts),
        bits=index.bits,
        layout=index.layout,
    )
    if index_id is None:
        return
    for first in range(0, len(index.texts), _ROWS):
        rows = slice(first, first + _ROWS)
        await session.rows(
            SQL.add_passages,
            index_id=index_id,
            first=first,
            starts=index.starts[rows],
            pages=index.pages[rows],
            texts=index.texts[rows],
            headings=index.headings[rows],
            headers=index.headers[rows],
        )
    for first in range(0, len(index.shards), _ROWS):
        shards = index.shards[first : first + _ROWS]
        await session.rows(SQL.add_shards, index_id=index_id, first=first, shards=shards)


async def search_index(
    database: Database,
    indexes: Sequence[Record],
    query: str,
    question: str | None,
    embeddings: "Embeddings | None",
) -> list[Passage]:
    """The leading matches, best first. Each `source` is its document's place in `indexes`."""
    if not any(index["passages"] for index in indexes):
        return []
    labels = [(index["name"], index["title"]) for index in indexes]
    query, question = with_full_years(query), question and with_full_years(question)
    if not (weights := weigh(query, question)):
        return []
    async with database.transaction() as session:
        await session.rows(SQL.avoid_scans)
        shards = await session.rows(
            SQL.postings,
            ids=[index["id"] for index in indexes],
            bits=[index["bits"] for index in indexes],
            hashes=[*weights, *(in_headings(weights) if any(i["pages"] for i in indexes) else ())],
        )
    postings = [np.frombuffer(row["postings"], POSTING) for row in shards]
    layouts = [np.frombuffer(index["layout"], LAYOUT) for index in indexes]
    corpus = await asyncio.to_thread(search.Corpus, postings, layouts, labels, query, question)
    read = partial(_passages_of, database, indexes)
    units = await meaning.rank(corpus, weights, embeddings, read)
    return list((await _read_passages(database, indexes, search.passages_of(units))).values())


async def _read_passages(
    database: Database, indexes: Sequence[Record], places: Sequence[tuple[int, int]]
) -> dict[tuple[int, int], Passage]:
    """The passage at each (document's place in `indexes`, position), unless it has been deleted."""
    async with database.transaction() as session:
        await session.rows(SQL.avoid_scans)
        rows = await session.rows(
            SQL.passages,
            ids=[indexes[document]["id"] for document, _ in places],
            positions=[position for _, position in places],
        )
    return {places[number]: Passage(places[number][0], *fields) for number, *fields in rows}


async def _passages_of(
    database: Database, indexes: Sequence[Record], units: Sequence[search.Unit]
) -> list[list[Passage]]:
    wanted = [[(unit.document, position) for position in unit.positions] for unit in units]
    found = await _read_passages(database, indexes, [place for unit in wanted for place in unit])
    return [[found[place] for place in places if place in found] for places in wanted]
