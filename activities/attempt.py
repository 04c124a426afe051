"""One attempt at a turn. If the journal has it, that record is the answer and nothing runs."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from perdure.activities.research.planning import PARAMETER
from perdure.activities.resources import Resources, Setup
from perdure.contracts import RunRequest, Stage, StepStatus
from perdure.messages.transcript import Exchange, Heard
from perdure.store.journal import Entry, Journal
from perdure.store.sources import Sources
from perdure.text import preview_arguments
from perdure.workflows.protocol import MAIN, Decision, StepRef, Turn


class Obstacle(Exception):
    """The turn cannot be taken yet. What to do about it is for the workflow to decide."""

    def __init__(self, decision: Decision) -> None:
        self.decision = decision


@dataclass(frozen=True)
class Attempt:
    resources: Resources
    journal: Journal
    setup: Setup
    turn: Turn
    thread: str
    """The thread that the turn follows on from."""
    exchanges: list[Exchange]
    """That thread's turns since its summary."""
    summary: str | None
    heard: list[Heard]
    run: Mapping[str, Any]
    """The run's model, and what that model's server has shown about itself."""

    @property
    def request(self) -> RunRequest:
        return self.setup.request

    @property
    def sources(self) -> Sources:
        return Sources(self.resources.database, self.turn.run, self.run["step_count"] + 1)


async def take_turn(
    resources: Resources, turn: Turn, move: Callable[[Attempt], Awaitable[Entry]]
) -> Decision:
    started = time.monotonic()
    journal = resources.journal(turn.run)
    thread = MAIN if turn.stage in (Stage.ACT, Stage.SUMMARIZE) else turn.thread
    known = resources.threads.get((journal.execution, thread), [])
    found = await journal.situation(turn.key, thread, known[-1].number if known else 0)
    setup = await resources.setup(journal)
    if not (steps := found["recorded"]):
        exchanges = [exchange for exchange in known if exchange.number > found["covered"]]
        exchanges += (Exchange.load(row, found["model"]) for row in found["exchanges"])
        if not turn.last:  # Only a last turn can follow one whose tools have not all returned.
            resources.threads[journal.execution, thread] = exchanges
        heard = [Heard(*message) for message in found["heard"]]
        attempt = Attempt(
            resources, journal, setup, turn, thread, exchanges, found["summary"], heard, dict(found)
        )
        try:
            entry = await move(attempt)
        except Obstacle as obstacle:
            return obstacle.decision
        steps = await journal.record(turn, entry, ms=round(1000 * (time.monotonic() - started)))
    return Decision([reference(resources, setup, turn.stage, step) for step in steps])


def reference(resources: Resources, setup: Setup, stage: Stage, step: Mapping[str, Any]) -> StepRef:
    """A step, as a workflow sees it."""
    name, args, status = step["tool_name"], step["tool_args"], StepStatus(step["status"])
    if status in (StepStatus.RUNNING, StepStatus.WAITING):
        tool = setup.tools_for(stage).get(name)
        default = setup.request.tool_timeout or resources.settings.tool_timeout
        timeout = (tool and tool.timeout) or default
        shown = preview_arguments(args, 80)
        return StepRef(step["step_number"], status, name, shown, timeout)
    questions = args[PARAMETER[stage]] if step["concludes"] and stage in PARAMETER else []
    return StepRef(
        step["step_number"], status, name, concludes=step["concludes"], questions=questions
    )
