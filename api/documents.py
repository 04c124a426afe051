"""The routes of uploaded documents."""

from typing import Annotated

from fastapi import APIRouter, Query, UploadFile

from perdure.api.problems import documented
from perdure.api.routing import Perdure
from perdure.contracts import MAX_PAGE, Document, DocumentPage

router = APIRouter(prefix="/api/documents", tags=["Documents"])


@router.post("", responses=documented(400, 413))
async def upload_a_document(client: Perdure, file: UploadFile) -> Document:
    """A PDF, office file, e-mail, web page or text, up to 50 MB. Name its `id` in `documents`.

    `warnings` names what could not be read.
    The same name and content again give the same id, and are not read twice.
    """
    return await client.documents.add(file.filename or "", await file.read())


@router.get("")
async def list_documents(
    client: Perdure,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> DocumentPage:
    """By name."""
    return await client.documents.list(limit, cursor)


@router.delete("/{document_id}", status_code=204, responses=documented(404))
async def delete_a_document(client: Perdure, document_id: str) -> None:
    """A run that has read it keeps its text, as a source."""
    await client.documents.delete(document_id)
