"""A server process that belongs to a folder, not to the command that started it.

Any command can find it, restart it or stop it. The server itself holds the lock on `<name>.pid`,
so the pid there is believed only while it lives: a reboot or a reused pid misleads nobody.
"""

import asyncio
import os
import shutil
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL, Signals
from tempfile import mkdtemp
from typing import Any, ClassVar

import psutil

from perdure.errors import Unavailable
from perdure.local.locks import POLL, is_locked, locked
from perdure.settings import Settings

LOG_BYTES = 2_000_000
_START_SECONDS = 120
_STOP_SECONDS = 20
# The locked file is the child's stdin. It writes its own pid, as its parent may die at any instant.
_RECORD_PID = ("/bin/sh", "-c", 'echo $$ >&0 && exec "$@"', "sh")


class Server(ABC):
    name: ClassVar[str]
    stop_signal: ClassVar[Signals]

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings = settings
        self.folder = folder
        self.data = folder / self.name
        self.log = folder / f"{self.name}.log"
        self._pid_file = folder / f"{self.name}.pid"
        self._port_file = folder / f"{self.name}.port"

    @abstractmethod
    def choose_port(self) -> int: ...

    @abstractmethod
    async def create(self, data: Path) -> None:
        """Fill an empty folder with what a first start needs."""

    @abstractmethod
    async def launch(self, port: int) -> None: ...

    @abstractmethod
    def is_ready(self) -> bool: ...

    @property
    def is_present(self) -> bool:
        """Whether any process of the server is left, be it only a child of a killed one."""
        return is_locked(self._pid_file, shared=True)

    @property
    def pid(self) -> int | None:
        """The main process, if it is alive."""
        pid = read_number(self._pid_file) if self.is_present else None
        with suppress(psutil.NoSuchProcess):
            if pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return pid
        return None

    @property
    def port(self) -> int | None:
        return read_number(self._port_file)

    async def start(self) -> None:
        """Return once the server answers, whether it was running, dead or never made."""
        async with locked(self.folder / f"{self.name}.lock"):
            if not self.data.exists():
                await self._create_whole()
            if self.pid:
                with suppress(Unavailable):  # It was dying, not starting.
                    await self.wait_until(self.is_ready)
                    return
            await self.stop()
            port = self.port or self.choose_port()
            self._port_file.write_text(str(port))
            await self.launch(port)
            await self.wait_until(self.is_ready)

    async def stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while self.is_present:
            if pid := self.pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, self.stop_signal if time.monotonic() < deadline else SIGKILL)
            else:
                self.clear_remains()
            await asyncio.sleep(POLL)

    def clear_remains(self) -> None:  # noqa: B027
        """End whatever a killed server left behind that still holds its lock."""

    def forget_port(self) -> None:
        self._port_file.unlink(missing_ok=True)

    def trim_log(self) -> None:
        # In place, because the server keeps the file open.
        if self.log.exists() and self.log.stat().st_size > LOG_BYTES:
            shutil.copyfile(self.log, self.log.with_suffix(".log.old"))
            os.truncate(self.log, 0)

    async def spawn(self, *command: str | Path, **options: Any) -> "subprocess.Popen[bytes]":
        """Run a program as this server, out of reach of Ctrl-C and with none of our keys."""
        async with locked(self._pid_file, bequeath=True) as pid_file:
            pid_file.truncate(0)
            with self.log.open("ab") as log:
                process = subprocess.Popen(  # noqa: ASYNC220 (asyncio would kill it at exit)
                    [*_RECORD_PID, *command],
                    stdin=pid_file,
                    stdout=log,
                    stderr=log,
                    env={"PATH": os.defpath},
                    start_new_session=True,
                    umask=0o077,
                    **options,
                )
        threading.Thread(target=process.wait, daemon=True).start()  # Leaves no zombie.
        return process

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not await asyncio.to_thread(condition):
            if not self.is_present or time.monotonic() > deadline:
                raise self.failure()
            await asyncio.sleep(POLL)

    def failure(self) -> Unavailable:
        last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
        return Unavailable(
            f"The embedded {self.name.title()} did not start. Mend what {self.log} reports, "
            f"or set PERDURE_HOME to another folder. The log ends:\n{last_lines}"
        )

    async def _create_whole(self) -> None:
        """Build the data aside and rename it, so that a kill never leaves half of it."""
        await self.stop()  # An interrupted first start may still be writing.
        for abandoned in self.folder.glob(f"{self.name}.new.*"):
            await asyncio.to_thread(shutil.rmtree, abandoned, ignore_errors=True)
        draft = Path(mkdtemp(prefix=f"{self.name}.new.", dir=self.folder))
        await self.create(draft)
        await asyncio.to_thread(draft.rename, self.data)


def read_number(file: Path) -> int | None:
    try:
        return int(file.read_text())
    except (FileNotFoundError, ValueError):
        return None
