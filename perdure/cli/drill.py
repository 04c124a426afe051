"""`perdure drill`: a crash test that anyone can run."""

import logging
from contextlib import AsyncExitStack
from typing import Annotated

import typer

from perdure.cli.command import Exit, command, option
from perdure.cli.output import emit_json, say

app = typer.Typer()

_RUNS, _KILLS = 20, 8


@command(app, "perdure drill", "perdure drill --stay", "perdure drill --runs 500 --kills 100")
async def drill(
    runs: Annotated[
        int | None, option("N", f"Chaos: runs. By default, {_RUNS}.", min=1, max=100_000)
    ] = None,
    kills: Annotated[
        int | None, option("N", f"Chaos: kills. By default, {_KILLS}.", min=0, max=100_000)
    ] = None,
    seed: Annotated[int | None, option("N", "Chaos: chooses the victims and the moments.")] = None,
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
    from perdure.cli.drill_display import DrillDisplay, show_receipt
    from perdure.cli.signals import catch_signal
    from perdure.local.drill.drills import open_drill

    logging.disable(logging.WARNING)  # Outages are expected here.
    if (runs, kills, seed) != (None, None, None):
        runs, kills, seed = runs or _RUNS, _KILLS if kills is None else kills, seed or 0
    display = DrillDisplay(runs)
    async with AsyncExitStack() as held:
        with display.live():
            stage = await held.enter_async_context(open_drill(display, seed=seed))
            if runs is None or kills is None or seed is None:
                display.begin("An agent pays its invoices while everything under it is killed.")
                receipt = await stage.demo()
            else:
                display.begin(f"{runs} runs under {kills} kills, with seed {seed}.")
                receipt = await stage.chaos(runs, kills, seed)
        say("")
        emit_json(receipt) if json else show_receipt(receipt)
        if stay:
            run_id = receipt.breaches[0].run_id if receipt.breaches else "drill-1"
            page, temporal = stage.cluster.http.base_url, stage.cluster.stack.temporal_ui_url
            with catch_signal() as caught:
                say(f"\nThe run:      {page.join(f'/runs/{run_id}')}")
                say(f"In Temporal:  {temporal}/namespaces/default/workflows/{run_id}")
                say("Ctrl-C stops everything and removes it.", style="dim")
                await caught
    return Exit.OK if receipt.promises_kept else Exit.FAILED
