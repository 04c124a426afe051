"""List, search and read the documents that a run was given."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from perdure.contracts import Document
from perdure.documents import catalog
from perdure.documents.passages import Passage, labelled, with_warnings
from perdure.documents.terms import terms
from perdure.documents.topics import Profile
from perdure.errors import Invalid, RetryTool, ToolError, Unavailable
from perdure.store.documents import Documents
from perdure.text import preview
from perdure.tools.context import ToolContext
from perdure.tools.registry import register_tool

# What an evidence digest has room for, beside its first line and its sources.
CHARS = 3_600
_LISTED = 100


# All three are repeatable: they only read, and a source or a passage recorded twice is kept once.
# The timeouts allow for the first use after an upgrade, which may have to index again.
@register_tool(repeatable=True, timeout=300)
async def search_documents(query: str, ctx: ToolContext, document: str | None = None) -> str:
    """Search the user's documents by keywords and meaning, in the documents' language.

    Args:
        query: What to find.
        document: Search only the files that have this in their name.
    """
    with _documents(ctx) as store:
        ids = ctx.request.documents
        if document:
            ids = [found.id for found in catalog.find(document, await _listing(store, ctx))]
        indexes = await store.indexes(ids)
        if not indexes:
            raise _deleted()
        hits = await store.search_in(indexes, query, CHARS, question=ctx.question)
    readings = [(index["document_id"], index["text_id"]) for index in indexes]
    shown = await _show(ctx, hits, readings)
    if not shown:
        return f"Nothing in the documents matches {preview(query)!r}. Try other words."
    if Profile.of(query).topic.keys().isdisjoint(terms(shown)):
        return f"{shown}\n\n[None of these has the query's words. They are only the nearest.]"
    return shown


@register_tool(repeatable=True)
async def list_documents(ctx: ToolContext, page: int = 1) -> str:
    """List the user's documents, with their lengths and what could not be read in them."""
    with _documents(ctx) as store:
        documents = await _listing(store, ctx)
    pages = -(-len(documents) // _LISTED)
    if not 1 <= page <= pages:
        raise ToolError(f"The list has no page {page}. Choose 1 to {pages}.")
    lines = [catalog.entry(each) for each in documents[(page - 1) * _LISTED : page * _LISTED]]
    return "\n".join([*lines, f"[Page {page} of {pages}.]"] if pages > 1 else lines)


@register_tool(repeatable=True, timeout=300)
async def read_document(document: str, ctx: ToolContext, page: int = 1) -> str:
    """Read one whole page of a document, by the file's name."""
    with _documents(ctx) as store:
        first, *others = found = catalog.find(document, await _listing(store, ctx))
        if others:
            names = ", ".join(f"{each.name} (id {each.id})" for each in found[:10])
            raise ToolError(
                f"{len(found):,} documents fit {preview(document)!r}. Name one: {names}"
            )
        for index in await store.indexes([first.id]):
            passages, pages = await store.page(index, page)
            shown = await _show(ctx, passages, [(first.id, index["text_id"])])
            empty = " ".join([f"Page {page} of {first.name} has no text.", *first.warnings])
            return f"{shown or empty}\n\n[Page {page} of {pages}.]"
    raise _deleted()


@contextmanager
def _documents(ctx: ToolContext) -> Iterator[Documents]:
    if not ctx.request.documents:
        raise ToolError("This run has no documents. Use another tool, or answer without them.")
    try:
        yield Documents(ctx.database, ctx.settings, ctx.embeddings)
    except Unavailable as outage:
        raise RetryTool(str(outage)) from None
    except Invalid as error:
        raise ToolError(str(error)) from None


async def _listing(store: Documents, ctx: ToolContext) -> list[Document]:
    if documents := await store.get(ctx.request.documents):
        return documents
    raise _deleted()


def _deleted() -> ToolError:
    return ToolError("This run's documents have been deleted. Answer without them.")


async def _show(
    ctx: ToolContext, passages: Sequence[Passage], readings: Sequence[tuple[str, int]]
) -> str:
    """Make sources of the passages' documents, and record and label the passages."""
    # One at a time, so that the best document gets the lowest number.
    places = dict.fromkeys(passage.source for passage in passages)
    numbers = {place: await ctx.sources.add_document(*readings[place]) for place in places}
    cited = [replace(passage, source=n) for passage in passages if (n := numbers[passage.source])]
    await ctx.sources.show(cited)
    sources = await ctx.sources.all()
    # The file's name is what the other tools take.
    names = {n: s.title if s.title == s.url else f"{s.url}: {s.title}" for n, s in sources.items()}
    return with_warnings(labelled(cited, names), [sources[n] for n in numbers.values() if n])
