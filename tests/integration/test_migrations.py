import asyncio
from uuid import uuid4

import pytest
from yarl import URL

from perdure.contracts import RunRequest
from perdure.errors import Misconfigured
from perdure.store.database import open_database
from perdure.store.runs import Runs


@pytest.fixture
async def url(database):
    name = f"empty_{uuid4().hex}"
    await database.pool.execute(f"CREATE DATABASE {name}")
    yield str(URL(database.url).with_path(name, keep_query=True))
    await database.pool.execute(f"DROP DATABASE {name} WITH (FORCE)")


async def test_processes_that_start_together_migrate_once_and_keep_what_is_stored(url):
    async def start(run_id):
        async with open_database(url) as database:
            await Runs(database).create(RunRequest(goal="Kept", run_id=run_id), "queue")

    await asyncio.gather(*map(start, "abc"))

    async with open_database(url) as database:
        assert [(await Runs(database).get(run_id)).goal for run_id in "abc"] == ["Kept"] * 3


async def test_a_database_from_a_newer_release_is_refused(url):
    async with open_database(url) as database:
        await database.pool.execute("INSERT INTO migrations VALUES ('9999_later.sql')")
    with pytest.raises(Misconfigured, match=r"newer Perdure \(9999_later\.sql\)"):
        async with open_database(url):
            pass
