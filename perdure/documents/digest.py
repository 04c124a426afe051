"""The evidence digest: what research returns when no model can write a report."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from perdure.contracts import Source
from perdure.documents.passages import Passage
from perdure.documents.ranking import distinct
from perdure.documents.terms import terms
from perdure.documents.topics import Profile
from perdure.text import literal, preview

MAX_CHARS = 4_000

_BEST = "These passages best match {}:"
_NEAREST = "Nothing matches {} well, so these passages may not answer it:"

_HEADING = re.compile(r"^#{1,6} +(?=\S)", re.MULTILINE)
_STYLING = re.compile(
    r"\*\*(\S[^*]*)\*\*|^```\w*$|`([^`\n]+)`|!?\[([^\[\]\n]*)\]\([^()\s]*\)|^\|[-|: ]+\|$",
    re.MULTILINE,
)
# A paragraph, a list's item and a table's row each keep a line. Other line ends are wrapping.
_BREAK = re.compile(r"\n(?=[^\S\n]*(?:\n|[-*+] |\d+[.)] |\|))")


class Digest(NamedTuple):
    text: str
    """Markdown."""
    passages: list[Passage]
    """Those that it quotes, in order."""


def digest(
    goal: str, passages: Iterable[Passage], sources: Mapping[int, Source], why: str
) -> Digest:
    """Quote as many of the passages, which come best first, as fit in `MAX_CHARS`."""
    notice = f"No model wrote this: {literal(preview(why, 200)).rstrip('.')}."
    topic = f"“{literal(preview(goal))}”"
    subject = Profile.of(goal).topic.keys()
    result = Digest(f"{notice} No evidence was found for {topic}.", [])
    for passage in distinct(passages):
        quoted = [*result.passages, passage]
        # A search returns its best, however poor, and a quotation looks like an answer.
        poor = subject.isdisjoint(terms(f"{sources[quoted[0].source].title} {quoted[0].text}"))
        head = f"{notice} {(_NEAREST if poor else _BEST).format(topic)}"
        cited = sorted({passage.source for passage in quoted})
        listed = "\n".join(_entry(sources[n]) for n in cited)
        text = "\n\n".join(
            [head, *(_quote(p, sources[p.source]) for p in quoted), "## Sources", listed]
        )
        if len(text) > MAX_CHARS:
            break
        result = Digest(text, quoted)
    return result


def _quote(passage: Passage, source: Source) -> str:
    text = _HEADING.sub("", passage.text)
    if source.url.lower().endswith((".md", ".markdown")):  # Its words, not its escaped markup.
        text = _STYLING.sub(lambda match: "".join(filter(None, match.groups())), text)
    parts = _BREAK.split(text)
    lines = [line for part in parts if (line := literal(part))]
    page = f" (page {passage.page})" if passage.page else ""
    # Two spaces end a line in Markdown.
    return "> " + "  \n> ".join(lines) + f" [{passage.source}]{page}"


def _entry(source: Source) -> str:
    names = dict.fromkeys([preview(source.title, 80), preview(source.url, 300)])
    return f"- [{source.n}] " + " — ".join(map(literal, names))
