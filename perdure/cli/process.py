"""A command's life as a process: its event loop and its signals."""

import asyncio
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from perdure.cli.command import Exit
from perdure.cli.output import restore_terminal

if sys.platform == "win32":
    from asyncio import run

    _STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
else:
    from uvloop import run

    _STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_SIGNALLED = 128  # A shell reports a signal as this plus its number.
_ECHO_SECONDS = 0.005  # `timeout` signals us and then our process group, and means it once.
_on_signal: list[Callable[[signal.Signals], object]] = []


def execute(command: Coroutine[Any, Any, int | None]) -> int:
    """Run a command to its exit code. A signal cancels it, and a second one exits at once."""
    return run(_interruptible(command))


@contextmanager
def catch_signal() -> "Iterator[asyncio.Future[signal.Signals]]":
    """In this block a first signal settles the future, instead of cancelling the command."""
    caught: asyncio.Future[signal.Signals] = asyncio.get_running_loop().create_future()
    _on_signal.append(caught.set_result)
    try:
        yield caught
    finally:
        _on_signal.pop()


def exit_code(caught: int) -> int:
    return _SIGNALLED + caught


async def _interruptible(command: Coroutine[Any, Any, int | None]) -> int:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    received: list[signal.Signals] = []
    first_at = -math.inf
    _on_signal[:] = [lambda _: task.cancel()]

    # Not the loop's own handlers: a second signal must work while the loop is blocked or gone.
    def receive(number: int, _frame: object) -> None:
        nonlocal first_at
        if time.monotonic() - first_at < _ECHO_SECONDS:
            return
        first_at = time.monotonic()
        received.append(signal.Signals(number))
        if len(received) > 1 or loop.is_closed():
            restore_terminal()
            os._exit(exit_code(received[-1]))
        loop.call_soon_threadsafe(lambda: _on_signal[-1](received[0]))

    for number in _STOP_SIGNALS:
        if number != getattr(signal, "SIGHUP", None) or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, receive)  # Under nohup, a hangup stays ignored.
    try:
        return await command or Exit.OK
    except asyncio.CancelledError:
        if not received:
            raise
        return exit_code(received[0])
