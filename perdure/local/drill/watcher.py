"""A user of the HTTP API: starts a run, follows its stream, and waits out every outage."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx2
from pydantic import BaseModel

from perdure.contracts import Run, RunEnding, RunRequest, StatusChange, Step, StepStatus
from perdure.local.drill.cluster import TIMEOUT

_RETRY = 0.25
_DATA: dict[str, type[BaseModel]] = {"step": Step, "status": StatusChange, "done": RunEnding}


class ReceivedEvent(NamedTuple):
    id: int
    data: BaseModel
    at: float


@dataclass
class Watcher:
    """One run, and what its user saw of it."""

    http: httpx2.AsyncClient
    request: RunRequest
    accepted_at: float | None = None
    events: list[ReceivedEvent] = field(default_factory=list)
    connections: int = 0
    document: Run | None = None
    """The run as the API gave it at the end."""

    @property
    def run_id(self) -> str:
        return self.request.run_id or ""

    @property
    def steps(self) -> list[Step]:
        return [event.data for event in self.events if isinstance(event.data, Step)]

    @property
    def is_done(self) -> bool:
        return bool(self.events) and isinstance(self.events[-1].data, RunEnding)

    def was_in_flight(self, moment: float) -> bool:
        accepted = self.accepted_at is not None and self.accepted_at <= moment
        return accepted and (not self.is_done or self.events[-1].at > moment)

    def went_on_after(self, moment: float) -> float | None:
        """When the stream first showed the end, or a step that was begun after this moment."""
        for _, data, at in self.events:
            began = isinstance(data, Step) and data.timestamp.timestamp() - data.model_ms / 1000
            if isinstance(data, RunEnding) or began > moment:
                return at
        return None

    async def watch(self, on_event: Callable[[BaseModel], object]) -> None:
        """From the request to the end, or until the run has been silent for too long."""
        with suppress(TimeoutError, httpx2.HTTPStatusError):  # The receipt tells what is missing.
            async with asyncio.timeout(TIMEOUT) as silence:
                body = self.request.model_dump(mode="json", exclude_defaults=True)
                (await self._send("POST", "/api/runs", body)).raise_for_status()
                self.accepted_at = time.time()
                while not self.is_done:
                    with suppress(httpx2.TransportError):
                        await self._follow(silence, on_event)
                    await asyncio.sleep(0 if self.is_done else _RETRY)

    async def fetch_document(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT):
                if (response := await self._send("GET", f"/api/runs/{self.run_id}")).is_success:
                    self.document = Run.model_validate_json(response.content)

    async def _follow(
        self, silence: asyncio.Timeout, on_event: Callable[[BaseModel], object]
    ) -> None:
        headers = {"Last-Event-ID": str(self.events[-1].id)} if self.events else {}
        async with self.http.sse(f"/api/runs/{self.run_id}/stream", headers=headers) as stream:
            if stream.response.status_code == httpx2.codes.SERVICE_UNAVAILABLE:
                return
            stream.response.raise_for_status()
            self.connections += 1
            async for event in stream:
                if event.event not in _DATA:
                    continue
                data = _DATA[event.event].model_validate_json(event.data)
                self.events.append(ReceivedEvent(int(event.id), data, time.time()))
                silence.reschedule(asyncio.get_running_loop().time() + TIMEOUT)
                on_event(data)
                # The model asks to pay again only when the bank has said that it has not been paid.
                if isinstance(data, Step) and data.status is StepStatus.WAITING:
                    approval = f"/api/runs/{self.run_id}/steps/{data.step_number}/approval"
                    await self._send("POST", approval, {"approved": True, "by": "the drill"})

    async def _send(self, method: str, path: str, body: Any = None) -> httpx2.Response:
        """Only an outage is waited out. A 500 is a fault, and is left to show."""
        while True:
            with suppress(httpx2.TransportError):
                response = await self.http.request(method, path, json=body)
                if response.status_code != httpx2.codes.SERVICE_UNAVAILABLE:
                    return response
            await asyncio.sleep(_RETRY)
