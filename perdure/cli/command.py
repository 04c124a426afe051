"""Declaring a command: its examples, its exit codes, and the parameters that several share."""

from collections.abc import Callable, Coroutine
from enum import IntEnum
from functools import wraps
from typing import Annotated, Any, TypeVar

import typer

Function = TypeVar("Function", bound=Callable[..., Coroutine[Any, Any, int | None]])


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    REFUSED = 2
    PARTIAL = 3


def command(app: typer.Typer, *lines: str, **options: Any) -> Callable[[Function], Function]:
    """Add an async function to `app`. The lines are its examples; it returns its exit code."""

    def add(function: Function) -> Function:
        @app.command(epilog=examples(*lines), **options)
        @wraps(function)
        def invoke(**params: Any) -> None:
            from perdure.cli.signals import run_command

            raise typer.Exit(run_command(function(**params)) or Exit.OK)

        return function

    return add


def examples(*lines: str) -> str:
    # "\b" keeps the paragraph from being wrapped again.
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def option(metavar: str, help: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **limits)


RunId = Annotated[str, argument("ID", "The run's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, option("N", "How many.")]
Cursor = Annotated[str | None, option("TEXT", "Go on from an earlier page.")]
