"""Listening: safely by default, and stopping without waiting for open streams."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from starlette.types import ASGIApp

from perdure.api.app import MonitoringApp, create_app
from perdure.api.guard import is_loopback
from perdure.client import Client
from perdure.errors import Misconfigured
from perdure.local.stack import check_not_reserved
from perdure.runtime.metrics import WorkerMetrics
from perdure.settings import Settings

_GRACE_SECONDS = 5  # For the requests in flight at a stop.


def check_address(settings: Settings, host: str, port: int) -> None:
    """Raise `Misconfigured` now, before anything slow is started, if the API could not listen."""
    _bind(settings, host, port).close()


@asynccontextmanager
async def serve_api(
    client: Client, host: str, port: int, worker: WorkerMetrics | None = None
) -> AsyncIterator[None]:
    """Serve the API and the page in this block."""
    app = create_app(client, any_host=not is_loopback(host), worker=worker)
    async with _serving(app, _bind(client.settings, host, port)):
        try:
            yield
        finally:
            app.state.stopping.set()  # Ends the open streams, whose clients reconnect.


@asynccontextmanager
async def serve_metrics(client: Client, port: int, worker: WorkerMetrics) -> AsyncIterator[None]:
    """Serve a lone worker's `/metrics` in this block: on loopback, unless a token guards it."""
    guarded = client.settings.api_token is not None
    host = "0.0.0.0" if guarded else "127.0.0.1"
    app = MonitoringApp(client, any_host=guarded, worker=worker)
    async with _serving(app, _bind(client.settings, host, port, "PERDURE_METRICS_PORT")):
        yield


def _bind(
    settings: Settings, host: str, port: int, setting: str = "--port or PERDURE_PORT"
) -> socket.socket:
    check_not_reserved(settings, port, setting)
    if not is_loopback(host) and not settings.api_token:
        raise Misconfigured(
            f"Listening on {host or 'every address'} would let anyone who can reach it start runs "
            "and read them. Set PERDURE_API_TOKEN to a long random string, or use 127.0.0.1."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise Misconfigured(
            f"Cannot listen on {host} port {port}: {error}. If another program has that port, "
            f"choose another with {setting}."
        ) from None


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # The command handles signals, since it also stops the worker.


@asynccontextmanager
async def _serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than clients and proxies keep an idle connection.
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    config.load()  # Here, so that a failure is raised now and not when the task is awaited.
    server = _Server(config)
    with listener:  # It is already listening, so a request waits until the task has started.
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving
