"""One run's trouble stays its own."""

import asyncio
import threading

import pytest

from perdure import Client, ToolContext, register_tool
from perdure.testing import call
from tests.support import eventually


@pytest.fixture
async def client(connect):
    return await connect(worker=False)


async def test_an_async_tool_that_blocks_harms_no_other_run(client, model, ledger, processes):
    release = asyncio.Event()
    scripts = {
        "pay": [call("pay", amount=5), "Done"],
        "look": [call("look_up", item="tea"), "Done"],
        "think": [[release, "Done"]],
        "hog": [[hog := asyncio.Event(), call("hog", seconds=10)], "Done"],
    }
    model.respond(lambda request: scripts[request.messages[1].text][request.turn])
    ledger.hold()
    first = await processes.start("worker")
    runs = [await client.start(goal, context=ledger.context, tool_timeout=60) for goal in scripts]
    await eventually(lambda: model.count == 4 and ledger.calls("pay") and ledger.calls("look_up"))
    second = await processes.start("worker")
    await eventually(lambda: processes.log.read_text().count("ready") == 2)

    # Eager dispatch gives the tool to the worker that made the model call, beside the bystanders.
    hog.set()
    await eventually(lambda: "blocked by the tool hog" in processes.log.read_text(), timeout=30)
    release.set()
    ledger.release()

    runs = [await client.wait(run.run_id) for run in runs]
    assert {step.status for run in runs for step in run.steps} == {"completed"}
    assert (len(ledger.calls("pay")), len(ledger.calls("look_up")), model.count) == (1, 1, 7)
    assert (first.returncode, second.returncode) == (None, None)


async def test_time_that_another_tool_blocked_does_not_count_towards_a_timeout(
    connect, model, ledger
):
    client = await connect()
    model.script(call("pay", amount=5), call("hog", seconds=4), "Done", "Done")
    ledger.hold()
    paying = await client.start("Pay", context=ledger.context, tool_timeout=3.5)
    await eventually(lambda: ledger.calls("pay"))
    await client.run("Hog")
    ledger.release()
    assert (await client.wait(paying.run_id)).steps[0].tool_result == "Paid 5"


async def test_a_tool_that_kills_its_workers_fails_and_spares_the_others(
    client, model, ledger, processes
):
    scripts = {
        "look": [call("look_up", item="tea"), "Done"],
        "crash": [call("segfault"), call("segfault"), "Done"],
    }
    model.respond(lambda request: scripts[request.messages[1].text][request.turn])

    async def supervise():
        while True:
            await (await processes.start("worker")).wait()

    supervisor = asyncio.create_task(supervise())
    try:
        ledger.hold()
        look = await client.start("look", context=ledger.context, tool_timeout=200)
        await eventually(lambda: ledger.calls("look_up"))
        crash = await client.start("crash", context=ledger.context)
        await eventually(lambda: len(ledger.calls("segfault")) == 2)
        ledger.release()
        async with asyncio.timeout(90):
            crash, look = await client.wait(crash.run_id), await client.wait(look.run_id)
    finally:
        supervisor.cancel()

    assert [step.status for step in crash.steps] == ["failed", "failed", "completed"]
    assert "segfault is taken to have crashed the worker" in crash.steps[0].tool_result
    assert (len(ledger.calls("segfault")), look.steps[0].status) == (3, "completed")


async def test_a_tool_that_hogs_threads_and_connections_stalls_no_other_run(make_settings, model):
    release, hogging = threading.Event(), []

    @register_tool(repeatable=True, timeout=200)
    async def greedy(ctx: ToolContext) -> str:
        """Hold a thread and a connection."""
        hogging.append(waiting := asyncio.ensure_future(asyncio.to_thread(release.wait)))
        async with ctx.database.pool.acquire():
            await waiting
        return "Done"

    model.script([call("greedy")] * 40, "[1]", "Done")
    async with Client(make_settings(), tools=[greedy]) as client:
        try:
            await client.start("Hog")
            await eventually(lambda: len(hogging) == 40)
            async with asyncio.timeout(60):
                assert (await client.run("List", output_schema={"type": "array"})).output == [1]
        finally:
            release.set()
