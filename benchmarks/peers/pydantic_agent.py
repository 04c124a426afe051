"""The pydantic-ai agent that runs on both Temporal and DBOS."""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel

UNLIMITED = UsageLimits(request_limit=None)


def agents(durability, tool) -> dict[bool, Agent]:
    """One that does not stream, and one that does."""
    return {
        stream: Agent(
            OpenAIChatModel("instant"),
            name="streaming" if stream else "plain",
            tools=[tool],
            capabilities=[durability(event_stream_handler=_drain if stream else None)],
        )
        for stream in (False, True)
    }


async def _drain(_, events) -> None:
    async for _ in events:
        pass
