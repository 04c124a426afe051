"""The receipt: what the outside saw, held against what the journal and the streams say."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from pydantic import Field

from perdure.contracts import Output, Run, RunEnding, Status, StepStatus
from perdure.local.drill.cluster import Victim
from perdure.local.drill.script import invoices_in
from perdure.local.drill.services import NONCE, Services
from perdure.local.drill.watcher import Watcher


class Promise(StrEnum):
    RUN_ENDS = "run_lost_stuck_or_failed"
    CALL_ONCE = "recorded_call_repeated"
    EFFECT_ONCE = "side_effect_repeated"
    EFFECT_HAPPENS = "side_effect_missing"
    EFFECT_SHOWN = "side_effect_shown_as_failed"
    BUDGET_HOLDS = "budget_passed"
    STREAM_WHOLE = "stream_broken"


class Breach(Output):
    promise: Promise
    run_id: str
    detail: str


class Kill(Output):
    victim: Victim
    pid: int = Field(exclude=True)
    at: float = Field(exclude=True)
    runs_in_flight: int = 0
    seconds_to_recover: float | None = None
    """Until the stream of every run in flight had shown a step begun after the kill, or its end."""

    def measure(self, watchers: Sequence[Watcher]) -> float | None:
        moments = [w.went_on_after(self.at) for w in watchers if w.was_in_flight(self.at)]
        self.runs_in_flight = len(moments)
        if moments and None not in moments:
            self.seconds_to_recover = round(max(filter(None, moments)) - self.at, 1)
        return self.seconds_to_recover


class Receipt(Output):
    promises_kept: bool
    seed: int | None = None
    seconds: float = 0
    runs: int
    runs_completed: int
    runs_under_budgets: int
    runs_reset_by_deploy: int = 0
    kills: list[Kill] = Field(default_factory=list)
    model_calls: int
    model_calls_lost_in_flight: int
    tool_calls: int
    tool_calls_interrupted: int
    connections_dropped: int
    recorded_calls_repeated: int
    side_effects_intended: int
    side_effects: int
    side_effects_repeated: int
    budgets_passed: int
    events: int
    reconnections: int
    streams_broken: int
    breaches: list[Breach]
    log: str | None = None
    """Where the processes' output was kept, if a promise broke."""


def audit(services: Services, watchers: Sequence[Watcher]) -> Receipt:
    runs = [watcher.document for watcher in watchers if watcher.document]
    steps = [step for run in runs for step in run.steps]
    # From the streams too, which would show a reply that a repeat has since overwritten.
    shown = steps + [step for watcher in watchers for step in watcher.steps]
    recorded = {n for s in shown for n in NONCE.findall(f"{s.llm_response_raw} {s.tool_result}")}
    breaches = [
        Breach(promise=promise, run_id=watcher.run_id, detail=detail)
        for watcher in watchers
        for promise, detail in _breaches(watcher, services)
    ]
    model_calls = lost = repeated = 0
    for (run_id, name), nonces in services.nonces.items():
        first = next((i for i, nonce in enumerate(nonces) if nonce in recorded), len(nonces))
        if name.startswith("model"):
            model_calls += len(nonces)
            lost += first
        if repeats := len(nonces[first + 1 :]):
            repeated += repeats
            detail = f"{name!r} was called {len(nonces)} times, though reply {first + 1} was kept."
            breaches.append(Breach(promise=Promise.CALL_ONCE, run_id=run_id, detail=detail))
    broken = [breach.promise for breach in breaches]
    unknown = (StepStatus.INTERRUPTED, StepStatus.TIMED_OUT)
    return Receipt(
        promises_kept=not breaches,
        runs=len(watchers),
        runs_completed=sum(run.status is Status.COMPLETED for run in runs),
        runs_under_budgets=sum(bool(watcher.request.max_tokens) for watcher in watchers),
        model_calls=model_calls,
        model_calls_lost_in_flight=lost,
        tool_calls=sum(map(len, services.nonces.values())) - model_calls,
        tool_calls_interrupted=sum(step.status in unknown for step in steps),
        connections_dropped=len(services.to_drop & services.payments.keys()),
        recorded_calls_repeated=repeated,
        side_effects_intended=sum(invoices_in(watcher.request.goal) for watcher in watchers),
        side_effects=services.payments.total(),
        side_effects_repeated=sum(times - 1 for times in services.payments.values()),
        budgets_passed=broken.count(Promise.BUDGET_HOLDS),
        events=sum(len(watcher.events) for watcher in watchers),
        reconnections=sum(max(0, watcher.connections - 1) for watcher in watchers),
        streams_broken=broken.count(Promise.STREAM_WHOLE),
        breaches=breaches,
    )


def _breaches(watcher: Watcher, services: Services) -> Iterator[tuple[Promise, str]]:
    run, budget = watcher.document, watcher.request.max_tokens
    if run is None:
        yield Promise.RUN_ENDS, "It was lost." if watcher.accepted_at else "It was never accepted."
    elif run.status is not Status.COMPLETED:
        why = run.error or run.reason or ""
        yield Promise.RUN_ENDS, f"It is {run.status} after {run.step_count} steps. {why}".strip()
    if run and run.status.final and (flaw := _flaw_in_stream(watcher, run)):
        yield Promise.STREAM_WHOLE, flaw
    if budget and (billed := services.tokens[watcher.run_id]) > budget:
        yield Promise.BUDGET_HOLDS, f"It was billed {billed:,} tokens of a budget of {budget:,}."
    for step in run.steps if run else ():  # The bank refuses no payment.
        if step.tool_name == "pay_invoice" and step.status is StepStatus.FAILED:
            yield Promise.EFFECT_SHOWN, f"The payment of step {step.step_number} shows as failed."
    for invoice in range(1, invoices_in(watcher.request.goal) + 1):
        times = services.payments[watcher.run_id, invoice]
        if times > 1:
            yield Promise.EFFECT_ONCE, f"Invoice {invoice} was paid {times} times."
        elif not times and run and run.status is Status.COMPLETED:
            yield Promise.EFFECT_HAPPENS, f"Invoice {invoice} was never paid."


def _flaw_in_stream(watcher: Watcher, run: Run) -> str | None:
    ids = [event.id for event in watcher.events]
    if ids != list(range(1, run.last_event_id + 1)):
        return f"Its {run.last_event_id} events arrived as {ids}."
    if watcher.events[-1].data.model_dump() != run.model_dump(include=set(RunEnding.model_fields)):
        return "The last event is not the run's ending."
    decided = list(dict.fromkeys(step.step_number for step in watcher.steps))
    if decided != [step.step_number for step in run.steps]:
        return f"Its {run.step_count} steps were announced in the order {decided}."
    streamed = sorted((s for s in watcher.steps if s.completed_at), key=lambda s: s.step_number)
    if streamed != [step for step in run.steps if step.completed_at]:
        return "The results in the stream are not those of the run, once each."
    return None
