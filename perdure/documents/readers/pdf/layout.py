"""One page as Markdown: liteparse's blocks in reading order, with tables built from geometry."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from liteparse.types import FormField, LayoutBlock, ParsedPage, TextItem

from perdure.documents.readers.pdf import grids
from perdure.documents.readers.pdf.columns import columns_of
from perdure.documents.readers.pdf.geometry import (
    Piece,
    Rule,
    Rules,
    around,
    joined,
    lines_of,
    runs_of,
    whole_rules,
)
from perdure.documents.readers.pdf.marks import Glyphs, mark_scripts, mark_struck
from perdure.documents.readers.pdf.prose import RIGHT_TO_LEFT, paragraphs, reading_order
from perdure.documents.readers.pdf.regions import figure_tables, is_figure
from perdure.documents.readers.typography import SYMBOL_FONTS, symbols

_BULLET = re.compile(r"^[•●▪■◦·]\s*", re.MULTILINE)
_PRIVATE = re.compile(r"[\uf020-\uf0ff]")
_LEADER = re.compile(r"(?:\. ?){5}")
_BESIDE_LEADERS = re.compile(r"[^.]+(?:\.[^.]+)*(?:\.$)?")
_LONGEST_HEADING = 200
_BLOCK = attrgetter("block")


class Block(NamedTuple):
    text: str
    level: int = 0
    """Of a heading, from 1."""


def blocks_of(page: ParsedPage, glyphs: Glyphs) -> list[Block]:
    found = page.blocks or []
    pieces = _pieces(page.text_items, found)
    upright = [piece for item, piece in pieces if not item.rotation]
    upright += _fields(page.form_fields or [], upright, found)
    rules = _rules(page)
    mark_scripts([p for item, p in pieces if not item.rotation and item.confidence is None], glyphs)
    mark_struck(upright, rules.horizontal)

    tables = _tables(upright, found, rules)
    taken = {piece for table in tables for piece in table}
    columns = columns_of([piece for piece in upright if piece not in taken])
    placed = [
        (around(part), block)
        for column in columns
        for group, kind in _groups(column, found, regroup=len(columns) > 1)
        for part in _apart(group, tables)
        for block in _blocks(part, kind)
    ]
    for table in tables:
        box = around(table)
        # After the last block that stands above it, in its own column.
        above = [at for at, (b, _) in enumerate(placed) if b.y < box.top and b.overlap(box) > 0]
        placed.insert(above[-1] + 1 if above else 0, (box, Block(grids.render(table, rules))))
    return [block for _, block in placed] + _turned(pieces)


def _pieces(items: list[TextItem], blocks: list[LayoutBlock]) -> list[tuple[TextItem, Piece]]:
    owner = {at: number for number, block in enumerate(blocks) for at in block.text_item_indices}
    pieces: list[tuple[TextItem, Piece]] = []
    for at, item in enumerate(items):
        if not (text := _drawn(item.text.strip(), item)):
            continue
        piece = Piece(text, item.x, item.y, item.x + item.width, item.y + item.height)
        piece.block = owner[at] if at in owner else _holder(piece, blocks)
        # liteparse orders the words of right-to-left text only in the item's own text.
        if len(item.words) > 1 and (text.isascii() or not RIGHT_TO_LEFT.search(text)):
            piece.words = [
                Piece(_drawn(w.text, item), w.x, w.y, w.x + w.width, w.y + w.height, spaced=n > 0)
                for n, w in enumerate(item.words)
                if w.text
            ]
        pieces += ((item, part) for part in _without_leaders(piece))
    return pieces


def _without_leaders(piece: Piece) -> list[Piece]:
    """A row of dots that leads the eye from a label to its figure is a gap between columns."""
    if not _LEADER.search(piece.text):
        return [piece]
    words = []
    for word in piece.words or [piece]:
        step = (word.right - word.left) / len(word.text)
        for found in _BESIDE_LEADERS.finditer(word.text):
            left, right = (word.left + at * step for at in found.span())
            words.append(replace(word, text=found[0], left=left, right=right))
    parts = [(around(run, joined(run).text), run) for run in runs_of(words)]
    return [replace(box, block=piece.block, words=run) for box, run in parts]


def _fields(fields: list[FormField], drawn: list[Piece], blocks: list[LayoutBlock]) -> list[Piece]:
    """A form's boxes, ticked or not, and the values that liteparse did not draw on the page."""
    pieces = []
    for field in fields:
        if not (box := field.rect):
            continue
        text = " ".join((field.value or "").split())
        if field.type.startswith(("check", "radio")):
            text = "☒" if field.checked else "☐"
        middle = box.y + box.height / 2
        piece = Piece(text, box.x, middle - 5, box.x + box.width, middle + 5)
        inside = [p for p in drawn if abs(p.y - middle) < box.height / 2 and piece.overlap(p) > 0]
        if text and not any(text.split()[0] in other.text for other in inside):
            label = min(
                drawn, key=lambda p: 10 * abs(p.y - middle) - piece.overlap(p), default=None
            )
            piece.block = label.block if label else len(blocks)
            pieces.append(piece)
    return pieces


def _drawn(text: str, item: TextItem) -> str:
    """A symbol font's private codes as the characters that they draw."""
    if text.isascii():
        return text
    name = (item.font_name or "").lower().replace("wingdings2", "wingdings 2")
    font = max((font for font in SYMBOL_FONTS if font in name), key=len, default=None)
    return _PRIVATE.sub(lambda code: symbols(code[0], font), text) if font else text


def _holder(piece: Piece, blocks: list[LayoutBlock]) -> int:
    for number, block in enumerate(blocks):
        if (box := block.bbox) and block.kind != "figure":  # noqa: SIM102
            if box.x <= piece.x <= box.x + box.width and box.y <= piece.y <= box.y + box.height:
                return number
    return len(blocks)


def _rules(page: ParsedPage) -> Rules:
    lines = page.vector_graphics.lines if page.vector_graphics else []
    drawn = [line for line in lines if (line.stroke_color or line.fill_color) != "ffffffff"]
    return Rules(
        whole_rules(Rule(k.y1, *sorted((k.x1, k.x2))) for k in drawn if abs(k.y1 - k.y2) < 1),
        whole_rules(Rule(k.x1, *sorted((k.y1, k.y2))) for k in drawn if abs(k.x1 - k.x2) < 1),
    )


def _tables(pieces: list[Piece], blocks: list[LayoutBlock], rules: Rules) -> list[list[Piece]]:
    """The pieces of each table. Ours of figures replace liteparse's, unless its are surer."""
    theirs = [
        members
        for number, block in enumerate(blocks)
        if block.kind == "table" and (members := [p for p in pieces if p.block == number])
        if _ruled(members, rules) or not _is_prose(members)
    ]
    # A few lines without a figure may be the header of a table of figures below.
    of_words = [t for t in theirs if _of_words(t) and (len(lines_of(t)) > 5 or figure_tables(t))]
    taken = {piece for table in of_words for piece in table}
    ours = figure_tables([piece for piece in pieces if piece not in taken])
    taken = {piece for table in ours for piece in table}
    tables: list[list[Piece]] = []
    for table in [*ours, *(t for t in theirs if taken.isdisjoint(t) or _ruled(t, rules))]:
        whole = table + _boxed_with(table, pieces, rules)
        met = [other for other in tables if not set(other).isdisjoint(whole)]
        whole = list(dict.fromkeys(chain(*met, whole)))
        tables = [*(other for other in tables if other not in met), whole]
    return tables


def _boxed_with(table: list[Piece], pieces: list[Piece], rules: Rules) -> list[Piece]:
    """What a table's inner borders run on beside. liteparse takes bold rows for headings."""
    box = around(table)
    inner = [
        r
        for r in rules.vertical
        if box.left < r.at < box.right and r.start < box.top + 3 and r.end > box.bottom - 3
    ]
    return [
        piece
        for piece in pieces
        if piece.overlap(box) > 0 and any(rule.start < piece.y < rule.end for rule in inner)
    ]


def _ruled(table: list[Piece], rules: Rules) -> bool:
    box = around(table)
    heights: Counter[float] = Counter()
    for at, start, end in rules.vertical:
        if box.left < at < box.right:
            heights[at] += max(0, round(min(end, box.bottom) - max(start, box.top)))
    return any(height > 0.85 * box.height for height in heights.values())


def _is_prose(table: list[Piece]) -> bool:
    """Whether its first column is long lines that go on each other's sentences."""
    firsts = [line[0].text for line in lines_of(table)]
    return 2 * sum(len(text) > 25 and text[0].islower() for text in firsts) > len(firsts)


def _of_words(table: list[Piece]) -> bool:
    values = (piece.text for line in lines_of(table) for piece in line[1:])
    words = [word for text in values for word in text.split() if any(map(str.isalnum, word))]
    return 4 * sum(map(is_figure, words)) < len(words)


def _groups(
    pieces: list[Piece], blocks: list[LayoutBlock], *, regroup: bool
) -> Iterator[tuple[list[Piece], LayoutBlock | None]]:
    """Pieces by liteparse's blocks. In a column that we found, only its headings are believed."""
    kinds = dict(enumerate(blocks))
    if not regroup:
        for number, group in groupby(sorted(pieces, key=_BLOCK), _BLOCK):
            yield list(group), kinds.get(number)
        return
    headings = {number for number, block in kinds.items() if block.kind == "heading"}
    for number, lines in groupby(
        lines_of(pieces), lambda k: k[0].block if k[0].block in headings else -1
    ):
        yield list(chain(*lines)), kinds.get(number, LayoutBlock("paragraph"))


def _apart(pieces: list[Piece], tables: list[list[Piece]]) -> list[list[Piece]]:
    """What is left of a block, cut wherever a table was taken out of it."""
    box = around(pieces)
    cuts = [table.y for table in map(around, tables) if table.overlap(box) > 0]
    parts = defaultdict(list)
    for piece in pieces:
        parts[sum(cut < piece.y for cut in cuts)].append(piece)
    return [parts[key] for key in sorted(parts)]


def _blocks(pieces: list[Piece], found: LayoutBlock | None) -> Iterator[Block]:
    lines = [around(line, reading_order(line)) for line in lines_of(pieces)]
    if found is None or found.kind not in ("heading", "paragraph", "list_item"):
        yield Block("\n".join(line.text for line in lines))
        return
    for text in paragraphs(lines):
        heading = found.kind == "heading" or (
            found.bold and len(lines) <= 3 and ". " not in f"{text[6:]} "
        )
        if heading and len(text) <= _LONGEST_HEADING and any(map(str.isalpha, text)):
            yield Block(text.replace("\n", " "), found.level or 4)
        else:
            yield Block(_BULLET.sub("* ", text))


def _turned(pieces: list[tuple[TextItem, Piece]]) -> list[Block]:
    """Text that runs up, down or across the page, such as a stamp or a chart's axis."""
    parts = defaultdict(list)
    for item, piece in pieces:
        if item.rotation:
            parts[piece.block].append(piece.text)
    return [Block(" ".join(texts)) for texts in parts.values()]
