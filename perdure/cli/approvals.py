"""Steps that wait for a person: asked on the spot in a terminal, and named in a pipe."""

import asyncio
import json
import os
import select
import sys
from contextlib import suppress
from typing import Any, Self

from perdure.cli.control import user_name
from perdure.cli.output import STDERR, escape_controls, say, write
from perdure.cli.progress import Progress
from perdure.cli.render import to_json
from perdure.client import Client
from perdure.contracts import Run, Step, StepStatus, WaitingFor
from perdure.errors import Conflict, Invalid, PerdureError
from perdure.text import preview

_POLL_SECONDS = 0.05


class Approvals:
    """Asks about one step at a time, and withdraws the question if it is decided elsewhere."""

    def __init__(self, client: Client, run: Run, progress: Progress) -> None:
        self._client, self._run, self._progress = client, run, progress
        self._questions: dict[int, asyncio.Task[None]] = {}
        self._terminal = asyncio.Lock()

    async def __aenter__(self) -> Self:
        for step in self._run.steps:
            await self.update(step)
        return self

    async def __aexit__(self, *_: object) -> None:
        # In reverse, or cancelling one question would let the next one be asked.
        for number in reversed(list(self._questions)):
            await self._withdraw(number)

    async def update(self, step: Step) -> None:
        if step.status is not StepStatus.WAITING:
            await self._withdraw(step.step_number)
        elif step.step_number not in self._questions:
            self._questions[step.step_number] = asyncio.create_task(self._handle(step))

    async def _withdraw(self, number: int) -> None:
        if question := self._questions.pop(number, None):
            question.cancel()
            await asyncio.wait([question])

    async def _handle(self, step: Step) -> None:
        async with self._terminal:
            if step.waiting_reason:
                say(step.waiting_reason, style="yellow")
            if step.waiting_for is not WaitingFor.APPROVAL:
                return
            if _can_ask():
                with self._progress.paused(), suppress(EOFError):
                    await self._ask(step)
                    return
            which = f"{self._run.run_id} {step.step_number}"
            say(
                f"Step {step.step_number} waits for you: {step.tool_name} "
                f"{preview(to_json(step.tool_args), 1_000)}\n"
                f"  perdure approve {which}\n  perdure deny {which} --reason TEXT",
                style="yellow",
            )

    async def _ask(self, step: Step) -> None:
        which, args = (self._run.run_id, step.step_number), step.tool_args or {}
        say(f"Step {step.step_number} wants to call {step.tool_name} with", style="bold yellow")
        say(to_json(args, indent=2))  # Never clipped, since this is what gets approved.
        while True:
            try:
                match (await _input("[a]pprove, [e]dit or [d]eny? ")).lower():
                    case "a" | "approve" | "y" | "yes":
                        edited = None if args == (step.tool_args or {}) else args
                        await self._client.approve(*which, tool_args=edited, by=user_name())
                        return
                    case "d" | "deny" | "n" | "no":
                        reason = await _input("Why? The model will read it: ")
                        await self._client.deny(*which, reason=reason or None, by=user_name())
                        return
                    case "e" | "edit":
                        say("Enter keeps a value, and - drops an item of a list.", style="dim")
                        args = {name: await _edit(name, value) for name, value in args.items()}
                        say(to_json(args, indent=2))
            except PerdureError as error:
                say(str(error), style="red")
                if isinstance(error, Conflict):
                    return


async def _edit(name: str, value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        items = [await _edit(f"{name} {n}", item) for n, item in enumerate(value, 1)]
        while more := await _input(f"{name}, one more: "):
            items.append(more)
        return [item for item in items if item != "-"]
    typed = await _input(f"{name} [{preview(to_json(value), 70)}]: ")
    if not typed or isinstance(value, str):
        return typed or value
    try:
        return json.loads(typed)
    except ValueError:
        raise Invalid(f"{name} takes JSON, and {typed!r:.80} is not. Edit it again.") from None


def _can_ask() -> bool:
    if sys.platform == "win32" or not (os.isatty(0) and STDERR.isatty()):
        return False
    with suppress(OSError):  # A background job that read the terminal would stop, worker and all.
        return os.tcgetpgrp(0) == os.getpgrp()
    return True


async def _input(prompt: str) -> str:
    """Read a line from the terminal by polling: a thread could not be cancelled, and a reader on
    the event loop would leave the shell's terminal non-blocking."""
    import termios

    termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the question does not answer it.
    write(STDERR, escape_controls(prompt))
    line = b""
    try:
        while not select.select([0], [], [], 0)[0]:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        if not (line := os.read(0, 4096)):
            raise EOFError
        return line.decode(errors="replace").strip()
    finally:
        if not line:
            termios.tcflush(0, termios.TCIFLUSH)
            write(STDERR, "\r\x1b[K")
