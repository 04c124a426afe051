"""How well and how fast memory recalls earlier research.

python -m benchmarks.recall [--runs 100000]
"""

import argparse
import asyncio
import random
import tempfile
import time
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np

from perdure.documents.embeddings import Embeddings
from perdure.local.ports import free_port
from perdure.local.stack import open_stack
from perdure.settings import Settings
from perdure.store.database import Database, open_database
from perdure.store.memory import Embedding, Memory

PAIRS = Path(__file__).with_name("recall_pairs.txt")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="remembered runs to search")
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory(prefix="perdure-recall-") as home:
        settings = Settings(home=Path(home), temporal_port=free_port())
        async with open_stack(settings) as stack, open_database(stack.database_url) as database:
            for model in (settings.embedding_model, "none"):
                await quality(database, settings.model_copy(update={"embedding_model": model}))
            await speed(database, runs)


async def quality(database: Database, settings: Settings) -> None:
    memory, embeddings = Memory(database), Embeddings(settings)
    lines = [line for line in PAIRS.read_text("utf-8").splitlines() if not line.startswith("#")]
    related, recalled = [], []
    for label, first, second in (line.split(" | ") for line in lines):
        [run] = await new_runs(database, 1)
        await memory.remember(run, first, [], [], await embeddings.embed(first))
        embedding = await embeddings.embed(second)
        found = await memory.recall(second, documents=[], embedding=embedding, exclude=uuid4())
        await database.pool.execute("DELETE FROM runs WHERE id = $1", run)
        related.append(label == "+")
        recalled.append(bool(found))
    right = np.logical_and(related, recalled).sum()
    print(
        f"{embeddings.problem or settings.embedding_model}: precision {right}/{sum(recalled)}, "
        f"recall {right}/{sum(related)}, on {len(lines)} model-labelled pairs"
    )


async def speed(database: Database, count: int) -> None:
    memory, runs = Memory(database), await new_runs(database, count)

    async def remember(share: range) -> None:
        for n in share:
            goal, embedding = invented(n)
            await memory.remember(runs[n], goal, [], [], embedding)

    await asyncio.gather(*(remember(range(first, count, 4)) for first in range(4)))
    await database.pool.execute("ANALYZE")
    times, hits = [], 0
    for n in random.Random(0).choices(range(count), k=200):
        goal, embedding = invented(n)
        started = time.perf_counter()
        found = await memory.recall(goal, documents=[], embedding=embedding, exclude=uuid4())
        times.append(1000 * (time.perf_counter() - started))
        hits += runs[n] in found
    print(
        f"{count:,} runs: median {np.median(times):.0f} ms, 95th percentile "
        f"{np.percentile(times, 95):.0f} ms; found {hits} of {len(times)} repeated goals"
    )


def invented(n: int) -> tuple[str, Embedding]:
    """A goal whose words are as unevenly common as real ones, near one of 1,000 subjects."""
    chance = np.random.default_rng(n)
    ranks = np.exp(chance.uniform(0, 11, 8))
    words = ("".join(chr(97 + int(digit)) for digit in f"{rank:05.0f}") for rank in ranks)
    vector = np.random.default_rng([1, n % 1000]).normal(size=384) + chance.normal(size=384)
    return " ".join(words), Embedding("invented", vector.tolist())


async def new_runs(database: Database, count: int) -> list[UUID]:
    rows = await database.pool.fetch(
        "INSERT INTO runs (run_id, kind, goal, request, fingerprint, task_queue, status) "
        "SELECT gen_random_uuid(), 'research', '', '{}', '', '', 'completed' "
        "FROM generate_series(1, $1) RETURNING id",
        count,
    )
    return [row["id"] for row in rows]


if __name__ == "__main__":
    asyncio.run(main())
