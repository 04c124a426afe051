"""The prompts in `prompts/`."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files

from perdure.messages.transcript import Brief, Transcript


def prompt(name: str, /, **values: object) -> str:
    """Fill a prompt's placeholders. A missing value is an error."""
    return _template(name).format(**values).strip()


def section(title: str, body: str | None) -> str:
    """A titled part of a prompt, or nothing if it is empty."""
    return f"\n\n# {title}\n{body}" if body else ""


def fitted(tokens: int, brief: Callable[[int], Brief], longest: int) -> Brief:
    """The fullest `brief(characters)`, up to `longest`, that is at most `tokens` long."""
    characters = longest
    while characters and Transcript(brief(characters)).prompt.tokens > tokens:
        characters = characters * 4 // 5
    return brief(characters)


@cache
def _template(name: str) -> str:
    return (files("perdure.activities") / "prompts" / f"{name}.md").read_text("utf-8")
