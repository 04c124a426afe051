"""Reading what a model wrote: JSON in prose, and answers that must fit a caller's schema."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import TypeAdapter

from perdure.contracts import Json
from perdure.errors import ToolError
from perdure.messages.conversation import ToolSpec
from perdure.tools.registry import Arguments, Tool
from perdure.tools.schemas import mistakes

_STORABLE: TypeAdapter[Any] = TypeAdapter(Json, config={"allow_inf_nan": False})
_DEFINITIONS = ("$defs", "definitions")


def parse_json(text: str) -> Any:
    """A JSON text as a value that is safe to store, or ValueError."""
    try:
        return _STORABLE.validate_python(json.loads(text, strict=False))
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def json_in(text: str) -> Iterator[Any]:
    """The text as JSON, or else each array or object that stands in it, fenced or not."""
    with suppress(ValueError):
        yield parse_json(text)
        return
    end = 0
    for opening in islice(re.finditer(r"[\[{]", text), 100):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                _, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
                yield parse_json(text[opening.start() : end])


def conform(answer: str, schema: dict[str, Any]) -> Any:
    """The value that an answer gives for `output_schema`, or a `ToolError` to mend it by."""
    problems = []
    for value in (*json_in(answer), answer):
        if not (problem := mistakes(schema, value)):
            return value
        problems.append(problem)
    raise ToolError(
        f"The answer does not fit the schema: {problems[0]}. Call task_complete with one that does."
    )


def typed_task_complete(plain: Tool, schema: dict[str, Any]) -> Tool:
    """`task_complete` as a run with an `output_schema` offers it. `conform` checks its result."""
    parameters = {
        "type": "object",
        "properties": {"answer": {k: v for k, v in schema.items() if k not in _DEFINITIONS}},
        "required": ["answer"],
        **{k: v for k, v in schema.items() if k in _DEFINITIONS},  # References start at the root.
    }

    def validate(args: Arguments) -> Arguments:
        return args if "answer" in args else {"answer": args}

    return replace(
        plain,
        spec=ToolSpec(plain.name, plain.spec.description, parameters),
        validate=validate,
        bind=lambda args, _: lambda: args["answer"],
    )
