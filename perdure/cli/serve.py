"""Commands that stay up until they are told to stop: a worker, the API, or both."""

import gc
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.cli.command import command, option
from perdure.cli.output import say
from perdure.cli.session import (
    STOPPING_WORKER,
    connect,
    connect_to_work,
    load_settings,
    say_picked_up,
)

if TYPE_CHECKING:
    from perdure.client import Client
    from perdure.runtime.metrics import WorkerMetrics

app = typer.Typer()

Host = Annotated[str, option("HOST", "Beyond loopback, PERDURE_API_TOKEN is required.")]
Port = Annotated[int | None, option("N", "By default, PERDURE_PORT.", min=1, max=65535)]

# A step makes a few short-lived objects for each open stream. At Python's own threshold, some
# hundreds of streams set off full collections, and every reader waits for those.
_GC_THRESHOLD = 20_000


@command(app, "perdure up", "perdure up --port 8080")
async def up(host: Host = "127.0.0.1", port: Port = None) -> None:
    """Start the servers, a worker, the API and the page.

    Ctrl-C or SIGTERM lets the calls in flight finish, and a second one exits at once. Open runs go
    on at the next start.
    """
    from perdure.api.server import check_address
    from perdure.runtime.metrics import WorkerMetrics

    settings, metrics = load_settings(logging.INFO), WorkerMetrics()
    check_address(settings, host, port := port or settings.port)
    # The worker starts before the API, so that `/healthz` means ready.
    async with connect_to_work(settings, worker=False) as client, _worker(client, metrics):
        await _serve_api(client, host, port, metrics)


@command(app, "PERDURE_TOOLS=./tools perdure worker")
async def worker() -> None:
    """Work on runs. Start as many as you like.

    Ctrl-C or SIGTERM lets the calls in flight finish, and a second one exits at once.
    """
    from perdure.runtime.metrics import WorkerMetrics

    settings = load_settings(logging.INFO)
    metrics = WorkerMetrics() if settings.metrics_port else None
    async with connect_to_work(settings, worker=False) as client, AsyncExitStack() as held:
        await held.enter_async_context(_worker(client, metrics))
        if metrics and settings.metrics_port:
            from perdure.api.server import serve_metrics

            await held.enter_async_context(serve_metrics(client, settings.metrics_port, metrics))
        await _until_signalled(client)


@command(app, "PERDURE_API_TOKEN=$TOKEN perdure api --host 0.0.0.0")
async def api(host: Host = "127.0.0.1", port: Port = None) -> None:
    """Serve the API and the page, with no worker."""
    from perdure.api.server import check_address

    settings = load_settings(logging.INFO)
    check_address(settings, host, port := port or settings.port)
    async with connect(settings) as client:
        await _serve_api(client, host, port, None)


@asynccontextmanager
async def _worker(client: "Client", metrics: "WorkerMetrics | None") -> AsyncIterator[None]:
    from perdure.store.workers import Workers
    from perdure.worker import serve

    queue = client.settings.task_queue
    workers = Workers(client.database, queue)
    left = [] if await workers.live() else await workers.running()
    runtime = metrics.runtime if metrics else None
    async with serve(client.settings, client.stack, runtime=runtime) as profile:
        model = f" and the model {profile.model}" if profile.model else ""
        say(f"A worker is ready on task queue {queue!r}, with {len(profile.tools)} tools{model}.")
        if not profile.has_model:
            say("With no model it serves only research. Set OPENAI_API_KEY or OPENAI_BASE_URL.")
        if profile.model_problem:
            say(profile.model_problem, style="yellow")
        say_picked_up(left)
        yield
        say(STOPPING_WORKER)


async def _serve_api(
    client: "Client", host: str, port: int, metrics: "WorkerMetrics | None"
) -> None:
    from perdure.api.server import serve_api

    gc.set_threshold(_GC_THRESHOLD)
    name = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    async with serve_api(client, host, port, metrics):
        address = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        say(f"The page and the API are at http://{address}", style="bold")
        await _until_signalled(client)


async def _until_signalled(client: "Client") -> None:
    from perdure.cli.signals import catch_signal

    if url := client.stack.temporal_ui_url:
        say(f"Temporal's web UI is at {url}")
    with catch_signal() as caught:
        await caught
