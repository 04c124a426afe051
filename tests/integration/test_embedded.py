"""The embedded servers: shared by commands, restarted when killed, and closed to strangers."""

import asyncio
import os
import shutil
import signal
import socket
import sys
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

import aiohttp
import asyncpg
import psutil
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus

from perdure.errors import Misconfigured, Unavailable
from perdure.local import download
from perdure.local.ports import HOST, UI_OFFSET, free_port, is_free
from perdure.local.programs import programs, temporal_cli
from perdure.local.server import LOG_BYTES
from perdure.local.stack import check_not_reserved, is_running, open_stack
from perdure.settings import Settings
from tests.support import eventually

MEMBER = """
import asyncio, sys
from perdure.local.stack import open_stack
from perdure.settings import Settings

async def main():
    async with open_stack(Settings(_env_file=None)):
        print("heavy:", *{"temporalio", "rattler"} & sys.modules.keys(), flush=True)
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


def settings_for(home, **fields):
    embedded = {"database_url": None, "temporal_address": None, "temporal_port": free_port()}
    return Settings(_env_file=None, home=home, **embedded | fields)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return settings_for(tmp_path_factory.mktemp("home"))


@asynccontextmanager
async def command(settings):
    """Another process in the stack, which leaves when the block ends."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", MEMBER),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={
            "PERDURE_HOME": str(settings.home),
            "PERDURE_CACHE": str(settings.cache),
            "PERDURE_TEMPORAL_PORT": str(settings.temporal_port),
            "OPENAI_API_KEY": "sk-marker",
            "PYTHONPATH": os.pathsep.join(sys.path),
        },
    )
    try:
        yield process
    finally:
        process.stdin.close()
        await process.wait()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def sql(stack, query):
    """One value, once Postgres answers."""
    async with asyncio.timeout(60):
        while True:
            try:
                connection = await asyncpg.connect(stack.database_url)
            except (OSError, asyncpg.CannotConnectNowError, asyncpg.PostgresConnectionError):
                await asyncio.sleep(0.02)
                continue
            try:
                return await connection.fetchval(query)
            finally:
                await connection.close()


async def start_workflow(stack, workflow_id):
    client = await Client.connect(stack.temporal_address)
    return await client.start_workflow("waiting", id=workflow_id, task_queue="unserved")


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_your_own_servers_are_used_as_given(tmp_path):
    own = settings_for(tmp_path / "home", database_url="postgresql://db", temporal_address="t:1")
    async with open_stack(own) as stack:
        assert (stack.database_url, stack.temporal_address) == ("postgresql://db", "t:1")
        assert (stack.embedded, stack.pids()) == (False, {})
    assert is_running(own)
    assert not own.home.exists()


async def test_the_servers_are_durable_and_have_what_runs_need(settings):
    async with open_stack(settings) as stack:
        await sql(stack, "CREATE EXTENSION IF NOT EXISTS vector")
        assert await sql(stack, "SELECT '[0,3]'::vector <-> '[4,0]'") == 5
        assert await sql(stack, "SELECT lower('ÉЖ')") == "éж"
        assert await sql(stack, "SHOW synchronous_commit") == await sql(stack, "SHOW fsync") == "on"
        client = await Client.connect(stack.temporal_address)
        request = DescribeNamespaceRequest(namespace="default")
        namespace = await client.workflow_service.describe_namespace(request)
        assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() > timedelta(3650)


async def test_postgres_wants_its_password_and_nothing_is_open_to_others(settings):
    async with open_stack(settings) as stack:
        password = urlsplit(stack.database_url).password
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(stack.database_url.replace(password, "wrong"))
        assert password not in repr(stack)
        for private in ("servers", "servers/postgres/password"):
            assert (settings.home / private).stat().st_mode & 0o077 == 0
        assert psutil.Process(stack.pids()["postgres"]).uids().effective != 0
        sockets = psutil.Process(stack.pids()["temporal"]).net_connections()
        assert all(ip_address(each.laddr.ip).is_loopback for each in sockets)
        assert await sql(stack, "SHOW listen_addresses") == HOST


async def test_commands_share_one_stack_and_the_last_to_leave_stops_it(settings):
    assert not is_running(settings)
    async with command(settings) as first:
        assert await first.stdout.readline() == b"heavy:\n"
        assert is_running(settings)
        async with open_stack(settings_for(settings.home)) as stack:
            assert stack.temporal_address == f"{HOST}:{settings.temporal_port}"
            pids = stack.pids()
            first.stdin.close()
            assert await first.wait() == 0
            assert await sql(stack, "SELECT 1") == 1
            assert stack.pids() == pids
    await until(lambda: all(map(is_gone, pids.values())))
    assert not is_running(settings)


async def test_servers_get_neither_our_keys_nor_our_ctrl_c(settings):
    async with command(settings) as first:
        await first.stdout.readline()
        async with open_stack(settings) as stack:
            assert all(os.getsid(pid) == pid for pid in stack.pids().values())
            assert "OPENAI_API_KEY" not in psutil.Process(stack.pids()["temporal"]).environ()


async def test_commands_that_start_together_on_a_new_home_get_one_stack(tmp_path):
    async with command(settings_for(tmp_path)) as one, command(settings_for(tmp_path)) as two:
        async with open_stack(settings_for(tmp_path)) as stack:
            assert await one.stdout.readline() == await two.stdout.readline() == b"heavy:\n"
            assert await sql(stack, "SELECT 1") == 1
        log = (tmp_path / "servers/postgres.log").read_text()
        assert log.count("ready to accept connections") == 1


async def test_the_next_command_adopts_the_servers_of_a_killed_one(settings):
    async with command(settings) as killed:
        await killed.stdout.readline()
        async with open_stack(settings) as stack:
            orphans = stack.pids()
        killed.kill()
    assert not is_running(settings)
    async with open_stack(settings) as stack:
        assert stack.pids() == orphans
    await until(lambda: all(map(is_gone, orphans.values())))


async def test_killed_servers_come_back_on_their_ports_with_their_data(settings):
    async with open_stack(settings) as stack:
        await sql(stack, "CREATE TABLE kept AS SELECT 7 AS n")
        workflow = await start_workflow(stack, "kept")
        # A busy backend outlives its server, and would hold up the next one.
        busy = asyncio.create_task(sql(stack, "DO 'BEGIN LOOP END LOOP; END'"))
        while not await sql(stack, "SELECT count(*) FROM pg_stat_activity WHERE query ~ '^DO'"):
            assert not busy.done()
        killed = set(stack.pids().values())
        for pid in killed:
            os.kill(pid, signal.SIGKILL)
        await until(lambda: len(set(stack.pids().values()) - killed) == 2)
        assert await sql(stack, "SELECT n FROM kept") == 7
        assert (await workflow.describe()).status == WorkflowExecutionStatus.RUNNING
        with pytest.raises(asyncpg.PostgresConnectionError):
            await busy


async def test_a_reused_pid_is_neither_believed_nor_killed(settings):
    async with open_stack(settings):
        pass
    bystander = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)
    for file in ("postgres.pid", "temporal.pid", "postgres/postmaster.pid"):
        (settings.home / "servers" / file).write_text(f"{bystander.pid}\n")
    async with open_stack(settings) as stack:
        assert await sql(stack, "SELECT 1") == 1
        assert bystander.pid not in stack.pids().values()
    await bystander.communicate(b"")
    assert bystander.returncode == 0


@pytest.mark.parametrize("half_made", ["postgres.new.*/PG_VERSION", "temporal.new.*/temporal.db"])
async def test_a_kill_during_the_very_first_start_does_no_harm(tmp_path, half_made):
    settings = settings_for(tmp_path)
    async with command(settings) as killed:
        await until(lambda: any(tmp_path.glob(f"servers/{half_made}")))
        for process in [psutil.Process(killed.pid), *psutil.Process(killed.pid).children()]:
            process.kill()
    async with open_stack(settings) as stack:
        assert await sql(stack, "SELECT 1") == 1
        assert (await start_workflow(stack, "first")).result_run_id


@pytest.mark.parametrize("offset", [0, UI_OFFSET])
async def test_a_taken_port_names_the_setting_and_leaves_nothing_running(settings, offset):
    port = free_port()
    with (
        socket.create_server((HOST, port + offset)),
        pytest.raises(Misconfigured, match=f"{port + offset}.*PERDURE_TEMPORAL_PORT"),
    ):
        async with open_stack(settings_for(settings.home, temporal_port=port)):
            pass
    assert not (settings.home / "servers/postgres/postmaster.pid").exists()


@pytest.mark.parametrize("offset", [0, UI_OFFSET])
async def test_the_api_may_not_take_a_port_of_temporal(settings, offset):
    port, later = settings.temporal_port + offset, settings_for(settings.home)
    complaint = f"embedded Temporal uses .* other than {port} with PERDURE_PORT"
    with pytest.raises(Misconfigured, match=complaint):
        check_not_reserved(settings, port, "PERDURE_PORT")
    check_not_reserved(later, port, "PERDURE_PORT")
    async with open_stack(settings):  # A later command joins, whatever its own setting says.
        with pytest.raises(Misconfigured, match=complaint):
            check_not_reserved(later, port, "PERDURE_PORT")


async def test_the_web_ui_outlasts_the_command_that_started_it(settings):
    async def answers(url):
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{url}/api/v1/namespaces") as response:
                return response.ok

    async with command(settings) as first:
        await first.stdout.readline()
        async with open_stack(settings) as stack:
            await eventually(lambda: answers(stack.temporal_ui_url))
            first.kill()
            await first.wait()
            await eventually(lambda: answers(stack.temporal_ui_url))


@pytest.mark.parametrize("delete", [shutil.rmtree, lambda home: home.rename(f"{home}.trash")])
async def test_deleting_a_home_in_use_stops_its_servers_for_good(tmp_path, caplog, delete):
    settings = settings_for(tmp_path / "home")
    async with open_stack(settings) as stack:
        pids = stack.pids().values()
        await asyncio.to_thread(delete, settings.home)
        await until(lambda: all(map(is_gone, pids)))
        await until(lambda: is_free(settings.temporal_port + UI_OFFSET))
    assert "was deleted" in caplog.text
    assert "has died" not in caplog.text
    assert not settings.home.exists()


async def test_deleting_a_home_stops_the_servers_that_a_killed_command_left(tmp_path):
    settings = settings_for(tmp_path / "home")
    async with command(settings) as killed:
        await killed.stdout.readline()
        async with open_stack(settings) as stack:
            orphans = stack.pids().values()
        killed.kill()
    shutil.rmtree(settings.home)
    await until(lambda: all(map(is_gone, orphans)))


async def test_a_reader_does_without_temporal_until_another_command_needs_it(settings):
    async with open_stack(settings, temporal=False) as reader:
        assert await sql(reader, "SELECT 1") == 1
        assert reader.pids().keys() == {"postgres"}
        async with open_stack(settings) as stack:
            assert (await start_workflow(stack, "late")).result_run_id
    assert reader.pids() == {}


async def test_logs_stay_bounded(settings):
    log = settings.home / "servers/postgres.log"
    async with open_stack(settings) as stack:
        await sql(stack, f"DO $$BEGIN RAISE LOG '%', repeat('x', {LOG_BYTES}); END$$")
        await until(lambda: log.stat().st_size < LOG_BYTES)
    assert "xxx" in log.with_suffix(".log.old").read_text()


async def test_a_home_that_cannot_be_written_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Misconfigured, match="PERDURE_HOME"):
        async with open_stack(settings_for(tmp_path / "file")):
            pass


async def test_a_failed_download_names_the_way_around_it(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "CHANNEL", (tmp_path / "no-channel").as_uri())
    with pytest.raises(Unavailable, match="PERDURE_DATABASE_URL and TEMPORAL_ADDRESS"):
        await temporal_cli(settings_for(tmp_path, cache=tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is built only for Linux")
async def test_an_interrupted_download_is_redone_once_however_many_ask(tmp_path, capsys):
    settings = settings_for(tmp_path, cache=tmp_path)
    interrupted = asyncio.create_task(programs(settings, "bubblewrap"))
    await until(lambda: any(tmp_path.glob("programs/bubblewrap*")))
    interrupted.cancel()
    await asyncio.wait([interrupted])
    capsys.readouterr()

    one, two = await asyncio.gather(*(programs(settings, "bubblewrap") for _ in range(2)))
    assert one == two
    assert os.access(one / "bin/bwrap", os.X_OK)
    assert capsys.readouterr().err.count("Downloading") == 1
