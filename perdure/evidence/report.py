"""Checking a report against the sources that its run read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from perdure.contracts import Citation, SourceText
from perdure.evidence.passages import Passage


class Verdict(BaseModel):
    """The model's answer to one doubt."""

    id: int
    verdict: Literal["confirm", "mend", "drop"]
    quotation: str | None = None
    sentence: str | None = None


@dataclass(frozen=True)
class Doubt:
    id: int
    sentence: str
    passages: list[Passage]


@dataclass(frozen=True)
class Report:
    text: str
    citations: list[Citation]
    summary: str


class Check:
    doubts: list[Doubt]

    def finish(self, verdicts: Iterable[Verdict] = ()) -> Report:
        raise NotImplementedError


def check_report(
    markdown: str, sources: Mapping[int, SourceText], *, shown: Iterable[Passage] = ()
) -> Check:
    raise NotImplementedError
