"""What the pool does while Postgres answers but cannot write."""

import asyncio
import resource
from contextlib import AsyncExitStack
from uuid import uuid4

import asyncpg
import pytest
from yarl import URL

from perdure.errors import Unavailable
from perdure.local.stack import open_stack
from perdure.settings import Settings
from perdure.store.database import Query, open_database
from tests.support import eventually

SAVE = Query("SELECT save($1)", ("state",))
# A sequence counts the attempts, as it is not rolled back with them.
FAIL_TWICE = """
CREATE SEQUENCE attempts;
CREATE FUNCTION save(state text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('attempts') % 3 > 0 THEN
        RAISE 'the cause' USING ERRCODE = state;
    END IF;
    RETURN 'saved';
END $$
"""
CANNOT_WRITE_NOW = [
    "disk_full",
    "out_of_memory",
    "insufficient_resources",
    "io_error",
    "system_error",
    "read_only_sql_transaction",
    "lock_not_available",
    "deadlock_detected",
    "serialization_failure",
]


@pytest.fixture(scope="module")
async def url(stack, database):
    """A database of this file's own, to be made read-only."""
    name = f"test_{uuid4().hex}"
    await database.pool.execute(f"CREATE DATABASE {name}")
    url = str(URL(stack.database_url).with_path(name, keep_query=True))
    async with open_database(url) as own:
        await own.pool.execute(FAIL_TWICE)
    return url


@pytest.fixture
async def worker(url):
    async with open_database(url, retry=True) as worker:
        await worker.pool.execute("ALTER SEQUENCE attempts RESTART")
        yield worker


@pytest.mark.parametrize("state", CANNOT_WRITE_NOW)
async def test_a_worker_waits_until_it_can_write(worker, state):
    assert await worker.value(SAVE, state=state) == "saved"


@pytest.mark.parametrize("state", ["unique_violation", "configuration_limit_exceeded"])
async def test_a_worker_does_not_wait_on_a_query_that_can_never_succeed(worker, state):
    with pytest.raises(asyncpg.PostgresError, match="the cause"):
        await worker.value(SAVE, state=state)


async def test_a_caller_that_does_not_wait_is_told_the_cause(worker, url):
    async with open_database(url) as caller:
        with pytest.raises(Unavailable, match=r"cannot write.*the cause"):
            await caller.value(SAVE, state="disk_full")
        with pytest.raises(Unavailable, match=r"cannot write.*the cause"):
            async with caller.transaction() as session:
                await session.value(SAVE, state="disk_full")


async def test_a_limit_on_files_is_an_outage_too(stack, tmp_path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    async with AsyncExitStack() as held:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, usual[1]))  # Postgres inherits it.
        try:
            own = await held.enter_async_context(
                open_stack(Settings(home=tmp_path), temporal=False)
            )
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        caller = await held.enter_async_context(open_database(own.database_url))
        with pytest.raises(Unavailable, match="File too large"):
            await caller.rows(Query("CREATE TEMP TABLE t AS SELECT generate_series(1, 999999)", ()))


async def test_connections_to_a_demoted_server_are_replaced(worker, url, database):
    alter = f"ALTER DATABASE {URL(url).name} SET default_transaction_read_only = "
    await database.pool.execute(alter + "on")  # Sessions keep the value that they began with.
    try:
        await worker.pool.expire_connections()
        with pytest.raises(Unavailable, match="read-only"):
            async with open_database(url):
                pass
        with pytest.raises(Unavailable, match="read-only"):
            await worker.check()
        saving = asyncio.create_task(worker.value(SAVE, state="io_error"))
        tried = "SELECT count(*) FROM pg_stat_activity WHERE query = $1 AND state = 'idle'"
        await eventually(lambda: saving.done() or database.value(Query(tried, ("q",)), q=SAVE.text))
    finally:
        await database.pool.execute(alter + "off")
    assert await asyncio.wait_for(saving, 60) == "saved"
    await worker.check()
