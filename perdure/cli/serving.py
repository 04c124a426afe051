"""Commands that stay up until they are told to stop."""

from typing import Annotated

import typer

from perdure.cli.command import command

app = typer.Typer()

Host = Annotated[
    str, typer.Option(metavar="HOST", help="Beyond loopback, PERDURE_API_TOKEN is required.")
]
Port = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=65535, help="By default, PERDURE_PORT.")
]


@command(app, "perdure up", "perdure up --port 8080")
async def up(host: Host = "127.0.0.1", port: Port = None) -> None:
    """Start the servers, a worker, the API and the page.

    Ctrl-C or SIGTERM lets the calls in flight finish, and a second one exits at once. Open runs go
    on at the next start.
    """
    from perdure.cli.services import serve_until_stopped

    await serve_until_stopped(worker=True, host=host, port=port)


@command(app, "PERDURE_TOOLS=./tools perdure worker")
async def worker() -> None:
    """Work on runs. Start as many as you like.

    Ctrl-C or SIGTERM lets the calls in flight finish, and a second one exits at once.
    """
    from perdure.cli.services import serve_until_stopped

    await serve_until_stopped(worker=True)


@command(app, "PERDURE_API_TOKEN=$TOKEN perdure api --host 0.0.0.0")
async def api(host: Host = "127.0.0.1", port: Port = None) -> None:
    """Serve the API and the page, with no worker."""
    from perdure.cli.services import serve_until_stopped

    await serve_until_stopped(worker=False, host=host, port=port)
