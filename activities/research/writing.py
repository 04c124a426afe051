"""The stages of research that are not a plain turn: gathering without a model, and the report."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest

from pydantic import BaseModel, ValidationError

from perdure.activities.attempt import Attempt, Obstacle
from perdure.activities.briefs import goal_of, notes_of, system_prompt
from perdure.activities.calling import ModelFailed, call_model
from perdure.activities.prompting import fitted, prompt, section
from perdure.activities.research.planning import LONGEST_QUESTION
from perdure.citations.prose import literal
from perdure.citations.report import Doubt, Verdict, check_report
from perdure.contracts import Citation, StepStatus
from perdure.documents.digest import digest
from perdure.documents.passages import LONGEST, labelled
from perdure.documents.ranking import fit
from perdure.messages.conversation import Message, ToolSpec
from perdure.messages.transcript import Brief, Transcript
from perdure.store.journal import Call, Entry, NewStep
from perdure.store.notes import Notebook, read_notebook
from perdure.text import preview
from perdure.tools.output import json_in

_EVIDENCE_A_QUESTION = 1_500  # Characters of passages that the writer sees beside each note.
_LEAST_EVIDENCE = 6_000
_LONGEST_SOURCE = 1_000_000
_VERIFY_ATTEMPTS = 3  # The local check stands if the model cannot be had.


class _Verdicts(BaseModel):
    verdicts: list[Verdict]


_GIVE_VERDICTS = ToolSpec("give_verdicts", "Judge the sentences.", _Verdicts.model_json_schema())


async def plan_alone(attempt: Attempt) -> Entry:
    """The model gave no usable plan, so the goal is its own sub-question."""
    return Entry([NewStep("plan", {"questions": [_topic(attempt)]}, status=StepStatus.RUNNING)])


async def search_alone(attempt: Attempt) -> Entry:
    """Search for the goal itself, because there is no model or it has not searched."""
    if attempt.resources.profile.has_model and await attempt.sources.shown():
        return Entry([NewStep(tool_result="No search was needed: the notes have their sources.")])
    searches = [name for name in ("search_documents", "web_search") if name in attempt.setup.tools]
    query = {"query": _topic(attempt)}
    steps = [NewStep(name, query, status=StepStatus.RUNNING) for name in searches]
    return Entry(steps or [NewStep(tool_result="No search tool is on offer.")])


async def note_failure(attempt: Attempt) -> Entry:
    return Entry([NewStep(tool_result=attempt.turn.why, status=StepStatus.FAILED)])


async def synthesize(attempt: Attempt) -> Entry:
    """Draft the report. With no evidence the model is not asked, since it would gladly invent."""
    notebook = await read_notebook(attempt.resources.database, attempt.turn.run)
    if not (passages := await attempt.sources.shown()):
        return _no_evidence(attempt, notebook)
    titles = {n: source.title for n, source in (await attempt.sources.all()).items()}
    questions = len(notebook.findings) + len(notebook.recalled)

    def brief(characters: int) -> Brief:
        evidence = labelled(fit(passages, characters), titles)
        notes = notes_of(notebook, 2 * characters // max(1, questions))
        user = goal_of(attempt) + notes + section("Passages", evidence)
        return Brief(system_prompt(attempt, "synthesize"), user)

    def compose(room: int) -> Transcript:
        return Transcript(
            fitted(room, brief, max(_LEAST_EVIDENCE, questions * _EVIDENCE_A_QUESTION))
        )

    call = await call_model(attempt, compose)
    if not call.reply.message.text.strip():
        failed = NewStep(None, None, "The model wrote no report.", StepStatus.FAILED)
        return Entry([failed], call)
    return Entry([NewStep()], call, messages_read=len(attempt.heard))


async def quote_evidence(attempt: Attempt) -> Entry:
    """The evidence digest: the best passages as they stand, when no model can write a report."""
    if not (passages := await attempt.sources.shown(since=attempt.turn.subject or 0)):
        notebook = await read_notebook(attempt.resources.database, attempt.turn.run)
        return _no_evidence(attempt, notebook)
    sources = await attempt.sources.all()
    quoted = digest(_topic(attempt), passages, sources, attempt.turn.why or "")
    citations = [
        Citation(
            sentence=p.text, source=p.source, passage=p.text, supported=True, score=1, page=p.page
        )
        for p in quoted.passages
    ]
    return Entry(
        [NewStep(tool_result=quoted.text, concludes=True)], result={"citations": citations}
    )


async def verify(attempt: Attempt) -> Entry:
    """Check the draft against stored sources, because the live pages may have changed."""
    draft, _ = await attempt.journal.answer(attempt.turn.subject or 0)
    sources = await attempt.sources.texts(longest=_LONGEST_SOURCE)
    shown = await attempt.sources.shown()
    check = await asyncio.to_thread(check_report, draft, sources, shown=shown)
    call, skipped = None, attempt.turn.why
    if check.doubts and not skipped:
        try:
            call = await _ask_about(attempt, check.doubts, {n: s.title for n, s in sources.items()})
        except ModelFailed as error:
            skipped = str(error)
        except Obstacle as obstacle:
            if obstacle.decision.obstacle != "budget":
                raise
            skipped = "The budget is spent."
    notebook = await read_notebook(attempt.resources.database, attempt.turn.run)
    verdicts = _verdicts(call.reply.message) if call else []
    report = await asyncio.to_thread(check.finish, verdicts, _unanswered(notebook))
    summary = report.summary
    if check.doubts and skipped:
        summary += f" The model was not asked about the doubtful ones. {skipped}"
    result = {"answer": report.text, "citations": report.citations}
    return Entry([NewStep(tool_result=summary, concludes=True)], call, result)


async def _ask_about(attempt: Attempt, doubts: Sequence[Doubt], titles: Mapping[int, str]) -> Call:
    def brief(characters: int) -> Brief:
        # When room is short, each doubt gets fewer passages, and then the last doubts go.
        asked = doubts[: max(1, characters // LONGEST)]
        likeliest_first = chain.from_iterable(zip_longest(*(doubt.passages for doubt in asked)))
        passages = labelled(fit(filter(None, likeliest_first), characters), titles)
        sentences = "".join(section(f"Sentence {doubt.id}", doubt.sentence) for doubt in asked)
        user = sentences.lstrip() + section("Passages", passages)
        return Brief(prompt("verify"), user, [_GIVE_VERDICTS], must_call=True)

    def compose(room: int) -> Transcript:
        longest = sum(len(passage.text) for doubt in doubts for passage in doubt.passages)
        return Transcript(fitted(room, brief, max(longest, LONGEST * len(doubts))))

    return await call_model(attempt, compose, attempts=_VERIFY_ATTEMPTS)


def _verdicts(said: Message) -> list[Verdict]:
    """Every verdict that can be read. A sentence without one stays marked."""
    verdicts = []
    for text in [call.arguments for call in said.calls] or [said.text]:
        for value in json_in(text):
            items = value.get("verdicts", [value]) if isinstance(value, dict) else value
            for item in items if isinstance(items, list) else ():
                with suppress(ValidationError):
                    verdicts.append(Verdict.model_validate(item))
    return verdicts


def _topic(attempt: Attempt) -> str:
    """The goal, or the follow-up question."""
    latest = attempt.heard[-1].text if attempt.heard else attempt.request.goal
    return preview(latest, LONGEST_QUESTION)


def _no_evidence(attempt: Attempt, notebook: Notebook) -> Entry:
    searches = "\n".join(f"- {literal(outcome)}" for outcome in notebook.own_searches)
    why = _shortfalls(notebook), searches
    answer = "\n\n".join(["No evidence was found, so there is no report.", *filter(None, why)])
    return Entry([NewStep(tool_result=answer, concludes=True)], messages_read=len(attempt.heard))


def _unanswered(notebook: Notebook) -> str:
    return f"## Not answered\n\n{lines}" if (lines := _shortfalls(notebook)) else ""


def _shortfalls(notebook: Notebook) -> str:
    return "\n".join(
        f"- {literal(finding.question)} — {literal(finding.shortfall)}"
        for finding in notebook.findings
        if not finding.answered
    )
