"""A reverse proxy that lets only its own pages use Temporal's web UI.

The UI itself answers any `Host` and `Origin`, so it listens on a port that browsers refuse to
open, and people reach it through this. Compose runs it as a program.
"""

import sys
from functools import partial

from aiohttp import ClientError, ClientSession, web
from yarl import URL

from perdure.settings import Settings


async def forward(settings: Settings, upstream: str, request: web.BaseRequest) -> web.Response:
    # Any site can point its own name at 127.0.0.1, but a browser still sends that name.
    hosts = {"127.0.0.1", "::1", "localhost", URL(settings.temporal_ui_url or "").host}
    origins = {None, f"http://{request.host}", f"https://{request.host}"}
    if request.url.host not in hosts or request.headers.get("Origin") not in origins:
        raise web.HTTPForbidden(text="Open this at localhost, or at PERDURE_TEMPORAL_UI_URL.")
    try:
        async with ClientSession(auto_decompress=False) as session:
            reply = await session.request(
                request.method,
                URL(upstream + request.rel_url.raw_path_qs, encoded=True),
                headers=request.headers,
                skip_auto_headers=["Accept-Encoding", "Content-Type"],
                data=await request.read(),
                allow_redirects=False,
            )
            body = await reply.read()
    except ClientError:
        raise web.HTTPBadGateway(text="Temporal is not answering. Try again.") from None
    response = web.Response(status=reply.status, headers=reply.headers, body=body)
    response.headers.popall("Transfer-Encoding", None)
    response.force_close()  # An idle connection would outlive the servers that it leads to.
    return response


if __name__ == "__main__":
    host, port, upstream = sys.argv[1:]
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", partial(forward, Settings.load(), upstream))
    web.run_app(app, host=host, port=int(port))
