"""Checking recorded runs against today's workflow code."""

from typing import TYPE_CHECKING, Annotated

import typer

from perdure.cli import flags
from perdure.cli.command import Exit, command
from perdure.cli.output import STDOUT, emit, emit_json, print_lines, progress_bar
from perdure.errors import Invalid, NotFound

if TYPE_CHECKING:
    from perdure.client import Client

app = typer.Typer()

_AT_ONCE = 8


@command(app, "perdure replay k3x9", "perdure replay --all")
async def replay(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="The run's id.")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Check every run, as before a deploy.")
    ] = False,
    as_json: flags.AsJson = False,
) -> int:
    """Check a run's history against today's code.

    No model or tool is called. The exit code is 1 if the code would now decide otherwise.
    """
    from perdure.cli.session import controller

    if every == (id is not None):
        raise Invalid("Give either a run's id or --all.")
    async with controller() as client:
        matches = await (_all(client, as_json) if id is None else _one(client, id, as_json))
    return Exit.OK if matches else Exit.FAILED


async def _one(client: "Client", run_id: str, as_json: bool) -> bool:
    from perdure.cli.describing import step_lines

    result = await client.replay(run_id)
    if as_json:
        emit_json(result)
        return result.matches
    for step in (await client.get(run_id)).steps:
        print_lines(STDOUT, step_lines(step))
    verdict, style = ("matches", "green") if result.matches else ("does not match", "red")
    emit(f"Run {run_id} {verdict}. {result.detail}", style=style)
    return result.matches


async def _all(client: "Client", as_json: bool) -> bool:
    import asyncio

    run_ids = await _every_id(client)
    queue, departures, missing = iter(run_ids), dict[str, str](), list[str]()

    async def work() -> None:
        for run_id in queue:
            try:
                if not (result := await client.replay(run_id)).matches:
                    departures[run_id] = result.detail
            except NotFound:
                missing.append(run_id)
            bar.advance(task)

    with progress_bar() as bar:
        task = bar.add_task("Replaying", total=len(run_ids))
        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    checked = len(run_ids) - len(missing)
    if as_json:
        summary = {"matches": not departures, "checked": checked}
        emit_json(summary | {"departures": departures, "without_history": missing})
        return not departures
    for run_id, detail in departures.items():
        emit(f"Run {run_id} does not match. {detail}", style="red")
    skipped = f" Temporal no longer has the history of {len(missing):,} more." if missing else ""
    emit(f"{checked - len(departures):,} of {checked:,} runs match today's code.{skipped}")
    return not departures


async def _every_id(client: "Client") -> list[str]:
    run_ids, cursor = list[str](), None
    while True:
        page = await client.list(limit=500, cursor=cursor)
        run_ids += [run.run_id for run in page.runs]
        if not (cursor := page.next):
            return run_ids
