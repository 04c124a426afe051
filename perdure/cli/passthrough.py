"""Temporal's own command line, pointed at this stack."""

import asyncio
import os
from itertools import pairwise

from perdure.cli.attending import finish_picked_up, introduce_worker
from perdure.cli.output import say
from perdure.cli.process import catch_signal, exit_code
from perdure.cli.session import load_settings, worker_command, working
from perdure.client import Client
from perdure.local.programs import temporal_cli
from perdure.settings import Settings

_NEED_NO_SERVER = {"--help", "-h", "--version", "-v"}
_AWAIT_A_WORKER = {("workflow", "execute"), ("workflow", "result")}
_LEAVE_WORK = {("workflow", "start"), ("workflow", "reset"), ("schedule", "create")}


async def run_temporal(args: list[str]) -> int:
    settings, words = load_settings(), set(pairwise(args))
    if not args or args[0] == "help" or not _NEED_NO_SERVER.isdisjoint(args):
        return await _call(settings, args, {})
    awaits = bool(words & _AWAIT_A_WORKER)
    opening = working(settings, standby=None) if awaits else Client(settings, worker=False)
    async with opening as client:
        if awaits:
            await _mention_missing_worker(client)
        picked_up = introduce_worker(client)
        variables = {} if client.stack.embedded else settings.temporal_variables()
        variables["TEMPORAL_ADDRESS"] = client.stack.temporal_address
        code = await _call(settings, args, variables)
        if code == 0 and words & _LEAVE_WORK:
            await _mention_missing_worker(client)
        if code == 0:
            await finish_picked_up(client, picked_up)
        return code


async def _mention_missing_worker(client: Client) -> None:
    if await client.profile() is None:
        command = worker_command(client)
        say(
            f"No worker is up, so nothing runs until you start `perdure {command}`.", style="yellow"
        )


async def _call(settings: Settings, args: list[str], variables: dict[str, str]) -> int:
    # A key or a namespace that is meant for another Temporal must not reach the embedded one.
    others = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    program = await temporal_cli(settings)
    with catch_signal() as caught:
        child = await asyncio.create_subprocess_exec(program, *args, env=others | variables)
        caught.add_done_callback(
            lambda _: child.send_signal(caught.result()) if child.returncode is None else None
        )
        code = await child.wait()
    return code if code >= 0 else exit_code(-code)
