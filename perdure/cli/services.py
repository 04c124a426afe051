"""A worker, the API or both, from their start to a graceful stop."""

import asyncio
import gc
import logging
from contextlib import AsyncExitStack

from perdure.cli.output import say
from perdure.cli.process import catch_signal
from perdure.cli.session import load_settings, mention_stopping_worker, working
from perdure.client import Client
from perdure.runtime.metrics import WorkerMetrics
from perdure.store.workers import Workers
from perdure.text import preview

# A step makes a few short-lived objects for each open stream. At Python's own threshold, some
# hundreds of streams set off full collections, and every reader waits for those.
_OBJECTS_BEFORE_COLLECTING = 20_000


async def serve_until_stopped(
    *, worker: bool, host: str | None = None, port: int | None = None
) -> None:
    """With a host, serve the API there. The worker is first up, so `/healthz` means ready."""
    settings = load_settings(logging.INFO)
    port = port or settings.port
    if host is not None:
        from perdure.api.server import check_address

        check_address(settings, host, port)
    async with AsyncExitStack() as held:
        opening = working(settings, standby=False) if worker else Client(settings, worker=False)
        client = await held.enter_async_context(opening)
        metrics = None
        if worker and (host is not None or settings.metrics_port):
            metrics = WorkerMetrics()
        if worker:
            await _start_worker(client, held, metrics)
        if metrics and host is None and settings.metrics_port:
            from perdure.api.server import serve_metrics

            await held.enter_async_context(serve_metrics(client, settings.metrics_port, metrics))
        if ui := client.stack.temporal_ui_url:
            say(f"Temporal's web UI is at {ui}")
        with catch_signal() as caught:
            stop = asyncio.Event()
            caught.add_done_callback(lambda _: stop.set())
            await (stop.wait() if host is None else _serve_api(client, host, port, stop, metrics))
        if worker:
            mention_stopping_worker()


async def _start_worker(
    client: Client, held: AsyncExitStack, metrics: WorkerMetrics | None
) -> None:
    from perdure.worker import serve

    queue = client.settings.task_queue
    workers = Workers(client.database, queue)
    left = [] if await workers.live() else await workers.running()
    runtime = metrics.runtime if metrics else None
    profile = await held.enter_async_context(serve(client.settings, client.stack, runtime=runtime))
    model = f" and the model {profile.model}" if profile.model else ""
    say(f"A worker is ready on task queue {queue!r}, with {len(profile.tools)} tools{model}.")
    if not profile.has_model:
        say("With no model it serves only research. Set OPENAI_API_KEY or OPENAI_BASE_URL.")
    if profile.model_problem:
        say(profile.model_problem, style="yellow")
    if left:
        say(f"Picked up what was left with no worker: {preview(', '.join(left), 300)}")


async def _serve_api(
    client: Client, host: str, port: int, stop: asyncio.Event, metrics: WorkerMetrics | None
) -> None:
    from perdure.api.server import serve_api

    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    name = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    url = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
    await serve_api(
        client,
        host,
        port,
        stop,
        lambda: say(f"The page and the API are at {url}", style="bold"),
        metrics,
    )
