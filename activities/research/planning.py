"""Deciding what to research: the prompts that ask the model, and what code does in its place."""

from perdure.activities.model.call import Compose
from perdure.activities.prompts import fitted, section, system_prompt
from perdure.activities.research.questions import LONGEST_QUESTION
from perdure.activities.turn_context import TurnContext, turn_activity
from perdure.contracts import StepStatus
from perdure.messages.transcript import PromptHeader, Transcript
from perdure.store.journal import NewStep, NewTurn
from perdure.store.notes import Notebook, read_notebook
from perdure.text import clip, preview

_LONGEST_NOTE = 4_000
_LONGEST_NOTE_IN_A_BRANCH = 1_200  # Every branch repeats them, in each of its turns.


async def review_prompt(context: TurnContext) -> Compose:
    """For a plan or a reflection: the goal and all the notes."""
    notebook = await read_notebook(context.resources.database, context.turn.run)
    return _with_notes(context, notebook, 0.8, _LONGEST_NOTE, must_call=True)


async def question_prompt(context: TurnContext) -> Compose:
    """For a sub-question. Siblings' notes come with timing, so it sees only earlier rounds'."""
    turn = context.turn
    notebook = (await read_notebook(context.resources.database, turn.run)).before(turn.branch)
    must_call = turn.number == 1 and not notebook.has_notes  # Or it could only guess.
    return _with_notes(context, notebook, 0.5, _LONGEST_NOTE_IN_A_BRANCH, must_call=must_call)


def _with_notes(
    context: TurnContext, notebook: Notebook, share: float, longest: int, *, must_call: bool
) -> Compose:
    turn, system = (
        context.turn,
        system_prompt(context.run, context.turn.prompt, where=_where(context)),
    )

    def header(characters: int) -> PromptHeader:
        user = goal_of(context, characters) + notes_of(notebook, characters)
        user += section("Your sub-question", turn.question)
        return PromptHeader(system, user, context.toolset.specs, must_call)

    return lambda room: Transcript(
        fitted(int(room * share), header, longest), turn.branch, context.past_turns
    )


def goal_of(context: TurnContext, characters: int) -> str:
    """The goal and a person's messages. If they are long, those already read are cut."""
    are_long = sum(len(message.text) for message in context.messages) > 10 * characters
    added = "\n\n".join(
        clip(text, characters) if are_long and was_read and n < context.last_message else text
        for n, text, was_read in context.messages
    )
    return context.run.spec.goal + section("The user added this since, and it comes first", added)


def topic_of(context: TurnContext) -> str:
    """The goal, or the follow-up question."""
    latest = context.messages[-1].text if context.messages else context.run.spec.goal
    return preview(latest, LONGEST_QUESTION)


def notes_of(notebook: Notebook, characters: int) -> str:
    """Recalled notes and the run's own, each cut to `characters`."""
    if not characters:
        return ""
    recalled = (
        f"## {note.question}\n(From research on {note.goal!r}, {note.date}.)\n"
        + clip(note.text, characters)
        for note in notebook.recalled
    )
    own = (
        f"## {finding.question}\n" + clip(finding.note or finding.shortfall, characters)
        for finding in notebook.findings
    )
    return section("Earlier notes", "\n".join(recalled)) + section("Notes", "\n".join(own))


def _where(context: TurnContext) -> str:
    places = {
        "the user's documents": context.run.spec.documents,
        "the web": context.run.spec.uses_web,
    }
    return " and ".join(place for place, used in places.items() if used) or "with tools"


@turn_activity
async def plan_from_goal(context: TurnContext) -> NewTurn:
    """The model gave no usable plan, so the goal is its own sub-question."""
    return NewTurn([NewStep("plan", {"questions": [topic_of(context)]}, status=StepStatus.RUNNING)])


@turn_activity
async def search_for_goal(context: TurnContext) -> NewTurn:
    """Search for the goal itself, because there is no model or it has not searched."""
    if context.resources.profile.has_model and await context.sources.shown():
        return NewTurn([NewStep(tool_result="No search was needed: the notes have their sources.")])
    searches = [
        name for name in ("search_documents", "web_search") if name in context.toolset.offered
    ]
    query = {"query": topic_of(context)}
    steps = [NewStep(name, query, status=StepStatus.RUNNING) for name in searches]
    return NewTurn(steps or [NewStep(tool_result="No search tool is on offer.")])


@turn_activity
async def note_failure(context: TurnContext) -> NewTurn:
    return NewTurn([NewStep(tool_result=context.turn.why, status=StepStatus.FAILED)])
