"""How a run's documents are shown to a model, and found by the names that it gives."""

from collections.abc import Sequence
from difflib import get_close_matches

from perdure.contracts import Document
from perdure.errors import ToolError
from perdure.text import preview

_OVERVIEW = 3_000  # Characters, in every prompt that has it.


def entry(document: Document) -> str:
    """A document's name and length, and what could not be read of it."""
    length = f"{document.pages:,} pages" if document.pages else f"{document.size:,} bytes"
    return " ".join([f"- {document.name} ({length})", *document.warnings])


def overview(documents: Sequence[Document]) -> str:
    """As many documents as a prompt has room for. If it is short, names come before warnings."""
    lines = [entry(document) for document in documents]
    if sum(map(len, lines)) <= _OVERVIEW:
        return "\n".join(lines)
    lines, room = [], _OVERVIEW
    for document in documents:
        lines.append(f"- {document.name}" + " (has warnings)" * bool(document.warnings))
        if (room := room - len(lines[-1])) < 0:
            break
    rest = len(documents) - len(lines)
    more = f"And {rest:,} more. " if rest else ""
    return "\n".join([*lines, f"{more}list_documents gives each with its warnings."])


def find(wanted: str, documents: Sequence[Document]) -> list[Document]:
    """The document of this name or id, or else those whose names hold the text."""
    part = wanted.strip().casefold()
    found = [d for d in documents if wanted in (d.name, d.id)]
    found = found or [d for d in documents if part in d.name.casefold()]
    if not found:
        close = get_close_matches(wanted[:200], [document.name for document in documents], 3, 0.4)
        hint = f"The closest are {', '.join(close)}." if close else "Call list_documents."
        raise ToolError(f"This run has no document {preview(wanted)!r}. {hint}")
    return found
