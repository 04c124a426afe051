"""The HTTP API: its routes translate to calls of one `Client`."""

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.types import ASGIApp

from perdure import __version__
from perdure.api import documents, events, page, runs, service
from perdure.api.guard import Guard, Token
from perdure.api.problems import HANDLERS, documented
from perdure.client import Client


class _Api(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        # Outside FastAPI's own layers, so that even the reply to a crash has the safe headers.
        app = super().build_middleware_stack()
        return Guard(app, self.state.token, any_host=self.state.any_host)


def create_app(client: Client, *, any_host: bool = False) -> FastAPI:
    """The API over an open client.

    Args:
        client: Its settings say whether there is a token.
        any_host: Answer to any Host, as a server beyond loopback must. It takes a token.
    """
    app = _Api(
        title="Perdure",
        version=__version__,
        summary="AI agents that finish.",
        exception_handlers=HANDLERS,
        generate_unique_id_function=_operation_id,
        docs_url=None,  # FastAPI's own pages load their scripts from other hosts.
        redoc_url=None,
    )
    secret = client.settings.api_token
    app.state.client = client
    app.state.token = Token(secret.get_secret_value()) if secret else None
    app.state.any_host = any_host
    app.state.streams = events.Streams()
    for router in (runs.router, events.router, documents.router, service.router):
        app.include_router(router, responses=documented(401, 403, 422, 503))
    app.include_router(service.health)
    app.include_router(page.router)
    app.mount("/static", page.static)
    return app


def _operation_id(route: APIRoute) -> str:
    return route.name
