"""Arranging the words of one table into rows and columns, by where they stand."""

from bisect import bisect
from collections import Counter
from itertools import groupby, pairwise

from perdure.documents.readers import tables
from perdure.documents.readers.pdf.geometry import Piece, Rule, Rules, around, joined, lines_of
from perdure.documents.readers.pdf.prose import paragraphs, reading_order, unwrap
from perdure.documents.readers.pdf.regions import is_affix, is_figure
from perdure.documents.readers.pdf.ruled import ruled_grid

_Line = list[Piece]


def render(pieces: list[Piece], rules: Rules) -> str:
    """The Markdown of a table."""
    box = around(pieces)
    borders = [rule for rule in rules.vertical if box.left < rule.at < box.right]
    words = [word for piece in pieces for word in piece.words or [piece]]
    if ruled := ruled_grid(words, rules):
        return tables.render(ruled)
    lines = [_cells(line, borders) for line in lines_of(words)]
    body = next((at for at, line in enumerate(lines) if _has_figures(line)), None)
    columns = _columns(lines[body:])
    if body is None and len(below := _columns(lines[1:])) == len(lines[0]):
        # A centred name may not stand over any of its column's words.
        columns = [around(list(pair)) for pair in zip(lines[0], below, strict=True)]
    bulleted = body is None and all(len(line[0].text) == 1 or len(line) == 1 for line in lines)
    if len(columns) < 2 or bulleted:
        return "\n\n".join(paragraphs([around(line, reading_order(line)) for line in lines]))
    bands = _bands(lines, rules.horizontal, box)
    # Several full lines of words above the first figures are rows, not one tall header.
    if body is None or sum(len(line) == len(columns) for line in lines[:body]) > 2:
        return tables.render([_merge(row, columns) for row in bands or _wrapped(lines, columns)])
    # The lines above the first figures name the columns, down to the last that stands over them.
    named = [at for at in range(body) if _column(lines[at][-1], columns)]
    header = named[-1] + 1 if named else 0
    if bands and (borders or _mostly_words(lines[body:])):
        # The header ends with a band, and only the first is sure to be of it.
        header = (
            len(bands[0]) if len(bands[0]) <= header and _mostly_words(lines[body:]) else header
        )
        rows = [rest for band in bands if (rest := [k for k in band if k not in lines[:header]])]
    else:
        rows = _wrapped(lines[header:], columns)
    grid = [_spread(line, columns, rules, top=line is lines[0]) for line in lines[:header]]
    return tables.render(grid + [_merge(row, columns) for row in rows], header)


def _cells(words: _Line, vertical: list[Rule]) -> _Line:
    middle = words[0].y
    borders = [at for at, start, end in vertical if start < middle < end]
    groups = [[words[0]]]
    for before, word in pairwise(words):
        if _same_cell(before, word, groups[-1], borders):
            groups[-1].append(word)
        else:
            groups.append([word])
    cells = []
    for group in groups:
        # A currency sign often stands far from its figure, and says nothing of the column.
        solid = [word for word in group if not is_affix(word.text)] or group
        text = reading_order(group).replace("~~ ~~", " ")
        amount = len(solid) == 1 and is_figure(solid[0].text)
        cells.append(around(solid, text.replace(" ", "") if amount else text))
    return cells


def _same_cell(before: Piece, word: Piece, cell: _Line, borders: list[float]) -> bool:
    if is_affix(before.text) and before.text[-1] not in "%)" and len(cell) == 1:
        return True
    if is_affix(word.text) and word.text[0] in "%)" and is_figure(before.text):
        return word.left - before.right < 2 * word.height
    if bisect(borders, before.right) < bisect(borders, word.left):
        return False
    gap = (word.left - before.right) / max(word.height, before.height)
    if gap > 0.2 and is_affix(word.text) and is_figure(joined(cell).text):
        return False
    return gap < (0.4 if is_figure(before.text) and is_figure(word.text) else 0.7)


def _has_figures(line: _Line) -> bool:
    return any(is_figure(cell.text) for cell in line[1:])


def _mostly_words(lines: list[_Line]) -> bool:
    cells = [cell for line in lines for cell in line[1:]]
    return 2 * sum(is_figure(cell.text) for cell in cells) <= len(cells)


def _columns(lines: list[_Line]) -> list[Piece]:
    """The columns' extents. The fullest lines go first, so that a merged cell joins none."""
    columns: list[Piece] = []
    for line in sorted(lines, key=len, reverse=True):
        for cell in line:
            met = [column for column in columns if column.overlap(cell) > 0]
            if not met and (len(line) > 1 or is_figure(cell.text)):
                columns.append(around([cell]))
            elif len(met) == 1 and sum(met[0].overlap(other) > 0 for other in line) == 1:
                met[0].left = min(met[0].left, cell.left)
                met[0].right = max(met[0].right, cell.right)
    if not columns:
        return []
    columns.sort(key=lambda column: column.left)
    # A short dash may miss its figures. Close neighbours that no line fills together are one.
    filled = [{_column(cell, columns) for cell in line} for line in lines]
    merged, rows_of_last = columns[:1], {at for at, row in enumerate(filled) if 0 in row}
    for number, column in enumerate(columns[1:], 1):
        rows = {at for at, row in enumerate(filled) if number in row}
        if rows.isdisjoint(rows_of_last) and column.overlap(merged[-1]) > -0.5 * column.height:
            merged[-1], rows_of_last = around([merged[-1], column]), rows | rows_of_last
        else:
            merged, rows_of_last = [*merged, column], rows
    return merged


def _column(cell: Piece, columns: list[Piece]) -> int:
    """The first column that a cell stands in, or else the nearest."""
    overlaps = [column.overlap(cell) for column in columns]
    return next((at for at, by in enumerate(overlaps) if by > 0), overlaps.index(max(overlaps)))


def _bands(lines: list[_Line], horizontal: list[Rule], box: Piece) -> list[list[_Line]]:
    """The lines of each row, if rules part all the rows."""
    covered: Counter[float] = Counter()
    for at, start, end in horizontal:
        if box.top < at < box.bottom:
            covered[at] += max(0, round(min(end, box.right) - max(start, box.left)))
    cuts = sorted(at for at, length in covered.items() if length > 0.8 * (box.right - box.left))
    bands = [list(band) for _, band in groupby(lines, lambda line: bisect(cuts, line[0].y))]
    # Rules only under the header, or around groups of rows, leave several rows in one band.
    crowded = any(sum(map(_has_figures, band)) > 1 for band in bands)
    return (
        [row for band in bands for row in _parted(band)] if len(bands) > 2 and not crowded else []
    )


def _parted(band: list[_Line]) -> list[list[_Line]]:
    """A band's rows: the next group's heading may stand, after a gap, below a row of figures."""
    for at, (above, line) in enumerate(pairwise(band), 1):
        apart = line[0].top - above[0].bottom >= 0.6 * line[0].height
        if apart and _has_figures(above) and len(line) == 1 and line[0].left < above[0].right:
            return [band[:at], band[at:]]
    return [band]


def _wrapped(lines: list[_Line], columns: list[Piece]) -> list[list[_Line]]:
    """The lines of each row, where no rules part them: a line that goes on a sentence joins it."""
    rows: list[list[_Line]] = []
    opens_next = False
    for at, line in enumerate(lines):
        close = rows and line[0].top - rows[-1][-1][0].bottom < 0.6 * line[0].height
        second_figures = rows and _has_figures(line) and any(map(_has_figures, rows[-1]))
        unlabelled = _column(line[0], columns) > 0 and not any(is_figure(c.text) for c in line)
        goes_on = line[0].text[0].islower() and rows and (len(line) == 1 or len(rows[-1][-1]) == 1)
        # A cell that is centred on its row begins above the rest of it.
        opens = (
            unlabelled
            and 0 < at < len(lines) - 1
            and (lines[at + 1][0].y - line[0].y < 0.7 * (line[0].y - lines[at - 1][0].y))
        )
        if opens_next or (close and not (second_figures or opens) and (unlabelled or goes_on)):
            rows[-1].append(line)
        else:
            rows.append([line])
        opens_next = opens
    return rows


def _merge(row: list[_Line], columns: list[Piece]) -> list[str]:
    parts: list[list[str]] = [[] for _ in columns]
    for line in row:
        for cell in line:
            parts[_column(cell, columns)].append(cell.text)
    return [unwrap(part) for part in parts]


def _spread(line: _Line, columns: list[Piece], rules: Rules, *, top: bool) -> list[str]:
    """A line of the header, with each name over all the columns that it spans."""
    names = [cell for cell in line if cell.right > columns[1].left or _column(cell, columns)]
    row = _merge([[cell for cell in line if cell not in names]], columns)
    groups = _equal_groups(names, columns) if top else None
    for number, name in enumerate(names):
        span = _underline(name, names, rules.horizontal) or (groups[number] if groups else name)
        under = [
            at
            for at, column in enumerate(columns)
            if at and (span.left < column.x < span.right or column.overlap(name) > 0)
        ]
        for at in under or [_column(name, columns)]:
            row[at] = f"{row[at]} {name.text}"
    return row


def _underline(name: Piece, names: _Line, horizontal: list[Rule]) -> Piece | None:
    """The extent of the rule that is centred under this name alone."""
    for at, start, end in horizontal:
        if name.y < at < name.bottom + 0.6 * name.height and start < name.x < end:
            alone = sum(start < other.x < end for other in names) == 1
            if alone and abs((start + end) / 2 - name.x) < (end - start) / 5:
                return Piece("", start, at, end, at)
    return None


def _equal_groups(names: _Line, columns: list[Piece]) -> list[Piece] | None:
    """The extent of each name's columns, if the names are centred over groups of one size."""
    size, rest = divmod(len(columns) - 1, len(names) or 1)
    if size < 2 or rest or not names:
        return None
    if len(names) == 1:
        # A short name over one column, or over many, is more likely the first line of one name.
        pitch = (columns[-1].x - columns[1].x) / (size - 1)
        between = size < 4 and sum(column.overlap(names[0]) > 0 for column in columns) != 1
        if not between and names[0].right - names[0].left < 1.2 * pitch:
            return None
    groups = [around(columns[at : at + size]) for at in range(1, len(columns), size)]
    pairs = zip(names, groups, strict=True)
    centred = all(abs(name.x - group.x) < (group.right - group.left) / 4 for name, group in pairs)
    return groups if centred else None
