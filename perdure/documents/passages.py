"""Passages: the pieces of a source that are ranked, shown to the model and quoted."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from perdure.documents.outline import HEADING, Outline
from perdure.text import preview

SHORTEST = 160
LONGEST = 600

_NOT_SPACE = re.compile(r"\S")
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n")
_LAST_ROW = re.compile(r"(?s:.*)[^-:\s] *(?:\| *)+(?=\n\|)")
# From the best place to cut to the worst: a sentence's end, a line's, a clause's, a word's.
_LAST_BOUNDS = [
    re.compile(f"(?s:.*)(?:{bound})")
    for bound in (
        r"""[.!?…؟۔।॥։።။។](?<!\b[A-Z]\.)["'”’»)\]]*\s(?![a-z])|[。！？]["”’」』）]*""",
        r"\n",
        r"[;,:،]\s|[；，、]",
        r"\s",
    )
]


@dataclass(frozen=True)
class Passage:
    source: int
    """The number of the source that it is from."""
    start: int
    """Its offset in the source's text, in characters."""
    text: str
    """Exactly as it stands there."""
    page: int | None = None
    heading: str = ""
    """The heading that it stands under, unless it begins with one."""
    header: str = ""
    """The first lines of the Markdown table in which it begins, if those are not its own."""

    @property
    def in_context(self) -> str:
        """Its text below its heading and its table's header."""
        return "\n".join(
            filter(None, [self.heading and f"# {self.heading}", self.header, self.text])
        )


def split(text: str, source: int) -> list[Passage]:
    """Cut a text into passages, each an exact substring that lies on one page."""
    return list(iter_passages(text, source))


def iter_passages(text: str, source: int) -> Iterator[Passage]:
    """`split`, one passage at a time."""
    paged = "\f" in text
    outline = Outline(text)
    page, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        page += text.count("\f", start, found.start())
        start = found.start()
        heading, header = outline.at(start)
        end = _end(text, start, max(LONGEST - len(header), LONGEST // 2))
        own = text[start:end].rstrip()
        yield Passage(source, start, own, page if paged else None, heading, header)


def _end(text: str, start: int, longest: int) -> int:
    """Where the passage that begins at `start` ends. Looks only a little way ahead."""
    earliest, latest = start + SHORTEST, start + longest
    page_end = text.find("\f", start, latest)
    for paragraph in _PARAGRAPH_END.finditer(text, start, latest if page_end < 0 else page_end):
        line = text[max(start, text.rfind("\n", start, paragraph.start()) + 1) : paragraph.start()]
        # A heading belongs to what follows it.
        before_heading = HEADING.match(text, paragraph.end()) and paragraph.start() > start + 60
        if (paragraph.start() >= earliest or before_heading) and not HEADING.match(line):
            return paragraph.start()
    if page_end >= 0:
        return page_end
    if latest >= len(text):
        return len(text)
    if row := _LAST_ROW.match(text, start, latest + 2):
        return row.end()
    for bound in _LAST_BOUNDS:
        if found := bound.match(text, earliest, latest):
            return found.end()
    return latest


def labelled(passages: Iterable[Passage], titles: Mapping[int, str]) -> str:
    """What the model reads: for each source, "[n] title" and then its passages in reading order."""
    by_source: dict[int, list[Passage]] = {}
    for passage in passages:
        by_source.setdefault(passage.source, []).append(passage)
    blocks = []
    for source, group in by_source.items():
        lines = [f"[{source}] {preview(titles[source], 150)}"]
        heading = ""
        for passage in sorted(group, key=lambda passage: passage.start):
            place = [f"page {passage.page}"] if passage.page else []
            if passage.heading not in ("", heading, titles[source]):
                place.append(f"under “{passage.heading}”")
            heading = passage.heading
            label = f"({', '.join(place)}) " if place else ""
            body = "\n".join(filter(None, [passage.header, passage.text]))
            # A table's first row must begin its line.
            lines.append(f"{label.rstrip()}\n{body}" if label and body[0] == "|" else label + body)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
