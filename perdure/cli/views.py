"""What the commands that read print for people."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from perdure.cli.describing import (
    colour,
    cost_line,
    dollars,
    duration,
    emit_answer,
    how_to_resume,
    moment,
    step_lines,
    to_json,
)
from perdure.cli.output import STDOUT, emit, emit_json, emit_table, print_lines, say
from perdure.contracts import Document, Run, RunPage, Status, Step, StepStatus, ToolInfo
from perdure.messages.conversation import Prompt
from perdure.text import preview

if TYPE_CHECKING:
    from perdure.store.stats import ReflectStats, Stats


def runs(page: RunPage) -> None:
    if not page.runs:
        say('No runs were found. Start one with: perdure research "A topic"')
        return
    rows = (
        [
            (each.run_id, "bold"),
            (each.status, colour(each.status)),
            (each.kind, ""),
            (moment(each.created_at)[5:-3], "dim"),
            (f"{each.total_tokens:,}", ""),
            (dollars(each.total_cost), ""),
            (preview(each.goal), ""),
        ]
        for each in page.runs
    )
    emit_table(["ID", "STATUS", "KIND", "STARTED", "TOKENS", "COST", "GOAL"], rows)
    _mention_more(page.next)


def run(found: Run) -> None:
    emit(cost_line(found), style=f"bold {colour(found.status)}")
    _facts(
        goal=preview(found.goal, 1_000),
        kind=found.kind,
        model=found.model,
        started=moment(found.created_at),
        fork_of=found.parent_run_id,
        reason=found.reason,
        until=found.waiting_until and moment(found.waiting_until),
        error=found.error,
        unread=preview(" / ".join(found.unread_messages), 1_000),
    )
    emit("")
    print_lines(STDOUT, (line for each in found.steps for line in step_lines(each)))
    if found.final_answer and not STDOUT.isatty():
        emit("")
    emit_answer(found)
    for each in found.steps:
        if each.status is StepStatus.WAITING:
            say(f"To let it run: perdure approve {found.run_id} {each.step_number}")
    if found.status.final and found.status is not Status.COMPLETED:
        say(f"To go on: {how_to_resume(found)}")


def step(found: Step, prompt: Prompt | None, *, as_json: bool) -> None:
    if as_json:
        emit_json(found.model_dump(mode="json") | {"prompt": prompt and _plain(prompt)})
        return
    emit(f"Step {found.step_number}: {found.status}", style=f"bold {colour(found.status)}")
    _facts(
        stage=found.stage,
        question=found.question,
        decided=moment(found.timestamp),
        model=found.model,
        tokens=f"{found.tokens_used:,}{' (estimated)' * found.tokens_estimated}",
        time=duration(found.latency_ms / 1000),
        approval=found.approval and found.approval.model_dump_json(exclude_none=True),
    )
    if prompt is None:
        _section("Prompt", "None: code took this step.")
    else:
        for message in prompt.messages:
            calls = (f"{call.name}({call.arguments})" for call in message.calls)
            _section(f"Prompt: {message.role}", "\n".join(filter(None, [message.text, *calls])))
        specs = (f"{t.name}: {t.description}\n  {to_json(t.parameters)}" for t in prompt.tools)
        _section("Prompt: tools", "\n".join(specs))
    _section("Response", found.llm_response_raw)
    if found.tool_name:
        _section(f"Call of {found.tool_name}", to_json(found.tool_args, indent=2))
    _section("Result", found.tool_result)


def tools(found: Sequence[ToolInfo]) -> None:
    def traits(tool: ToolInfo) -> str:
        names = [name for name in ("terminal", "repeatable", "approval") if getattr(tool, name)]
        return ",".join(names) or "-"

    rows = ((t.name, t.origin, traits(t), preview(t.description, 200)) for t in found)
    _table(["NAME", "FROM", "TRAITS", "DESCRIPTION"], rows)


def documents(found: Sequence[Document], cursor: str | None = None) -> None:
    if not found:
        say("No documents are stored. Add some with: perdure documents add PATH")
        return
    _table(["ID", "BYTES", "NAME"], ((each.id, f"{each.size:,}", each.name) for each in found))
    _mention_more(cursor)


def stats(found: "Stats") -> None:
    unpriced = f", and {found.unpriced_calls:,} calls of unknown price" * bool(found.unpriced_calls)
    emit(f"Runs in the last {found.days:,} days: {found.runs:,}", style="bold")
    _facts(
        status=", ".join(f"{count:,} {name}" for name, count in found.by_status.items() if count),
        kind=", ".join(f"{count:,} {name}" for name, count in found.by_kind.items() if count),
        spend=f"{found.total_tokens:,} tokens, {dollars(found.total_cost)}{unpriced}",
    )
    if found.models:
        emit("")
        rows = ((m.model, f"{m.calls:,}", f"{m.tokens:,}", dollars(m.cost)) for m in found.models)
        _table(["MODEL", "CALLS", "TOKENS", "COST"], rows)
    if found.tools:
        emit("")
        rows = (
            (preview(t.name, 40), f"{t.calls:,}", f"{t.failures:,}", duration(t.total_ms / 1000))
            for t in found.tools
        )
        _table(["TOOL", "CALLS", "FAILURES", "TIME"], rows)
    if found.reflect.runs:
        _reflection(found.reflect)


def _reflection(loop: "ReflectStats") -> None:
    tokens, time, cited = (
        f"{share or 0:.0%}"
        for share in (loop.later_token_share, loop.later_time_share, loop.later_cited_share)
    )
    emit(f"\nReflection looped back in {loop.looped_back:,} of {loop.runs:,} runs.", style="bold")
    emit(f"Later rounds took {tokens} of the tokens and {time} of the time,")
    emit(f"and found {cited} of the cited sources.")
    _table(
        ["ROUND", "RUNS", "TOKENS", "TIME", "CITED SOURCES"],
        (
            (r.round, f"{r.runs:,}", f"{r.tokens:,}", duration(r.total_ms / 1000), r.cited_sources)
            for r in loop.rounds
        ),
    )


def _plain(prompt: Prompt) -> dict[str, object]:
    messages = [
        {"role": m.role, "text": m.text, "calls": m.calls, "call_id": m.call_id}
        for m in prompt.messages
    ]
    return {"messages": messages, "tools": prompt.tools}


def _facts(**facts: object) -> None:
    for name, fact in facts.items():
        if fact:
            emit(f"{name.replace('_', ' ').capitalize():<10}{fact}")


def _section(title: str, text: str | None) -> None:
    if text:
        emit(f"\n--- {title} ---", style="bold cyan")
        emit(text)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    emit_table(header, ([(str(cell), "") for cell in row] for row in rows))


def _mention_more(cursor: str | None) -> None:
    if cursor:
        say(f"For more, add --cursor {cursor}", style="dim")
