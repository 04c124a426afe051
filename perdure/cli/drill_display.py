"""What a person sees of a drill: its steps and kills as they happen, and then its receipt."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from rich import box
from rich.panel import Panel
from rich.status import Status
from rich.table import Table
from rich.text import Text

from perdure.cli.output import STDERR, STDOUT, console, emit, print_lines, say
from perdure.contracts import RunEnding, Step, StepStatus
from perdure.local.drill.cluster import Victim
from perdure.local.drill.receipt import Kill, Receipt
from perdure.local.drill.services import NONCE

_NAMES = {
    Victim.WORKER: "the worker",
    Victim.API: "the API",
    Victim.POSTGRES: "Postgres",
    Victim.TEMPORAL: "Temporal",
}
_MOST_BREACHES = 20
_GOOD, _BAD = "bold green", "bold red"

Row = tuple[str, str, str, str]
"""A label, a figure, the figure's style and a remark."""


class DrillDisplay:
    """Shows each step of a single run, or how many of several runs have ended."""

    def __init__(self, runs: int | None) -> None:
        self._runs, self._ended = runs, 0
        self._began = time.monotonic()
        self._spinner = Status("", console=console(STDERR), spinner_style="dim")

    @contextmanager
    def live(self) -> Iterator[None]:
        self._set_status("Starting Postgres, Temporal, the API and a worker")
        if not STDERR.isatty():
            yield
            return
        with self._spinner:
            yield

    def begin(self, title: str) -> None:
        self._began = time.monotonic()
        say(f"{title}\n", style="bold")
        self._set_status("Starting")

    def saw(self, data: object) -> None:
        match data:
            case RunEnding() if self._runs:
                self._ended += 1
                self._set_status(f"{self._ended} of {self._runs} runs have ended")
            case Step(completed_at=None) as step if not self._runs:
                self._set_status(_call(step))
            case Step() as step if not self._runs:
                self._finished(step)
                self._set_status("The model is thinking")

    def killed(self, kill: Kill, during: str | None) -> None:
        name = _NAMES[kill.victim]
        when = f"while {during}" if during else f"with {self._ended} runs ended"
        self._line(("✗ ", _BAD), (f"kill -9 {kill.pid}", _BAD), (f"  {name}, {when}", "red"))
        if not self._runs:
            self._set_status(f"Waiting for {name}")

    def recovered(self, kill: Kill) -> None:
        self._line(
            ("↻ ", "cyan"), (f"going on, {kill.seconds_to_recover} s after the kill", "cyan")
        )

    def announce(self, fault: str) -> None:
        self._line(("✗ ", _BAD), (fault, "red"))

    def _finished(self, step: Step) -> None:
        result = NONCE.sub("", step.tool_result or "").removesuffix(" ()")
        mark, style = ("✓ ", "green"), "dim"
        if step.status is not StepStatus.COMPLETED:
            mark, style = ("! ", "bold yellow"), "yellow"
        if step.status is StepStatus.INTERRUPTED:
            result = "Interrupted. The model is told; nothing is retried."
        self._line(mark, (f"{_call(step):<18}", ""), (result, style))

    def _line(self, *parts: tuple[str, str]) -> None:
        print_lines(STDERR, [[(f"{time.monotonic() - self._began:5.1f} s  ", "dim"), *parts]])

    def _set_status(self, doing: str) -> None:
        self._spinner.update(Text(doing, "dim"))


def show_receipt(receipt: Receipt) -> None:
    sections, kept = _sections(receipt), receipt.promises_kept
    verdict = "Every promise was kept." if kept else f"A promise broke. The log is {receipt.log}"
    if STDOUT.isatty():
        table = Table(box=None, show_header=False, pad_edge=False)
        table.add_column(no_wrap=True)
        table.add_column(justify="right", no_wrap=True)
        table.add_column(style="dim")
        for section in sections:
            for label, figure, style, remark in section:
                table.add_row(label, Text(figure, style), remark)
            if section is not sections[-1]:
                table.add_row()
        border = "green" if kept else "red"
        console(STDOUT).print(
            Panel.fit(table, box.ROUNDED, title="Receipt", border_style=border, padding=(1, 2))
        )
    else:
        for section in sections:
            for label, figure, _, remark in section:
                emit(f"{label:<26}{figure:>10}  {remark}".rstrip())
    for breach in receipt.breaches[:_MOST_BREACHES]:
        emit(f"{breach.run_id}: {breach.detail}", style="red")
    emit(verdict, style=_GOOD if kept else _BAD)


def _sections(r: Receipt) -> list[list[Row]]:
    def must_be_zero(label: str, count: int, remark: str = "") -> Row:
        return label, str(count), _BAD if count else _GOOD, remark

    ended = _GOOD if r.runs_completed == r.runs else _BAD
    return [
        [
            ("Runs completed", f"{r.runs_completed} of {r.runs}", ended, f"in {r.seconds:.0f} s"),
            ("Processes killed", str(len(r.kills)), "bold", "with SIGKILL"),
            *_recoveries(r.kills),
            ("Connections dropped", str(r.connections_dropped), "bold", "after the bank had paid"),
            ("Runs reset", str(r.runs_reset_by_deploy), "bold", "by a deploy of changed code"),
        ],
        [
            ("Model calls", str(r.model_calls), "", "counted by the model"),
            ("  lost in flight", str(r.model_calls_lost_in_flight), "", "so made again"),
            ("Tool calls", str(r.tool_calls), "", "counted by the services"),
            ("  interrupted", str(r.tool_calls_interrupted), "", "so the model was told"),
            ("Payments", str(r.side_effects), "", f"for {r.side_effects_intended} invoices"),
            ("Events streamed", str(r.events), "", f"over {r.runs + r.reconnections} connections"),
        ],
        [
            must_be_zero("Recorded calls repeated", r.recorded_calls_repeated),
            must_be_zero("Side effects repeated", r.side_effects_repeated),
            must_be_zero("Budgets passed", r.budgets_passed, f"of {r.runs_under_budgets}"),
            must_be_zero("Streams broken", r.streams_broken),
        ],
    ]


def _recoveries(kills: list[Kill]) -> Iterator[Row]:
    for victim, name in _NAMES.items():
        seconds = [k.seconds_to_recover for k in kills if k.victim is victim]
        if known := [value for value in seconds if value is not None]:
            many = f"to recover: median of {len(known)}, worst {max(known):.1f} s"
            yield f"  {name}", f"{median(known):.1f} s", "", many if known[1:] else "to recover"


def _call(step: Step) -> str:
    return f"{step.tool_name} {(step.tool_args or {}).get('invoice', '')}".strip()
