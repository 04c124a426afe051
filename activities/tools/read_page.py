"""Read one page into the run's sources, and show the model a part of it or its best passages."""

from yarl import URL

from perdure.activities.tools.web.excerpts import matches, part_of
from perdure.activities.tools.web.pages import open_page, show
from perdure.activities.tools.web.policy import Policy
from perdure.contracts import Kind
from perdure.errors import ToolError
from perdure.offload import offload
from perdure.text import preview
from perdure.tools.context import ToolContext
from perdure.tools.registry import register_tool, time_limit
from perdure.urls import web_url

_CHARACTERS = {Kind.RESEARCH: 3_000, Kind.AGENT: 8_000}
_LINKS = 15
_LONGEST_LINK = 200


# Repeatable because it only reads, and a second call finds the stored page.
@register_tool(repeatable=True)
async def read_page(url: str, ctx: ToolContext, query: str | None = None, part: int = 1) -> str:
    """Read a page or PDF whose URL you were given: by part, or the passages that fit a query."""
    policy = Policy.of(ctx.request, ctx.settings)
    address = await _permitted(url, ctx, policy)
    source, links = await open_page(ctx.sources, address, policy, timeout=time_limit(ctx) * 2 / 3)

    chars = _CHARACTERS[ctx.request.kind]
    # A branch of research has too few turns to leaf through a page.
    query = query or (ctx.question if part == 1 else None)
    passages, notes = [], []
    if query and len(source.text) > chars:
        passages = await offload(matches, query, {source.n: source.text}, chars)
        notes.append(
            f"[Excerpts of {len(source.text):,} characters. Another query finds others.]"
            if passages
            else f"[Nothing in this page matches {preview(query)!r}.]"
        )
    if not passages:
        passages, parts = await offload(part_of, source.text, source.n, part, chars)
        if not passages:
            raise ToolError(f"{source.url} has no part {part}. Choose 1 to {parts}.")
        if parts > 1:
            notes.append(f"[Part {part} of {parts}. Give another part, or a query.]")

    links = [link for link in links if len(link) <= _LONGEST_LINK][:_LINKS]
    if links and ctx.request.kind is Kind.AGENT:
        notes.append("\n".join(["Links:", *links]))
    return "\n\n".join([await show(ctx.sources, passages, {source.n: source}), *notes])


async def _permitted(text: str, ctx: ToolContext, policy: Policy) -> URL:
    url = web_url(text if "://" in text else f"https://{text.strip()}")
    if url is None:
        raise ToolError(f"{preview(text)!r} is no http or https URL. Give a page's full address.")
    policy.check(url)
    # Otherwise a page could talk the model into sending data out, in a URL of its own making.
    given = await ctx.sources.as_given(text) or await ctx.sources.as_given(str(url))
    if not given or not (url := web_url(given if "://" in given else f"{url.scheme}://{given}")):
        raise ToolError(
            f"Refused: {preview(text, 200)} did not come from the user, a search result or a page "
            "that you read. Copy a URL exactly, or use web_search."
        )
    return url
