"""Search the documents that a run was given."""

from dataclasses import replace

from perdure.documents.passages import labelled
from perdure.errors import RetryTool, ToolError, Unavailable
from perdure.store.documents import Documents
from perdure.text import preview
from perdure.tools.context import ToolContext
from perdure.tools.registry import register_tool

# What an evidence digest has room for, beside its first line and its sources.
CHARS = 3_600


# Repeatable because it only reads, and a source or a passage recorded twice is kept once.
# The timeout allows for the first search after an upgrade, which may have to index again.
@register_tool(repeatable=True, timeout=300)
async def search_documents(query: str, ctx: ToolContext) -> str:
    """Search the user's documents by keywords, in the documents' language."""
    ids = ctx.request.documents
    if not ids:
        raise ToolError("This run has no documents. Use another tool, or answer without them.")
    documents = Documents(ctx.database)
    try:
        hits = await documents.search(ids, query, CHARS, question=ctx.question)
    except Unavailable as outage:
        raise RetryTool(str(outage)) from None

    # One at a time, so that the best document gets the lowest number.
    places = dict.fromkeys(hit.source for hit in hits)
    numbers = {place: await ctx.sources.add_document(ids[place]) for place in places}
    passages = [replace(hit, source=n) for hit in hits if (n := numbers[hit.source])]
    if not passages:
        if len(await documents.missing(ids)) == len(set(ids)):
            raise ToolError("This run's documents have been deleted. Answer without them.")
        return f"Nothing in the documents matches {preview(query)!r}. Try other words."
    await ctx.sources.show(passages)
    sources = await ctx.sources.all()
    return labelled(passages, {n: source.title for n, source in sources.items()})
