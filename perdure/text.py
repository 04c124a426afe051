"""Making text from users, models and pages safe to store, and short enough to show."""

import json
import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

# Only what Markdown would act on is escaped, so that the rest reads well in a terminal.
_MARKUP = re.compile(
    r"""
      [\[`] | <(?=\S) | &(?=\#?\w+;) | \\(?![^\W_])    # Links, images, code, HTML, escapes.
    | (?<!\s)\* | \*(?=\S) | ~(?=~)                    # Emphasis...
    | (?<![^\W_])_ | _(?![^\W_])                       # ...but not snake_case.
    | ^[-+=\#>~:<] | ^\|(?=[ :]*-)                     # What would open a block.
    """,
    re.VERBOSE,
)
_NUMBERED = re.compile(r"^(\d+)([.)](?!\S))")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")


def clean(text: str) -> str:
    """Replace what Postgres refuses: NUL and lone surrogates. Split pairs are joined."""
    if text.isascii():
        return text.replace("\x00", "\ufffd")
    if not _UNSTORABLE.search(text):
        return text
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return joined.replace("\x00", "\ufffd")


def clean_json(value: Any) -> Any:
    """Apply `clean` to every string in a JSON value."""
    match value:
        case str():
            return clean(value)
        case dict():
            return {clean_json(key): clean_json(item) for key, item in value.items()}
        case list():
            return [clean_json(item) for item in value]
    return value


def clip(text: str, limit: int, *, length: int | None = None) -> str:
    """Keep the first `limit` characters of a text of `length`, and say so if there were more."""
    length = length or len(text)
    if length <= limit:
        return text
    return f"{text[:limit]}\n[Clipped: these are the first {limit:,} of {length:,} characters.]"


def preview(text: str, limit: int = 100) -> str:
    """The start of a text on one line."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def preview_arguments(args: dict[str, Any] | None, limit: int) -> str:
    """A tool's arguments on one line. A lone text, or list of texts, needs no name or quotes."""
    match list((args or {}).values()):
        case [str(only)]:
            return preview(only, limit)
        case [list(items)] if all(isinstance(item, str) for item in items):
            return preview("; ".join(items), limit)
    pairs = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in (args or {}).items())
    return preview(" ".join(pairs), limit)


def literal(text: str) -> str:
    """Markdown for one line that shows the text as it is."""
    line = " ".join(part.strip() for part in _CONTROL.sub(" ", text).split("\n")).strip()
    return _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))
