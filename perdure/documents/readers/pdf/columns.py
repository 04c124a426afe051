"""Columns of prose. liteparse reads straight across them when their gutter is narrow."""

from bisect import bisect
from collections import Counter, defaultdict

from perdure.documents.readers.pdf.geometry import Piece, joined, lines_of, runs_of

_PROSE = 20  # Characters on a line.
_LEAST_LINES = 3


def columns_of(pieces: list[Piece]) -> list[list[Piece]]:
    """The pieces in reading order: what spans the page, then each column below it, and so on."""
    runs = [run for line in lines_of(pieces) for run in runs_of(line)]
    boxes = [joined(run) for run in runs]
    if not (gutters := _gutters([box for box in boxes if len(box.text) >= _PROSE])):
        return [pieces]
    spans = [
        any(box.left < gutter - 2 and gutter + 2 < box.right for gutter in gutters) for box in boxes
    ]
    cuts = sorted(box.y for box, spanning in zip(boxes, spans, strict=True) if spanning)
    parts: defaultdict[tuple[int, int], list[Piece]] = defaultdict(list)
    for run, box, spanning in zip(runs, boxes, spans, strict=True):
        band = bisect(cuts, box.y + box.height / 3)
        parts[band, -1 if spanning else bisect(gutters, box.x)] += run
    ordered: list[list[Piece]] = []
    spanned = False
    for (_, column), part in sorted(parts.items(), key=lambda item: item[0]):
        if spanned and column < 0:
            ordered[-1] += part
        else:
            ordered.append(part)
        spanned = column < 0
    return ordered


def _gutters(prose: list[Piece]) -> list[float]:
    """Where many lines begin, with as many lines of prose beside them to the left."""
    gutters: list[float] = []
    for edge, count in sorted(Counter(round(line.left) for line in prose).items()):
        if count < _LEAST_LINES or (gutters and edge - gutters[-1] < 80):
            continue
        column = [line for line in prose if round(line.left) == edge]
        left = [line for line in prose if line.right < edge]
        beside = [a for a in left if any(abs(a.y - b.y) < a.height for b in column)]
        # The lines of a column go on each other's sentences. Labels beside their values do not.
        if len(beside) >= _LEAST_LINES and 4 * sum(not a.text[0].isupper() for a in beside) >= len(
            beside
        ):
            gutters.append(edge - 3)
    return gutters
