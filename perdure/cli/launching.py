"""Starting, resuming and forking. What can be refused is refused before anything is stored."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from perdure.admission import check_model, check_request
from perdure.cli.attending import attend
from perdure.cli.command import Exit
from perdure.cli.output import emit, emit_json
from perdure.cli.session import load_settings, mention_missing_worker, working
from perdure.cli.uploading import check_paths, upload
from perdure.client import Client
from perdure.contracts import Changes, Fork, Run, RunRequest, WorkerProfile
from perdure.errors import Invalid
from perdure.local.stack import is_running
from perdure.settings import Settings


async def start_run(
    fields: dict[str, Any], paths: list[str], *, detach: bool, as_json: bool
) -> int:
    settings, named = load_settings(), fields.get("documents", [])
    # The files have no ids yet, but that there are some decides which tools are on offer.
    draft = RunRequest.parse(fields | {"documents": [*named, *["to come"] * bool(paths)]})
    check_request(draft, None)
    check_paths(paths)
    if not detach and not settings.has_model and not is_running(settings):
        check_model(draft, WorkerProfile(has_model=False, model=None, tools=[]))

    async with _client(settings, detach) as client:
        check_request(draft, await client.profile())
        ids = [document.id for document in await upload(client, paths)]
        request = RunRequest.parse(fields | {"documents": [*named, *ids]})
        return await _launch(client, lambda: client.start(request), detach, as_json)


async def resume_run(run_id: str, changes: dict[str, Any], *, detach: bool, as_json: bool) -> int:
    Changes.parse(changes)
    async with _client(load_settings(), detach) as client:
        run = await client.get(run_id)
        # A run that lost its worker never ended, and needs only another.
        still_open = not run.status.final and not changes

        async def resume() -> Run:
            return run if still_open else await client.resume(run_id, **changes)

        return await _launch(client, resume, detach, as_json)


async def fork_run(run_id: str, fields: dict[str, Any], *, detach: bool, as_json: bool) -> int:
    Fork.parse(fields)
    async with _client(load_settings(), detach) as client:
        await client.get(run_id, steps=False)  # Before a worker is brought for nothing.
        return await _launch(client, lambda: client.fork(run_id, **fields), detach, as_json)


@asynccontextmanager
async def _client(settings: Settings, detach: bool) -> AsyncIterator[Client]:
    if detach and not is_running(settings):
        raise Invalid(
            "--detach needs servers that stay up after this command. "
            "Start `perdure up` first, or leave --detach out."
        )
    async with working(settings, standby=not detach) as client:
        yield client


async def _launch(
    client: Client, begin: Callable[[], Awaitable[Run]], detach: bool, as_json: bool
) -> int:
    if not detach:
        return await attend(client, begin, as_json=as_json, owner=True)
    run = await begin()
    if as_json:
        emit_json(run)
    else:
        emit(run.run_id)
    await mention_missing_worker(client, run.run_id)
    return Exit.OK
