"""The researcher: recall, plan, research, reflect, synthesize, verify, persist.

A resumed or forked run walks the same path, and finds its recorded turns in the journal.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from perdure.workflows.run import Run, TurnActivity, answer_in, describe, is_model_failure, running

with workflow.unsafe.imports_passed_through():
    from perdure.activities.research import checking, planning, recall, sections, writing
    from perdure.activities.research.depths import EFFORT
    from perdure.activities.turn import ask_model
    from perdure.contracts import Kind, Outcome, Stage, StepStatus
    from perdure.workflows.policies import BAD_INPUT
    from perdure.workflows.protocol import MAIN, Progress, StepRef, Turn


@workflow.defn(name="research", failure_exception_types=BAD_INPUT)
class ResearchWorkflow:
    @workflow.run
    async def run(self, request: Any = None) -> Outcome:
        async with running(Kind.RESEARCH, request, at_limit=self.best_answer) as run:
            # A follow-up starts a new inquiry, and so does a message too late for a report.
            for number in count(max(run.state.position, run.state.turns_before + 1)):
                self.inquiry = Inquiry(run, number)
                if await run.finish(await research(self.inquiry), position=number):
                    break
        return run.outcome

    async def best_answer(self, _run: Run, _progress: Progress, why: str) -> StepRef:
        return await self.inquiry.report_so_far(why)


async def research(inquiry: "Inquiry") -> StepRef:
    recalled = await inquiry.recall()
    if not inquiry.run.state.has_model:
        await inquiry.search_unless_done()
        return await inquiry.digest("no model is configured", since=recalled.number)
    questions, round_number = await inquiry.plan(), 1
    while questions:
        await inquiry.investigate(round_number, questions)
        if round_number == inquiry.max_rounds:
            break  # A model can always find a gap, and no round is left to fill it.
        questions, round_number = await inquiry.reflect(round_number), round_number + 1
    await inquiry.search_unless_done()
    draft = await (inquiry.write_in_sections() if inquiry.effort.outlines else inquiry.write())
    report = await inquiry.verify(draft)
    await inquiry.persist()
    return report


_TRIES = 2  # At a plan or a reflection that can be read.
_SCHEDULE = SearchAttributeKey.for_keyword("TemporalScheduledById")


class Inquiry:
    """One pass from a goal, or a follow-up, to a report. Its methods are the stages."""

    def __init__(self, run: Run, number: int) -> None:
        self.run, self._number = run, number
        self.effort = EFFORT[run.state.depth]
        self.max_rounds = run.state.max_rounds if self.effort.reflects else 1
        self._has_plan = self._has_searched = False
        self._latest_step = 0
        """Numbers the report, so that it is written again only if the run has gone further."""
        self._draft: StepRef | None = None
        self._latest_part = 0

    async def recall(self) -> StepRef:
        why = None if self.run.state.has_model else "no model is configured"
        if workflow.info().typed_search_attributes.get(_SCHEDULE):
            why = "a scheduled run searches afresh"
        turn = Turn(self.run.id, Stage.RECALL, MAIN, self._number, why=why)
        [step] = await self.run.ask(turn, recall.recall)
        return step

    async def plan(self) -> list[str]:
        """Plan again for as long as a person denies it. With no usable plan, the goal is one."""
        unreadable, numbers = 0, count(1)
        name = "plan" if self._number == 1 else "follow_up"
        while True:
            turn = self._turn(Stage.PLAN, "plan", next(numbers), prompt=name, toolset=name)
            activity = ask_model if unreadable < _TRIES else planning.plan_from_goal
            steps = await self.run.call_tools(await self.run.ask(turn, activity))
            if plan := answer_in(steps):
                self._has_plan = True
                return plan.questions
            unreadable = 0 if steps[0].status is StepStatus.DENIED else unreadable + 1

    async def investigate(self, round_number: int, questions: list[str]) -> None:
        """All sub-questions at once. Each runs to its end, so one dead end spares the rest."""
        turns = [
            self._turn(
                Stage.RESEARCH,
                f"round{round_number}/q{index}",
                prompt="research",
                toolset="research",
                round=round_number,
                question=question,
                siblings=len(questions),
            )
            for index, question in enumerate(questions, 1)
        ]
        results = await asyncio.gather(*map(self._answer, turns), return_exceptions=True)
        errors = [(turn, error) for turn, error in zip(turns, results, strict=True) if error]
        for turn, error in errors:
            if not is_model_failure(error) or len(errors) == len(turns):
                raise error
            # Not under the failed turn's own key, so that a resume tries that turn again.
            await self.run.ask(replace(turn, number=0, why=describe(error)), planning.note_failure)

    async def _answer(self, first: Turn) -> None:
        for number in range(1, self.effort.turns + 1):
            turn = replace(first, number=number, last=number == self.effort.turns)
            if answer_in(await self._search(await self.run.ask(turn))):
                return

    async def reflect(self, round_number: int) -> list[str]:
        first = self._turn(
            Stage.REFLECT, f"reflect{round_number}", prompt="reflect", toolset="reflect"
        )
        for number in range(1, _TRIES + 1):
            steps = await self.run.ask(replace(first, number=number, round=round_number))
            if reflection := answer_in(await self.run.call_tools(steps)):
                # It may have read a message, which a report written at a limit before it has not.
                self._latest_step = max(self._latest_step, reflection.number)
                return reflection.questions
        return []

    async def search_unless_done(self) -> None:
        """If no model has searched, code searches for the goal."""
        if not self._has_searched:
            turn = self._turn(Stage.RESEARCH, "search", toolset="research")
            await self._search(await self.run.ask(turn, planning.search_for_goal))

    async def _search(self, steps: list[StepRef]) -> list[StepRef]:
        steps = await self.run.call_tools(steps)
        self._latest_step = max(self._latest_step, steps[-1].number)
        self._has_searched |= any(step.tool and not step.concludes for step in steps)
        return steps

    async def write(self) -> StepRef:
        turn = self._turn(Stage.SYNTHESIZE, "synthesize", self._latest_step, closing=True)
        [draft] = await self.run.ask(turn, writing.synthesize)
        if draft.status is StepStatus.FAILED:
            return await self.digest("the model wrote no report")
        return draft

    async def write_in_sections(self) -> StepRef:
        """An outline, its sections side by side, and then an opening that sums them up."""
        outline = await self.run.ask(
            self._turn(Stage.SYNTHESIZE, "outline", self._latest_step), sections.outline
        )
        if outline[0].status is StepStatus.FAILED:
            return await self.write()
        await self._each(Stage.SYNTHESIZE, "section", outline, sections.write_section)
        first = outline[0].number
        turn = self._turn(Stage.SYNTHESIZE, "opening", first, subject=first, closing=True)
        [draft] = await self.run.ask(turn, sections.write_opening)
        return draft

    async def verify(self, draft: StepRef) -> StepRef:
        """Code finds the open claims and the judge reads them, until code writes the report."""
        self._draft, steps, looks = draft, [draft], count()
        while not (report := answer_in(steps)):  # A draft that code wrote is a report already.
            look = next(looks)
            turn = self._turn(Stage.VERIFY, f"verify{look or ''}", draft.number, part=look)
            steps = await self.run.ask(replace(turn, subject=draft.number), checking.verify)
            if not answer_in(steps):
                await self._each(Stage.VERIFY, "judge", steps, checking.judge, closing=True)
        return report

    async def _each(
        self, stage: Stage, name: str, parts: list[StepRef], activity: TurnActivity, **details: Any
    ) -> None:
        """A turn for each part, side by side. If one fails, the others are still recorded."""

        async def take(index: int, part: StepRef) -> None:
            turn = self._turn(stage, name, part.number, subject=part.number, part=index, **details)
            [step] = await self.run.ask(replace(turn, siblings=len(parts)), activity)
            self._latest_part = max(self._latest_part, step.number)

        turns = (take(index, part) for index, part in enumerate(parts))
        _raise_first(await asyncio.gather(*turns, return_exceptions=True))

    async def persist(self) -> None:
        await self.run.ask(self._turn(Stage.PERSIST, "persist", self._latest_step), recall.persist)

    async def digest(self, why: str, since: int = 0) -> StepRef:
        turn = self._turn(Stage.SYNTHESIZE, "digest", self._latest_step, subject=since, why=why)
        [digest] = await self.run.ask(turn, writing.quote_evidence)
        return digest

    async def report_so_far(self, why: str) -> StepRef:
        """The best report that a run which met a limit can still give."""
        run = self.run
        if run.state.plan_needs_approval and not self._has_plan:
            return await self.digest(why)  # Nothing may be searched or spent without one.
        await run.if_possible(self.search_unless_done())
        if not run.state.has_model or not (
            draft := self._draft or await run.if_possible(self.write())
        ):
            return await self.digest(why)
        if report := await run.if_possible(self.verify(draft)):
            return report
        # Numbered so that it is written again if a resume gets more verdicts.
        number = max(draft.number, self._latest_part)
        turn = self._turn(Stage.VERIFY, "unfinished", number, subject=draft.number, why=why)
        [report] = await run.ask(turn, checking.verify)
        return report

    def _turn(self, stage: Stage, branch: str, number: int = 1, **details: Any) -> Turn:
        return Turn(self.run.id, stage, f"{self._number}/{branch}", number, **details)


def _raise_first(results: Iterable[BaseException | None]) -> None:
    if error := next(filter(None, results), None):
        raise error
