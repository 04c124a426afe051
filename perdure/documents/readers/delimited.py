"""CSV and its kin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from perdure.documents.readers import tables
from perdure.documents.readers.extracted import Extracted

_SAMPLE_ROWS = 50
_DELIMITERS = "\t;,|"  # On a tie the first wins: a comma is also a decimal mark.
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
# A single name over numbers such as 1,200, whose commas do not separate cells.
_ONE_COLUMN_OF_AMOUNTS = re.compile(
    r"[^\n,;|\d]++(?:\n++[-$€£]*+\d{1,3}(?:,\d{3})*+(?:\.\d++)?)++\s*"
)


def read_delimited(text: str) -> Extracted:
    """Values separated by commas, semicolons, tabs or bars, as a table."""
    csv.field_size_limit(tables.MAX_CHARACTERS)
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], hint[1]
    elif _ONE_COLUMN_OF_AMOUNTS.fullmatch(text):
        delimiter = "\t"
    else:
        # csv.Sniffer is misled by a title above the header, and by decimal commas.
        delimiter = max(_DELIMITERS, key=lambda candidate: _fit(text[:100_000], candidate))
    rows = list(_rows(text, delimiter))
    # One quotation mark that never closes makes a single cell of all the rest.
    unclosed = rows and text.count('"') % 2 and any("\n" in cell.strip() for cell in rows[-1])
    if unclosed:
        rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, quoting=csv.QUOTE_NONE))
    warning = "A quotation mark is never closed, so a value with a separator in it may be split."
    return Extracted("", tables.render_sheet(rows), (), (warning,) if unclosed else ())


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _fit(sample: str, delimiter: str) -> int:
    """How many rows this delimiter cuts into the same number of cells, two or more."""
    widths = Counter(len(row) for row in islice(_rows(sample, delimiter), _SAMPLE_ROWS))
    return max((count for width, count in widths.items() if width > 1), default=0)
