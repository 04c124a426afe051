"""Small files of each format, made in memory."""

import io
import zipfile
from pathlib import Path

import pypdf
from pypdf.generic import ContentStream, DictionaryObject, NameObject

FILES = Path(__file__).parent / "files"


def pdf(*pages, password=None):
    """A page is a line of text, or a list of (x, y, text[, size]) and of drawing operators."""
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    fonts = DictionaryObject({NameObject("/F1"): font})
    for parts in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = ContentStream(None, writer)
        parts = [(50, 100, parts)] if isinstance(parts, str) else parts
        content.set_data("\n".join(p if isinstance(p, str) else _text(*p) for p in parts).encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-256")
    return saved(writer.write)


def _text(x, y, text, size=10):
    return f"BT /F1 {size} Tf {x} {800 - y} Td ({text}) Tj ET"


def rule(x1, y1, x2, y2):
    return f"{x1} {800 - y1} m {x2} {800 - y2} l S"


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(parts):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, data in parts.items():
                archive.writestr(path, data)

    return saved(write)


_OOXML = "http://schemas.openxmlformats.org"
_LINKS = f"{_OOXML}/officeDocument/2006/relationships"


def _links(kind, *targets):
    links = (
        f'<Relationship Id="r{n}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for n, target in enumerate(targets)
    )
    return f'<Relationships xmlns="{_OOXML}/package/2006/relationships">{"".join(links)}</Relationships>'


def xlsx(rows):
    """`rows` is the XML of one sheet's rows."""
    space = f'xmlns="{_OOXML}/spreadsheetml/2006/main" xmlns:r="{_LINKS}"'
    return zipped({
        "_rels/.rels": _links("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {space}><sheets><sheet name="A" r:id="r0"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _links("worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>",
    })  # fmt: skip


def pptx(*slides):
    """A slide is the XML of one paragraph's runs."""
    space = (
        f'xmlns:p="{_OOXML}/presentationml/2006/main" xmlns:a="{_OOXML}/drawingml/2006/main" '
        f'xmlns:r="{_LINKS}"'
    )
    ids = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(slides)))
    paths = [f"slides/slide{n}.xml" for n in range(len(slides))]
    shape = "<p:cSld><p:spTree><p:sp><p:txBody><a:p>{}</a:p></p:txBody></p:sp></p:spTree></p:cSld>"
    return zipped({
        "_rels/.rels": _links("officeDocument", "ppt/presentation.xml"),
        "ppt/presentation.xml": f"<p:presentation {space}><p:sldIdLst>{ids}</p:sldIdLst></p:presentation>",
        "ppt/_rels/presentation.xml.rels": _links("slide", *paths),
        **{
            f"ppt/{path}": f"<p:sld {space}>{shape.format(runs)}</p:sld>"
            for path, runs in zip(paths, slides, strict=True)
        },
    })  # fmt: skip


def odt(styles, body):
    names = ("office", "style", "text")
    space = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    return zipped({
        "mimetype": "application/vnd.oasis.opendocument.text",
        "content.xml": f"<office:document-content {space}><office:automatic-styles>{styles}"
        f"</office:automatic-styles><office:body><office:text>{body}</office:text></office:body>"
        "</office:document-content>",
    })  # fmt: skip


def epub(title, *chapters):
    """The chapters are stored in reverse, as only the spine gives their order."""
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{n}" href="c{n}.xhtml"/>' for n in reversed(numbers))
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    return zipped({
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfile full-path="book/all.opf"/></container>',
        "book/all.opf": f"<package><title>{title}</title><manifest>{items}</manifest>"
        f"<spine>{spine}</spine></package>",
        **{f"book/c{n}.xhtml": f'<?xml version="1.0"?><html>{chapters[n]}</html>' for n in reversed(numbers)},
    })  # fmt: skip
