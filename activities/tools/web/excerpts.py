"""The CPU work of the web tools. It runs in `offload`'s processes, so it imports little."""

import re
from collections.abc import Mapping
from itertools import groupby, islice

from perdure.documents.passages import Passage, iter_passages, split
from perdure.documents.ranking import best, fit
from perdure.documents.readers import Extracted, read, tidy

_MAX_LINKS = 2_000
_TARGET = r"(?:[^\s()<>\"\]]|\([^\s()]{0,200}\)){1,2000}+"  # Brackets in a URL come in pairs.
_URL = re.compile(f"https?://{_TARGET}")
_IMAGE_OR_FOOTNOTE = re.compile(rf"(?:!\[[^\[\]]*+\]|\[\\?\[\d+\\?\]\])\({_TARGET}\)")
_LINK = re.compile(rf'\[([^\[\]]*+)\]\({_TARGET}(?: "[^"\n]{{0,300}}")?\)')


def from_download(data: bytes, url: str, media_type: str | None, charset: str | None) -> Extracted:
    page = read(data, name=url, media_type=media_type, charset=charset)
    return page._replace(links=_links(page.text, page.links))


def from_markdown(title: str, markdown: str) -> Extracted:
    """A page as a search engine read it, without link targets, which would eat the prompt."""
    text = _LINK.sub(r"\1", _IMAGE_OR_FOOTNOTE.sub("", markdown))
    return Extracted(title, tidy(text), _links(markdown))


def matches(query: str, texts: Mapping[int, str], chars: int) -> list[Passage]:
    """The best passages of some sources, if any has a word of the query."""
    return best(query, [passage for n, text in texts.items() for passage in split(text, n)], chars)


def openings(texts: Mapping[int, str], chars: int) -> list[Passage]:
    """The first passage of each source."""
    firsts = (first for n, text in texts.items() for first in islice(iter_passages(text, n), 1))
    return fit(firsts, chars)


def part_of(text: str, source: int, part: int, chars: int) -> tuple[list[Passage], int]:
    """The passages in one part of a source (none if there is no such part), and how many parts."""
    groups = groupby(iter_passages(text, source), lambda passage: passage.start // chars)
    parts = {number: list(passages) for number, (_, passages) in enumerate(groups, 1)}
    return parts.get(part, []), len(parts)


def _links(text: str, anchors: tuple[str, ...] = ()) -> tuple[str, ...]:
    written = (tidy(url).rstrip(".,;:!?'") for url in _URL.findall(text))
    return tuple(dict.fromkeys([*anchors, *written]))[:_MAX_LINKS]
