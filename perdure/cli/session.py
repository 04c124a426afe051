"""A command's `Client`, and what the command says about who works on runs."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from importlib import import_module

from perdure.cli.output import STDERR, say
from perdure.client import Client
from perdure.local.stack import is_running
from perdure.runtime.logs import log_to
from perdure.settings import Settings


class _Saying(logging.Handler):
    """Prints above a live display, where a plain handler would print through it."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


def load_settings(log_level: int = logging.WARNING) -> Settings:
    settings = Settings.load()
    log_to(_Saying(), settings, log_level)
    return settings


def reader() -> Client:
    """For what Postgres alone can answer."""
    return Client(load_settings(), read_only=True)


def controller() -> Client:
    """For acting on runs without working on them."""
    return Client(load_settings(), worker=False)


@asynccontextmanager
async def working(settings: Settings, *, standby: bool | None = True) -> AsyncIterator[Client]:
    """For a process that may run a worker, whose slow imports overlap the servers' start."""
    async with AsyncExitStack() as held:
        held.enter_context(redirect_stdout(STDERR))  # What a tool prints is no part of the answer.
        imports = None
        if not is_running(settings):
            imports = asyncio.get_running_loop().run_in_executor(None, _import_worker, settings)
        client = await held.enter_async_context(Client(settings, worker=standby))
        if imports:
            await imports  # Two threads that import one package may each see half of it.
        yield client


async def mention_missing_worker(client: Client, run_id: str) -> None:
    if await client.profile() is None:
        say(
            "No worker is up. For the run to go on, start "
            f"`perdure {worker_command(client)}` or run: perdure resume {run_id}",
            style="yellow",
        )


def mention_stopping_worker() -> None:
    say("Stopping once the calls in flight have finished. Signal again to exit at once.")


def worker_command(client: Client) -> str:
    return "up" if client.stack.embedded else "worker"


def _import_worker(settings: Settings) -> None:
    import_module("perdure.worker")
    if settings.has_model:
        import_module("perdure.activities.model.server")
