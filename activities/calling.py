"""Making a turn's model call: within the window and the budget, and sorting out how it failed."""

import logging
import random
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import NoReturn

from pydantic_core import from_json, to_json
from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.activities.attempt import Attempt, Obstacle
from perdure.activities.model import Cut, ModelError, Overflow, Passing, RateLimited
from perdure.activities.model.budget import Budget
from perdure.activities.prompting import prompt
from perdure.admission import unknown_price
from perdure.errors import PerdureError
from perdure.messages.conversation import Message, ToolCall
from perdure.messages.transcript import Transcript
from perdure.store.journal import Call
from perdure.workflows.protocol import Decision

log = logging.getLogger(__name__)

_PROMPT_SHARE = 0.7  # Of a context window. The rest is for the reply.
_BUDGETED_OUTPUT = 8_192  # A call under a budget needs some cap; most models accept this one.
_MOST_CUTS = 3
_MOST_WAITS = 500  # Nearly two days of rate limits, with no call getting through.
_LONGEST_RETRY = 30  # A longer pause is the workflow's, on a timer that holds no worker.

Compose = Callable[[int], Transcript]
"""Builds a turn's prompt in at most so many tokens, as nearly as it can."""


class ModelFailed(PerdureError):
    """The call will not succeed."""


async def call_model(
    attempt: Attempt, compose: Compose, *, model: str | None = None, attempts: int | None = None
) -> Call:
    """Raises `Obstacle`, `ModelFailed`, or an error on which Temporal retries the activity."""
    caller = _Caller(attempt, compose)
    try:
        if attempt.run["was_waiting"] and attempt.turn.attempts:
            await attempt.journal.restate(None)
        return await caller.call(
            model or attempt.run["model"] or await attempt.resources.model.default_name()
        )
    except RateLimited as error:
        await caller.wait(error, error.retry_after)
    except Passing as error:
        await caller.retry(error, attempts or attempt.resources.settings.model_attempts)
    except ModelError as error:
        raise ModelFailed(str(error)) from None


def prompt_room(attempt: Attempt, limit: int | None = None) -> int:
    """The tokens that a prompt may hold, by our count, which may be lower than the server's."""
    limits = (limit, attempt.run["prompt_limit"], attempt.resources.settings.token_threshold)
    return int(min(filter(None, limits)) / min(2, max(1, attempt.run["token_ratio"] or 1)))


class _Caller:
    def __init__(self, attempt: Attempt, compose: Compose) -> None:
        self._attempt, self._compose, self._journal = attempt, compose, attempt.journal
        self._threshold = attempt.resources.settings.token_threshold
        self._window: int | None = attempt.run["context_window"]
        self._limit = min(self._threshold, attempt.run["prompt_limit"] or self._threshold)
        self._overflow: Overflow | None = None
        self._cuts = 0
        made = attempt.turn.attempts + activity.info().attempt - 1
        self._calls: int = max(made, attempt.run["drafted"])

    async def call(self, model: str) -> Call:
        budget = Budget(self._attempt, model)
        if not budget.measurable:
            raise ModelFailed(unknown_price(model))
        while True:
            transcript = await self._transcript(budget)
            wanted = self._window and int(self._window * (1 - _PROMPT_SHARE))
            cap, reservation = wanted, None
            if budget.limited:
                wanted = min(filter(None, (wanted, _BUDGETED_OUTPUT << self._cuts)))
                reserved = await budget.reserve(transcript.prompt.tokens, wanted)
                cap, reservation = reserved.max_output, reserved.id
            self._calls += 1
            started = time.monotonic()
            try:
                with self._attempt.resources.drafts.writing(
                    self._attempt.turn, self._calls
                ) as write:
                    reply = await self._attempt.resources.model.complete(
                        model, transcript.prompt, max_output=cap, on_text=write
                    )
            except ModelError as error:
                # Where the server did not say what the call cost, its reservation stands.
                if (usage := error.usage) and not usage.estimated and (reservation or usage.tokens):
                    await self._journal.charge(reservation, usage)
                if isinstance(error, Cut) and cap != wanted:
                    raise Obstacle(Decision(obstacle="budget")) from None
                await self._adapt(error, transcript)
            else:
                ms = round(1000 * (time.monotonic() - started))
                reply = replace(reply, message=self._without_keys(reply.message))
                return Call(model, transcript, reply, ms, self._calls, reservation)

    def _without_keys(self, said: Message) -> Message:
        redact = self._attempt.resources.settings.redact
        calls = tuple(ToolCall(c.id, redact(c.name), redact(c.arguments)) for c in said.calls)
        echo = said.echo and from_json(redact(to_json(said.echo).decode()))
        return Message(said.role, redact(said.text), calls, echo=echo)

    async def _transcript(self, budget: Budget) -> Transcript:
        room = prompt_room(self._attempt, self._limit)
        if budget.limited and self._attempt.turn.closing:
            room = await budget.room(room)
        transcript = self._compose(room)
        if self._cuts:
            ending = f"{transcript.ending}\n{prompt('cut')}".strip()
            transcript = replace(transcript, ending=ending).within(room)
        if (tokens := transcript.prompt.tokens) > self._limit:
            remedy = self._overflow or (
                "Raise PERDURE_TOKEN_THRESHOLD."
                if self._limit == self._threshold
                else "Use a model with a larger window."
            )
            raise ModelFailed(
                f"The goal, instructions and tools alone take about {tokens:,} tokens, and a "
                f"prompt may hold {self._limit:,}. Shorten them or offer fewer tools. {remedy}"
            )
        return transcript

    async def _adapt(self, error: ModelError, transcript: Transcript) -> None:
        """Change what the next call sends, or raise the error if no change would help."""
        if isinstance(error, Cut):
            self._cuts += 1
            if self._cuts == _MOST_CUTS:
                raise ModelFailed(
                    f"{error} It did so {_MOST_CUTS} times. "
                    "Raise its server's output limit, or resume with another model."
                )
        elif isinstance(error, Overflow):
            news = error.limit if error.limit and error.limit < (self._window or 2**31) else None
            # With no news of the window, our count was too low or the limit is a secret.
            limit = int((news or transcript.prompt.tokens) * _PROMPT_SHARE)
            self._window, limit = await self._journal.learn_limit(news, limit)
            self._limit, self._overflow = min(self._limit, limit), error
            log.warning("%s", error)
            await self._journal.restate(f"Shortening the prompt. {error}")
        else:
            raise error

    async def wait(self, error: ModelError, hint: float | None) -> NoReturn:
        if self._calls >= _MOST_WAITS:
            raise ModelFailed(f"{error} It has said so {self._calls} times. Resume the run later.")
        backoff = min(300, 0.5 * 1.5 ** min(self._calls, 20)) * random.uniform(0.8, 1)
        seconds = max(hint or 0, backoff)
        await self._journal.restate(f"Waiting for the model's server. {error}", wait=seconds)
        raise Obstacle(Decision(obstacle="rate_limit", wait=seconds, attempts=self._calls))

    async def retry(self, error: Passing, attempts: int) -> NoReturn:
        if (made := activity.info().attempt) >= attempts:
            raise ModelFailed(f"{error} That was attempt {made} of {attempts}.") from None
        if (error.retry_after or 0) > _LONGEST_RETRY:
            await self.wait(error, error.retry_after)
        await self._journal.restate(f"Retrying. {error}")
        backoff = min(_LONGEST_RETRY, 0.25 * 2**made) * random.uniform(0.8, 1)
        delay = timedelta(seconds=max(error.retry_after or 0, backoff))
        raise ApplicationError(str(error), type="Passing", next_retry_delay=delay) from None
