"""Everything outside Perdure: a model, a bank and a search engine, which keep their own count.

Every reply carries a nonce. So what the journal holds tells which of a call's attempts it recorded,
without trusting the journal's own account of them.
"""

import asyncio
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from perdure.local.drill import script
from perdure.testing import Request, Result, ScriptedModel, ScriptedWeb
from perdure.testing.replies import Scripted
from perdure.testing.requests import tokens_in

NONCE = re.compile(r"\bref-[0-9a-f]{10}\b")


class CallId(NamedTuple):
    """One intended call, which every attempt at it shares."""

    run_id: str
    name: str
    """Such as `model act 2` or `pay 3`."""


class Hold:
    """Keeps a call in flight, from when it has `arrived` until it is `released`."""

    def __init__(self) -> None:
        self.arrived, self.released = asyncio.Event(), asyncio.Event()


class Services:
    """`latency` gives the seconds that a model call takes. The bank takes half as long."""

    def __init__(
        self, model: ScriptedModel, site: ScriptedWeb, latency: Callable[[], float]
    ) -> None:
        self.model, self.site, self._latency = model, site, latency
        self.bank = f"{site.url}/bank"
        self.nonces: dict[CallId, list[str]] = defaultdict(list)
        """One for each attempt at a call, in the order of their arrival."""
        self.payments: Counter[tuple[str, int]] = Counter()
        """By run and invoice."""
        self.tokens: Counter[str] = Counter()
        """What a provider would bill each run, lost calls included."""
        self.to_drop: set[tuple[str, int]] = set()
        """Payments whose connection drops once the money has gone."""
        self._holds: dict[CallId, Hold] = {}
        model.respond(self._reply)
        site.respond(self._search)
        site.route("bank/pay", self._pay)
        site.route("bank/check", self._check)

    def hold(self, run_id: str, name: str) -> Hold:
        """Hold the next attempt at a call. A payment is held after the money has gone."""
        return self._holds.setdefault(CallId(run_id, name), Hold())

    async def _reply(self, request: Request) -> Scripted:
        run_id, (text, call) = script.run_in(request.messages[1].text), script.reply(request)
        self.tokens[run_id] += request.tokens
        nonce = f" ({await self._attempt(run_id, f'model {script.turn_name(request)}')})"
        self.tokens[run_id] += tokens_in(text + nonce + (call.arguments if call else ""))
        return [text, self._latency(), nonce, *([call] if call else [])]

    async def _pay(self, request: web.Request) -> web.Response:
        order = await request.json()
        run_id, invoice = payment = order["run_id"], order["invoice"]
        self.payments[payment] += 1
        nonce = await self._attempt(run_id, f"pay {invoice}")
        await asyncio.sleep(self._latency() / 2)
        if payment in self.to_drop:
            request.protocol.force_close()
        return web.Response(text=f"Invoice {invoice} {script.PAID} ({nonce})")

    async def _check(self, request: web.Request) -> web.Response:
        order = await request.json()
        nonce = await self._attempt(order["run_id"], f"check {order['key']}")
        await asyncio.sleep(self._latency() / 2)
        state = script.PAID if self.payments[order["run_id"], order["invoice"]] else script.UNPAID
        return web.Response(text=f"Invoice {order['invoice']} {state} ({nonce})")

    def _search(self, query: str) -> list[str | Result]:
        nonce = self._new_nonce(CallId(script.run_in(query), f"search {query}"))
        return [self.site.page(nonce, f"{script.fact_for(query)}. Filed as {nonce}.", title=nonce)]

    async def _attempt(self, run_id: str, name: str) -> str:
        nonce = self._new_nonce(call := CallId(run_id, name))
        if hold := self._holds.pop(call, None):
            hold.arrived.set()
            await hold.released.wait()
        return nonce

    def _new_nonce(self, call: CallId) -> str:
        self.nonces[call].append(nonce := f"ref-{secrets.token_hex(5)}")
        return nonce
