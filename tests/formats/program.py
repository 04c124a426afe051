"""A user's program, which runs on both sides of an upgrade: a parent workflow, and a reader."""

from dataclasses import asdict

from pydantic_core import to_jsonable_python
from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@workflow.defn
class Parent:
    @workflow.run
    async def run(self, request: dict) -> dict:
        return await workflow.execute_child_workflow(
            "agent", request, id="child", task_queue="perdure"
        )


def parent_worker(temporal):
    runner = UnsandboxedWorkflowRunner()
    return Worker(temporal, task_queue="parents", workflows=[Parent], workflow_runner=runner)


async def read_run(client, run_id):
    """All that a client shows of a run, as JSON."""
    run = await client.get(run_id)
    events = []
    while batch := await client.events(run_id, after=events[-1].id if events else 0):
        events += batch
    prompts = [await client.prompt(run_id, step.step_number) for step in run.steps]
    return to_jsonable_python(
        {
            "run": run,
            "events": events,
            "prompts": [prompt and _prompt(prompt) for prompt in prompts],
            "sources": [await client.source(run_id, source.n) for source in run.sources],
        }
    )


def _prompt(prompt):
    fields = asdict(prompt)
    for message in fields["messages"]:
        message.pop("encoded", None)  # A cache.
    return fields
