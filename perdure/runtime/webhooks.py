"""Delivering the outbox of webhooks. No run waits for this, so it can neither fail nor slow one."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

import aiohttp
from standardwebhooks import Webhook

from perdure.settings import Settings
from perdure.store.database import Database
from perdure.store.workers import sql

log = logging.getLogger(__name__)

_TIMEOUT = 15
_AT_ONCE = 50
_MOST_ATTEMPTS = 80  # The pause doubles up to an hour, so that is about three days.


class Webhooks:
    def __init__(self, settings: Settings, database: Database, http: aiohttp.ClientSession) -> None:
        assert settings.webhook_url and settings.webhook_secret  # noqa: PT018
        self._url = settings.webhook_url.get_secret_value()
        self._task_queue = settings.task_queue
        self._database = database
        self._http = http
        self._signer = Webhook(settings.webhook_secret.get_secret_value())
        self._sending: set[asyncio.Task[None]] = set()

    async def deliver(self) -> None:
        """Start sending all that is due. A worker that dies meanwhile only loses its lease."""
        lease = {"task_queue": self._task_queue, "lease": _TIMEOUT + 5}
        while due := await self._database.rows(sql.lease_webhooks, limit=self._room, **lease):
            for webhook in due:
                self._sending.add(sending := asyncio.create_task(self._send(*webhook)))
                sending.add_done_callback(self._sending.discard)
            if not self._room:
                await asyncio.wait(self._sending, return_when=asyncio.FIRST_COMPLETED)

    async def flush(self) -> None:
        """One last short attempt before the worker stops. The next worker sends what is left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(3):
                await self.deliver()
                await asyncio.gather(*self._sending, return_exceptions=True)
        for sending in self._sending:
            sending.cancel()

    @property
    def _room(self) -> int:
        return _AT_ONCE - len(self._sending)

    async def _send(self, id: UUID, body: str, attempts: int) -> None:
        if (problem := await self._post(f"msg_{id.hex}", body)) and attempts < _MOST_ATTEMPTS:
            log.warning("A webhook to PERDURE_WEBHOOK_URL will be sent again: %s.", problem)
            delay = min(3_600, 2 ** (attempts - 1))
            await self._database.rows(sql.put_off_webhook, id=id, delay=delay)
            return
        if problem:
            log.error("Gave up on a webhook after %d attempts: %s.", attempts, problem)
        await self._database.rows(sql.drop_webhook, id=id)

    async def _post(self, id: str, body: str) -> str | None:
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, body),
        }
        try:
            async with self._http.post(
                self._url,
                data=body.encode(),
                headers=headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(_TIMEOUT),
            ) as response:
                return None if 200 <= response.status < 300 else f"HTTP {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__
