"""Flags generated from a request's fields, so that names, help and defaults have one source."""

import json
import sys
from functools import cache
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer
from typer.core import TyperCommand

from perdure.cli.command import option
from perdure.errors import Invalid

JSON = "JSON|@FILE"
_METAVARS_BY_TYPE = {"string": "TEXT", "integer": "N", "number": "SECONDS", "array": "NAMES"}
_METAVARS_BY_NAME = {
    "at": "STEP",
    "documents": "IDS",
    "exclude_domains": "DOMAINS",
    "include_domains": "DOMAINS",
    "kind": "agent|research",
    "max_cost": "DOLLARS",
    "model": "NAME",
    "run_id": "ID",
}


def flags_from(contract: str) -> type[TyperCommand]:
    """A command class with a flag for each field of this model in `perdure.contracts`.

    The command reads their values with `given_fields`.
    """

    class Command(TyperCommand):
        def get_params(self, ctx: Any) -> list[Any]:
            return [*_flags(contract), *super().get_params(ctx)]

        def invoke(self, ctx: Any) -> Any:
            ctx.obj = {flag: ctx.params.pop(flag.name) for flag in _flags(contract)}
            return super().invoke(ctx)

    return Command


def given_fields(ctx: typer.Context) -> dict[str, Any]:
    """The generated flags that were given, as fields for the contract to validate."""
    given = {flag: value for flag, value in ctx.obj.items() if value not in (None, (), [])}
    return {flag.name: _value(flag, value) for flag, value in given.items()}


def read_json(flag: str, text: str) -> Any:
    try:
        if text.startswith("@"):
            with Path(text[1:]).expanduser().open("rb") as file:
                return json.loads(_read(file, text[1:]))
        return json.loads(text)
    except OSError as error:
        raise Invalid(f"{flag}: cannot read {text[1:]!r} ({error.strerror}).") from None
    except (ValueError, RuntimeError) as error:
        raise Invalid(f"{flag}: {text!r:.80} is not JSON ({error}). Give JSON or @file.") from None


def text_argument(metavar: str, help: str) -> Any:
    """An argument for which `-` means stdin."""

    # A callback runs before the event loop, so Ctrl-C still ends the wait for input.
    def read(ctx: typer.Context, value: str) -> str:
        if value != "-" or ctx.resilient_parsing:
            return value
        return _read(sys.stdin.buffer, "stdin").strip()

    return typer.Argument(metavar=metavar, help=help, callback=read)


@cache
def _flags(contract: str) -> list[Any]:
    from perdure import contracts

    def holder() -> None:
        """Typer makes flags only from a function's signature."""

    fields = getattr(contracts, contract).model_json_schema()["properties"]
    parameters = [_parameter(name, field) for name, field in fields.items() if name != "goal"]
    holder.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command()(holder)
    return typer.main.get_command(app).params


def _parameter(name: str, field: dict[str, Any]) -> Parameter:
    from perdure.limits import LIMITS, REQUEST_FIELDS

    # A field of a resume or a fork is described by the request's field that it changes.
    help = field.get("description") or REQUEST_FIELDS.get(name, {}).get("description", "")
    if limit := LIMITS.get(name):
        help += f" A new run has {limit.default}." if limit.default else " `none` lifts it."
    kind = field.get("anyOf", [field])[0].get("type")
    flag = option(_METAVARS_BY_NAME.get(name) or _METAVARS_BY_TYPE.get(kind, JSON), help)
    annotation: Any = Annotated[str | None, flag]
    if kind == "array":
        annotation = Annotated[list[str] | None, flag]
    elif kind == "boolean":
        help += " On by default." if field["default"] else ""
        annotation = Annotated[bool | None, typer.Option(help=help)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _value(flag: Any, value: Any) -> Any:
    from perdure.limits import LIMITS

    if flag.multiple:
        return [item.strip() for items in value for item in items.split(",") if item.strip()]
    if flag.metavar == JSON:
        return read_json(flag.opts[0], value)
    liftable = flag.name in LIMITS and LIMITS[flag.name].default is None
    return None if liftable and value.lower() == "none" else value


def _read(stream: BinaryIO, name: str) -> str:
    from perdure.contracts import MAX_REQUEST_BYTES

    data = stream.read(MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise Invalid(f"{name} holds over {MAX_REQUEST_BYTES:,} bytes. Pass long texts as --docs.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
