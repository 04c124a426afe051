"""A contestant's process: one line of JSON in for each trial, and one line out.

    python -m benchmarks.peers.serving MODULE

The module's `open_system()` yields `run(name, goal, turns, stream)`, which returns the answer.
"""

import asyncio
import importlib
import json
import os
import sys
import time

import uvloop


async def serve(module: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints, from Python or not, goes to the log.
    async with importlib.import_module(f"benchmarks.peers.{module}").open_system() as run:
        while line := await asyncio.to_thread(sys.stdin.readline):
            runs = json.loads(line)
            started = time.perf_counter()
            answers = await asyncio.gather(*(run(**arguments) for arguments in runs))
            seconds = time.perf_counter() - started
            print(json.dumps({"seconds": seconds, "answers": answers}), file=replies, flush=True)


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
