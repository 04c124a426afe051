"""Your own Temporal workflow, with research and then an agent as its children."""

import asyncio
import os
import sys
from uuid import uuid4

from temporalio import workflow
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from perdure import Outcome, RunRequest


@workflow.defn
class Briefing:
    @workflow.run
    async def run(self, topic: str) -> str | None:
        report = await self.ask(RunRequest(goal=topic, kind="research"))
        goal = f"Sum this up in one sentence:\n\n{report.final_answer}"
        return (await self.ask(RunRequest(goal=goal, tools=[]))).final_answer

    async def ask(self, request: RunRequest) -> Outcome:
        return await workflow.execute_child_workflow(
            request.kind,
            request,
            id=f"{workflow.info().workflow_id}-{request.kind}",  # It becomes the run's id.
            task_queue="perdure",
            result_type=Outcome,
        )


async def main(topic: str) -> None:
    address = os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233")
    client = await Client.connect(address, data_converter=pydantic_data_converter)
    async with Worker(client, task_queue="briefings", workflows=[Briefing]):
        briefing = await client.execute_workflow(
            Briefing.run, topic, id=f"briefing-{uuid4().hex[:8]}", task_queue="briefings"
        )
    print(briefing)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
