"""Which earlier research is about the same topic, by meaning and by keyword."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from perdure.evidence.topics import relatedness, topic
from perdure.store.database import Database, Queries

_SQL = Queries("memory")
_SKETCH = 384  # The width of the column `memories.sketch`.


@dataclass(frozen=True)
class Embedding:
    model: str
    vector: list[float]


class Memory:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def remember(
        self,
        run: UUID,
        goal: str,
        questions: list[str],
        documents: list[str],
        embedding: Embedding | None,
    ) -> None:
        """Make a run available to recall. `embedding` is its goal's. Safe to repeat."""
        topics = [topic(text) for text in (goal, *questions)]
        await self._database.rows(
            _SQL.remember,
            run=run,
            topics=topics,
            terms=sorted(set().union(*topics)),
            documents=sorted(documents),
            **_columns(embedding),
        )

    async def recall(
        self,
        goal: str,
        *,
        documents: list[str],
        embedding: Embedding | None,
        exclude: UUID,
        limit: int = 3,
    ) -> list[UUID]:
        """Related runs, best and then newest first, that used no document beyond `documents`."""
        wanted, documents = topic(goal), sorted(documents)
        candidates = await self._database.rows(
            _SQL.candidates,
            terms=wanted,
            documents=documents,
            exclude=exclude,
            **_columns(embedding),
        )
        scores = {c["run"]: relatedness(wanted, c["topics"], c["similarity"]) for c in candidates}
        related = sorted((run for run in scores if scores[run]), key=lambda run: -scores[run])
        if not related:
            return []
        rows = await self._database.rows(_SQL.permitted, runs=related, documents=documents)
        permitted = {row["run"] for row in rows}
        return [run for run in related if run in permitted][:limit]


def _columns(embedding: Embedding | None) -> dict[str, Any]:
    if embedding is None:
        return {"model": None, "vector": None, "sketch": None}
    sketch = (embedding.vector + [0.0] * _SKETCH)[:_SKETCH]
    return {"model": embedding.model, "vector": embedding.vector, "sketch": sketch}
