"""Uploaded documents: each is read and indexed once, and searched by the runs that name it."""

import asyncio
import base64
import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from perdure.contracts import Document, DocumentPage
from perdure.documents.folders import File, clean_name, find_files, read_file, refuse_oversize
from perdure.documents.index import weigh
from perdure.documents.indexing import read_and_index
from perdure.documents.passages import Passage
from perdure.documents.ranking import fit
from perdure.errors import Invalid, NotFound
from perdure.offload import PROCESSES, Crashed, offload
from perdure.store.database import Database
from perdure.store.document_index import SQL, search_index, write_index
from perdure.text import clean, preview

log = logging.getLogger(__name__)

_ID_LENGTH = 24
_CHECKED_AT_ONCE = 250


class Documents:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, name: str, data: bytes) -> Document:
        """Store a file, or raise `Invalid`. The same name and content give the same id."""
        name = clean_name(name)
        refuse_oversize(name, len(data))
        document_id = await asyncio.to_thread(_identify, name, data)
        if known := await self._known([document_id]):
            return known[document_id]
        try:
            title, text, index = await offload(read_and_index, name, data)
        except Crashed as crash:
            raise Invalid(f"Cannot read {name}. {crash} Split the file up.") from None
        async with self._database.transaction() as session:
            [row] = await session.rows(
                SQL.add, id=document_id, name=name, title=title, text=text, size=len(data)
            )
            await write_index(session, document_id, index)
        return Document(**row)

    async def add_paths(
        self,
        paths: Iterable[str | os.PathLike[str]],
        *,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
        on_problem: Callable[[str], object] = log.warning,
    ) -> list[Document]:
        """Store files, and the files in folders. Raises `Invalid` if none can be read.

        Args:
            paths: Files and folders.
            on_progress: Told how many files are done, and how many there are.
            on_problem: Told of each file that is left out, with its name and the cause.
        """
        paths, problems = list(paths), list[str]()
        files = await asyncio.to_thread(find_files, paths, problems.append)
        for problem in problems:
            on_problem(problem)
        stored = await self._unchanged(files)
        queue = iter([file for file in files if file not in stored])
        done = len(stored)
        on_progress(done, len(files))

        async def work() -> None:
            nonlocal done
            for file in queue:
                try:
                    data = await asyncio.to_thread(read_file, file)
                    stored[file] = await self.add(file.name, data)
                except Invalid as problem:
                    problems.append(str(problem))
                    on_problem(str(problem))
                done += 1
                on_progress(done, len(files))

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(PROCESSES + 1):  # One stores while the others parse.
                    workers.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        if paths and not stored:
            where = preview(", ".join(map(str, paths)), 200)
            cause = problems[-1] if problems else "It is empty, or holds only hidden files."
            raise Invalid(f"No document could be read from {clean(where)}. {cause}")
        return list({stored[file].id: stored[file] for file in files if file in stored}.values())

    async def search(
        self, ids: Sequence[str], query: str, chars: int, *, question: str | None = None
    ) -> list[Passage]:
        """The best passages that fit in `chars`. A `source` is its document's place in `ids`."""
        return fit(await search_index(self._database, ids, weigh(query, question)), chars)

    async def missing(self, ids: Sequence[str]) -> list[str]:
        """Those of the ids that name no document."""
        known = await self._known(ids)
        return [document_id for document_id in dict.fromkeys(ids) if document_id not in known]

    async def delete(self, document_id: str) -> None:
        """Remove a document. A run that has read it keeps its own copy, as a source."""
        if not await self._database.rows(SQL.delete, id=clean(document_id)):
            raise NotFound(f"There is no document {document_id!r:.80}. List them for ids.")

    async def _unchanged(self, files: list[File]) -> dict[File, Document]:
        unchanged: dict[File, Document] = {}
        for first in range(0, len(files), _CHECKED_AT_ONCE):
            ids = await asyncio.to_thread(_identify_files, files[first : first + _CHECKED_AT_ONCE])
            known = await self._known(list(ids.values()))
            unchanged |= {file: known[key] for file, key in ids.items() if key in known}
        return unchanged

    async def _known(self, ids: Sequence[str]) -> dict[str, Document]:
        rows = await self._database.rows(SQL.known, ids=list(map(clean, ids)))
        return {row["id"]: Document(**row) for row in rows}

    # Last, because from here on `list` in this class means the method.
    async def list(self, limit: int = 100, cursor: str | None = None) -> DocumentPage:
        """A page of documents, by name."""
        if limit < 1:
            raise Invalid(f"The limit is {limit}. Give at least 1.")
        after = _decode(cursor or "")
        rows = await self._database.rows(
            SQL.list, id=after[:_ID_LENGTH], name=after[_ID_LENGTH:], limit=limit + 1
        )
        page = [Document(**row) for row in rows[:limit]]
        return DocumentPage(documents=page, next=_encode(page[-1]) if rows[limit:] else None)


def _identify(name: str, data: bytes) -> str:
    digest = hashlib.sha256(f"{name}\0".encode())
    digest.update(data)
    return digest.hexdigest()[:_ID_LENGTH]


def _identify_files(files: list[File]) -> dict[File, str]:
    ids = {}
    for file in files:
        with suppress(Invalid):  # Reported when its turn comes to be stored.
            ids[file] = _identify(file.name, read_file(file))
    return ids


def _encode(last: Document) -> str:
    return base64.urlsafe_b64encode((last.id + last.name).encode()).decode()


def _decode(cursor: str) -> str:
    try:
        return clean(base64.b64decode(cursor, b"-_", validate=True).decode())
    except ValueError:
        raise Invalid(f"{cursor!r:.80} is not a cursor. Pass a page's `next`, or none.") from None
