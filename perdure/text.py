"""Making text from users, models and pages safe to store, and short enough to show."""

import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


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


def clip(text: str, limit: int) -> str:
    """Keep the first `limit` characters, and say so if there were more."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Clipped: these are the first {limit:,} of {len(text):,} characters.]"


def preview(text: str, limit: int = 100) -> str:
    """The start of a text on one line."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
