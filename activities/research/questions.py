"""`plan` and `reflect`. They are tools like any other, so a person can approve or edit a plan."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from perdure.text import preview
from perdure.tools.output import json_in
from perdure.tools.registry import register_tool
from perdure.tools.signatures import make_tool

MOST_QUESTIONS = 5
LONGEST_QUESTION = 1_000
_MOST_EDITED = 10  # A person may add to the model's five.

Question = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_QUESTION)
]


@register_tool(terminal=True, repeatable=True)
async def plan(
    questions: Annotated[list[Question], Field(min_length=1, max_length=_MOST_EDITED)],
) -> str:
    """Give the sub-questions to research."""
    return "\n".join(questions)


@register_tool(terminal=True, repeatable=True)
async def reflect(gaps: Annotated[list[Question], Field(max_length=_MOST_EDITED)]) -> str:
    """Give the questions still to research, or an empty list."""
    return "\n".join(gaps) or "No gaps."


PLAN, REFLECT = make_tool(plan, "built-in"), make_tool(reflect, "built-in")


def questions_in(text: str) -> list[str] | None:
    """The first five questions in a call's arguments or in prose, however a model wrapped them."""
    for value in json_in(text):
        if (questions := _questions(value)) is not None:
            tidy = (preview(question, LONGEST_QUESTION) for question in questions)
            return list(dict.fromkeys(filter(None, tidy)))[:MOST_QUESTIONS]
    return None


def _questions(value: Any) -> list[str] | None:
    match value:
        case {"questions": inner} | {"gaps": inner} | {"question": inner} | {"arguments": inner}:
            return _questions(inner)
        case str() if value.lstrip().startswith("["):
            return questions_in(value)
        case str():
            return [value]  # One question, never one for each of its characters.
        case list() if all(isinstance(item, str | dict) for item in value):
            return [question for item in value for question in _questions(item) or ()]
    return None
