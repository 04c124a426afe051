"""Everything outside Perdure: a model, a bank and a search engine, which keep their own count.

Every reply carries a nonce. So what the journal holds tells which of a call's attempts it recorded,
without trusting the journal's own account of them.
"""

import asyncio
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from aiohttp import web

from perdure.local.drill import script
from perdure.testing import Request, Result, ScriptedModel, ScriptedWeb
from perdure.testing.replies import Piece, Scripted

NONCE = re.compile(r"\bref-[0-9a-f]{10}\b")


class Subject(NamedTuple):
    """One intended call, which every attempt at it shares."""

    run_id: str
    side: Literal["model", "tool"]
    name: str


@dataclass
class Books:
    """What the outside saw."""

    replies: defaultdict[Subject, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The nonce given to each attempt at a call, in the order of their arrival."""
    payments: Counter[tuple[str, int]] = field(default_factory=Counter)
    """By run and invoice."""

    def enter(self, subject: Subject) -> str:
        self.replies[subject].append(nonce := f"ref-{secrets.token_hex(5)}")
        return nonce


@dataclass
class Cue:
    """Holds a call in flight, from when it has `arrived` until it is `released`."""

    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)


class World:
    def __init__(
        self, model: ScriptedModel, site: ScriptedWeb, latency: Callable[[], float]
    ) -> None:
        self.model, self.site, self.books = model, site, Books()
        self.bank = f"{site.url}/bank"
        self._latency = latency
        self._cues: dict[Subject, Cue] = {}
        model.respond(self._think)
        site.respond(self._search)
        site.route("bank/pay", self._pay)
        site.route("bank/check", self._check)

    def hold_turn(self, run_id: str, turn: int) -> Cue:
        """Hold the first attempt at an agent's model call."""
        return self._cues.setdefault(Subject(run_id, "model", f"act {turn}"), Cue())

    def hold_payment(self, run_id: str, invoice: int) -> Cue:
        """Hold a payment at the worst moment: the money has gone, and the worker does not know."""
        return self._cues.setdefault(_payment(run_id, invoice), Cue())

    async def _think(self, request: Request) -> Scripted:
        run_id, turn = script.turn_of(request)
        subject = Subject(run_id, "model", turn)
        nonce, (text, call) = self.books.enter(subject), script.speak(request)
        await self._held(subject)
        words: list[Piece] = [text, self._latency(), f" ({nonce})"]
        return [*words, call] if call else words

    async def _pay(self, request: web.Request) -> web.Response:
        order = await request.json()
        subject = _payment(order["run_id"], order["invoice"])
        nonce = self.books.enter(subject)
        self.books.payments[order["run_id"], order["invoice"]] += 1
        await self._held(subject)
        await asyncio.sleep(self._latency() / 2)
        return web.Response(text=f"Invoice {order['invoice']} {script.PAID} ({nonce})")

    async def _check(self, request: web.Request) -> web.Response:
        order = await request.json()
        nonce = self.books.enter(Subject(order["run_id"], "tool", f"check {order['key']}"))
        await asyncio.sleep(self._latency() / 2)
        paid = self.books.payments[order["run_id"], order["invoice"]]
        state = script.PAID if paid else script.UNPAID
        return web.Response(text=f"Invoice {order['invoice']} {state} ({nonce})")

    def _search(self, query: str) -> list[str | Result]:
        nonce = self.books.enter(Subject(script.run_in(query), "tool", f"search {query}"))
        return [self.site.page(nonce, f"{script.fact_for(query)}. Filed as {nonce}.", title=nonce)]

    async def _held(self, subject: Subject) -> None:
        if cue := self._cues.pop(subject, None):
            cue.arrived.set()
            await cue.released.wait()


@asynccontextmanager
async def open_world(latency: Callable[[], float]) -> AsyncIterator[World]:
    """`latency` gives the seconds that a model call takes. The bank takes half as long."""
    async with ScriptedModel(keep_requests=False) as model, ScriptedWeb() as site:
        yield World(model, site, latency)


def _payment(run_id: str, invoice: int) -> Subject:
    return Subject(run_id, "tool", f"pay {invoice}")
