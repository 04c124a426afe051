"""Which extensions and media types are read, and as what."""

from pathlib import PurePath

_PLAIN = """
    adoc asciidoc bib log markdown md mdx org qmd rmd rst srt tex text txt vtt
    cfg conf geojson graphql ics ini json jsonl ndjson properties proto tf toml xml yaml yml
    bash bat c cc clj cpp cs css dart erl ex exs go h hpp hs java jl js jsx kt lua m mjs php pl ps1
    py pyi r rb rs scala scss sh sql svelte swift ts tsx vue zig zsh
"""
_OFFICE = "doc docm docx epub odp ods odt ppt pptm pptx rtf xls xlsb xlsm xlsx"
_BY_SUFFIX = {
    **dict.fromkeys(_PLAIN.split(), "text"),
    **dict.fromkeys(_OFFICE.split(), "office"),
    **dict.fromkeys(["htm", "html", "xhtml"], "html"),
    **dict.fromkeys(["csv", "tsv"], "csv"),
    "eml": "mail",
    "ipynb": "notebook",
    "pdf": "pdf",
}
_BY_MEDIA_TYPE = {
    "application/pdf": "pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "office",
    "application/x-ipynb+json": "notebook",
    "application/xhtml+xml": "html",
    "message/rfc822": "mail",
    "text/csv": "csv",
    "text/html": "html",
    "text/tab-separated-values": "csv",
}

SUFFIXES = frozenset(f".{suffix}" for suffix in _BY_SUFFIX)
"""The supported extensions, in lower case."""
FORMATS = (
    "PDF, Word, Excel, PowerPoint, OpenDocument, RTF, EPUB, e-mail, HTML, CSV, notebooks, "
    "and text such as Markdown, logs and source code"
)


def declared_format(name: str, media_type: str | None) -> str:
    """What a server's media type, or else a file's extension, says that the content is."""
    if media_type:
        return _BY_MEDIA_TYPE.get(media_type, "text")
    return _BY_SUFFIX.get(PurePath(name).suffix.lower().removeprefix("."), "text")
