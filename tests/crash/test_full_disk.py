"""The embedded servers on a small disk, which really fills up."""

import asyncio
import errno
import os
import signal
import subprocess
from contextlib import aclosing, contextmanager, suppress

import pytest

from perdure.errors import Unavailable
from perdure.local.doctor import examine
from perdure.local.ports import free_port
from perdure.local.stack import open_stack
from perdure.settings import Settings
from perdure.testing import scripted_client
from tests.serving import serving
from tests.support import eventually


@pytest.fixture
def disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "perdure-test", tmp_path]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Mounting a small disk takes root on Linux.")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@contextmanager
def full(disk):
    """Fills the disk. The function that it gives takes whatever has been freed since."""

    def fill():
        try:
            while True:
                filler.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    with (disk / "filler").open("wb", buffering=0) as filler:
        try:
            fill()
            yield fill
        finally:
            filler.truncate(0)


async def is_healthy(client):
    with suppress(Unavailable):
        await client.check()
        return True


async def test_a_reply_is_held_while_the_disk_is_full_and_health_says_so(disk, model, caplog):
    release, answer = asyncio.Event(), os.urandom(20_000).hex()
    model.respond(lambda _: [release, answer])
    async with scripted_client(model, home=disk) as client, serving(client) as http:
        run = await client.start("Think")
        await model.wait_for(1)
        with full(disk):
            release.set()
            await eventually(lambda: "Waiting for Postgres" in caplog.text or model.count > 1)
            assert model.count == 1
            assert (await http.get("/healthz")).status_code == 503
            async with aclosing(examine(client.settings)) as checks:
                servers = await anext(checks)
            assert servers.status == "failed"
            # Temporal may have died of the full disk too, and is then the first to be named.
            assert "No space left on device" in servers.detail or "disk is full" in servers.detail
            with pytest.raises(Unavailable, match="No space left on device"):
                await client.database.check()
        await eventually(lambda: is_healthy(client))
        assert (await client.wait(run.run_id)).final_answer == answer
        assert (await http.get("/healthz")).status_code == 200
    assert model.count == 1


async def test_servers_that_die_on_a_full_disk_come_back_once_it_has_room(disk, model, caplog):
    release = asyncio.Event()
    model.respond(lambda _: [release, "Thought"])
    async with scripted_client(model, home=disk) as client:
        run = await client.start("Think")
        await model.wait_for(1)
        with full(disk) as fill:
            for pid in client.stack.pids().values():
                os.kill(pid, signal.SIGKILL)
            release.set()
            await eventually(lambda: fill() or "disk is full" in caplog.text, timeout=30)
        await eventually(lambda: is_healthy(client))
        assert (await client.wait(run.run_id)).final_answer == "Thought"
    assert model.count == 1


async def test_a_start_on_a_full_disk_says_so_and_the_next_one_works(disk):
    settings = Settings(home=disk, temporal_port=free_port())
    with full(disk), pytest.raises(Unavailable, match="disk is full"):
        async with open_stack(settings):
            pass
    async with open_stack(settings) as stack:
        assert stack.pids().keys() == {"postgres", "temporal"}
