"""The agent: plan, act, observe."""

from dataclasses import replace
from typing import Any

from temporalio import workflow

from perdure.contracts import Kind, Outcome, Stage, Status
from perdure.workflows.protocol import MAIN, StepRef, Turn
from perdure.workflows.run import UNREADABLE_INPUT, RunWorkflow, answer_in

# A worker that takes a run over replays its history first, so a short one means a quick recovery.
_LONGEST_HISTORY = 1_500


@workflow.defn(name="agent", failure_exception_types=UNREADABLE_INPUT)
class Agent(RunWorkflow):
    kind = Kind.AGENT

    def __init__(self) -> None:
        super().__init__()
        self._acted = 0
        """The last turn whose tools have all returned."""

    @workflow.run
    async def run(self, request: Any = None) -> Outcome:
        return await self.perform(request)

    async def work(self) -> Outcome:
        run, max_iter = self.cursor.run, self.cursor.max_iter
        # From the last recorded turn, which costs nothing again and may have tools yet to run.
        first = max(1, self.cursor.position)
        for number in range(first, max(first, max_iter) + 1):
            steps = await self.decide(Turn(run, Stage.ACT, MAIN, number))
            self.position = number
            answer = answer_in(await self.act(steps))
            self._acted = number
            if answer and (outcome := await self.finish(Status.COMPLETED, answer)):
                return outcome
            # Between turns no tool is in flight, and the journal holds all that we need.
            if workflow.info().get_current_history_length() > _LONGEST_HISTORY:
                workflow.continue_as_new(self.cursor.goal)
        return await self.wrap_up(Status.MAX_ITER, f"it has taken its {max_iter} turns")

    async def best_answer(self, why: str) -> StepRef:
        taken = max(self.position, self.cursor.position)
        # An answer given with tools outstanding has its own key, so that a resume gives another.
        thread = "closing" if self._acted == taken else "closing-early"
        closing = Turn(self.cursor.run, Stage.ACT, thread, taken + 1, last=True, closing=True)
        if answer := answer_in(await self.if_possible(self.take(closing)) or ()):
            return answer
        by_code = replace(closing, thread=f"{thread}-by-code", why=why)
        [progress] = await self.take(by_code, "list_progress")
        return progress
