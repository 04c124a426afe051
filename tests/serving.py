"""The real API server on a loopback port, for tests."""

import json
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2

from perdure.api.server import serve_api
from perdure.local.ports import free_port


@asynccontextmanager
async def serving(client, port=None, **options):
    """An HTTP client of an API that is served while in this block."""
    port, limits = port or free_port(), httpx2.Limits(max_connections=None)
    async with (
        httpx2.AsyncClient(
            base_url=f"http://127.0.0.1:{port}", timeout=60, limits=limits, trust_env=False
        ) as http,
        AsyncExitStack() as server,
    ):
        await server.enter_async_context(serve_api(client, "127.0.0.1", port, **options))
        http.stop = server.aclose
        yield http


async def events_of(response):
    """Each server-sent event as (id, name, data), read as a client that splits lines would."""
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "data" in fields:
            yield int(fields.get("id", 0)) or None, fields["event"], json.loads(fields["data"])
        fields = {}
