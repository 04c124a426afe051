"""Commands that look after a stack."""

from pathlib import Path
from typing import Annotated

import typer

from perdure.cli import flags
from perdure.cli.command import Exit, command
from perdure.cli.output import emit, emit_json, say

app = typer.Typer()

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="A .tar.gz file.")]
_STYLES = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}


@command(app, "perdure doctor")
async def doctor(as_json: flags.AsJson = False) -> int:
    """Check the setup, and say how to mend it.

    It checks the servers, the model and its key, tool calling, search, the sandbox, tool files and
    the embedding model. That takes two short model calls and one search. The exit code is 1 if a
    check fails.
    """
    from perdure.cli.session import load_settings
    from perdure.local.doctor import examine

    checks = []
    async for check in examine(load_settings()):
        checks.append(check)
        if not as_json:
            emit(f"{check.status:<9}{check.name:<14}{check.detail}", style=_STYLES[check.status])
    if as_json:
        emit_json({"checks": checks})
    return Exit.FAILED if any(check.status == "failed" for check in checks) else Exit.OK


@command(app, "perdure backup home.tar.gz")
async def backup(file: Archive) -> None:
    """Save the embedded servers' data to a new file.

    They must be stopped.
    """
    from perdure.cli.session import load_settings
    from perdure.local import backup

    settings = load_settings()
    await backup.backup(settings, file)
    say(f"Saved {settings.home} to {file}")


@command(app, "PERDURE_HOME=~/restored perdure restore home.tar.gz")
async def restore(file: Archive) -> None:
    """Fill an empty home from a backup."""
    from perdure.cli.session import load_settings
    from perdure.local import backup

    settings = load_settings()
    await backup.restore(settings, file)
    say(f"Restored {file} to {settings.home}")


@command(
    app,
    "perdure temporal workflow list",
    "perdure temporal workflow execute --task-queue perdure --type agent --input '\"Say hello\"'",
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
async def temporal(
    args: Annotated[
        list[str] | None, typer.Argument(metavar="ARGS", help="Passed on, --help included.")
    ] = None,
) -> int:
    """Run Temporal's own command line on this stack.

    The servers stay up meanwhile, and the exit code is Temporal's. On the embedded servers,
    `workflow execute` and `workflow result` bring a worker if there is none.
    """
    from perdure.cli.passthrough import run_temporal

    return await run_temporal(args or [])
