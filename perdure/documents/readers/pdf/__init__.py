"""PDFs, read by liteparse. The modules beside this one add what it loses."""

import re
import time
from collections import Counter
from typing import Any, NamedTuple

import pypdfium2
from liteparse import LiteParse
from liteparse.types import ParsedPage

from perdure.documents.readers.extracted import Extracted, Ocr, page_list, tidy
from perdure.documents.readers.pdf.layout import Block, blocks_of
from perdure.documents.readers.pdf.marks import FORMULA, Glyphs
from perdure.errors import Invalid

MAX_PAGES = 20_000
OCR_SECONDS = 400  # Scans that there was no time for are named, and the rest is still stored.
_BATCH = 200  # Pages whose words are in memory at once.
_SPARSE = 300  # Characters. A scan may bear a stamp or a page number as real text.
_LARGE_PICTURE = 0.05  # Of the page. A logo is smaller.
_LEAST_CONFIDENCE = 0.6
_UNMAPPED = re.compile(r"[\ufffd\ue000-\uf8ff\x00-\x08\x0e-\x1f]")
_ARABIC = re.compile(r"[\u0620-\u064a\ufb50-\ufdff\ufe70-\ufefc]{2}")

_WARNINGS = {
    "scan": "Scans were not read ({}). Upload it with PERDURE_OCR_LANGUAGES set, or run OCR on it.",
    "ocr": "Scans were read by OCR, which can mistake letters and figures ({}).",
    "illegible": "Scans or pictures were not read, because OCR made out too little ({}).",
    "garbled": "Some text is garbled, because its font does not say what its letters are ({}).",
    "picture": "Pictures were not read, nor any table or text in them ({}).",
    "formula": "Formulas may be misread ({}).",
    "arabic": "Arabic words or letters may be out of order ({}).",
    "damaged": "Damaged pages were not read ({}).",
    "xfa": "This is an XFA form, whose fields may be missing. Print it to a new PDF.",
}


class _Page(NamedTuple):
    blocks: list[Block]
    problems: set[str]


def read_pdf(data: bytes, ocr: Ocr | None = None) -> Extracted:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Invalid("it is encrypted. Save a copy without the password.") from None
        raise
    with document:
        if (count := len(document)) > MAX_PAGES:
            raise Invalid(f"it has {count:,} pages, and the limit is {MAX_PAGES:,}. Split it up.")
        pages = _read(data, document)
        scans, deadline = _scans(data, pages), time.monotonic() + OCR_SECONDS
        for number in scans:
            if not ocr or time.monotonic() > deadline:
                pages[number] = _Page(pages[number].blocks, {"scan"})
            elif blocks := _recognize(data, document, number, ocr):
                pages[number] = _Page(blocks, {"ocr"})
            else:
                pages[number] = _Page(pages[number].blocks, {"illegible"})
        if pages and document.get_formtype() == pypdfium2.raw.FORMTYPE_XFA_FULL:
            pages[1].problems.add("xfa")
        attached = [
            document.get_attachment(n).get_name() for n in range(document.count_attachments())
        ]
    warnings = [
        warning.format(page_list(where))
        for problem, warning in _WARNINGS.items()
        if (where := [number for number, page in pages.items() if problem in page.problems])
    ]
    if attached:
        warnings.append(f"Attached files were not read ({tidy(', '.join(attached))[:300]}).")
    # A PDF's own title is too often "0000320193-21-000105" or "Microsoft Word - Draft".
    return Extracted("", _markdown(list(pages.values())), (), tuple(warnings), tuple(scans))


def _parser(pages: list[int], **options: Any) -> LiteParse:
    return LiteParse(
        **{"ocr_enabled": False, **options},
        target_pages=",".join(map(str, pages)),
        max_pages=MAX_PAGES,
        quiet=True,
        continue_on_page_error=True,
    )


def _parse(data: bytes, numbers: list[int], **options: Any) -> list[ParsedPage]:
    parser = _parser(
        numbers,
        emit_word_boxes=True,
        extract_annotations=True,
        extract_blocks=True,
        extract_form_fields=True,
        extract_links=False,
        extract_vector_graphics=True,
        keep_headers_footers=True,
        render_form_fields=True,
        **options,
    )
    return list(parser.parse(data).pages)


def _read(data: bytes, document: pypdfium2.PdfDocument) -> dict[int, _Page]:
    pages = {number: _Page([], {"damaged"}) for number in range(1, len(document) + 1)}
    for first in range(0, len(pages), _BATCH):
        for page in _parse(data, list(pages)[first : first + _BATCH]):
            blocks = blocks_of(page, Glyphs(document, page.page_num)) + _comments(page)
            pages[page.page_num] = _Page(blocks, _problems(page, blocks))
    return pages


def _recognize(
    data: bytes, document: pypdfium2.PdfDocument, number: int, ocr: Ocr
) -> list[Block] | None:
    """A scanned page as OCR reads it, or None if it is too unsure."""
    # Given a folder that has the languages, liteparse downloads nothing.
    models = {"tessdata_path": str(ocr.folder), "ocr_language": ocr.languages}
    options = {"ocr_backend": "tesseract", "ocr_failure_fatal": False, "num_workers": 1, "dpi": 200}
    for page in filter(_legible, _parse(data, [number], ocr_enabled=True, **models, **options)):
        return blocks_of(page, Glyphs(document, number)) + _comments(page)
    return None


def _comments(page: ParsedPage) -> list[Block]:
    notes = (
        a for a in page.annotations or [] if a.subtype.lower() not in ("link", "widget", "popup")
    )
    return [Block(f"Comment: {note.contents}") for note in notes if note.contents]


def _legible(page: ParsedPage) -> bool:
    read = [(item.confidence, len(item.text)) for item in page.text_items if item.confidence]
    total = sum(length for _, length in read)
    return sum(share * length for share, length in read) > _LEAST_CONFIDENCE * total


def _problems(page: ParsedPage, blocks: list[Block]) -> set[str]:
    text = " ".join(block.text for block in blocks)
    pictures = [block.bbox for block in page.blocks or [] if block.kind == "figure" and block.bbox]
    area = sum(picture.width * picture.height for picture in pictures)
    found = {
        "garbled": _garbled(text),
        "picture": area > _LARGE_PICTURE * page.width * page.height,
        "formula": bool(FORMULA.search(text)),
        "arabic": not text.isascii() and bool(_ARABIC.search(text)),
    }
    return {problem for problem, present in found.items() if present}


def _garbled(text: str) -> bool:
    """Many characters have no meaning, or the Latin letters have too few vowels to be words."""
    if len(_UNMAPPED.findall(text)) > max(3, len(text) / 100):
        return True
    latin = re.sub(rb"[^a-z]+", b"", text.encode("ascii", "ignore"))
    vowels = len(latin) - len(latin.translate(None, b"aeiouy"))
    return len(latin) > max(100, len(text) / 4) and vowels < 0.22 * len(latin)


def _scans(data: bytes, pages: dict[int, _Page]) -> list[int]:
    """The pages that show far more than their text: a picture of a page, or letters as outlines."""
    sparse = [
        number
        for number, page in pages.items()
        if sum(len(block.text) for block in page.blocks) < _SPARSE
        and "damaged" not in page.problems
    ]
    return [
        page.page_number
        for page in (_parser(sparse).is_complex(data) if sparse else [])
        if page.full_page_image
        or page.image_coverage > (0.3 if page.text_length else 0)
        or (not page.text_length and page.uncovered_vector_area)
    ]


def _markdown(pages: list[_Page]) -> str:
    # A line that heads page after page is a running header, and names no section.
    headings = Counter(block.text for page in pages for block in page.blocks if block.level)
    running = {text for text, count in headings.items() if count > max(3, len(pages) / 5)}
    return "\f".join(
        tidy(
            "\n\n".join(
                f"{'#' * level} {text}" if level and text not in running else text
                for text, level in page.blocks
                if text
            )
        )
        for page in pages
    )
