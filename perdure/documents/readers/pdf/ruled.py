"""Tables whose every cell has its borders drawn, which show merged cells too."""

from bisect import bisect
from collections import defaultdict
from itertools import pairwise

from perdure.documents.readers.pdf.geometry import Piece, Rule, Rules, around, lines_of, runs_of
from perdure.documents.readers.pdf.prose import reading_order, unwrap
from perdure.documents.readers.pdf.regions import is_affix, is_figure

_DOUBLE = 4  # Points. Rules this close together are one border.
_MOST_CELLS = 3_000


def ruled_grid(words: list[Piece], rules: Rules) -> list[list[str]] | None:
    """The rows of a table, or None if its rules do not part all of its cells."""
    box = around(words)
    rows = [
        r
        for r in rules.horizontal
        if box.top < r.at < box.bottom and r.start < box.right and r.end > box.left
    ]
    columns = [
        r
        for r in rules.vertical
        if box.left < r.at < box.right and r.start < box.bottom and r.end > box.top
    ]
    if not columns or any(_unparted(line, columns) for line in lines_of(words)):
        return None
    # An underline or a strike starts and ends inside a cell. A border runs from one to the next.
    sides = [rule.at for rule in columns]
    rows = [
        rule
        for rule in rows
        if any(rule.start + _DOUBLE < side < rule.end - _DOUBLE for side in sides)
        or all(
            not box.left < x < box.right or any(abs(x - side) < 2 for side in sides)
            for x in rule[1:]
        )
    ]
    ys, xs = _middles(rows, box.top, box.bottom), _middles(columns, box.left, box.right)
    if not rows or len(xs) * len(ys) > _MOST_CELLS:
        return None

    def cell_at(x: float, y: float) -> tuple[int, ...]:
        return (*_reach(xs, columns, x, y), *_reach(ys, rows, y, x))

    cells = defaultdict(list)
    for word in words:
        cells[cell_at(word.x, word.y)].append(word)
    texts = {}
    for place, inside in cells.items():
        parts = [reading_order(line) for line in lines_of(inside)]
        if sum(map(is_figure, parts)) > 1 or any(map(is_affix, parts)):
            return None
        texts[place] = unwrap(parts)
    places = [[cell_at(x, y) for x in xs] for y in ys]
    if not texts.keys() <= {place for row in places for place in row}:
        return None
    return [[texts.get(place, "") for place in row] for row in places]


def _unparted(line: list[Piece], vertical: list[Rule]) -> bool:
    """Whether a line has a gap as wide as between columns, with no border in it."""
    middle = line[0].y
    borders = [at for at, start, end in vertical if start < middle < end]
    runs = runs_of([word for word in line if not is_affix(word.text)], 1.5)
    return any(
        bisect(borders, left[-1].x) == bisect(borders, right[0].x) for left, right in pairwise(runs)
    )


def _middles(rules: list[Rule], first: float, last: float) -> list[float]:
    """The middle of each row, or of each column."""
    edges = [first, *(rule.at for rule in rules), last]
    return [(a + b) / 2 for a, b in pairwise(edges) if b - a > _DOUBLE]


def _reach(middles: list[float], rules: list[Rule], across: float, along: float) -> tuple[int, int]:
    """The first and last row, or column, of the cell that holds a point."""
    borders = [rule.at for rule in rules if rule.start <= along <= rule.end]
    before = max((at for at in borders if at < across), default=float("-inf"))
    after = min((at for at in borders if at >= across), default=float("inf"))
    return sum(middle < before for middle in middles), sum(middle < after for middle in middles)
