import asyncio
from contextlib import AsyncExitStack

import pytest

from perdure.api import events
from perdure.testing import call
from tests.serving import events_of, serving
from tests.support import eventually, waiting


@pytest.fixture
async def held(client, model, ledger):
    """A run that waits for approval of its third step."""
    model.script(call("echo", text="a"), call("echo", text="b"), call("pay", amount=99), "Paid.")
    run = await client.start("Pay", context=ledger.context)
    return await waiting(client, run.run_id)


def stream(api, run, query="", **options):
    return api.stream("GET", f"/api/runs/{run.run_id}/stream{query}", **options)


async def numbered(response):
    return [event async for event in events_of(response) if event[0]]


async def open_streams(api, count):
    return f"perdure_open_streams {count}.0" in (await api.get("/metrics")).text


async def test_a_finished_run_replays_intact_and_closes(client, model):
    text = "汉" * 3_000 + "\u2028\x85\n\n😀"
    model.script(call("echo", text=text), "Done")
    run = await client.run("Echo")
    async with serving(client) as api:
        async with stream(api, run) as response:
            replayed = await numbered(response)
        assert response.headers["content-type"].startswith("text/event-stream")
        assert response.headers["x-accel-buffering"] == "no"
        assert [n for n, _, _ in replayed] == list(range(1, run.last_event_id + 1))
        assert replayed[1][2]["tool_result"] == text
        assert (replayed[-1][1], replayed[-1][2]["final_answer"]) == ("done", "Done")
        assert (await api.get(response.url)).content.isascii()

        listed = (await api.get(f"/api/runs/{run.run_id}/events?after=1")).json()["events"]
        assert [(e["id"], e["event"], e["data"]) for e in listed] == replayed[1:]
        async with stream(api, run, "?after=1", headers={"Last-Event-ID": "3"}) as response:
            assert await numbered(response) == replayed[3:]
        async with stream(api, run, headers={"Last-Event-ID": str(run.last_event_id)}) as response:
            assert response.status_code == 204
        async with stream(api, run, f"?after={run.last_event_id}") as response:
            assert response.status_code == 204
        assert (await api.get("/api/runs/none/stream")).status_code == 404
    await eventually(lambda: not events._frames)


async def test_text_arrives_as_it_is_written_without_ids(client, model):
    go_on = asyncio.Event()
    model.script(["Hel", go_on, "lo"])
    run, text = await client.start("Greet"), ""
    async with serving(client) as api, stream(api, run) as response:
        async for number, name, data in events_of(response):
            assert (number is None) == (name == "delta")
            if name == "delta":
                text = text[: data["offset"]] + data["text"]
                go_on.set()
    assert text == "Hello"


async def test_a_stop_ends_streams_and_another_process_goes_on_from_there(client, connect, held):
    async with serving(client) as api, stream(api, held) as response:
        seen = []
        async for number, _, _ in events_of(response):  # A cut connection would raise.
            seen.append(number)
            if number == held.last_event_id:
                await api.stop()
    await client.approve(held.run_id, 3)
    async with (
        serving(await connect(worker=False)) as api,
        stream(api, held, headers={"Last-Event-ID": str(seen[-1])}) as response,
    ):
        seen += [number for number, _, _ in await numbered(response)]
    assert seen == list(range(1, (await client.get(held.run_id)).last_event_id + 1))


async def test_many_streams_outlive_a_lost_listener_and_hold_no_connections(client, held):
    async with serving(client) as api, AsyncExitStack() as stack:
        responses = [await stack.enter_async_context(stream(api, held)) for _ in range(50)]
        assert (await api.get("/api/runs")).status_code == 200
        for response in responses[40:]:
            await response.aclose()
        await eventually(lambda: open_streams(api, 40))
        assert await client.database.pool.fetch(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = 'perdure-listener'"
        )
        await client.approve(held.run_id, 3)

        last = (await client.wait(held.run_id)).last_event_id
        for received in await asyncio.gather(*map(numbered, responses[:40])):
            assert [number for number, _, _ in received] == list(range(1, last + 1))
        await eventually(lambda: open_streams(api, 0))


async def test_a_quiet_stream_is_kept_alive_until_its_run_is_deleted(client, held, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE", 0.01)
    async with (
        serving(client) as api,
        stream(api, held, f"?after={held.last_event_id}") as response,
    ):
        lines = (line async for line in response.aiter_lines() if line)
        assert [await anext(lines), await anext(lines)] == ["retry: 1000", ": ping"]
        await client.delete(held.run_id)
        await eventually(lambda: open_streams(api, 0))
        assert (await api.get(response.url)).status_code == 404
