from collections import Counter

import pytest

from perdure.errors import Invalid
from perdure.testing import call
from tests.support import researcher

# All tests share one database, so these look at what their own runs add to it.


def tool_calls(stats):
    calls = Counter({(tool.name, "calls"): tool.calls for tool in stats.tools})
    return calls + Counter({(tool.name, "failures"): tool.failures for tool in stats.tools})


async def test_spend_and_tools_are_counted_once_though_a_fork_keeps_them(connect, model):
    client = await connect(model_prices={"counted": (1, 2)})
    model.script([call("echo", text="a"), call("explode")], "First", "Second")
    before = await client.stats()
    parent = await client.run("Count", model="counted")
    fork = await client.wait((await client.fork(parent.run_id, at=3)).run_id)

    stats = await client.stats()

    [spend] = [each for each in stats.models if each.model == "counted"]
    assert (spend.calls, spend.tokens) == (3, parent.total_tokens + fork.total_tokens)
    assert spend.cost == pytest.approx(parent.total_cost + fork.total_cost)
    assert stats.total_tokens - before.total_tokens == spend.tokens
    assert stats.by_status["completed"] - before.by_status["completed"] == 2
    assert stats.runs == sum(stats.by_kind.values()) == sum(day.runs for day in stats.by_day)
    assert tool_calls(stats) - tool_calls(before) == {
        ("echo", "calls"): 1,
        ("explode", "calls"): 1,
        ("explode", "failures"): 1,
    }


async def test_later_rounds_are_credited_with_their_cost_and_their_sources(client, model, web):
    web.page("/a", "Quokkas live on Rottnest Island.")
    web.page("/b", "Wombats dig long burrows.")
    gaps = iter([["wombats burrows"]])
    model.respond(researcher(["quokkas"], gaps=lambda: next(gaps, [])))
    before = (await client.stats()).reflect
    run = await client.run("Marsupials", kind="research", memory=False)
    await client.wait((await client.fork(run.run_id, at=run.step_count)).run_id)
    await client.run("Marsupials", kind="research", memory=False)

    loop = (await client.stats()).reflect

    assert (loop.runs - before.runs, loop.looped_back - before.looped_back) == (2, 1)
    later = [step for step in run.steps if step.round == 2]
    assert loop.later_tokens - before.later_tokens == sum(step.tokens_used for step in later) > 0
    assert loop.later_ms > before.later_ms
    assert loop.cited_sources - before.cited_sources == 3
    assert loop.later_cited_sources - before.later_cited_sources == 1
    assert loop.later_cited_share == loop.later_cited_sources / loop.cited_sources


async def test_the_window_leaves_older_runs_out(client, model):
    model.script("Done")
    run = await client.run("Old")
    await client.database.pool.execute(
        "UPDATE runs SET created_at = now() - interval '40 days' WHERE run_id = $1", run.run_id
    )

    month, year = await client.stats(), await client.stats(days=365)

    assert (len(month.by_day), len(year.by_day)) == (30, 365)
    assert year.total_tokens - month.total_tokens == run.total_tokens
    with pytest.raises(Invalid, match="days is 0"):
        await client.stats(days=0)
