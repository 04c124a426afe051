"""Writing the report, or quoting the evidence when no model can."""

from perdure.activities.model.call import call_model
from perdure.activities.prompts import fitted, section, system_prompt
from perdure.activities.research.planning import goal_of, notes_of, topic_of
from perdure.activities.turn_context import TurnContext, turn_activity
from perdure.citations.prose import literal
from perdure.contracts import Citation, StepStatus
from perdure.documents.digest import digest
from perdure.documents.passages import labelled
from perdure.documents.ranking import fit
from perdure.messages.transcript import PromptHeader, Transcript
from perdure.store.journal import NewStep, NewTurn
from perdure.store.notes import Notebook, read_notebook

_EVIDENCE_A_QUESTION = 1_500  # Characters of passages that the writer sees beside each note.
_LEAST_EVIDENCE = 6_000


@turn_activity
async def synthesize(context: TurnContext) -> NewTurn:
    """Draft the report. With no evidence the model is not asked, since it would gladly invent."""
    notebook = await read_notebook(context.resources.database, context.turn.run)
    if not (passages := await context.sources.shown()):
        return _no_evidence(context, notebook)
    titles = {n: source.title for n, source in (await context.sources.all()).items()}
    questions = len(notebook.findings) + len(notebook.recalled)

    def header(characters: int) -> PromptHeader:
        evidence = labelled(fit(passages, characters), titles)
        notes = notes_of(notebook, 2 * characters // max(1, questions))
        user = goal_of(context, characters // 4) + notes + section("Passages", evidence)
        return PromptHeader(system_prompt(context.run, "synthesize"), user)

    def compose(room: int) -> Transcript:
        return Transcript(
            fitted(room, header, max(_LEAST_EVIDENCE, questions * _EVIDENCE_A_QUESTION))
        )

    call = await call_model(context, compose)
    if not call.reply.message.text.strip():
        failed = NewStep(None, None, "The model wrote no report.", StepStatus.FAILED)
        return NewTurn([failed], call)
    return NewTurn([NewStep()], call, messages_read=context.last_message)


@turn_activity
async def quote_evidence(context: TurnContext) -> NewTurn:
    """The evidence digest: the best passages as they stand, when no model can write a report."""
    if not (passages := await context.sources.shown(since=context.turn.subject or 0)):
        notebook = await read_notebook(context.resources.database, context.turn.run)
        return _no_evidence(context, notebook)
    sources = await context.sources.all()
    quoted = digest(topic_of(context), passages, sources, context.turn.why or "")
    citations = [
        Citation(
            sentence=p.text, source=p.source, passage=p.text, supported=True, score=1, page=p.page
        )
        for p in quoted.passages
    ]
    return NewTurn(
        [NewStep(tool_result=quoted.text, concludes=True)], result={"citations": citations}
    )


def _no_evidence(context: TurnContext, notebook: Notebook) -> NewTurn:
    searches = "\n".join(f"- {literal(outcome)}" for outcome in notebook.own_searches)
    why = _shortfalls(notebook), searches
    answer = "\n\n".join(["No evidence was found, so there is no report.", *filter(None, why)])
    return NewTurn(
        [NewStep(tool_result=answer, concludes=True)], messages_read=context.last_message
    )


def unanswered(notebook: Notebook) -> str:
    return f"## Not answered\n\n{lines}" if (lines := _shortfalls(notebook)) else ""


def _shortfalls(notebook: Notebook) -> str:
    return "\n".join(
        f"- {literal(finding.question)} — {literal(finding.shortfall)}"
        for finding in notebook.findings
        if not finding.answered
    )
