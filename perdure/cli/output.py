"""Results go to stdout and everything else to stderr. Control characters are escaped."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:  # Rich is slow to import, and a pipe does without it.
    from rich.console import Console
    from rich.progress import Progress
    from rich.text import Text

# Saved at import, because live displays and workers redirect `sys.stdout` and `sys.stderr`.
STDOUT, STDERR = sys.stdout, sys.stderr

# Control characters, bidirectional overrides and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

Line = Sequence[tuple[str, str]]
"""Pieces of text, each with its style."""


def escape_controls(text: str) -> str:
    """Escape, as JSON does, every character that a terminal would act on."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str, *, style: str = "") -> None:
    """Tell the person something, on stderr."""
    _print(STDERR, escape_controls(text), style)


def emit(text: str, *, style: str = "") -> None:
    """Print a result. A pipe gets it exactly, with a newline at the end if it had none."""
    text = text.removesuffix("\n")
    _print(STDOUT, escape_controls(text) if STDOUT.isatty() else text, style)


def emit_json(value: object) -> None:
    from pydantic_core import to_json

    emit(to_json(value, indent=2).decode())


def emit_markdown(text: str) -> None:
    """Rendered in a terminal, and as it is in a pipe."""
    if not STDOUT.isatty():
        emit(text)
        return
    from markdown_it import MarkdownIt
    from rich.markdown import Heading, Markdown
    from rich.segment import Segment, Segments

    Heading.LEVEL_ALIGN["h1"] = "left"
    # No links that hide their address, and no HTML, which rich would drop with its text.
    document = Markdown("", hyperlinks=False)
    parser = MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"])
    document.parsed = parser.parse(escape_controls(text))
    screen = console(STDOUT)
    rendered = screen.render(document, screen.options.update_width(min(screen.width, 100)))
    # Escaped again, because an HTML entity can spell a control character.
    screen.print(
        Segments(Segment(escape_controls(piece.text), piece.style) for piece in rendered), end=""
    )


def emit_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, one line a row. A cell is a value, or a text with its style."""
    table = [[(title, "bold") for title in header]]
    table += [[c if isinstance(c, tuple) else (str(c), "") for c in row] for row in rows]
    widths = [max(len(text) for text, _ in column) + 2 for column in zip(*table, strict=True)]
    widths[-1] = 0
    for row in table:
        row[:] = [(text.ljust(n), style) for (text, style), n in zip(row, widths, strict=True)]
    print_lines(STDOUT, table)


def print_lines(stream: TextIO, lines: Iterable[Line]) -> None:
    """A terminal gets them in colour, each cut to its width."""
    if stream.isatty():
        for line in lines:
            console(stream).print(styled(line), no_wrap=True, overflow="ellipsis")
    else:
        plain = ("".join(text for text, _ in line).rstrip() + "\n" for line in lines)
        write(stream, escape_controls("".join(plain)))


def styled(line: Line) -> "Text":
    from rich.text import Text

    pieces = ((escape_controls(text), style) for text, style in line)
    return Text.assemble(*pieces, no_wrap=True, overflow="ellipsis")


def progress_bar() -> "Progress":
    """On stderr, if that is a terminal. It leaves nothing behind."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console(STDERR), transient=True, disable=not STDERR.isatty())


@cache
def console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(
        file=stream, force_terminal=stream.isatty(), markup=False, emoji=False, highlight=False
    )


def write(stream: TextIO, text: str) -> None:
    try:
        stream.buffer.write(text.encode(errors="replace"))
        stream.flush()
    except BrokenPipeError:  # The reader has left, as `head` does. The command goes on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def restore_terminal() -> None:
    """Show the cursor, for an exit that gives a live display no time to."""
    if STDERR.isatty():
        with suppress(OSError):
            os.write(STDERR.fileno(), b"\x1b[?25h\n")


def _print(stream: TextIO, text: str, style: str) -> None:
    if stream.isatty():
        console(stream).print(text, style=style, soft_wrap=True)
    else:
        write(stream, text + "\n")
