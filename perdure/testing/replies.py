"""What a `ScriptedModel` can be told to answer."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson


@dataclass(frozen=True)
class Call:
    """A tool call. Build one directly to script arguments that are not JSON."""

    name: str
    arguments: str


@dataclass(frozen=True)
class HangUp:
    """Drop the connection at this point of a reply."""


@dataclass(frozen=True)
class Failure:
    status: int
    error: dict[str, Any]
    headers: Mapping[str, str]


Pause = float | asyncio.Event
"""Seconds to wait, or an event that the test sets to let the reply go on."""
Piece = str | Call | Pause | HangUp
Chunk = dict[str, Any] | str | Pause | HangUp


@dataclass(frozen=True)
class Raw:
    chunks: tuple[Chunk, ...]
    headers: Mapping[str, str]


Scripted = str | Call | Sequence[Piece] | Failure | Raw
"""One reply. A list is streamed piece by piece, as in `["Hel", 0.1, "lo", call("wave")]`."""


def call(name: str, /, **arguments: Any) -> Call:
    """Reply by calling a tool."""
    return Call(name, orjson.dumps(arguments).decode())


def fail(
    status: int,
    message: str = "A scripted failure.",
    *,
    headers: Mapping[str, str] | None = None,
    **error: Any,
) -> Failure:
    """Reply with an HTTP error. Other keywords, such as `code`, go in its `error` object."""
    return Failure(status, {"message": message, **error}, headers or {})


def raw(*chunks: Chunk, headers: Mapping[str, str] | None = None) -> Raw:
    """Reply with exactly this stream: a dict is one `data:` event, a string is sent as it is."""
    return Raw(chunks, headers or {})
