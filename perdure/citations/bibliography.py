"""The source list: leaving out the one that a model wrote, and writing the true one."""

import re
from collections.abc import Iterable, Mapping, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from perdure.citations.prose import CITATION, is_web, link, literal
from perdure.contracts import Citation, Source
from perdure.documents.terms import terms
from perdure.text import preview

_LONGEST_DESCRIPTION = 12  # Terms that an entry may spend on an author, a publisher and a date.
_NUMBERED = re.compile(rf"[*_]*{CITATION.pattern}")
_CITING = re.compile(rf"{CITATION.pattern}\W*$")
_LINK = re.compile(r"\[[^\[\]]*\]\([^()]*\)|(?:https?://|www\.)\S+")
_YEAR = re.compile(r"\(\d{4}\)[.,:]")  # As in "Smith, J. (2020). A book".
_REFERENCE_STOP = re.compile(r"\(\d{4}\)\.|[.,] \d{4}\.$")
_LABEL = re.compile(r"[^:：\n\[]{1,30}[:：][*_]*|\*\*[^*\n]{1,30}\*\*[:：]?")
# Shape decides in any language. Under these names, a list needs less proof.
_NAMED = re.compile(
    r"(?i)[\W\d]*(?:sources|references|bibliography|works cited|citations|quellen|références"
    r"|fuentes|referencias|источники|список литературы|参考文献|参考资料|来源)\W*"
)


def source_list(citations: Sequence[Citation], sources: Iterable[Source]) -> str:
    entries = []
    for source in sources:
        title = preview(source.title, 200)
        name = link(title, source.url) if is_web(source.url) else literal(source.url)
        if re.fullmatch(r"step \d+", source.url):  # A tool's result.
            name = f"{literal(title)}, {name}"
        quoted = (q for c in citations if c.source == source.n for q in c.quotations)
        if pages := sorted({quotation.page for quotation in quoted if quotation.page}):
            name += f" ({'pages' if pages[1:] else 'page'} {', '.join(map(str, pages))})"
        entries.append(f"- [{source.n}] {name}, retrieved {source.retrieved_at:%Y-%m-%d}")
    return "\n".join(["## Sources\n", *entries]) if entries else ""


def without_source_list(
    blocks: Sequence[Node], sources: Mapping[int, Source]
) -> tuple[list[Node], list[str]]:
    """A report's blocks less its source lists, and those lines of the lists that said more."""
    titles = {name.casefold() for s in sources.values() for name in (s.title, s.url) if name}
    kept: list[Node] = []  # From the end, because a list there needs less proof.
    removed: list[str] = []
    heading_is_orphan = False
    for at in reversed(range(len(blocks))):
        block = blocks[at]
        above = _label(blocks[at - 1]) if at else None
        label, entries = _labelled_entries(block, above)
        if _is_list(entries, titles, label=label, last=not kept and at > 1):
            heading_is_orphan = not kept or kept[-1].type in ("heading", "hr") or _named(above)
            removed[:0] = (e for e in entries if _says_more(e, titles, named=_named(label)))
        elif heading_is_orphan and at and _label(block) is not None:
            heading_is_orphan = False
        elif kept or not (block.type == "hr" or _named(_label(block))):
            heading_is_orphan = False
            kept.append(block)
    return kept[::-1], removed


def _labelled_entries(block: Node, label: str | None) -> tuple[str | None, list[str]]:
    """A block's lines, and its label: the one that it opens with, or else the one above it."""
    if block.type not in ("paragraph", "bullet_list", "ordered_list", "table"):
        return label, []
    entries = [re.sub(r"\\(?=[\[\]])", "", entry) for entry in _entries(block)]  # As in \[1\].
    if entries and block.type == "paragraph" and (own := _LABEL.match(entries[0])):
        rest = entries[0][own.end() :].strip()
        if _NUMBERED.match(rest) or (len(entries) > 1 and not rest) or _named(own[0]):
            return own[0], list(filter(None, [rest, *entries[1:]]))
    return label, entries


def _is_list(entries: list[str], titles: set[str], *, label: str | None, last: bool) -> bool:
    if not entries:
        return False
    if _named(label):  # It may still be a section on, say, the sources of a river.
        return all(_is_entry(e, titles, last=True) or _is_reference(e) for e in entries)
    if all(_says_more(entry, titles, named=False) and not _LINK.search(entry) for entry in entries):
        return False
    last = last and (label is not None or len(entries) > 1)
    return all(_is_entry(entry, titles, last=last) for entry in entries)


def _says_more(entry: str, titles: set[str], *, named: bool) -> bool:
    """Whether a line has more than a source's name, so that the reader must be told of its loss."""
    left = _length(_without_names(entry, titles))
    is_known = any(title in entry.casefold() for title in titles)
    has_link = _LINK.search(entry) is not None
    if (is_known and (named or has_link)) or (named and _NUMBERED.match(entry)):
        is_sentence = _is_sentence(entry, left) and not has_link
        return left > _LONGEST_DESCRIPTION or is_sentence
    return left > 0 or (has_link and not is_known)


def _is_sentence(entry: str, length: int) -> bool:
    """A reference may end in a full stop too, but its year stands apart, with a stop of its own."""
    return entry.endswith((".", "。")) and length > 3 and not _REFERENCE_STOP.search(entry)


def _without_names(entry: str, titles: set[str]) -> str:
    rest = _LINK.sub(" ", entry).casefold()
    for title in sorted(filter(rest.__contains__, titles), key=len, reverse=True):
        rest = rest.replace(title, " ")
    return rest


def _is_reference(entry: str) -> bool:
    return _YEAR.search(entry) is not None and not _CITING.search(entry)


def _is_entry(entry: str, titles: set[str], *, last: bool) -> bool:
    """Whether a line names a source and says next to nothing of its own."""
    rest = _without_names(entry, titles)
    names_one, left = rest != entry.casefold(), _length(rest)
    if _NUMBERED.match(entry):
        if _LINK.search(entry):
            return last or left <= _LONGEST_DESCRIPTION
        return (names_one and left == 0) or (last and not _is_sentence(entry, left))
    if _CITING.search(entry):
        return last and names_one and left == 0
    return last and names_one and left <= (8 if _LINK.search(entry) else 2)


def _entries(block: Node) -> list[str]:
    if block.type == "table":
        rows = [row for part in block.children[1:] for row in part.children]
        return [" ".join(cell.children[0].content for cell in row.children) for row in rows]
    if block.type == "paragraph":
        return [line.strip() for line in block.children[0].content.split("\n")]
    return [
        " ".join(node.content for node in item.walk() if node.type == "inline")
        for item in block.children
    ]


def _label(block: Node) -> str | None:
    """The text of a heading, or of a short line that serves as one."""
    if block.type not in ("heading", "paragraph"):
        return None
    text = block.children[0].content
    return text if block.type == "heading" or _LABEL.fullmatch(text) or _named(text) else None


def _named(label: str | None) -> bool:
    return label is not None and _NAMED.fullmatch(label) is not None


def _length(text: str) -> int:
    return sum(not term.isdecimal() for term in terms(text))
