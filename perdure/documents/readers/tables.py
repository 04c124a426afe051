"""Tables as Markdown grids, in which every value stays in its row and its column."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, pairwise, zip_longest

from perdure.errors import Invalid

Grid = Sequence[Sequence[str]]

MAX_CHARACTERS = 200_000_000
_SAMPLE_ROWS = 50
_VALUE = re.compile(r"(?:[A-Z]{3})?\W*+\d[\d\W]*+(?:[^\W\d]{1,3}\W*+)?")
_NO_VALUE = ("n/a", "na", "null", "none", "-")
_DASHES = re.compile(r"\| --- [-| ]*")  # Below the header of a table within a cell.
_YEAR = re.compile(r"(?:19|20)\d\d")


def render(grid: Grid, header_rows: int | None = None) -> str:
    """A pipe table. Its header is blank unless the first rows are known to name the columns.

    Args:
        grid: The rows. A merged cell's text is in each place that it covers.
        header_rows: How many rows the format says are the header. None if it does not say.
    """
    if header_rows is None:
        grid = [row for row in grid if any(cell.strip() for cell in row)]
        header_rows = _header_rows(grid)
    width = max(map(len, grid), default=0)
    if 3 * width * len(grid) + sum(map(len, chain(*grid))) > MAX_CHARACTERS:
        raise Invalid(f"it has a table of {len(grid):,} rows by {width:,} columns. Split it up.")
    rows = [[*map(_cell, row), *[""] * (width - len(row))] for row in grid]
    used = [at for at in range(width) if any(row[at] for row in rows)]
    if len(used) < width:
        rows = [[row[at] for at in used] for row in rows]
    if len(used) < 2:
        return "\n\n".join(row[0] for row in rows if any(row))
    # Markdown has one header row, so "2025" above "Cost" becomes "2025 Cost".
    header = [
        " ".join(dict.fromkeys(row[at] for row in rows[:header_rows] if row[at]))
        for at in range(len(used))
    ]
    body = filter(any, rows[header_rows:])
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(used), *body])


def render_sheet(grid: Grid) -> str:
    """A spreadsheet. After a blank row, a header or a title begins another table."""
    parts: list[list[Sequence[str]]] = []
    for blank, group in groupby(grid, lambda row: not any(cell.strip() for cell in row)):
        if not blank:
            rows = list(group)
            titled = _filled(rows[0]) == 1
            begins = _has_header(rows[titled : titled + _SAMPLE_ROWS], pairs=True)
            if parts and not (begins and len(parts[-1]) > 1):
                parts[-1] += rows
            else:
                parts.append(rows)
    return "\n\n".join(map(_render_with_notes, parts))


def _render_with_notes(rows: Grid) -> str:
    """A table that may have a title or some notes above it."""
    filled = [_filled(row) for row in rows[:_SAMPLE_ROWS]]
    # A header's corner is often blank.
    full = (at for at, n in enumerate(filled) if n + (not rows[at][0].strip()) > 0.7 * max(filled))
    first = next(full, 0)
    # Only a header shows where notes end: a first row of data may just have empty cells.
    if first and _header_rows(rows[first - 1 : first + _SAMPLE_ROWS]) == 2:
        first -= 1
    if not _header_rows(rows[first : first + _SAMPLE_ROWS]) and max(filled[:first], default=0) > 1:
        first = 0
    notes = [" | ".join(dict.fromkeys(filter(None, map(_cell, row)))) for row in rows[:first]]
    return "\n\n".join([*notes, render(rows[first:])])


def _filled(row: Sequence[str]) -> int:
    """How many cells have text. A merged title, which repeats across them, counts once."""
    texts = [cell for cell in row if cell.strip()]
    return len(texts) if len(set(texts)) > 1 else 1


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _header_rows(grid: Grid) -> int:
    """Two, if merged names such as years stand over a row of labels. Otherwise one or none."""
    if len(grid) > 2 and len(set(grid[0])) > 1 and any(a and a == b for a, b in pairwise(grid[0])):
        # The lower label first, since "2024 In" would pass for a figure with its unit.
        labels = [f"{low} of {top}" for top, low in zip_longest(*grid[:2], fillvalue="")]
        if not any(map(_VALUE.fullmatch, grid[1])) and _has_header([labels, *grid[2:_SAMPLE_ROWS]]):
            return 2
    return int(_has_header(grid))


def _has_header(grid: Grid, *, pairs: bool = False) -> bool:
    """Whether the first row holds only labels, and one of them stands over a column of values."""
    if len(grid) < 2:
        return False
    width = max(
        (at for row in grid[:_SAMPLE_ROWS] for at, cell in enumerate(row, 1) if cell.strip()),
        default=0,
    )
    first, *below = (
        [cell.strip() for cell in [*row, *[""] * width][:width]] for row in grid[:_SAMPLE_ROWS]
    )
    if not all(first[1:]) or len(set(first)) < width:
        return False
    if width == 2 and len(below) < 10 and not pairs:
        return False  # It may be a list of names and values, as a form has.
    columns = [list(filter(None, column)) for column in zip(*below, strict=True)]
    years = sum(bool(_YEAR.fullmatch(label)) for label in first)
    values = sum(bool(_VALUE.fullmatch(label)) or label.lower() in _NO_VALUE for label in first)
    if values and not (values == years > 1):
        return False
    return not first[0] or any(map(_stands_over_values, first, columns))


def _stands_over_values(label: str, column: list[str]) -> bool:
    if not column or all(map(_YEAR.fullmatch, [label, *column])):
        return False
    return sum(bool(_VALUE.fullmatch(cell)) for cell in column) >= 0.8 * len(column)


def one_cell(paragraphs: Iterable[str]) -> str:
    """The paragraphs, list items or inner rows of a cell on one line, yet still apart."""
    lines = (line.strip().removeprefix("* ") for text in paragraphs for line in text.split("\n"))
    parts = [part for line in lines if not _DASHES.fullmatch(line) and (part := line.strip("| "))]
    ended = [part if part[-1] in ".,;:!?" else f"{part};" for part in parts[:-1]]
    return " ".join([*ended, *parts[-1:]])
