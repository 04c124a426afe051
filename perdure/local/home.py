"""The servers of one home, and the commands that share them.

Each command in the stack holds a shared lock on `members`. Joining, leaving and counting heads
take turns at `door`, so nobody joins a stack that the last to leave is stopping.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from perdure.errors import Conflict, Misconfigured, PerdureError
from perdure.local.locks import is_locked, locked
from perdure.local.postgres import Postgres
from perdure.local.server import Server
from perdure.local.temporal import Temporal
from perdure.settings import Settings

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 10


class Home:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.home / "servers"
        self.postgres = Postgres(settings, self.folder)
        self.temporal = Temporal(settings, self.folder)
        self.servers: tuple[Server, ...] = (self.postgres, self.temporal)
        self._members = self.folder / "members"

    @property
    def has_members(self) -> bool:
        return is_locked(self._members)

    @asynccontextmanager
    async def join(self, servers: Sequence[Server]) -> AsyncIterator[None]:
        """Start or adopt these servers, keep them alive, and stop all if we are the last out."""
        async with AsyncExitStack() as leaving:
            async with self._door():
                if not self.has_members:
                    for server in self.servers:
                        if not server.pid:
                            server.forget_port()
                leaving.push_async_callback(self._stop_if_last)
                await leaving.enter_async_context(locked(self._members, shared=True))
            await _side_by_side(server.start() for server in servers)
            for server in servers:
                leaving.push_async_callback(_cancel, asyncio.create_task(_keep_alive(server)))
            yield

    @asynccontextmanager
    async def at_rest(self) -> AsyncIterator[None]:
        """Keep the servers stopped, and other commands waiting, while the files are in use."""
        async with self._door():
            if self.has_members:
                raise Conflict(
                    f"The servers of {self.folder.parent} are running. "
                    "Stop `perdure up` and any other command that uses this home, then try again."
                )
            await self._stop()  # A crash may have left them running.
            yield

    @asynccontextmanager
    async def _door(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Root could go on, and would leave files that the owner can no longer open.
                if self.folder.stat().st_uid != os.geteuid():
                    raise PermissionError(0, "it belongs to another user")
                await stack.enter_async_context(locked(self.folder / "door"))
            except OSError as error:
                raise Misconfigured(
                    f"Cannot keep data in {self.folder} ({error.strerror}). "
                    "Set PERDURE_HOME to a folder of your own."
                ) from None
            yield

    async def _stop_if_last(self) -> None:
        async with self._door():
            if not self.has_members:
                await self._stop()

    async def _stop(self) -> None:
        await _side_by_side(server.stop() for server in self.servers)


async def _keep_alive(server: Server) -> None:
    pause = _WATCH_SECONDS
    while True:
        await asyncio.sleep(pause)
        try:
            server.trim_log()
            if not server.pid:
                log.warning("The embedded %s has died. Starting it again.", server.name.title())
                await server.start()
            pause = _WATCH_SECONDS
        except (PerdureError, OSError) as error:
            log.warning("%s", error)
            pause = min(pause * 2, _LONGEST_RETRY_SECONDS)


async def _side_by_side(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Like a task group, but raises the first failure as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.wait([task])
