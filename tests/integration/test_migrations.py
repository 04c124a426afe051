import asyncio
from hashlib import sha256
from importlib.resources import files
from uuid import uuid4

import asyncpg
import pytest
from yarl import URL

from perdure.contracts import RunRequest
from perdure.errors import Misconfigured, Unavailable
from perdure.store.database import open_database
from perdure.store.documents import Documents
from perdure.store.runs import Runs
from perdure.store.sources import Sources
from tests.making import FILES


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


async def test_a_document_of_the_first_release_keeps_its_citations_and_is_read_again(url):
    name, data = "dose.docx", (FILES / "symbols.docx").read_bytes()
    key, misread = sha256(f"{name}\0".encode() + data).hexdigest()[:24], "The dose is 50 g."
    old = await asyncpg.connect(url)
    await old.execute("CREATE SCHEMA perdure; SET search_path = perdure, public")
    await old.execute("CREATE TABLE migrations (name text PRIMARY KEY)")
    for script in sorted(files("perdure.store").joinpath("migrations").iterdir())[:5]:
        await old.execute(script.read_text())
        await old.execute("INSERT INTO migrations VALUES ($1)", script.name)
    await old.execute("INSERT INTO documents VALUES ($1, $2, $2, $3, 9)", key, name, misread)
    run = await old.fetchval(
        "INSERT INTO runs (run_id, kind, goal, lower_goal, request, fingerprint, task_queue, "
        "status) VALUES ('old', 'research', 'G', 'g', '{}', '', 'q', 'completed') RETURNING id"
    )
    for source, text in ((key, misread), ("deleted", "Its file is gone.")):
        add = "SELECT add_source($1, 1, 'document:' || $2, $3, $3, $4, now())"
        await old.execute(add, run, source, name, text)
    await old.close()

    async with open_database(url) as database:
        documents, sources = Documents(database), Sources(database, run)
        [stored] = await documents.get([key])
        assert "Upload it again" in stored.warnings[0]
        assert [hit.text for hit in await documents.search([key], "dose", 999)] == [misread]
        [index] = await documents.indexes([key])
        assert await sources.add_document(key, index["text_id"]) == 1

        again = await documents.add(name, data)

        assert (again.id, again.warnings) == (key, [])
        assert "50 µg" in (await documents.search([key], "dose", 999))[0].text
        assert [(await sources.get(n)).text for n in (1, 2)] == [misread, "Its file is gone."]


async def test_the_upgrade_waits_until_the_first_releases_workers_have_stopped(url):
    settings = {"search_path": "perdure, public", "application_name": "old-worker"}
    old = await asyncpg.connect(url, server_settings=settings)
    await old.execute("CREATE SCHEMA perdure; CREATE TABLE migrations (name text PRIMARY KEY)")
    for file in sorted((files("perdure.store") / "migrations").iterdir())[:5]:
        await old.execute(file.read_text())
        await old.execute("INSERT INTO migrations VALUES ($1)", file.name)
    await old.execute("INSERT INTO workers (name, task_queue) VALUES ('old-worker', 'perdure')")

    with pytest.raises(Unavailable, match=r"worker of Perdure 0\.1\.0 .* Stop it"):
        async with open_database(url):
            pass

    await old.execute("SET application_name = 'gone'")
    async with open_database(url):
        await old.close()
