import re
import socket

import httpx2
import pytest

from perdure.api import guard
from perdure.api.app import create_app
from perdure.api.server import check_address
from perdure.errors import Misconfigured
from perdure.settings import Settings
from tests.serving import serving

TOKEN = "a-long-random-string-0123"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
async def api(connect):
    async with serving(await connect(worker=False)) as api:
        yield api


@pytest.fixture
async def guarded(connect):
    return await connect(worker=False, api_token=TOKEN)


async def status(api, **headers):
    return (await api.get("/api/runs", headers=headers)).status_code


async def test_only_loopback_hosts_are_answered(api):
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"):
        assert await status(api, host=host) == 200
    for host in (
        "other.test",
        "localhost.other.test",
        "127.0.0.1.other.test:80",
        "a@localhost",
        "",
    ):
        assert await status(api, host=host) == 403


async def test_only_our_own_origin_is_answered(api):
    assert await status(api, origin=str(api.base_url).rstrip("/")) == 200
    for origin in ("http://other.test", "null", "http://127.0.0.1:1", "http://127.0.0.1"):
        assert await status(api, origin=origin) == 403


async def test_beyond_loopback_any_host_will_do_but_the_origin_must_match_it(guarded):
    transport = httpx2.ASGITransport(create_app(guarded, any_host=True))
    async with httpx2.AsyncClient(transport=transport, base_url="http://perdure.test") as api:
        assert await status(api) == 401
        assert await status(api, **BEARER, origin="https://perdure.test") == 200
        assert await status(api, **BEARER, origin="https://other.test") == 403
        session = await api.post(
            "/api/session", headers=BEARER | {"Origin": "https://perdure.test"}
        )
        assert "Secure" in session.headers["set-cookie"]


async def test_the_token_guards_every_route_that_holds_data(guarded):
    async with serving(guarded) as api:
        paths = (await api.get("/openapi.json")).json()["paths"]
        assert {"/metrics", "/api/runs/{run_id}/stream"} <= paths.keys()
        for path in paths.keys() - {"/healthz"}:
            for method in paths[path]:
                response = await api.request(method, re.sub(r"{\w+}", "1", path))
                assert response.status_code == 401, path
                assert response.headers["www-authenticate"] == "Bearer"
        for wrong in (f"Bearer {TOKEN}x", "Bearer", f"Basic {TOKEN}", b"Bearer \xff"):
            assert await status(api, authorization=wrong) == 401
        assert await status(api, **BEARER) == 200
        for path in ("/healthz", "/docs", "/static/swagger/swagger-ui.css"):
            assert (await api.get(path)).status_code == 200


async def test_a_session_works_on_any_process_until_it_expires(guarded, connect, monkeypatch):
    async with serving(guarded) as first, serving(guarded) as second:
        granted = (await first.post("/api/session", headers=BEARER)).headers["set-cookie"]
        assert ("HttpOnly" in granted, "SameSite=strict" in granted) == (True, True)
        assert TOKEN not in granted
        cookie = granted.partition(";")[0]
        assert await status(second, cookie=cookie) == 200
        assert await status(second, cookie=cookie.replace("=", "=9")) == 401
        assert await status(second, cookie=b"perdure_session=\xff.\xff") == 401
        assert (await second.post("/api/session", headers={"cookie": cookie})).status_code == 401
        monkeypatch.setattr(guard, "SESSION_SECONDS", -1)
        expired = (await first.post("/api/session", headers=BEARER)).headers["set-cookie"]
        assert await status(second, cookie=expired.partition(";")[0]) == 401
    async with serving(await connect(worker=False, api_token="another-token-0123")) as changed:
        assert await status(changed, cookie=cookie) == 401


@pytest.mark.parametrize(
    ("path", "media_type", "opening", "megabytes"),
    [
        ("/api/runs", "application/json", b"[", 2),
        (
            "/api/documents",
            "multipart/form-data; boundary=b",
            b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n',
            50,
        ),
    ],
    ids=["json", "upload"],
)
async def test_an_endless_body_is_read_no_further_than_the_limit(
    guarded, path, media_type, opening, megabytes
):
    read = 0

    async def endless():
        nonlocal read
        yield opening
        while True:
            read += 1
            yield b" " * 2**20

    transport = httpx2.ASGITransport(create_app(guarded))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as api:
        headers = BEARER | {"Content-Type": media_type}
        declared = headers | {"Content-Length": str(10**12)}
        assert (await api.post(path, content=endless(), headers=declared)).status_code == 413
        assert read == 0
        chunked = await api.post(path, content=endless(), headers=headers)
        assert (chunked.status_code, f"{megabytes} MB" in chunked.json()["detail"]) == (413, True)
        assert read <= megabytes + 1


async def test_every_response_has_a_strict_policy(api):
    for path in ("/", "/docs", "/api/runs", "/api/runs/none", "/nowhere", "/static/none.js"):
        headers = (await api.get(path)).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["x-content-type-options"] == "nosniff"


async def test_a_browser_may_keep_the_pages_files_but_no_data(api):
    script = await api.get("/static/js/main.js")
    again = await api.get("/static/js/main.js", headers={"If-None-Match": script.headers["etag"]})
    assert (script.headers["cache-control"], again.status_code) == ("no-cache", 304)
    assert (await api.get("/api/runs")).headers["cache-control"] == "no-store"


def test_a_taken_port_or_an_unguarded_address_names_its_setting():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(Misconfigured, match="PERDURE_PORT"):
            check_address(Settings(), "127.0.0.1", port)
        for host in ("0.0.0.0", "::", ""):
            with pytest.raises(Misconfigured, match="PERDURE_API_TOKEN"):
                check_address(Settings(), host, port)
