"""File locks. The kernel drops them when their holder dies, so they never go stale."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO

POLL = 0.01


@asynccontextmanager
async def locked(
    path: Path, *, shared: bool = False, inherited: bool = False
) -> AsyncIterator[BinaryIO]:
    """Wait for a lock. If `inherited`, it stays with the child processes given the file."""
    with path.open("ab", buffering=0) as file:
        while not _try_lock(file, shared=shared):  # noqa: ASYNC110
            await asyncio.sleep(POLL)
        try:
            yield file
        finally:
            if not inherited:
                fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(path: Path, *, shared: bool = False) -> bool:
    """Whether `locked` would have to wait."""
    try:
        with path.open("rb") as file:
            return not _try_lock(file, shared=shared)
    except FileNotFoundError:
        return False


def _try_lock(file: BinaryIO, *, shared: bool) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
