"""Commands that cross each other, or the workflow, at the worst moment."""

import asyncio
from datetime import timedelta

import pytest

from perdure import worker as serving
from perdure.client import Client
from perdure.errors import NotFound
from perdure.runtime.temporal import Workflows
from perdure.store.database import Database
from perdure.store.journal import Journal, sql
from perdure.testing import call, fail
from tests.support import eventually


async def handle_of(client, run_id):
    temporal = (await client.workflows()).temporal
    latest = await temporal.get_workflow_handle(run_id).describe()
    return temporal.get_workflow_handle(run_id, run_id=latest.run_id)


@pytest.fixture
def slow_opening(monkeypatch):
    """Holds the first workflow just before it opens its run."""

    class Gate:
        reached, go, passed = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def held(database, query, values):
        await Gate.go.wait()
        try:
            return await row(database, query, **values)
        finally:
            Gate.passed.set()

    async def first_is_held(database, query, **values):
        if query is not sql.claim_run or Gate.reached.is_set():
            return await row(database, query, **values)
        Gate.reached.set()
        return await asyncio.shield(held(database, query, values))

    row = Database.row
    monkeypatch.setattr(Database, "row", first_is_held)
    yield Gate
    Gate.go.set()


def before_each_start(monkeypatch, delay):
    """Has a caller, but not the sweeper, wait for `delay()` before it starts a workflow."""
    caller, start = asyncio.current_task(), Workflows.start

    async def late(self, run, **options):
        if asyncio.current_task() is caller:
            await delay()
        await start(self, run, **options)

    monkeypatch.setattr(Workflows, "start", late)


async def test_a_cancelled_workflow_cannot_take_the_resumed_run(
    client, model, slow_opening, monkeypatch
):
    model.script("Done")
    run_id = (await client.start("Work")).run_id
    await slow_opening.reached.wait()
    await client.cancel(run_id)
    before_each_start(monkeypatch, lambda: slow_opening.go.set() or slow_opening.passed.wait())

    await client.resume(run_id)

    run = await client.wait(run_id)
    assert run.status == "completed", run.error


async def test_a_slow_resume_spares_the_workflow_that_the_sweeper_started(
    client, model, monkeypatch
):
    model.script(fail(401, "Bad key"), [held := asyncio.Event(), "Done"])
    run_id = (await client.run("Work")).run_id
    before_each_start(monkeypatch, lambda: model.wait_for(2))

    await client.resume(run_id)

    held.set()
    await (await handle_of(client, run_id)).result()
    assert (await client.get(run_id)).final_answer == "Done"


async def test_a_run_deleted_as_it_opens_stays_deleted(client, slow_opening):
    run_id = (await client.start("Private")).run_id
    await slow_opening.reached.wait()
    await client.delete(run_id)
    slow_opening.go.set()
    await slow_opening.passed.wait()
    with pytest.raises(NotFound):
        await client.get(run_id)


@pytest.mark.parametrize("ending", ["completed", "cancelled"])
async def test_a_script_that_exits_at_once_leaves_no_workflow_open(
    make_settings, connect, model, monkeypatch, ending
):
    async def slow_to_report(*given):
        outcome = await finish(*given)
        await asyncio.sleep(0.3)
        return outcome

    finish = Journal.finish
    monkeypatch.setattr(Journal, "finish", slow_to_report)
    model.script("Done" if ending == "completed" else [asyncio.Event()])
    async with Client(make_settings(), worker=True) as script:
        run_id = (await script.start("Work")).run_id
        await model.wait_for(1)
        await (script.wait if ending == "completed" else script.cancel)(run_id)

    handle = await handle_of(await connect(worker=False), run_id)
    assert (await handle.describe()).close_time


async def test_a_call_that_outlasts_a_graceful_stop_goes_to_the_next_worker(
    make_settings, connect, model, ledger, monkeypatch
):
    monkeypatch.setattr(serving, "_GRACE", timedelta(seconds=0.1))
    model.script([call("pay", amount=5), call("look_up", item="tea")], "Done")
    ledger.hold()
    async with Client(make_settings(), worker=True) as leaving:
        run_id = (await leaving.start("Work", context=ledger.context)).run_id
        await eventually(lambda: ledger.calls("pay") and ledger.calls("look_up"))
    ledger.release()

    run = await (await connect()).wait(run_id)

    assert [step.status for step in run.steps] == ["interrupted", "completed", "completed"]
    assert len(ledger.calls("pay")) == 1
