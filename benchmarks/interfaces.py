"""Every feature through the CLI, HTTP and `Client`, at its usual size and at ten times that.

    python -m benchmarks.interfaces [--only commands|features] [--repeats 3]

The usual size is a run of 10 turns of 8 KB, a goal of 1,000 characters, a file of 100 KB, and pages
of 50 among 1,000 stored runs. Start, fork and resume are timed until the run is accepted.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from statistics import median
from typing import Any, NamedTuple

import aiohttp
import uvloop

from benchmarks.harness import workload
from benchmarks.harness.rig import Rig, open_rig, request, timed
from benchmarks.scale.stored import seed

_WAYS = ("CLI", "HTTP", "Client")
_SCALES = (1, 10)


class Feature(NamedTuple):
    """One use of a feature, in each of the three ways."""

    cli: list[str]
    http: tuple[str, str, dict[str, Any]]
    client: Callable[[], Awaitable[object]]


class Features:
    """Each method prepares, off the clock, what one use of a feature needs."""

    def __init__(self, rig: Rig, scale: int, run_id: str, last_step: int) -> None:
        self._rig, self._client, self._scale = rig, rig.client, scale
        self._id, self._path, self._last = run_id, f"/api/runs/{run_id}", last_step

    async def start(self) -> Feature:
        goal = f"{request(1)['goal']} {workload.PROSE[: 1_000 * self._scale]}"
        return Feature(
            ["run", goal, "--detach"],
            ("POST", "/api/runs", {"json": {"goal": goal}}),
            lambda: self._client.start(goal),
        )

    async def get(self) -> Feature:
        return Feature(
            ["show", self._id], ("GET", self._path, {}), lambda: self._client.get(self._id)
        )

    async def list(self) -> Feature:
        limit = 50 * self._scale
        return Feature(
            ["list", f"--limit={limit}"],
            ("GET", f"/api/runs?limit={limit}", {}),
            lambda: self._client.list(limit=limit),
        )

    async def search(self) -> Feature:
        limit = 50 * self._scale
        return Feature(
            ["list", f"--limit={limit}", "--query=object"],
            ("GET", f"/api/runs?limit={limit}&q=object", {}),
            lambda: self._client.list(limit=limit, q="object"),
        )

    async def stream(self) -> Feature:
        async def events() -> object:
            return [event async for event in self._client.stream(self._id)]

        return Feature(["show", self._id, "--follow"], ("GET", f"{self._path}/stream", {}), events)

    async def fork(self) -> Feature:
        return Feature(
            ["fork", self._id, f"--at={self._last}", "--detach"],
            ("POST", f"{self._path}/fork", {"json": {"at": self._last}}),
            lambda: self._client.fork(self._id, at=self._last),
        )

    async def resume(self) -> Feature:
        stopped = await self._stopped_copy()
        return Feature(
            ["resume", stopped, "--max-iter=1000", "--detach"],
            ("POST", f"/api/runs/{stopped}/resume", {"json": {"max_iter": 1_000}}),
            lambda: self._client.resume(stopped, max_iter=1_000),
        )

    async def replay(self) -> Feature:
        return Feature(
            ["replay", self._id],
            ("POST", f"{self._path}/replay", {}),
            lambda: self._client.replay(self._id),
        )

    async def export(self) -> Feature:
        return Feature(
            ["export", self._id, "--format=html"],
            ("GET", f"{self._path}/export?format=html", {}),
            lambda: self._client.export(self._id, "html"),
        )

    async def upload(self) -> Feature:
        pages = [await workload.fetch(page, 1_000) for page in range(100 * self._scale)]
        file = self._rig.folder / f"{workload.new_name()}.md"  # A known file is not read again.
        file.write_bytes(data := "\n\n".join(pages).encode())
        form = aiohttp.FormData()
        form.add_field("file", data, filename=file.name)
        return Feature(
            ["documents", "add", str(file)],
            ("POST", "/api/documents", {"data": form}),
            lambda: self._client.documents.add(file.name, data),
        )

    async def stats(self) -> Feature:
        return Feature(["stats"], ("GET", "/api/stats", {}), self._client.stats)

    async def delete(self) -> Feature:
        copy = await self._stopped_copy()
        return Feature(
            ["delete", copy],
            ("DELETE", f"/api/runs/{copy}", {}),
            lambda: self._client.delete(copy),
        )

    async def _stopped_copy(self) -> str:
        copy = await self._client.fork(self._id, at=self._last, max_iter=10 * self._scale)
        return (await self._client.wait(copy.run_id)).run_id


_FEATURES = [name for name in vars(Features) if not name.startswith("_")]


async def commands(repeats: int) -> None:
    async with open_rig(servers=False) as rig:
        first, *later = [await _to_first_call(rig) for _ in range(1 + repeats)]
        print(f"From a stopped stack to the first model call: {median(later):.2f} s")
        print(f"  in a new home, with the programs downloaded: {first:.2f} s")
        await rig.start_servers()
        await rig.start_api("up")
        run = await rig.run(10, workload.LARGE)
        for arguments in (["--help"], ["list"], ["show", run.run_id]):
            times = [(await timed(rig.command(*arguments)))[0] for _ in range(3 * repeats)]
            spread = f"{min(times):.2f} to {max(times):.2f}"
            print(f"perdure {arguments[0]}: {median(times):.2f} s ({spread})", flush=True)


async def _to_first_call(rig: Rig) -> float:
    run, started = request(1), time.time()
    await rig.command("run", run["goal"])
    return (await rig.tally([run["run_id"]])).runs[run["run_id"]].times[0] - started


async def features(repeats: int) -> None:
    table: dict[str, dict[tuple[str, int], float]] = defaultdict(dict)
    for scale in _SCALES:
        async with open_rig() as rig:
            await seed(rig, 1_000 * scale)
            await rig.start_api("up")
            run = await rig.run(10 * scale, workload.LARGE)
            prepared = Features(rig, scale, run.run_id, run.step_count)
            for name in _FEATURES:
                print(f"{name} at {scale}x", file=sys.stderr)
                for way in _WAYS:
                    times = [await _use(rig, getattr(prepared, name), way) for _ in range(repeats)]
                    table[name][way, scale] = 1000 * median(times)
    columns = [(way, scale) for way in _WAYS for scale in _SCALES]
    print("\n| median ms |", *(f"{way} {scale}x |" for way, scale in columns))
    print("|---|" + "--:|" * len(columns))
    for name, row in table.items():
        print(f"| {name} |", *(f"{row[column]:,.0f} |" for column in columns))


async def _use(rig: Rig, prepare: Callable[[], Awaitable[Feature]], way: str) -> float:
    feature = await prepare()
    await rig.settled()  # Or the runs that earlier uses started would be in the way.
    started = time.perf_counter()
    if way == "CLI":
        await rig.command(*feature.cli)
    elif way == "HTTP":
        method, path, options = feature.http
        async with rig.http.request(method, rig.api + path, **options) as response:
            await response.read()
    else:
        await feature.client()
    return time.perf_counter() - started


def main() -> None:
    parts = {part.__name__: part for part in (commands, features)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        uvloop.run(parts[name](options.repeats))


if __name__ == "__main__":
    main()
