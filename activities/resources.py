"""What a worker's activities share: its connections, its tools, and what it has lately read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from uuid import UUID

from cachetools import LRUCache
from temporalio import activity

from perdure.activities.drafts import Drafts
from perdure.activities.model import Model
from perdure.activities.research.planning import STAGE_TOOLS
from perdure.admission import tools_on_offer
from perdure.contracts import RunRequest, Stage, WorkerProfile
from perdure.documents.embeddings import Embeddings
from perdure.messages.transcript import Exchange
from perdure.settings import Settings
from perdure.store.database import Database
from perdure.store.journal import Journal
from perdure.tools.output import typed_task_complete
from perdure.tools.registry import Tool

_CACHED_TOKENS = 20_000_000  # About 80 MB of text, and as much again in its wire form.
_CACHED_RUNS = 2_000


@dataclass(frozen=True)
class Setup:
    """What stays the same for as long as one execution has a run."""

    request: RunRequest
    today: date
    tools: Mapping[str, Tool]

    def tools_for(self, stage: Stage) -> Mapping[str, Tool]:
        return STAGE_TOOLS.get(stage, self.tools)


def _weight(exchanges: list[Exchange]) -> int:
    return min(_CACHED_TOKENS, 2_000 + sum(exchange.tokens for exchange in exchanges))


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    model: Model
    tools: Mapping[str, Tool]
    profile: WorkerProfile
    embeddings: Embeddings
    drafts: Drafts

    # Finished turns never change, so a turn reads only those that are new. Any worker can take
    # any turn: a miss costs one longer read.
    threads: LRUCache[tuple[str, str], list[Exchange]] = field(
        default_factory=lambda: LRUCache(_CACHED_TOKENS, _weight)
    )
    setups: LRUCache[str, Setup] = field(default_factory=lambda: LRUCache(_CACHED_RUNS))

    def journal(self, run: UUID) -> Journal:
        """The run's journal, fenced by the execution that scheduled this activity."""
        return Journal(self.database, run, activity.info().workflow_run_id or "")

    async def setup(self, journal: Journal) -> Setup:
        if (setup := self.setups.get(journal.execution)) is None:
            stored, today = await journal.setup()
            request = RunRequest.model_validate(stored)
            tools = {name: self.tools[name] for name in tools_on_offer(request, self.tools)}
            if request.output_schema is not None:
                plain = tools["task_complete"]
                tools[plain.name] = typed_task_complete(plain, request.output_schema)
            setup = self.setups[journal.execution] = Setup(request, today, tools)
        return setup
