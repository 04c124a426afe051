"""What the judge is asked, in batches, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest
from math import ceil
from typing import Any, Literal, get_args

from pydantic import BaseModel, ValidationError, model_validator

from perdure.citations.draft import Block, Claim, Draft
from perdure.citations.evidence import citable
from perdure.documents.passages import Passage
from perdure.messages.conversation import Message, ToolSpec
from perdure.tools.output import json_in

_MOST_CLAIMS = 25
_MOST_CHARACTERS = 48_000
_CHARACTERS_PER_CLAIM = 1_600  # What a claim, its evidence and its verdict take of a small window.

_Verdict = Literal["supported", "corrected", "contradicted", "not_found", "no_claim"]


class _Lenient(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, value: Any) -> Any:
        is_object = isinstance(value, dict)
        return (
            {key: item for key, item in value.items() if item is not None} if is_object else value
        )


class Quote(_Lenient):
    passage: str = ""
    text: str


class Judgement(_Lenient):
    """The judge's word on one claim. `prompts/verify.md` explains the fields to it."""

    id: int
    verdict: _Verdict
    quotes: list[Quote] = []
    formulas: list[str] = []
    own_figures: list[str | float] = []
    correction: str = ""
    wrong_sources: list[int] = []
    reason: str = ""
    search: str = ""


def _strings(*names: str) -> dict[str, Any]:
    return {name: {"type": "string"} for name in names}


def _list_of(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


# Written out, because pydantic's schema is twice as long, and some servers refuse its `$ref`.
_JUDGEMENT = {
    "id": {"type": "integer"},
    "quotes": _list_of(_object(_strings("passage", "text"), "passage", "text")),
    "formulas": _list_of({"type": "string"}),
    "own_figures": _list_of({"type": "string"}),
    "verdict": {"type": "string", "enum": get_args(_Verdict)},
    **_strings("correction", "reason", "search"),
    "wrong_sources": _list_of({"type": "integer"}),
}
GIVE_VERDICTS = ToolSpec(
    "give_verdicts",
    "Judge the claims.",
    _object({"verdicts": _list_of(_object(_JUDGEMENT, "id", "verdict"))}, "verdicts"),
)


@dataclass(frozen=True)
class OpenClaim:
    """A claim for the judge."""

    claim: Claim
    passages: list[Passage]
    """The likeliest first."""
    objection: str | None = None
    """Why its last verdict did not stand."""


class Batch(BaseModel):
    """One call's work. It is stored, so that the call needs neither the draft nor the sources."""

    ids: list[int]
    claims: str
    passages: list[Passage]
    """Every claim's likeliest, then every claim's second."""
    titles: dict[int, str]

    @property
    def characters(self) -> int:
        return sum(len(passage.in_context) for passage in self.passages)

    def prompt(self, characters: int) -> str:
        """The claims, and as many passages as fit in `characters`."""
        shown = []
        for passage in self.passages:
            if len(passage.in_context) <= characters:
                shown.append(passage)
                characters -= len(passage.in_context)
        return f"# Passages\n{citable(shown, self.titles)}\n\n# Claims\n{self.claims}"

    def judgements(self, said: Message) -> list[Judgement]:
        """Every verdict on its claims that can be read, in a call or in prose."""
        judgements = []
        for text in [call.arguments for call in said.calls] or [said.text]:
            for item in chain.from_iterable(map(_items, json_in(text))):
                with suppress(ValidationError):
                    judgements.append(Judgement.model_validate(item))
        return [judgement for judgement in judgements if judgement.id in self.ids]


def batches(
    draft: Draft, open_claims: Sequence[OpenClaim], titles: Mapping[int, str], characters: int
) -> list[Batch]:
    """Neighbouring claims go together, since they share their passages."""
    room = min(characters, _MOST_CHARACTERS)
    most = max(1, min(_MOST_CLAIMS, characters // _CHARACTERS_PER_CLAIM))
    most = ceil(len(open_claims) / max(1, ceil(len(open_claims) / most)))  # 26 are 13 and 13.
    groups: list[list[OpenClaim]] = []
    for item in open_claims:
        grown = [*groups[-1], item] if groups else []
        if 0 < len(grown) <= most and sum(len(p.in_context) for p in _passages(grown)) <= room:
            groups[-1] = grown
        else:
            groups.append([item])
    return [
        Batch(
            ids=[item.claim.id for item in group],
            claims=_in_context(draft, group),
            passages=(passages := _passages(group)),
            titles={passage.source: titles[passage.source] for passage in passages},
        )
        for group in groups
    ]


def _passages(open_claims: Iterable[OpenClaim]) -> list[Passage]:
    ranks = zip_longest(*(item.passages for item in open_claims))
    return list(dict.fromkeys(filter(None, chain.from_iterable(ranks))))


def _in_context(draft: Draft, open_claims: Sequence[OpenClaim]) -> str:
    """The claims as they stand in the report, under their headings and column names."""
    lines: list[str] = []
    headings: list[str] = []
    for block, group in groupby(open_claims, key=lambda item: item.claim.block):
        asked = list(group)
        if block.headings != headings:
            lines += ["", f"Section: {' > '.join(headings := block.headings)}"]
        if block.lead and not any(block.lead in draft.plain(line) for line in lines[-12:]):
            lines.append(f"(context) {block.lead}")
        lines += ["", *_block_lines(draft, block, asked)]
    return "\n".join(lines).strip()


def _block_lines(draft: Draft, block: Block, asked: Sequence[OpenClaim]) -> list[str]:
    lines = [f"(columns) | {' | '.join(block.columns)} |"] if block.columns else []
    unread = iter(block.pieces)
    for item in asked:
        claim = item.claim
        for piece in unread:  # The sentences before it say what "it" and "that" are.
            if piece is claim.pieces[0]:
                break
            lines.append(f"(context) {draft.plain(piece.text)}")
        cells = [draft.cited(piece.text) for piece in claim.pieces]
        text = f"| {' | '.join(cells)} |" if claim.is_row else cells[0]
        lines.append(f"Claim {claim.id}: {text} {''.join(map(str, claim.inherited))}".rstrip())
        if item.objection:
            lines.append(f"(second look) {item.objection}")
    return lines


def _items(value: Any) -> list[Any]:
    match value:
        case {"verdicts": inner}:
            return _items(inner)
        case str():  # Some models send a list as a string of JSON.
            return [item for inner in json_in(value) if isinstance(inner, list) for item in inner]
    return value if isinstance(value, list) else [value]
