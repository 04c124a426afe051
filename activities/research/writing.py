"""Writing the report, or quoting the evidence when no model can."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from perdure.activities.model.call import call_model
from perdure.activities.prompts import render, section, system_prompt
from perdure.activities.research.depths import EFFORT
from perdure.activities.research.planning import goal_prompt, notebook_of, notes_of, topic_of
from perdure.activities.turn_context import TurnContext, turn_activity
from perdure.citations.evidence import citable, cited_passages, quotation_of
from perdure.citations.findings import Finding
from perdure.citations.prose import cites_in, literal
from perdure.citations.report import citation_of
from perdure.contracts import StepStatus, Verdict
from perdure.documents.digest import LEADERS, digest
from perdure.documents.passages import Passage
from perdure.documents.ranking import distinct, fit
from perdure.messages.transcript import PromptHeader
from perdure.store.journal import ModelCall, NewStep, NewTurn
from perdure.store.notes import Notebook

_UNCITED_PER_NOTE = 1_500  # Characters of other passages, in case a note missed something.
_LEAST_UNCITED = 6_000


@turn_activity
async def synthesize(context: TurnContext) -> NewTurn:
    """Draft the report. With no evidence the model is not asked, since it would gladly invent."""
    notebook = await notebook_of(context)
    if not await context.sources.shown():
        return _no_evidence(context, notebook)
    uncited = max(_LEAST_UNCITED, len(notebook.notes) * _UNCITED_PER_NOTE)
    call = await write_from(context, notebook, "synthesize", uncited=uncited)
    if not call.reply.message.text.strip():
        failed = NewStep(None, None, "The model wrote no report.", StepStatus.FAILED)
        return NewTurn([failed], call)
    return NewTurn([NewStep()], call, messages_read=context.last_message)


async def write_from(
    context: TurnContext,
    notebook: Notebook,
    prompt: str,
    task: str = "",
    *,
    uncited: int = 0,
    most: int = sys.maxsize,
    needs_text: bool = False,
) -> ModelCall:
    """Have the model write from notes and all the passages that they cite, up to its window.

    Args:
        uncited: Characters of other passages to add.
        most: Characters of passages in all.
    """
    sources, shown = await context.sources.all(), await context.sources.shown()
    titles = {n: source.title for n, source in sources.items()}
    texts = [note.text or "" for note in reversed(notebook.notes)]  # A follow-up's own come first.
    cited = _cited([*texts, notebook.previous_report or ""], shown)
    others = fit(
        (p for p in shown if p not in cited), uncited if cited else _LEAST_UNCITED + uncited
    )
    evidence = fit([*cited, *others], most)
    length = EFFORT[context.run.spec.depth].length
    system = system_prompt(context.run, prompt, style=render("style"), length=length)

    def body(characters: int) -> str:
        notes = notes_of(notebook, 2 * characters // max(1, len(texts)))
        return task + notes + section("Passages", citable(fit(evidence, characters), titles))

    longest_note = max(len(text) for text in [*texts, notebook.previous_report or ""])
    whole = max(_LEAST_UNCITED, sum(len(p.in_context) for p in evidence), longest_note * len(texts))
    compose = goal_prompt(context, PromptHeader(system, ""), body, whole)
    return await call_model(context, compose, needs_text=needs_text)


def _cited(notes: Sequence[str], shown: Sequence[Passage]) -> dict[Passage, None]:
    """Each note's first passage, then each one's second, so a small window has some of all."""
    sources = {passage.source for passage in shown}
    by_note = []
    for cites in (cites_in(note, sources) for note in notes):
        # A note that names only a source may mean any passage that was read of it.
        whole = {c.source for c in cites} - {c.source for c in cites if c.passage is not None}
        by_note.append(cited_passages(cites, shown) + [p for p in shown if p.source in whole])
    return dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_note))))


@turn_activity
async def quote_evidence(context: TurnContext) -> NewTurn:
    """The evidence digest: the best passages as they stand, when no model can write a report."""
    if not (shown := [*distinct(await context.sources.shown(since=context.turn.subject or 0))]):
        return _no_evidence(context, await notebook_of(context))
    stored = await context.sources.all()
    read_as = dict(enumerate(dict.fromkeys(passage.source for passage in shown), 1))
    numbers = {n: number for number, n in read_as.items()}
    topic, leaders = topic_of(context), [passage.in_context for passage in shown[:LEADERS]]
    quoted = digest(
        topic,
        (replace(passage, source=numbers[passage.source]) for passage in shown),
        {number: stored[n].model_copy(update={"n": number}) for number, n in read_as.items()},
        context.turn.why or "",
        await context.resources.embeddings.closeness(topic, leaders),
    )
    verbatim = Finding(Verdict.QUOTED)
    citations = [
        citation_of(p.text, verbatim, [quotation_of(p)], p.source, read_as=read_as[p.source])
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
        for finding in notebook.latest_findings
        if not finding.answered
    )
