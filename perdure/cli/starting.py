"""Commands that set a run going."""

import typer

from perdure.cli.command import command

app = typer.Typer()


@command(app, 'perdure run "What is the cheapest book in stock?"')
async def run(goal: str) -> int:
    """Run an agent and print its answer."""
    from perdure.cli.output import emit
    from perdure.client import Client

    async with Client(worker=True) as client:
        ended = await client.run(goal)
    emit(ended.final_answer or "")
    return int(ended.status != "completed")
