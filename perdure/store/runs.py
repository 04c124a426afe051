"""The journal as clients use it: accepting, reading and steering runs."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any
from uuid import UUID

from perdure.contracts import (
    MAX_TURNS,
    Approval,
    Fork,
    Input,
    Kind,
    Run,
    RunPage,
    RunRequest,
    RunSummary,
    Status,
)
from perdure.errors import Conflict, Invalid, NotFound
from perdure.messages.conversation import Prompt
from perdure.messages.transcript import LONGEST_RESULT, Brief, Exchange, Heard, Recipe, Transcript
from perdure.store.database import Database, Queries, Session
from perdure.text import clean, clip

sql = Queries("runs")
forks = Queries("forks")

LAST_STEP = 2**31 - 1


@dataclass(frozen=True)
class Head:
    """What it takes to act on a run."""

    id: UUID
    run_id: str
    kind: Kind
    status: Status
    request: RunRequest
    fingerprint: str
    task_queue: str
    execution: str | None
    executions: list[str]
    step_count: int
    opened_at: datetime


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, request: RunRequest, task_queue: str, model: str | None = None) -> Head:
        """Accept a run. The same id and request again gives the same run."""
        await _insert(self._database, request, _fingerprint(request), task_queue, model, None)
        return await self._accepted(request, _fingerprint(request))

    async def fork(self, parent: Head, fork: Fork, request: RunRequest, model: str | None) -> Head:
        """Accept a run that begins with a copy of another's first turns, and their sources."""
        fingerprint = _fingerprint(fork, parent.id)
        async with self._database.transaction() as session:
            parent = await self._locked(session, parent.run_id)
            cut = await _first_step_dropped(session, parent, fork.at)
            if fork.message and fork.at is None and parent.kind is Kind.AGENT:
                # A follow-up question is new work, and gets turns of its own.
                taken = await session.value(sql.turns_taken, run=parent.id)
                max_iter = min(MAX_TURNS, taken + request.max_iter)
                request = request.model_copy(update={"max_iter": max_iter})
            if run := await _insert(
                session, request, fingerprint, parent.task_queue, model, parent.run_id
            ):
                await session.rows(forks.copy, run=run, parent=parent.id, cut=cut)
                if fork.message:
                    await session.rows(sql.tell, run=run, text=fork.message)
        return await self._accepted(request, fingerprint)

    async def reopen(self, request: RunRequest, model: str | None, last: str | None) -> Head:
        """Take back a run's ending, so that the execution after `last` goes on with `request`."""
        async with self._database.transaction() as session:
            run = await self._locked(session, request.run_id or "")
            if not run.status.final:
                raise Conflict(f"Run {run.run_id} is {run.status}, so there is nothing to resume.")
            if run.status is Status.COMPLETED:
                raise Conflict(f"Run {run.run_id} is completed. To go on, fork it with a message.")
            if run.status is Status.MAX_ITER:
                taken = await session.value(sql.turns_taken, run=run.id)
                if request.max_iter <= taken:
                    raise Conflict(
                        f"Run {run.run_id} has taken {taken} turns. Give a higher max_iter."
                    )
            if request.max_cost and await session.value(sql.total_cost, run=run.id) is None:
                raise Invalid(
                    f"max_cost covers the whole run, and run {run.run_id} has used a model whose "
                    "price is unknown. Fork it, which starts a new count, or use max_tokens."
                )
            await session.rows(
                sql.change, run=run.id, request=request, model=request.model or model, last=last
            )
            await session.rows(sql.reopen, run=run.id)
            return await _head(session, run.run_id)

    async def head(self, run_id: str) -> Head:
        return await _head(self._database, run_id)

    async def get(
        self, run_id: str, *, after: int = 0, through: int = LAST_STEP, longest: int | None = None
    ) -> Run:
        """The run document, with the steps in a range. One query, so it is one moment's truth."""
        longest = LAST_STEP if longest is None else longest
        after, through, longest = (min(max(0, n), LAST_STEP) for n in (after, through, longest))
        row = await self._database.row(
            sql.document, run_id=clean(run_id), after=after, through=through, longest=longest
        )
        if row is None:
            raise _not_found(run_id)
        for step in row["steps"]:
            if length := step["clipped_from"]:
                step["tool_result"] = clip(step["tool_result"], longest, length=length)
        return Run.model_validate(dict(row))

    async def page(
        self,
        limit: int,
        cursor: str | None,
        status: Status | None,
        kind: Kind | None,
        q: str | None,
    ) -> RunPage:
        if cursor and not re.fullmatch(r"[0-9]{1,18}", cursor):
            raise Invalid(f"The cursor {cursor!r:.50} is not one of ours. Use a page's `next`.")
        q = clean(q or "").strip()
        escaped = re.sub(r"[\\%_]", r"\\\g<0>", q)
        async with self._database.transaction() as session:
            await session.rows(sql.plan_for_these_values)  # Which index is right depends on them.
            rows = await session.rows(
                sql.page,
                before=int(cursor or 2**63 - 1),
                limit=limit + 1,
                status=status,
                kind=kind,
                q=q,
                # With no three letters in a row, the trigram index would only slow the search.
                pattern=f"%{escaped}%" if re.search(r"[^\W_]{3}", q) else None,
            )
        runs = [RunSummary.model_validate(dict(row)) for row in rows[:limit]]
        return RunPage(runs=runs, next=str(rows[limit - 1]["position"]) if rows[limit:] else None)

    async def prompt(self, run: Head, step: int) -> Prompt | None:
        """Exactly what the model was given for a step; None if code took the step."""
        row = await self._database.row(sql.prompt, run=run.id, step=step, longest=LONGEST_RESULT)
        if row is None or row["recipe"] is None:
            return None
        exchanges = [Exchange.load(exchange, row["model"]) for exchange in row["exchanges"]]
        heard = [Heard(*message) for message in row["heard"]]
        recipe, brief = Recipe(**row["recipe"]), Brief.load(row["brief"])
        return Transcript.restore(recipe, brief, exchanges, heard).prompt

    async def tell(self, run_id: str, text: str) -> None:
        async with self._database.transaction() as session:
            run = await self._locked(session, run_id)
            if run.status.final:
                raise Conflict(f"Run {run_id} has ended ({run.status}). Fork it with this message.")
            await session.rows(sql.tell, run=run.id, text=text)

    async def decide(self, run: Head, step: int, approval: Approval) -> None:
        args = approval.tool_args if approval.approved else None
        if 1 <= step <= run.step_count and await self._database.value(
            sql.decide, run=run.id, step=step, approval=approval, args=args
        ):
            return
        found = (await self.get(run.run_id, after=step - 1, through=step)).steps
        if found and (earlier := found[0].approval):
            state = f"has already been {'approved' if earlier.approved else 'denied'}"
        else:
            state = f"is {found[0].status}, not waiting for approval" if found else "does not exist"
        raise Conflict(
            f"Step {step} of run {run.run_id} {state}. Decide on a step that is waiting."
        )

    async def close(
        self, run: UUID, execution: str | None, status: Status, error: str | None
    ) -> None:
        """End a run from outside its workflow, unless another execution has taken it since."""
        await self._database.rows(
            sql.close, run=run, execution=execution, status=status, error=error
        )

    async def cancel(self, run: Head) -> None:
        await self._database.rows(sql.cancel, run=run.id)

    async def delete(self, run: UUID) -> None:
        await self._database.rows(sql.delete, run=run)

    async def _accepted(self, request: RunRequest, fingerprint: str) -> Head:
        run = await self.head(request.run_id or "")
        if run.fingerprint != fingerprint:
            raise Conflict(f"The id {run.run_id!r} belongs to another request. Choose a new id.")
        return run

    async def _locked(self, session: Session, run_id: str) -> Head:
        await session.rows(sql.lock, run_id=clean(run_id))
        return await _head(session, run_id)


async def _insert(
    session: Session,
    request: RunRequest,
    fingerprint: str,
    task_queue: str,
    model: str | None,
    parent_run_id: str | None,
) -> UUID | None:
    run: UUID | None = await session.value(
        sql.create,
        run_id=request.run_id,
        kind=request.kind,
        goal=request.goal,
        request=request,
        fingerprint=fingerprint,
        task_queue=task_queue,
        model=request.model or model,
        parent_run_id=parent_run_id,
    )
    return run


async def _head(session: Session, run_id: str) -> Head:
    if (row := await session.row(sql.head, run_id=clean(run_id))) is None:
        raise _not_found(run_id)
    typed: dict[str, Any] = {
        "kind": Kind(row["kind"]),
        "status": Status(row["status"]),
        "request": RunRequest.model_validate(row["request"]),
    }
    return Head(**dict(row) | typed)


async def _first_step_dropped(session: Session, parent: Head, at: int | None) -> int:
    if at is None:
        return parent.step_count + 1
    if at > parent.step_count:
        raise Invalid(f"at is {at}, but run {parent.run_id} has {parent.step_count} steps.")
    start = forks.start_of_turn if parent.kind is Kind.AGENT else forks.start_of_stage
    return int(await session.value(start, parent=parent.id, step=at))


def _fingerprint(request: Input, *more: object) -> str:
    # Without defaults, so that a field which a later release adds does not change it.
    fields = request.model_dump(mode="json", exclude_defaults=True)
    return sha256(json.dumps([fields, *more], sort_keys=True, default=str).encode()).hexdigest()


def _not_found(run_id: str) -> NotFound:
    return NotFound(f"There is no run {clean(run_id)!r:.210}. List the runs to find its id.")
