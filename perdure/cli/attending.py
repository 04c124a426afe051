"""Staying with a run until it ends, or until a signal sends us away."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress

from perdure.cli.approving import Approvals
from perdure.cli.command import Exit
from perdure.cli.describing import cost_line, emit_answer, how_to_resume
from perdure.cli.output import emit_json, say
from perdure.cli.process import catch_signal, exit_code
from perdure.cli.progress import Progress
from perdure.cli.session import mention_stopping_worker
from perdure.client import Client
from perdure.contracts import Run, Status, StatusChange, Step
from perdure.errors import Conflict, NotFound
from perdure.text import preview

_EXITS = {
    Status.COMPLETED: Exit.OK,
    Status.MAX_ITER: Exit.PARTIAL,
    Status.OVER_BUDGET: Exit.PARTIAL,
    Status.CANCELLED: Exit.FAILED,
    Status.FAILED: Exit.FAILED,
}


async def attend(
    client: Client, begin: Callable[[], Awaitable[Run]], *, as_json: bool, owner: bool
) -> int:
    """Show a run's progress and its ending. Only its `owner` cancels it on Ctrl-C."""
    await client.profile()
    picked_up = introduce_worker(client)
    with catch_signal() as caught:  # Already here, or Ctrl-C could leave a run that nobody knows.
        run = await begin()
        await _until(caught, _follow(client, run))
    if caught.done():
        if not (owner and caught.result() is signal.SIGINT):
            _leave_open(client, run.run_id)
            return exit_code(caught.result())
        say("Cancelling. Press Ctrl-C again to leave at once.", style="yellow")
        with suppress(Conflict):  # It ended a moment before.
            await client.cancel(run.run_id)
    run = await client.get(run.run_id, steps=as_json)
    _report(run, as_json)
    if not caught.done() and client.standby:
        others = [run_id for run_id in client.standby.picked_up if run_id != run.run_id]
        if others and not picked_up:  # The other worker left while we watched.
            introduce_worker(client)
        await finish_picked_up(client, others)
    return _EXITS[run.status]


def introduce_worker(client: Client) -> list[str]:
    """Say whose worker serves, if that could surprise. Returns the runs that ours picked up."""
    if not (standby := client.standby):
        return []
    if standby.picked_up:
        names = preview(", ".join(standby.picked_up), 300)
        say(f"Picked up what was left with no worker: {names}", style="yellow")
    elif not standby.working:
        say("Another command's worker is up, so its model, tools and settings apply.", style="dim")
    return standby.picked_up


def _leave_open(client: Client, run_id: str) -> None:
    if client.standby and client.standby.working:
        say(f"Run {run_id} stays open. To go on: perdure resume {run_id}")
        mention_stopping_worker()
    else:
        say(f"Run {run_id} stays open. To follow it: perdure show {run_id} --follow")


async def _follow(client: Client, run: Run) -> None:
    with Progress(run) as progress:
        async with Approvals(client, run, progress) as approvals:
            if run.status.final:
                return
            async for event in client.stream(run.run_id, after=run.last_event_id):
                if isinstance(event.data, Step):
                    await approvals.notice(event.data)
                progress.show(event.data)


def _report(run: Run, as_json: bool) -> None:
    if run.reason:
        say(run.reason, style="yellow")
    if as_json:
        emit_json(run)
    else:
        emit_answer(run)
    if run.error:
        say(f"Error: {run.error}", style="red")
    say(cost_line(run), style="dim")
    if run.status is not Status.COMPLETED:
        say(f"To go on: {how_to_resume(run)}")


async def finish_picked_up(client: Client, run_ids: list[str]) -> None:
    """A signal leaves them for later, and does not change the command's exit code."""
    with catch_signal() as caught:
        await _until(caught, _finish_each(client, run_ids))


async def _finish_each(client: Client, run_ids: list[str]) -> None:
    """Work on each until it ends or waits: for a person, that could take days."""
    for run_id in run_ids:
        with suppress(NotFound):
            run = await client.get(run_id, steps=False)
            if run.status is Status.RUNNING:
                say(f"Finishing run {run_id}. Ctrl-C leaves it for later.", style="dim")
                async for event in client.stream(run_id, after=run.last_event_id):
                    if isinstance(event.data, StatusChange) and event.data.status is Status.WAITING:
                        break
                run = await client.get(run_id, steps=False)
            say(f"Run {run_id}: {run.status}. To read it: perdure show {run_id}")


async def _until(caught: "asyncio.Future[signal.Signals]", work: Awaitable[None]) -> None:
    task = asyncio.ensure_future(work)
    caught.add_done_callback(lambda _: task.cancel())
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
