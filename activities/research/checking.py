"""Checking a drafted report against its sources."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest

from pydantic import BaseModel, ValidationError

from perdure.activities.model.call import ModelFailed, call_model
from perdure.activities.prompts import fitted, render, section
from perdure.activities.research.writing import unanswered
from perdure.activities.turn_context import TurnContext, TurnDeferred, turn_activity
from perdure.citations.report import Doubt, Verdict, check_report
from perdure.documents.passages import LONGEST, labelled
from perdure.documents.ranking import fit
from perdure.messages.conversation import Message, ToolSpec
from perdure.messages.transcript import PromptHeader, Transcript
from perdure.store.journal import ModelCall, NewStep, NewTurn
from perdure.store.notes import read_notebook
from perdure.tools.output import json_in

_LONGEST_SOURCE = 1_000_000
_VERIFY_ATTEMPTS = 3  # The local check stands if the model cannot be had.


class _Verdicts(BaseModel):
    verdicts: list[Verdict]


_GIVE_VERDICTS = ToolSpec("give_verdicts", "Judge the sentences.", _Verdicts.model_json_schema())


@turn_activity
async def verify(context: TurnContext) -> NewTurn:
    """Check the draft against stored sources, because the live pages may have changed."""
    draft, *_ = await context.run.journal.answer(context.turn.subject or 0)
    sources = await context.sources.texts(longest=_LONGEST_SOURCE)
    shown = await context.sources.shown()
    check = await asyncio.to_thread(check_report, draft, sources, shown=shown)
    call, skipped = None, context.turn.why
    if check.doubts and not skipped:
        try:
            call = await _ask_about(context, check.doubts, {n: s.title for n, s in sources.items()})
        except ModelFailed as error:
            skipped = str(error)
        except TurnDeferred as deferred:
            if not deferred.result.over_budget:
                raise
            skipped = "The budget is spent."
    notebook = await read_notebook(context.resources.database, context.turn.run)
    verdicts = _verdicts(call.reply.message) if call else []
    report = await asyncio.to_thread(check.finish, verdicts, unanswered(notebook))
    summary = report.summary
    if check.doubts and skipped:
        summary += f" The model was not asked about the doubtful ones. {skipped}"
    result = {"answer": report.text, "citations": report.citations}
    return NewTurn([NewStep(tool_result=summary, concludes=True)], call, result)


async def _ask_about(
    context: TurnContext, doubts: Sequence[Doubt], titles: Mapping[int, str]
) -> ModelCall:
    def header(characters: int) -> PromptHeader:
        # When room is short, each doubt gets fewer passages, and then the last doubts go.
        asked = doubts[: max(1, characters // LONGEST)]
        likeliest_first = chain.from_iterable(zip_longest(*(doubt.passages for doubt in asked)))
        passages = labelled(fit(filter(None, likeliest_first), characters), titles)
        sentences = "".join(section(f"Sentence {doubt.id}", doubt.sentence) for doubt in asked)
        user = sentences.lstrip() + section("Passages", passages)
        return PromptHeader(render("verify"), user, [_GIVE_VERDICTS], must_call=True)

    def compose(room: int) -> Transcript:
        longest = sum(len(passage.text) for doubt in doubts for passage in doubt.passages)
        return Transcript(fitted(room, header, max(longest, LONGEST * len(doubts))))

    return await call_model(context, compose, attempts=_VERIFY_ATTEMPTS)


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
