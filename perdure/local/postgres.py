"""The embedded Postgres.

Postgres refuses to run as root, so root runs it as `nobody`, with no capabilities. That user cannot
walk into a private home, and need not: it is started inside its data folder, which it names
`/proc/self/cwd`. Only the programs, which are no secret, must be somewhere public.
"""

import asyncio
import os
import secrets
import signal
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from perdure.local.ports import HOST, free_port
from perdure.local.programs import programs
from perdure.local.server import Server

_LOGIN = "perdure"
_NOBODY = 65534
# Not nobody's usual group, which keeps other services that run as nobody out of our /proc entries.
_GROUP = 65533
_PUBLIC_CACHE = Path("/var/cache/perdure")
_OPTIONS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "max_connections": 300,
    "shared_buffers": "256MB",
    "work_mem": "16MB",
    "maintenance_work_mem": "256MB",
    "random_page_cost": 1.1,
    "jit": "off",
    # Containers give /dev/shm only 64 MB.
    "dynamic_shared_memory_type": "mmap",
    "log_checkpoints": "off",
    # A failed statement may hold a user's text or a password.
    "log_min_error_statement": "panic",
}


class Postgres(Server):
    name = "postgres"
    stop_signal = signal.SIGINT  # Its "fast" shutdown, which does not wait for clients.

    @property
    def url(self) -> str:
        password = (self.data / "password").read_text()
        return f"postgresql://{_LOGIN}:{password}@{HOST}:{self.port}/postgres?sslmode=disable"

    def choose_port(self) -> int:
        return free_port()

    async def create(self, data: Path) -> None:
        # initdb wants an empty folder, so the password moves in afterwards.
        password = self.folder / "password.new"
        password.touch(mode=0o600)
        password.write_text(secrets.token_urlsafe(32))
        _give_to_nobody(password)
        with password.open("rb") as file:
            initdb = await self._run(
                "initdb",
                data,
                f"--username={_LOGIN}",
                f"--pwfile=/dev/fd/{file.fileno()}",
                "--auth=scram-sha-256",
                # Stretching adds nothing to a random password, and slows every connection.
                "--set=scram_iterations=1",
                "--encoding=UTF8",
                "--locale=C",
                "--locale-provider=builtin",
                "--builtin-locale=C.UTF-8",
                pass_fds=(file.fileno(),),
            )
        if await asyncio.to_thread(initdb.wait):
            raise self.failure()
        password.rename(data / "password")

    async def launch(self, port: int) -> None:
        # No Postgres holds our lock, so this is stale, though its pid may be in use again.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        options = (f"--{name}={value}" for name, value in _OPTIONS.items())
        await self._run("postgres", self.data, f"--port={port}", *options)

    def is_ready(self) -> bool:
        try:
            status = (self.data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return status[-1:] == ["ready"]

    def kill_leftovers(self) -> None:
        super().kill_leftovers()
        # A backend deep in a query does not notice that the server has died.
        data = str(self.data.resolve())
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.name() == "postgres" and process.cwd() == data:
                    process.kill()

    async def _run(
        self, program: str, data: Path, *arguments: str, pass_fds: tuple[int, ...] = ()
    ) -> "subprocess.Popen[bytes]":
        settings, pgdata, account = self.settings, data, {}
        if os.geteuid() == 0:
            pgdata = Path("/proc/self/cwd")
            account = {"user": _NOBODY, "group": _GROUP, "extra_groups": []}
            if not _is_public(settings.cache):
                settings = settings.model_copy(update={"cache": _PUBLIC_CACHE})
            await asyncio.to_thread(_give_to_nobody, data)
        prefix = await programs(settings, "postgresql", "pgvector")
        command: list[str | Path] = [prefix / "bin" / program, "-D", pgdata, *arguments]
        return await self.spawn(*command, cwd=data, pass_fds=pass_fds, **account)


def _give_to_nobody(path: Path) -> None:
    """Give new or restored files to the user that Postgres runs as."""
    if os.geteuid() == 0 and path.stat().st_uid != _NOBODY:
        # The folder itself goes last, since its owner tells that the work is done.
        for file in (*path.rglob("*"), path):
            os.lchown(file, _NOBODY, _GROUP)


def _is_public(folder: Path) -> bool:
    folder = folder.resolve()
    existing = filter(Path.exists, (folder, *folder.parents))
    return all(path.stat().st_mode & stat.S_IXOTH for path in existing)
