"""Time and memory from 50 MB of files to the first digest, and to the next.

    python -m benchmarks.documents XQUAD [--files 1000 1 10000] [--language en]

The files are XQuAD's words in random order, with rare made-up ones among them, and one sentence to
find. Times leave out the start of the process and the servers. Memory is the peak proportional set
size of this process, the readers and Postgres together (Linux only).
"""

import argparse
import asyncio
import random
import string
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.digest import digest_for, scratch_settings
from perdure.documents.embeddings import Embeddings
from perdure.local.stack import open_stack
from perdure.store.database import open_database
from perdure.store.documents import Documents

TOTAL_BYTES = 50_000_000
NEEDLE = "The lighthouse keeper of Skerrow kept 4,817 jars of marmalade."
QUESTION = "How many jars of marmalade did the lighthouse keeper have in the first year of the war?"


def write_corpus(folder: Path, words: list[str], files: int) -> None:
    chance = random.Random(0)
    for number in range(files):
        with (folder / f"{number:05}.md").open("wb") as file:
            if number == files // 2:
                file.write(f"{NEEDLE}\n\n".encode())
            while file.tell() < TOTAL_BYTES // files:
                rare = "".join(chance.choices(string.ascii_lowercase, k=8))
                file.write(" ".join([*chance.choices(words, k=60), f"{rare}.\n\n"]).encode())


class Watch:
    """The most memory in use, and the longest that the event loop was held."""

    def __init__(self, postgres: int) -> None:
        self._roots = [psutil.Process(), psutil.Process(postgres)]
        self.memory = 0
        self.stall = 0.0

    async def watch_memory(self) -> None:
        while True:
            self.memory = max(self.memory, await asyncio.to_thread(self._in_use))
            await asyncio.sleep(0.5)

    async def watch_loop(self) -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.01)
            self.stall = max(self.stall, time.perf_counter() - before)

    def cpu(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._processes())

    def _processes(self) -> set[psutil.Process]:
        return {each for root in self._roots for each in (root, *root.children(recursive=True))}

    def _in_use(self) -> int:
        try:
            return sum(process.memory_full_info().pss for process in self._processes())
        except psutil.NoSuchProcess:
            return 0


async def measure(folder: Path, home: str) -> None:
    async with (
        open_stack(scratch_settings(home), temporal=False) as stack,
        open_database(stack.database_url) as database,
    ):
        embeddings = Embeddings(scratch_settings(home))
        documents = Documents(database, embeddings=embeddings)
        watch = Watch(stack.pids()["postgres"])
        tasks = [asyncio.create_task(watch.watch_memory()), asyncio.create_task(watch.watch_loop())]
        for label in ("first", "next"):
            started = time.perf_counter()
            added = await documents.add_paths([folder])
            stored = time.perf_counter()
            found = NEEDLE in (await digest_for(QUESTION, documents, added, embeddings)).text
            ended = time.perf_counter()
            print(
                f"{len(added):,} files, {label} digest: {ended - started:.1f} s "
                f"(search {ended - stored:.2f} s), sentence {'found' if found else 'MISSED'}"
            )
        for task in tasks:
            task.cancel()
        size = await database.pool.fetchval("SELECT pg_database_size(current_database())")
        print(
            f"  peak memory {watch.memory / 1e6:,.0f} MB, database {size / 1e6:,.0f} MB, "
            f"longest stall of the event loop {watch.stall:.2f} s, "
            f"{watch.cpu():.0f} CPU s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("xquad", type=Path)
    parser.add_argument("--files", type=int, nargs="+", default=[1_000, 1, 10_000])
    parser.add_argument("--language", default="en")
    options = parser.parse_args()
    articles = sorted((options.xquad / options.language).iterdir())
    words = [word for article in articles for word in article.read_text("utf-8").split()]
    for files in options.files:
        with (
            tempfile.TemporaryDirectory(prefix="perdure-corpus-") as folder,
            tempfile.TemporaryDirectory(prefix="perdure-benchmark-") as home,
        ):
            write_corpus(Path(folder), words, files)
            asyncio.run(measure(Path(folder), home))


if __name__ == "__main__":
    main()
