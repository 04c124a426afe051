"""Writes the references from the code. In a checkout, run `python -m perdure.cli.reference`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from perdure.cli.app import app
from perdure.settings import Settings

MARK = "Generated from here on by `python -m perdure.cli.reference`."


def regenerated(root: Path) -> dict[Path, str]:
    """Each file as it should be: its own text down to the line with `MARK`, then ours."""
    parts = {
        "docs/cli.md": _commands(typer.main.get_command(app), "perdure"),
        "docs/settings.md": _settings_table(),
        ".env.example": _variables(),
    }
    files = {}
    for name, lines in parts.items():
        before, _, after = (root / name).read_text("utf-8").partition(MARK)
        head = before + MARK + after.partition("\n")[0]
        files[root / name] = "\n".join([head, "", *lines]).rstrip() + "\n"
    return files


def _commands(command: Any, path: str) -> Iterator[str]:
    # A width of its own, so that the page does not depend on the terminal that wrote it.
    context = typer.Context(command, info_name=path, terminal_width=98, **command.context_settings)
    yield f"## {path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, TyperGroup):
        for name, child in command.commands.items():
            yield from _commands(child, f"{path} {name}")


def _settings_table() -> Iterator[str]:
    yield "| Variable | Default | Meaning |\n|---|---|---|"
    for variable, default, meaning in _settings():
        yield f"| `{variable}` | {default and f'`{default}`'} | {meaning} |"


def _variables() -> Iterator[str]:
    for variable, default, meaning in _settings():
        yield f"# {meaning.replace('`', '')}\n#{variable}={default}\n"


def _settings() -> Iterator[tuple[str, str, str]]:
    for name, field in Settings.model_fields.items():
        # A default that is computed, such as a folder, is in its description.
        default = "" if field.default_factory or not field.default else str(field.default)
        yield Settings.variable(name), default, " ".join((field.description or "").split())


if __name__ == "__main__":
    for file, text in regenerated(Path()).items():
        file.write_text(text, "utf-8")
