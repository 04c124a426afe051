"""A throwaway deployment of real processes, any of which can be killed or replaced."""

import asyncio
import os
import shutil
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from enum import StrEnum
from pathlib import Path
from tempfile import NamedTemporaryFile, mkdtemp

import httpx2

from perdure import Client, Settings
from perdure.errors import Unavailable
from perdure.local.drill.services import Services
from perdure.local.ports import HOST, free_port
from perdure.store.workers import Workers
from perdure.testing.client import scripted_settings

TOOLS = Path(__file__).parent / "tools"
TIMEOUT = 120  # Seconds without a sign of life, after which a process or a run is given up.
_POLL = 0.1
_STARTS = 5
_OVERLAP = 2  # Seconds for which a worker's replacement runs beside it.
_USER_VARIABLES = ("PERDURE_", "OPENAI_", "TAVILY_", "TEMPORAL_")
_DRILL_SETTINGS = ("home", "cache", "port", "temporal_port", "tools", "embedding_model")


class Victim(StrEnum):
    WORKER = "worker"
    API = "api"
    POSTGRES = "postgres"
    TEMPORAL = "temporal"


class Cluster:
    """An API process and workers on embedded servers. They know only the drill's settings."""

    def __init__(self, services: Services) -> None:
        self._settings = settings = scripted_settings(
            services.model,
            services.site,
            home=mkdtemp(prefix="perdure-drill-"),
            port=free_port(),
            temporal_port=free_port(),
            tools=TOOLS,
        )
        self._environment = (
            {k: v for k, v in os.environ.items() if not k.upper().startswith(_USER_VARIABLES)}
            | {Settings.variable(name): str(getattr(settings, name)) for name in _DRILL_SETTINGS}
            | {"no_proxy": HOST, "NO_PROXY": HOST, **services.model.env, **services.site.env}
        )
        self.http = httpx2.AsyncClient(
            base_url=f"http://{HOST}:{settings.port}",
            trust_env=False,
            timeout=TIMEOUT,
            limits=httpx2.Limits(max_connections=None),
        )
        self.processes: dict[Victim, list[Process]] = defaultdict(list)
        """The workers and the API. The oldest comes first, and is the next to be killed."""
        self._started: list[Process] = []
        self._program, self._log = "perdure", settings.home / "processes.log"
        self._known_workers: set[str] = set()
        # One at a time, or a start could take another's new worker for its own.
        self._starting = {part: asyncio.Lock() for part in Victim}

    @asynccontextmanager
    async def running(self, *, workers: int) -> AsyncIterator["Cluster"]:
        self._cleanup = await self._spawn("perdure.local.drill.cleanup", stdin=PIPE)
        try:
            async with Client(self._settings, worker=False) as self.client, self.http:
                self.stack = self.client.stack
                async with task_group() as group:
                    for part in [Victim.API, *[Victim.WORKER] * workers]:
                        group.create_task(self.start(part))
                yield self
        finally:
            await self._cleanup.communicate(b"")
            await asyncio.gather(*(process.wait() for process in self._started))

    def kill(self, victim: Victim) -> int:
        """Send SIGKILL, and give the process's id. Follow it with `start`."""
        pid = self.stack.pids().get(victim)
        if victim in self.processes:
            process = self.processes[victim].pop(0)
            pid = process.pid if process.returncode is None else None
        if pid is None:
            raise self._failure(f"The {victim} process died before it was killed.")
        os.kill(pid, signal.SIGKILL)
        return pid

    async def start(self, part: Victim, killed: int | None = None) -> None:
        """Start a process, as a supervisor would, and wait until it serves."""
        try:
            async with asyncio.timeout(TIMEOUT):
                if part in (Victim.WORKER, Victim.API):
                    async with self._starting[part]:
                        self.processes[part].append(await self._start_command(part))
                else:  # Perdure's own processes start an embedded server again.
                    pids = self.stack.pids
                    while pids().get(part) in (killed, None) or not await self._is_healthy():  # noqa: ASYNC110
                        await asyncio.sleep(_POLL)
        except TimeoutError:
            raise self._failure(f"The {part} process was not up after {TIMEOUT} s.") from None

    async def deploy(self) -> None:
        """Replace the workers, one at a time, with ones whose workflow code has changed."""
        self._program = "perdure.local.drill.changed_code"
        old, workers = set(self._started), self.processes[Victim.WORKER]
        while old.intersection(workers):
            await self.start(Victim.WORKER)
            await asyncio.sleep(_OVERLAP)
            workers.pop(0).terminate()

    async def count_reset_runs(self) -> int:
        """A reset terminates a run's execution in Temporal, and nothing else here does."""
        temporal = (await self.client.workflows()).temporal
        return len({e.id async for e in temporal.list_workflows("ExecutionStatus = 'Terminated'")})

    def keep_log(self) -> str:
        """A copy of what the processes wrote, which outlives the drill."""
        with NamedTemporaryFile(prefix="perdure-drill-", suffix=".log", delete=False) as copy:
            return shutil.copyfile(self._log, copy.name)

    async def _start_command(self, part: Victim) -> Process:
        is_ready = self._has_new_worker if part is Victim.WORKER else self._is_healthy
        for _ in range(_STARTS):  # It gives up if a server is killed just as it first connects.
            self._started.append(process := await self._spawn(self._program, part, stdin=DEVNULL))
            assert self._cleanup.stdin
            self._cleanup.stdin.write(b"%d\n" % process.pid)
            while process.returncode is None:
                if await is_ready():
                    return process
                await asyncio.sleep(_POLL)
        raise self._failure(f"`perdure {part}` failed to start {_STARTS} times.")

    async def _spawn(self, *arguments: str, stdin: int) -> Process:
        with self._log.open("ab") as log:
            return await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", *arguments),
                env=self._environment,
                cwd=self._settings.home,  # So that it finds no `.env`.
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Out of reach of Ctrl-C.
            )

    async def _has_new_worker(self) -> bool:
        with suppress(Unavailable):
            live = await Workers(self.client.database, self._settings.task_queue).live()
            for name in live.keys() - self._known_workers:
                self._known_workers.add(name)
                return True
        return False

    async def _is_healthy(self) -> bool:
        with suppress(httpx2.TransportError):
            return (await self.http.get("/healthz")).is_success
        return False

    def _failure(self, what: str) -> Unavailable:
        return Unavailable(f"{what} See {self.keep_log()}.")


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that raises its first failure as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
