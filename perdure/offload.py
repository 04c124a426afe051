"""A shared pool of processes for CPU work that would hold the GIL and delay heartbeats.

The pools of the standard library and of anyio run the user's main script again in each child, and
the former cannot stop one job without breaking the rest. These children import only what a job
names, and each belongs to one thread, so no event loop owns them.
"""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, TypeVar, TypeVarTuple, cast

from perdure.errors import PerdureError

Result = TypeVar("Result")
Args = TypeVarTuple("Args")

# At least two, so that one stubborn file does not hold up every other run.
PROCESSES = min(max(os.cpu_count() or 2, 2), 4)
# Children parse files from strangers, so they get what Python needs to start, and no keys.
_INHERITED = ("HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT", "TMPDIR")

_threads = ThreadPoolExecutor(PROCESSES, thread_name_prefix="offload")
_idle: list[subprocess.Popen[bytes]] = []


class Crashed(PerdureError):
    """The process died in the middle of a job, most often for lack of memory."""


async def offload(function: Callable[[*Args], Result], *args: *Args) -> Result:
    """Call an importable function in another process. Cancelling the call kills that process."""
    abandoned: Future[None] = Future()
    job = asyncio.get_running_loop().run_in_executor(_threads, _run, function, args, abandoned)
    try:
        return cast(Result, await job)
    except asyncio.CancelledError:
        abandoned.set_result(None)
        raise


def _run(function: Callable[..., Any], args: tuple[Any, ...], abandoned: Future[None]) -> Any:
    job = pickle.dumps((function, args))
    child = _idle_child() or _start_child()
    assert child.stdin is not None
    assert child.stdout is not None
    # Whoever takes this first decides the child's fate: killed, or back to the pool.
    claim = threading.Lock()
    abandoned.add_done_callback(lambda _: child.kill() if claim.acquire(blocking=False) else None)
    try:
        _send(child.stdin, job)
        reply = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        reply = None
    if reply is None or not claim.acquire(blocking=False):
        _bury(child)
        raise Crashed(f"The process ended with code {child.returncode}. It may have lacked memory.")
    _idle.append(child)
    result, error = pickle.loads(reply)
    if error:
        raise error
    return result


def _idle_child() -> subprocess.Popen[bytes] | None:
    with suppress(IndexError):
        # The most recently used first: it has the readers imported already.
        while (child := _idle.pop()).poll() is not None:
            _bury(child)
        return child
    return None


def _start_child() -> subprocess.Popen[bytes]:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", "from perdure.offload import _serve; _serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # Parsers complain at length about files that they can read.
        env=environment | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C is the parent's to handle.
    )


def _bury(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), child:
        child.kill()


def _send(pipe: IO[bytes], message: bytes) -> None:
    # Pickled twice, so that a message which cannot be loaded leaves the pipe in step.
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    """The child's life: answer jobs until the parent's end of the pipe closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not land among the replies.
    jobs: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[jobs], daemon=True).start()
    while True:
        _send(replies, _answer(jobs.get()))


def _listen(jobs: SimpleQueue[bytes]) -> None:
    # In a thread of its own, to notice the parent's death in the middle of a job too.
    try:
        while True:
            jobs.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _answer(job: bytes) -> bytes:
    try:
        function, args = pickle.loads(job)
        return pickle.dumps((function(*args), None))
    except Exception as error:
        error.add_note(f"In the offloaded process:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))
