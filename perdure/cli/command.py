"""What turns an async function into a command, and what its exit code means."""

from collections.abc import Callable, Coroutine
from enum import IntEnum
from functools import wraps
from typing import Any, ParamSpec

import typer

Params = ParamSpec("Params")


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    REFUSED = 2
    PARTIAL = 3


def command(
    app: typer.Typer, *lines: str, name: str | None = None, **options: Any
) -> Callable[[Callable[Params, Coroutine[Any, Any, int | None]]], Callable[Params, None]]:
    """Add an async function to `app`. The lines are its examples; it returns its exit code."""

    def add(function: Callable[Params, Coroutine[Any, Any, int | None]]) -> Callable[Params, None]:
        @app.command(name, epilog=examples(*lines), **options)
        @wraps(function)
        def invoke(*args: Params.args, **kwargs: Params.kwargs) -> None:
            from perdure.cli.process import execute

            raise typer.Exit(execute(function(*args, **kwargs)))

        return invoke

    return add


def examples(*lines: str) -> str:
    # "\b" keeps the paragraph from being wrapped again.
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])
