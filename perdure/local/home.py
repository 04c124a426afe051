"""The servers of one home, and the commands that share them.

Each command that uses them holds a shared lock on the file `members`. Joining and leaving happen
under an exclusive lock on the file `door`, so that nobody joins while the servers are stopping.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from perdure.errors import Conflict, Misconfigured
from perdure.local.locks import is_locked, locked
from perdure.local.postgres import Postgres
from perdure.local.server import Server
from perdure.local.temporal import Temporal
from perdure.settings import Settings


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
        async with AsyncExitStack() as on_exit:
            async with self._exclusive():
                if not self.has_members:
                    for server in self.servers:
                        if not server.pid:
                            server.forget_port()
                on_exit.push_async_callback(self._stop_if_last)
                await on_exit.enter_async_context(locked(self._members, shared=True))
            await _run_concurrently(server.start() for server in servers)
            for server in servers:
                on_exit.push_async_callback(_cancel, asyncio.create_task(server.keep_alive()))
            yield

    @asynccontextmanager
    async def at_rest(self) -> AsyncIterator[None]:
        """Keep the servers stopped, and other commands waiting, while the files are in use."""
        async with self._exclusive():
            if self.has_members:
                raise Conflict(
                    f"The servers of {self.folder.parent} are running. "
                    "Stop `perdure up` and any other command that uses this home, then try again."
                )
            await self._stop()  # A crash may have left them running.
            yield

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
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
        if not self._members.exists():
            return  # The home was deleted, and its servers stop by themselves.
        async with self._exclusive():
            if not self.has_members:
                await self._stop()

    async def _stop(self) -> None:
        await _run_concurrently(server.stop() for server in self.servers)


async def _run_concurrently(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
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
