"""How each stage's prompt opens. A brief is a function of the tokens that it has room for."""

from collections.abc import Callable

from perdure.activities.attempt import Attempt
from perdure.activities.prompting import fitted, prompt, section
from perdure.contracts import Stage
from perdure.messages.transcript import Brief
from perdure.store.notes import Notebook, read_notebook
from perdure.text import clip

_LONGEST_NOTE = 4_000
_LONGEST_NOTE_IN_A_BRANCH = 1_200  # Every branch repeats them, in each of its turns.


async def briefing(attempt: Attempt) -> Callable[[int], Brief]:
    turn = attempt.turn
    tools = [tool.spec for tool in attempt.setup.tools_for(turn.stage).values()]
    if turn.stage is Stage.ACT:
        goal = attempt.request.goal + section("Your work so far, condensed", attempt.summary)
        return lambda _: Brief(system_prompt(attempt, "agent"), goal, tools)

    notebook = await read_notebook(attempt.resources.database, turn.run)
    system = system_prompt(attempt, turn.stage, where=_where(attempt))
    share, longest, must_call = 0.8, _LONGEST_NOTE, True
    if turn.stage is Stage.RESEARCH:
        # Siblings' notes come and go with timing, so a branch sees only those of earlier rounds.
        notebook = notebook.before(turn.thread)
        share, longest = 0.5, _LONGEST_NOTE_IN_A_BRANCH
        must_call = turn.number == 1 and not notebook.has_notes  # Or it could only guess.

    def brief(characters: int) -> Brief:
        user = goal_of(attempt) + notes_of(notebook, characters)
        return Brief(system, user + section("Your sub-question", turn.question), tools, must_call)

    return lambda room: fitted(int(room * share), brief, longest)


def system_prompt(attempt: Attempt, name: str, **values: object) -> str:
    ours = prompt(name, today=attempt.setup.today.isoformat(), **values)
    return ours + section("Instructions", attempt.request.instructions)


def goal_of(attempt: Attempt) -> str:
    added = "\n\n".join(message.text for message in attempt.heard)
    return attempt.request.goal + section("The user added this since, and it comes first", added)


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


def _where(attempt: Attempt) -> str:
    places = {
        "the user's documents": attempt.request.documents,
        "the web": attempt.request.uses_web,
    }
    return " and ".join(place for place, used in places.items() if used) or "with tools"
