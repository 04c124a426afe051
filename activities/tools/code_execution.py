"""The tool that runs model-written Python in this host's sandbox."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from perdure.activities.tools.sandbox import choose_sandbox
from perdure.activities.tools.sandbox.limits import MAX_CODE, MAX_OUTPUT, Execution, ExitReason
from perdure.errors import RetryTool, ToolError
from perdure.settings import Settings
from perdure.store.database import Database
from perdure.tools.context import ToolContext
from perdure.tools.registry import own_time_limit, register_tool

AT_ONCE = max(4, os.cpu_count() or 1)
_FAILURE_TAIL = 4_000


@asynccontextmanager
async def open_tools(
    settings: Settings, database: Database
) -> AsyncIterator[list[Callable[..., object]]]:
    sandbox = await choose_sandbox(settings)
    slots = asyncio.Semaphore(AT_ONCE)

    # Repeatable because the code can change nothing outside its sandbox.
    @register_tool(
        description=f"Run {sandbox.description}. No network or saved state. Returns the output.",
        repeatable=True,
    )
    async def code_execution(code: str, ctx: ToolContext) -> str:
        if len(code) > MAX_CODE:
            raise ToolError(f"The code has {len(code):,} characters. Send at most {MAX_CODE:,}.")
        allowed = own_time_limit(ctx)
        deadline = time.monotonic() + allowed
        try:
            await asyncio.wait_for(slots.acquire(), allowed / 2)
        except TimeoutError:
            raise RetryTool(f"All {AT_ONCE} sandboxes are busy. Try again shortly.") from None
        try:
            seconds = deadline - time.monotonic()
            return _result(await sandbox.run(code, seconds), seconds)
        finally:
            slots.release()

    yield [code_execution]


def _result(execution: Execution, seconds: float) -> str:
    """The model sees only the start of a long result, so what went wrong must be near it."""
    output = execution.output
    if execution.reason is ExitReason.FINISHED:
        return output or "The code ran and printed nothing. Use print() to see a value."
    if execution.reason is ExitReason.TOO_MUCH_OUTPUT:
        raise ToolError(f"Stopped at {MAX_OUTPUT:,} bytes of output. Print less.\n{output}")
    if len(output) > _FAILURE_TAIL:
        output = f"[Earlier output is left out.]\n{output[-_FAILURE_TAIL:]}"
    if execution.reason is ExitReason.OUT_OF_TIME:
        raise ToolError(f"The code timed out after {seconds:.1f} s. Make it do less.\n{output}")
    raise ToolError(output or "The code exited with status 1 and printed nothing.")
