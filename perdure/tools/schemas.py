"""JSON Schemas from callers, tool files and MCP servers: checking them, and values against them."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from perdure.errors import Invalid
from perdure.text import preview

if TYPE_CHECKING:
    from referencing._core import Resolver

# Without an explicit registry, jsonschema would download whatever a `$ref` names.
_NOTHING_REMOTE: Registry[Any] = Registry()
_MOST_MISTAKES = 10
_LONGEST_MATCH = 0.25  # Seconds. A pattern can backtrack for years, and the event loop with it.


def check_schema(schema: dict[str, Any]) -> None:
    """Raise `Invalid` unless this is a JSON Schema that stands on its own."""
    if not isinstance(schema.get("$schema", ""), str):
        raise Invalid("The JSON Schema is wrong at $schema: it must be a URI. Remove it.")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise Invalid(f"The JSON Schema is wrong at {_describe(error)}.") from None
    root = Resource.from_contents(schema, DRAFT202012)
    _check_references(root, _NOTHING_REMOTE.resolver_with_root(root))


def mistakes(schema: dict[str, Any], value: Any) -> str | None:
    """What is wrong with a value, in one line, or None. The schema has passed `check_schema`."""
    dialect = _with_timed_patterns(validator_for(schema, Draft202012Validator))
    # A `$ref` back to a root that names its dialect would bring the plain validator back.
    root = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
    validator = dialect(root, registry=_NOTHING_REMOTE)
    try:
        errors = list(islice(validator.iter_errors(value), _MOST_MISTAKES))
    except Exception as error:  # Such as `$ref`s that go round in a circle, or a slow pattern.
        return f"$: the schema cannot be applied to this value ({type(error).__name__})"
    return "; ".join(_describe(best_match([error])) for error in errors) or None


@cache
def _with_timed_patterns(dialect: Any) -> Any:
    return extend(dialect, {"pattern": _match})  # type: ignore[no-untyped-call]


def _match(_validator: Validator, pattern: str, value: Any, _: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_LONGEST_MATCH):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _check_references(resource: Resource[Any], resolver: "Resolver[Any]") -> None:
    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in filter(None, (keywords.get("$ref"), keywords.get("$dynamicRef"))):
        try:
            target = resolver.lookup(str(reference)).contents
        except (Unresolvable, ValueError, TypeError):
            target = None
        if not isinstance(target, dict | bool):
            raise Invalid(
                f"The JSON Schema refers to {reference!r:.200}, which is not a schema inside it. "
                "Nothing is fetched: put the definition under $defs."
            )
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _describe(error: ValidationError | SchemaError) -> str:
    # The message starts with the whole value, and a long one would crowd out the rule.
    value = repr(error.instance)
    message = error.message.replace(value, preview(value, 80), 1)
    return f"{preview(error.json_path)}: {preview(message, 400)}"
