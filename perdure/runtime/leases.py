"""A second witness that a call is alive, for when Temporal has lost track of it.

Temporal gives an activity up when its heartbeats stop, which they also do when Temporal itself is
down or overloaded. The call is then still under way on a healthy worker. So each worker lists its
calls in Postgres, goes on with those that were only given up, and lets a retry wait for them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio import activity

from perdure.store.database import Database
from perdure.store.workers import sql

T = TypeVar("T")

RENEW_EVERY = 1
_LASTS = 3  # Seconds: under the heartbeat timeout, so a dead worker's retries never wait.
_LOOK_EVERY = 0.5


class Leases:
    def __init__(self, database: Database, worker: str) -> None:
        self._database, self._worker = database, worker
        self._calls: set[str] = set()
        self._listed = False

    async def renew(self) -> None:
        """One write for all calls. Those quick enough to fall between two cost nothing."""
        if self._calls or self._listed:
            self._listed = bool(self._calls)
            calls = list(self._calls)
            await self._database.rows(sql.renew, worker=self._worker, calls=calls, seconds=_LASTS)

    async def hold(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the current activity's work, once no earlier attempt is still at it."""
        info = activity.info()
        key = f"{info.workflow_run_id}/{info.activity_id}"
        while info.attempt > 1 and await self._is_held(key):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_EVERY)
        call = asyncio.ensure_future(work())
        self._calls.add(key)
        try:
            await asyncio.wait([call])
        except asyncio.CancelledError:
            while _was_only_given_up() and not call.done() and await self._is_wanted():
                await asyncio.wait([call], timeout=_LOOK_EVERY)
            if call.cancel():
                await asyncio.wait([call])
        finally:
            self._calls.discard(key)
        return call.result()

    async def _is_held(self, key: str) -> bool:
        elsewhere = await self._database.value(sql.is_held, worker=self._worker, call=key)
        return elsewhere or key in self._calls

    async def _is_wanted(self) -> bool:
        info = activity.info()
        run = {"run_id": info.workflow_id, "execution": info.workflow_run_id}
        return bool(await self._database.value(sql.is_open, **run))


def _was_only_given_up() -> bool:
    why = activity.cancellation_details()
    return bool(why and (why.timed_out or why.not_found) and not why.worker_shutdown)
