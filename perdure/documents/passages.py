"""Passages: the pieces of a source that are ranked, shown to the model and quoted."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from perdure.text import preview

SHORTEST = 160
LONGEST = 600

_NOT_SPACE = re.compile(r"\S")
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n")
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
    page: int | None = None


def split(text: str, source: int) -> list[Passage]:
    """Cut a text into passages, each an exact substring that lies on one page."""
    return list(iter_passages(text, source))


def iter_passages(text: str, source: int) -> Iterator[Passage]:
    """`split`, one passage at a time."""
    paged = "\f" in text
    page, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        page += text.count("\f", start, found.start())
        start = found.start()
        end = _end(text, start)
        yield Passage(source, start, text[start:end].rstrip(), page if paged else None)


def _end(text: str, start: int) -> int:
    """Where the passage that begins at `start` ends. Looks only a little way ahead."""
    earliest, latest = start + SHORTEST, start + LONGEST
    page_end = text.find("\f", start, latest)
    if paragraph := _PARAGRAPH_END.search(text, earliest, latest if page_end < 0 else page_end):
        return paragraph.start()
    if page_end >= 0:
        return page_end
    if latest >= len(text):
        return len(text)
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
        for passage in sorted(group, key=lambda passage: passage.start):
            page = f"(page {passage.page}) " if passage.page else ""
            lines.append(page + passage.text)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
