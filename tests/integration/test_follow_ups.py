"""A conversation of follow-ups goes on, however long it gets."""

import asyncio

from perdure.testing import call
from tests.support import researcher


async def follow_up(client, run, message, **changes):
    return await client.wait((await client.fork(run.run_id, message=message, **changes)).run_id)


def letter(n):
    return f"Letter {n} begins. " + "lorem ipsum " * 2_000 + f"Letter {n} ends."


async def test_long_messages_are_condensed_and_none_is_lost_unread(connect, model):
    client = await connect(token_threshold=30_000)
    model.respond(lambda r: "A summary." if "You condense" in r.text else "Noted")
    run = await client.run("Take notes", max_iter=3, tools=[])
    for n in range(10):
        run = await follow_up(client, run, letter(n))
        assert (run.status, run.request.max_iter) == ("completed", 3), run.error
        assert model.requests[-1].messages[-1].text == letter(n)

    condensed = "".join(r.text for r in model.requests if "You condense" in r.text)
    last = model.requests[-1]
    assert [(letter(n) in condensed) + (letter(n) in last.text) for n in range(10)] == [1] * 10
    assert (await client.prompt(run.run_id, run.step_count)).messages == last.messages


async def test_more_unread_messages_than_fit_are_read_over_several_turns(connect, model):
    client = await connect(token_threshold=20_000)
    model.script([held := asyncio.Event(), "First"])
    model.respond(lambda r: "A summary." if "You condense" in r.text else "Noted")
    run = await client.start("Take notes", tools=[])
    await model.wait_for(1)
    for n in range(5):
        await client.tell(run.run_id, letter(n))
    held.set()
    run = await client.wait(run.run_id)
    assert run.status == "completed", run.error
    assert [text for step in run.steps for text in step.messages] == [*map(letter, range(5))]


async def test_a_message_longer_than_the_window_is_clipped_and_ends_nothing(client, model):
    model.respond(lambda _: "Noted")
    run = await follow_up(client, await client.run("Take notes"), "汉" * 99_000)
    assert "Clipped" in model.requests[-1].messages[-1].text
    assert (await client.prompt(run.run_id, run.step_count)).messages == model.requests[-1].messages
    assert (await follow_up(client, run, "And now?")).status == "completed"


async def test_research_goes_on_through_long_follow_ups(connect, model, web):
    client = await connect(token_threshold=20_000)
    web.page("tide", "The tide is 3 metres high.")
    model.respond(researcher(["tide"]))
    run = await client.run("Tides", kind="research", memory=False, max_rounds=1)
    for n in range(4):
        run = await follow_up(client, run, letter(n))
        assert run.status == "completed", run.error


async def test_each_follow_up_gets_max_iter_turns_and_sees_the_closing_answer(client, model):
    model.respond(lambda r: call("echo", text="again") if r.tools else f"Answer {model.count}")
    run = await client.run("Loop", max_iter=2)
    for _ in range(3):
        calls, answer = model.count, run.final_answer
        run = await follow_up(client, run, "Go on")
        assert (run.status, model.count - calls) == ("max_iter", 3)
        assert [m.text for m in model.requests[calls].messages[-2:]] == [answer, "Go on"]


async def test_a_follow_up_sees_an_answer_that_code_wrote(client, model):
    model.script(*[call("echo", text="a clue")] * 2, "Done")
    parent = await client.run("Loop", max_iter=1)
    await follow_up(client, parent, "Well?")
    answer = model.requests[-1].messages[-2]
    assert (answer.role, answer.text) == ("assistant", parent.final_answer)
