"""The command that lets anyone see the promises kept."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.cli.command import Exit, command

if TYPE_CHECKING:
    from perdure.local.drill.cluster import Cluster

app = typer.Typer()

_RUNS, _KILLS = 20, 8


@command(app, "perdure drill", "perdure drill --stay", "perdure drill --runs 500 --kills 100")
async def drill(
    runs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=100_000, help=f"Chaos: runs. By default, {_RUNS}."),
    ] = None,
    kills: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=100_000, help=f"Chaos: kills. By default, {_KILLS}."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Chaos: chooses the victims and the moments.")
    ] = None,
    stay: Annotated[
        bool, typer.Option("--stay", help="Leave the page and Temporal's UI up until Ctrl-C.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the receipt as JSON.")] = False,
) -> int:
    """Kill real processes under a run, and count what was lost or done twice.

    A scripted agent pays invoices while its worker, the API, Postgres and Temporal are killed in
    turn. It needs no key, and touches none of your settings, servers or runs. Any of --runs,
    --kills and --seed makes it a chaos test. It exits 1 if a promise broke.
    """
    import logging

    from perdure.cli.commentary import Commentary, show_receipt
    from perdure.cli.output import emit_json, say
    from perdure.local.drill.drills import open_drill

    logging.disable(logging.WARNING)  # Warnings of outages are no news here.
    if (runs, kills, seed) != (None, None, None):
        runs, kills, seed = runs or _RUNS, _KILLS if kills is None else kills, seed or 0
    commentary = Commentary(runs)
    async with AsyncExitStack() as held:
        with commentary.on_air():
            stage = await held.enter_async_context(open_drill(commentary, seed=seed))
            if runs is None or kills is None or seed is None:
                commentary.begin("An agent pays its invoices while everything under it is killed.")
                receipt = await stage.demo()
            else:
                commentary.begin(f"{runs} runs under {kills} kills, with seed {seed}.")
                receipt = await stage.chaos(runs, kills, seed)
        say("")
        emit_json(receipt) if json else show_receipt(receipt)
        if stay:
            await _stay(
                stage.cluster, receipt.breaches[0].run_id if receipt.breaches else "drill-1"
            )
    return Exit.OK if receipt.promises_kept else Exit.FAILED


async def _stay(cluster: "Cluster", run_id: str) -> None:
    from perdure.cli.output import say
    from perdure.cli.process import catch_signal

    with catch_signal() as caught:
        say(f"\nThe run:      {cluster.http.base_url.join(f'/runs/{run_id}')}")
        say(f"In Temporal:  {cluster.stack.temporal_ui_url}/namespaces/default/workflows/{run_id}")
        say("Ctrl-C stops everything and removes it.", style="dim")
        await caught
