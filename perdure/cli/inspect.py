"""Commands that read runs. They start no worker, except to follow a live run."""

from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from perdure.cli import render
from perdure.cli.command import AsJson, Cursor, Exit, Limit, RunId, argument, command, option
from perdure.cli.output import STDERR, STDOUT, emit, emit_json, print_lines, progress_bar, say
from perdure.cli.session import connect, connect_to_work, warn_if_no_worker
from perdure.errors import Invalid, NotFound

if TYPE_CHECKING:
    from perdure import Client
    from perdure.contracts import Replay, ToolInfo

app = typer.Typer()

KindName = Literal["agent", "research"]
StatusName = Literal[
    "running", "waiting", "completed", "max_iter", "over_budget", "cancelled", "failed"
]
_REPLAYS_AT_ONCE = 8


@command(app, "perdure list --status waiting", "perdure list -q batteries --json", name="list")
async def list_runs(
    status: Annotated[
        StatusName | None, option("STATUS", "Only those that are `waiting`, `failed` and so on.")
    ] = None,
    kind: Annotated[KindName | None, option("KIND", "Only `agent` or `research`.")] = None,
    query: Annotated[
        str | None, option("TEXT", "Text to find in the goal, or an id.", "--query", "-q")
    ] = None,
    limit: Limit = 20,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from perdure.contracts import Kind, Status

    async with connect(read_only=True) as client:
        page = await client.list(
            limit=limit,
            cursor=cursor,
            status=Status(status) if status else None,
            kind=Kind(kind) if kind else None,
            q=query,
        )
        (emit_json if as_json else render.runs)(page)
        if running := [run for run in page.runs if run.status is Status.RUNNING]:
            await warn_if_no_worker(client, running[0].run_id)


@command(app, "perdure show k3x9", "perdure show k3x9 --follow", "perdure show k3x9 --step 3")
async def show(
    id: RunId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Stay until it ends. Ctrl-C does not cancel it.")
    ] = False,
    step: Annotated[
        int | None, option("N", "One step in full, with the exact prompt that led to it.")
    ] = None,
    as_json: AsJson = False,
) -> int:
    """Show a run: its steps and its answer."""
    if follow and step is not None:
        raise Invalid("--follow is for a whole run and --step for one step. Give only one.")
    async with connect(read_only=True) as client:
        if follow:
            return await _follow(client, id, as_json)
        if step is not None:
            render.step(await client.step(id, step), await client.prompt(id, step), as_json=as_json)
        else:
            (emit_json if as_json else render.run)(run := await client.get(id))
            if run.status == "running":
                await warn_if_no_worker(client, id)
    return Exit.OK


async def _follow(reader: "Client", run_id: str, as_json: bool) -> int:
    from perdure.cli.follow import follow_run

    # An ended run needs no worker, and a live one gets one only on the embedded servers.
    ended = (await reader.get(run_id, steps=False)).status.final
    opening = connect(read_only=True) if ended else connect_to_work(reader.settings, worker=None)
    async with opening as client:
        return await follow_run(
            client, lambda: client.get(run_id), as_json=as_json, cancel_on_interrupt=False
        )


@command(app, "perdure export k3x9 > report.md", "perdure export k3x9 -o report.html")
async def export(
    id: RunId,
    format: Annotated[
        Literal["markdown", "json", "html"] | None,
        option("FORMAT", "`markdown`, `json` or `html`. By default, as the file's name ends."),
    ] = None,
    output: Annotated[
        Path | None, option("FILE", "Write here instead of to stdout.", "--output", "-o")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Save a run as Markdown, JSON or one HTML file."""
    suffix = output.suffix.lower() if output else ""
    if as_json or (not format and suffix == ".json"):
        format = "json"
    async with connect(read_only=True) as client:
        text = await client.export(id, format or ("html" if ".htm" in suffix else "markdown"))
    if output is None:
        emit(text)
        return
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise Invalid(f"Cannot write {output} ({error.strerror}). Choose another path.") from None
    say(f"Wrote {output}")


@command(app, "perdure stats --days 7")
async def stats(
    days: Annotated[int, option("N", "How far back to look.")] = 30, as_json: AsJson = False
) -> None:
    """Show spend, tool failures and what reflection adds."""
    async with connect(read_only=True) as client:
        (emit_json if as_json else render.stats)(await client.stats(days=days))


@command(app, "perdure tools", "PERDURE_TOOLS=./tools perdure tools --json")
async def tools(as_json: AsJson = False) -> None:
    """List the tools that runs can use.

    They are those of the worker that is up, or else those that a worker would find.
    """
    async with connect(read_only=True) as client:
        found = profile.tools if (profile := await client.profile()) else await _local_tools(client)
    if as_json:
        emit_json({"tools": found})
    else:
        render.tools(found)


async def _local_tools(client: "Client") -> list["ToolInfo"]:
    """Those that a worker would find, if it started here and now."""
    from perdure.tools.discovery import open_toolbox

    with redirect_stdout(STDERR):
        async with open_toolbox(client.settings, client.database) as toolbox:
            return [tool.info for tool in toolbox.values()]


@command(app, "perdure replay k3x9", "perdure replay --all")
async def replay(
    id: Annotated[str | None, argument("ID", "The run's id.")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Check every run, as before a deploy.")
    ] = False,
    as_json: AsJson = False,
) -> int:
    """Check a run's history against today's code.

    No model or tool is called. The exit code is 1 if the code would now decide otherwise.
    It also warns if a run in flight needs a tool that is missing here, or that has changed.
    """
    if every == (id is not None):
        raise Invalid("Give either a run's id or --all.")
    async with connect() as client:
        if id is None:
            return await _replay_all(client, as_json)
        ended = (await client.get(id, steps=False)).status.final
        result = await client.replay(id, tools=None if ended else await _local_tools(client))
        if as_json:
            emit_json(result)
        else:
            for step in (await client.get(id)).steps:
                print_lines(STDOUT, render.step_lines(step))
            verdict, style = ("matches", "green") if result.matches else ("does not match", "red")
            if result.matches and result.older_code:
                verdict = "replays from its journal"
            emit(f"Run {id} {verdict}. {result.detail}", style=style)
            for warning in result.warnings:
                emit(f"Warning: {warning}", style="yellow")
    return Exit.OK if result.matches else Exit.FAILED


async def _replay_all(client: "Client", as_json: bool) -> int:
    import asyncio

    pages = [await client.list(limit=500)]
    while cursor := pages[-1].next:
        pages.append(await client.list(limit=500, cursor=cursor))
    runs = [run for page in pages for run in page.runs]
    tools = None if all(run.status.final for run in runs) else await _local_tools(client)
    results, missing = dict[str, "Replay"](), list[str]()

    async def work() -> None:
        for run in queue:
            try:
                results[run.run_id] = await client.replay(run.run_id, tools=tools)
            except NotFound:
                missing.append(run.run_id)

    with progress_bar() as bar:
        queue = iter(bar.track(runs, description="Replaying"))
        await asyncio.gather(*(work() for _ in range(_REPLAYS_AT_ONCE)))
    departures = {id: result.detail for id, result in results.items() if not result.matches}
    warnings = {id: result.warnings for id, result in results.items() if result.warnings}
    older = [id for id, result in results.items() if result.older_code]
    if as_json:
        summary = {"matches": not departures, "checked": len(results), "departures": departures}
        emit_json(summary | {"older_code": older, "warnings": warnings, "without_history": missing})
    else:
        for run_id, detail in departures.items():
            emit(f"Run {run_id} does not match. {detail}", style="red")
        for run_id, lines in warnings.items():
            emit(f"Warning for run {run_id}: {' '.join(lines)}", style="yellow")
        current = len(results) - len(older)
        emit(f"{current - len(departures):,} of {current:,} runs match today's code.")
        if older:
            emit(f"Older code recorded {len(older):,} more, which replay from the journal.")
        if missing:
            emit(f"Temporal no longer has the history of {len(missing):,} more.")
    return Exit.FAILED if departures else Exit.OK
