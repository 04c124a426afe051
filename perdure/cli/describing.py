"""Runs and steps in words, the same whether they are live or stored."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from perdure.cli.output import STDERR, STDOUT, Line, emit, emit_markdown, say
from perdure.contracts import MAX_TURNS, Run, RunSummary, Stage, Status, Step, StepStatus
from perdure.text import preview, preview_arguments

_WIDTH = 160
_COLOURS = {"completed": "green", "running": "cyan", "failed": "red", "timed_out": "red"}


def colour(status: Status | StepStatus) -> str:
    return _COLOURS.get(status, "yellow")


def headline(step: Step) -> Line:
    """Its number, what it does, and to what."""
    name = preview(step.tool_name or _without_tool(step), 40)
    subject = "" if _questions(step) is not None else preview_arguments(step.tool_args, _WIDTH)
    line = [(f"{step.step_number:>3} ", "dim"), (name, f"bold {colour(step.status)}")]
    if step.status not in (StepStatus.COMPLETED, StepStatus.RUNNING):
        line.append((f" ({step.status.replace('_', ' ')})", colour(step.status)))
    if step.completed_at:
        line.append((f" {duration(step.latency_ms / 1000)}", "dim"))
    return [*line, (f"  {subject or preview(step.question or '', _WIDTH)}", "")]


def step_lines(step: Step) -> Iterator[Line]:
    """The headline, between what a person said before the step and what came of it."""
    for message in step.messages:
        yield [("    You said: ", "bold"), (preview(message, _WIDTH), "")]
    yield headline(step)
    if (questions := _questions(step)) and step.status is StepStatus.COMPLETED:
        yield from ([(f"    - {preview(str(question), _WIDTH)}", "")] for question in questions)
    elif step.tool_name != "task_complete" or step.status is not StepStatus.COMPLETED:
        outcome = step.tool_result or (step.text if step.stage is Stage.RESEARCH else None)
        if outcome:
            yield [(f"    {preview(outcome, _WIDTH)}", "dim")]


def emit_answer(run: RunSummary) -> None:
    if run.final_answer is None:
        return
    spaced = STDOUT.isatty() and STDERR.isatty()
    if spaced:
        say("")
    if run.output is None:
        emit_markdown(run.final_answer)
    else:
        emit(run.final_answer)
    if spaced:
        say("")


def cost_line(run: RunSummary) -> str:
    seconds = ((run.completed_at or datetime.now(UTC)) - run.created_at).total_seconds()
    cost = "price unknown" if run.total_cost is None else dollars(run.total_cost)
    spent = f"{run.total_tokens:,} tokens, {cost}, {duration(seconds)}"
    return f"Run {run.run_id}: {run.status} ({spent})"


def how_to_resume(run: Run) -> str:
    """The command, with the limit that stopped the run doubled."""
    request, flags = run.request, ""
    if run.status is Status.MAX_ITER:
        flags = f" --max-iter {min(2 * request.max_iter, MAX_TURNS)}"
    elif run.status is Status.OVER_BUDGET:
        budgets = {"tokens": request.max_tokens, "cost": request.max_cost}
        flags = "".join(f" --max-{name} {2 * most}" for name, most in budgets.items() if most)
    return f"perdure resume {run.run_id}{flags}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s"


def moment(when: datetime) -> str:
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}"


def to_json(value: Any, *, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _without_tool(step: Step) -> str:
    return {Stage.ACT: "answer", Stage.RESEARCH: "note"}.get(step.stage, step.stage)


def _questions(step: Step) -> list[Any] | None:
    if step.stage not in (Stage.PLAN, Stage.REFLECT):
        return None
    return next((v for v in (step.tool_args or {}).values() if isinstance(v, list)), None)
