"""The tools of the stored runs. Do not edit them: an approval holds for one description and schema.

Each call is logged in the worker's folder. While that holds a file named `hold`, no call returns.
"""

import asyncio
import json
from pathlib import Path

from perdure import ToolContext, register_tool


async def _log(ctx, tool, **args):
    with Path("calls.jsonl").open("a") as file:  # noqa: ASYNC230
        print(json.dumps([ctx.run_id, tool, *args.values()]), file=file)
    while Path("hold").exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.05)


@register_tool(repeatable=True, timeout=600)
async def look_up(ctx: ToolContext, item: str, times: int = 1) -> str:
    """Look an item up."""
    await _log(ctx, "look_up", item=item)
    return f"{item} costs 7 coins. " * times


@register_tool(approval=lambda args: args["amount"] > 50, timeout=600)
async def pay(ctx: ToolContext, amount: int) -> str:
    """Pay."""
    await _log(ctx, "pay", amount=amount)
    return f"Paid {amount} for {ctx.context['customer']}"
