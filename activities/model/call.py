"""Making a turn's model call: within the window and the budget, and deciding what a fault means."""

import logging
import random
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import NoReturn

from pydantic_core import from_json, to_json
from temporalio.exceptions import ApplicationError

from perdure.activities.model import Cut, ModelError, Overflow, Passing, RateLimited
from perdure.activities.model.budget import USUAL_OUTPUT, Budget, OverBudget
from perdure.activities.prompts import render
from perdure.activities.turn_context import TurnContext, TurnDeferred
from perdure.errors import PerdureError
from perdure.messages.conversation import Message, ToolCall
from perdure.messages.transcript import Transcript
from perdure.store.journal import ModelCall, sql
from perdure.workflows.protocol import TurnResult

log = logging.getLogger(__name__)

_PROMPT_SHARE = 0.7  # Of a context window. The rest is for the reply.
_MOST_CUTS = 3
_MOST_WAITS = 500  # Nearly two days of rate limits, with no call getting through.
_LONGEST_RETRY = 30  # A longer pause is the workflow's, on a timer that holds no worker.

Compose = Callable[[int], Transcript]
"""Builds a turn's prompt in at most so many tokens, as nearly as it can."""


class ModelFailed(PerdureError):
    """The call will not succeed."""


async def call_model(
    context: TurnContext,
    compose: Compose,
    *,
    model: str | None = None,
    attempts: int | None = None,
    needs_text: bool = False,
) -> ModelCall:
    """Raises `TurnDeferred`, `ModelFailed`, or an error on which Temporal retries the activity."""
    resources, journal = context.resources, context.run.journal
    if not resources.profile.has_model:
        reason = "Waiting for a worker that has a model. Set OPENAI_API_KEY or OPENAI_BASE_URL."
        await journal.set_reason(reason)
        raise ApplicationError(reason, type="NoModel")
    if context.state["has_waited"]:
        await journal.set_reason(None)
    try:
        model = model or context.state["model"] or await resources.model.default_name()
        return await _Caller(context, compose, model).call(needs_text)
    except OverBudget as error:
        raise TurnDeferred(TurnResult(over_budget=str(error))) from None
    except RateLimited as error:
        await _wait(context, error, error.retry_after)
    except Passing as error:
        await _retry(context, error, attempts or resources.settings.model_attempts)
    except ModelError as error:
        raise ModelFailed(str(error)) from None


def prompt_room(context: TurnContext, limit: int | None = None) -> int:
    """The tokens that a prompt may hold, by our count, which may be lower than the server's."""
    limits = (limit, context.state["prompt_limit"], context.resources.settings.token_threshold)
    return int(min(filter(None, limits)) / min(2, max(1, context.state["token_ratio"] or 1)))


class _Caller:
    """Calls the model until it replies, shortening the prompt or the reply when it must."""

    def __init__(self, context: TurnContext, compose: Compose, model: str) -> None:
        self._context, self._compose, self._model = context, compose, model
        state, resources = context.state, context.resources
        self._budget = Budget(resources.model, context.run, context.turn.key, state["token_ratio"])
        self._threshold = resources.settings.token_threshold
        self._window: int | None = state["context_window"]
        self._limit = min(self._threshold, state["prompt_limit"] or self._threshold)
        self._overflow: Overflow | None = None
        self._cuts = 0

    async def call(self, needs_text: bool) -> ModelCall:
        context, turn, claim = self._context, self._context.turn, self._context.claim
        siblings = turn.siblings
        while True:
            transcript, started = await self._transcript(), time.monotonic()
            claim.attempts = max(claim.attempts, context.state["attempts_shown"]) + 1
            try:
                with context.resources.live_text.writing(turn, claim.attempts) as write:
                    reply, reservation = await self._budget.complete(
                        self._model,
                        transcript.prompt,
                        self._max_output(),
                        closing=turn.closing,
                        siblings=siblings,
                        on_text=write,
                    )
            except OverBudget:
                if siblings == 1:
                    raise
                siblings = 1  # Its share was too small, but the whole may do.
            except Cut as error:
                self._ask_for_less(error)
            except Overflow as error:
                await self._send_less(error, transcript)
            else:
                if needs_text and not reply.message.text.strip():
                    await self._budget.charge(reservation, self._model, reply.usage)
                    raise Passing("The model wrote no text.")
                ms = round(1000 * (time.monotonic() - started))
                reply = replace(reply, message=self._without_keys(reply.message))
                return ModelCall(self._model, transcript, reply, ms, claim.attempts, reservation)

    async def _transcript(self) -> Transcript:
        room = prompt_room(self._context, self._limit)
        if self._budget.is_limited and self._context.turn.closing:
            room = await self._budget.closing_room(self._model, room)
        transcript = self._compose(room)
        if self._cuts:
            ending = f"{transcript.ending}\n{render('cut')}".strip()
            transcript = replace(transcript, ending=ending).within(room)
        if (tokens := transcript.prompt.tokens) > self._limit:
            remedy = self._overflow or (
                "Raise PERDURE_TOKEN_THRESHOLD."
                if self._limit == self._threshold
                else "Use a model with a larger window."
            )
            raise ModelFailed(
                f"The goal, instructions, tools and latest message take about {tokens:,} tokens, "
                f"and a prompt may hold {self._limit:,}. Shorten them or offer fewer tools. "
                f"{remedy}"
            )
        return transcript

    def _max_output(self) -> int | None:
        in_window = self._window and int(self._window * (1 - _PROMPT_SHARE))
        in_budget = self._budget.is_limited and USUAL_OUTPUT << self._cuts
        return min(filter(None, (in_window, in_budget)), default=None)

    def _ask_for_less(self, error: Cut) -> None:
        self._cuts += 1
        if self._cuts == _MOST_CUTS:
            raise ModelFailed(
                f"{error} It did so {_MOST_CUTS} times. "
                "Raise its server's output limit, or resume with another model."
            )

    async def _send_less(self, error: Overflow, transcript: Transcript) -> None:
        journal = self._context.run.journal
        window = error.limit if error.limit and error.limit < (self._window or 2**31) else None
        # With no news of the window, our count was too low or the server does not say its limit.
        limit = int((window or transcript.prompt.tokens) * _PROMPT_SHARE)
        self._window, limit = await journal.query(sql.lower_limits, window=window, limit=limit)
        self._limit, self._overflow = min(self._limit, limit), error
        log.warning("%s", error)
        await journal.set_reason(f"Shortening the prompt. {error}")

    def _without_keys(self, said: Message) -> Message:
        redact = self._context.resources.settings.redact
        calls = tuple(ToolCall(c.id, redact(c.name), redact(c.arguments)) for c in said.calls)
        echo = said.echo and from_json(redact(to_json(said.echo).decode()))
        return Message(said.role, redact(said.text), calls, echo=echo)


async def _wait(context: TurnContext, error: ModelError, hint: float | None) -> NoReturn:
    """Have the workflow try the turn again after a timer."""
    if (made := context.claim.attempts) >= _MOST_WAITS:
        raise ModelFailed(f"{error} It has said so {made} times. Resume the run later.")
    seconds = max(hint or 0, min(300, 0.5 * 1.5 ** min(made, 20)) * random.uniform(0.8, 1))
    await context.run.journal.set_reason(f"Waiting for the model's server. {error}", wait=seconds)
    raise TurnDeferred(TurnResult(retry_after=seconds))


async def _retry(context: TurnContext, error: Passing, attempts: int) -> NoReturn:
    """Have Temporal run the activity again shortly, unless it has used up its attempts."""
    if (error.retry_after or 0) > _LONGEST_RETRY:
        await _wait(context, error, error.retry_after)
    context.claim.failures += 1
    if (made := context.claim.failures) >= attempts:
        raise ModelFailed(f"{error} That was attempt {made} of {attempts}.") from None
    await context.run.journal.set_reason(f"Retrying. {error}")
    backoff = min(_LONGEST_RETRY, 0.25 * 2**made) * random.uniform(0.8, 1)
    delay = timedelta(seconds=max(error.retry_after or 0, backoff))
    raise ApplicationError(str(error), type=type(error).__name__, next_retry_delay=delay) from None
