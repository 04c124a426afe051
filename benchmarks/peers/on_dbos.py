"""pydantic-ai on DBOS. Model calls are steps, and so is the tool, which by default is not."""

import os
from contextlib import asynccontextmanager

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability

from benchmarks.harness.workload import fetch
from benchmarks.peers.pydantic_agent import UNLIMITED, agents

DBOS(
    config={
        "name": "peer",
        "log_level": "WARNING",
        "system_database_url": os.environ["PEER_DATABASE"],
    }
)
AGENTS = agents(DBOSDurability, DBOS.step()(fetch))


@DBOS.workflow()
async def reading(goal: str, stream: bool) -> str:
    return (await AGENTS[stream].run(goal, usage_limits=UNLIMITED)).output


@asynccontextmanager
async def open_system():
    async def run(name: str, goal: str, turns: int, stream: bool) -> str:
        return await reading(goal, stream)

    DBOS.launch()
    yield run
    DBOS.destroy()
