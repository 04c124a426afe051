"""The `perdure` command: a thin layer over `Client`.

Modules that declare commands import little more than typer at the top, so that `--help` and shell
completion stay quick. Each command imports what it needs when it runs.
"""

from typing import Annotated

import typer

from perdure.cli import serving, starting

app = typer.Typer(
    help="AI agents that finish. Every run outlives crashes, deploys and rate limits.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for family in (starting, serving):
    app.add_typer(family.app)


def main() -> None:
    app(prog_name="perdure")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"perdure {version('perdure')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass
