"""Cutting prose into sentences, each with the citation markers that belong to it."""

import re
from itertools import pairwise

_END = re.compile(
    r"(?:(?<![.!?…])(?P<spaced>[.!?…؟۔।॥։።]++)|[。！？]++)"
    r"""["'”’“»」』）)*_]*+(?P<markers>(?: ?\[\d+(?:#\d+)?\])*+)"""
    r"""(?(markers)[*_]*+)(?P<space>\s*+)|\n\s*+"""
)
_ABBREVIATION = re.compile(
    r"(?:\b[^\W\d_]|\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Jr|Sr|Inc|Ltd|Co|Corp|Fig|Vol"
    r"|No|Nr|vs|cf|al|ca|approx|pp|bzw|vgl|Mio|Mrd|гг|им|тыс|млн|млрд|см"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec))\Z"
)
_ORDINAL = re.compile(  # German writes "6. Oktober" and "19. Jahrhundert".
    r"(?<=\d)\. (?:Jahrh|Januar\b|Februar\b|März|April \d|Mai\b|Juni|Juli\b|August \d"
    r"|September \d|Oktober|November \d|Dezember)"
)


def sentences(text: str) -> list[str]:
    """The sentences of a text, each with the space after it, so that they join to the text."""
    cuts = [0, *(end.end() for end in _END.finditer(text) if _ends_sentence(text, end)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts) if start < end]


def _ends_sentence(text: str, end: re.Match[str]) -> bool:
    if not end["spaced"]:
        return True
    if not end["space"]:
        return False
    if end["markers"] or "\n" in end["space"]:
        return True
    start = end.start()
    shortened = end["spaced"] == "." and (
        _ABBREVIATION.search(text, max(0, start - 8), start) or _ORDINAL.match(text, start)
    )
    return not shortened and not text[end.end() : end.end() + 1].islower()
