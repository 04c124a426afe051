"""The two drills: one run with a kill at each worst moment, and many runs with kills at random."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random
from typing import Protocol

from perdure.contracts import Kind
from perdure.local.drill import script
from perdure.local.drill.cluster import Cluster, Victim, open_cluster, together
from perdure.local.drill.receipt import Kill, Receipt, Strike, aftermath, audit
from perdure.local.drill.viewer import Sighting, Viewer, Viewing
from perdure.local.drill.world import Cue, World, open_world

_DEMO_INVOICES = 7
_DEMO_LATENCY = 0.4
_CHAOS_INVOICES = 4
_CHAOS_LATENCY = (0.2, 1.5)
_SECONDS_A_KILL = 3.0
_MOST_IN_FLIGHT = 50  # A slow machine takes longer, where it would otherwise drown.


class Audience(Protocol):
    def saw(self, viewing: Viewing, event: Sighting) -> None: ...
    def killed(self, strike: Strike) -> None: ...
    def recovered(self, kill: Kill) -> None: ...


class Drill:
    def __init__(self, world: World, cluster: Cluster, audience: Audience) -> None:
        self.world, self.cluster, self._audience = world, cluster, audience
        self._viewings: list[Viewing] = []
        self._viewers: list[Viewer] = []
        self._strikes: list[Strike] = []
        self._news = asyncio.Event()
        self._began = time.monotonic()

    async def demo(self) -> Receipt:
        """One agent pays its invoices, and each process is killed with a call in flight."""
        viewing = self._plan(1, Kind.AGENT, _DEMO_INVOICES)
        run_id, world = viewing.request.run_id or "", self.world
        # The turn that checks on the interrupted payment puts invoice 5 at turn 6.
        scenes = [
            (
                Victim.WORKER,
                world.hold_payment(run_id, 2),
                "a payment awaits its reply",
            ),
            (Victim.API, world.hold_payment(run_id, 3), "this stream is open"),
            (Victim.POSTGRES, world.hold_turn(run_id, 6), "the model is writing a reply"),
            (Victim.TEMPORAL, world.hold_payment(run_id, 6), "a payment is under way"),
        ]
        async with together() as group:
            directing = group.create_task(self._direct(scenes))
            await self._watch(viewing)
            directing.cancel()  # A run that has failed comes to no more cues.
        return await self._receipt()

    async def _direct(self, scenes: list[tuple[Victim, Cue, str]]) -> None:
        for victim, cue, during in scenes:
            await cue.arrived.wait()
            await asyncio.sleep(_DEMO_LATENCY)  # For the audience to see the step first.
            strike = self._strike(victim, during)
            cue.released.set()
            async with together() as group:
                group.create_task(self.cluster.revive(victim, strike.pid))
                while (kill := aftermath(strike, self._viewings)).seconds_to_recover is None:
                    self._news.clear()
                    await self._news.wait()
                self._audience.recovered(kill)

    async def chaos(self, runs: int, kills: int, seed: int) -> Receipt:
        """Each slot of time has its share of the runs and one kill, at random moments."""
        random, room = Random(seed), asyncio.Semaphore(_MOST_IN_FLIGHT)
        victims = [v for _ in range(0, kills, 4) for v in random.sample(list(Victim), 4)][:kills]
        slots = max(1, kills)
        reviving: dict[Victim, asyncio.Task[None]] = {}

        async def start(viewing: Viewing, delay: float) -> None:
            await asyncio.sleep(delay)
            await self._watch(viewing)
            room.release()

        async with together() as group:
            for slot in range(slots):
                moment = random.uniform(0.1, 1) * _SECONDS_A_KILL
                if victims and victims[slot] in reviving:
                    await reviving[victims[slot]]  # Others may be down, but not this one.
                while len(self._viewings) * slots < runs * (slot + 1):
                    await room.acquire()
                    number = len(self._viewings) + 1
                    kind = Kind.AGENT if number % 2 else Kind.RESEARCH
                    viewing = self._plan(number, kind, _CHAOS_INVOICES)
                    group.create_task(start(viewing, random.uniform(0, moment)))
                await asyncio.sleep(moment)
                if victims:
                    strike = self._strike(victims[slot])
                    revival = self.cluster.revive(strike.victim, strike.pid)
                    reviving[strike.victim] = group.create_task(revival)
                await asyncio.sleep(_SECONDS_A_KILL - moment)
        return (await self._receipt()).model_copy(update={"seed": seed})

    def _plan(self, number: int, kind: Kind, invoices: int) -> Viewing:
        if kind is Kind.AGENT:
            viewing = Viewing(script.agent(number, invoices, self.world.bank), invoices)
        else:
            viewing = Viewing(script.research(number))
        self._viewings.append(viewing)
        return viewing

    async def _watch(self, viewing: Viewing) -> None:
        def saw(event: Sighting) -> None:
            self._news.set()
            self._audience.saw(viewing, event)

        self._viewers.append(viewer := Viewer(self.cluster.http, viewing, saw))
        await viewer.watch()

    def _strike(self, victim: Victim, during: str | None = None) -> Strike:
        self._strikes.append(
            strike := Strike(victim, self.cluster.kill(victim), time.time(), during)
        )
        self._audience.killed(strike)
        return strike

    async def _receipt(self) -> Receipt:
        # Read after the last kill, so that a run which a crash has undone would show.
        for viewer in self._viewers:
            await viewer.fetch_document()
        seconds = time.monotonic() - self._began
        receipt = audit(self.world.books, self._viewings, self._strikes, seconds)
        if not receipt.promises_kept:
            receipt.log = str(self.cluster.launcher.keep_log())
        return receipt


@asynccontextmanager
async def open_drill(audience: Audience, *, seed: int | None = None) -> AsyncIterator[Drill]:
    """Without a seed, set for the demo: one worker and an even pace. With one, set for chaos."""
    random = Random(seed)

    def latency() -> float:
        return _DEMO_LATENCY if seed is None else random.uniform(*_CHAOS_LATENCY)

    async with (
        open_world(latency) as world,
        open_cluster(world, workers=1 if seed is None else 2) as cluster,
    ):
        yield Drill(world, cluster, audience)
