"""A run's events: as a stream, or as a list for when a proxy holds streams back."""

import asyncio
import weakref
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from starlette.types import Receive, Scope, Send

from perdure.api.problems import documented
from perdure.api.routing import Perdure
from perdure.contracts import Event, Output
from perdure.errors import PerdureError

router = APIRouter(prefix="/api/runs/{run_id}", tags=["Events"], responses=documented(404))

KEEP_ALIVE = 10.0  # Seconds. Well inside the idle timeouts of the usual proxies.
_OPENING = b"retry: 1000\n\n"
_frames: dict[int, bytes] = {}

After = Annotated[int, Query(ge=0, description="The id of the last event that you have.")]


class Events(Output):
    events: list[Event]


@router.get(
    "/stream",
    response_class=Response,
    responses={
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "You already have `done`, so do not reconnect."},
    },
)
async def stream_events(
    client: Perdure,
    run_id: str,
    after: After = 0,
    last_event_id: Annotated[int | None, Header(ge=0, description="Wins over `after`.")] = None,
) -> Response:
    """Server-sent events: `step`, `status`, and last `done`, each once, in order, with an id.

    `delta` carries model text as it is written, and has no id. A run that has ended is replayed.
    """
    run = await client.get(run_id, steps=False)
    after = after if last_event_id is None else last_event_id
    if run.status.final and after >= run.last_event_id:
        return Response(status_code=204)  # The one way to make an EventSource give up.
    return _EventStream(client.stream(run_id, after=after))


@router.get("/events")
async def list_events(client: Perdure, run_id: str, after: After = 0) -> Events:
    """The stream's next events, up to 200 or about 500 KB, without waiting and without `delta`."""
    return Events(events=await client.events(run_id, after=after))


class _EventStream(Response):
    """Unlike FastAPI's own stream, it encodes an event once, and ends when the server stops."""

    media_type = "text/event-stream"

    def __init__(self, events: AsyncGenerator[Event, None]) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"})
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": True})

        async def relay() -> None:
            # An error, such as a deleted run, is reported when the client reconnects.
            with suppress(PerdureError):
                async with aclosing(self._events) as events:
                    async for event in events:
                        await write(_frame(event))

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(KEEP_ALIVE)
                await write(KEEPALIVE_COMMENT)

        async def disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await write(_OPENING)
        state = scope["app"].state
        with state.metrics.open_streams.track_inprogress():
            async with asyncio.TaskGroup() as group:
                parts = relay(), keep_alive(), disconnected(), state.stopping.wait()
                tasks = [group.create_task(part) for part in parts]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
        await send({"type": "http.response.body"})


def _frame(event: Event) -> bytes:
    """The readers of a run are given the same object, so it is encoded once for all of them."""
    if frame := _frames.get(id(event)):
        return frame
    # ASCII, because clients that use splitlines() take U+2028 and U+0085 for line ends.
    data = event.data.model_dump_json(ensure_ascii=True)
    if event.id is None:
        return format_sse_event(data_str=data, event=event.event)
    frame = _frames[id(event)] = format_sse_event(
        data_str=data, event=event.event, id=str(event.id)
    )
    weakref.finalize(event, _frames.pop, id(event))
    return frame
