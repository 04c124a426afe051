"""Condensing an agent's older turns, and saying how far it got when no model can."""

from collections.abc import Sequence

from perdure.activities.attempt import Attempt
from perdure.activities.calling import ModelFailed, call_model, prompt_room
from perdure.activities.prompting import fitted, prompt, section
from perdure.contracts import StepStatus
from perdure.messages.tokens import count_tokens
from perdure.messages.transcript import LONGEST_RESULT, Brief, Exchange, Transcript
from perdure.store.journal import Entry, NewStep
from perdure.text import clip, preview

_ATTEMPTS = 3  # The run can do without a summary, so it does not wait long for one.
_LONGEST_SUMMARY = 4_000  # Tokens.


async def summarize(attempt: Attempt) -> Entry:
    """Replace whole turns, so that no result ever loses its call."""
    room = prompt_room(attempt)
    older = _all_but_the_latest(attempt.exchanges, room // 3)
    tokens = min(_LONGEST_SUMMARY, room // 6)
    steps = {"through_step": older[-1].results[-1].step}

    def brief(characters: int) -> Brief:
        return Brief(
            prompt("summarize", words=tokens // 2),
            section("Goal", clip(attempt.request.goal, max(characters, 500))).lstrip()
            + section("Summary of the work before", attempt.summary)
            + section("Record", _record(older, characters)),
        )

    try:
        call = await call_model(
            attempt,
            lambda room: Transcript(fitted(room, brief, LONGEST_RESULT)),
            model=attempt.resources.settings.summary_model,
            attempts=_ATTEMPTS,
        )
        summary, step = call.reply.message.text, NewStep(tool_args=steps)
        problem = None if summary.strip() else "The model wrote no summary."
    except ModelFailed as error:
        call, problem = None, str(error)
    if problem:
        # Newest first, because what does not fit is cut from the end.
        summary = f"Latest first:\n{_record(older[::-1], 200)}\n{attempt.summary or ''}"
        step = NewStep(None, steps, f"Trimmed, with no summary. {problem}", StepStatus.FAILED)
    summary = clip(summary, len(summary) * tokens // max(tokens, count_tokens(summary)))
    return Entry([step], call, {"covers": older[-1].number, "summary": summary})


async def list_progress(attempt: Attempt) -> Entry:
    """The answer of an agent that met a limit and could not make a closing call."""
    done = section("Earlier steps, condensed", attempt.summary)
    done += section("Latest steps", _record(attempt.exchanges[-10:], 500))
    answer = f"No model wrote this: {attempt.turn.why}." + (done or " No step was taken.")
    return Entry([NewStep(tool_result=answer, concludes=True)])


def _all_but_the_latest(exchanges: Sequence[Exchange], tokens: int) -> Sequence[Exchange]:
    """Leave out the last turn, and as many before it as fit in `tokens`."""
    count = max(1, len(exchanges) - 1)
    while count > 1 and sum(exchange.tokens for exchange in exchanges[count - 1 :]) <= tokens:
        count -= 1
    return exchanges[:count]


def _record(exchanges: Sequence[Exchange], characters: int) -> str:
    lines = []
    for exchange in exchanges if characters else ():
        said, *results = exchange.clipped(characters)
        if said.text:
            lines.append(f"- Said: {clip(said.text, characters)}")
        for call, result in zip(said.calls, results, strict=False):
            lines.append(f"- {call.name}({preview(call.arguments, characters)}): {result.text}")
    return "\n".join(lines)
