"""What a web page of another origin can send to each port of the embedded Temporal."""

from contextlib import suppress
from uuid import uuid4

import aiohttp
import psutil
import pytest
from temporalio.client import Client
from temporalio.service import RPCError
from yarl import URL

WORKFLOWS = "/api/v1/namespaces/default/workflows"
START = '{"workflowType": {"name": "waiting"}, "taskQueue": {"name": "unserved"}}'
CSRF = {"Cookie": "_csrf=made-up", "X-CSRF-Token": "made-up"}
# Among the Fetch standard's "bad ports". tests/browser shows that Chromium refuses ours.
BLOCKED_BY_BROWSERS = {6566, 6665, 6666, 6667, 6668, 6669, 6697, 10080}


def listening(stack):
    sockets = psutil.Process(stack.pids()["temporal"]).net_connections()
    return {URL(f"http://{s.laddr.ip}:{s.laddr.port}") for s in sockets if s.status == "LISTEN"}


def from_another_origin(url):
    return {"Origin": "http://other.example", "Content-Type": "text/plain"}


def from_another_local_port(url):
    return {"Origin": f"http://{url.host}:1", **CSRF}


def after_dns_rebinding(url):
    return {"Host": f"other.example:{url.port}", **CSRF}


FOREIGN_PAGES = [from_another_origin, from_another_local_port, after_dns_rebinding]


@pytest.mark.parametrize("headers", FOREIGN_PAGES)
async def test_a_web_page_can_neither_start_nor_read_runs(stack, headers):
    temporal, private = await Client.connect(stack.temporal_address), uuid4().hex
    await temporal.start_workflow("waiting", private, id=private, task_queue="unserved")
    started, read = [], []
    for url in listening(stack) | {URL(stack.temporal_ui_url)}:
        if url.port in BLOCKED_BY_BROWSERS:
            continue
        name = uuid4().hex
        async with aiohttp.ClientSession(url, headers=headers(url)) as page:
            with suppress(aiohttp.ClientError):  # gRPC ports do not speak HTTP/1.
                await (await page.post(f"{WORKFLOWS}/{name}", data=START)).read()
            for path in (f"{WORKFLOWS}/{private}", "/metrics", "/debug/pprof/cmdline"):
                with suppress(aiohttp.ClientError):
                    text = await (await page.get(path)).text()
                    if private in text or "start-dev" in text:
                        read.append(url.with_path(path))
        with suppress(RPCError):
            await temporal.get_workflow_handle(name).describe()
            started.append(url)
    assert (started, read) == ([], [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_the_web_ui_serves_its_own_page(stack, host):
    url, name = URL(stack.temporal_ui_url), uuid4().hex
    own = {"Host": f"{host}:{url.port}", "Origin": f"http://{host}:{url.port}", **CSRF}
    async with aiohttp.ClientSession(url, headers=own, raise_for_status=True) as page:
        await page.post(f"{WORKFLOWS}/{name}", data=START)
        assert name in await (await page.get(f"{WORKFLOWS}/{name}")).text()
