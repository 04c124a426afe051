"""What a research run has asked and found, read from its steps."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from uuid import UUID

from perdure.citations.prose import has_citation
from perdure.contracts import Stage, StepStatus
from perdure.store.database import Queries, Session
from perdure.text import preview

sql = Queries("notes")

_APPENDICES = re.compile(r"\n## (?:Not answered|Sources)\n")


@dataclass(frozen=True)
class Recalled:
    """A note from an earlier run, citing this run's copies of its sources."""

    run_id: str
    goal: str
    date: str
    question: str
    text: str


@dataclass
class Finding:
    question: str
    inquiry: int = 1
    """Above 1, a follow-up asked it."""
    branch: str = ""
    text: str | None = None
    """Its note."""
    read: bool = False
    """Whether a tool showed it any passage."""
    problem: str | None = None
    answered: bool = False

    @property
    def shortfall(self) -> str:
        if self.problem:
            return f"It failed: {preview(self.problem, 250)}"
        return "Nothing was found." if self.text else "The run stopped before it was answered."


@dataclass(frozen=True)
class Notebook:
    recalled: list[Recalled] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    own_searches: list[str] = field(default_factory=list)
    """How the searches that code made came out."""
    removed: list[str] = field(default_factory=list)
    """The sub-questions that a person took out of this inquiry's plan."""
    inquiry: int = 1
    previous_report: str | None = None
    """Of a follow-up. It cites as the notes do."""
    shown_numbers: dict[int, int] = field(default_factory=dict)
    """For each source number that the user saw in the previous report, the notes' number."""

    @property
    def notes(self) -> list[Recalled | Finding]:
        return [*self.recalled, *self.findings]

    @property
    def latest_findings(self) -> list[Finding]:
        """Without those that a follow-up inherited."""
        return [finding for finding in self.findings if finding.inquiry == self.inquiry]

    @property
    def has_notes(self) -> bool:
        return bool(self.recalled) or any(finding.answered for finding in self.findings)

    def only(self, notes: Collection[Recalled | Finding]) -> "Notebook":
        recalled = [note for note in self.recalled if note in notes]
        return replace(self, recalled=recalled, findings=[f for f in self.findings if f in notes])

    def before(self, branch: str) -> "Notebook":
        """The notes from before the round that this branch is in."""
        own_round = f"{branch.rpartition('/')[0]}/"
        earlier = [f for f in self.findings if f.text and not f.branch.startswith(own_round)]
        return Notebook(self.recalled, earlier)


async def read_notebook(database: Session, run: UUID) -> Notebook:
    recalled: list[Recalled] = []
    findings: dict[str, Finding] = {}
    own_searches: list[str] = []
    removed: list[str] = []
    inquiry, report, previous_report = 1, None, None
    numbers: dict[int, int] = {}
    shown_numbers: dict[int, int] = {}
    for step in await database.rows(sql.steps, run=run):
        if step["stage"] == Stage.RECALL:  # Each inquiry begins with one.
            recalled += (Recalled(**note) for note in step["recalled"] or ())
            inquiry, previous_report, own_searches, removed = step["number"], report, [], []
            shown_numbers = numbers
        elif step["stage"] == Stage.VERIFY:
            report = step["body"] or _APPENDICES.split(step["answer"])[0]
            numbers = {int(shown): n for shown, n in (step["numbers"] or {}).items() if n}
        elif step["stage"] != Stage.RESEARCH:
            arguments = step["tool_args"] if step["concludes"] else {}
            asked = arguments.get("questions") or arguments.get("gaps") or ()
            for question in asked:
                findings.setdefault(question, Finding(question)).inquiry = inquiry
            proposed = (step["proposed_args"] or {}).get("questions", ())
            removed += (question for question in proposed if question not in asked)
        elif question := step["question"]:
            finding = findings.setdefault(question, Finding(question, inquiry))
            finding.read |= step["read"]
            if step["concludes"]:
                finding.branch, finding.text = step["branch"], step["text"]
            elif step["status"] != StepStatus.COMPLETED and step["text"]:
                finding.problem = step["text"]
        elif step["text"]:
            own_searches.append(step["text"])
    # A search nearly always shows some passage. A note that cites none of them found nothing,
    # unless this model never cites in its notes.
    notes_cite = any(has_citation(finding.text or "") for finding in findings.values())
    for finding in findings.values():
        if finding.text:
            finding.answered = has_citation(finding.text) if notes_cite else finding.read
    kept = [f for f in findings.values() if f.answered or f.inquiry == inquiry]
    return Notebook(
        [*dict.fromkeys(recalled)],
        kept,
        own_searches,
        removed,
        inquiry,
        previous_report,
        shown_numbers,
    )
