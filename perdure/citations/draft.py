"""A model's report as editable sentences, and as Markdown again.

It is written back from its parse tree, so only what this module knows can reach a reader.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.tree import SyntaxTreeNode as Node

from perdure.citations.bibliography import without_source_list
from perdure.citations.prose import MARKER, Prose
from perdure.citations.sentences import sentences
from perdure.contracts import Source
from perdure.documents.terms import terms


@dataclass(eq=False)
class Sentence:
    text: str
    """As `Prose` reads it, with the space after it."""
    lead: str = ""
    """What it speaks of, when it is only a table's cell or a citation standing alone."""

    @property
    def markers(self) -> list[int]:
        return list(dict.fromkeys(map(int, MARKER.findall(self.text))))


class Draft:
    def __init__(self, markdown: str, sources: Mapping[int, Source]) -> None:
        self._prose = Prose(sources)
        self._blocks = without_source_list(list(_parse(markdown)), sources)
        self._lines: dict[Node, list[Sentence]] = {}
        for node in (node for block in self._blocks for node in block.walk()):
            if node.type == "inline" and node.token:
                self._lines[node] = self._split(self._prose.read(node.token.children or []))
        self._find_leads()

    def cited(self) -> list[Sentence]:
        return [sentence for line in self._lines.values() for sentence in line if sentence.markers]

    def claim(self, sentence: Sentence) -> str:
        """What a sentence says, as plain text."""
        return self._prose.plain(f"{sentence.lead} {sentence.text}")

    def read(self, markdown: str) -> str:
        """New text for a sentence, made as safe as the rest."""
        return self._prose.read(_PARSER.parseInline(" ".join(markdown.split()))[0].children or [])

    def write(self, edits: Mapping[Sentence, str]) -> str:
        lines = {
            node: self._prose.write("".join(edits.get(s, s.text) for s in line))
            for node, line in self._lines.items()
        }
        return _blocks(self._blocks, lines)

    @staticmethod
    def _split(text: str) -> list[Sentence]:
        return [Sentence(part) for part in sentences(text.replace("\n", " "))]

    def _find_leads(self) -> None:
        before = ""
        for node, line in self._lines.items():
            text = self._text(node)
            if len(line) == 1 and (cell := node.parent) and cell.type in ("td", "th"):
                others = [self._text(c.children[0]) for c in cell.siblings if c is not cell]
                if not terms(text):
                    line[0].lead = " ".join(others)
                elif cell.previous_sibling and len(terms(text)) < 5:
                    line[0].lead = others[0]
            elif len(line) == 1 and not terms(text):
                line[0].lead = before
            before = text

    def _text(self, node: Node) -> str:
        return self._prose.plain("".join(sentence.text for sentence in self._lines[node]))


def _parse(markdown: str) -> Iterator[Node]:
    """The blocks of a report. Models often fence all of it, which must not pass as code."""
    blocks = Node(_PARSER.parse(markdown)).children
    for block in blocks:
        language = block.info.strip().lower() if block.type == "fence" else None
        fenced = language in ("markdown", "md") and MARKER.search(block.content)
        if fenced or (language is not None and len(blocks) == 1):
            yield from Node(_PARSER.parse(block.content)).children
        else:
            yield block


def _blocks(nodes: Sequence[Node], lines: Mapping[Node, str], gap: str = "\n\n") -> str:
    return gap.join(filter(None, (_block(node, lines) for node in nodes)))


def _block(node: Node, lines: Mapping[Node, str]) -> str:
    match node.type:
        case "paragraph":
            return lines[node.children[0]]
        case "heading":
            title = lines[node.children[0]]
            return title and f"{'#' * int(node.tag[1])} {title}"
        case "blockquote":
            return "\n".join(f"> {line}".rstrip() for line in _lines(_blocks(node.children, lines)))
        case "bullet_list" | "ordered_list":
            return "\n".join(_items(node, lines))
        case "table":
            return "\n".join(_rows(node, lines))
        case "fence" | "code_block":
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", node.content))])
            language = "".join(re.findall(r"^[\w+#-]+", node.info.strip()))
            return f"{fence}{language}\n{node.content.rstrip()}\n{fence}"
    return "---"


def _items(node: Node, lines: Mapping[Node, str]) -> Iterator[str]:
    number = int(node.attrs.get("start", 1))
    for item in node.children:
        tight = [child.type for child in item.children] == ["paragraph", "bullet_list"]
        if body := _lines(_blocks(item.children, lines, "\n" if tight else "\n\n")):
            bullet = f"{number}. " if node.type == "ordered_list" else "- "
            yield bullet + body[0]
            yield from ((" " * len(bullet) + line).rstrip() for line in body[1:])
            number += 1


def _rows(table: Node, lines: Mapping[Node, str]) -> Iterator[str]:
    for at, row in enumerate(row for part in table.children for row in part.children):
        cells = [lines[cell.children[0]].replace("|", "\\|") for cell in row.children]
        yield f"| {' | '.join(cells)} |"
        if at == 0:
            yield "|" + " --- |" * len(cells)


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _numbers_are_citations(state: StateCore) -> None:
    """A model that ends with `[1]: https://…` still means `[1]` as a citation, not as a link."""
    defined = state.env.get("references", {})
    for label in [label for label in defined if label.lstrip("^").isdecimal()]:
        del defined[label]


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True  # A `javascript:` link must be seen as a link to be removed as one.


_PARSER = _Parser("commonmark").enable(["table", "strikethrough"])
_PARSER.disable(["html_block", "text_join"])
_PARSER.core.ruler.after("block", "citations", _numbers_are_citations)
