"""The journal as activities use it. Every write is fenced, and safe to make twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import asyncpg
from asyncpg import Record

from perdure.contracts import Outcome, StepStatus
from perdure.messages.conversation import Reply, Usage
from perdure.messages.transcript import LONGEST_RESULT, Transcript
from perdure.store.database import Database, Queries, Query
from perdure.workflows.protocol import Ending, Turn

sql = Queries("journal")


class Superseded(Exception):
    """The run has ended, has been deleted, or now belongs to another execution."""


@dataclass(frozen=True)
class NewStep:
    tool_name: str | None = None
    tool_args: dict[str, Any] | None = None
    tool_result: str | None = None
    status: StepStatus = StepStatus.COMPLETED
    concludes: bool = False


@dataclass(frozen=True)
class Call:
    """A model call that succeeded."""

    model: str
    transcript: Transcript
    reply: Reply
    ms: int
    attempt: int
    reservation: UUID | None


@dataclass(frozen=True)
class Entry:
    """What a turn adds to the journal."""

    steps: Sequence[NewStep]
    call: Call | None = None
    result: dict[str, Any] = field(default_factory=dict)
    """What later turns need of it, such as a summary or the `answer`."""
    messages_read: int = 0


@dataclass(frozen=True)
class Journal:
    """One run, as one Temporal execution sees it."""

    database: Database
    run: UUID
    execution: str

    async def setup(self) -> Record:
        return await self._one(sql.setup)

    async def situation(self, key: str, thread: str, known: int) -> Record:
        """In one read: this turn if it is recorded, and `thread` after its turn `known`."""
        return await self._one(
            sql.situation, key=key, thread=thread, known=known, longest=LONGEST_RESULT
        )

    async def record(self, turn: Turn, entry: Entry, *, ms: int) -> list[dict[str, Any]]:
        """Write a turn, and return its steps: another attempt's, if that one wrote first."""
        call = entry.call
        usage = call.reply.usage if call else Usage()
        row: dict[str, Any] = {
            "key": turn.key,
            "thread": turn.thread,
            "number": turn.number,
            "stage": turn.stage,
            "round": turn.round,
            "question": turn.question,
            "result": entry.result or None,
            "tokens": usage.tokens,
            "tokens_estimated": usage.estimated,
            "cost": usage.cost,
            "model_ms": call.ms if call else ms,
            "attempt": call.attempt if call else 1,
        }
        brief = ratio = None
        if call:
            transcript, said = call.transcript, call.reply.message
            row |= {"model": call.model, "recipe": transcript.recipe, "text": said.text}
            row |= {"calls": said.calls, "echo": said.echo}
            stored = transcript.exchanges and transcript.exchanges[-1].brief
            brief = None if stored == transcript.brief.hash else transcript.brief
            ratio = usage.input_tokens / transcript.prompt.tokens
        [steps] = await self._one(
            sql.record,
            turn=row,
            steps=entry.steps,
            brief=brief,
            messages_read=entry.messages_read,
            reservation=call and call.reservation,
            token_ratio=ratio,
        )
        return list(steps)

    async def step(self, number: int) -> Record:
        return await self._one(sql.step, step=number)

    async def await_approval(self, step: int) -> None:
        await self._one(sql.await_approval, step=step)

    async def begin(self, step: int, attempt: str, idempotency_key: str) -> bool:
        """Mark a call as begun. False if another attempt has: then it must not be made."""
        [mine] = await self._one(sql.begin, step=step, attempt=attempt, key=idempotency_key)
        return bool(mine)

    async def take_back(self, step: int, attempt: str, retries: int) -> None:
        """Remove an attempt's mark, because the tool says that it had no effect."""
        await self._rows(sql.take_back, step=step, attempt=attempt, retries=retries)

    async def complete(
        self,
        step: int,
        status: StepStatus,
        result: str,
        *,
        concludes: bool,
        uncertain: bool,
        ms: int,
        attempt: int,
    ) -> Record:
        return await self._one(
            sql.complete,
            step=step,
            status=status,
            result=result,
            concludes=concludes,
            uncertain=uncertain,
            ms=ms,
            attempt=attempt,
        )

    async def restate(self, reason: str | None, *, wait: float | None = None) -> None:
        """Show what holds the run up. With `wait`, it is `waiting` for that many seconds."""
        await self._one(sql.restate, reason=reason, wait=wait)

    async def learn_limit(self, window: int | None, limit: int) -> tuple[int | None, int]:
        """Lower the run's context window and prompt limit, and return them."""
        window, limit = await self._one(sql.learn_limit, window=window, limit=limit)
        return window, limit

    async def spent(self) -> tuple[int, float]:
        """Tokens and dollars, counting what is reserved."""
        tokens, cost = await self._one(sql.spent)
        return tokens, cost

    async def reserve(self, id: UUID, usage: Usage, token_limit: float, cost_limit: float) -> bool:
        [reserved] = await self._one(
            sql.reserve,
            id=id,
            tokens=usage.tokens,
            cost=usage.cost or 0,
            token_limit=token_limit,
            cost_limit=cost_limit,
        )
        return bool(reserved)

    async def charge(self, reservation: UUID | None, usage: Usage) -> None:
        """Count what a failed call cost, in place of its reservation."""
        cost = usage.cost if usage.tokens else 0
        await self._rows(sql.charge, reservation=reservation, tokens=usage.tokens, cost=cost)

    async def answer(self, step: int) -> Record:
        """The `text` and the `citations` that a concluding step holds."""
        return await self._one(sql.answer, step=step)

    async def finish(
        self, ending: Ending, answer: str | None, output: Any, citations: Any
    ) -> Outcome | None:
        """End the run. None if it has more to do, because a person has spoken since."""
        rows = await self._rows(
            sql.finish,
            position=ending.position,
            status=ending.status,
            reason=ending.reason,
            error=ending.error,
            answer=answer,
            output=output,
            citations=citations,
        )
        return Outcome(**rows[0]) if rows else None

    async def _one(self, query: Query, /, **values: Any) -> Record:
        if rows := await self._rows(query, **values):
            return rows[0]
        raise Superseded

    async def _rows(self, query: Query, /, **values: Any) -> list[Record]:
        try:
            return await self.database.rows(query, run=self.run, execution=self.execution, **values)
        except asyncpg.ObjectNotInPrerequisiteStateError:
            raise Superseded from None
