"""A model's report as claims in their context, and as Markdown again.

It is written back from its parse tree, so only what this module knows can reach a reader.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import dedent

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

from perdure.citations.bibliography import without_source_list
from perdure.citations.figure_reader import figures_in_claim
from perdure.citations.figures import Figure
from perdure.citations.latex import math
from perdure.citations.prose import MARKER, REMOVED, Cite, Prose
from perdure.citations.sentences import sentences
from perdure.contracts import SourceText
from perdure.documents.terms import terms

_LONGEST_LABEL = 3  # Terms in a run-in label, or a row's, that may only name a subject.
_PROSE_LANGUAGES = ("", "markdown", "md", "text")
# What no program has: a citation that ends a sentence, and one of a passage.
_CITED_SENTENCE = re.compile(
    rf"\w (?:{MARKER.pattern})++\.(?!\S)|\w\.(?:{MARKER.pattern})++$", re.M
)
_CITED_PASSAGE = re.compile(r" ?\[\d+#\d+\]")
_CONTAINERS = re.compile(
    r"^(?:[>\s]|(?:[-*+]|\d+[.)]) (?= *\|))*"
)  # What a quote or list puts first.
_DELIMITERS = {"text-align:left": ":--", "text-align:center": ":-:", "text-align:right": "--:"}


@dataclass(eq=False)
class Piece:
    """A sentence or a table's cell."""

    text: str
    """As `Prose` reads it, with the space after it."""


@dataclass(eq=False)
class Block:
    """A paragraph, a heading or a table, with what a reader has seen just before it."""

    headings: list[str]
    lead: str
    columns: list[str] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)


@dataclass(eq=False)
class Claim:
    """A sentence or a table's row. Only the judge can tell whether it asserts a fact."""

    id: int
    pieces: list[Piece]
    block: Block
    inherited: list[Cite] = field(default_factory=list)
    """Citations that stand elsewhere for it: in its table's header, or on a line of their own."""
    introductory: bool = False
    """An uncited heading, label, question or lead-in. It is left alone unless a judge objects."""

    @property
    def is_row(self) -> bool:
        return bool(self.block.columns)

    @property
    def cites(self) -> list[Cite]:
        own = (cite for piece in self.pieces for cite in markers(piece.text))
        return list(dict.fromkeys([*own, *self.inherited]))


class Draft:
    def __init__(self, markdown: str, sources: Mapping[int, SourceText]) -> None:
        self._prose = Prose(sources, markdown)
        self._blocks, self.removed_lines = without_source_list(list(_parse(markdown)), sources)
        self._citations_in_code = 0
        self._lines: dict[Node, list[Piece]] = {}
        self.claims: list[Claim] = []
        self._headings: dict[int, str] = {}
        self._lead = ""
        for node in (node for block in self._blocks for node in block.walk()):
            if node.type == "table":
                self._read_table(node)
            elif node.type in ("paragraph", "heading"):
                self._read_paragraph(node)
            elif node.type in ("fence", "code_block") and node.token:
                # No judge reads code, and under the report's numbers it would name another source.
                node.token.content, count = _CITED_PASSAGE.subn("", node.content)
                self._citations_in_code += count

    @property
    def removals(self) -> int:
        """How many images, stray citations and links to no source were taken out."""
        pieces = (piece for line in self._lines.values() for piece in line)
        return self._citations_in_code + sum(piece.text.count(REMOVED) for piece in pieces)

    def plain(self, text: str) -> str:
        return self._prose.plain(text)

    def cited(self, text: str) -> str:
        return self._prose.cited(text)

    def plain_text(self, claim: Claim, texts: Sequence[str] | None = None) -> str:
        """A claim as plain text, or what it would be with these texts. A row names its columns."""
        cells = [self.plain(text) for text in texts or (piece.text for piece in claim.pieces)]
        if not claim.is_row:
            return cells[0]
        named = zip(claim.block.columns, cells, strict=True)
        return "; ".join(f"{name}: {cell}" if name else cell for name, cell in named if cell)

    def reword(self, claim: Claim, markdown: str) -> list[str] | None:
        """New texts for a claim's pieces, made as safe as the rest. None if they do not fit it."""
        line = " ".join(markdown.split())
        parts = re.split(r"(?<!\\)\|", line.removeprefix("|").removesuffix("|"))
        if claim.is_row and len(parts) != len(claim.pieces):
            return None
        parts = parts if claim.is_row else [line]
        texts = [self._read(_PARSER.parseInline(part)[0]) for part in parts]
        old = claim.pieces[-1].text
        texts[-1] += old[len(old.rstrip()) :]
        return texts if terms(self.plain_text(claim, texts)) else None

    def edited(self, edits: Mapping[Piece, str]) -> dict[Node, str]:
        """Each line with the edits made, in reading order."""
        return {
            node: "".join(edits.get(piece, piece.text) for piece in line)
            for node, line in self._lines.items()
        }

    def write(self, lines: Mapping[Node, str]) -> str:
        return _blocks(self._blocks, {n: self._prose.write(line) for n, line in lines.items()})

    def _read(self, inline: Token | None) -> str:
        return self._prose.read((inline and inline.children) or [])

    def _read_paragraph(self, node: Node) -> None:
        text, is_heading = self._read(node.children[0].token), node.type == "heading"
        if is_heading:
            level = int(node.tag[1])
            self._headings = {n: title for n, title in self._headings.items() if n < level}
        pieces = [Piece(part) for part in ([text] if is_heading else sentences(text))]
        block = Block(list(self._headings.values()), self._lead, pieces=pieces)
        self._lines[node.children[0]] = pieces
        for piece in pieces:
            self._add_sentence(piece, block, is_heading)
        if is_heading:
            self._headings[level], self._lead = self.plain(text), ""
        elif pieces and node.parent and node.parent.type != "list_item":  # Items share their lead.
            self._lead = self.plain(pieces[-1].text)

    def _add_sentence(self, piece: Piece, block: Block, is_heading: bool) -> None:
        said, cites = self.plain(piece.text), markers(piece.text)
        if not terms(said):
            for claim in self.claims:
                if claim.block is self.claims[-1].block:
                    claim.inherited += cites
            return
        emphasised = piece.text.startswith("*") and piece.text.rstrip().endswith("*")
        is_label = emphasised and len(terms(said)) <= _LONGEST_LABEL
        leads_in = is_heading or is_label or said.endswith((":", "：", "?", "？"))
        introductory = leads_in and not cites and not measurements(said)
        if not introductory or len(terms(said)) > 1:  # One word asserts nothing.
            self.claims.append(
                Claim(len(self.claims) + 1, [piece], block, introductory=introductory)
            )

    def _read_table(self, table: Node) -> None:
        rows = []
        for row in (row for part in table.children for row in part.children):
            rows.append([Piece(self._read(cell.children[0].token)) for cell in row.children])
            self._lines |= {c.children[0]: [p] for c, p in zip(row.children, rows[-1], strict=True)}
        header, *body = rows
        block = Block(
            list(self._headings.values()), self._lead, [self.plain(p.text) for p in header]
        )
        inherited = [cite for piece in header for cite in markers(piece.text)]
        for cells in body:
            first, *rest = (self.plain(cell.text) for cell in cells)
            number = len(self.claims) + 1
            is_label = bool(rest) and not any(rest) and len(terms(first)) <= _LONGEST_LABEL
            if not is_label or measurements(first) or any(markers(cell.text) for cell in cells):
                self.claims.append(Claim(number, cells, block, [*inherited]))
            elif len(terms(first)) > 1:
                self.claims.append(Claim(number, cells, block, introductory=True))


def measurements(text: str) -> list[Figure]:
    """The figures that have a unit, a scale or a currency. The 5 of "5 risks" is none."""
    return [f for f in figures_in_claim(text) if f.units or f.powers or f.currencies]


def markers(text: str) -> list[Cite]:
    """The citations in a piece's text."""
    return [
        Cite(int(source), int(passage) if passage else None)
        for source, passage in MARKER.findall(text)
        if source != "0"
    ]


def _parse(markdown: str) -> Iterator[Node]:
    """The blocks of a report. Models often fence or indent prose, which must not pass as code."""
    blocks = Node(_PARSER.parse(markdown)).children
    for block in blocks:
        language = block.info.strip().lower() if block.type in ("fence", "code_block") else None
        if language in _PROSE_LANGUAGES and (
            len(blocks) == 1
            or _CITED_SENTENCE.search(block.content)
            or (language in ("markdown", "md") and MARKER.search(block.content))
        ):
            yield from Node(_PARSER.parse(dedent(block.content))).children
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
        if at == 0 or any(cells):
            yield f"| {' | '.join(cells)} |"
        if at == 0:
            styles = (str(cell.attrs.get("style")) for cell in row.children)
            yield f"| {' | '.join(_DELIMITERS.get(style, '---') for style in styles)} |"


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _numbers_are_citations(state: StateCore) -> None:
    """A model that ends with `[1]: https://…` still means `[1]` as a citation, not as a link."""
    defined = state.env.get("references", {})
    for label in [label for label in defined if label.lstrip("^").isdecimal()]:
        del defined[label]


def _keep_extra_cells(state: StateCore) -> None:
    """Markdown drops a row's cells past the header's count. Here they join its last cell."""
    lines = state.src.split("\n")
    cells: list[str] = []
    row: list[Token] = []
    for token in state.tokens:
        if token.type == "tr_open" and token.map:
            line = _CONTAINERS.sub("", lines[token.map[0]]).removeprefix("|")
            cells, row = escapedSplit(line), []
        elif token.type == "inline":
            row.append(token)
        elif token.type == "tr_close":
            extra = filter(None, map(str.strip, cells[len(row) :]))
            row[-1].content = " | ".join([row[-1].content, *extra])


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True  # A `javascript:` link must be seen as a link to be removed as one.


_PARSER = _Parser("commonmark").enable(["table", "strikethrough"])
_PARSER.use(math).disable(["html_block", "text_join"])
_PARSER.core.ruler.after("block", "citations", _numbers_are_citations)
_PARSER.core.ruler.after("block", "extra_cells", _keep_extra_cells)
