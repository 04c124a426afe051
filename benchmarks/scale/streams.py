"""From a step's write in Postgres to its arrival over server-sent events.

The clock starts inside the writing transaction, before its commit. All readers share this process,
so the time that they wait for each other counts too.
"""

import asyncio
import random
import time
from argparse import Namespace
from datetime import datetime

import numpy as np
import orjson
from aiohttp import ClientResponse

from benchmarks.harness.rig import Rig, each, megabytes

_TURNS = 9_999  # They are still going when the reading ends.
_ONE_RUN_DELAY = 0.5


async def streams(rig: Rig, options: Namespace) -> None:
    await rig.start_worker()
    api, count, chance = await rig.start_api(), options.streams, random.Random(0)
    shared = await rig.start(_TURNS, delay=_ONE_RUN_DELAY)
    print(f"streams: {count} on one run: {await _read(rig, count * [shared], options.seconds)}")
    await rig.client.cancel(shared)
    # Uneven delays, or the runs would all write in the same instant.
    delays = [options.delay * chance.uniform(0.25, 1.75) for _ in range(count)]
    names = await each(delays, lambda delay: rig.start(_TURNS, delay=delay))
    while not all(calls.turns for calls in (await rig.tally(names)).runs.values()):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    print(f"  {count} on a run each: {await _read(rig, names, options.seconds)}")
    print(f"  API process: {megabytes(api):.0f} MB")


async def _read(rig: Rig, names: list[str], seconds: float) -> str:
    arrivals: list[tuple[float, bytes]] = []

    async def follow(name: str) -> asyncio.Task[None]:
        response = await rig.http.get(f"{rig.api}/api/runs/{name}/stream")
        return asyncio.create_task(_collect(response, arrivals))

    readers = await each(names, follow, at_once=50)
    opened = time.time()
    ended, _ = await asyncio.wait(readers, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for reader in readers:
        reader.cancel()
    if ended:
        raise rig.failure(f"A stream ended early ({ended.pop().exception()!r})")
    writes = ((arrived, _written(data)) for arrived, data in arrivals)
    lags = [1000 * (arrived - written) for arrived, written in writes if written > opened]
    p50, p95 = np.percentile(lags, [50, 95])
    return (
        f"median {p50:.0f} ms, 95th percentile {p95:.0f} ms, most {max(lags):.0f} ms "
        f"({len(lags):,} step events in {seconds:g} s)"
    )


async def _collect(response: ClientResponse, arrivals: list[tuple[float, bytes]]) -> None:
    """Only note the time. Parsing waits until the end, so that it delays no other reader."""
    async with response:
        event = b""
        async for line in response.content:
            if line.startswith(b"event:"):
                event = line[6:].strip()
            elif line.startswith(b"data:") and event == b"step":
                arrivals.append((time.time(), line[5:]))


def _written(data: bytes) -> float:
    step = orjson.loads(data)
    at = step["timestamp"] if step["status"] == "running" else step["completed_at"]
    return datetime.fromisoformat(at).timestamp()
