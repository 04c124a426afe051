"""This host's CPython in Linux namespaces: no network, no keys, and only system files to read."""

import asyncio
import os
import signal
import sys
import time
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from perdure.activities.tools.sandbox.limits import (
    MAX_FILES,
    MAX_MEMORY,
    MAX_OUTPUT,
    MAX_PROCESSES,
    Execution,
    ExitReason,
)
from perdure.activities.tools.sandbox.seccomp import seccomp_filter
from perdure.errors import Unavailable
from perdure.local.programs import programs
from perdure.settings import Settings
from perdure.text import preview

_NOBODY = "65534"
_SYSTEM = [
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo", "/etc/ld.so.cache"),
    *("/bin", "/lib", "/lib64"),
]
# One arena, because glibc would reserve a quarter of the address space for each thread.
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "MALLOC_ARENA_MAX": "1"}
# If the host runs short of memory all the same, the kernel picks the sandbox and not the worker.
_KILLED_FIRST = ["/bin/sh", "-c", 'echo 1000 >/proc/self/oom_score_adj; exec "$@"', "sh"]
_BECOME_NOBODY = (
    f"import posix, sys; posix.setgroups([]); posix.setgid({_NOBODY}); posix.setuid({_NOBODY}); "
    "posix.execv(sys.argv[1], sys.argv[1:])"
)
_PROBE = "import decimal, json, math, zlib; 6 * 7"
_DAY = 24 * 60 * 60


async def open_bubblewrap(settings: Settings) -> "Bubblewrap":
    """Raises `Unavailable` or `OSError` unless a trial run works."""
    sandbox = Bubblewrap(await _installed(settings), settings)
    trial = await sandbox.run(_PROBE, seconds=20)
    if trial != Execution("42\n", ExitReason.FINISHED):
        raise Unavailable(f"Bubblewrap cannot run on this host: {preview(trial.output, 300)}")
    return sandbox


async def _installed(settings: Settings) -> Path:
    """A failed download is remembered, so that a host that is offline does not wait each start."""
    failed = settings.cache / "bubblewrap.failed"
    if not failed.exists() or time.time() - failed.stat().st_mtime > _DAY:
        try:
            return await programs(settings, "bubblewrap")
        except Unavailable as error:
            failed.write_text(f"{error}\n", "utf-8")
    raise Unavailable(
        f"Bubblewrap could not be downloaded, and {failed} says why. "
        "It is tried again after a day, or once you delete that file."
    )


class Bubblewrap:
    description = "Python {}.{}, standard library only".format(*sys.version_info)

    def __init__(self, prefix: Path, settings: Settings) -> None:
        prefix = prefix.resolve()
        bwrap = str(prefix / "bin" / "bwrap")
        interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        python = [str(interpreter), "-I", "-S", "-B", "-u", "-X", "utf8", "-c"]
        mounts = _mounts(interpreter, settings)
        runner = (files(__package__) / "runner.py").read_text("utf-8")

        # The kernel never counts root's processes, even in a user namespace, so root must become
        # nobody first. An outer sandbox lets nobody reach programs that are under /root.
        leave_root = [
            *(bwrap, "--unshare-pid", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"),
            *("--dir", "/tmp", *mounts, *_read_only(prefix)),
            *("--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"),
            *(*python, _BECOME_NOBODY),
        ]
        self._launcher = [*_KILLED_FIRST, *(leave_root if os.getuid() == 0 else []), bwrap]
        self._filter = seccomp_filter()
        self._arguments = [
            *("--unshare-all", "--unshare-user", "--disable-userns", "--hostname", "sandbox"),
            *("--uid", _NOBODY, "--gid", _NOBODY, "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session", "--dev", "/dev"),
            *("--size", str(MAX_FILES), "--tmpfs", "/tmp", "--chdir", "/tmp"),
            *("--size", str(2**20), "--tmpfs", "/dev/shm", *mounts),
            *("--remount-ro", "/dev", "--remount-ro", "/"),
            # One more process, for bubblewrap's own.
            *(*python, runner, str(MAX_MEMORY), str(MAX_PROCESSES + 1)),
        ]

    async def run(self, code: str, seconds: float) -> Execution:
        output = bytearray()
        process = await self._start()
        try:
            async with asyncio.timeout(seconds):
                reason = await _communicate(process, code, output)
        except TimeoutError:
            reason = ExitReason.OUT_OF_TIME
        finally:
            await _stop(process)
        if reason is ExitReason.FAILED and process.returncode != 1:
            output += f"\nThe program ended with status {process.returncode}.".encode()
        return Execution(output[:MAX_OUTPUT].decode(errors="replace"), reason)

    async def _start(self) -> Process:
        rules, writer = os.pipe()
        try:
            with os.fdopen(writer, "wb") as pipe:
                pipe.write(self._filter)
            return await asyncio.create_subprocess_exec(
                *(*self._launcher, "--seccomp", str(rules), *self._arguments),
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                env=_ENVIRONMENT,
                cwd="/",
                pass_fds=[rules],
                start_new_session=True,
            )
        finally:
            os.close(rules)


async def _communicate(process: Process, code: str, output: bytearray) -> ExitReason:
    assert process.stdin is not None
    assert process.stdout is not None
    if not process.stdin.is_closing():  # A sandbox that cannot start has printed why and exited.
        process.stdin.write(code.encode(errors="replace"))
        process.stdin.close()
    while chunk := await process.stdout.read(2**16):
        output += chunk
        if len(output) > MAX_OUTPUT:
            return ExitReason.TOO_MUCH_OUTPUT
    return ExitReason.FAILED if await process.wait() else ExitReason.FINISHED


async def _stop(process: Process) -> None:
    """The namespace's first process dies with bubblewrap, and the kernel then ends the rest."""
    assert process.stdout is not None
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.stdout.read()
    await process.wait()


def _mounts(interpreter: Path, settings: Settings) -> list[str]:
    """The system's programs and libraries and Python's own, less anything private among them."""
    libraries = {Path(sys.base_prefix).resolve() / name for name in ("lib", sys.platlibdir)}
    paths = [p for p in dict.fromkeys([*map(Path, _SYSTEM), *libraries, interpreter]) if p.exists()]
    shown = [path for path in paths if not path.is_symlink()]
    arguments = []
    for path in paths:
        if path in shown:
            arguments += _read_only(path)
        else:
            arguments += ["--symlink", str(path.readlink()), str(path)]

    private = {folder for path in shown for folder in path.glob("python*/*-packages")}
    private |= {Path.cwd(), Path(sys.prefix), settings.home, settings.tools or settings.home}
    hidden: list[Path] = []
    for folder in sorted(path.resolve() for path in private if path.is_dir()):
        if any(map(folder.is_relative_to, shown)) and not any(map(folder.is_relative_to, hidden)):
            hidden.append(folder)
            arguments += ["--tmpfs", str(folder), "--remount-ro", str(folder)]
    return arguments


def _read_only(path: Path) -> list[str]:
    # Left to make the parents itself, bubblewrap would let only their owner through.
    return ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
