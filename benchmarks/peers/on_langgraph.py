"""LangGraph, with each checkpoint in Postgres before the next node runs.

The graph is the plain one of two nodes, a model and its tools, with no middleware.
"""

import os
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

from langchain_core.messages import AnyMessage
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.harness.workload import fetch


class DeltaState(TypedDict):
    """Checkpoints that hold what changed, not the whole conversation. It is opt-in and in beta."""

    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]


def graph(stream: bool) -> StateGraph:
    model = ChatOpenAI(model="instant", streaming=stream).bind_tools([fetch])

    async def ask(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(DeltaState if os.environ.get("DELTA") else MessagesState)
    graph.add_node("model", ask).add_node("tools", ToolNode([fetch]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition)


@asynccontextmanager
async def open_system():
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(
        os.environ["PEER_DATABASE"], max_size=20, kwargs=options
    ) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        graphs = {stream: graph(stream).compile(saver) for stream in (False, True)}

        async def run(name: str, goal: str, turns: int, stream: bool) -> str:
            config = {"configurable": {"thread_id": name}, "recursion_limit": 2 * turns + 10}
            state = await graphs[stream].ainvoke(
                {"messages": [("user", goal)]}, config, durability="sync"
            )
            return state["messages"][-1].content

        yield run
