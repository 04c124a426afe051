"""What each depth of research spends."""

from dataclasses import dataclass

from perdure.contracts import Depth


@dataclass(frozen=True)
class Effort:
    fewest_questions: int
    most_questions: int
    turns: int
    """For each sub-question, the one that writes its note included."""
    note_words: int
    reflects: bool
    outlines: bool
    length: str
    """What the writer is told, when it writes the report in one call."""


_FULL = "Be as long as the question needs, and no longer."
EFFORT = {
    Depth.QUICK: Effort(
        1,
        3,
        turns=3,
        note_words=120,
        reflects=False,
        outlines=False,
        length="Stay under 400 words.",
    ),
    Depth.STANDARD: Effort(
        3, 8, turns=6, note_words=250, reflects=True, outlines=False, length=_FULL
    ),
    Depth.DEEP: Effort(5, 8, turns=8, note_words=450, reflects=True, outlines=True, length=_FULL),
}
