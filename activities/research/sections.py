"""Writing a deep report: an outline, each section from its own notes, and last the opening."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from perdure.activities.model.call import call_model
from perdure.activities.prompts import render, section, system_prompt
from perdure.activities.research.planning import goal_prompt, notebook_of, notes_of
from perdure.activities.research.writing import write_from
from perdure.activities.turn_context import TurnContext, turn_activity
from perdure.contracts import MAX_TEXT, StepStatus
from perdure.messages.conversation import Message, ToolSpec
from perdure.messages.transcript import PromptHeader
from perdure.store.journal import NewStep, NewTurn
from perdure.store.notes import sql
from perdure.text import clip, preview
from perdure.tools.output import json_in

_MOST_SECTIONS = 10
_MOST_EVIDENCE = 30_000  # Characters. Else a section that draws on every note pays for them all.


class Section(BaseModel):
    heading: str
    brief: str = ""
    notes: list[int] = Field([], description="The numbers of the notes that it draws on.")


_SECTION_LIST = TypeAdapter(list[Section])
_SECTIONS = {"type": "array", "items": Section.model_json_schema()}
_OUTLINE = ToolSpec(
    "outline",
    "Give the report's sections.",
    {"type": "object", "properties": {"sections": _SECTIONS}, "required": ["sections"]},
)


@turn_activity
async def outline(context: TurnContext) -> NewTurn:
    """A step for each section, or a failed one if the report must be written in one call."""
    failed = [NewStep(tool_result="There is no outline to write from.", status=StepStatus.FAILED)]
    if not await context.sources.shown():
        return NewTurn(failed)
    header = PromptHeader(system_prompt(context.run, "outline"), "", [_OUTLINE], must_call=True)
    notes = partial(notes_of, await notebook_of(context), numbered=True)
    call = await call_model(context, goal_prompt(context, header, notes, MAX_TEXT))
    planned = _sections_in(call.reply.message)
    steps = [NewStep(tool_result=preview(f"{s.heading}: {s.brief}", 1_000)) for s in planned]
    return NewTurn(steps or failed, call, {"sections": planned}, context.last_message)


@turn_activity
async def write_section(context: TurnContext) -> NewTurn:
    turn, notebook = context.turn, await notebook_of(context)
    result = await context.resources.database.value(sql.result, run=turn.run, step=turn.subject)
    planned = [Section(**fields) for fields in result["sections"]]
    own = planned[turn.part]
    chosen = [note for n, note in enumerate(notebook.notes, 1) if n in own.notes]
    task = section("Outline", "\n".join(f"- {s.heading}: {s.brief}" for s in planned))
    task += section("Your section", own.heading)
    notebook = replace(notebook.only(chosen), previous_report=None) if chosen else notebook
    call = await write_from(
        context, notebook, "section", task, most=_MOST_EVIDENCE, needs_text=True
    )
    text = call.reply.message.text.strip()
    headed = text if text.startswith("#") else f"## {preview(own.heading, 200)}\n\n{text}"
    written = {"outline": (turn.subject or 0) - turn.part, "section": headed}
    return NewTurn([NewStep()], call, written)


@turn_activity
async def write_opening(context: TurnContext) -> NewTurn:
    """Its step holds the whole draft."""
    turn = context.turn
    rows = await context.resources.database.rows(sql.sections, run=turn.run, outline=turn.subject)
    texts = [row["text"] for row in rows]
    header = PromptHeader(system_prompt(context.run, "opening", style=render("style")), "")

    def body(characters: int) -> str:
        return section("Sections", "\n\n".join(clip(text, characters) for text in texts))

    call = await call_model(context, goal_prompt(context, header, body, MAX_TEXT))
    draft = "\n\n".join([call.reply.message.text.strip(), *texts])
    return NewTurn([NewStep()], call, {"answer": draft})


def _sections_in(said: Message) -> list[Section]:
    for value in json_in(said.calls[0].arguments if said.calls else said.text):
        items = value.get("sections") if isinstance(value, dict) else value
        with suppress(ValidationError):
            return _SECTION_LIST.validate_python(items)[:_MOST_SECTIONS]
    return []
