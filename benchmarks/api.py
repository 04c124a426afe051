"""The API under load: a long run's document, open streams, and statistics over many runs.

python -m benchmarks.api [--streams 500] [--runs 100000]

The API is a real `perdure api` process. Its readers share this one, and their time is included.
"""

import argparse
import asyncio
import secrets
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import psutil

from perdure.client import Client
from perdure.local.ports import free_port
from perdure.settings import Settings

FILL = Path(__file__).with_suffix(".sql").read_text()
RESULT = secrets.token_hex(4_000)


async def timed(http: aiohttp.ClientSession, path: str, times: int = 5) -> None:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        async with http.get(path) as response:
            size = len(await response.read())
        seconds.append(time.perf_counter() - began)
    print(f"  {path}: {statistics.median(seconds) * 1000:.0f} ms, {size / 1000:,.0f} KB")


async def fan_out(
    http: aiohttp.ClientSession, client: Client, api: psutil.Process, run_ids: list[str]
) -> None:
    """From just before a step's event is written until the last of its readers has it."""
    waits = []
    async with AsyncExitStack() as held:
        readers: dict[str, list[aiohttp.StreamReader]] = {}
        for run_id in run_ids:
            response = await held.enter_async_context(http.get(f"/api/runs/{run_id}/stream"))
            await response.content.readuntil(b"\n\n")
            readers.setdefault(run_id, []).append(response.content)
        await asyncio.sleep(1)
        idle = sum(api.cpu_times()[:2])
        for run_id in run_ids[:50]:
            began = time.perf_counter()
            await client.database.pool.execute(
                "SELECT emit_step(id, 1, 'completed') FROM runs WHERE run_id = $1", run_id
            )
            for reader in readers[run_id]:
                while b"event: step" not in await reader.readuntil(b"\n\n"):
                    pass
            waits.append((time.perf_counter() - began) * 1000)
            await asyncio.sleep(0.05)
        busy = (sum(api.cpu_times()[:2]) - idle) * 1000 / len(waits)
    print(
        f"  {len(run_ids)} streams on {len(readers)} runs: "
        f"median {statistics.median(waits):.0f} ms, worst {max(waits):.0f} ms; "
        f"the API used {busy:.0f} ms of CPU a step"
    )


async def measure(
    http: aiohttp.ClientSession, client: Client, api: psutil.Process, streams: int, runs: int
) -> None:
    execute = client.database.pool.execute
    print("A run of 2,000 steps with 8 KB results")
    await execute(FILL, "long", 1, 2_000, RESULT, 1)
    await timed(http, "/api/runs/long1")
    await timed(http, "/api/runs/long1?clip=500")

    print("A step with an 8 KB result, until its last reader has it")
    await execute(FILL, "open", streams + 1, 1, RESULT, 0)
    await fan_out(http, client, api, ["open1"] * streams)
    await fan_out(http, client, api, [f"open{n + 2}" for n in range(streams)])

    print(f"{runs:,} runs of 6 steps, over 360 days")
    await execute(FILL, "past", runs, 6, "A result", 360)
    await execute("VACUUM ANALYZE")
    for path in ("/api/stats", "/api/stats?days=365", "/api/runs"):
        await timed(http, path, 3)
    for _ in ("counted", "kept"):
        await timed(http, "/metrics", 1)


async def main(streams: int, runs: int) -> None:
    async with AsyncExitStack() as held:
        home, port = held.enter_context(tempfile.TemporaryDirectory()), free_port()
        settings = Settings(_env_file=None, home=Path(home), temporal_port=free_port())
        client = await held.enter_async_context(Client(settings, worker=False))
        servers = {
            "PERDURE_DATABASE_URL": client.stack.database_url,
            "TEMPORAL_ADDRESS": client.stack.temporal_address,
            "PYTHONPATH": str(Path(__file__).parents[1]),
        }
        api = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "perdure", "api", "--port", str(port), env=servers, cwd=home
        )
        held.push_async_callback(api.wait)
        held.callback(api.terminate)
        http = await held.enter_async_context(
            aiohttp.ClientSession(
                f"http://127.0.0.1:{port}",
                connector=aiohttp.TCPConnector(limit=0),
                raise_for_status=True,
            )
        )
        while api.returncode is None:
            with suppress(aiohttp.ClientError):
                async with http.get("/healthz"):
                    break
            await asyncio.sleep(0.1)
        await measure(http, client, psutil.Process(api.pid), streams, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--runs", type=int, default=100_000)
    asyncio.run(main(**vars(parser.parse_args())))
