"""A command's `Client`, and what the command says about who works on runs."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, redirect_stdout
from importlib import import_module
from typing import TYPE_CHECKING

from perdure.cli.output import STDERR, say
from perdure.text import preview

if TYPE_CHECKING:
    from perdure import Client, Settings

STOPPING_WORKER = "Stopping once the calls in flight have finished. Signal again to exit at once."


class _LogHandler(logging.Handler):
    """Prints above a live display, where a plain handler would print through it."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


def load_settings(log_level: int = logging.WARNING) -> Settings:
    from perdure.runtime.logs import log_to
    from perdure.settings import Settings

    settings = Settings.load()
    log_to(_LogHandler(), settings, log_level)
    return settings


@asynccontextmanager
async def connect(
    settings: Settings | None = None, *, worker: bool | None = False, read_only: bool = False
) -> AsyncIterator[Client]:
    """An open client. A first signal cannot interrupt its closing, which stops the servers."""
    from asyncio import CancelledError

    from perdure.cli.signals import catch_signal
    from perdure.client import Client

    client = Client(settings or load_settings(), worker=worker, read_only=read_only)
    with ExitStack() as closing:
        async with client:
            try:
                yield client
            finally:
                caught = closing.enter_context(catch_signal())
    if caught.done():
        raise CancelledError


@asynccontextmanager
async def connect_to_work(settings: Settings, *, worker: bool | None) -> AsyncIterator[Client]:
    """For a process that may run a worker, whose slow imports overlap the servers' start."""
    import asyncio

    from perdure.local.stack import is_running

    def import_worker() -> None:
        import_module("perdure.worker")
        if settings.has_model:
            import_module("perdure.activities.model.server")

    import_module("perdure.client")  # Two threads that import one package may each see half of it.
    loop = asyncio.get_running_loop()
    importing = None if is_running(settings) else loop.run_in_executor(None, import_worker)
    with redirect_stdout(STDERR):  # What a tool prints is no part of the answer.
        async with connect(settings, worker=worker) as client:
            if importing:
                await importing
            yield client


async def warn_if_no_worker(client: Client, run_id: str | None = None) -> None:
    if await client.profile() is None:
        start = f"`perdure {'up' if client.stack.embedded else 'worker'}`"
        if run_id:
            advice = f". For the run to go on, start {start} or run: perdure resume {run_id}"
        else:
            advice = f", so nothing runs until you start {start}."
        say(f"No worker is up{advice}", style="yellow")


def say_picked_up(run_ids: list[str]) -> None:
    if run_ids:
        names = preview(", ".join(run_ids), 300)
        say(f"Picked up what was left with no worker: {names}", style="yellow")
