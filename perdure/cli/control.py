"""Commands that act on a run from outside."""

import getpass
from contextlib import suppress
from typing import Annotated, Any

import typer

from perdure.cli.command import RunId, argument, command, option
from perdure.cli.flags import JSON, read_json, text_argument
from perdure.cli.output import say
from perdure.cli.session import connect, warn_if_no_worker

app = typer.Typer()

StepNumber = Annotated[int, argument("STEP", "The step that waits.")]
By = Annotated[str | None, option("NAME", "Who decides. By default, your user name.")]


@command(app, "perdure approve k3x9 2", "perdure approve k3x9 2 --tool-args '{\"amount\": 40}'")
async def approve(
    id: RunId,
    step: StepNumber,
    tool_args: Annotated[
        str | None, option(JSON, "Run the tool with these arguments instead.")
    ] = None,
    by: By = None,
) -> None:
    """Let a waiting step run."""
    edited = None if tool_args is None else read_json("--tool-args", tool_args)
    await _decide(id, step, by, approved=True, tool_args=edited)


@command(app, 'perdure deny k3x9 2 --reason "Over the limit for this customer"')
async def deny(
    id: RunId,
    step: StepNumber,
    reason: Annotated[str | None, option("TEXT", "What the model is told.")] = None,
    by: By = None,
) -> None:
    """Refuse a waiting step. The run goes on without it."""
    await _decide(id, step, by, approved=False, reason=reason)


@command(app, 'perdure tell k3x9 "Leave out anything before 2020"')
async def tell(
    id: RunId, text: Annotated[str, text_argument("TEXT", "What to say, or - for stdin.")]
) -> None:
    """Steer a live run. The model's next turn reads it."""
    async with connect(read_only=True) as client:
        await client.tell(id, text)
        say(f"Run {id} will read that at its next turn.")
        await warn_if_no_worker(client, id)


@command(app, "perdure cancel k3x9")
async def cancel(id: RunId) -> None:
    """Stop a run. It keeps its steps and can be resumed."""
    async with connect() as client:
        await client.cancel(id)
        say(f"Run {id} is cancelled. To go on: perdure resume {id}")


@command(app, "perdure delete k3x9")
async def delete(ids: Annotated[list[str], argument("ID", "The runs' ids.")]) -> None:
    """Remove runs for good.

    Their steps, sources, memory and Temporal history go too. Their forks stay.
    """
    async with connect() as client:
        for run_id in ids:  # If one id is wrong, nothing is deleted.
            await client.get(run_id, steps=False)
        for run_id in dict.fromkeys(ids):
            await client.delete(run_id)
            say(f"Deleted run {run_id}.")


def user_name() -> str | None:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return None


async def _decide(run_id: str, number: int, by: str | None, **decision: Any) -> None:
    from perdure.contracts import Approval

    approval = Approval.parse(decision | {"by": by or user_name()})
    async with connect() as client:
        step = await client.decide(run_id, number, approval)
        verb = "Approved" if approval.approved else "Denied"
        say(f"{verb} step {number} of run {run_id} ({step.tool_name}).")
        await warn_if_no_worker(client, run_id)
