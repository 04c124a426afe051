"""The public contract: what the API, the CLI, `Client` and the workflows take and give."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from perdure.errors import Invalid, explain
from perdure.text import clean, clean_json

MAX_TEXT = 100_000
MAX_TURNS = 10_000
MAX_PAGE = 1_000
MAX_DOCUMENTS = 10_000
MAX_REQUEST_BYTES = 1_500_000  # A request is a Temporal payload, and those stop at 2 MB.
MAX_JSON_DEPTH = 32
WEB_TOOLS = frozenset({"web_search", "read_page"})


def _meaningful(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty. Say what you want done")
    return clean(text)


def _shallow(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        containers = (v.values() if isinstance(v, dict) else v for v in level if _nests(v))
        level = [item for container in containers for item in container]
    if level:
        raise ValueError(f"it nests more than {MAX_JSON_DEPTH} levels deep. Flatten it")
    return clean_json(value)


def _nests(value: object) -> bool:
    return isinstance(value, dict | list)


Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_meaningful)]
Name = Annotated[str, Field(max_length=200), AfterValidator(_meaningful)]
RunId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:@+=-]*$", max_length=200)]
Json = Annotated[JsonValue, AfterValidator(_shallow)]
JsonObject = Annotated[dict[str, JsonValue], AfterValidator(_shallow)]
Seconds = Annotated[float, Field(gt=0, le=365 * 86_400)]
Turns = Annotated[int, Field(ge=1, le=MAX_TURNS)]
Rounds = Annotated[int, Field(ge=1, le=10)]
Tokens = Annotated[int, Field(ge=1, le=10**12)]
Dollars = Annotated[float, Field(gt=0, le=10**9)]
StepNumber = Annotated[int, Field(ge=1, lt=2**31)]


class Kind(StrEnum):
    AGENT = "agent"
    RESEARCH = "research"


class Status(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    MAX_ITER = "max_iter"
    OVER_BUDGET = "over_budget"
    CANCELLED = "cancelled"
    FAILED = "failed"

    @property
    def final(self) -> bool:
        return self not in (Status.RUNNING, Status.WAITING)


class Stage(StrEnum):
    ACT = "act"
    SUMMARIZE = "summarize"
    RECALL = "recall"
    PLAN = "plan"
    RESEARCH = "research"
    REFLECT = "reflect"
    SYNTHESIZE = "synthesize"
    VERIFY = "verify"
    PERSIST = "persist"


class StepStatus(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"
    DENIED = "denied"
    CANCELLED = "cancelled"


class WaitingFor(StrEnum):
    APPROVAL = "approval"
    WORKER = "worker"


class Input(BaseModel):
    """Something a caller sends. Unknown fields are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, value: object) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise Invalid(f"The request was refused. {explain(error)}.") from None


class Output(BaseModel):
    """Something a caller reads."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class RunRequest(Input):
    """What to run. The same model serves HTTP, the CLI, `Client` and Temporal."""

    goal: Text
    """The task, or the topic to research."""
    kind: Kind = Kind.AGENT
    """The workflow to run."""
    run_id: RunId | None = None
    """Also the workflow id. The same id and request again returns that run."""
    model: Name | None = None
    """The model's name. The default is the worker's."""
    instructions: Text | None = None
    """Your own system prompt: a policy, an audience, a length."""
    context: Json = None
    """JSON that tools read as `ctx.context`. The model never sees it."""
    output_schema: JsonObject | None = None
    """A JSON Schema for an agent's answer, which is validated into `output`."""
    tools: list[Name] | None = None
    """The tools on offer. By default: all, or for research those that search, read and code."""
    max_iter: Turns = 10
    """The most turns an agent takes before it must answer."""
    max_rounds: Rounds = 3
    """The most rounds of research."""
    tool_timeout: Seconds | None = None
    """Seconds for a tool that declares no timeout."""
    approve: list[Name] = []
    """Tools that wait for a person. `plan` lets you edit the sub-questions of research."""
    max_tokens: Tokens | None = None
    """Tokens for the whole run, resumes included."""
    max_cost: Dollars | None = None
    """US dollars for the whole run, resumes included."""
    deadline: Seconds | None = None
    """Seconds from the start or the resume."""
    documents: Annotated[list[Name], Field(max_length=MAX_DOCUMENTS)] = []
    """The ids of uploaded documents to work from."""
    web: bool | None = None
    """Whether web tools are on offer. By default they are, unless there are documents."""
    include_domains: list[Name] = []
    """Search and read only these domains and their subdomains."""
    exclude_domains: list[Name] = []
    """Never search or read these domains or their subdomains."""
    memory: bool = True
    """Whether research recalls earlier runs, and is recalled by later ones."""

    @property
    def uses_web(self) -> bool:
        if self.web is not None:
            return self.web
        return not self.documents or not WEB_TOOLS.isdisjoint(self.tools or ())

    @model_validator(mode="before")
    @classmethod
    def _goal_alone(cls, value: object) -> object:
        return {"goal": value} if isinstance(value, str) else value

    @field_validator("approve", "documents", "include_domains", "exclude_domains", mode="before")
    @classmethod
    def _null_is_empty(cls, value: object) -> object:
        return [] if value is None else value

    @model_validator(mode="after")
    def _fits_a_payload(self) -> Self:
        if (size := len(self.model_dump_json().encode())) > MAX_REQUEST_BYTES:
            raise ValueError(
                f"it is {size:,} bytes and the limit is {MAX_REQUEST_BYTES:,}. "
                "Upload long texts as documents"
            )
        return self


class Changes(Input):
    """What a resume or a fork may change. A field left out stays; null lifts a budget."""

    model: Name | None = None
    """Another model."""
    max_iter: Turns | None = None
    max_rounds: Rounds | None = None
    tool_timeout: Seconds | None = None
    max_tokens: Tokens | None = None
    max_cost: Dollars | None = None
    deadline: Seconds | None = None


class Fork(Changes):
    """A new run that keeps the start of another."""

    at: StepNumber | None = None
    """Keep the turns (of research, the stages) before this step's. By default, keep all."""
    message: Text | None = None
    """Said to the model first. At the end of a run, this is a follow-up question."""
    run_id: RunId | None = None
    """The new run's id."""


class Steer(Input):
    """A message to a live run."""

    text: Text


class Approval(Input):
    """A person's decision on a waiting step."""

    approved: bool
    reason: Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(clean)] | None = None
    """Of a denial: what the model is told."""
    by: Name | None = None
    """Who decided."""
    tool_args: JsonObject | None = None
    """Run the tool with these arguments instead."""


class Step(Output):
    """One decision, and what came of it."""

    step_number: int
    stage: Stage
    status: StepStatus
    tool_name: str | None
    tool_args: dict[str, Any] | None
    tool_result: str | None
    llm_response_raw: str | None
    """What the model wrote: its text, then this step's tool call as JSON."""
    text: str | None
    """The model's own words in this turn, on the turn's first step."""
    tokens_used: int
    """The turn's tokens, counted on its first step."""
    tokens_estimated: bool
    """The server reported no usage, so `tokens_used` is an estimate."""
    cost: float | None
    latency_ms: int
    """`model_ms` plus `tool_ms`."""
    model_ms: int
    tool_ms: int
    timestamp: datetime
    """When the step was decided."""
    completed_at: datetime | None
    turn: str
    """The key of its turn, which it shares with sibling steps and with `delta` events."""
    round: int | None
    question: str | None
    """The sub-question that it serves."""
    model: str | None
    model_attempt: int
    """Above 1, the model call was retried after a fault or a crash."""
    tool_attempt: int
    """Above 1, the tool ran again: it asked for a retry, or its worker died."""
    messages: list[str]
    """What a person said to the run just before this turn."""
    approval: Approval | None
    proposed_args: dict[str, Any] | None
    """The model's own arguments, if a person changed them."""
    inherited: bool
    """Kept from the parent of a fork, at no cost."""
    waiting_for: WaitingFor | None = None
    """Of a waiting step: a person's approval, or a worker that has its tool."""
    waiting_reason: str | None = None
    """The same in words, with any warning that whoever approves it should read."""
    outcome_unknown: bool = False
    """The call began and gave no clear result, so it may have taken effect."""
    late_result: str | None = None
    """What the call returned after it had timed out. The model was not told."""


class Source(Output):
    """A stored snapshot that a report cites as `[n]`."""

    n: int
    title: str
    url: str
    """Of a document, its name."""
    retrieved_at: datetime
    warnings: list[str] = []
    """What could not be read, and where."""


class SourceText(Source):
    text: str


class Citation(Output):
    """A sentence of the report, checked against its source."""

    sentence: str
    source: int
    passage: str
    """The best match, quoted from the stored text."""
    supported: bool
    score: float
    page: int | None = None
    """Of a PDF."""


class RunSummary(Output):
    """A run, as lists show it."""

    run_id: str
    kind: Kind
    goal: str
    status: Status
    reason: str | None
    """Why it is waiting, retrying, or stopped at a limit."""
    waiting_until: datetime | None
    created_at: datetime
    completed_at: datetime | None
    model: str | None
    final_answer: str | None
    output: Any
    total_tokens: int
    total_latency_ms: int
    total_cost: float | None
    """In US dollars; null where the price is unknown."""
    error: str | None
    parent_run_id: str | None
    rounds: int
    step_count: int


class RunEnding(RunSummary):
    """The run document without its steps."""

    sources: list[Source]
    citations: list[Citation]


class Run(RunEnding):
    """The run document."""

    steps: list[Step]
    request: RunRequest
    warnings: list[str] = []
    """What could not be read in its documents, each after the file's name."""
    unread_messages: list[str]
    last_event_id: int
    """Stream from here to get exactly what this document does not hold yet."""


class RunPage(Output):
    runs: list[RunSummary]
    next: str | None
    """The cursor of the next page."""


class StatusChange(Output):
    status: Status
    reason: str | None = None
    waiting_until: datetime | None = None


class Delta(Output):
    """Model text as it is written. It replaces the turn's text from `offset` on."""

    turn: str
    stage: Stage
    attempt: int
    offset: int
    """In characters. A retry starts again at 0."""
    text: str


class Event(Output):
    """One event of a run's stream. All but `delta` have an id and arrive once, in order."""

    event: Literal["step", "status", "delta", "done"]
    id: int | None = None
    data: Step | StatusChange | Delta | RunEnding


class Outcome(Output):
    """A workflow's result."""

    run_id: str
    status: Status
    final_answer: str | None
    output: Any = None


class Replay(Output):
    """How a run's recorded history compares with today's workflow code."""

    matches: bool
    """False only for a real departure: code of the same version would now decide otherwise."""
    detail: str
    older_code: bool = False
    """Earlier workflow code recorded some or all of it, and that part was not compared."""
    warnings: list[str] = []
    """Of a run in flight: the tools that it needs and that are now missing or changed."""


class Document(Output):
    id: str
    name: str
    size: int
    """In bytes, as uploaded."""
    pages: int | None = None
    """Of a PDF or a slide deck with more than one."""
    warnings: list[str] = []
    """What could not be read, and where."""
    created_at: datetime


class DocumentPage(Output):
    documents: list[Document]
    next: str | None
    """The cursor of the next page."""


class ToolInfo(Output):
    name: str
    description: str
    parameters: dict[str, Any]
    origin: str
    """`built-in`, a file's name, or `mcp:` and a server's name."""
    terminal: bool
    repeatable: bool
    approval: bool
    """Whether some or all of its calls wait for a person."""
    timeout: float | None


class WorkerProfile(Output):
    """What a worker can do, published so that a process without keys can refuse bad requests."""

    has_model: bool
    model: str | None
    """The default model."""
    model_problem: str | None = None
    """Why there is no default model, when one is configured."""
    summary_model: str | None = None
    provider: str | None = None
    """The model's server, on which prices depend. None is OpenAI."""
    prices: dict[str, tuple[float, float]] = {}
    tools: list[ToolInfo]
    stage_tools: list[ToolInfo] = []
    """`plan` and `reflect`, which no request can offer but a person may edit."""
    webhook: bool = False
    is_live: bool = True
