"""Condensing the older part of a conversation that has outgrown the model's window."""

from collections.abc import Sequence
from itertools import accumulate

from perdure.activities.model.call import call_model, prompt_room
from perdure.activities.prompts import fitted, render, section
from perdure.activities.turn_context import TurnContext, turn_activity
from perdure.contracts import MAX_TEXT
from perdure.messages.tokens import count_tokens
from perdure.messages.transcript import (
    LONGEST_RESULT,
    PastTurn,
    PromptHeader,
    Transcript,
    UserMessage,
    in_order,
)
from perdure.store.journal import NewStep, NewTurn
from perdure.text import clip, preview

_LONGEST_SUMMARY = 4_000  # Tokens.


@turn_activity
async def summarize(context: TurnContext) -> NewTurn:
    """Replace whole turns, so that no result ever loses its call."""
    room = prompt_room(context)
    older, tokens = condensable(context, room), min(_LONGEST_SUMMARY, room // 6)

    def header(characters: int) -> PromptHeader:
        return PromptHeader(
            render("summarize", words=tokens // 2),
            section("Goal", clip(context.run.spec.goal, max(characters, 500))).lstrip()
            + section("Summary of the work before", context.summary.get("summary"))
            + section("Record", as_record(older, characters)),
        )

    call = await call_model(
        context,
        lambda room: Transcript(fitted(room, header, MAX_TEXT)),
        model=context.resources.settings.summary_model,
        needs_text=True,
    )
    text = call.reply.message.text
    summary = {**context.summary, "summary": clip(text, len(text) * tokens // count_tokens(text))}
    arguments = None
    for item in older:
        if isinstance(item, PastTurn):
            summary["covers"], arguments = item.number, {"through_step": item.results[-1].step}
        else:
            summary["messages"] = item.n
    return NewTurn([NewStep(tool_args=arguments)], call, summary)


def condensable(context: TurnContext, room: int) -> list[PastTurn | UserMessage]:
    """What the next summary replaces: the oldest items, as many as one prompt can hold.

    The latest third of the room stays word for word, as do a person's messages while they are few.
    """
    read = [message for message in context.messages if message.before_turn]
    are_many = sum(message.tokens for message in read) > room // 4
    items = in_order(context.past_turns, read if are_many else [])
    sizes = [item.tokens for item in items]
    latest = sum(total <= room // 3 for total in accumulate(reversed(sizes)))
    fitting = sum(total <= room * 2 // 3 for total in accumulate(sizes))
    return items[:-1][: max(1, min(fitting, len(items) - latest))]


def as_record(items: Sequence[PastTurn | UserMessage], characters: int) -> str:
    """Turns and messages as a list, with each text cut to `characters`."""
    lines = []
    for item in items if characters else ():
        if isinstance(item, UserMessage):
            lines.append(f"- The user wrote: {clip(item.text, characters)}")
            continue
        said, *results = item.clipped(min(characters, LONGEST_RESULT))
        if said.text:
            lines.append(f"- Said: {clip(said.text, characters)}")
        for call, result in zip(said.calls, results, strict=False):
            lines.append(f"- {call.name}({preview(call.arguments, characters)}): {result.text}")
    return "\n".join(lines)
