"""Results go to stdout and everything else to stderr. Text never acts on a terminal."""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:  # Rich is slow to import, and a pipe does without it.
    from rich.console import Console

# Escapes, and the overrides that reorder what a person reads.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text, with whatever a terminal would act on spelt out, as JSON spells it."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, *, style: str = "") -> None:
    """Tell the person something, on stderr."""
    if sys.stderr.isatty():
        console(stderr=True).print(inert(text), style=style, soft_wrap=True)
    else:
        _write(sys.stderr, inert(text) + "\n")


def emit(text: str, *, style: str = "") -> None:
    """Print a result, which a pipe gets exactly, ending in a newline."""
    if sys.stdout.isatty():
        console().print(inert(text).removesuffix("\n"), style=style, soft_wrap=True)
    else:
        _write(sys.stdout, text if text.endswith("\n") else text + "\n")


def emit_json(value: object) -> None:
    from pydantic_core import to_json

    emit(to_json(value, indent=2).decode())


def restore_terminal() -> None:
    """Show the cursor, for an exit that gives a live display no time to."""
    if sys.stderr.isatty():
        with suppress(OSError):
            os.write(sys.stderr.fileno(), b"\x1b[?25h\n")


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.buffer.write(text.encode(errors="replace"))
        stream.flush()
    except BrokenPipeError:  # The reader has seen enough, as `head` does. The command goes on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
