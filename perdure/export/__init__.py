"""A run as one file: Markdown, JSON, or HTML that needs nothing else and prints well."""

import json
import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from perdure.citations.prose import is_web
from perdure.contracts import Citation, Kind, Run, Status, Verdict
from perdure.errors import Invalid
from perdure.markdown import is_inert, to_html
from perdure.text import clip, literal, preview

Format = Literal["markdown", "json", "html"]

_LONGEST_RESULT = 4_000  # Of a step, in a file that is for reading. JSON has them whole.
_VERDICTS = {
    Verdict.QUOTED: "The source's own words.",
    Verdict.CONFIRMED: "Confirmed.",
    Verdict.COMPUTED: "Computed.",
    Verdict.UNSUPPORTED: "Unsupported.",
    Verdict.UNCHECKED: "Unchecked.",
}
_STYLE = (files(__name__) / "run.css").read_text("utf-8")
POLICY = (
    "default-src 'none'; base-uri 'none'; form-action 'none'; "
    f"style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"
)
"""The Content-Security-Policy of the HTML: its own style sheet, and nothing else."""


class FileType(NamedTuple):
    suffix: str
    media_type: str


FILE_TYPES = {
    "markdown": FileType(".md", "text/markdown"),
    "json": FileType(".json", "application/json"),
    "html": FileType(".html", "text/html"),
}


def export(run: Run, format: str) -> str:
    if format not in FILE_TYPES:
        raise Invalid(f"There is no format {format!r:.40}. Choose from {', '.join(FILE_TYPES)}.")
    if format == "json":
        return run.model_dump_json(indent=2) + "\n"
    if format == "html":
        return _render("run.html", run, answer_html(run, linked=True))
    # Markdown is shown by other people's viewers. An answer that would act there goes in as code.
    markdown = _render("run.md", run, _answer(run))
    return markdown if is_inert(markdown) else _render("run.md", run, _fenced(_answer(run)))


def filename(run_id: str, format: Format) -> str:
    """A name that is safe in a header and on any file system."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", run_id) + FILE_TYPES[format].suffix


def answer_html(run: Run, *, linked: bool = False) -> str:
    numbers = [source.n for source in run.sources]
    return to_html(_answer(run), numbers, run.citations, linked=linked)


def _answer(run: Run) -> str:
    return (run.final_answer or "") if run.output is None else _fenced(_json(run.output), "json")


def _render(template: str, run: Run, answer: str) -> str:
    return _TEMPLATES.get_template(template).render(
        run=run,
        answer=answer,
        notice=_notice(run),
        facts=_facts(run),
        sources={source.n: source for source in run.sources},
        steps=run.steps if run.kind is Kind.AGENT else [],
        style=_STYLE,
        policy=POLICY,
    )


def _notice(run: Run) -> str | None:
    """What a reader must know before trusting the answer."""
    if run.status is Status.COMPLETED:
        return run.reason
    if not run.status.final:
        label = f"This run is still {run.status}."
    elif run.final_answer:
        label = f"This is a partial answer ({run.status})."
    else:
        label = f"This run ended without an answer ({run.status})."
    return " ".join(filter(None, [label, run.reason, run.error]))


def _facts(run: Run) -> list[str]:
    facts = [f"Perdure {run.kind} run {run.run_id}", f"{run.created_at:%Y-%m-%d %H:%M} UTC"]
    if run.model:
        facts += [run.model, f"{run.total_tokens:,} tokens"]
    if run.total_cost:
        facts.append(f"${run.total_cost:.4f}")
    return facts


def _verdict(citation: Citation) -> str:
    if citation.verdict:
        return _VERDICTS[citation.verdict]
    if citation.supported:
        return "Passed by an earlier check, perhaps on shared words alone."
    return "Doubted by an earlier check."


def _quotations(citation: Citation) -> list[str]:
    """Each apart, since they may stand pages from each other."""
    return [q.text for q in citation.quotations] or [*filter(None, [citation.passage])]


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


_TEMPLATES = Environment(
    loader=PackageLoader(__name__, "."),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.tests["web"] = is_web
_TEMPLATES.filters |= {
    "clip": lambda text: clip(text, _LONGEST_RESULT),
    "fenced": _fenced,
    "json": _json,
    "literal": literal,
    "preview": preview,
    "quotations": _quotations,
    "verdict": _verdict,
}
