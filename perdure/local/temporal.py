"""The embedded Temporal: its single-binary server on SQLite, with the web UI."""

import asyncio
import json
import signal
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from perdure.errors import Misconfigured
from perdure.local.ports import HOST, UI_OFFSET, free_port, is_free
from perdure.local.programs import temporal_cli
from perdure.local.server import Server, read_number

_RETENTION = "36500d"
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL")
_DYNAMIC_CONFIG = {
    # By default the server looks for new tasks 20 times a second, which is most of a fast turn.
    "history.transferProcessorMaxPollRPS": 1000,
    "system.enableActivityEagerExecution": True,
    # The dev server turns this on, at the cost of two more reads for each workflow started.
    "system.forceSearchAttributesCacheRefreshOnRead": False,
    # One server gains nothing from partitions, and a task may wait in one that nobody polls.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    # These guard a cluster against one of its tenants. Here the machine is the limit.
    **dict.fromkeys(
        (
            "frontend.namespaceCount",
            "frontend.namespaceRPS",
            "frontend.persistenceMaxQPS",
            "frontend.rps",
            "history.persistenceMaxQPS",
            "history.rps",
            "matching.outstandingTaskAppendsThreshold",
            "matching.persistenceMaxQPS",
            "matching.rps",
        ),
        100_000,
    ),
}


class Temporal(Server):
    name = "temporal"
    # Every write is already on disk, and a graceful stop spends seconds draining for no one.
    stop_signal = signal.SIGKILL

    def choose_port(self) -> int:
        port = self.settings.temporal_port
        for needed, purpose in ((port, "Temporal"), (port + UI_OFFSET, "Temporal's web UI")):
            if not is_free(needed):
                raise Misconfigured(
                    f"Port {needed}, which {purpose} needs, is taken. Stop what listens there, "
                    f"or set PERDURE_TEMPORAL_PORT to a free port such as {free_port()}."
                )
        return port

    async def create(self, data: Path) -> None:
        # No flag sets how long histories are kept, so a first, private start changes it.
        port = free_port()
        await self._serve(data, port)
        await self.wait_until(self.is_ready)
        with self.log.open("ab") as log:
            update = await asyncio.create_subprocess_exec(
                await temporal_cli(self.settings),
                *("operator", "namespace", "update", "--namespace=default"),
                *(f"--retention={_RETENTION}", f"--address={HOST}:{port}"),
                stdout=log,
                stderr=log,
                env={"HOME": str(data)},
            )
        if await update.wait():
            raise self.failure()
        await self.stop()

    async def launch(self, port: int) -> None:
        await self._serve(self.data, port)

    def is_ready(self) -> bool:
        # The port opens before the server is healthy, and its HTTP API tells without a gRPC client.
        try:
            with closing(HTTPConnection(HOST, read_number(self._http_port) or 0, 10)) as api:
                api.request("GET", "/api/v1/namespaces/default")
                return api.getresponse().status == HTTPStatus.OK
        except (OSError, HTTPException):
            return False

    @property
    def _http_port(self) -> Path:
        return self.folder / "temporal.http.port"

    async def _serve(self, data: Path, port: int) -> None:
        http_port = next(p for p in iter(free_port, None) if p not in (port, port + UI_OFFSET))
        self._http_port.write_text(str(http_port))
        await self.spawn(
            # A lazier garbage collector trades some memory for the CPU that limits a turn.
            *("env", f"HOME={data}", "TEMPORAL_VERSION_CHECK_DISABLED=1", "GOGC=300"),
            *(await temporal_cli(self.settings), "server", "start-dev"),
            *(f"--ip={HOST}", f"--port={port}", f"--ui-port={port + UI_OFFSET}"),
            *(f"--http-port={http_port}", "--db-filename=temporal.db"),
            *(f"--sqlite-pragma={pragma}" for pragma in _PRAGMAS),
            *(f"--dynamic-config-value={k}={json.dumps(v)}" for k, v in _DYNAMIC_CONFIG.items()),
            cwd=data,
        )
