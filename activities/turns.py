"""The turn that both workflows are made of: ask the model, and make steps of what it says."""

from contextlib import suppress
from dataclasses import replace

from pydantic_core import to_json

from perdure.activities.attempt import Attempt, Obstacle
from perdure.activities.briefs import briefing
from perdure.activities.calling import call_model
from perdure.activities.prompting import prompt
from perdure.activities.research.planning import PARAMETER, questions_in
from perdure.contracts import Kind, Stage, StepStatus
from perdure.errors import ToolError
from perdure.messages.conversation import Message, ToolCall
from perdure.messages.transcript import Transcript
from perdure.store.journal import Entry, NewStep
from perdure.text import preview
from perdure.tools.output import conform, parse_json
from perdure.workflows.protocol import Decision

MOST_CALLS = 100


async def ask_model(attempt: Attempt) -> Entry:
    turn, brief = attempt.turn, await briefing(attempt)
    # Research has a person's messages in its briefs, since they concern every thread.
    heard = attempt.heard if attempt.request.kind is Kind.AGENT else []
    can_summarize = turn.stage is Stage.ACT and not turn.last and len(attempt.exchanges) > 1

    def compose(room: int) -> Transcript:
        transcript = Transcript(brief(room), attempt.thread, attempt.exchanges, heard)
        if turn.last:
            toolless = replace(transcript.brief, tools=(), must_call=False)
            transcript = replace(transcript, brief=toolless, ending=_last_call(attempt))
        if can_summarize and transcript.prompt.tokens > room:
            raise Obstacle(Decision(obstacle="too_long"))
        return transcript.within(room)

    call = await call_model(attempt, compose)
    return Entry(_steps(attempt, call.reply.message), call, messages_read=len(attempt.heard))


def _last_call(attempt: Attempt) -> str:
    if (schema := attempt.request.output_schema) is not None:
        return prompt("closing_schema", schema=to_json(schema).decode())
    return prompt("closing" if attempt.turn.closing else "note")


def _steps(attempt: Attempt, said: Message) -> list[NewStep]:
    turn = attempt.turn
    if turn.stage in PARAMETER:
        return _questions(turn.stage, said)
    if turn.last:
        return [_last_words(said)]
    if not said.calls:
        return [_plain_answer(attempt, said.text)]
    too_many = f"Not run: a turn may make at most {MOST_CALLS} calls."
    return [
        *map(_call, said.calls[:MOST_CALLS]),
        *(_refused(call.name, too_many) for call in said.calls[MOST_CALLS:]),
    ]


def _call(call: ToolCall) -> NewStep:
    with suppress(ValueError):
        if isinstance(args := parse_json(call.arguments.strip() or "{}"), dict):
            return NewStep(preview(call.name), args, status=StepStatus.RUNNING)
    return _refused(
        call.name,
        f"The arguments are not a valid JSON object: {preview(call.arguments)} "
        "Mend them and call it again.",
    )


def _plain_answer(attempt: Attempt, text: str) -> NewStep:
    if (schema := attempt.request.output_schema) is not None:
        try:
            conform(text, schema)
        except ToolError as error:
            return _refused(None, str(error))
    return NewStep(concludes=True)


def _last_words(said: Message) -> NewStep:
    """No tool runs in a last turn, but an answer sent to `task_complete` is still an answer."""
    for step in map(_call, said.calls):
        if step.tool_name == "task_complete" and (answer := (step.tool_args or {}).get("answer")):
            text = answer if isinstance(answer, str) else to_json(answer).decode()
            return NewStep(tool_result=text, concludes=True)
    if said.calls:
        return _refused(None, "The model called a tool when it had to answer.")
    return NewStep(concludes=True)


def _questions(stage: Stage, said: Message) -> list[NewStep]:
    """The model's first call, or its prose, as a call of the stage's own tool."""
    name, parameter = stage.value, PARAMETER[stage]
    again = f"Call {name} once, with a list of strings as {parameter}."
    first, *others = said.calls or [ToolCall("", name, said.text)]
    questions = questions_in(first.arguments) if first.name == name else None
    step = NewStep(name, {parameter: questions}, status=StepStatus.RUNNING)
    if questions is None:
        step = _refused(first.name if said.calls else None, again)
    return [step, *(_refused(call.name, again) for call in others)]


def _refused(tool: str | None, objection: str) -> NewStep:
    return NewStep(tool and preview(tool), None, objection, StepStatus.FAILED)
