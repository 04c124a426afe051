"""What both workflows share: opening and ending a run, taking a turn, and running its tools."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, ClassVar, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from perdure.contracts import Kind, Outcome, Stage, Status
from perdure.text import literal, preview
from perdure.workflows.protocol import (
    ACCEPTED,
    WAKE,
    Act,
    Cursor,
    Decision,
    Ending,
    Move,
    Opening,
    StepRef,
    Turn,
)

T = TypeVar("T")

UNREADABLE_INPUT = [KeyError, TypeError, ValueError]
"""Left to itself, Temporal would retry a workflow whose input cannot be decoded for ever."""

# Heartbeats tell a slow call from a dead worker, so the limit on an attempt can be very loose.
_HEARTBEAT = timedelta(seconds=5)
_PATIENCE = timedelta(days=1)
# Activities bound and pace their own faults. This covers crashes, and a call that causes them.
_RETRIES = RetryPolicy(timedelta(seconds=0.2), 1.5, timedelta(seconds=2), maximum_attempts=50)
_LONGEST_CLOSING = 60  # Seconds of a deadline that are kept for the closing answer, at most.


class OverBudget(Exception):
    """The next call would not fit in `max_tokens` or `max_cost`."""


class RunWorkflow:
    kind: ClassVar[Kind]
    cursor: Cursor

    def __init__(self) -> None:
        self.position = 0
        """The turn of the main thread that the run is at."""
        self._wakes = 0
        self._deadline: float | None = None

    async def work(self) -> Outcome:
        """The algorithm."""
        raise NotImplementedError

    async def best_answer(self, why: str) -> StepRef:
        """The answer of a run that has met a limit."""
        raise NotImplementedError

    async def perform(self, request: Any) -> Outcome:
        """Open the run and work on it. However that ends, the journal and Temporal both learn."""
        accepted = ACCEPTED in workflow.memo()
        opening = Opening(self.kind, request, workflow.info().first_execution_run_id, accepted)
        try:
            self.cursor = await self._execute("open_run", opening, Cursor, "open")
        except ActivityError as error:
            raise ApplicationError(describe(error), non_retryable=True) from None
        workflow.set_current_details(literal(self.cursor.goal))
        try:
            return await self._work_within_limits()
        except asyncio.CancelledError:
            with suppress(ActivityError):
                await self.finish(Status.CANCELLED)
            raise
        except Exception as error:
            with suppress(ActivityError):
                outcome = await self.finish(Status.FAILED, error=describe(error))
                if outcome and outcome.final_answer:  # It had ended well a moment before.
                    return outcome
            raise ApplicationError(describe(error), non_retryable=True) from None

    async def _work_within_limits(self) -> Outcome:
        seconds = self.cursor.seconds_left
        if seconds is not None:
            self._deadline = workflow.time() + seconds
            seconds = max(0, seconds - min(_LONGEST_CLOSING, (self.cursor.deadline or 0) / 5))
        try:
            async with asyncio.timeout(seconds):
                return await self.work()
        except OverBudget:
            return await self.wrap_up(Status.OVER_BUDGET, "the budget is spent")
        except TimeoutError:
            return await self.wrap_up(Status.OVER_BUDGET, "the deadline has come")

    async def wrap_up(self, status: Status, why: str) -> Outcome:
        reason = f"Stopped because {why}. The answer is the best so far."
        outcome = await self.finish(status, await self.best_answer(why), reason=reason)
        assert outcome  # Only a completed run is kept open by its inbox.
        return outcome

    async def if_possible(self, closing_call: Awaitable[T]) -> T | None:
        """None if there is no time, no budget or no model for it."""
        seconds = None if self._deadline is None else max(0, self._deadline - workflow.time())
        with suppress(OverBudget, TimeoutError, ActivityError):
            async with asyncio.timeout(seconds):
                return await closing_call
        return None

    async def finish(
        self,
        status: Status,
        answer: StepRef | None = None,
        *,
        reason: str | None = None,
        error: str | None = None,
    ) -> Outcome | None:
        """End the run. None if there is more to do, because a person has spoken since."""
        step = answer.number if answer else None
        ending = Ending(self.cursor.run, status, step, self.position, reason, error)
        return await self._execute("finish_run", ending, Outcome | None, status)  # type: ignore[arg-type]

    async def take(self, turn: Turn, move: Move = "ask_model") -> list[StepRef]:
        """One turn: decide, then run the tools that were called, side by side."""
        return await self.act(await self.decide(turn, move))

    async def decide(self, turn: Turn, move: Move = "ask_model") -> list[StepRef]:
        summaries = 0
        while True:
            decision = await self._execute(move, turn, Decision, _label(turn))
            match decision.obstacle:
                case None:
                    return decision.steps
                case "budget":
                    raise OverBudget
                case "rate_limit":
                    await workflow.sleep(decision.wait, summary="rate limit")
                    turn = replace(turn, attempts=decision.attempts)
                case "too_long":
                    summaries += 1
                    summary = Turn(turn.run, Stage.SUMMARIZE, f"summary{turn.number}", summaries)
                    await self.decide(summary, "summarize")

    async def act(self, steps: list[StepRef]) -> list[StepRef]:
        return await asyncio.gather(*map(self._run_tool, steps))

    async def _run_tool(self, step: StepRef) -> StepRef:
        """A failure or a timeout is the step's result. Waiting for a person holds no worker."""
        while step.unfinished:
            wakes, act = self._wakes, Act(self.cursor.run, step.number, step.timeout or 0)
            step = await self._execute("run_tool", act, StepRef, f"{step.tool}: {step.preview}")
            if step.unfinished:
                await workflow.wait_condition(lambda: self._wakes > wakes)  # noqa: B023
        return step

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        """The journal holds the news. A signal that is lost or doubled does no harm."""
        self._wakes += 1

    async def _execute(self, activity: str, argument: object, result: type[T], label: str) -> T:
        limit = timedelta(seconds=argument.timeout if isinstance(argument, Act) else 0)
        try:
            value: T = await workflow.execute_activity(
                activity,
                argument,
                result_type=result,
                start_to_close_timeout=limit + _PATIENCE,
                heartbeat_timeout=_HEARTBEAT,
                retry_policy=_RETRIES,
                summary=preview(label, 120),
            )
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise asyncio.CancelledError from None
            raise
        return value


def answer_in(steps: Iterable[StepRef]) -> StepRef | None:
    """The first step that concludes its thread."""
    return next((step for step in steps if step.concludes), None)


def describe(error: BaseException) -> str:
    cause = error.__cause__ if isinstance(error, ActivityError) and error.__cause__ else error
    if isinstance(cause, ApplicationError):
        return cause.message
    return f"{type(cause).__name__}: {cause}"


def _label(turn: Turn) -> str:
    if turn.stage is Stage.ACT:
        return "closing answer" if turn.last else f"turn {turn.number}"
    return f"{turn.stage}: {turn.question}" if turn.question else f"{turn.stage} stage"
