"""The search engines: Tavily when there is a key, DuckDuckGo otherwise. Both give `Hit`s."""

import asyncio
from dataclasses import dataclass
from typing import Any
from urllib.request import getproxies

import aiohttp
from pydantic import BaseModel
from yarl import URL

from perdure.activities.web.fetch import failure
from perdure.activities.web.policy import Policy, web_url
from perdure.errors import RetryTool, ToolError
from perdure.evidence.readers import tidy
from perdure.settings import Settings
from perdure.text import preview

RESULTS = 5
MAX_QUERY = 400  # Tavily refuses more.
_TAVILY = "https://api.tavily.com"
_OR_GO_KEYLESS = "or unset it to search with DuckDuckGo."
_BAD_KEY = f"Tavily refused the key. Mend TAVILY_API_KEY, {_OR_GO_KEYLESS}"
_NO_CREDIT = f"Tavily's quota is spent. Add credit for TAVILY_API_KEY, {_OR_GO_KEYLESS}"
_TAVILY_REFUSALS = {401: _BAD_KEY, 403: _BAD_KEY, 432: _NO_CREDIT, 433: _NO_CREDIT}


@dataclass(frozen=True)
class Hit:
    url: URL
    title: str
    snippet: str
    content: str | None
    """The page's text as the engine read it, if it did."""


class _Result(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    raw_content: str | None = None


class _Answer(BaseModel):
    results: list[_Result]


async def search(query: str, policy: Policy, settings: Settings, *, timeout: float) -> list[Hit]:
    """The best results within the policy's domains, which an engine takes only as a hint."""
    query = preview(query, MAX_QUERY).removesuffix("…")
    if not query:
        raise ToolError("The query is empty. Say what to search for.")
    try:
        async with asyncio.timeout(timeout):
            if settings.tavily_api_key:
                results = await _tavily(query, policy, settings)
            else:
                results = await asyncio.to_thread(_duckduckgo, query, policy, timeout)
    except TimeoutError:
        raise RetryTool(f"The search engine did not answer in {timeout:.3g} s.") from None
    hits: dict[URL, Hit] = {}
    for result in results:
        if (url := web_url(result.url or "")) and policy.admits(url):
            title = preview(tidy(result.title or ""), 200)
            hits.setdefault(url, Hit(url, title, tidy(result.content or ""), result.raw_content))
    return list(hits.values())[:RESULTS]


async def _tavily(query: str, policy: Policy, settings: Settings) -> list[_Result]:
    # One POST needs no SDK. Tavily's hides Retry-After and loads certificates for each client.
    assert settings.tavily_api_key
    address = f"{(settings.tavily_url or _TAVILY).rstrip('/')}/search"
    headers = {"Authorization": f"Bearer {settings.tavily_api_key.get_secret_value().strip()}"}
    payload: dict[str, Any] = {"query": query, "max_results": RESULTS}
    payload["include_raw_content"] = "markdown"
    if policy.include:
        payload["include_domains"] = policy.include
    if policy.exclude:
        payload["exclude_domains"] = policy.exclude
    proxy = None if settings.tavily_url else getproxies().get("https")
    try:
        async with (
            aiohttp.ClientSession(proxy=proxy) as session,
            session.post(address, json=payload, headers=headers) as response,
        ):
            if refusal := _TAVILY_REFUSALS.get(response.status):
                raise ToolError(refusal)
            if not response.ok:
                detail = preview(settings.redact(await response.text(errors="replace")), 200)
                raise failure(response, f"Tavily answered HTTP {response.status}: {detail}")
            # Not pydantic's own parser, which refuses a lone surrogate in a page's text.
            return _Answer.model_validate(await response.json(content_type=None)).results
    except aiohttp.InvalidURL:
        raise ToolError(f"PERDURE_TAVILY_URL is no URL. Give one like {_TAVILY}.") from None
    except aiohttp.ClientError as error:
        raise RetryTool(f"Cannot reach Tavily: {settings.redact(str(error))}") from None
    except ValueError:
        raise RetryTool("Tavily's answer was not a list of results.") from None


def _duckduckgo(query: str, policy: Policy, timeout: float) -> list[_Result]:
    # The engine itself, because `DDGS.text` says "No results found" when it is blocked, too.
    from ddgs.engines.duckduckgo import Duckduckgo
    from ddgs.exceptions import DDGSException

    within = " OR ".join(f"site:{domain}" for domain in policy.include)
    if len(within) <= MAX_QUERY:
        query = f"{query} {within}".strip()
    try:
        results = Duckduckgo(timeout=int(timeout) + 1).search(query)
    except DDGSException as error:
        raise RetryTool(f"Cannot reach DuckDuckGo: {preview(str(error), 200)}") from None
    if results is None:
        raise RetryTool("DuckDuckGo is blocking searches. TAVILY_API_KEY gives a steadier engine.")
    return [_Result(url=found.href, title=found.title, content=found.body) for found in results]
