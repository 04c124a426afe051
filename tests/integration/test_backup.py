"""Backup and restore of an embedded home."""

import tarfile

import pytest
from temporalio.client import Client, WorkflowExecutionStatus

from perdure.errors import Conflict, Invalid, Misconfigured, NotFound
from perdure.local.backup import backup, restore
from perdure.local.stack import open_stack
from tests.integration.test_embedded import settings_for, sql, start_workflow


@pytest.fixture(scope="module")
async def original(tmp_path_factory):
    settings = settings_for(tmp_path_factory.mktemp("original"))
    async with open_stack(settings) as stack:
        await sql(stack, "CREATE TABLE kept AS SELECT 'a row' AS text")
        await start_workflow(stack, "kept")
    return settings


@pytest.fixture(scope="module")
async def archive(original, tmp_path_factory):
    file = tmp_path_factory.mktemp("backups") / "home.tar.gz"
    await backup(original, file)
    return file


async def test_a_row_and_a_running_workflow_survive_in_another_home(archive, tmp_path):
    settings = settings_for(tmp_path / "new")
    await restore(settings, archive)
    async with open_stack(settings) as stack:
        assert await sql(stack, "SELECT text FROM kept") == "a row"
        client = await Client.connect(stack.temporal_address)
        workflow = await client.get_workflow_handle("kept").describe()
        assert workflow.status == WorkflowExecutionStatus.RUNNING


def test_only_its_owner_can_read_a_backup(archive):
    assert archive.stat().st_mode & 0o777 == 0o600


async def test_a_running_stack_is_not_backed_up(original, tmp_path):
    async with open_stack(original):
        with pytest.raises(Conflict, match="are running"):
            await backup(original, tmp_path / "home.tar.gz")
    assert not any(tmp_path.iterdir())


async def test_neither_data_nor_a_backup_is_overwritten(original, archive):
    with pytest.raises(Conflict, match="already holds data"):
        await restore(original, archive)
    with pytest.raises(Conflict, match="never overwrites"):
        await backup(original, archive)


async def test_there_must_be_an_embedded_home_and_a_place_for_the_file(original, tmp_path):
    with pytest.raises(NotFound, match="PERDURE_HOME"):
        await backup(settings_for(tmp_path), tmp_path / "b")
    own = settings_for(tmp_path, database_url="postgresql://db", temporal_address="t:1")
    with pytest.raises(Misconfigured, match="pg_dump"):
        await backup(own, tmp_path / "b")
    with pytest.raises(Invalid, match="Cannot write"):
        await backup(original, tmp_path / "missing" / "b")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"text", lambda data: data[: len(data) // 2], lambda data: data[:-8] + bytes(8)],
    ids=["not an archive", "cut short", "wrong checksum"],
)
async def test_a_damaged_backup_leaves_the_home_empty(archive, tmp_path, damage):
    file = tmp_path / "damaged"
    file.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(Invalid, match="Cannot restore"):
        await restore(settings_for(tmp_path), file)
    assert [path.name for path in (tmp_path / "servers").iterdir()] == ["door"]


@pytest.mark.parametrize(
    ("name", "kind", "reason"),
    [
        ("../../outside", tarfile.REGTYPE, "outside the destination"),
        ("postgres", tarfile.SYMTYPE, "special file"),
        ("notes.txt", tarfile.REGTYPE, "no Perdure database"),
    ],
)
async def test_a_foreign_archive_is_refused(tmp_path, name, kind, reason):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "elsewhere"
    with tarfile.open(tmp_path / "foreign", "w:gz") as foreign:
        foreign.addfile(member)
    with pytest.raises(Invalid, match=reason):
        await restore(settings_for(tmp_path), tmp_path / "foreign")
    assert not (tmp_path / "outside").exists()
