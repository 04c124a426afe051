"""Commands that act on a run from outside."""

from typing import Annotated, Any

import typer

from perdure.cli import flags
from perdure.cli.command import command
from perdure.cli.flags import option
from perdure.cli.output import say

app = typer.Typer()

StepNumber = Annotated[int, typer.Argument(metavar="STEP", help="The step that waits.")]
By = Annotated[str | None, option("NAME", "Who decides. By default, your user name.")]


@command(app, "perdure approve k3x9 2", "perdure approve k3x9 2 --tool-args '{\"amount\": 40}'")
async def approve(
    ctx: typer.Context,
    id: flags.RunId,
    step: StepNumber,
    tool_args: Annotated[
        str | None, option("JSON|@FILE", "Run the tool with these arguments instead.")
    ] = None,
    by: By = None,
) -> None:
    """Let a waiting step run."""
    await _decide(id, step, ctx.params | {"approved": True})


@command(app, 'perdure deny k3x9 2 --reason "Over the limit for this customer"')
async def deny(
    ctx: typer.Context,
    id: flags.RunId,
    step: StepNumber,
    reason: Annotated[str | None, option("TEXT", "What the model is told.")] = None,
    by: By = None,
) -> None:
    """Refuse a waiting step. The run goes on without it."""
    await _decide(id, step, ctx.params | {"approved": False})


@command(app, 'perdure tell k3x9 "Leave out anything before 2020"')
async def tell(
    id: flags.RunId,
    text: Annotated[
        str,
        typer.Argument(
            metavar="TEXT", help="What to say, or - for stdin.", callback=flags.text_or_stdin
        ),
    ],
) -> None:
    """Steer a live run. The model's next turn reads it."""
    from perdure.cli.session import mention_missing_worker, reader

    async with reader() as client:
        await client.tell(id, text)
        say(f"Run {id} will read that at its next turn.")
        await mention_missing_worker(client, id)


@command(app, "perdure cancel k3x9")
async def cancel(id: flags.RunId) -> None:
    """Stop a run. It keeps its steps and can be resumed."""
    from perdure.cli.session import controller

    async with controller() as client:
        await client.cancel(id)
        say(f"Run {id} is cancelled. To go on: perdure resume {id}")


@command(app, "perdure delete k3x9")
async def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="The runs' ids.")],
) -> None:
    """Remove runs for good.

    Their steps, sources, memory and Temporal history go too. Their forks stay.
    """
    from perdure.cli.session import controller

    async with controller() as client:
        for run_id in ids:  # A slip in one id deletes nothing.
            await client.get(run_id, steps=False)
        for run_id in dict.fromkeys(ids):
            await client.delete(run_id)
            say(f"Deleted run {run_id}.")


async def _decide(run_id: str, number: int, given: dict[str, Any]) -> None:
    from perdure.cli.approving import who
    from perdure.cli.session import controller, mention_missing_worker
    from perdure.contracts import Approval

    approval = Approval.parse({"by": who()} | flags.fields_of(Approval, given))
    async with controller() as client:
        step = await client.decide(run_id, number, approval)
        verb = "Approved" if approval.approved else "Denied"
        say(f"{verb} step {number} of run {run_id} ({step.tool_name}).")
        await mention_missing_worker(client, run_id)
