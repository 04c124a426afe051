"""Pieces of text with their place on a page. Units are points, from the top left corner."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

_EDGES = attrgetter("left", "top", "right", "bottom")


@dataclass(slots=True, eq=False)
class Piece:
    """A word, or a run of words on one line."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    block: int = -1
    """Which of liteparse's blocks it is in."""
    words: list["Piece"] = field(default_factory=list)
    """Empty for a single word."""
    spaced: bool = False
    """Whether the file has a space before it, however narrow."""

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def overlap(self, other: "Piece") -> float:
        """How much of their width the two share. A gap between them is negative."""
        return min(self.right, other.right) - max(self.left, other.left)


class Rule(NamedTuple):
    """A horizontal or vertical line: where it lies across, and where it starts and ends."""

    at: float
    start: float
    end: float


class Rules(NamedTuple):
    horizontal: list[Rule]
    vertical: list[Rule]


def whole_rules(strokes: Iterable[Rule]) -> list[Rule]:
    """Sorted rules, each joined from the strokes that draw it, which may be one for each cell."""
    rules: list[Rule] = []
    for at, start, end in sorted({(round(at), start, end) for at, start, end in strokes}):
        if rules and rules[-1].at == at and start - rules[-1].end < 2:
            rules[-1] = Rule(at, rules[-1].start, max(end, rules[-1].end))
        else:
            rules.append(Rule(at, start, end))
    return rules


def lines_of(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """Pieces grouped into lines from the top down, each from left to right."""
    lines: list[list[Piece]] = []
    tallest = None
    for piece in sorted(pieces, key=lambda piece: piece.y):
        if tallest and piece.y - tallest.y < 0.45 * max(piece.height, tallest.height):
            lines[-1].append(piece)
            # A drop capital or a large bracket must not gather the lines beside it.
            if tallest.height < piece.height < 2 * tallest.height:
                tallest = piece
        else:
            lines.append([piece])
            tallest = piece
    for line in lines:
        line.sort(key=lambda piece: piece.left)
    return lines


def runs_of(line: list[Piece], gap: float = 0.7) -> list[list[Piece]]:
    """A line, cut at each gap that is wider than a space, or than `gap` times its height."""
    runs: list[list[Piece]] = []
    for piece in line:
        if runs and piece.left - runs[-1][-1].right < gap * piece.height:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return runs


def joined(line: list[Piece]) -> Piece:
    """Pieces of one line as one, with a space wherever a person sees a gap."""
    if len(line) == 1:
        return line[0]
    text = line[0].text
    for before, piece in pairwise(line):
        touching = abs(piece.left - before.right) < 0.1 * max(piece.height, before.height)
        touching |= piece.text[0] in "⁰¹²³⁴⁵⁶⁷⁸⁹⁻" and piece.left - before.right < piece.height / 2
        # Two figures that touch are still two: "10" and "4" must never become "104".
        figures = before.text[-1:].isdecimal() and piece.text[:1].isdecimal()
        text += piece.text if touching and not (figures or piece.spaced) else f" {piece.text}"
    return around(line, text)


def around(pieces: list[Piece], text: str = "") -> Piece:
    """The box that holds some pieces."""
    if len(pieces) == 1:
        return Piece(text, *_EDGES(pieces[0]))
    lefts, tops, rights, bottoms = zip(*map(_EDGES, pieces), strict=True)
    return Piece(text, min(lefts), min(tops), max(rights), max(bottoms))
