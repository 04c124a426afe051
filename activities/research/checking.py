"""Checking a draft against stored sources, because the live pages may have changed."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from perdure.activities.model.call import ModelFailed, call_model, prompt_room
from perdure.activities.prompts import fitted, render
from perdure.activities.research.planning import goal_of, notebook_of
from perdure.activities.research.writing import unanswered
from perdure.activities.turn_context import TurnContext, turn_activity
from perdure.citations.check import MAX_PASSES, Check
from perdure.citations.judge import GIVE_VERDICTS, Batch, Judgement
from perdure.contracts import MAX_TEXT, StepStatus
from perdure.messages.transcript import PromptHeader, Transcript
from perdure.store.journal import NewStep, NewTurn
from perdure.store.notes import sql

_LONGEST_SOURCE = 5_000_000  # Bytes. Of a longer one, only the passages that were shown are read.
_JUDGE_ATTEMPTS = 3  # A report with unchecked claims is better than none.
_CHARACTERS_PER_TOKEN = 3  # Only to size batches. `judge` then fits each one by its tokens.


@turn_activity
async def verify(context: TurnContext) -> NewTurn:
    """Apply the verdicts so far. Then give a step to each batch of open claims, or the report."""
    turn, draft = context.turn, context.turn.subject or 0
    text, *_ = await context.run.journal.answer(draft)
    sources, shown = (
        await context.sources.texts(longest=_LONGEST_SOURCE),
        await context.sources.shown(),
    )
    judged = await context.resources.database.rows(sql.verdicts, run=turn.run, draft=draft)
    check = await asyncio.to_thread(Check, text, sources, shown, goal_of(context, MAX_TEXT))
    await asyncio.to_thread(_apply_verdicts, check, [row["result"] for row in judged])

    room = prompt_room(context) * _CHARACTERS_PER_TOKEN
    may_ask = turn.part < MAX_PASSES and not turn.why
    if may_ask and (batches := await asyncio.to_thread(check.batches, room)):
        label = "For a second look" if turn.part else "For the judge"
        steps = [NewStep(tool_result=f"{label}: {_claims(batch.ids)}.") for batch in batches]
        return NewTurn(steps, result={"draft": draft, "look": turn.part, "batches": batches})

    report = await asyncio.to_thread(check.finish, unanswered(await notebook_of(context)))
    summary = report.summary + (f" The check was cut short: {turn.why}." if turn.why else "")
    result = {"answer": report.text, "citations": report.citations, "body": report.body}
    return NewTurn([NewStep(tool_result=summary, concludes=True)], result=result)


@turn_activity
async def judge(context: TurnContext) -> NewTurn:
    """Have the model judge one batch. If it cannot, those claims stay unchecked."""
    turn = context.turn
    asked = await context.resources.database.value(sql.result, run=turn.run, step=turn.subject)
    batch = Batch.model_validate(asked["batches"][turn.part])

    def header(characters: int) -> PromptHeader:
        return PromptHeader(render("verify"), batch.prompt(characters), [GIVE_VERDICTS], True)

    try:
        call = await call_model(
            context,
            lambda room: Transcript(fitted(room, header, batch.characters)),
            attempts=_JUDGE_ATTEMPTS,
        )
    except ModelFailed as error:
        return NewTurn([NewStep(tool_result=str(error), status=StepStatus.FAILED)])
    verdicts = batch.judgements(call.reply.message)
    step = NewStep(tool_result=f"Judged {len(verdicts)} of {_claims(batch.ids)}.")
    return NewTurn(
        [step], call, {"draft": asked["draft"], "look": asked["look"], "verdicts": verdicts}
    )


def _apply_verdicts(check: Check, results: Sequence[Mapping[str, Any]]) -> None:
    for _, look in groupby(results, key=lambda result: result["look"]):
        check.apply_verdicts(
            [Judgement(**verdict) for result in look for verdict in result["verdicts"]]
        )


def _claims(ids: Sequence[int]) -> str:
    return f"{len(ids)} claim{'s' * (len(ids) != 1)}"
