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


Pause = float | asyncio.Event
"""Seconds to wait, or an event that the test sets to let the reply go on."""
Piece = str | Call | Pause | HangUp
Chunk = dict[str, Any] | str | Pause | HangUp


@dataclass(frozen=True)
class Raw:
    """An HTTP response that is sent as it is."""

    chunks: tuple[Chunk, ...]
    headers: Mapping[str, str]
    status: int = 200


Scripted = str | Call | Sequence[Piece] | Raw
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
) -> Raw:
    """Reply with an HTTP error. Other keywords, such as `code`, go in its `error` object."""
    body = orjson.dumps({"error": {"message": message, **error}}).decode()
    return Raw((body,), {"Content-Type": "application/json", **(headers or {})}, status)


def raw(*chunks: Chunk, headers: Mapping[str, str] | None = None) -> Raw:
    """Reply with exactly this stream: a dict is one `data:` event, a string is sent as it is."""
    return Raw(chunks, headers or {})
