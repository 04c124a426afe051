"""Turn pages into a run's sources, downloading each once however many branches want it."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID
from weakref import WeakValueDictionary

from yarl import URL

from perdure.activities.tools.web.engines import Hit
from perdure.activities.tools.web.excerpts import from_download, from_markdown
from perdure.activities.tools.web.fetch import Download, fetch
from perdure.activities.tools.web.policy import Policy
from perdure.contracts import SourceText
from perdure.documents.passages import Passage, labelled, with_warnings
from perdure.documents.readers import Extracted
from perdure.errors import Invalid, ToolError
from perdure.offload import Crashed, offload
from perdure.store.sources import Sources
from perdure.urls import web_url

_MOST_REFRESHES = 5


class Found(NamedTuple):
    source: SourceText
    whole: bool
    """False if the page could not be read, and its snippet stands in."""


@dataclass
class _Visit:
    """A page on its way to the store. It lasts while a call holds it; the store knows the rest."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    page: Extracted | None = None
    failed: bool = False


_visits: WeakValueDictionary[tuple[UUID, URL], _Visit] = WeakValueDictionary()


async def open_page(
    sources: Sources, url: URL, policy: Policy, *, timeout: float
) -> tuple[SourceText, Sequence[str]]:
    """A page as a source, and its links if the run had not read it before."""
    visit = _visits.setdefault((sources.run, url), _Visit())
    async with visit.lock:
        if source := await sources.find(str(url)):
            return source, ()
        page = visit.page or await _download(url, policy, timeout)
        return await _store(sources, url, page), page.links


async def open_hits(
    sources: Sources, hits: Sequence[Hit], policy: Policy, *, timeout: float
) -> list[Found]:
    """Read the pages side by side, then store them in order, so that numbers follow the ranks."""
    await sources.allow(str(hit.url) for hit in hits)
    visits = [(hit, _visits.setdefault((sources.run, hit.url), _Visit())) for hit in hits]
    known = await asyncio.gather(*(_visit(sources, *pair, policy, timeout) for pair in visits))
    return [found or await _keep(sources, *pair) for found, pair in zip(known, visits, strict=True)]


async def show(
    sources: Sources, passages: Sequence[Passage], pages: Mapping[int, SourceText]
) -> str:
    """Record passages as shown, and give them as the model reads them: by source, with URLs."""
    await sources.show(passages)
    blocks = []
    for n in dict.fromkeys(passage.source for passage in passages):
        own = [passage for passage in passages if passage.source == n]
        label, _, text = labelled(own, {n: pages[n].title}).partition("\n")
        blocks.append(with_warnings(f"{heading(label, pages[n])}\n{text}", [pages[n]]))
    return "\n\n".join(blocks)


def heading(label: str, source: SourceText) -> str:
    # The URL is never shortened: the model must copy it exactly to open it.
    return label if label.endswith(source.url) else f"{label} ({source.url})"


async def _visit(
    sources: Sources, hit: Hit, visit: _Visit, policy: Policy, timeout: float
) -> Found | None:
    """Give what the run has of this hit already, or else try to put its page in `visit`."""
    if source := await sources.find(str(hit.url)):
        return Found(source, whole=True)
    if not hit.content and (source := await sources.find(str(hit.url), snippet=True)):
        return Found(source, whole=False)
    try:
        async with asyncio.timeout(timeout), visit.lock:
            if hit.content and not visit.page:
                page = await offload(from_markdown, hit.title, hit.content)
                visit.page = page if page.text else None
            if not visit.page and not visit.failed:
                page = await _download(hit.url, policy, timeout)
                untitled = page.title.startswith(("http://", "https://"))
                visit.page = page._replace(title=hit.title) if untitled else page
    except (ToolError, Crashed, TimeoutError):
        visit.failed = True
    return None


async def _keep(sources: Sources, hit: Hit, visit: _Visit) -> Found:
    if visit.page:
        return Found(await _store(sources, hit.url, visit.page), whole=True)
    snippet = await sources.add(str(hit.url), hit.title, hit.snippet, snippet=True)
    return Found(snippet, whole=False)


async def _download(url: URL, policy: Policy, timeout: float) -> Extracted:
    """A page, or the one that it sends a browser on to. Each step passes the same guards."""
    deadline, target = time.monotonic() + timeout, url
    for _ in range(_MOST_REFRESHES):
        got = await fetch(target, policy, timeout=max(0.1, deadline - time.monotonic()))
        page = await _read(got, timeout)
        if not page.redirect or not (next_url := web_url(page.redirect)):
            if not page.text.strip():
                raise ToolError(" ".join([f"Cannot read {url}: it holds no text.", *page.warnings]))
            return page
        target = next_url
    raise ToolError(f"{url} redirects without end. Use another source.")


async def _read(got: Download, timeout: float) -> Extracted:
    try:
        return await offload(
            from_download, got.data, str(got.url), got.media_type, got.charset, timeout=timeout
        )
    except Invalid as error:
        raise ToolError(str(error)) from None
    except Crashed as error:
        raise ToolError(f"Cannot read {got.url}. {error}") from None
    except TimeoutError:
        raise ToolError(f"Cannot read {got.url} in {timeout:.3g} s. Use another source.") from None


async def _store(sources: Sources, url: URL, page: Extracted) -> SourceText:
    # Links first: after a crash in between, a stored page would never be read for them again.
    await sources.allow(page.links)
    return await sources.add(str(url), page.title, page.text, warnings=page.warnings)
