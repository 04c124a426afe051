"""Running a step's tool: only with the approval that it needs, and at most once unless it may."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import uuid4, uuid5

from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.activities.attempt import reference
from perdure.activities.resources import Resources, Setup
from perdure.admission import RESEARCH_TOOLS
from perdure.contracts import Stage, StepStatus
from perdure.documents.passages import labelled, split
from perdure.documents.ranking import fit, rank
from perdure.errors import RetryTool, ToolError
from perdure.store.journal import Journal
from perdure.store.sources import Sources
from perdure.text import clean, clip, preview, preview_arguments
from perdure.tools.context import ToolContext
from perdure.tools.output import conform
from perdure.tools.registry import OutcomeUnknown, Tool
from perdure.workflows.protocol import Act, StepRef

log = logging.getLogger(__name__)

LONGEST_KEPT = 1_000_000  # Bytes of a result.
MOST_RETRIES = 3
_MAY_HAVE_RUN = (
    "It may have run, so check before you rely on either outcome. "
    "The same call again will need a person's approval."
)


async def run_tool(resources: Resources, act: Act) -> StepRef:
    """Returns the step: finished, or `waiting` for a person."""
    journal = resources.journal(act.run)
    step: Mapping[str, Any] = dict(await journal.step(act.step))
    stage, question = Stage(step["turn"][0]), step["turn"][1]
    setup = await resources.setup(journal)
    if step["status"] == StepStatus.RUNNING:
        step = await _Action(resources, journal, setup, act, step, stage, question).take()
    return reference(resources, setup, stage, step)


@dataclass(frozen=True)
class _Action:
    resources: Resources
    journal: Journal
    setup: Setup
    act: Act
    step: Mapping[str, Any]
    stage: Stage
    question: str | None

    async def take(self) -> Mapping[str, Any]:
        args, approval = self.step["tool_args"], self.step["approval"]
        if self.step["started_by"]:
            return await self._interrupted()
        if approval and not approval["approved"]:
            reason = approval.get("reason") or "No reason was given."
            return await self._complete(StepStatus.DENIED, f"A person denied this call. {reason}")
        try:
            tool = self._tool()
            earlier_key = self._key_of_unsettled_twin(tool, tool.check(args))
        except ToolError as error:
            return await self._complete(StepStatus.FAILED, str(error))
        if not approval and (
            earlier_key or tool.name in self.setup.request.approve or tool.needs_approval(args)
        ):
            await self.journal.await_approval(self.act.step)
            return {**self.step, "status": StepStatus.WAITING}

        key = (
            earlier_key
            or self.step["idempotency_key"]
            or str(uuid5(self.act.run, str(self.act.step)))
        )
        mark = uuid4().hex
        # Marked before the call, so that a retry can tell that it may have run.
        if not tool.repeatable and not await self.journal.begin(self.act.step, mark, key):
            return await self._interrupted()
        return await self._call(tool, key, mark)

    def _tool(self) -> Tool:
        name, tools = self.step["tool_name"], self.setup.tools_for(self.stage)
        if name in tools:
            return tools[name]
        if name == "task_complete":  # Research does not offer it, but knows what it means.
            return self.resources.tools[name]
        raise ToolError(f"There is no tool {name!r}. Choose from {', '.join(tools)}.")

    def _key_of_unsettled_twin(self, tool: Tool, arguments: Mapping[str, Any]) -> str | None:
        for earlier, key in self.step["unsettled"]:
            with suppress(ToolError):
                if tool.check(earlier) == arguments:
                    return str(key)
        return None

    async def _call(self, tool: Tool, key: str, mark: str) -> Mapping[str, Any]:
        resources, request = self.resources, self.setup.request
        context = ToolContext(
            run_id=request.run_id or "",
            request=request,
            idempotency_key=key,
            settings=resources.settings,
            model=resources.model,
            database=resources.database,
            sources=Sources(resources.database, self.act.run, self.act.step),
            question=self.question,
        )
        status, started = StepStatus.FAILED, time.monotonic()
        try:
            result = await _within(self.act.timeout, tool, self.step["tool_args"], context)
            if tool.terminal and request.output_schema is not None:
                conform(result, request.output_schema)
            if (
                self.stage is Stage.RESEARCH
                and not tool.terminal
                and tool.name not in RESEARCH_TOOLS
            ):
                result = await self._as_source(context, result)
            status = StepStatus.COMPLETED
        except OutcomeUnknown as error:
            status, result = StepStatus.INTERRUPTED, str(error)
        except _TimedOut:
            status, result = (
                StepStatus.TIMED_OUT,
                f"{tool.name} timed out after {self.act.timeout:g} s.",
            )
        except RetryTool as error:
            await self._retry(error, mark)
            result = f"{error} It was tried {MOST_RETRIES + 1} times."
        except ToolError as error:
            result = str(error)
        except Exception as error:
            log.warning("The tool %s raised an exception.", tool.name, exc_info=True)
            result = f"{type(error).__name__}: {error}".removesuffix(": ")
        uncertain = status in (StepStatus.TIMED_OUT, StepStatus.INTERRUPTED) and not tool.repeatable
        return await self._complete(
            status,
            f"{result} {_MAY_HAVE_RUN}" if uncertain else result,
            concludes=tool.terminal and status is StepStatus.COMPLETED,
            uncertain=uncertain,
            ms=round(1000 * (time.monotonic() - started)),
        )

    async def _retry(self, error: RetryTool, mark: str) -> None:
        """Have Temporal run the activity again, unless the tool has used up its retries."""
        if (retries := self.step["retries"]) < MOST_RETRIES:
            await self.journal.take_back(self.act.step, mark, retries + 1)
            delay = timedelta(seconds=max(0.01, error.after or 0.5 * 2**retries))
            message = preview(self._storable(str(error)), 500)
            raise ApplicationError(message, type="RetryTool", next_retry_delay=delay) from None

    async def _as_source(self, context: ToolContext, result: str) -> str:
        """A report can cite only stored sources, so the result of a caller's tool becomes one."""
        title = f"{self.step['tool_name']}({preview_arguments(self.step['tool_args'], 100)})"
        source = await context.sources.add(f"step {self.act.step}", title, self._storable(result))
        passages = await asyncio.to_thread(split, source.text, source.n)
        ranked = await asyncio.to_thread(rank, self.question or "", passages)
        await context.sources.show(shown := fit([*ranked, *passages], 6_000))
        return labelled(shown, {source.n: title})

    async def _interrupted(self) -> Mapping[str, Any]:
        result = f"This call was interrupted and its outcome is unknown. {_MAY_HAVE_RUN}"
        return await self._complete(StepStatus.INTERRUPTED, result, uncertain=True)

    async def _complete(
        self,
        status: StepStatus,
        result: str,
        *,
        concludes: bool = False,
        uncertain: bool = False,
        ms: int = 0,
    ) -> Mapping[str, Any]:
        row = await self.journal.complete(
            self.act.step,
            status,
            self._storable(result),
            concludes=concludes,
            uncertain=uncertain,
            ms=ms,
            attempt=activity.info().attempt,
        )
        return dict(row)

    def _storable(self, result: str) -> str:
        # Redacted before the last cut, which could otherwise leave half a key.
        text = self.resources.settings.redact(clean(result[: 2 * LONGEST_KEPT]))
        if len(encoded := text.encode()) <= LONGEST_KEPT:
            return text
        kept = encoded[: LONGEST_KEPT - 100].decode(errors="ignore")
        return clip(kept, len(kept), length=len(result))


class _TimedOut(Exception):
    """Distinct from a `TimeoutError` of the tool's own."""


async def _within(seconds: float, tool: Tool, args: dict[str, Any], context: ToolContext) -> str:
    """Call a tool, and give up on time even if it ignores being cancelled."""
    call = asyncio.create_task(tool.call(args, context))
    try:
        done, _ = await asyncio.wait([call], timeout=seconds)
    finally:
        call.cancel()
    if not done:
        raise _TimedOut
    return call.result()
