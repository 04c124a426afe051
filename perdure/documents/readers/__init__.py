"""Turn a file or a web page into the text that a person sees in it, and name what is missing.

The parsers are imported where they are used: together they take half a second, and they belong
in the processes of `perdure.offload`, not in the one that asks for `SUFFIXES`.
"""

import re

from perdure.documents.readers.extracted import Extracted, Ocr, tidy
from perdure.documents.readers.formats import FORMATS, SUFFIXES, declared_format
from perdure.errors import Invalid
from perdure.text import clean, preview

__all__ = ["FORMATS", "SUFFIXES", "VERSION", "Extracted", "Ocr", "read", "tidy"]

VERSION = 2
"""Raise it when a reader changes what it gives. A document is then read again when next given."""

_PACKED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_HTML_START = re.compile(r"\s*<(!doctype html|html)\b", re.IGNORECASE)
_HEADING = re.compile(r"\s*# +(.+)")
_COLOUR_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


def read(
    data: bytes,
    *,
    name: str,
    media_type: str | None = None,
    charset: str | None = None,
    ocr: Ocr | None = None,
) -> Extracted:
    """Read a file, or raise `Invalid` with the cause. This is CPU work: `offload` it.

    A PDF of nothing but scans gives no text and lists its `scans`, so that OCR can be fetched.

    Args:
        data: The content.
        name: A file's name, or a page's URL, against which its links are resolved.
        media_type: What a server declared. Without it, the name's extension decides.
        charset: What a server declared. Without it, the encoding is detected.
        ocr: With it, the scanned pages of a PDF are read too.
    """
    try:
        found = _extract(data, name, declared_format(name, media_type), charset, ocr)
        if not found.text.strip() and not found.redirect and (ocr or not found.scans):
            raise Invalid(" ".join(["it holds no text.", *found.warnings]))
    except Invalid as cause:
        raise Invalid(f"Cannot read {clean(name)}: {cause}") from None
    except Exception as error:  # Parsers meet damaged files with every kind of exception.
        raise Invalid(
            f"Cannot read {clean(name)}: it seems damaged "
            f"({preview(clean(str(error))) or type(error).__name__}). Save or export it again."
        ) from None
    return found._replace(
        title=preview(tidy(found.title), 200) or clean(name),
        warnings=tuple(map(tidy, found.warnings)),
    )


def _extract(
    data: bytes, name: str, declared: str, charset: str | None, ocr: Ocr | None
) -> Extracted:
    from perdure.documents.readers.containers import read_mail

    # Servers and people mislabel files, so what the bytes say comes first.
    if not data:
        raise Invalid("it is empty.")
    if data.startswith(b"%PDF-") or (declared == "pdf" and b"%PDF-" in data[:1024]):
        from perdure.documents.readers.pdf import read_pdf

        return read_pdf(data, ocr)
    if data.startswith(_PACKED):
        return _read_packed(data)
    if declared == "mail":
        return read_mail(data, read)
    text, warnings = _decode(data, charset)
    found = _read_text(text, name, declared)
    return found._replace(warnings=(*warnings, *found.warnings))


def _read_packed(data: bytes) -> Extracted:
    import anydoc

    from perdure.documents.readers.containers import read_book
    from perdure.documents.readers.office import read_office
    from perdure.documents.readers.packages import Package

    if (kind := anydoc.format_from_bytes(data)) == "epub":
        return read_book(data, lambda chapter: _decode(chapter, None)[0])
    if kind:
        return read_office(data, kind)
    if data.startswith(b"PK"):
        Package(data)  # It raises the cause, if the archive is damaged or too large.
        raise Invalid("it is a ZIP archive but no document. Unpack it, and give the folder.")
    raise Invalid("it has a password, is damaged, or is no document. Save it again as a PDF.")


def _read_text(text: str, name: str, declared: str) -> Extracted:
    if declared == "html" or (_HTML_START.match(text) and not name.endswith((".md", ".rst"))):
        from perdure.documents.readers.html import read_html

        page = read_html(text, name)
        if not page.text and not page.redirect:
            raise Invalid("it holds no text. It may need JavaScript to show any.")
        return page
    if name.lower().endswith(".xls"):  # Many programs export tab-separated text under this name.
        declared = "csv"
    if declared in ("pdf", "office"):
        raise Invalid("it is not the kind of file that it claims to be. Save or export it again.")
    if declared == "csv":
        from perdure.documents.readers.delimited import read_delimited

        return read_delimited(text)
    if declared == "notebook":
        from perdure.documents.readers.containers import read_notebook

        return read_notebook(text)
    # In source code, "# " opens a comment.
    prose = name.lower().endswith((".md", ".markdown", ".mdx", ".txt")) or "://" in name
    heading = _HEADING.match(text) if prose else None
    return Extracted(heading[1] if heading else "", text)


def _decode(data: bytes, charset: str | None) -> tuple[str, list[str]]:
    """The text, and a warning if its encoding is in doubt."""
    import chardet

    data = _COLOUR_CODE.sub(b"", data)
    guess = chardet.detect(
        data, max_bytes=len(data), prefer_superset=True, encoding_era=chardet.EncodingEra.MODERN_WEB
    )["encoding"]
    if not guess:
        raise Invalid(f"it is binary. The formats are {FORMATS}.")
    text = tidy(data.decode(charset or guess, "replace"))
    # chardet cannot be told to prefer UTF-8, and one stray byte makes it choose a legacy encoding.
    if not (charset or data.isascii() or guess.lower().startswith("utf")):
        return text, [
            f"It is not UTF-8, so it was read as {guess}, which is a guess. "
            "If its letters look wrong, save it as UTF-8."
        ]
    return text, ["Some characters could not be read, and show as “\ufffd”."] * ("\ufffd" in text)
