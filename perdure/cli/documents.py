"""Commands for stored documents."""

from typing import Annotated

import typer

from perdure.cli import flags
from perdure.cli.command import command, examples
from perdure.cli.flags import option
from perdure.cli.output import emit_json, say

app = typer.Typer(
    help="Store, list and remove documents.",
    epilog=examples("perdure documents list"),
    no_args_is_help=True,
)


@command(app, "perdure documents list --json", name="list")
async def list_documents(
    limit: Annotated[int, typer.Option(metavar="N", max=10_000, help="How many.")] = 100,
    cursor: Annotated[str | None, option("TEXT", "Go on from an earlier page.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List documents by name."""
    from perdure.cli import views
    from perdure.cli.session import reader

    async with reader() as client:
        page = await client.documents.list(limit, cursor)
    if as_json:
        emit_json(page)
    else:
        views.documents(page.documents, page.next)


@command(app, "perdure documents add handbook.pdf ./notes")
async def add(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Files and folders.")],
    as_json: flags.AsJson = False,
) -> None:
    """Store files and print their ids, for --documents."""
    from perdure.cli import views
    from perdure.cli.session import reader
    from perdure.cli.uploading import check_paths, upload

    check_paths(paths)
    async with reader() as client:
        documents = await upload(client, paths)
    if as_json:
        emit_json({"documents": documents})
    else:
        views.documents(documents)


@command(app, "perdure documents delete 3f9a0c1e7b2d4a6f8e5c9b01")
async def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="The documents' ids.")],
) -> None:
    """Remove documents. A run keeps its copy of what it read."""
    from perdure.cli.session import reader

    async with reader() as client:
        for document_id in ids:
            await client.documents.delete(document_id)
            say(f"Deleted document {document_id}.")
