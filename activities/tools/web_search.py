"""Search the web, read the pages found, and show the model only their best passages."""

from perdure.activities.tools.web.engines import search
from perdure.activities.tools.web.excerpts import matches, openings
from perdure.activities.tools.web.pages import Found, heading, open_hits, show
from perdure.activities.tools.web.policy import Policy
from perdure.contracts import Kind
from perdure.offload import offload
from perdure.text import preview
from perdure.tools.context import ToolContext
from perdure.tools.registry import register_tool, time_limit

# Research makes several searches at once, and pays for each in more than one prompt.
_CHARACTERS = {Kind.RESEARCH: 3_000, Kind.AGENT: 5_000}
_RANKED = 300_000  # Of each page, so that one book does not slow a search. read_page ranks it all.
_SLOWEST_PAGE = 10


# Repeatable because a search changes nothing, and a page is stored only once.
@register_tool(repeatable=True)
async def web_search(query: str, ctx: ToolContext) -> str:
    """Search the web and get the best passages of the top pages."""
    policy = Policy.of(ctx.request, ctx.settings)
    limit = time_limit(ctx)
    hits = await search(query, policy, ctx.settings, timeout=limit / 2)
    if not hits:
        where = " in the domains of this run" if policy.include or policy.exclude else ""
        return f"No results for {preview(query)!r}{where}. Try other words."
    found = await open_hits(ctx.sources, hits, policy, timeout=min(limit / 3, _SLOWEST_PAGE))

    pages = {source.n: source for source, _ in found}
    texts = {n: source.text[:_RANKED] for n, source in pages.items()}
    wanted = f"{query}\n{ctx.question or ''}"
    chars = _CHARACTERS[ctx.request.kind]
    passages = await offload(matches, wanted, texts, chars) or openings(texts, chars)
    quoted = {passage.source for passage in passages}
    others = "\n".join(_line(result) for result in found if result.source.n not in quoted)
    evidence = await show(ctx.sources, passages, pages)
    return f"{evidence}\n\nAlso found:\n{others}".lstrip() if others else evidence


def _line(found: Found) -> str:
    source = found.source
    line = heading(f"[{source.n}] {preview(source.title, 80)}", source)
    return line if found.whole else f"{line} Not readable. {preview(source.text, 200)}".rstrip()
