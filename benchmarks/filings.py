"""How often the digest's first five passages hold FinanceBench's evidence page, and how fast.

    python -m benchmarks.filings QUESTIONS PDFS [--home FOLDER]
    python -m benchmarks.filings QUESTIONS PDFS --beside OTHER_PYTHON

QUESTIONS has a line of JSON for each question: its `question`, its `document` (a file in the folder
PDFS) and its evidence `pages`, counted from 1. The filings that it names are searched all together,
and then each alone. With --beside, they are only uploaded: by this release, and by the one that
OTHER_PYTHON has installed.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.digest import digest_for, scratch_settings
from perdure.documents.embeddings import Embeddings
from perdure.local.ports import free_port
from perdure.local.stack import open_stack
from perdure.store.database import open_database
from perdure.store.documents import Documents

# Run by each release in a fresh home. The CPU counts the readers, and leaves out Postgres.
UPLOAD = """
import asyncio, resource, sys, time, psutil
from pathlib import Path
from perdure import Client, Settings

def cpu():
    readers = [p for p in psutil.Process().children() if "offload" in " ".join(p.cmdline())]
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(sum(p.cpu_times()[:2]) for p in [psutil.Process(), *readers]) + sum(ended[:2])

async def main(home, port, *files):
    own = {"home": Path(home), "database_url": None, "temporal_address": None, "_env_file": None}
    async with Client(Settings(**own, temporal_port=int(port)), worker=False) as client:
        await client.documents.list()
        started, before = time.perf_counter(), cpu()
        added = await client.documents.add_paths(files)
        print(len(added), time.perf_counter() - started, cpu() - before)

asyncio.run(main(*sys.argv[1:]))
"""


def upload(python: str, files: list[Path]) -> tuple[float, float]:
    """The seconds, and the CPU seconds, until the files are ready to search."""
    with tempfile.TemporaryDirectory(prefix="perdure-benchmark-") as home:
        command = [python, "-P", "-c", UPLOAD, home, str(free_port()), *map(str, files)]
        count, seconds, cpu = subprocess.check_output(command, text=True).split()
    print(f"{python}: {count} filings in {float(seconds):.1f} s, with {float(cpu):.1f} CPU s")
    return float(seconds), float(cpu)


async def measure(cases: list[dict], files: list[Path], home: str) -> None:
    settings = scratch_settings(home)
    async with (
        open_stack(settings, temporal=False) as stack,
        open_database(stack.database_url) as database,
    ):
        embeddings = Embeddings(settings, patience=600)
        documents = Documents(database, settings, embeddings)
        added = await documents.add_paths(files)
        await embeddings.embed("Load the model before the clock starts.")
        for scope in ("all the filings", "the right filing"):
            found = doubted = 0
            seconds, cpu = [], []
            for case in cases:
                among = [d for d in added if scope.startswith("all") or d.name == case["document"]]
                started, before = time.perf_counter(), time.process_time()
                digest = await digest_for(case["question"], documents, among, embeddings)
                seconds.append(time.perf_counter() - started)
                cpu.append(time.process_time() - before)
                first = [(among[p.source].name, p.page) for p in digest.passages[:5]]
                found += any((case["document"], page) in first for page in case["pages"])
                doubted += "Nothing matches" in digest.text
            print(
                f"In {scope}: {found} of {len(cases)} ({found / len(cases):.0%}), and {doubted} "
                f"said that nothing matches well. A search takes {_spread(seconds)}, "
                f"or in CPU {_spread(cpu)}."
            )
        if embeddings.problem:
            print(embeddings.problem)


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s (at most {max(seconds):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("questions", type=Path)
    parser.add_argument("pdfs", type=Path)
    parser.add_argument(
        "--home", help="keep the documents here, so that a second run need not read them"
    )
    parser.add_argument("--beside", metavar="OTHER_PYTHON")
    options = parser.parse_args()
    cases = list(map(json.loads, options.questions.read_bytes().splitlines()))
    files = sorted({options.pdfs / case["document"] for case in cases})
    if options.beside:
        ours, theirs = upload(sys.executable, files), upload(options.beside, files)
        print(f"{theirs[0] / ours[0]:.1f} times as fast, and in CPU {theirs[1] / ours[1]:.1f}")
        return
    with tempfile.TemporaryDirectory(prefix="perdure-benchmark-") as home:
        asyncio.run(measure(cases, files, options.home or home))


if __name__ == "__main__":
    main()
