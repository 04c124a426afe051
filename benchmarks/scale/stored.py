"""Reading from a database of many finished runs.

They are copies, made by SQL, of three real agent runs and one real research run, with new goals,
statuses and dates. Each research run is remembered, with an invented embedding.
"""

import random
from argparse import Namespace
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np

from benchmarks.harness.rig import Rig, each, timed
from benchmarks.harness.workload import PROSE
from benchmarks.recall import invented
from benchmarks.web_path import Researcher
from perdure.contracts import Kind, Status
from perdure.store.memory import Memory
from perdure.testing import ScriptedModel

_COPIES = Path(__file__).with_name("copies.sql").read_text()
_STATUSES = {"completed": 90, "failed": 5, "cancelled": 3, "max_iter": 1.9, "over_budget": 0.1}
_WORDS = PROSE.split()
_SAMPLES = 30


async def stored(rig: Rig, options: Namespace) -> None:
    client, chance = rig.client, random.Random(0)
    seeding, topics = await timed(seed(rig, options.stored))
    steps, size = await client.database.pool.fetchrow(
        "SELECT count(*), pg_database_size(current_database()) FROM steps"
    )
    print(
        f"stored: {options.stored:,} runs, {steps:,} steps, {len(topics):,} memories, "
        f"{size / 1e6:,.0f} MB, seeded in {seeding:.0f} s. Through Client, in ms:"
    )
    deep = None
    for _ in range(options.stored // 2_000):
        deep = (await client.list(limit=1_000, cursor=deep)).next

    def any_run() -> str:
        return f"copy-{chance.randrange(options.stored)}"

    async def recall() -> None:
        n = chance.choice(list(topics.values()))
        goal, embedding = invented(n)
        memory = Memory(client.database)
        if not await memory.recall(goal, documents=[], embedding=embedding, exclude=uuid4()):
            raise RuntimeError(f"Run copy-{n} was not recalled by its own topic.")

    reads: dict[str, Callable[[], Awaitable[object]]] = {
        "list": client.list,
        "list, from halfway": lambda: client.list(cursor=deep),
        "filter, rare status and kind": lambda: client.list(
            status=Status.OVER_BUDGET, kind=Kind.RESEARCH
        ),
        "search, a word": lambda: client.list(q=chance.choice(_WORDS)),
        "search, a phrase": lambda: client.list(q=_passage(chance, 4)),
        "search, no match": lambda: client.list(q="the zebra of the class"),
        "search, two letters, no match": lambda: client.list(q="qz"),
        "search, an id": lambda: client.list(q=any_run()),
        "open": lambda: client.get(any_run()),
        "recall, less the embedding": recall,
        "stats": client.stats,
    }
    for name, read in reads.items():
        times = [1000 * (await timed(read()))[0] for _ in range(_SAMPLES)]
        print(f"  {name:30} median {np.median(times):7.1f}, most {max(times):7.1f}", flush=True)


async def seed(rig: Rig, count: int) -> dict[UUID, int]:
    """Store finished runs, before any worker is up. Returns the number of each remembered one."""
    originals = await _originals(rig)
    chance, year = random.Random(0), timedelta(days=365)
    first = datetime.now(UTC) - year
    statuses = chance.choices(list(_STATUSES), list(_STATUSES.values()), k=count)
    wanted = [
        (n, uuid4(), originals[n % len(originals)], _goal(chance), status, first + year * n / count)
        for n, status in enumerate(statuses)
    ]
    async with rig.client.database.pool.acquire() as connection:
        await connection.execute(
            "CREATE TEMP TABLE wanted "
            "(n integer, id uuid, original text, goal text, status text, at timestamptz)"
        )
        await connection.copy_records_to_table("wanted", records=wanted)
        await connection.execute(_COPIES, timeout=3_600)
    memory = Memory(rig.client.database)
    topics = {run: n for n, run, original, *_ in wanted if original == originals[-1]}

    async def remember(run: UUID) -> None:
        goal, embedding = invented(topics[run])
        await memory.remember(run, goal, [], [], embedding)

    await each(topics, remember, at_once=4)
    await rig.client.database.pool.execute("VACUUM ANALYZE", timeout=3_600)  # As autovacuum would.
    return topics


async def _originals(rig: Rig) -> list[str]:
    """The ids of real runs. The last is research."""
    worker = await rig.start_worker()
    agents = [(await rig.run(turns, 500)).run_id for turns in (1, 3, 8)]
    worker.terminate()
    await worker.wait()
    questions = ["What is an assert statement?", "How does an assignment bind a name?"]
    rig.web.page("reference", PROSE[:3_000], title="Simple statements")
    async with ScriptedModel() as model:
        model.respond(Researcher(questions))
        worker = await rig.start_worker(**model.env)
        research = await rig.client.run("Python's statements", kind="research", memory=False)
        worker.terminate()
        await worker.wait()
    if research.status is not Status.COMPLETED:
        raise rig.failure(f"The research to copy ended {research.status}: {research.error}")
    return [*agents, research.run_id]


def _goal(chance: random.Random) -> str:
    return " ".join(_passage(chance, chance.randint(3, 12)) for _ in range(2))


def _passage(chance: random.Random, words: int) -> str:
    start = chance.randrange(len(_WORDS) - words)
    return " ".join(_WORDS[start : start + words])
