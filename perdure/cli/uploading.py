"""Storing the files that a command names."""

from perdure.cli.output import progress_bar, say
from perdure.client import Client
from perdure.contracts import Document
from perdure.errors import Invalid
from perdure.text import preview

_MOST_NAMED = 20


def check_paths(paths: list[str]) -> None:
    """Refuse a missing path, too many files or none, without opening any."""
    if not paths:
        return
    from perdure.documents.folders import find_files

    problems = ["It is empty, or holds only hidden files."]
    if not find_files(paths, problems.append):
        raise Invalid(f"There is no document in {preview(', '.join(paths), 200)}. {problems[-1]}")


async def upload(client: Client, paths: list[str]) -> list[Document]:
    """Files that cannot be read are named, and the rest go on."""
    if not paths:
        return []
    problems: list[str] = []
    with progress_bar() as bar:
        task = bar.add_task("Reading documents", total=None)
        try:
            documents = await client.documents.add_paths(
                paths,
                on_progress=lambda done, total: bar.update(task, completed=done, total=total),
                on_problem=problems.append,
            )
        except Invalid:
            _name(problems[:-1])  # The error names the last.
            raise
    _name(problems)
    say(f"Read {len(documents):,} document{'s' * (len(documents) != 1)}.", style="dim")
    return documents


def _name(problems: list[str]) -> None:
    """A folder of pictures should not bury the one PDF that is broken."""
    other_formats = [problem for problem in problems if problem.startswith("Left out")]
    unnamed = set(other_formats[_MOST_NAMED:])
    for problem in problems:
        if problem not in unnamed:
            say(problem, style="yellow")
    if unnamed:
        say(f"Left out {len(unnamed):,} more files in other formats.", style="yellow")
