"""Registering the activities, with what they all have in common: heartbeats and safe failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.activities import acting, lifecycle, turns
from perdure.activities.attempt import Attempt, take_turn
from perdure.activities.model import summaries
from perdure.activities.research import recall
from perdure.activities.research import writing as research
from perdure.activities.resources import Resources
from perdure.contracts import Outcome
from perdure.errors import PerdureError, Unavailable
from perdure.runtime.leases import Leases
from perdure.runtime.logs import current_run
from perdure.settings import Settings
from perdure.store.journal import Entry, Superseded
from perdure.text import clean, preview
from perdure.workflows.protocol import Act, Cursor, Decision, Ending, Move, Opening, StepRef, Turn

log = logging.getLogger(__name__)

T = TypeVar("T")

MOVES: dict[Move, Callable[[Attempt], Awaitable[Entry]]] = {
    "ask_model": turns.ask_model,
    "summarize": summaries.summarize,
    "list_progress": summaries.list_progress,
    "recall": recall.recall,
    "plan_alone": research.plan_alone,
    "search_alone": research.search_alone,
    "note_failure": research.note_failure,
    "synthesize": research.synthesize,
    "quote_evidence": research.quote_evidence,
    "verify": research.verify,
    "persist": recall.persist,
}
HEARTBEAT_EVERY = 3  # Seconds. Each one is a write in Temporal, and a chance to hear of a cancel.
_ATTEMPTS_AT_A_BUG = 3


def activities(resources: Resources, leases: Leases) -> list[Callable[..., Any]]:
    async def attend(work: Callable[..., Awaitable[T]], *arguments: object) -> T:
        with _attended(resources.settings):
            return await leases.hold(lambda: work(resources, *arguments))

    @activity.defn
    async def open_run(opening: Opening) -> Cursor:
        return await attend(lifecycle.open_run, opening)

    @activity.defn
    async def run_tool(act: Act) -> StepRef:
        return await attend(acting.run_tool, act)

    @activity.defn
    async def finish_run(ending: Ending) -> Outcome | None:
        return await attend(lifecycle.finish_run, ending)

    def taking(move: Move) -> Callable[..., Any]:
        @activity.defn(name=move)
        async def take(turn: Turn) -> Decision:
            return await attend(take_turn, turn, MOVES[move])

        return take

    return [open_run, run_tool, finish_run, *map(taking, MOVES)]


@contextmanager
def _attended(settings: Settings) -> Iterator[None]:
    """Heartbeat while the block runs. Let only a redacted message of its errors reach a history."""
    info = activity.info()
    current_run.set(info.workflow_id)
    heart = asyncio.create_task(_beat())
    try:
        yield
    except ApplicationError:
        raise
    except Exception as error:
        message, final = str(error), not isinstance(error, Unavailable)
        if isinstance(error, Superseded):
            message = "The run has ended, or another execution has taken it over."
        elif not isinstance(error, PerdureError):
            log.exception("The activity %s failed.", info.activity_type)
            message = f"{info.activity_type} failed with {type(error).__name__}: {error}"
            final = info.attempt >= _ATTEMPTS_AT_A_BUG
        message = preview(settings.redact(clean(message)), 2_000)
        raise ApplicationError(message, type=type(error).__name__, non_retryable=final) from None
    finally:
        heart.cancel()


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_EVERY)
        activity.heartbeat()
