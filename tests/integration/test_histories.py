"""Histories that this version of the workflows recorded must replay on this code.

After an intended change, raise `VERSION` and run this file: missing histories are recorded.
"""

import asyncio
import json
import os
from itertools import count
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory

from perdure.runtime.replay import replay
from perdure.testing import call, fail
from perdure.workflows.agent import AgentWorkflow
from perdure.workflows.protocol import VERSION
from tests.support import question_of, researcher, until

HISTORIES = Path(__file__).parents[1] / "histories" / str(VERSION)


async def agent_with_approval_and_summary(client, model):
    long = call("echo", text="lorem ipsum ", times=500)
    limited = fail(429, headers={"Retry-After": "0.1"})
    model.script(
        limited, [long, call("hand_over")], long, "A summary.", call("block", seconds=0), "Closing"
    )
    run = await client.start("Work", approve=["block"], max_iter=3, tools=["echo", "block"])
    run = await until(client, run.run_id, lambda run: "approval" in (run.reason or ""))
    await client.approve(run.run_id, run.step_count)
    return run, "max_iter"


async def agent_steered_past_its_answer(client, model):
    model.script([held := asyncio.Event(), "First"], call("task_complete", answer="Second"))
    run = await client.start("Work")
    await model.wait_for(1)
    await client.tell(run.run_id, "More")
    held.set()
    return run, "completed"


async def agent_past_its_deadline(client, model):
    model.respond(lambda _: [asyncio.Event()])
    return await client.start("Work", deadline=2), "over_budget"


async def agent_cancelled(client, model):
    model.script([asyncio.Event()])
    run = await client.start("Work")
    await model.wait_for(1)
    return await client.cancel(run.run_id), "cancelled"


async def research_of_two_rounds(client, model):
    numbers = count()
    usual = researcher(["tide", "moon"], gaps=lambda: [f"tide {next(numbers)}"])
    model.respond(lambda r: fail(400, "Filtered") if question_of(r) == "moon" else usual(r))
    return await client.start("Tides", kind="research", max_rounds=2, memory=False), "completed"


async def research_over_budget(client, model):
    return await client.start("Tide", kind="research", max_tokens=50, memory=False), "over_budget"


SCENARIOS = [
    agent_with_approval_and_summary,
    agent_steered_past_its_answer,
    agent_past_its_deadline,
    agent_cancelled,
    research_of_two_rounds,
    research_over_budget,
]


def stored(name, folder=HISTORIES):
    return WorkflowHistory.from_json(name, (folder / f"{name}.json").read_text())


def without_this_machine(fields):
    if "normalName" in fields:  # A worker's own queue, which is named after its host.
        return {"name": "sticky"}
    return {k: v for k, v in fields.items() if k not in ("identity", "stackTrace")}


async def record(scenario, client, model):
    run, status = await scenario(client, model)
    assert (await client.wait(run.run_id)).status == status
    handle = (await client.workflows()).temporal.get_workflow_handle(run.run_id)
    events = [event async for event in handle.fetch_history_events(wait_new_event=True)]
    text = WorkflowHistory(run.run_id, events).to_json()
    compact = json.dumps(json.loads(text, object_hook=without_this_machine), separators=(",", ":"))
    HISTORIES.mkdir(exist_ok=True)
    (HISTORIES / f"{scenario.__name__}.json").write_text(compact + "\n")


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_a_recorded_history_replays(scenario, connect, model, web):
    if not (HISTORIES / f"{scenario.__name__}.json").exists() and not os.environ.get("CI"):
        web.page("tide", "The tide is 3 metres high.")
        await record(scenario, await connect(token_threshold=3_000), model)
    replayed = await replay([stored(scenario.__name__)])
    assert (replayed.matches, replayed.older_code) == (True, False), replayed.detail


@workflow.defn(name="agent", sandboxed=False)
class ChangedAgent:
    @workflow.run
    async def run(self, request):
        await workflow.sleep(1)
        return await AgentWorkflow().run(request)


async def test_replay_notices_a_workflow_that_has_changed():
    replayed = await replay([stored("agent_steered_past_its_answer")], [ChangedAgent])
    assert not replayed.matches
    assert "ondeterminism" in replayed.detail


async def test_a_history_of_an_earlier_version_is_no_departure():
    replayed = await replay([stored("agent_steered_past_its_answer", HISTORIES.with_name("1"))])
    assert (replayed.matches, replayed.older_code) == (True, True)
