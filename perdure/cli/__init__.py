"""The `perdure` command: a thin layer over `Client`.

Modules that declare commands import little more than typer at the top, so that `--help` and shell
completion stay quick. Each command imports what it needs when it runs.
"""

import sys
from typing import Annotated

import typer

from perdure import __version__
from perdure.cli import controlling, documents, drill, reading, replaying, serving, starting, upkeep
from perdure.cli.command import Exit, examples
from perdure.cli.output import say
from perdure.errors import PerdureError

app = typer.Typer(
    help="AI agents that finish. Every run outlives crashes, deploys and rate limits.",
    epilog=examples(
        'perdure research "How are citations checked?" --docs ./docs',
        'perdure run "What is the cheapest book in stock?"',
        "perdure up",
    ),
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for family in (starting, reading, controlling, replaying, serving, drill, upkeep):
    app.add_typer(family.app)
app.add_typer(documents.app, name="documents")


def main() -> None:
    try:
        app(prog_name="perdure")
    except PerdureError as error:
        say(f"Error: {error}", style="red")
        sys.exit(Exit.REFUSED)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"perdure {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass
