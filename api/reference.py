"""`/docs`: the OpenAPI schema as a page, made here so that it needs no script and no other host."""

import json
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, HTMLResponse
from jinja2 import Environment, FileSystemLoader

from perdure.markdown import to_html

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parent / "templates"
_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"markdown": to_html, "json": json.dumps}
_GROUPS = "Runs", "Events", "Control", "Documents", "Service"
_LIMITS = {
    "minimum": "at least {:,.0f}",
    "exclusiveMinimum": "above {:,.0f}",
    "maximum": "at most {:,.0f}",
    "exclusiveMaximum": "below {:,.0f}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
    "pattern": "matching {}",
}


@router.get("/docs")
def reference(request: Request) -> HTMLResponse:
    schema = request.app.openapi()
    groups: dict[str, list[dict[str, Any]]] = {tag: [] for tag in _GROUPS}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            groups[operation["tags"][0]].append(operation | {"method": method, "path": path})
    template = _TEMPLATES.get_template("reference.html")
    origin = str(request.base_url).rstrip("/")
    token = request.app.state.token is not None
    return HTMLResponse(
        template.render(schema, groups=groups, limits=_limits, origin=origin, token=token)
    )


@router.get("/docs.css")
async def style() -> FileResponse:
    return FileResponse(_FOLDER / "reference.css")


def _limits(schema: dict[str, Any]) -> list[str]:
    return [words.format(schema[key]) for key, words in _LIMITS.items() if key in schema]
