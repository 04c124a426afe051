"""Download one page, within a policy and within limits on size and time."""

import asyncio
import codecs
import socket
from collections.abc import Mapping
from dataclasses import dataclass

import aiohttp
from yarl import URL

from perdure.activities.tools.web.policy import Policy, is_public
from perdure.errors import RetryTool, ToolError
from perdure.text import preview

MAX_BYTES = 10_000_000
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Perdure)",
    "Accept": "text/html, application/pdf;q=0.9, text/*;q=0.9, */*;q=0.5",
}
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_LONGEST_WAIT = 60


@dataclass(frozen=True)
class Download:
    url: URL
    """Where the redirects ended."""
    data: bytes
    media_type: str | None
    charset: str | None


async def fetch(url: URL, policy: Policy, *, timeout: float) -> Download:
    """Raise `RetryTool` for a passing fault, and `ToolError` for a lasting one."""
    guard = _Guard(policy)
    # A session for each page: no run meets another's cookies, or a connection vetted for another.
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=guard.open_socket),
        middlewares=[guard.send],
        headers=_HEADERS,
        timeout=aiohttp.ClientTimeout(),
        trust_env=False,  # Behind a proxy, the guard would see only the proxy's address.
        max_field_size=65_536,  # Content security policies often outgrow the default.
    )
    try:
        async with session, asyncio.timeout(timeout), session.get(url) as response:
            if response.status >= 300:
                raise failure(
                    response.status, response.headers, f"{url} answered HTTP {response.status}."
                )
            media_type = response.content_type if "Content-Type" in response.headers else None
            return Download(response.url, await _body(response), media_type, _charset(response))
    except TimeoutError:
        raise ToolError(f"{url} did not load in {timeout:.3g} s. Use another source.") from None
    except aiohttp.TooManyRedirects:
        raise ToolError(f"{url} redirects without end. Use another source.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise guard.refusal or _fault(url, error) from None


def failure(status: int, headers: Mapping[str, str], message: str) -> ToolError:
    """The error for an HTTP status: a retry if it should pass soon, after the wait it asks for."""
    hint = headers.get("Retry-After", "")
    wait = float(hint) if hint.isdecimal() else None
    if status not in _PASSING:
        return ToolError(message)
    if wait and wait > _LONGEST_WAIT:
        return ToolError(f"{message} It asks for a wait of {wait:,.0f} s.")
    return RetryTool(message, after=wait)


class _Guard:
    """Vets each request of one download, redirects included, and each address it connects to."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._url = URL()
        self.refusal: ToolError | None = None

    async def send(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        self._policy.check(request.url)
        self._url, self.refusal = request.url, None
        return await handler(request)

    def open_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        # The very address that is about to be used, so a name cannot change its answer in between.
        family, kind, protocol, _, (address, *_) = target
        if self._policy.trusts(self._url) or is_public(str(address)):
            return socket.socket(family, kind, protocol)
        self.refusal = ToolError(
            f"Refused: {self._url.host_port_subcomponent} is not a public address. "
            "Only PERDURE_FETCH_ALLOW can allow it."
        )
        raise PermissionError(address)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():  # Decompressed, a bounded piece at a time.
        body += chunk
        if max(len(body), response.content_length or 0) > MAX_BYTES:
            raise ToolError(f"{response.url} is over {MAX_BYTES // 10**6} MB. Use another source.")
    return bytes(body)


def _charset(response: aiohttp.ClientResponse) -> str | None:
    """The declared encoding, unless it is unknown or one that servers declare without looking."""
    try:
        name = codecs.lookup(response.charset or "").name
    except LookupError:
        return None
    return None if name in ("ascii", "iso8859-1") else name


def _fault(url: URL, error: Exception) -> ToolError:
    dropped = isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)
    lasting = isinstance(error, aiohttp.ClientSSLError | aiohttp.ClientConnectorDNSError)
    kind = RetryTool if dropped and not lasting else ToolError
    return kind(f"Cannot open {url}: {type(error).__name__}: {preview(str(error), 200)}")
