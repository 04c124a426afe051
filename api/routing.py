"""What routes share: the client that they call, and how their JSON is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json

from perdure.client import Client


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


Perdure = Annotated[Client, Depends(_client)]


class JsonRoute(APIRoute):
    """A route whose body, if it has one, is JSON. One that is not is told why."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(plain: Request) -> Response:
            request = _JsonRequest(plain.scope, plain.receive)
            declared = request.headers.get("content-type", "").lower()
            if self.body_field and "json" not in declared and await request.body():
                raise HTTPException(415, "Send the body as JSON: Content-Type: application/json.")
            return await handle(request)

        return handle_json


class _JsonRequest(Request):
    async def json(self) -> Any:
        try:
            # Unlike the standard library's parser, this stops at a depth that is safe to walk.
            return from_json(await self.body(), allow_inf_nan=False)
        except ValueError as error:
            raise HTTPException(422, f"The body cannot be read as JSON: {error}.") from None
