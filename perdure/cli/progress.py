"""A run's progress on stderr: a line for each step, and in a terminal what is under way."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from textwrap import wrap
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner

from perdure.cli.output import STDERR, Line, console, escape_controls, print_lines, say, styled
from perdure.cli.render import duration, headline, moment, step_lines
from perdure.contracts import Delta, Run, Stage, Status, StatusChange, Step, StepStatus
from perdure.text import preview

_RECENT_STEPS = 20
_MAX_OPEN_STEPS = 8
_DRAFT_LINES = 8
_OPEN = (StepStatus.RUNNING, StepStatus.WAITING)


class Progress:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._open_steps: dict[int, Step] = {}
        self._drafts: dict[str, Delta] = {}
        self._status = StatusChange(status=Status.RUNNING)
        self._paused = False
        self._held: list[Line] = []
        self._spinner = Spinner("dots", style="cyan")
        self._live = self._new_live()

    def __enter__(self) -> Self:
        run = self._run
        say(f"Run {run.run_id}: {preview(run.goal, 70)}", style="bold")
        if earlier := run.steps[:-_RECENT_STEPS]:
            say(f"    After {len(earlier):,} earlier steps:", style="dim")
        for step in [*(s for s in earlier if s.status in _OPEN), *run.steps[-_RECENT_STEPS:]]:
            self.show(step)
        if not run.status.final:
            self.show(StatusChange.model_validate(run, from_attributes=True))
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, update: object) -> None:
        match update:
            case Delta():
                before = self._drafts[update.turn].text if update.turn in self._drafts else ""
                text = before[: update.offset] + update.text
                self._drafts[update.turn] = update.model_copy(update={"text": text})
            case Step():
                self._drafts.pop(update.turn, None)
                if update.status in _OPEN:
                    self._open_steps[update.step_number] = update
                else:
                    self._open_steps.pop(update.step_number, None)
                    self._print(step_lines(update))
            case StatusChange():
                # A wait with no end is a step's, which `Approvals` explains.
                for_a_step = update.status is Status.WAITING and not update.waiting_until
                if update.reason and not (for_a_step or update.status.final or self._paused):
                    until = (
                        f"Until {moment(update.waiting_until)}: " if update.waiting_until else ""
                    )
                    say(f"    {until}{update.reason}", style="yellow")
                self._status = update

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to a question. What happens meanwhile is printed afterwards."""
        self._live.stop()
        self._paused, self._held = True, []
        try:
            yield
        finally:
            self._paused = False
            self._print(self._held)
            self._live = self._new_live()  # The old one would erase lines that it no longer owns.
            self._live.start()

    def _print(self, lines: Iterable[Line]) -> None:
        if self._paused:
            self._held.extend(lines)
            return
        if self._live.is_started:
            self._live.refresh()  # Or a step that has ended would show twice for a moment.
        print_lines(STDERR, lines)

    def _new_live(self) -> Live:
        screen = console(STDERR)
        return Live(
            console=screen, get_renderable=self._render, transient=True, refresh_per_second=10
        )

    def _render(self) -> Group:
        """Called from the display's own thread, so it works on copies."""
        steps, drafts = list(self._open_steps.values()), list(self._drafts.values())
        lines = [headline(step) for step in steps[:_MAX_OPEN_STEPS]]
        for draft in drafts:
            tail = _tail(draft.text, 1 if draft.stage is Stage.RESEARCH else _DRAFT_LINES)
            lines += [[(f"    {line}", "italic dim")] for line in tail]
        doing = "Running tools" if steps else "Writing" if drafts else "Thinking"
        if self._status.status is Status.WAITING:
            doing = _waiting(self._status.waiting_until)
        self._spinner.update(text=styled([(doing, "dim")]))
        return Group(*map(styled, lines), Padding.indent(self._spinner, 2))


def _waiting(until: datetime | None) -> str:
    if until is None:
        return "Waiting"
    return f"Waiting, {duration(max(0, (until - datetime.now(UTC)).total_seconds()))} to go"


def _tail(text: str, count: int) -> list[str]:
    width = max(20, console(STDERR).width - 5)
    paragraphs = text.rsplit("\n", 2 * count)[-2 * count :]
    # Cut at a multiple of the width, so that the lines do not shift with every new word.
    ends = (p[max(0, len(p) // (width * count) - 1) * width * count :] for p in paragraphs)
    return [line for end in ends for line in wrap(escape_controls(end), width)][-count:]
