"""pydantic-ai on Temporal. Model and tool calls are activities, dispatched eagerly."""

import os
from contextlib import asynccontextmanager

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
    from temporalio.client import Client
    from temporalio.service import GrpcCompression
    from temporalio.worker import Worker
    from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

    from benchmarks.harness.workload import fetch
    from benchmarks.peers.pydantic_agent import UNLIMITED, agents

AGENTS = agents(TemporalDurability, fetch)


@workflow.defn
class Reading:
    __pydantic_ai_agents__ = tuple(AGENTS.values())

    @workflow.run
    async def run(self, goal: str, stream: bool) -> str:
        return (await AGENTS[stream].run(goal, usage_limits=UNLIMITED)).output


@asynccontextmanager
async def open_system():
    client = await Client.connect(
        os.environ["PEER_TEMPORAL"],
        plugins=[PydanticAIPlugin()],
        grpc_compression=GrpcCompression.NONE,  # As Perdure has it on loopback.
    )

    async def run(name: str, goal: str, turns: int, stream: bool) -> str:
        return await client.execute_workflow(
            Reading.run, args=[goal, stream], id=name, task_queue="peer", request_eager_start=True
        )

    # Or the sandbox would build the agents and their HTTP clients again for every run.
    sandbox = SandboxedWorkflowRunner(
        SandboxRestrictions.default.with_passthrough_modules(__name__)
    )
    async with Worker(client, task_queue="peer", workflows=[Reading], workflow_runner=sandbox):
        yield run
