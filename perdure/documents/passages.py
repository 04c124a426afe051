"""Passages: the pieces of a source that are ranked, shown to the model and quoted."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perdure.documents.outline import HEADING, Outline
from perdure.text import preview

if TYPE_CHECKING:
    from perdure.contracts import Source

SHORTEST = 160
LONGEST = 600
_PAGE_FOOT = 30  # A page number should not be a passage of its own.

_NOT_SPACE = re.compile(r"\S")
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n")
_DASHES = re.compile(r"\| ?:?--")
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
    def with_header(self) -> str:
        """Its text, as a whole table if it begins inside one."""
        return f"{self.header}\n{self.text}" if self.header else self.text

    @property
    def in_context(self) -> str:
        """Its text below its heading and its table's header."""
        return f"# {self.heading}\n{self.with_header}" if self.heading else self.with_header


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
        if 0 <= page_end < paragraph.end() + _PAGE_FOOT:
            break
        if (paragraph.start() >= earliest or before_heading) and not HEADING.match(line):
            return paragraph.start()
    if page_end >= 0:
        return page_end
    if latest >= len(text):
        return len(text)
    # A table is cut between two rows, but never just below its header.
    row_end = text.rfind("|\n|", start, latest + 2)
    last_row = text[max(start, text.rfind("\n", start, max(start, row_end))) : row_end]
    if row_end > start and last_row.strip("|-: \n") and not _DASHES.match(text, row_end + 2):
        return row_end + 1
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
        group.sort(key=lambda passage: passage.start)
        for before, passage in zip([None, *group], group, strict=False):
            lines.append(_in_place(passage, before, titles[source]))
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _in_place(passage: Passage, before: Passage | None, title: str) -> str:
    """A passage after its page, heading and table header, unless it goes on from the one before."""
    if before and before.page == passage.page:
        gap = passage.start - before.start - len(before.text)
        if 0 <= gap <= 2:
            return "\n" * (gap == 2 and "|" in before.text[-1] + passage.text[0]) + passage.text
    place = [f"page {passage.page}"] if passage.page else []
    if passage.heading and not title.endswith(passage.heading):
        place.append(f"under “{passage.heading}”")
    body = passage.with_header
    if not place:
        return f"\n{body}" if before and body.startswith("|") else body
    return f"({', '.join(place)})" + ("\n" if body.startswith(("|", "#")) else " ") + body


def with_warnings(evidence: str, sources: Iterable["Source"]) -> str:
    """Passages as `labelled` gives them, and then what could not be read in their sources."""
    notes = [f"[Of source {s.n}: {' '.join(s.warnings)}]" for s in sources if s.warnings]
    return "\n\n".join([evidence, *notes])
