"""A user of the HTTP API: starts a run, follows its stream, and waits out every outage."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic import BaseModel

from perdure.contracts import Run, RunEnding, RunRequest, StatusChange, Step, StepStatus
from perdure.local.drill.cluster import PATIENCE

_RETRY = 0.25
_DATA: dict[str, type[BaseModel]] = {"step": Step, "status": StatusChange, "done": RunEnding}


@dataclass(frozen=True)
class Sighting:
    """An event, and when it reached the viewer."""

    id: int
    data: BaseModel
    at: float


@dataclass
class Viewing:
    """What a user saw of one run."""

    request: RunRequest
    invoices: int = 0
    """How many it was asked to pay."""
    accepted_at: float | None = None
    events: list[Sighting] = field(default_factory=list)
    connections: int = 0
    document: Run | None = None
    """The run as the API gave it at the end."""

    @property
    def steps(self) -> list[Step]:
        return [event.data for event in self.events if isinstance(event.data, Step)]

    @property
    def is_done(self) -> bool:
        return bool(self.events) and isinstance(self.events[-1].data, RunEnding)

    def was_in_flight(self, moment: float) -> bool:
        if self.accepted_at is None or self.accepted_at > moment:
            return False
        return not self.is_done or self.events[-1].at > moment

    def went_on_after(self, moment: float) -> float | None:
        """When the viewer first saw the end, or a step that was begun after this moment."""
        for event in self.events:
            data = event.data
            if isinstance(data, RunEnding) or (
                isinstance(data, Step)
                and data.timestamp.timestamp() - data.model_ms / 1000 > moment
            ):
                return event.at
        return None


class Viewer:
    def __init__(
        self, http: httpx2.AsyncClient, viewing: Viewing, on_event: Callable[[Sighting], object]
    ) -> None:
        self._http, self._viewing, self._on_event = http, viewing, on_event
        self._path = f"/api/runs/{viewing.request.run_id}"

    async def watch(self) -> None:
        """From the request to the end, or until the run has been silent for too long."""
        viewing = self._viewing
        with suppress(TimeoutError, httpx2.HTTPStatusError):  # The receipt tells what is missing.
            async with asyncio.timeout(PATIENCE) as patience:
                body = viewing.request.model_dump(mode="json", exclude_defaults=True)
                (await self._send("POST", "/api/runs", body)).raise_for_status()
                viewing.accepted_at = time.time()
                while not viewing.is_done:
                    with suppress(httpx2.TransportError):
                        await self._follow(patience)
                    await asyncio.sleep(0 if viewing.is_done else _RETRY)

    async def fetch_document(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                if (response := await self._send("GET", self._path)).is_success:
                    self._viewing.document = Run.model_validate_json(response.content)

    async def _follow(self, patience: asyncio.Timeout) -> None:
        events = self._viewing.events
        headers = {"Last-Event-ID": str(events[-1].id)} if events else {}
        async with self._http.sse(f"{self._path}/stream", headers=headers) as stream:
            if stream.response.status_code == httpx2.codes.SERVICE_UNAVAILABLE:
                return
            stream.response.raise_for_status()
            self._viewing.connections += 1
            async for event in stream:
                if event.event not in _DATA:
                    continue
                data = _DATA[event.event].model_validate_json(event.data)
                events.append(Sighting(int(event.id), data, time.time()))
                patience.reschedule(asyncio.get_running_loop().time() + PATIENCE)
                self._on_event(events[-1])
                # The model asks to pay again only when the bank has said that it has not been paid.
                if isinstance(data, Step) and data.status is StepStatus.WAITING:
                    approval = f"{self._path}/steps/{data.step_number}/approval"
                    await self._send("POST", approval, {"approved": True, "by": "the drill"})

    async def _send(self, method: str, path: str, body: Any = None) -> httpx2.Response:
        """Only an outage is waited out. A 500 is a fault, and is left to show."""
        while True:
            with suppress(httpx2.TransportError):
                response = await self._http.request(method, path, json=body)
                if response.status_code != httpx2.codes.SERVICE_UNAVAILABLE:
                    return response
            await asyncio.sleep(_RETRY)
