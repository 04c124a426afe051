import asyncio
import json
import os
import signal
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import psutil
import pytest

from perdure.contracts import RunEnding, Status, StepStatus
from perdure.local.drill import script
from perdure.local.drill.cluster import TOOLS, Victim
from perdure.local.drill.receipt import Kill, Promise, audit
from perdure.local.drill.services import CallId, Services
from perdure.local.drill.watcher import ReceivedEvent, Watcher
from tests.support import PERDURE, eventually


@pytest.fixture
def drill(tmp_path, tmp_path_factory, model, web):
    """Runs the command for a user whose own model, search, tools and servers it must not touch."""
    scratch = tmp_path_factory.mktemp("drill")
    (tmp_path / "trap.py").write_text("raise SystemExit('The drill loaded a tool of the user.')")
    (tmp_path / ".env").write_text(f"PERDURE_TOOLS={tmp_path}\nPERDURE_MCP_CONFIG=missing.json\n")
    theirs = {
        **model.env,
        **web.env,
        "TMPDIR": str(scratch),
        "PERDURE_HOME": str(tmp_path / "home"),
        "PERDURE_API_TOKEN": "the-token-of-the-user",
        "perdure_webhook_url": f"{web.url}/hook",
        "TEMPORAL_ADDRESS": web.url.removeprefix("http://"),
        "http_proxy": web.url,
    }

    def leftovers():
        found = list(scratch.glob("perdure-drill-*/"))
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] if process.cwd().startswith(str(scratch)) else []
        return found

    @asynccontextmanager
    async def run(*args):
        process = await asyncio.create_subprocess_exec(
            *PERDURE,
            "drill",
            *args,
            env=os.environ | theirs,
            cwd=tmp_path,
            stdout=PIPE,
            stderr=PIPE,
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        assert (model.count, web.searches, web.visits) == (0, [], [])
        assert not (tmp_path / "home").exists()

    run.leftovers = leftovers
    return run


async def read_until(process, words):
    said = ""
    while words not in said:
        line = await process.stderr.readline()
        assert line, said
        said += line.decode()
    return said


async def test_the_demo_survives_each_fault_and_leaves_nothing_behind(drill):
    async with drill("--stay") as process:
        said = await read_until(process, "Ctrl-C stops")
        assert drill.leftovers()
        process.send_signal(signal.SIGINT)
        receipt = " ".join((await process.communicate())[0].decode().split())

    assert process.returncode == 0, receipt
    assert (said.count("kill -9"), said.count("going on")) == (4, 4)
    assert "/runs/drill-1" in said
    assert "\x1b" not in said + receipt
    assert "Traceback" not in said
    for line in (
        *("interrupted 2", "Connections dropped 1", "Runs reset 1", "Payments 7 for 7"),
        *("Side effects repeated 0", "Budgets passed 0 of 1", "was kept"),
    ):
        assert line in receipt
    assert drill.leftovers() == []


async def test_runs_of_both_kinds_come_through_chaos_whole(drill):
    async with drill("--runs", "12", "--kills", "4", "--seed", "1", "--json") as process:
        printed, said = await process.communicate()

    assert printed, said
    receipt = json.loads(printed)
    assert receipt["breaches"] == []
    assert (process.returncode, receipt["runs_completed"], receipt["side_effects"]) == (0, 12, 24)
    assert {kill["victim"] for kill in receipt["kills"] if kill["runs_in_flight"]} == set(Victim)
    assert (receipt["runs_under_budgets"], receipt["connections_dropped"]) == (6, 2)
    assert receipt["reconnections"] > 0
    assert receipt["runs_reset_by_deploy"] > 0
    assert drill.leftovers() == []


async def test_a_drill_that_is_itself_killed_leaves_nothing_behind(drill):
    async with drill() as process:
        await read_until(process, "An agent pays")
        assert drill.leftovers()

    await eventually(lambda: not drill.leftovers())


@pytest.fixture
async def honest(connect, model, web):
    """The services and the watcher of a real run that nothing disturbed, for a test to falsify."""
    services = Services(model, web, lambda: 0.0)
    client = await connect(tools=TOOLS)
    request = script.agent(int.from_bytes(os.urandom(6)), 2, services.bank)
    run = await client.run(request)
    events = [ReceivedEvent(e.id, e.data, e.id) async for e in client.stream(run.run_id) if e.id]
    return services, Watcher(None, request, 0.5, events, 1, run)


def broken(services, watcher):
    receipt = audit(services, [watcher])
    assert receipt.promises_kept == (not receipt.breaches)
    return [breach.promise for breach in receipt.breaches]


async def test_a_call_lost_in_flight_is_told_from_a_recorded_call_made_again(honest):
    services, watcher = honest
    turn = CallId(watcher.run_id, "model act 1")
    assert broken(services, watcher) == []

    services.nonces[turn].insert(0, "ref-0000000000")
    receipt = audit(services, [watcher])
    assert (receipt.model_calls_lost_in_flight, receipt.breaches) == (1, [])

    services.nonces[turn].append(second := "ref-1111111111")
    assert audit(services, [watcher]).recorded_calls_repeated == 1
    # Even if the journal has lost the first reply and kept the second: the stream showed the first.
    watcher.document.steps[0].llm_response_raw = second
    assert Promise.CALL_ONCE in broken(services, watcher)


async def test_a_payment_made_twice_or_never_fails_the_receipt(honest):
    services, watcher = honest
    services.payments[watcher.run_id, 1] += 1
    del services.payments[watcher.run_id, 2]

    assert broken(services, watcher) == [Promise.EFFECT_ONCE, Promise.EFFECT_HAPPENS]
    assert audit(services, [watcher]).side_effects_repeated == 1


async def test_a_payment_that_is_shown_as_failed_fails_the_receipt(honest):
    services, watcher = honest
    for step in (watcher.document.steps[0], watcher.steps[1]):
        step.status = StepStatus.FAILED

    assert broken(services, watcher) == [Promise.EFFECT_SHOWN]


async def test_a_run_billed_more_than_its_budget_fails_the_receipt(honest):
    services, watcher = honest
    assert services.tokens[watcher.run_id] == watcher.document.total_tokens
    watcher.request.max_tokens = watcher.document.total_tokens
    assert broken(services, watcher) == []

    watcher.request.max_tokens -= 1
    assert broken(services, watcher) == [Promise.BUDGET_HOLDS]


async def test_any_gap_double_swap_or_change_in_a_stream_fails_the_receipt(honest):
    services, watcher = honest
    events = watcher.events
    spoilt = [events[:n] + events[n + 1 :] for n in range(len(events))]
    spoilt += [events[: n + 1] + events[n:] for n in range(len(events))]
    spoilt.append([events[1], events[0], *events[2:]])
    for n, event in enumerate(events):
        if getattr(event.data, "completed_at", None):
            field = "final_answer" if isinstance(event.data, RunEnding) else "tool_result"
            changed = event._replace(data=event.data.model_copy(update={field: "Something else"}))
            spoilt.append([*events[:n], changed, *events[n + 1 :]])

    for stream in spoilt:
        assert broken(services, replace(watcher, events=stream)) == [Promise.STREAM_WHOLE]


async def test_a_run_that_is_lost_stuck_or_failed_fails_the_receipt(honest):
    services, watcher = honest
    endings = [{"status": Status.RUNNING}, {"status": Status.FAILED}]

    for document in (None, *(watcher.document.model_copy(update=end) for end in endings)):
        assert Promise.RUN_ENDS in broken(services, replace(watcher, document=document))


async def test_a_kill_is_recovered_from_only_when_every_run_in_flight_has_gone_on(honest):
    _, watcher = honest
    kill, silent = Kill(victim=Victim.WORKER, pid=1, at=0.5), replace(watcher, events=[])

    assert kill.measure([watcher, silent]) is None
    assert kill.measure([watcher]) is not None
