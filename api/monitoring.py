"""`/metrics`, and the middleware that times requests for it."""

import time
from http import HTTPMethod

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.runtime.metrics import Metrics

router = APIRouter(tags=["Service"])


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> Response:
    """For Prometheus. Temporal's worker metrics follow ours if this process has a worker."""
    metrics: Metrics = request.app.state.metrics
    return Response(await metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class Timer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._requests = app, metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                # No label is the caller's own text, or callers could make series without end.
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                route = getattr(scope.get("route"), "path", "other")
                series = self._requests.labels(method, route, message["status"])
                series.observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, send_timed)
