"""Turn a file or a web page into text.

The parsers are imported where they are used: together they take half a second, and they belong
in the processes of `perdure.offload`, not in the one that asks for `SUFFIXES`.
"""

import io
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from perdure.documents import tables
from perdure.errors import Invalid
from perdure.text import clean, preview

if TYPE_CHECKING:
    from docx.document import Document
    from docx.table import _Cell

MAX_UNPACKED = 200_000_000

_HTML = "text/html"
_PDF = "application/pdf"
_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_CSV = "text/csv"
_TEXT = "text/plain"
_MEDIA_TYPES = {
    ".csv": _CSV,
    ".docx": _DOCX,
    ".htm": _HTML,
    ".html": _HTML,
    ".markdown": _TEXT,
    ".md": _TEXT,
    ".pdf": _PDF,
    ".tsv": _CSV,
    ".txt": _TEXT,
}
SUFFIXES = frozenset(_MEDIA_TYPES)
"""The supported extensions, in lower case."""

_ALIASES = {"application/xhtml+xml": _HTML, "text/tab-separated-values": _CSV}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
# python-docx skips what these hold: tracked insertions, form fields, references.
_WRAPPERS = ("w:ins", "w:moveTo", "w:sdt", "w:sdtContent", "w:smartTag", "w:fldSimple")
_HTML_START = re.compile(r"\s*<(!doctype html|html)\b", re.IGNORECASE)
_HEADING = re.compile(r"\s*# +(.+)")


class Extracted(NamedTuple):
    title: str
    """The title that the content gives itself, or else its name."""
    text: str
    """Storable, NFC, with "\\n" line ends. A form feed separates the pages of a PDF."""
    links: tuple[str, ...] = ()
    """The web addresses that an HTML page links to, those in its menus last."""


def read(
    data: bytes, *, name: str, media_type: str | None = None, charset: str | None = None
) -> Extracted:
    """Read a file, or raise `Invalid` with the cause. This is CPU work: `offload` it.

    Args:
        data: The content.
        name: A file's name, or a page's URL, against which its links are resolved.
        media_type: What a server declared. Without it, the name's extension decides.
        charset: What a server declared. Without it, the encoding is detected.
    """
    declared = media_type or _MEDIA_TYPES.get(PurePath(name).suffix.lower(), _TEXT)
    try:
        title, text, links = _extract(data, name, _ALIASES.get(declared, declared), charset)
        if not text or text.isspace():
            raise Invalid("it holds no text.")
    except Invalid as cause:
        raise Invalid(f"Cannot read {clean(name)}: {cause}") from None
    except Exception as error:  # Parsers meet damaged files with every kind of exception.
        raise Invalid(
            f"Cannot read {clean(name)}: it seems damaged "
            f"({preview(clean(str(error))) or type(error).__name__}). Save or export it again."
        ) from None
    return Extracted(preview(tidy(title), 200) or clean(name), text, links)


def tidy(text: str) -> str:
    """Give a text the one form in which it is stored, searched and quoted."""
    text = clean(text).replace("\r\n", "\n").replace("\r", "\n").replace("\f", "\n")
    return unicodedata.normalize("NFC", text.replace("\ufeff", "")).strip()


def _extract(data: bytes, name: str, media_type: str, charset: str | None) -> Extracted:
    # Servers and people mislabel files, so what the bytes say comes first.
    if not data:
        raise Invalid("it is empty.")
    if data.startswith(b"%PDF-") or (media_type == _PDF and b"%PDF-" in data[:1024]):
        return _read_pdf(data)
    if data.startswith(b"PK\x03\x04"):
        return _read_docx(data)
    if data.startswith(_OLD_OFFICE):
        raise Invalid(
            "it is an old Office file (.doc, .xls) or has a password. "
            "Save it as DOCX, PDF or CSV, without one."
        )
    text = _decode(data, charset)
    if media_type == _HTML or _HTML_START.match(text):
        return _read_html(text, name)
    if media_type in (_PDF, _DOCX):
        raise Invalid("it is not the PDF or DOCX that it claims to be. Save or export it again.")
    if media_type == _CSV:
        return Extracted("", tables.from_csv(text))
    heading = _HEADING.match(text)
    return Extracted(heading[1] if heading else "", text)


def _decode(data: bytes, charset: str | None) -> str:
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data), prefer_superset=True)["encoding"]
    if not encoding:
        raise Invalid("it is binary. The formats are Markdown, text, HTML, PDF, DOCX and CSV.")
    return tidy(data.decode(charset or encoding, "replace"))


def _read_html(html: str, name: str) -> Extracted:
    from perdure.documents import markup

    tree = markup.parse(html)
    title, links = markup.title(tree), markup.links(tree, name)
    # All of a file that someone chose may matter. Much of a web page is furniture.
    online = name.startswith(("http://", "https://"))
    if not (text := tidy(markup.main_text(tree) if online else markup.all_text(tree))):
        raise Invalid("it holds no text. It may need JavaScript to show any.")
    return Extracted(title, text, links)


def _read_pdf(data: bytes) -> Extracted:
    import pypdf

    try:
        pdf = pypdf.PdfReader(io.BytesIO(data))
        pages = [tidy(page.extract_text()) for page in pdf.pages]
    except pypdf.errors.FileNotDecryptedError:
        raise Invalid("it is encrypted. Save a copy without the password.") from None
    if not any(pages):
        raise Invalid("its pages hold no text, so it is probably scanned. Run OCR on it first.")
    return Extracted(str((pdf.metadata and pdf.metadata.title) or ""), "\f".join(pages))


def _read_docx(data: bytes) -> Extracted:
    import docx
    from docx.oxml.ns import qn
    from lxml.etree import strip_tags

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(path.startswith("word/") for path in archive.namelist()):
            raise Invalid("it is a ZIP archive but no Word document. Save it as DOCX, PDF or CSV.")
        # zipfile never unpacks more than an entry declares.
        if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_UNPACKED:
            raise Invalid(f"it unpacks to {size:,} bytes, over {MAX_UNPACKED:,}. Split it up.")
    document = docx.Document(io.BytesIO(data))
    strip_tags(document.element, *map(qn, _WRAPPERS))
    return Extracted(document.core_properties.title, tidy("\n\n".join(_blocks(document))))


def _blocks(container: "Document | _Cell") -> Iterator[str]:
    from docx.table import Table

    for block in container.iter_inner_content():
        if isinstance(block, Table):
            yield tables.render(
                [[" ".join(_blocks(cell)) for cell in row.cells] for row in block.rows]
            )
        elif text := block.text.strip():
            yield text
