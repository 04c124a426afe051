import asyncio

import pytest
from temporalio.service import RPCError

from perdure.errors import Conflict, Invalid, NotFound
from perdure.testing import call, fail
from tests.support import eventually, until, waiting

DONE = call("task_complete", answer="Done")


def counting(turns):
    """A model that looks up one item a turn, and then answers."""
    return lambda r: call("look_up", item=str(r.turn)) if r.turn < turns and r.tools else "Counted"


@pytest.fixture
def start(client, ledger):
    async def start(goal="Work", **fields):
        return (await client.start(goal, context=ledger.context, **fields)).run_id

    return start


async def test_a_call_waits_for_approval_while_its_siblings_run(client, model, ledger, start):
    model.script([call("pay", amount="60"), call("pay", amount=5)], DONE)
    run_id = await start()
    run = await until(
        client, run_id, lambda run: [s.status for s in run.steps] == ["waiting", "completed"]
    )
    assert (run.status, run.reason) == ("waiting", "Step 1 (pay) needs approval.")
    assert [made["amount"] for made in ledger.calls("pay")] == [5]

    for wrong in (2, 9):
        with pytest.raises(Conflict, match="Decide on a step that is waiting"):
            await client.approve(run_id, wrong)
    await client.approve(run_id, 1, tool_args={"amount": 55}, by="Ada")
    with pytest.raises(Conflict, match="already been approved"):
        await client.deny(run_id, 1)

    step = (await client.wait(run_id)).steps[0]
    assert [made["amount"] for made in ledger.calls("pay")] == [5, 55]
    assert (step.approval.by, step.proposed_args) == ("Ada", {"amount": "60"})
    assert "changed the arguments" in model.requests[1].results[0]


async def test_a_denied_call_never_runs_and_the_model_learns_why(client, model, ledger, start):
    model.script(call("look_up", item="salaries"), DONE)
    await waiting(client, run_id := await start(approve=["look_up"]))
    await client.deny(run_id, 1, reason="That is private.")
    assert (await client.wait(run_id)).steps[0].status == "denied"
    assert "That is private." in model.requests[1].results[0]
    assert not ledger.calls("look_up")


async def test_an_edit_that_the_tool_would_refuse_leaves_the_step_waiting(client, model, start):
    model.script(call("pay", amount=60), DONE)
    await waiting(client, run_id := await start())
    with pytest.raises(Invalid, match="amount"):
        await client.approve(run_id, 1, tool_args={"amont": 5})
    assert (await client.step(run_id, 1)).status == "waiting"


async def test_approval_is_still_needed_after_a_resume_and_in_a_fork(client, model, ledger, start):
    model.script(call("pay", amount=60))
    model.respond(lambda _: DONE)
    await waiting(client, run_id := await start())
    fork = await client.fork(run_id)
    await client.cancel(run_id)
    await client.resume(run_id)
    await waiting(client, run_id)
    await waiting(client, fork.run_id)
    assert not ledger.calls("pay")

    await client.approve(run_id, 1)
    await client.wait(run_id)
    assert len(ledger.calls("pay")) == 1
    assert (await client.get(fork.run_id)).status == "waiting"


async def test_a_call_that_timed_out_needs_approval_to_run_again(client, model, ledger, start):
    model.script(call("pay", amount=5), call("pay", amount="5.0"), DONE)
    ledger.hold()
    run = await waiting(client, run_id := await start(tool_timeout=0.5))
    assert "may have run" in run.steps[0].tool_result
    ledger.release()
    await client.approve(run_id, 2)
    await client.wait(run_id)
    first, second = ledger.calls("pay")
    assert first["key"] == second["key"]


async def test_a_message_reaches_the_next_turn_once(client, model, ledger, start):
    model.respond(counting(3))
    ledger.hold()
    run_id = await start()
    await eventually(lambda: ledger.calls("look_up"))
    assert (await client.tell(run_id, "In euros")).unread_messages == ["In euros"]
    ledger.release()
    run = await client.wait(run_id)
    assert [request.text.count("In euros") for request in model.requests] == [0, 1, 1, 1]
    assert [step.messages for step in run.steps] == [[], ["In euros"], [], []]
    with pytest.raises(Conflict, match="Fork it"):
        await client.tell(run_id, "Too late")


async def test_a_message_during_the_last_turn_is_answered(client, model, start):
    model.script([held := asyncio.Event(), "First"], "Second")
    run_id = await start()
    await model.wait_for(1)
    await client.tell(run_id, "One more thing")
    held.set()
    assert (await client.wait(run_id)).final_answer == "Second"


async def test_cancel_ends_a_model_stream(client, model, start):
    model.script(call("echo", text="kept"), ["Hel", asyncio.Event()])
    run_id = await start()
    await model.wait_for(2)
    run = await client.cancel(run_id)
    await model.wait_until(lambda: model.requests[1].hung_up)
    assert (run.status, run.steps[0].tool_result, model.count) == ("cancelled", "kept", 2)
    assert (await client.cancel(run_id)).status == "cancelled"


async def test_cancel_ends_a_tool_and_a_resume_does_not_repeat_it(client, model, ledger, start):
    model.script(call("pay", amount=5), DONE)
    ledger.hold()
    run_id = await start()
    await eventually(lambda: ledger.calls("pay"))
    assert (await client.cancel(run_id)).steps[0].status == "interrupted"
    await eventually(lambda: ledger.calls("pay was cancelled"))
    assert model.count == 1

    await client.resume(run_id)

    assert (await client.wait(run_id)).steps[0].status == "interrupted"
    assert len(ledger.calls("pay")) == 1
    assert (await client.replay(run_id)).matches


async def test_cancel_holds_with_no_worker(connect, model):
    alone = await connect(worker=False)
    run = await alone.start("Never")
    assert (await alone.cancel(run.run_id)).status == "cancelled"
    model.script("Later")
    assert (await (await connect()).run("Next")).final_answer == "Later"
    assert model.count == 1


async def test_a_run_that_failed_on_a_retired_model_resumes_on_another(
    client, model, ledger, start
):
    usual = counting(35)
    retired = fail(400, "Gone", code="model_decommissioned")
    model.respond(lambda r: retired if r.turn == 29 and r.model == "scripted" else usual(r))
    run = await client.wait(run_id := await start(max_iter=50))
    assert (run.status, len(run.steps), model.count) == ("failed", 29, 30)
    assert "PERDURE_MODEL" in run.error

    await client.resume(run_id, model="successor")

    run = await client.wait(run_id)
    assert (run.status, run.error, run.model) == ("completed", None, "successor")
    assert [(r.model, r.turn) for r in model.requests[30:]] == [
        ("successor", n) for n in range(29, 36)
    ]
    assert len(ledger.calls("look_up")) == 35
    events = [event async for event in client.stream(run_id)]
    assert [event.data.status for event in events if event.event == "done"] == ["completed"]


async def test_a_limited_run_resumes_with_a_higher_limit(client, model, start):
    model.respond(counting(4))
    run_id = await start(max_iter=2)
    assert (await client.wait(run_id)).status == "max_iter"
    with pytest.raises(Conflict, match="higher max_iter"):
        await client.resume(run_id)
    await client.resume(run_id, max_iter=9)
    assert (await client.wait(run_id)).status == "completed"
    assert [request.turn for request in model.requests] == [0, 1, 2, 2, 3, 4]
    with pytest.raises(Conflict, match="fork it"):
        await client.resume(run_id)


async def test_a_fork_pays_only_for_its_own_turns_and_outlives_its_parent(
    client, model, ledger, start
):
    model.respond(counting(4))
    parent = await client.wait(await start())
    model.requests.clear()

    fork = await client.fork(parent.run_id, at=3, model="other", message="Go faster")
    fork = await client.wait(fork.run_id)

    assert [(r.model, r.turn) for r in model.requests] == [("other", 2), ("other", 3), ("other", 4)]
    assert model.requests[0].messages[-1].text == "Go faster"
    assert fork.total_tokens == sum(r.input_tokens + r.output_tokens for r in model.requests)
    assert [step.inherited for step in fork.steps] == [True, True, False, False, False]
    assert await client.get(parent.run_id) == parent
    await client.delete(parent.run_id)
    assert await client.get(fork.run_id) == fork
    assert (await client.prompt(fork.run_id, 2)).messages[-1].text == "0 costs 7 coins"
    with pytest.raises(Invalid, match="has 5 steps"):
        await client.fork(fork.run_id, at=6)


async def test_a_fork_at_the_end_is_a_follow_up_with_turns_of_its_own(client, model, start):
    model.script("Paris", "Two million")
    parent = await client.wait(await start(max_iter=1))
    fork = await client.wait((await client.fork(parent.run_id, message="How big?")).run_id)
    assert (fork.status, fork.final_answer) == ("completed", "Two million")
    assert [message.text for message in model.requests[1].messages[2:]] == ["Paris", "How big?"]


async def test_delete_removes_every_row_and_the_history(client, model, web, start):
    web.page("tea", "Tea is a leaf.")
    model.script(call("web_search", query="tea"), [asyncio.Event()])
    run_id = await start()
    await model.wait_for(2)
    pool = client.database.pool
    internal = await pool.fetchval("SELECT id FROM runs WHERE run_id = $1", run_id)

    await client.delete(run_id)

    with pytest.raises(NotFound):
        await client.get(run_id)
    with_runs = "SELECT table_name FROM information_schema.columns WHERE column_name = 'run'"
    for (table,) in await pool.fetch(with_runs):
        assert not await pool.fetch(f"SELECT FROM {table} WHERE run = $1", internal), table
    await model.wait_until(lambda: model.requests[1].hung_up)

    async def is_gone():
        try:
            await (await client.workflows()).temporal.get_workflow_handle(run_id).fetch_history()
        except RPCError as error:
            return error.status.name == "NOT_FOUND"

    await eventually(is_gone)


async def test_calls_queue_for_the_model_without_timing_out(connect, model):
    client = await connect(model_concurrency=2, model_timeout=3)
    busy, most = 0, 0

    @model.respond
    async def slowly(_):
        nonlocal busy, most
        most = max(most, busy := busy + 1)
        await asyncio.sleep(0.7)
        busy -= 1
        return "Done"

    runs = await asyncio.gather(*(client.run(f"Run {n}") for n in range(12)))
    assert {run.status for run in runs} == {"completed"}
    assert (most, model.count) == (2, 12)


async def test_runs_are_listed_newest_first_by_page_and_found_by_text(client, model):
    model.respond(lambda _: "Done")
    word = client.settings.task_queue
    ids = [(await client.run(f"{word} {n}0% off")).run_id for n in range(3)]
    first = await client.list(q=word.upper(), limit=2)
    second = await client.list(q=word, limit=2, cursor=first.next)
    assert ([run.run_id for run in first.runs + second.runs], second.next) == (ids[::-1], None)
    assert [run.run_id for run in (await client.list(q=f"{word} 10%")).runs] == [ids[1]]
    assert not (await client.list(q=f"{word}%off")).runs
    assert ids[2] in [run.run_id for run in (await client.list(q="0% O")).runs]
    assert not (await client.list(q=word, status="failed")).runs


async def test_a_fork_of_a_fork_keeps_the_conversation_and_has_whole_events(client, model, start):
    model.script("Paris", "Two million", "The Seine")
    run = await client.wait(await start())
    for message in ("How big?", "Which river?"):
        run = await client.wait((await client.fork(run.run_id, message=message)).run_id)
    said = [message.text for message in model.requests[2].messages[2:]]
    assert said == ["Paris", "How big?", "Two million", "Which river?"]
    events = [event async for event in client.stream(run.run_id)]
    assert [event.id for event in events] == list(range(1, run.last_event_id + 1))
    assert [event.event for event in events] == ["step", "step", "step", "status", "done"]
    assert not [event async for event in client.stream(run.run_id, after=10**12)]


async def test_messages_sent_while_a_run_waits_reach_the_next_turn(client, model, start):
    model.script(fail(429, headers={"Retry-After": "1"}), call("pay", amount=60), DONE)
    await waiting(client, run_id := await start())
    await client.tell(run_id, "In euros")
    await until(client, run_id, lambda run: "approval" in (run.reason or ""))
    await client.tell(run_id, "Then stop")
    await client.approve(run_id, 1)
    run = await client.wait(run_id)
    assert [step.messages for step in run.steps] == [["In euros"], ["Then stop"]]


async def test_a_resume_with_fewer_turns_than_were_taken_closes_at_once(client, model, start):
    usual = counting(9)
    model.respond(lambda r: fail(401, "Bad key") if r.turn == 3 and r.tools else usual(r))
    run_id = await start()
    assert (await client.wait(run_id)).status == "failed"
    await client.resume(run_id, max_iter=1)
    run = await client.wait(run_id)
    assert (run.status, run.final_answer, model.count) == ("max_iter", "Counted", 5)
