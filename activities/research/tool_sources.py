"""Making what tools return citable: a report can cite only passages of stored sources."""

import asyncio
import re

from perdure.citations.evidence import COMPUTATION, cite_of
from perdure.documents.passages import Passage, labelled, split
from perdure.documents.ranking import fit, rank
from perdure.store.notes import sql
from perdure.text import clip, preview_arguments
from perdure.tools.context import ToolContext
from perdure.tools.registry import Arguments

_CHARACTERS = 6_000


async def store_as_source(context: ToolContext, tool: str, args: Arguments, result: str) -> str:
    """Store a result, and return the passages of it that the model is shown."""
    title, key = f"{tool}({preview_arguments(args, 100)})", f"step {context.sources.step}"
    if tool == COMPUTATION:
        # One passage with the code, since output alone would bear out whatever was printed.
        output, code = clip(result, _CHARACTERS), clip(str(args.get("code")), _CHARACTERS)
        source = await context.sources.add(key, title, f"{output}\n\nPrinted by this code:\n{code}")
        await context.sources.show([passage := Passage(source.n, 0, source.text)])
        return f"{cite_of(passage)} {output}"
    source = await context.sources.add(key, title, result)
    passages = await asyncio.to_thread(split, source.text, source.n)
    ranked = await asyncio.to_thread(rank, context.question or "", passages)
    await context.sources.show(shown := fit([*ranked, *passages], _CHARACTERS))
    return labelled(shown, {source.n: title})


async def label_passages(context: ToolContext, result: str) -> str:
    """Put before each passage in a tool's result the label by which a note cites it."""
    sources = context.sources
    places: dict[int, Passage] = {}
    for row in await context.database.rows(sql.passages, run=sources.run, step=sources.step):
        passage = Passage(**row)
        # A short one, such as a page's number, may also stand inside a title or another passage.
        alone = re.compile(rf"(?:^|(?<=\) )){re.escape(passage.text)}$", re.MULTILINE)
        if found := alone.search(result, max(0, result.find(f"[{passage.source}] "))):
            places.setdefault(found.start(), passage)
    for at in sorted(places, reverse=True):
        result = f"{result[:at]}{cite_of(places[at])} {result[at:]}"
    return result
