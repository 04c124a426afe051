"""The receipt: what the outside saw, held against what the journal and the streams say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from perdure.contracts import Output, Run, RunEnding, Status, StepStatus
from perdure.local.drill.cluster import Victim
from perdure.local.drill.viewer import Viewing
from perdure.local.drill.world import NONCE, Books, Subject


class Promise(StrEnum):
    RUN_ENDS = "run_lost_stuck_or_failed"
    CALL_ONCE = "recorded_call_repeated"
    EFFECT_ONCE = "side_effect_repeated"
    EFFECT_HAPPENS = "side_effect_missing"
    STREAM_WHOLE = "stream_broken"


class Breach(Output):
    promise: Promise
    run_id: str
    detail: str


@dataclass(frozen=True)
class Strike:
    victim: Victim
    pid: int
    at: float
    during: str | None = None


class Kill(Output):
    victim: Victim
    runs_in_flight: int
    seconds_to_recover: float | None
    """Until the stream of every run in flight had shown a step begun after the kill, or its end."""


class Receipt(Output):
    promises_kept: bool
    seed: int | None = None
    seconds: float
    runs: int
    runs_completed: int
    kills: list[Kill]
    model_calls: int
    model_calls_lost_in_flight: int
    """Their replies were never recorded, so they were made again."""
    tool_calls: int
    tool_calls_interrupted: int
    """Reported to the model as of unknown outcome, and not made again without a person's word."""
    recorded_calls_repeated: int
    side_effects_intended: int
    side_effects: int
    side_effects_repeated: int
    events: int
    reconnections: int
    streams_broken: int
    breaches: list[Breach]
    log: str | None = None
    """Where the processes' output was kept, if a promise broke."""


def audit(
    books: Books, viewings: Sequence[Viewing], strikes: Sequence[Strike], seconds: float
) -> Receipt:
    recorded = {nonce for viewing in viewings for nonce in _recorded_nonces(viewing)}
    attempts = [
        _Attempts.at(subject, nonces, recorded) for subject, nonces in books.replies.items()
    ]
    model = [call for call in attempts if call.subject.side == "model"]
    breaches = [
        Breach(promise=promise, run_id=viewing.request.run_id or "", detail=detail)
        for viewing in viewings
        for promise, detail in _breaches(viewing, books)
    ]
    breaches += (
        Breach(promise=Promise.CALL_ONCE, run_id=call.subject.run_id, detail=call.complaint)
        for call in attempts
        if call.repeated
    )
    runs = [viewing.document for viewing in viewings if viewing.document]
    return Receipt(
        promises_kept=not breaches,
        seconds=round(seconds, 1),
        runs=len(viewings),
        runs_completed=sum(run.status is Status.COMPLETED for run in runs),
        kills=[aftermath(strike, viewings) for strike in strikes],
        model_calls=sum(call.made for call in model),
        model_calls_lost_in_flight=sum(call.lost for call in model),
        tool_calls=sum(call.made for call in attempts if call.subject.side == "tool"),
        tool_calls_interrupted=sum(
            step.status in (StepStatus.INTERRUPTED, StepStatus.TIMED_OUT)
            for run in runs
            for step in run.steps
        ),
        recorded_calls_repeated=sum(call.repeated for call in attempts),
        side_effects_intended=sum(viewing.invoices for viewing in viewings),
        side_effects=books.payments.total(),
        side_effects_repeated=sum(times - 1 for times in books.payments.values()),
        events=sum(len(viewing.events) for viewing in viewings),
        reconnections=sum(max(0, viewing.connections - 1) for viewing in viewings),
        streams_broken=sum(breach.promise is Promise.STREAM_WHOLE for breach in breaches),
        breaches=breaches,
    )


def aftermath(strike: Strike, viewings: Sequence[Viewing]) -> Kill:
    moments = [v.went_on_after(strike.at) for v in viewings if v.was_in_flight(strike.at)]
    known = [moment for moment in moments if moment is not None]
    seconds = round(max(known) - strike.at, 1) if known and known == moments else None
    return Kill(victim=strike.victim, runs_in_flight=len(moments), seconds_to_recover=seconds)


@dataclass(frozen=True)
class _Attempts:
    """At one call: those before the first whose reply was recorded, and those after it."""

    subject: Subject
    made: int
    lost: int
    repeated: int

    @classmethod
    def at(cls, subject: Subject, nonces: Sequence[str], recorded: set[str]) -> "_Attempts":
        made = len(nonces)
        lost = next((index for index, nonce in enumerate(nonces) if nonce in recorded), made)
        return cls(subject, made, lost, max(0, made - lost - 1))

    @property
    def complaint(self) -> str:
        return (
            f"The {self.subject.side} call {self.subject.name!r} was made {self.made} times, "
            f"though the reply to attempt {self.lost + 1} was recorded."
        )


def _recorded_nonces(viewing: Viewing) -> Iterator[str]:
    # From the stream too, which would show a reply that a repeat has since overwritten.
    for step in (*viewing.steps, *(viewing.document.steps if viewing.document else ())):
        yield from NONCE.findall(f"{step.llm_response_raw} {step.tool_result}")


def _breaches(viewing: Viewing, books: Books) -> Iterator[tuple[Promise, str]]:
    run = viewing.document
    if run is None:
        yield Promise.RUN_ENDS, "It was lost." if viewing.accepted_at else "It was never accepted."
    elif run.status is not Status.COMPLETED:
        why = run.error or run.reason or ""
        yield Promise.RUN_ENDS, f"It is {run.status} after {run.step_count} steps. {why}".strip()
    if run and run.status.final and (flaw := _flaw_in_stream(viewing, run)):
        yield Promise.STREAM_WHOLE, flaw
    for invoice in range(1, viewing.invoices + 1):
        times = books.payments[viewing.request.run_id or "", invoice]
        if times > 1:
            yield Promise.EFFECT_ONCE, f"Invoice {invoice} was paid {times} times."
        elif not times and run and run.status is Status.COMPLETED:
            yield Promise.EFFECT_HAPPENS, f"Invoice {invoice} was never paid."


def _flaw_in_stream(viewing: Viewing, run: Run) -> str | None:
    ids = [event.id for event in viewing.events]
    for due, arrived in enumerate(ids, 1):
        if arrived != due:
            return f"Event {arrived} arrived where event {due} was due."
    if len(ids) != run.last_event_id:
        return f"The stream had {len(ids)} events, and the run has {run.last_event_id}."
    if viewing.events[-1].data.model_dump() != run.model_dump(include=set(RunEnding.model_fields)):
        return "The last event is not the run's ending."
    decided = list(dict.fromkeys(step.step_number for step in viewing.steps))
    if decided != [step.step_number for step in run.steps]:
        return f"Its {run.step_count} steps were announced in the order {decided}."
    finished = [step for step in viewing.steps if step.completed_at]
    if sorted(finished, key=lambda step: step.step_number) != [
        step for step in run.steps if step.completed_at
    ]:
        return "The results in the stream are not those of the run, once each."
    return None
