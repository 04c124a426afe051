"""Commands that bring their own servers or worker, and how they stop."""

import asyncio
import os
import shutil
import signal
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import aiohttp
import pytest

from perdure.local.locks import locked
from perdure.local.ports import free_port
from perdure.local.stack import embedded_home
from perdure.testing import call
from tests.shell import Shell, embedded
from tests.support import eventually


@pytest.fixture
async def perdure(make_settings, tmp_path):
    async with Shell(make_settings(), tmp_path) as shell:
        yield shell


@pytest.fixture
async def fresh(make_settings, tmp_path):
    """A shell with a home that does not exist yet."""
    parent = Path(tempfile.mkdtemp(prefix="perdure-tests-"))
    settings = embedded(make_settings, parent / "home")
    async with Shell(settings, tmp_path) as shell:
        yield shell
    async with embedded_home(settings).at_rest():
        shutil.rmtree(parent)


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["run", " "], "goal: it is empty"),
        (["run", "Hello"], "Set OPENAI_API_KEY"),
        (["run", "Hello", "--context", "{"], "--context: '{' is not JSON"),
        (["research", "Otters", "--docs", "missing"], "Cannot open 'missing'"),
        (["research", "Otters", "--detach"], "Start `perdure up` first"),
    ],
)
async def test_a_bad_request_is_one_line_and_starts_nothing(fresh, args, complaint):
    ended = await fresh(*args, OPENAI_BASE_URL="")
    assert (ended.code, ended.out, ended.err.count("\n")) == (2, "", 1)
    assert complaint in ended.err
    assert not fresh.settings.home.exists()


async def test_a_taken_port_is_named_before_any_server_starts(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ended = await fresh("up", "--port", taken.getsockname()[1])
    assert ended.code == 2
    assert "PERDURE_PORT" in ended.err
    assert not fresh.settings.home.exists()


async def test_a_fresh_home_researches_without_a_key_and_outlives_a_kill(fresh, model):
    (fresh.folder / "otters.md").write_text("Sea otters hold hands while they sleep.")
    digest = await fresh("research", "How do otters sleep?", "--docs", ".", OPENAI_BASE_URL="")
    assert digest.code == 0, digest.err
    assert digest.out.startswith("No model wrote this")
    assert "hold hands while they sleep. [1]" in digest.out

    model.script(call("echo", text="once"), [asyncio.Event()])
    killed = await fresh.start("run", "First", "--run-id", "first")
    await model.wait_for(2)
    killed.process.kill()
    await killed.ended()

    model.respond(lambda request: f"Done: {request.messages[1].text}")
    successor = await fresh("run", "Second")
    assert (successor.code, successor.out) == (0, "Done: Second\n"), successor.err
    assert "left with no worker: first" in successor.err
    assert "Run first: completed" in successor.err
    assert model.count == 4  # Only the call that died was made again.
    assert not any(server.pid for server in embedded_home(fresh.settings).servers)

    assert (await fresh("replay", "--all")).out == "3 of 3 runs match today's code.\n"


# Python runs this file at its start. It presses Ctrl-C when a module is about to be imported.
INTERRUPT_AT_IMPORT = """
import os, signal, sys

def interrupt(event, args):
    if event == "import" and args[0] == os.environ.get("INTERRUPT_AT"):
        del os.environ["INTERRUPT_AT"]
        os.kill(os.getpid(), signal.SIGINT)

sys.addaudithook(interrupt)
"""


@pytest.mark.parametrize("module", ["typer", "asyncio", "pydantic", "temporalio"])
async def test_ctrl_c_during_the_start_is_quiet_and_leaves_nothing_running(fresh, module):
    (fresh.folder / "sitecustomize.py").write_text(INTERRUPT_AT_IMPORT)
    ended = await fresh("run", "Hello", PYTHONPATH=str(fresh.folder), INTERRUPT_AT=module)
    assert (ended.code, ended.out, ended.err) == (130, "", "")
    assert not any(server.has_processes for server in embedded_home(fresh.settings).servers)


async def test_ctrl_c_while_the_servers_are_being_stopped_still_stops_them(fresh):
    home = embedded_home(fresh.settings)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):  # A full pipe holds the command up as it prints.
        while True:
            os.write(writing, b" " * 4096)
    os.set_blocking(writing, True)
    running = await fresh.start("stats", stdout=writing)
    await eventually(lambda: home.postgres.pid)
    async with locked(home.folder / "door"):  # And this lock, just before it stops the servers.
        os.read(reading, 2**20)
        await eventually(lambda: not home.has_members)
        running.process.send_signal(signal.SIGINT)
        await asyncio.sleep(0.2)  # Time to act on it, for a command that would.
    ended = await running.ended()
    os.close(reading)
    os.close(writing)
    assert (ended.code, ended.err) == (130, "")
    assert not home.postgres.has_processes


async def test_ctrl_c_cancels_the_run_and_its_call(perdure, model):
    name = uuid4().hex
    model.script(["Thinking", asyncio.Event()])
    running = await perdure.start("run", "Wait", "--run-id", name)
    await model.wait_for(1)
    running.process.send_signal(signal.SIGINT)
    ended = await running.ended()

    assert ended.code == 1
    assert f"Run {name}: cancelled" in ended.err
    assert ended.err.endswith(f"perdure resume {name}\n")


async def test_sigterm_leaves_the_run_open_and_a_second_exits_at_once(perdure, connect, model):
    name = uuid4().hex
    model.script([asyncio.Event()])
    running = await perdure.start("run", "Wait", "--run-id", name)
    await model.wait_for(1)
    running.process.terminate()
    await running.says("Stopping once the calls in flight have finished")
    assert (await (await connect(worker=False)).get(name)).status == "running"
    running.process.terminate()
    assert (await running.ended()).code == 143


async def test_up_serves_detached_runs_and_lets_calls_finish_when_stopped(perdure, connect, model):
    port, reply = free_port(), asyncio.Event()
    model.script([reply, call("echo", text="paid for")])
    up = await perdure.start("up", "--port", port)
    await up.says(f"http://127.0.0.1:{port}")
    name = (await perdure("run", "Wait", "--detach")).out.strip()
    async with (
        aiohttp.ClientSession() as http,
        http.get(f"http://127.0.0.1:{port}/api/runs/{name}") as response,
    ):
        assert (await response.json())["goal"] == "Wait"

    await model.wait_for(1)
    up.process.terminate()
    await up.says("Stopping")
    reply.set()
    assert (await up.ended()).code == 0
    run = await (await connect(worker=False)).get(name)
    assert run.steps[0].tool_args == {"text": "paid for"}
