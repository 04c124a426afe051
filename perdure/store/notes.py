"""What a research run has asked and found, read from its steps."""

from dataclasses import dataclass, field
from uuid import UUID

from perdure.citations.prose import cites
from perdure.contracts import Stage, StepStatus
from perdure.store.database import Queries, Session
from perdure.text import preview

sql = Queries("notes")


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
    branch: str = ""
    note: str | None = None
    read: bool = False
    """Whether a tool showed it any passage."""
    problem: str | None = None
    answered: bool = False

    @property
    def shortfall(self) -> str:
        if self.problem:
            return f"It failed: {preview(self.problem, 250)}"
        return "Nothing was found." if self.note else "The run stopped before it was answered."


@dataclass(frozen=True)
class Notebook:
    recalled: list[Recalled] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    own_searches: list[str] = field(default_factory=list)
    """How the searches that code made came out."""

    @property
    def has_notes(self) -> bool:
        return bool(self.recalled) or any(finding.answered for finding in self.findings)

    def before(self, branch: str) -> "Notebook":
        """Without the round that this branch is in."""
        own_round = f"{branch.rpartition('/')[0]}/"
        earlier = [f for f in self.findings if f.note and not f.branch.startswith(own_round)]
        return Notebook(self.recalled, earlier)


async def read_notebook(database: Session, run: UUID) -> Notebook:
    recalled: list[Recalled] = []
    findings: dict[str, Finding] = {}
    own_searches = []
    for step in await database.rows(sql.steps, run=run):
        if step["stage"] == Stage.RECALL:
            recalled += (Recalled(**note) for note in (step["result"] or {}).get("notes", ()))
        elif step["stage"] != Stage.RESEARCH:
            asked = step["tool_args"] if step["concludes"] else {}
            for question in asked.get("questions") or asked.get("gaps") or ():
                findings.setdefault(question, Finding(question))
        elif question := step["question"]:
            finding = findings.setdefault(question, Finding(question))
            finding.read |= step["read"]
            if step["concludes"]:
                finding.branch, finding.note = step["branch"], step["text"]
            elif step["status"] != StepStatus.COMPLETED and step["text"]:
                finding.problem = step["text"]
        elif step["text"]:
            own_searches.append(step["text"])
    # A search nearly always shows some passage. A note that cites none of them found nothing,
    # unless this model never cites in its notes.
    notes_cite = any(cites(finding.note or "") for finding in findings.values())
    for finding in findings.values():
        if finding.note:
            finding.answered = cites(finding.note) if notes_cite else finding.read
    return Notebook(list(dict.fromkeys(recalled)), list(findings.values()), own_searches)
