"""What passes between workflows and activities, and so is kept in Temporal's histories.

Content stays in the journal. These carry references, short previews, and the few facts that a
workflow decides on. Stored histories must keep decoding: add fields only with a default.
"""

from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID

from perdure.contracts import Kind, Stage, Status, StepStatus

MAIN = "main"
"""The thread that says how far a run has come: an agent's turns, or research's inquiries."""
WAKE = "wake"
"""The signal that tells a workflow to look in the journal."""
ACCEPTED = "accepted"
"""The memo of a workflow whose run was in the journal before it started."""
MODEL_FAILED = "ModelFailed"
"""The type of the error that an activity raises when its model call will not succeed."""

Move = Literal[
    "ask_model",
    "summarize",
    "list_progress",
    "recall",
    "plan_alone",
    "search_alone",
    "note_failure",
    "synthesize",
    "quote_evidence",
    "verify",
    "persist",
]
"""The activities that take a `Turn` and return a `Decision`."""


@dataclass(frozen=True)
class Opening:
    kind: Kind
    request: Any
    """As it was given: the activity validates it."""
    first_execution: str
    """Of the chain of resets and continue-as-news that this execution belongs to."""
    accepted: bool = False
    """A client wrote the run's record, so a missing one has been deleted."""


@dataclass(frozen=True)
class Cursor:
    """Where a run stands, and the limits that its workflow enforces."""

    run: UUID
    goal: str
    """A preview."""
    position: int
    """The last recorded turn of the main thread, or 0."""
    max_iter: int
    max_rounds: int
    seconds_left: float | None
    deadline: float | None
    has_model: bool
    plan_needs_approval: bool = False


@dataclass(frozen=True)
class Turn:
    """A turn to take. If its key is in the journal, that record is returned instead."""

    run: UUID
    stage: Stage
    thread: str
    number: int = 1
    round: int | None = None
    question: str | None = None
    last: bool = False
    """No tools are on offer: the model must answer."""
    closing: bool = False
    """It writes the answer of a run that met a limit, and may spend the budget kept for that."""
    siblings: int = 1
    """How many turns share the budget at this moment."""
    attempts: int = 0
    """Calls made for it before a rate limit was waited out."""
    subject: int | None = None
    """The step that it works on, such as the draft to verify."""
    why: str | None = None
    """Why code takes this turn in the model's place."""

    @property
    def key(self) -> str:
        return f"{self.thread}/{self.number}"


@dataclass(frozen=True)
class StepRef:
    number: int
    status: StepStatus
    tool: str | None = None
    """None if the model, or code, only wrote text."""
    preview: str = ""
    timeout: float | None = None
    """Of a step that has yet to run: its tool's limit, in seconds."""
    concludes: bool = False
    """It holds the answer of its thread."""
    questions: list[str] = field(default_factory=list)
    """Of a plan or a reflection."""

    @property
    def unfinished(self) -> bool:
        return self.status in (StepStatus.RUNNING, StepStatus.WAITING)


@dataclass(frozen=True)
class Decision:
    """The steps of a turn, or what must happen before it can be taken."""

    steps: list[StepRef] = field(default_factory=list)
    obstacle: Literal["too_long", "rate_limit", "budget"] | None = None
    wait: float = 0
    attempts: int = 0


@dataclass(frozen=True)
class Act:
    run: UUID
    step: int
    timeout: float


@dataclass(frozen=True)
class Ending:
    run: UUID
    status: Status
    answer: int | None = None
    """The step that holds it."""
    position: int = 0
    """The turn of the main thread that it answers."""
    reason: str | None = None
    error: str | None = None
