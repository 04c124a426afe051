"""The researcher: recall, plan, research, reflect, synthesize, verify, persist."""

import asyncio
from dataclasses import replace
from itertools import count
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey
from temporalio.exceptions import ApplicationError

from perdure.contracts import Kind, Outcome, Stage, Status, StepStatus
from perdure.workflows.protocol import MAIN, MODEL_FAILED, StepRef, Turn
from perdure.workflows.run import UNREADABLE_INPUT, OverBudget, RunWorkflow, answer_in, describe

_TURNS_A_QUESTION = 3
_TRIES = 2  # At a plan or a reflection that can be read.
_SCHEDULE = SearchAttributeKey.for_keyword("TemporalScheduledById")


@workflow.defn(name="research", failure_exception_types=UNREADABLE_INPUT)
class Research(RunWorkflow):
    """A resumed or forked run walks the same path, and finds its recorded turns in the journal."""

    kind = Kind.RESEARCH

    def __init__(self) -> None:
        super().__init__()
        self._has_plan = self._has_searched = False
        self._latest_step = 0
        """Numbers the report, so that it is written again only if the run has gone further."""

    @workflow.run
    async def run(self, request: Any = None) -> Outcome:
        return await self.perform(request)

    async def work(self) -> Outcome:
        self.position = max(1, self.cursor.position)
        while not (outcome := await self.finish(Status.COMPLETED, await self._inquire())):
            self.position += 1  # A message that came too late for the report is a follow-up.
        return outcome

    async def _inquire(self) -> StepRef:
        self._has_plan = self._has_searched = False
        recalled = await self._recall()
        if not self.cursor.has_model:
            await self._search_unless_done()
            return await self._digest("no model is configured", since=recalled.number)
        questions, self._has_plan = await self._plan(), True
        for round_number in range(1, self.cursor.max_rounds + 1):  # A model can always find a gap.
            await self._research(round_number, questions)
            if round_number == self.cursor.max_rounds:
                break  # No round is left to answer what reflection would ask.
            if not (questions := await self._reflect(round_number)):
                break
        await self._search_unless_done()
        report = await self._verify(await self._synthesize())
        await self.take(self._turn(Stage.PERSIST, "persist", self._latest_step), "persist")
        return report

    async def best_answer(self, why: str) -> StepRef:
        if self.cursor.plan_needs_approval and not self._has_plan:
            return await self._digest(why)  # Nothing may be searched or spent without one.
        await self.if_possible(self._search_unless_done())
        if self.cursor.has_model and (draft := await self.if_possible(self._synthesize())):
            checked = await self.if_possible(self._verify(draft))
            return checked or await self._verify(draft, why=f"{why.capitalize()}.")
        return await self._digest(why)

    async def _recall(self) -> StepRef:
        why = None if self.cursor.has_model else "no model is configured"
        if workflow.info().typed_search_attributes.get(_SCHEDULE):
            why = "a scheduled run searches afresh"
        turn = Turn(self.cursor.run, Stage.RECALL, MAIN, self.position, why=why)
        [step] = await self.take(turn, "recall")
        return step

    async def _plan(self) -> list[str]:
        """Plan again for as long as a person denies it. With no usable plan, the goal is one."""
        unreadable, numbers = 0, count(1)
        while True:
            turn = self._turn(Stage.PLAN, "plan", next(numbers))
            steps = await self.take(turn, "ask_model" if unreadable < _TRIES else "plan_alone")
            if plan := answer_in(steps):
                return plan.questions
            unreadable = 0 if steps[0].status is StepStatus.DENIED else unreadable + 1

    async def _research(self, round_number: int, questions: list[str]) -> None:
        """All sub-questions at once. Each runs to its end, so one dead end spares the rest."""
        branches = [
            self._turn(
                Stage.RESEARCH,
                f"round{round_number}/q{index}",
                round=round_number,
                question=question,
                siblings=len(questions),
            )
            for index, question in enumerate(questions, 1)
        ]
        endings = await asyncio.gather(*map(self._investigate, branches), return_exceptions=True)
        errors = [(b, error) for b, error in zip(branches, endings, strict=True) if error]
        for branch, error in errors:
            if isinstance(error, OverBudget):  # Its siblings have given back what they reserved.
                await self._investigate(replace(branch, siblings=1))
            elif _is_the_models(error) and len(errors) < len(branches):
                # Not under the failed turn's own key, so that a resume tries that turn again.
                await self.take(replace(branch, number=0, why=describe(error)), "note_failure")
            else:
                raise error

    async def _investigate(self, branch: Turn) -> None:
        for number in range(1, _TURNS_A_QUESTION + 1):
            steps = await self.take(
                replace(branch, number=number, last=number == _TURNS_A_QUESTION)
            )
            self._take_stock(steps)
            if answer_in(steps):
                return

    async def _reflect(self, round_number: int) -> list[str]:
        for number in range(1, _TRIES + 1):
            turn = self._turn(Stage.REFLECT, f"reflect{round_number}", number, round=round_number)
            if reflection := answer_in(await self.take(turn)):
                # It may have read a message, which a report written at a limit before it has not.
                self._latest_step = max(self._latest_step, reflection.number)
                return reflection.questions
        return []

    async def _search_unless_done(self) -> None:
        """If no model has searched, code searches for the goal."""
        if not self._has_searched:
            self._take_stock(await self.take(self._turn(Stage.RESEARCH, "search"), "search_alone"))

    async def _synthesize(self) -> StepRef:
        turn = self._turn(Stage.SYNTHESIZE, "synthesize", self._latest_step, closing=True)
        [draft] = await self.take(turn, "synthesize")
        if draft.status is StepStatus.FAILED:
            return await self._digest("the model wrote no report")
        return draft

    async def _verify(self, draft: StepRef, why: str | None = None) -> StepRef:
        if draft.concludes:  # Code wrote it, so there is nothing to check.
            return draft
        turn = self._turn(Stage.VERIFY, "verify", draft.number, closing=True, why=why)
        [report] = await self.take(replace(turn, subject=draft.number), "verify")
        return report

    async def _digest(self, why: str, since: int = 0) -> StepRef:
        turn = self._turn(Stage.SYNTHESIZE, "digest", self._latest_step, subject=since, why=why)
        [digest] = await self.take(turn, "quote_evidence")
        return digest

    def _take_stock(self, steps: list[StepRef]) -> None:
        self._latest_step = max(self._latest_step, steps[-1].number)
        self._has_searched |= any(step.tool and not step.concludes for step in steps)

    def _turn(self, stage: Stage, thread: str, number: int = 1, **details: Any) -> Turn:
        return Turn(self.cursor.run, stage, f"{self.position}/{thread}", number, **details)


def _is_the_models(error: BaseException) -> bool:
    return isinstance(cause := error.__cause__, ApplicationError) and cause.type == MODEL_FAILED
