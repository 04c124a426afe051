"""Keeping a run within `max_tokens` and `max_cost`: each call first reserves the most it can cost.

Reservations are rows of the journal, so they hold across branches, retries, crashes and resumes.
"""

import math
from dataclasses import dataclass
from uuid import UUID, uuid4

from perdure.activities.attempt import Attempt, Obstacle
from perdure.messages.conversation import Usage
from perdure.prices import cost
from perdure.workflows.protocol import Decision

_LEAST_OUTPUT = 64  # No call is worth making with room for less.
_FAIR_OUTPUT = 1_024
_CLOSING_GROWTH = 2_000  # Kept for the closing call: the prompt so far, this much more, a reply.
_CLOSING_OUTPUT = 1_500
_FRAMING = 32


@dataclass(frozen=True)
class Reservation:
    id: UUID
    max_output: int


@dataclass(frozen=True)
class _Meter:
    """One budget, in its own unit: tokens or dollars."""

    limit: float
    spent: float
    per_input: float
    per_output: float

    def kept_for_closing(self, input_tokens: int) -> float:
        need = self.per_input * (input_tokens + _CLOSING_GROWTH) + self.per_output * _CLOSING_OUTPUT
        return min(self.limit / 4, need)

    def output(self, amount: float, input_tokens: int) -> float:
        """The output tokens that `amount` buys, once the input is paid for."""
        left = amount - self.per_input * input_tokens
        return left / self.per_output if self.per_output else math.copysign(math.inf, left)

    def closing_input(self) -> float:
        free = self.limit - self.spent
        free -= min(free / 3, self.per_output * _CLOSING_OUTPUT)
        return free / self.per_input if self.per_input else math.inf


class Budget:
    def __init__(self, attempt: Attempt, model: str) -> None:
        self._attempt = attempt
        self._model = model
        # Our count of a prompt is an estimate: allow for the server's being higher.
        ratio = attempt.run["token_ratio"]
        self._margin = 1.3 if ratio is None else 1.1 * max(1, ratio)

    @property
    def limited(self) -> bool:
        return bool(self._attempt.request.max_tokens or self._attempt.request.max_cost)

    @property
    def measurable(self) -> bool:
        return not self._attempt.request.max_cost or self._cost(1, 1) is not None

    async def room(self, limit: int) -> int:
        """How long a closing prompt can be, and still leave enough to answer it."""
        affordable = min(meter.closing_input() for meter in await self._meters(limit))
        return int(min(limit, (affordable - _FRAMING) / self._margin))

    async def reserve(self, prompt_tokens: int, max_output: int) -> Reservation:
        """Set aside the cost of a call, with its output capped to fit, or raise `Obstacle`."""
        turn = self._attempt.turn
        expected = math.ceil(prompt_tokens * self._margin) + _FRAMING
        while True:
            meters = await self._meters(expected)
            ceilings = [
                m.limit - (0 if turn.closing else m.kept_for_closing(expected)) for m in meters
            ]
            frees = [(m, ceiling - m.spent) for m, ceiling in zip(meters, ceilings, strict=True)]
            most = min(meter.output(free, expected) for meter, free in frees)
            if most < _LEAST_OUTPUT:
                raise Obstacle(Decision(obstacle="budget"))
            share = min(meter.output(free / turn.siblings, expected) for meter, free in frees)
            output = int(min(max_output, most - 1, max(share, _FAIR_OUTPUT)))
            usage = Usage(
                expected, output, meters[1].per_input * expected + meters[1].per_output * output
            )
            reservation = Reservation(uuid4(), output)
            # This fails only if a sibling reserved in between: then share what it left.
            if await self._attempt.journal.reserve(reservation.id, usage, *ceilings):
                return reservation

    async def _meters(self, input_tokens: int) -> tuple[_Meter, _Meter]:
        request = self._attempt.request
        tokens, dollars = await self._attempt.journal.spent()
        # Priced at this length, because long prompts can have higher rates.
        reading = self._cost(input_tokens, 0) or 0
        writing = ((self._cost(input_tokens, 1000) or 0) - reading) / 1000
        return (
            _Meter(request.max_tokens or math.inf, tokens, 1, 1),
            _Meter(request.max_cost or math.inf, dollars, reading / input_tokens, writing),
        )

    def _cost(self, input_tokens: int, output_tokens: int) -> float | None:
        profile = self._attempt.resources.profile
        return cost(
            self._model, input_tokens, output_tokens, prices=profile.prices, url=profile.provider
        )
