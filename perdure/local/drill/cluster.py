"""A throwaway deployment of real processes, any of which can be killed."""

import asyncio
import os
import shutil
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from enum import StrEnum
from pathlib import Path
from tempfile import mkdtemp, mkstemp

import httpx2

from perdure.errors import Unavailable
from perdure.local.drill.world import World
from perdure.local.ports import HOST, free_port
from perdure.local.stack import Stack, open_stack
from perdure.settings import Settings
from perdure.store.database import open_database
from perdure.store.workers import Workers
from perdure.testing.client import scripted_settings

TOOLS = Path(__file__).parent / "tools"
PATIENCE = 120  # Seconds without a sign of life, after which a process or a run is given up.
_POLL = 0.1
_STARTS = 5
_THE_USERS = ("PERDURE_", "OPENAI_", "TAVILY_", "TEMPORAL_")
_OURS = ("home", "cache", "port", "temporal_port", "tools", "embedding_model")


class Victim(StrEnum):
    WORKER = "worker"
    API = "api"
    POSTGRES = "postgres"
    TEMPORAL = "temporal"


class Launcher:
    """Starts processes that know only the drill's settings, and that cannot outlive it."""

    def __init__(self, settings: Settings, world: World) -> None:
        self.log = settings.home / "processes.log"
        self._home = settings.home  # Their working folder, so that they find no `.env`.
        self._started: list[Process] = []
        self._environment = (
            {k: v for k, v in os.environ.items() if not k.upper().startswith(_THE_USERS)}
            | {Settings.variable(name): str(getattr(settings, name)) for name in _OURS}
            | {"no_proxy": HOST, "NO_PROXY": HOST, **world.model.env, **world.site.env}
        )

    async def __aenter__(self) -> "Launcher":
        self._janitor = await self._spawn("perdure.local.drill.janitor", stdin=PIPE)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._janitor.communicate(b"")
        await asyncio.gather(*(process.wait() for process in self._started))

    async def start(self, command: str) -> Process:
        process = await self._spawn("perdure", command, stdin=DEVNULL)
        self._started.append(process)
        assert self._janitor.stdin
        self._janitor.stdin.write(b"%d\n" % process.pid)
        return process

    def keep_log(self) -> Path:
        """A copy of what the processes wrote, which outlives the drill."""
        descriptor, name = mkstemp(prefix="perdure-drill-", suffix=".log")
        os.close(descriptor)
        return shutil.copyfile(self.log, Path(name))

    async def _spawn(self, *arguments: str, stdin: int) -> Process:
        with self.log.open("ab") as log:
            return await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", *arguments),
                env=self._environment,
                cwd=self._home,
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Out of reach of Ctrl-C.
            )


class Cluster:
    def __init__(
        self, launcher: Launcher, stack: Stack, enlisted: Workers, http: httpx2.AsyncClient
    ) -> None:
        self.launcher, self.stack, self.http = launcher, stack, http
        self.workers: list[Process] = []
        """The oldest first, which is the next to be killed."""
        self._api: list[Process] = []
        self._enlisted = enlisted
        self._known: set[str] = set()

    def kill(self, victim: Victim) -> int:
        """Send SIGKILL, and give the process's id. Follow it with `revive`."""
        if victim in (Victim.WORKER, Victim.API):
            process = (self.workers if victim is Victim.WORKER else self._api).pop(0)
            pid = process.pid if process.returncode is None else None
        else:
            pid = self.stack.pids().get(victim)
        if pid is None:
            raise self._failure(f"The {victim} process died before it was killed.")
        os.kill(pid, signal.SIGKILL)
        return pid

    async def revive(self, victim: Victim, killed: int | None = None) -> None:
        """Start a process, as a supervisor would, and wait until it serves."""
        try:
            async with asyncio.timeout(PATIENCE):
                if victim is Victim.WORKER:
                    self.workers.append(await self._start(victim, self._has_new_worker))
                elif victim is Victim.API:
                    self._api.append(await self._start(victim, self._is_healthy))
                else:  # Perdure's own processes start an embedded server again.
                    while self.stack.pids().get(victim) in (killed, None):  # noqa: ASYNC110
                        await asyncio.sleep(_POLL)
                    while not await self._is_healthy():  # noqa: ASYNC110
                        await asyncio.sleep(_POLL)
        except TimeoutError:
            raise self._failure(f"The {victim} process was not up after {PATIENCE} s.") from None

    async def _start(self, command: str, is_ready: Callable[[], Awaitable[bool]]) -> Process:
        for _ in range(_STARTS):  # It gives up if a server is killed just as it first connects.
            process = await self.launcher.start(command)
            while process.returncode is None:
                if await is_ready():
                    return process
                await asyncio.sleep(_POLL)
        raise self._failure(f"`perdure {command}` failed to start {_STARTS} times.")

    async def _has_new_worker(self) -> bool:
        with suppress(Unavailable):
            for name, profile in (await self._enlisted.live()).items():
                if profile and name not in self._known:
                    self._known.add(name)
                    return True
        return False

    async def _is_healthy(self) -> bool:
        with suppress(httpx2.TransportError):
            return (await self.http.get("/healthz")).is_success
        return False

    def _failure(self, what: str) -> Unavailable:
        return Unavailable(f"{what} See {self.launcher.keep_log()}.")


@asynccontextmanager
async def open_cluster(world: World, *, workers: int) -> AsyncIterator[Cluster]:
    """Embedded servers in a new home on free ports, an API process, and so many workers."""
    settings = scripted_settings(
        world.model,
        world.site,
        home=mkdtemp(prefix="perdure-drill-"),
        port=free_port(),
        temporal_port=free_port(),
        tools=TOOLS,
    )
    http = httpx2.AsyncClient(
        base_url=f"http://{HOST}:{settings.port}",
        trust_env=False,
        timeout=PATIENCE,
        limits=httpx2.Limits(max_connections=None),
    )
    async with AsyncExitStack() as held:
        launcher = await held.enter_async_context(Launcher(settings, world))
        stack = await held.enter_async_context(open_stack(settings))
        database = await held.enter_async_context(open_database(stack.database_url, size=1))
        await held.enter_async_context(http)
        cluster = Cluster(launcher, stack, Workers(database, settings.task_queue), http)
        async with together() as group:
            for part in [Victim.API, *[Victim.WORKER] * workers]:
                group.create_task(cluster.revive(part))
        yield cluster


@asynccontextmanager
async def together() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that raises its first failure as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
