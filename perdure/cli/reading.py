"""Commands that read. Unless they follow a run, they start neither Temporal nor a worker."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from perdure.cli import flags
from perdure.cli.command import Exit, command
from perdure.cli.flags import option
from perdure.cli.output import emit, emit_json, say
from perdure.errors import Invalid

app = typer.Typer()

StatusName = Literal[
    "running", "waiting", "completed", "max_iter", "over_budget", "cancelled", "failed"
]


@command(app, "perdure list --status waiting", "perdure list -q batteries --json", name="list")
async def list_runs(
    status: Annotated[
        StatusName | None, option("STATUS", "Only those that are `waiting`, `failed` and so on.")
    ] = None,
    kind: Annotated[flags.KindName | None, option("KIND", "Only `agent` or `research`.")] = None,
    query: Annotated[
        str | None, option("TEXT", "Text to find in the goal, or an id.", "--query", "-q")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="How many.")] = 20,
    cursor: Annotated[str | None, option("TEXT", "Go on from an earlier page.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List runs, newest first."""
    from perdure.cli import views
    from perdure.cli.session import mention_missing_worker, reader
    from perdure.contracts import Kind, Status

    async with reader() as client:
        page = await client.list(
            limit=limit,
            cursor=cursor,
            status=Status(status) if status else None,
            kind=Kind(kind) if kind else None,
            q=query,
        )
        (emit_json if as_json else views.runs)(page)
        if running := [run for run in page.runs if run.status is Status.RUNNING]:
            await mention_missing_worker(client, running[0].run_id)


@command(app, "perdure show k3x9", "perdure show k3x9 --follow", "perdure show k3x9 --step 3")
async def show(
    id: flags.RunId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Stay until it ends. Ctrl-C does not cancel it.")
    ] = False,
    step: Annotated[
        int | None, option("N", "One step in full, with the exact prompt that led to it.")
    ] = None,
    as_json: flags.AsJson = False,
) -> int:
    """Show a run: its steps and its answer."""
    from perdure.cli import views
    from perdure.cli.session import load_settings, mention_missing_worker, reader, working

    if follow and step is not None:
        raise Invalid("--follow is for a whole run and --step for one step. Give only one.")
    async with reader() as client:
        if step is not None:
            found, prompt = await client.step(id, step), await client.prompt(id, step)
            views.step(found, prompt, as_json=as_json)
            return Exit.OK
        run = await client.get(id, steps=not follow)
        if not follow:
            (emit_json if as_json else views.run)(run)
            if run.status == "running":
                await mention_missing_worker(client, id)
            return Exit.OK

        from perdure.cli.attending import attend

        # An ended run needs no worker, and on your own servers a watcher never brings one.
        async with reader() if run.status.final else working(load_settings(), standby=None) as live:
            return await attend(live, lambda: live.get(id), as_json=as_json, owner=False)


@command(app, "perdure export k3x9 > report.md", "perdure export k3x9 -o report.html")
async def export(
    id: flags.RunId,
    format: Annotated[
        Literal["markdown", "json", "html"] | None,
        option("FORMAT", "`markdown`, `json` or `html`. By default, as the file's name ends."),
    ] = None,
    output: Annotated[
        Path | None, option("FILE", "Write here instead of to stdout.", "--output", "-o")
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Save a run as Markdown, JSON or one HTML file."""
    from perdure.cli.session import reader

    suffix = output.suffix.lower() if output else ""
    if as_json or (not format and suffix == ".json"):
        format = "json"
    async with reader() as client:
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
    days: Annotated[int, typer.Option(metavar="N", help="How far back to look.")] = 30,
    as_json: flags.AsJson = False,
) -> None:
    """Show spend, tool failures and what reflection adds."""
    from perdure.cli import views
    from perdure.cli.session import reader

    async with reader() as client:
        (emit_json if as_json else views.stats)(await client.stats(days=days))


@command(app, "perdure tools", "PERDURE_TOOLS=./tools perdure tools --json")
async def tools(as_json: flags.AsJson = False) -> None:
    """List the tools that runs can use.

    They are those of the worker that is up, or else those that a worker would find.
    """
    from contextlib import redirect_stdout

    from perdure.cli import views
    from perdure.cli.output import STDERR
    from perdure.cli.session import reader

    async with reader() as client:
        if profile := await client.profile():
            found = profile.tools
        else:
            from perdure.tools.discovery import open_toolbox

            with redirect_stdout(STDERR):
                async with open_toolbox(client.settings, client.database) as toolbox:
                    found = [tool.info for tool in toolbox.values()]
    if as_json:
        emit_json({"tools": found})
    else:
        views.tools(found)
