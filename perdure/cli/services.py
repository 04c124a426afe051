"""A worker, the API or both, from their start to a graceful stop."""

import asyncio
import logging
from contextlib import AsyncExitStack

from perdure.cli.output import say
from perdure.cli.process import catch_signal, preload
from perdure.client import Client
from perdure.logs import log_to
from perdure.settings import Settings
from perdure.store.workers import Workers


async def serve_until_stopped(
    *, worker: bool, host: str | None = None, port: int | None = None
) -> None:
    """With a host, serve the API there. The worker is first up, so `/healthz` means ready."""
    settings = Settings.load()
    log_to(logging.StreamHandler(), settings)
    port = port or settings.port
    if host is not None:
        from perdure.api.server import check_address

        check_address(settings, host, port)
    if worker:
        preload("perdure.worker.serving")
    async with AsyncExitStack() as held:
        client = await held.enter_async_context(Client(settings, worker=False))
        if worker:
            await _start_worker(client, held)
        if ui := client.stack.temporal_ui_url:
            say(f"Temporal's web UI is at {ui}")
        with catch_signal() as caught:
            stop = asyncio.Event()
            caught.add_done_callback(lambda _: stop.set())
            if host is None:
                await stop.wait()
            else:
                await _serve_api(client, host, port, stop)
        if worker:
            say("Stopping once the calls in flight have finished. Signal again to exit at once.")


async def _start_worker(client: Client, held: AsyncExitStack) -> None:
    from perdure.worker.serving import serve

    queue = client.settings.task_queue
    workers = Workers(client.database, queue)
    left = [] if await workers.live() else await workers.running()
    profile = await held.enter_async_context(serve(client.settings, client.stack))
    say(f"A worker is ready on task queue {queue!r}, with {len(profile.tools)} tools.")
    if left:
        say(f"Picked up {', '.join(left)}")


async def _serve_api(client: Client, host: str, port: int, stop: asyncio.Event) -> None:
    from perdure.api.server import serve_api

    def announce(*_: object) -> None:
        say(f"Perdure is at http://{host}:{port}", style="bold")

    await serve_api(client, host, port, stop, on_ready=announce)
