"""The workload's tool, as a Perdure worker finds it."""

from benchmarks.harness import workload
from perdure import register_tool


@register_tool(repeatable=True)
async def fetch(page: int, size: int) -> str:
    """Read one page of the manual."""
    return await workload.fetch(page, size)


# Not repeatable, so each call is marked as begun before it runs: one more durable write.
@register_tool
async def fetch_once(page: int, size: int) -> str:
    """Read one page of the manual."""
    return await workload.fetch(page, size)
