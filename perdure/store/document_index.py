"""Writing a document's index to Postgres, and searching many of them as one."""

import asyncio
from collections.abc import Sequence

import numpy as np
from asyncpg import Record

from perdure.documents.index import POSTING, VERSION, Weights, order
from perdure.documents.indexing import Index, index_text
from perdure.documents.passages import Passage
from perdure.offload import offload
from perdure.store.database import Database, Queries, Session

SQL = Queries("documents")

_ROWS = 4_000  # In one statement: encoding more at once would hold the event loop.
_CANDIDATES = 2_000  # Far more than fit, since a folder may hold hundreds of copies of a passage.


async def write_index(session: Session, document_id: str, index: Index) -> None:
    """Store an index, unless it is there already or its document is gone. Needs a transaction."""
    await session.rows(SQL.avoid_scans)
    index_id = await session.value(
        SQL.add_index, id=document_id, version=VERSION, passages=len(index.texts), bits=index.bits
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
        )
    for first in range(0, len(index.shards), _ROWS):
        shards = index.shards[first : first + _ROWS]
        await session.rows(SQL.add_shards, index_id=index_id, first=first, shards=shards)


async def search_index(database: Database, ids: Sequence[str], weights: Weights) -> list[Passage]:
    """The leading matches, best first. A passage's `source` is its document's place in `ids`."""
    indexes = await _current_indexes(database, ids)
    async with database.transaction() as session:
        await session.rows(SQL.avoid_scans)
        postings = await session.rows(
            SQL.postings,
            ids=[index["id"] for index in indexes],
            bits=[index["bits"] for index in indexes],
            hashes=list(weights),
        )
        index_ids, positions = await asyncio.to_thread(_leaders, weights, indexes, postings)
        rows = await session.rows(SQL.passages, ids=index_ids, positions=positions)
    places = {document_id: place for place, document_id in enumerate(ids)}
    source = {index["id"]: places[index["document_id"]] for index in indexes}
    return [
        Passage(source[row["index_id"]], row["start"], row["text"], row["page"]) for row in rows
    ]


async def _current_indexes(database: Database, ids: Sequence[str]) -> list[Record]:
    """Each document's index in today's format, built from its stored text if there is none."""
    indexes = await database.rows(SQL.indexes, ids=ids, version=VERSION)
    outdated = [index["document_id"] for index in indexes if index["id"] is None]
    for document_id in outdated:
        if row := await database.row(SQL.content, id=document_id):
            index = await offload(index_text, row["name"], row["title"], row["text"])
            async with database.transaction() as session:
                await write_index(session, document_id, index)
    return await _current_indexes(database, ids) if outdated else indexes


def _leaders(
    weights: Weights, indexes: list[Record], postings: list[Record]
) -> tuple[list[int], list[int]]:
    """The index and the position of each of the best passages."""
    sizes = [index["passages"] for index in indexes]
    arrays = [np.frombuffer(row["postings"], POSTING) for row in postings]
    leaders = order(weights, arrays, sizes)[:_CANDIDATES]
    firsts = np.cumsum([0, *sizes])
    places = firsts.searchsorted(leaders, side="right") - 1
    return [indexes[place]["id"] for place in places], (leaders - firsts[places]).tolist()
