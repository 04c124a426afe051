import gzip
import re

import pytest
from aiohttp import web as server
from yarl import URL

from perdure.activities.tools.read_page import read_page
from perdure.activities.tools.web.policy import Policy, is_public
from perdure.contracts import RunRequest
from perdure.errors import RetryTool, ToolError
from perdure.settings import Settings
from perdure.testing.web import ScriptedWeb
from tests.integration.test_web_search import FACT, FILLER
from tests.making import FILES, pdf
from tests.unit.test_readers import PNG

JAPANESE = "東京は日本の首都であり、多くの人が住んでいます。"


@pytest.fixture
async def private():
    async with ScriptedWeb() as web:
        web.page("/admin", "Secret")
        yield web
        assert web.visits == []


@pytest.fixture
def asked(web, make_context):
    """A run whose goal names a URL."""

    def make(url, allow=None, **fields):
        settings = Settings(fetch_allow=allow or web.env["PERDURE_FETCH_ALLOW"])
        return make_context(settings, goal=f"Read {url}.", **fields)

    return make


@pytest.fixture
def read(asked):
    async def read(url, **fields):
        return await read_page(url, await asked(url, **fields))

    return read


async def test_a_page_becomes_a_source(web, asked):
    url = web.page("/tides", f"<html><title>Tides</title><body><p>{FACT}</p></body></html>")
    ctx = await asked(url)
    assert await read_page(url, ctx) == f"[1] Tides ({url})\n{FACT}"
    assert (await ctx.sources.get(1)).text == FACT
    assert [passage.text for passage in await ctx.sources.shown()] == [FACT]


async def test_a_long_page_comes_in_parts_or_as_the_passages_that_fit(web, asked):
    url = web.page("/long", f"{FILLER}\n\n{FACT}")
    ctx = await asked(url)
    first, second = await read_page(url, ctx), await read_page(url, ctx, part=2)
    assert "Part 1 of 2" in first
    assert set(re.findall(r"Paragraph (\d+)", first + second)) == set(map(str, range(60)))
    assert FACT in second
    assert FACT in await read_page(url, ctx, query="tidal range")
    missed = await read_page(url, ctx, query="zebra")
    assert missed == first.replace("[Part", "[Nothing in this page matches 'zebra'.]\n\n[Part")
    with pytest.raises(ToolError, match=r"no part 3\. Choose 1 to 2"):
        await read_page(url, ctx, part=3)
    assert web.visits == ["/long"]


async def test_only_urls_from_the_user_or_a_page_are_opened(web, asked):
    start = web.page("/start", '<html><body><p>See <a href="/next?a=1 2">this</a>.</p></body>')
    web.page("/next", FACT)
    ctx = await asked(start)
    link = (await read_page(start, ctx)).partition("Links:\n")[2]
    for invented in (f"{start}?leak=secret", f"{link}&leak=secret", f"{web.url}/secret"):
        with pytest.raises(ToolError, match="did not come from the user"):
            await read_page(invented, ctx)
    assert web.visits == ["/start"]
    assert FACT in await read_page(link, ctx)


async def test_a_url_is_opened_as_it_was_given_and_not_as_the_model_spells_it(web, asked):
    url = web.page("/tides", "High at noon.")
    await read_page(url.replace("http:", "https:").replace("tides", "t%69des/"), await asked(url))
    assert web.visits == ["/tides"]


@pytest.mark.parametrize("url", ["file:///notes.txt", "ftp://127.0.0.1/", "http://", "http://[x"])
async def test_only_web_addresses_are_opened(read, url):
    with pytest.raises(ToolError, match="no http or https URL"):
        await read(url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_private_address_is_refused_directly_and_by_redirect(web, private, read, host):
    target = f"{private.url}/admin".replace("127.0.0.1", host)
    for url in (target, web.redirect("/go", target)):
        with pytest.raises(ToolError, match=r"not a public address.*PERDURE_FETCH_ALLOW") as raised:
            await read(url)
        assert not isinstance(raised.value, RetryTool)


def refresh(web, path, target):
    html = f'<meta http-equiv="Refresh" content="0; URL={target}"><p>Redirecting…</p>'
    return web.file(path, html.encode(), "text/html")


async def test_a_page_that_only_points_to_another_gives_that_one(web, private, read):
    web.page("/new", FACT)

    result = await read(refresh(web, "/old", "new"))

    assert FACT in result
    assert "Redirecting" not in result
    with pytest.raises(ToolError, match="not a public address"):
        await read(refresh(web, "/inside", f"{private.url}/admin"))
    refresh(web, "/b", "a")
    with pytest.raises(ToolError, match="redirects without end"):
        await read(refresh(web, "/a", "b"))


async def test_the_model_is_told_of_a_pdfs_scanned_pages(web, read):
    url = web.file("/lease", (FILES / "part-scanned.pdf").read_bytes(), "application/pdf")

    assert "Scans were not read (pages 2 to 4)" in await read(url)


async def test_a_bare_host_allows_every_port(web, read):
    async with ScriptedWeb() as other:
        assert FACT in await read(web.redirect("/go", other.page("/t", FACT)), allow="127.0.0.1")


async def test_an_excluded_domain_is_refused_directly_and_by_redirect(web, private, read):
    target = f"{private.url}/admin".replace("127.0.0.1", "localhost")
    for url in (target, web.redirect("/go", target)):
        with pytest.raises(ToolError, match="localhost is outside the domains"):
            await read(url, allow="127.0.0.1,localhost", exclude_domains=["LocalHost"])


async def test_a_proxy_is_not_used(web, private, read, monkeypatch):
    monkeypatch.setenv("http_proxy", private.url)
    monkeypatch.setenv("no_proxy", "")
    assert FACT in await read(web.page("/tides", FACT))


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
        *("169.254.0.1", "192.0.0.9", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%lo"),
        *("fc00::1", "fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1"),
        "2002:7f00:1::",
    ],
)
def test_special_ranges_are_not_public(address):
    assert not is_public(address)


def test_ordinary_addresses_are_public():
    assert all(map(is_public, ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"]))


@pytest.mark.parametrize(
    "entry", ["bücher.test", "https://WWW.Bücher.test/a", "*.bücher.test", "x.test, .bücher.test"]
)
def test_a_domain_matches_however_it_is_spelled(entry):
    policy = Policy.of(RunRequest(goal="x", exclude_domains=[entry]), Settings())
    assert not policy.admits(URL("http://a.xn--bcher-kva.test./"))
    assert not policy.admits(URL("http://safe.test@BÜCHER.test:81/"))
    assert policy.admits(URL("http://bücher.test.safe.test/"))


async def test_the_bytes_decide_the_format_and_the_page_its_encoding(web, read):
    report = web.file("/report", pdf("One", "", FACT), "text/html")
    assert f"(page 3) {FACT}" in await read(report)
    html = f'<html><head><meta charset="Shift_JIS"></head><body><p>{JAPANESE}</p></body></html>'
    assert JAPANESE in await read(web.file("/meta", html.encode("shift_jis"), "text/html"))
    assert "Да" in await read(web.file("/ru", "Да".encode("koi8-r"), "text/plain; charset=koi8-r"))
    assert "café" in await read(web.file("/fr", "café".encode(), "text/plain; charset=latin1"))
    assert '{"a": 1}' in await read(web.file("/api", b'{"a": 1}', "application/json; charset=x"))


@pytest.mark.parametrize("label", ["text/html", "text/html; charset=utf-8", "image/png"])
async def test_an_image_is_never_shown_as_bytes(web, read, label):
    with pytest.raises(ToolError, match="it is binary"):
        await read(web.file("/photo", PNG, label))


async def test_size_is_capped_while_reading_and_after_decompression(web, read):
    async def endless(request):
        response = server.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b"more " * 20_000)

    async def bomb(_):
        packed = gzip.compress(b"a" * 10_000_001)
        return server.Response(body=packed, headers={"Content-Encoding": "gzip"})

    for handler in (endless, bomb):
        with pytest.raises(ToolError, match="over 10 MB"):
            await read(web.route("/big", handler))


async def test_lasting_faults_are_errors_and_passing_ones_ask_for_a_retry(web, read):
    async def dropped(request):
        request.transport.abort()
        return server.Response()

    for url, kind, cause in [
        (web.broken("/gone", 404), ToolError, "HTTP 404"),
        (web.redirect("/loop", "/loop"), ToolError, "redirects without end"),
        (web.redirect("/file", "file:///notes.txt"), ToolError, "Cannot open"),
        (web.broken("/busy", 503), RetryTool, "HTTP 503"),
        (web.route("/dropped", dropped), RetryTool, "Cannot open"),
    ]:
        with pytest.raises(ToolError, match=cause) as raised:
            await read(url)
        assert type(raised.value) is kind


async def test_a_page_that_hangs_is_given_up_before_the_tool_times_out(web, read):
    with pytest.raises(ToolError, match=r"did not load in 0\.2 s"):
        await read(web.hanging("/slow"), tool_timeout=0.3)


async def test_runs_share_no_cookies(web, read):
    async def greet(request):
        response = server.Response(text=f"Cookies: {len(request.cookies)}")
        response.set_cookie("visitor", "1")
        return response

    url = web.route("/hello", greet).replace("127.0.0.1", "localhost")
    for _ in range(2):
        assert "Cookies: 0" in await read(url, allow="localhost")
