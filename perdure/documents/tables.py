"""Tables as text in which each row names its columns, so that any row can be found and quoted."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

from perdure.errors import Invalid

MAX_CHARACTERS = 200_000_000
_SAMPLE_ROWS = 50
_DELIMITERS = "\t;,|"  # On a tie the first wins: a comma is also a decimal mark.
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')


def from_csv(text: str) -> str:
    """Render values separated by commas, semicolons, tabs or bars."""
    csv.field_size_limit(MAX_CHARACTERS)
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], hint[1]
    else:
        # csv.Sniffer is misled by a title above the header, and by decimal commas.
        delimiter = max(_DELIMITERS, key=lambda candidate: _fit(text[:100_000], candidate))
    return render(_rows(text, delimiter))


def render(table: Iterable[list[str]]) -> str:
    """One paragraph a row, as in "city: Oslo; people: 700000". Titles above the header stay."""
    rows = (cells for row in table if any(cells := [" ".join(cell.split()) for cell in row]))
    top = list(islice(rows, _SAMPLE_ROWS))
    start = _header(top)
    if start >= len(top) - 1:
        return "\n\n".join(map(_plain, chain(top, rows)))
    labels = [f"{name}: " if name else "" for name in top[start]]
    lines = [_plain(row) for row in top[:start]]
    size = 0
    for row in chain(top[start + 1 :], rows):
        pairs = zip_longest(islice(labels, len(row)), row, fillvalue="")
        lines.append("; ".join([label + cell for label, cell in pairs if cell]))
        if (size := size + len(lines[-1])) > MAX_CHARACTERS:
            raise Invalid(f"its rows make over {MAX_CHARACTERS:,} characters. Split it up.")
    return "\n\n".join(lines)


def _header(rows: list[list[str]]) -> int:
    """Which row is the header: the first that is mostly filled, as a title or a date is not."""
    # A merged title repeats across its cells. A header's corner is often blank.
    filled = [len(set(row) - {""}) + (not row[0]) for row in rows]
    return next((at for at, count in enumerate(filled) if count > max(filled) / 2), 0)


def _plain(row: list[str]) -> str:
    return "; ".join(dict.fromkeys(cell for cell in row if cell))


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _fit(sample: str, delimiter: str) -> int:
    """How many rows this delimiter cuts into the same number of cells, two or more."""
    widths = Counter(len(row) for row in islice(_rows(sample, delimiter), _SAMPLE_ROWS))
    return max((count for width, count in widths.items() if width > 1), default=0)
