"""Serving the web page. Its files hold no data: it reads the API as any client does."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC = Path(__file__).parent / "static"

router = APIRouter(include_in_schema=False)
static = StaticFiles(directory=_STATIC, check_dir=False)


@router.get("/")
@router.get("/stats")
@router.get("/runs/{run_id:path}")
async def page() -> FileResponse:
    return FileResponse(_STATIC / "index.html")
