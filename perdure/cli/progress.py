"""A run's progress on stderr: a line for each step, and in a terminal what is under way."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from textwrap import wrap
from typing import TYPE_CHECKING, Self

from perdure.cli.describing import duration, headline, moment, step_lines
from perdure.cli.output import STDERR, Line, console, inert, print_lines, say, styled
from perdure.contracts import Delta, Run, Stage, Status, StatusChange, Step, StepStatus
from perdure.text import preview

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_EARLIER_STEPS = 20
_MOST_UNDER_WAY = 8
_DRAFT_LINES = 8
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_OPEN = (StepStatus.RUNNING, StepStatus.WAITING)


class Progress:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._under_way: dict[int, Step] = {}
        self._drafts: dict[str, Delta] = {}
        self._status = StatusChange(status=Status.RUNNING)
        self._asking = False
        self._held: list[Line] = []
        self._live: Live | None = None

    def __enter__(self) -> Self:
        run = self._run
        say(f"Run {run.run_id}: {preview(run.goal, 70)}", style="bold")
        if earlier := run.steps[:-_EARLIER_STEPS]:
            say(f"    After {len(earlier):,} earlier steps:", style="dim")
        for step in [*(s for s in earlier if s.status in _OPEN), *run.steps[-_EARLIER_STEPS:]]:
            self.show(step)
        if not run.status.final:
            self.show(StatusChange.model_validate(run, from_attributes=True))
            self._start_live()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_live()

    def show(self, news: object) -> None:
        match news:
            case Delta():
                before = self._drafts[news.turn].text if news.turn in self._drafts else ""
                text = before[: news.offset] + news.text
                self._drafts[news.turn] = news.model_copy(update={"text": text})
            case Step():
                self._drafts.pop(news.turn, None)
                if news.status in _OPEN:
                    self._under_way[news.step_number] = news
                else:
                    self._under_way.pop(news.step_number, None)
                    self._print(step_lines(news))
            case StatusChange():
                # A wait with no end is for a person, whom `Approvals` asks.
                for_a_person = news.status is Status.WAITING and not news.waiting_until
                if news.reason and not (for_a_person or news.status.final or self._asking):
                    until = f"Until {moment(news.waiting_until)}: " if news.waiting_until else ""
                    say(f"    {until}{news.reason}", style="yellow")
                self._status = news

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to a question. What happens meanwhile is printed afterwards."""
        self._stop_live()
        self._asking, self._held = True, []
        try:
            yield
        finally:
            self._asking = False
            self._print(self._held)
            self._start_live()

    def _print(self, lines: Iterable[Line]) -> None:
        if self._asking:
            self._held.extend(lines)
            return
        if self._live and self._live.is_started:
            self._live.refresh()  # Or a step that has ended would show twice for a moment.
        print_lines(STDERR, lines)

    def _start_live(self) -> None:
        if STDERR.isatty():
            from rich.live import Live

            self._live = Live(
                console=console(STDERR),
                get_renderable=self._render,
                transient=True,
                refresh_per_second=10,
            )
            self._live.start()

    def _stop_live(self) -> None:
        if self._live:
            self._live.stop()

    def _render(self) -> "RenderableType":
        """Called from the display's own thread, so it works on copies."""
        from rich.console import Group

        steps, drafts = list(self._under_way.values()), list(self._drafts.values())
        lines = [headline(step) for step in steps[:_MOST_UNDER_WAY]]
        for draft in drafts:
            tail = _tail(draft.text, 1 if draft.stage is Stage.RESEARCH else _DRAFT_LINES)
            lines += [[(f"    {line}", "italic dim")] for line in tail]
        doing = "Running tools" if steps else "Writing" if drafts else "Thinking"
        if self._status.status is Status.WAITING:
            doing = _waiting(self._status.waiting_until)
        spinner = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
        return Group(*map(styled, [*lines, [(f"  {spinner} ", "cyan"), (doing, "dim")]]))


def _waiting(until: datetime | None) -> str:
    if until is None:
        return "Waiting for a person"
    return f"Waiting, {duration(max(0, (until - datetime.now(UTC)).total_seconds()))} to go"


def _tail(text: str, count: int) -> list[str]:
    width = max(20, console(STDERR).width - 5)
    paragraphs = text.rsplit("\n", 2 * count)[-2 * count :]
    # Cut at a multiple of the width, so that the lines do not shift with every new word.
    ends = (p[max(0, len(p) // (width * count) - 1) * width * count :] for p in paragraphs)
    return [line for end in ends for line in wrap(inert(end), width)][-count:]
