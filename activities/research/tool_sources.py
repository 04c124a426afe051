"""A report can cite only stored sources, so the result of a caller's own tool becomes one."""

import asyncio

from perdure.documents.passages import labelled, split
from perdure.documents.ranking import fit, rank
from perdure.text import preview_arguments
from perdure.tools.context import ToolContext
from perdure.tools.registry import Arguments

_CHARACTERS = 6_000


async def store_as_source(context: ToolContext, tool: str, args: Arguments, result: str) -> str:
    """Store a result, and return the passages of it that the model is shown."""
    title = f"{tool}({preview_arguments(args, 100)})"
    source = await context.sources.add(f"step {context.sources.step}", title, result)
    passages = await asyncio.to_thread(split, source.text, source.n)
    ranked = await asyncio.to_thread(rank, context.question or "", passages)
    await context.sources.show(shown := fit([*ranked, *passages], _CHARACTERS))
    return labelled(shown, {source.n: title})
