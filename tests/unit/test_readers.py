import io
import subprocess
import sys
import unicodedata
import zipfile

import docx
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from perdure.documents import readers
from perdure.documents.readers import SUFFIXES, read
from perdure.errors import Invalid
from perdure.text import clean

NOTES = "# Café notes\n\nThe crème brûlée costs €6 – “too much”, said François.\nIt’s naïve."
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
ROWS = "city: Málaga; rain: 1,5\n\ncity: Oslo; rain: 7,25"
PROSE = "is a sentence that is long enough to pass for the prose of a real article on the web."


def pdf(*pages, password=None):
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    fonts = DictionaryObject({NameObject("/F1"): font})
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = ContentStream(None, writer)
        content.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-256")
    return saved(writer.write)


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(path, data):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(path, data)

    return saved(write)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    data = NOTES.replace("\n", line_end).encode(encoding)
    assert read(data, name="NOTES.MD") == ("Café notes", NOTES, ())


def test_text_is_composed_and_only_a_pdf_has_pages():
    data = unicodedata.normalize("NFD", "café\fnaïve").encode()
    assert read(data, name="a.txt") == ("a.txt", "café\nnaïve", ())


def test_an_accent_far_into_a_file_is_read():
    data = ("plain words\n" * 30_000 + "Größe").encode()
    assert read(data, name="a.txt").text.endswith("Größe")


@pytest.mark.parametrize(
    "text",
    [
        'city,rain\nMálaga,"1,5"\nOslo,"7,25"\n',
        "city;rain\r\nMálaga;1,5\r\nOslo;7,25\r\n",
        "city\train\nMálaga\t1,5\nOslo\t7,25",
        "sep=;\ncity;rain\nMálaga;1,5\nOslo;7,25\n",
        ";;\n city ; rain ;\n\nMálaga;1,5;\n;;\nOslo;7,25;\n",
    ],
)
def test_each_row_of_a_table_names_its_columns(text):
    assert read(text.encode("utf-8-sig"), name="Rain.CSV").text == ROWS


def test_a_title_above_the_header_is_not_the_header():
    data = "Rain in May;\n\ncity;rain\nMálaga;1,5\nOslo;7,25\n".encode()
    assert read(data, name="rain.csv").text == f"Rain in May\n\n{ROWS}"


def test_notes_above_the_header_and_a_blank_corner_do_not_shift_it():
    data = b"Exported,May\n,low,mean,high\nOslo,1,2,3\n"
    assert read(data, name="t.csv").text == "Exported; May\n\nOslo; low: 1; mean: 2; high: 3"


def test_a_docx_keeps_its_tables_in_place():
    document = docx.Document()
    document.core_properties.title = "Weather"
    document.add_paragraph("Before.")
    table = document.add_table(0, 2)
    for row in [("city", "rain"), ("Málaga", "1,5"), ("Oslo", "7,25")]:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.add_paragraph("After.")
    expected = ("Weather", f"Before.\n\n{ROWS}\n\nAfter.", ())
    assert read(saved(document.save), name="w.docx") == expected


def test_a_docx_reads_as_if_its_tracked_changes_were_accepted():
    document = docx.Document()
    paragraph = f"""<w:sdt {nsdecls("w")}><w:sdtContent><w:p>
        <w:del><w:r><w:delText>Five</w:delText></w:r></w:del>
        <w:ins><w:r><w:t>Six</w:t></w:r></w:ins></w:p></w:sdtContent></w:sdt>"""
    document.element.body.insert(0, parse_xml(paragraph))
    assert read(saved(document.save), name="a.docx").text == "Six"


def test_a_pdf_keeps_its_page_numbers_even_past_blank_pages():
    assert read(pdf("", "Two", "", "Four"), name="a.pdf").text == "\fTwo\f\fFour"


def test_a_pdf_that_only_restricts_editing_is_read():
    assert read(pdf("Open", password=""), name="a.pdf").text == "Open"


def test_a_web_page_gives_its_main_text_and_its_links():
    html = f"""<!DOCTYPE html><title>Tides</title><nav><a href="/menu">Menu</a></nav>
    <article><p>This <a href="moon#top">moon</a><sup>[3]</sup> {PROSE}</p><p>That {PROSE}</p>
    <a href="javascript:x()"></a><a href="http://[bad"></a></article><footer>Legal</footer>"""
    page = read(html.encode(), name="https://example.com/a/tides", media_type="text/html")
    assert page.title == "Tides"
    assert page.text == f"This moon {PROSE}\n\nThat {PROSE}"
    assert page.links == ("https://example.com/a/moon", "https://example.com/menu")


def test_a_web_page_of_several_articles_keeps_them_all():
    html = "".join(f"<article><p>{f'Number {n} {PROSE} ' * 5}</p></article>" for n in range(4))
    text = read(html.encode(), name="https://example.com/", media_type="text/html").text
    assert all(f"Number {n}" in text for n in range(4))


def test_an_html_file_is_read_whole():
    html = b"""<h1>Terms</h1><script>x()</script><p>Pay <b>in</b>
    time.</p><table><tr><td>Fee</td><td>5</td></tr></table><footer>Void in May.</footer>"""
    expected = "Terms\n\nPay in time.\n\nFee | 5\n\nVoid in May."
    assert read(html, name="terms.HTM") == ("Terms", expected, ())


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"", "is empty"),
        ("a.md", b" \r\n", "no text"),
        ("a.txt", PNG, "is binary"),
        ("a.docx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "old Office file"),
        ("a.docx", zipped("xl/workbook.xml", "<x/>"), "no Word document"),
        ("a.docx", b"PK\x03\x04 cut short", "damaged"),
        ("a.docx", b"Only text", "not the PDF or DOCX"),
        ("a.pdf", pdf("", ""), "scanned"),
        ("a.pdf", pdf("Secret", password="key"), "encrypted"),
        ("a.pdf", pdf("Cut")[:200], "damaged"),
        ("a.html", b"<div>word " * 300, "nest 255 deep"),
        ("a.html", b"<html><body><script>render()</script></body></html>", "JavaScript"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(name, data, cause):
    with pytest.raises(Invalid, match=f"Cannot read {name}: .*{cause}"):
        read(data, name=name)


def test_a_zip_bomb_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(readers, "MAX_UNPACKED", 1_000)
    with pytest.raises(Invalid, match="unpacks to 100,000 bytes"):
        read(zipped("word/document.xml", bytes(100_000)), name="a.docx")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.binary() | st.text().map(str.encode), st.sampled_from(sorted(SUFFIXES)))
def test_any_bytes_give_storable_text_or_a_refusal(data, suffix):
    try:
        text = read(data, name=f"a{suffix}").text
    except Invalid:
        return
    assert text.strip()
    assert text == clean(text) == unicodedata.normalize("NFC", text)
    assert not {"\r", "\f"} & set(text)


def test_listing_the_formats_loads_no_parser():
    code = "import sys, perdure.documents.readers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"chardet", "docx", "lxml", "pypdf", "trafilatura"} & set(loaded)
