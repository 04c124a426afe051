"""The evidence digest: what research returns when no model can write a report."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from perdure.contracts import Source
from perdure.documents.passages import Passage
from perdure.documents.ranking import distinct
from perdure.documents.terms import terms
from perdure.documents.topics import Profile
from perdure.text import literal, preview

MAX_CHARS = 4_000
LEADERS = 3
"""How many of the first passages decide whether anything matches well."""

_BEST = "These passages best match {}:"
_NEAREST = "Nothing matches {} well, so these passages may not answer it:"
_CANDIDATES = 30
_ENOUGH_TERMS = 4  # Of a long goal's subject, in one passage. A short one needs most of its own.
_CLOSE, _FAR = 0.4, 0.12  # In meaning. Between these, the words decide.

_HEADING = re.compile(r"^#{1,6} +(?=\S)", re.MULTILINE)
_STYLING = re.compile(
    r"\*\*(\S[^*]*)\*\*|^```\w*$|`([^`\n]+)`|!?\[([^\[\]\n]*)\]\([^()\s]*\)", re.MULTILINE
)
_TABLE = re.compile(r"^(\|.*\n\|[-|: ]+(?:\n\|.*)+)", re.MULTILINE)
_CELL_BORDER = re.compile(r"(?<!\\)\|")
# A paragraph, a list's item and a stray row each keep a line. Other line ends are wrapping.
_BREAK = re.compile(r"\n(?=[^\S\n]*(?:\n|[-*+] |\d+[.)] |\|))")


class Digest(NamedTuple):
    text: str
    """Markdown."""
    passages: list[Passage]
    """Those that it quotes, in order."""


def digest(
    goal: str,
    passages: Iterable[Passage],
    sources: Mapping[int, Source],
    why: str,
    closeness: Sequence[float] | None = None,
) -> Digest:
    """Quote as many of the passages, which come best first, as fit in `MAX_CHARS`.

    `closeness` is that of the `LEADERS` to the goal in meaning, if a model could tell.
    """
    notice = f"No model wrote this: {literal(preview(why, 200)).rstrip('.')}."
    topic = f"“{literal(preview(goal))}”"
    result = Digest(f"{notice} No evidence was found for {topic}.", [])
    candidates = list(islice(distinct(passages), _CANDIDATES))
    # A search returns its best, however poor, and a quotation looks like an answer.
    good = _relevant(goal, candidates[:LEADERS], sources, closeness)
    head = f"{notice} {(_BEST if good else _NEAREST).format(topic)}"
    for passage in candidates:
        quoted = [*result.passages, passage]
        cited = sorted({passage.source for passage in quoted})
        listed = "\n".join(_entry(sources[n]) for n in cited)
        text = "\n\n".join(
            [head, *(_quote(p, sources[p.source]) for p in quoted), "## Sources", listed]
        )
        if len(text) <= MAX_CHARS:
            result = Digest(text, quoted)
        elif len(result.passages) >= LEADERS:
            break
    return result


def _relevant(
    goal: str,
    leaders: Sequence[Passage],
    sources: Mapping[int, Source],
    closeness: Sequence[float] | None,
) -> bool:
    if closeness and not _FAR < max(closeness) < _CLOSE:
        return max(closeness) >= _CLOSE
    subject = Profile.of(goal).topic.keys()
    needed = min(_ENOUGH_TERMS, max(1, 0.4 * len(subject)))
    texts = (f"{sources[p.source].title} {sources[p.source].url} {p.in_context}" for p in leaders)
    return any(len(subject & terms(text)) >= needed for text in texts)


def _quote(passage: Passage, source: Source) -> str:
    text = _HEADING.sub("", passage.with_header)
    if passage.heading and passage.heading != source.title:
        text = f"{preview(passage.heading, 80)}\n\n{text}"
    if source.url.lower().endswith((".md", ".markdown")):  # Its words, not its escaped markup.
        text = _STYLING.sub(lambda match: "".join(filter(None, match.groups())), text)
    parts = _TABLE.split(text)  # Prose and tables by turns, with prose first and last.
    blocks = [_table(part) if at % 2 else _prose(part) for at, part in enumerate(parts)]
    page = f" (page {passage.page})" if passage.page else ""
    blocks[-1] = f"{blocks[-1]} [{passage.source}]{page}".lstrip()
    lines = "\n\n".join(filter(None, blocks)).split("\n")
    return "\n".join(f"> {line}" if line else ">" for line in lines)


def _prose(text: str) -> str:
    # Two spaces end a line in Markdown.
    return "  \n".join(line for part in _BREAK.split(text) if (line := literal(part)))


def _table(text: str) -> str:
    names, _, *rows = (
        [_cell(cell) for cell in _CELL_BORDER.split(line.strip().removesuffix("|"))[1:]]
        for line in text.split("\n")
    )
    # Markdown drops the cells for which the header has no place.
    width = max(map(len, [names, *rows]))
    header = [*names, *[""] * (width - len(names))]
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|-" * width + "|", *lines[1:]])


def _cell(text: str) -> str:
    # What would open a block at the start of a line, such as a minus sign, is harmless here.
    return literal(f"x {text.replace(chr(92) + '|', '|')}")[1:].strip().replace("|", r"\|")


def _entry(source: Source) -> str:
    names = dict.fromkeys([preview(source.title, 80), preview(source.url, 300)])
    warned = [literal(preview(" ".join(source.warnings), 160))] if source.warnings else []
    return f"- [{source.n}] " + " — ".join([*map(literal, names), *warned])
