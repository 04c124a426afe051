"""The tools of the workflow tests. Each call is logged to the file that `context` names."""

import asyncio
import builtins
import json
import os
import signal
import time
from pathlib import Path

from perdure import RetryTool, ToolContext, ToolError, register_tool


def _log(ctx, tool, **args):
    """Write the call down, and return how many calls of this tool there have been."""
    path = Path(ctx.context["log"])
    with path.open("a") as file:
        print(json.dumps({"tool": tool, "key": ctx.idempotency_key, **args}), file=file)
    return sum(json.loads(line)["tool"] == tool for line in path.read_text().splitlines())


async def _while_held(ctx):
    """A test holds calls in flight by making this file, and lets them go by removing it."""
    hold = Path(ctx.context["log"]).with_suffix(".hold")
    while hold.exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


@register_tool(repeatable=True)
async def echo(text: str, times: int = 1) -> str:
    """Say it back."""
    return text * times


@register_tool(repeatable=True)
async def look_up(ctx: ToolContext, item: str) -> str:
    """Look an item up."""
    _log(ctx, "look_up", item=item)
    await _while_held(ctx)
    return f"{item} costs 7 coins"


@register_tool(approval=lambda args: args["amount"] > 50)
async def pay(ctx: ToolContext, amount: float) -> str:
    """Pay."""
    _log(ctx, "pay", amount=amount)
    try:
        await _while_held(ctx)
    except asyncio.CancelledError:
        _log(ctx, "pay was cancelled")
        raise
    return f"Paid {amount:g}"


@register_tool
def pay_blocking(ctx: ToolContext, amount: float) -> str:
    """Pay, in a thread."""
    _log(ctx, "pay", amount=amount)
    while Path(ctx.context["log"]).with_suffix(".hold").exists():
        time.sleep(0.02)
    return f"Paid {amount:g}"


@register_tool
async def pay_and_drop(
    ctx: ToolContext, amount: float, memo: str = "", error: str = "ConnectionResetError"
) -> str:
    """Pay, and the first time raise an error before the bank's answer comes."""
    if _log(ctx, "pay", amount=amount) == 1:
        raise ToolError("Declined.") if error == "ToolError" else getattr(builtins, error)()
    return f"Paid {amount:g}"


@register_tool(repeatable=True)
async def hog(seconds: float) -> str:
    """Block the event loop."""
    time.sleep(seconds)  # noqa: ASYNC251
    return "Awake"


@register_tool(repeatable=True)
def segfault(ctx: ToolContext) -> str:
    """Take the worker down."""
    _log(ctx, "segfault")
    os.kill(os.getpid(), signal.SIGSEGV)


@register_tool(repeatable=True)
async def ask(ctx: ToolContext, question: str) -> str:
    """Ask the model."""
    return await ctx.model.ask(question)


@register_tool
async def flaky(ctx: ToolContext, failures: int) -> str:
    """Fail in passing, so many times."""
    if _log(ctx, "flaky") <= failures:
        raise RetryTool("The line is busy.", after=0.01)
    return "Through"


@register_tool(repeatable=True)
def block(seconds: float) -> str:
    """Hold a thread."""
    time.sleep(seconds)
    return "Awake"


@register_tool(repeatable=True)
async def explode(ctx: ToolContext) -> str:
    """Raise, with the worker's key in the message."""
    key = ctx.settings.openai_api_key
    raise RuntimeError(f"boom {key.get_secret_value() if key else ''}")


@register_tool(terminal=True, repeatable=True)
async def hand_over(team: str) -> dict:
    """Hand the case over."""
    return {"team": team}
