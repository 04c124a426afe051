"""The arguments and flags that several commands share, and how their values are read."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import typer

from perdure.errors import Invalid

_LISTS = ("tools", "approve", "documents", "include_domains", "exclude_domains")
_JSON = ("context", "output_schema", "tool_args")
_LIFTABLE = ("tool_timeout", "max_tokens", "max_cost", "deadline")


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def text_or_stdin(context: typer.Context, value: str) -> str:
    """A callback, so that Ctrl-C ends the wait for input as it would for any program."""
    if value != "-" or context.resilient_parsing:
        return value
    return _read(sys.stdin.buffer, "stdin").strip()


KindName = Literal["agent", "research"]
DepthName = Literal["quick", "standard", "deep"]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Detach = Annotated[
    bool, typer.Option("--detach", help="Print the run's id and leave it to `perdure up`.")
]
NewId = Annotated[
    str | None, option("ID", "The new run's id. The same id and request again returns that run.")
]
Model = Annotated[str | None, option("NAME", "The model, in place of PERDURE_MODEL.")]
MaxIter = Annotated[int | None, option("N", "The most turns an agent takes. A new run has 10.")]
MaxRounds = Annotated[int | None, option("N", "The most rounds of research. A new run has 3.")]
ToolTimeout = Annotated[str | None, option("SECONDS", "For tools that declare no timeout.")]
MaxTokens = Annotated[str | None, option("N", "Tokens for the whole run, or `none`.")]
MaxCost = Annotated[str | None, option("DOLLARS", "US dollars for the whole run, or `none`.")]
Deadline = Annotated[str | None, option("SECONDS", "From the start or the resume, or `none`.")]


def fields_of(model: Any, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as fields of this contract."""
    given = {name: flags.get(name) for name in model.model_fields}
    return {name: _value(name, flag) for name, flag in given.items() if flag not in (None, (), [])}


def _value(name: str, flag: Any) -> Any:
    if name in _LISTS:
        return [item.strip() for items in flag for item in items.split(",") if item.strip()]
    if name in _JSON:
        return _json(f"--{name.replace('_', '-')}", flag)
    return None if name in _LIFTABLE and flag.lower() == "none" else flag


def _json(flag: str, text: str) -> Any:
    try:
        if text.startswith("@"):
            with Path(text[1:]).expanduser().open("rb") as file:
                return json.loads(_read(file, text[1:]))
        return json.loads(text)
    except OSError as error:
        raise Invalid(f"{flag}: cannot read {text[1:]!r} ({error.strerror}).") from None
    except (ValueError, RuntimeError) as error:
        raise Invalid(f"{flag}: {text!r:.80} is not JSON ({error}). Give JSON or @file.") from None


def _read(stream: BinaryIO, name: str) -> str:
    from perdure.contracts import MAX_REQUEST_BYTES

    data = stream.read(MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise Invalid(f"{name} holds over {MAX_REQUEST_BYTES:,} bytes. Pass long texts as --docs.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
