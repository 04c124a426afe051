"""Time `read_page` on a 200 KB HTML page, and the longest that it holds the event loop.

    python -m benchmarks.read_page [--reads 30]

Each read is of a new URL on a loopback server: it is downloaded, extracted, and stored in Postgres
with its links. The first also starts a reader process and imports the parsers.
"""

import argparse
import asyncio
import random
import statistics
import string
import tempfile
import time
from collections.abc import Awaitable

from benchmarks.digest import scratch_settings
from perdure.activities.model import Model
from perdure.activities.tools.read_page import read_page
from perdure.contracts import RunRequest
from perdure.local.stack import open_stack
from perdure.settings import Settings
from perdure.store.database import Database, open_database
from perdure.store.sources import Sources
from perdure.testing.web import ScriptedWeb
from perdure.tools.context import ToolContext

PAGE_BYTES = 200_000
TICK = 0.001


def article(seed: int) -> str:
    """A menu of 100 links, then prose with a link and some emphasis in each paragraph."""
    chance = random.Random(seed)
    words = ["".join(chance.choices(string.ascii_lowercase, k=2 + n % 8)) for n in range(3_000)]

    def prose(length: int) -> str:
        return " ".join(chance.choices(words, k=length))

    def link() -> str:
        return f'<a href="/{seed}/{prose(1)}">{prose(2)}</a>'

    menu = "".join(f"<li>{link()}</li>" for _ in range(100))
    html = f"<html><head><title>{prose(4)}</title></head><body><nav><ul>{menu}</ul></nav><article>"
    while len(html) < PAGE_BYTES:
        html += f"<h2>{prose(3)}</h2>"
        for _ in range(4):
            html += f"<p>{prose(30)}. {prose(20)} {link()} <em>{prose(2)}</em>. {prose(40)}.</p>"
    return f"{html}</article></body></html>"


async def new_run(database: Database, settings: Settings, run_id: str, goal: str) -> ToolContext:
    request = RunRequest(goal=goal, run_id=run_id)
    run = await database.pool.fetchval(
        "INSERT INTO runs (run_id, kind, goal, request, fingerprint, task_queue) "
        "VALUES ($1, 'agent', $2, $3, '', 'nobody') RETURNING id",
        run_id,
        goal,
        request,
    )
    sources = Sources(database, run, 1)
    return ToolContext(run_id, request, run_id, settings, Model(settings), database, sources)


async def timed(call: Awaitable[str]) -> tuple[float, float]:
    """Milliseconds that a call takes, and that a timer is late at worst meanwhile."""
    task = asyncio.ensure_future(call)
    started, stall = time.perf_counter(), 0.0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK)
        stall = max(stall, time.perf_counter() - before - TICK)
    task.result()
    return (time.perf_counter() - started) * 1000, stall * 1000


async def measure(home: str, reads: int) -> None:
    async with (
        open_stack(scratch_settings(home), temporal=False) as stack,
        open_database(stack.database_url) as database,
        ScriptedWeb() as web,
    ):
        settings = Settings(**web.settings)
        cases = [("first read", None, 1), ("by part", None, reads), ("by query", "ab cd", reads)]
        for label, query, count in cases:
            timings = []
            for seed in range(count):
                url = web.page(f"/{label.replace(' ', '-')}/{seed}", article(seed))
                ctx = await new_run(database, settings, f"run-{len(web.visits)}", url)
                timings.append(await timed(read_page(url, ctx, query)))
            took, stalls = zip(*timings, strict=True)
            print(
                f"{label}: median {statistics.median(took):.0f} ms, slowest {max(took):.0f} ms, "
                f"longest stall of the event loop {max(stalls):.1f} ms"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reads", type=int, default=30)
    reads = parser.parse_args().reads
    with tempfile.TemporaryDirectory(prefix="perdure-benchmark-") as home:
        asyncio.run(measure(home, reads))


if __name__ == "__main__":
    main()
