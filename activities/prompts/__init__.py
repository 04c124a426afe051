"""The prompts in this folder, and fitting one to the room that it has."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files

from perdure.activities.resources import RunContext
from perdure.messages.transcript import PromptHeader, Transcript


def render(name: str, /, **values: object) -> str:
    """Fill a prompt's placeholders. A missing value is an error."""
    return _template(name).format(**values).strip()


def system_prompt(run: RunContext, name: str, **values: object) -> str:
    """One of our prompts, and then the run's own instructions."""
    ours = render(name, today=run.today.isoformat(), **values)
    return ours + section("Instructions", run.spec.instructions)


def section(title: str, body: str | None) -> str:
    """A titled part of a prompt, or nothing if it is empty."""
    return f"\n\n# {title}\n{body}" if body else ""


def fitted(tokens: int, header: Callable[[int], PromptHeader], longest: int) -> PromptHeader:
    """The fullest `header(characters)`, up to `longest`, that is at most `tokens` long."""
    characters = longest
    while characters and Transcript(header(characters)).prompt.tokens > tokens:
        characters = characters * 4 // 5
    return header(characters)


@cache
def _template(name: str) -> str:
    return (files(__name__) / f"{name}.md").read_text("utf-8")
