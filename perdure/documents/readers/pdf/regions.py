"""Finding the tables of figures on a page.

liteparse finds ruled tables and tables of words well. It often takes a table of figures for
paragraphs or for columns of prose, which parts the labels from their figures.
"""

import re
from functools import lru_cache
from itertools import pairwise

from perdure.documents.readers.pdf.geometry import Piece, around, joined, lines_of, runs_of

_SIGN = r"[$€£¥₹]"
_NUMBER = r"[-+−(]{0,2}\.?\d[\d,.']*(?<!\.)\s?[%x)]{0,2}\s?[%)]?"
_NOTE_MARK = r"[\W\u00b2-\u00b9\u2070-\u207e]{0,4}"
_FIGURE = rf"\(?{_SIGN}?\s?(?:{_NUMBER}|[-–—]{{1,2}}\s?%?|(?i:n/?[am])){_NOTE_MARK}"
_FIGURES = re.compile(rf"(?>{_FIGURE}\s*)+")
_YEARS = re.compile(r"(?:(?:19|20)\d\d[^\d,.]*)+")
_AFFIX = re.compile(rf"(?:{_SIGN}|[%()]|\s)+")
_LABEL_LINES = 4  # Between two rows of figures: a subheading, or a long label's first lines.
_HEADER_LINES = 6


@lru_cache(maxsize=4_096)
def is_figure(text: str) -> bool:
    """Whether a text holds only amounts. A year alone is more often a column's name."""
    return len(text) < 200 and bool(_FIGURES.fullmatch(text)) and not _YEARS.fullmatch(text)


def is_affix(text: str) -> bool:
    """Whether a text is a currency or per cent sign, or a bracket, set apart from its figure."""
    return bool(_AFFIX.fullmatch(text))


def figure_tables(pieces: list[Piece]) -> list[list[Piece]]:
    """The pieces of each table of figures, with the lines above it that name its columns."""
    lines = lines_of(pieces)
    rows = {at: row for at, line in enumerate(lines) if len(line) > 1 and (row := _row(line))}
    groups: list[list[int]] = []
    for at in rows:
        if groups and _continues(lines, groups[-1][-1], at, rows):
            groups[-1].append(at)
        else:
            groups.append([at])
    tables, floor = [], 0
    for group in groups:
        box = around([piece for at in group for piece in rows[at][0]])
        figures = [figure for at in group for figure in rows[at][1]]
        first = _first_header_line(lines, group[0], floor, box, around(figures))
        if len(figures) > 1 + (first == group[0]):
            tables.append([p for line in lines[first : group[-1] + 1] for p in _within(line, box)])
            floor = group[-1] + 1
    return tables


_Row = tuple[list[Piece], list[Piece]]


def _row(line: list[Piece]) -> _Row | None:
    """A line's pieces that belong to a row of figures, and those figures."""
    cells = runs_of([piece for piece in line if not is_affix(piece.text)])
    places = [at for at, cell in enumerate(cells) if at and is_figure(joined(cell).text)]
    # A number just before some text is the mark of a list's item in the next column of prose.
    places = [at for at in places if at + 1 in places or not _leads(cells[at], cells[at + 1 :])]
    if not places:
        return None
    own = [piece for cell in cells[places[0] - 1 : places[-1] + 1] for piece in cell]
    # Prose in the page's other column is in a block of its own.
    blocks = {piece.block for piece in own}
    members = [
        piece
        for cell in cells
        for piece in cell
        if piece in own or piece.block in blocks or joined(cell).text.count(" ") < 4
    ]
    return members, [piece for at in places for piece in cells[at]]


def _leads(cell: list[Piece], after: list[list[Piece]]) -> bool:
    if not after or joined(after[0]).text.count(" ") < 4:
        return False
    return after[0][0].left - cell[-1].right < 3 * cell[-1].height


def _continues(lines: list[list[Piece]], last: int, at: int, rows: dict[int, _Row]) -> bool:
    """Whether the row at `at` is of the same table as the one at `last`."""
    box, figures = around(rows[last][0] + rows[at][0]), around(rows[last][1] + rows[at][1])
    between = [inside for line in lines[last + 1 : at] if (inside := _within(line, box))]
    if len(between) > _LABEL_LINES or around(rows[last][0]).overlap(around(rows[at][0])) < 0:
        return False
    stack = [around(line) for line in (rows[last][0], *between, rows[at][0])]
    height = min(line.height for line in stack)
    if any(b.top - a.bottom > 3 * height for a, b in pairwise(stack)):
        return False
    return all(_is_body(line, box, figures) for line in between)


def _is_body(line: list[Piece], box: Piece, figures: Piece) -> bool:
    """A label, or a row with words for values. Prose or a new header ends the table."""
    label, *others = map(joined, runs_of(line))
    if is_figure(label.text) and not others:
        return True
    if label.left > figures.left - 3 * label.height:
        return False
    if not others:
        return label.right < (figures.left + figures.right) / 2
    return not any(re.search(r"(?:19|20)\d\d\b", other.text) for other in others) and (
        label.left < box.left + 4 * label.height and label.right < figures.left
    )


def _first_header_line(
    lines: list[list[Piece]], first: int, floor: int, box: Piece, figures: Piece
) -> int:
    """Climb from a table's first row over its subheadings and then over its column names."""
    start, below, labels, names = first, around(lines[first]), 0, 0
    for at in range(first - 1, floor - 1, -1):
        if not (line := _within(lines[at], box)):
            continue
        cells = [joined(run) for run in runs_of(line)]
        here, last = around(line), cells[-1]
        if below.top - here.bottom > (1.2 if names else 2.5) * here.height:
            break
        over_figures = last.right > figures.left and last.left > box.left + 4 * last.height
        # A title is centred on the page, and a column's name on its figures.
        if over_figures and (len(cells) > 1 or last.left > figures.left - 4 * last.height):
            start, names = at, names + 1
        elif names or here.right > figures.left or labels == _LABEL_LINES:
            break
        else:
            labels += 1
        if names == _HEADER_LINES:
            break
        below = here
    return start


def _within(line: list[Piece], box: Piece) -> list[Piece]:
    return [piece for piece in line if piece.overlap(box) > -1.5 * piece.height]
