"""Putting a prompt together from the journal: to send it now, and to show it exactly later.

A prompt is a *brief*, then the finished turns of a thread with a person's messages between them,
then perhaps a last instruction. Each part is stored once, and a turn keeps only its `Recipe`.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple, Self

from pydantic_core import to_json

from perdure.messages.conversation import Message, Prompt, ToolCall, ToolSpec
from perdure.text import clip

LONGEST_RESULT = 20_000
"""The characters of a tool's result that a model sees."""
_SHORTEST_RESULT = 200
_UNFINISHED = "The run stopped before this call returned. It may or may not have taken effect."


@dataclass(frozen=True)
class Brief:
    """How a prompt opens, and the tools that it offers."""

    system: str
    user: str
    tools: Sequence[ToolSpec] = ()
    must_call: bool = False

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "tools": [ToolSpec(**tool) for tool in stored["tools"]]})

    @cached_property
    def hash(self) -> str:
        return blake2b(to_json(self), digest_size=12).hexdigest()


class Heard(NamedTuple):
    """A person's message."""

    text: str
    before_turn: int | None
    """None until a turn has read it."""


class Result(NamedTuple):
    step: int
    text: str | None
    """Its first `LONGEST_RESULT` characters."""
    length: int | None
    finished: bool
    edited_args: str | None

    def shown(self, limit: int) -> str:
        if not self.finished:
            return _UNFINISHED
        text = clip(self.text or "", limit, length=self.length)
        if self.edited_args:
            return f"A person changed the arguments to {clip(self.edited_args, limit)}.\n{text}"
        return text


@dataclass(frozen=True)
class Exchange:
    """A past turn: what the model said, and what it got back."""

    number: int
    brief: str | None
    said: Message
    results: Sequence[Result]

    @classmethod
    def load(cls, row: Mapping[str, Any], model: str | None) -> Self:
        calls = tuple(ToolCall(**call) for call in row["calls"] or ())
        # Opaque reasoning means something only to the model that wrote it.
        echo = row["echo"] if row["model"] == model else None
        said = Message("assistant", row["text"] or "", calls, echo=echo)
        return cls(row["number"], row["brief"], said, [Result(*r) for r in row["results"]])

    @cached_property
    def messages(self) -> list[Message]:
        return self._render(LONGEST_RESULT)

    @cached_property
    def tokens(self) -> int:
        return sum(message.tokens for message in self.messages)

    def clipped(self, limit: int) -> list[Message]:
        return self.messages if limit == LONGEST_RESULT else self._render(limit)

    def _render(self, limit: int) -> list[Message]:
        texts = [result.shown(limit) for result in self.results]
        if not self.said.calls:  # Then a result can only be our objection to what it wrote.
            said = [self.said] if self.said.text else []
            return [*said, *(Message("user", text) for text in texts if text)]
        answers = zip(self.said.calls, texts, strict=False)
        return [self.said, *(Message("tool", text, call_id=call.id) for call, text in answers)]


@dataclass(frozen=True)
class Recipe:
    """What, besides the journal, it takes to put a prompt together again."""

    brief: str
    thread: str = ""
    first: int = 1
    last: int = 0
    clip: int = LONGEST_RESULT
    messages: int = 0
    unfinished: Sequence[int] = ()
    ending: str = ""


@dataclass(frozen=True)
class Transcript:
    brief: Brief
    thread: str = ""
    exchanges: Sequence[Exchange] = ()
    heard: Sequence[Heard] = ()
    ending: str = ""
    clip: int = LONGEST_RESULT

    @classmethod
    def restore(
        cls, recipe: Recipe, brief: Brief, exchanges: Sequence[Exchange], heard: Sequence[Heard]
    ) -> Self:
        as_they_were = [
            replace(
                e, results=[r._replace(finished=r.step not in recipe.unfinished) for r in e.results]
            )
            for e in exchanges
        ]
        heard = heard[: recipe.messages]
        return cls(brief, recipe.thread, as_they_were, heard, recipe.ending, recipe.clip)

    @property
    def recipe(self) -> Recipe:
        if not self.exchanges:
            return Recipe(self.brief.hash, messages=len(self.heard), ending=self.ending)
        first, last = self.exchanges[0], self.exchanges[-1]
        return Recipe(
            self.brief.hash,
            self.thread,
            first.number,
            last.number,
            self.clip,
            len(self.heard),
            [result.step for result in last.results if not result.finished],
            self.ending,
        )

    @cached_property
    def prompt(self) -> Prompt:
        messages = [Message("system", self.brief.system), Message("user", self.brief.user)]
        heard = deque(self.heard)
        for exchange in self.exchanges:
            while heard and (turn := heard[0].before_turn) and turn <= exchange.number:
                messages.append(Message("user", heard.popleft().text))
            messages += exchange.clipped(self.clip)
        messages += (Message("user", message.text) for message in heard)
        if self.ending:
            messages.append(Message("user", self.ending))
        return Prompt(messages, list(self.brief.tools), self.brief.must_call)

    def within(self, tokens: int) -> "Transcript":
        """As much as fits: results are clipped harder, and then the oldest turns go, whole."""
        shorter = self
        while shorter.prompt.tokens > tokens and shorter.exchanges:
            if shorter.clip > _SHORTEST_RESULT:
                shorter = replace(shorter, clip=max(_SHORTEST_RESULT, shorter.clip * 3 // 4))
            else:
                dropped = max(1, len(shorter.exchanges) // 4)
                shorter = replace(shorter, exchanges=shorter.exchanges[dropped:])
        return shorter
