"""Temporal's web UI, in a real browser."""

import os
from uuid import uuid4

import pytest
from playwright.async_api import Error
from temporalio.client import Client, WorkflowExecutionStatus
from yarl import URL

from tests.browsing import NO_BROWSER, find_browser, open_browser
from tests.integration.test_temporal_ports import BLOCKED_BY_BROWSERS, listening
from tests.support import eventually

pytestmark = pytest.mark.skipif(not find_browser() and not os.environ.get("CI"), reason=NO_BROWSER)


async def test_the_ui_works_at_its_address_and_a_browser_cannot_go_around_it(stack):
    temporal, name = await Client.connect(stack.temporal_address), uuid4().hex
    workflow = await temporal.start_workflow("waiting", id=name, task_queue="unserved")
    async with open_browser() as browser:
        tab = await browser.new_page()
        tab.set_default_timeout(60_000)
        await tab.goto(f"{stack.temporal_ui_url}/namespaces/default/workflows/{name}")
        await tab.get_by_role("button", name="More Actions").click()
        await tab.get_by_role("menuitem", name="Terminate").click()
        await tab.get_by_role("dialog").get_by_role("button", name="Terminate").click()

        async def is_terminated():
            return (await workflow.describe()).status == WorkflowExecutionStatus.TERMINATED

        await eventually(is_terminated)

        # Chromium takes any name under `localhost` for this machine, as after DNS rebinding.
        rebound = URL(stack.temporal_ui_url).with_host("other.localhost")
        assert (await tab.goto(str(rebound))).status == 403
        (unguarded,) = (url for url in listening(stack) if url.port in BLOCKED_BY_BROWSERS)
        with pytest.raises(Error, match="ERR_UNSAFE_PORT"):
            await tab.goto(str(unguarded))
