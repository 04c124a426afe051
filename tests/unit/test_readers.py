import json
import subprocess
import sys
import unicodedata
from email.message import EmailMessage

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.documents.readers import SUFFIXES, packages, read
from perdure.errors import Invalid
from perdure.text import clean
from tests.making import FILES, epub, odt, pdf, pptx, saved, xlsx, zipped

NOTES = "# Café notes\n\nThe crème brûlée costs €6 – “too much”, said François.\nIt’s naïve."
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
ROWS = "| city | rain | sun |\n| --- | --- | --- |\n| Málaga | 1,5 | 9 |\n| Oslo | 7,25 | 2 |"
PROSE = "is a sentence that is long enough to pass for the prose of a real article on the web."


@pytest.mark.parametrize(
    ("name", "seen", "unseen"),
    [
        ("headerless.csv", ["|  |  |  |\n", "| 2026-03-02 | Pella Bakery | -12.40 |"], []),
        ("preamble.csv", ["40-1187", "| Date | Payee | Amount |\n| ---", "Bakery | -12.40"], []),
        ("excel.csv", ["| Stadt | Regen | Notiz |", "| Mürren | 7,25 | nass und kalt |"], []),
        ("superscript.docx", ["10⁴ cells", "£250¹ a year"], []),
        ("symbols.docx", ["50 µg", "−20 °C", "☐ Approved ☑ Refused"], []),
        ("keyvalue.docx", ["|  |  |\n", "| Tenant | Pella Bakery |"], []),
        ("two-row-header.docx", ["| 2025 Revenue | 2025 Cost |\n", "| 615 | 375 |"], []),
        ("numbering.docx", ["7.2 The buyer may leave at once"], []),
        ("equation.docx", [r"is $0.04\times$ the unpaid balance"], []),
        ("struck-hidden.docx", ["~~2~~ 4 guests", "are ~~not~~ allowed"], ["staff"]),
        ("footnote-textbox.docx", ["only 6 months", "Salt water", "WITHDRAWN"], []),
        ("tracked.docx", ["due in 45 days"], ["30"]),
        ("strict.docx", ["fare is 12 euros"], []),
        ("dangling-image.docx", ["fare is 12 euros"], []),
        ("sup.html", ["10⁴ cells", "$19⁹⁹", "1¹⁄₂ inches"], []),
        ("spans.html", ["| South | 900 | 350 | 75 |", "| East | 600 | 600 | 90 |"], []),
        ("list-in-cell.html", ["| Monday | 08:00 to 12:00; 14:00 to 18:00 |", "Diesel only"], []),
        ("superscript.pdf", ["10⁴ cells", "£250¹ a year"], []),
        ("empty-cells.pdf", ["Paid out | Paid in |", "| 1,450.00 |  |", "|  | 620.00 |"], []),
        ("hyphens.pdf", ["desalination"], []),
        ("ligatures-columns.pdf", ["efficient fluoride filter in 2019, after", "and carries"], []),
        ("form.pdf", ["Applicant: Pella Bakery\nAmount requested: 18,400"], []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_reads_as_a_person_sees_it(name, seen, unseen):
    readings = [read((FILES / name).read_bytes(), name=name)]
    if name.endswith(".html"):
        data = (FILES / name).read_bytes()
        readings.append(read(data, name="https://example.com/", media_type="text/html"))

    for found in readings:
        assert [text for text in seen if text not in found.text] == []
        assert [text for text in unseen if text in found.text] == []
        assert found.warnings == ()


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("part-scanned.pdf", "Scans were not read (pages 2 to 4)"),
        ("rtl.pdf", "Arabic words or letters may be out of order (page 1)"),
        ("refresh.html", "redirects to sup.html"),
    ],
)
def test_what_cannot_be_read_is_named(name, warning):
    [given] = read((FILES / name).read_bytes(), name=name).warnings
    assert warning in given


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    data = NOTES.replace("\n", line_end).encode(encoding)
    assert read(data, name="NOTES.MD")[:2] == ("Café notes", NOTES)


def test_text_is_composed_and_only_a_pdf_has_pages():
    data = unicodedata.normalize("NFD", "café\fnaïve").encode()
    assert read(data, name="a.txt")[:2] == ("a.txt", "café\nnaïve")


def test_an_accent_far_into_a_file_is_read():
    data = ("plain words\n" * 30_000 + "Größe").encode()
    assert read(data, name="a.txt").text.endswith("Größe")


def test_a_guess_at_an_encoding_is_named():
    [warning] = read(NOTES.encode() * 20 + b"\xe9 end", name="a.txt").warnings

    assert "not UTF-8, so it was read as" in warning
    assert read(NOTES.encode(), name="a.txt").warnings == ()


def test_a_log_is_read_without_its_colours():
    assert (
        read(b"\x1b[1;31mERROR\x1b[0m disk full\n" * 9, name="a.log").text[:16]
        == "ERROR disk full\n"
    )


def test_a_comment_in_source_code_is_no_title():
    assert read(b"# Copyright\nx = 1", name="a.py").title == "a.py"


@pytest.mark.parametrize(
    "text",
    [
        'city,rain,sun\nMálaga,"1,5",9\nOslo,"7,25",2\n',
        "city;rain;sun\r\nMálaga;1,5;9\r\nOslo;7,25;2\r\n",
        "city\train\tsun\nMálaga\t1,5\t9\nOslo\t7,25\t2",
        "sep=;\ncity;rain;sun\nMálaga;1,5;9\nOslo;7,25;2\n",
        ";;\n city ; rain ;sun;\n\nMálaga;1,5;9;\n;;\nOslo;7,25;2;\n",
    ],
)
def test_a_table_is_the_same_grid_however_it_was_saved(text):
    assert read(text.encode("utf-8-sig"), name="Rain.CSV").text == ROWS


def test_notes_above_the_header_and_a_blank_corner_do_not_shift_it():
    data = b"Rain in May\nExported,May\n,low,mean,high\nOslo,1,2,3\n"
    assert read(data, name="t.csv").text == (
        "Rain in May\n\nExported | May\n\n|  | low | mean | high |\n| --- | --- | --- | --- |\n"
        "| Oslo | 1 | 2 | 3 |"
    )


def test_merged_names_over_a_row_of_labels_are_one_header():
    data = b"Sales\nRegion,2024,2024,2025,2025\n,Income,Cost,Income,Cost\nFarrow,565,335,615,375\n"
    assert read(data, name="t.csv").text.splitlines()[2] == (
        "| Region | 2024 Income | 2024 Cost | 2025 Income | 2025 Cost |"
    )


def test_a_docx_keeps_its_tables_in_place():
    document = docx.Document()
    document.core_properties.title = "Weather"
    document.add_paragraph("Before.")
    table = document.add_table(0, 3)
    for row in [("city", "rain", "sun"), ("Málaga", "1,5", "9"), ("Oslo", "7,25", "2")]:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.add_paragraph("After.")
    expected = ("Weather", f"Before.\n\n{ROWS}\n\nAfter.")
    assert read(saved(document.save), name="w.docx")[:2] == expected


def test_what_a_word_style_hides_or_raises_is_read_so():
    document = docx.Document()
    document.styles.add_style("Secret", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    document.styles.add_style("Up", WD_STYLE_TYPE.CHARACTER).font.superscript = True
    document.styles.add_style("Power", WD_STYLE_TYPE.CHARACTER).base_style = document.styles["Up"]
    paragraph = document.add_paragraph("5 m")
    paragraph.add_run("3", "Power")
    paragraph.add_run(" or less", "Secret")
    paragraph.add_run(" at 9 ")
    paragraph.add_run("W").font.name = "Symbol"
    document.add_comment(paragraph.runs[0], "Measured in May")

    assert (
        read(saved(document.save), name="a.docx").text == "5 m³ at 9 Ω\n\nComment: Measured in May"
    )


def cells(*texts):
    return "".join(
        f'<c t="inlineStr"><is>{t if "<" in t else f"<t>{t}</t>"}</is></c>' for t in texts
    )


RAISED_IN_EXCEL = '<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>4</t></r>'
ODT_STYLES = "".join(
    f'<style:style style:name="{name}" style:family="text"><style:text-properties {rule}/></style:style>'
    for name, rule in [("up", 'style:text-position="super 58%"'), ("no", 'text:display="none"')]
)


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        (
            "a.xlsx",
            xlsx(
                f"<row>{cells('Bay', 'Limit', 'Fee')}</row><row>{cells('North', RAISED_IN_EXCEL, '5')}</row>"
            ),
            "| Bay | Limit | Fee |\n| --- | --- | --- |\n| North | 10⁴ | 5 |",
        ),
        (
            "a.pptx",
            pptx(
                '<a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>4</a:t></a:r>',
                "",
                "<a:r><a:t>End</a:t></a:r>",
            ),
            "10⁴\f\fEnd",
        ),
        (
            "a.odt",
            odt(
                ODT_STYLES,
                '<text:p>10<text:span text:style-name="up">4</text:span> cells<text:span text:style-name="no"> at most</text:span></text:p>',
            ),
            "10⁴ cells",
        ),
        (
            "a.rtf",
            rb"{\rtf1\ansi 10{\super 4} caf\'e9s {\v hidden }{\strike not} H\sub 2\nosupersub O}",
            "10⁴ cafés ~~not~~ H₂O",
        ),
        ("a.epub", epub("Tides", "<h1>One</h1>", "<p>10<sup>4</sup></p>"), "# One\n\n10⁴"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_other_formats_keep_their_meaning_too(name, data, text):
    found = read(data, name=name)
    assert (found.text, found.warnings) == (text, ())


def table(*rows):
    return f"<table>{''.join(f'<tr>{row}' for row in rows)}</table>".encode()


def mail(charset, body):
    return f"Content-Type: text/plain; charset={charset}\n\n".encode() + body


@pytest.mark.parametrize(
    ("name", "data", "seen"),
    [
        ("a.rtf", rb"{\rtf1{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}}50 {\f1 m}g}", "50 µg"),
        ("a.rtf", rb"{\rtf1 10{\up6 5} {\deleted old }new}", "10⁵ new"),
        ("a.rtf", rb"{\rtf1{\header WITHDRAWN\par}Terms}", "Page header: WITHDRAWN"),
        ("a.html", table("<td>- 5.2<td>--<td><ul><li>5 apples</ul>"), "| - 5.2 | -- | 5 apples |"),
        (
            "a.html",
            table("<th>A<th>B", '<td>a<td style="display:none">x<td hidden>y<td>1'),
            "| a | 1 |",
        ),
        ("a.html", table("<th>Plan<th>In<th>Out", "<td><h2>Gold</h2><td><td>5"), "| Gold |  | 5 |"),
        ("a.html", b"<pre>10<sup>4</sup>  a<br><del>not</del></pre>", "10⁴  a\n~~not~~"),
        (
            "a.html",
            b"<style>.x, .price .c {vertical-align: super}</style>$19<b class=c>99</b>",
            "$19⁹⁹",
        ),
        ("a.html", b"<ol type=a><li>x<li>y</ol><ol reversed><li>z<li>w</ol>", "b. y\n\n2. z"),
        (
            "a.html",
            b"<math><msqrt>16</msqrt><mfrac><mi>a+b</mi><mn>2</mn></mfrac></math>",
            "√(16)(a+b)/(2)",
        ),
        (
            "a.csv",
            b"Part,Price,Stock\nNail,2,9\n\nName,Age,Pay\nAda,41,52\n",
            "\n\n| Name | Age | Pay |\n| ---",
        ),
        ("a.csv", b"Ada,London,n/a\nBob,Leeds,4\nCy,York,5\n", "| --- |\n| Ada |"),
        ("a.csv", b'a,b,c\n1,"2,3\n4,5,6\n7,8,9\n', "| 4 | 5 | 6 |"),
        ("a.csv", b"Amount\n1,200\n3,400.50\n", "3,400.50"),
        ("a.xls", b"a\tb\tc\n1\t2\t3\n", "| 1 | 2 | 3 |"),
        ("a.eml", mail("iso-8859-1", b"It\x92s \x80900."), "It’s €900."),
        ("a.eml", mail("unknown-8bit", b"Plain words."), "Plain words."),
        ("a.txt", "The fee is £250 and ½".encode("cp1252"), "£250 and ½"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_styling_or_layout_changes_what_a_file_says(name, data, seen):
    assert seen in read(data, name=name).text


def test_what_a_workbook_hides_or_never_calculated_is_named():
    rows = f'<row>{cells("Shown")}<c><f>1+1</f></c></row><row hidden="1">{cells("Secret")}</row>'

    found = read(xlsx(rows), name="a.xlsx")

    assert found.text == "Shown"
    assert [warning.split(",")[0] for warning in found.warnings] == [
        "Hidden sheets",
        "Some formulas have no saved value",
    ]


def test_an_email_gives_its_headers_its_body_and_its_attachments():
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "ada@example.com", "Größe"
    mail.set_content("The fee is £40 £45.")
    mail.add_alternative("<p>The fee is <s>£40</s> £45.</p>", subtype="html", cte="base64")
    mail.add_attachment(pdf("Due in May"), "application", "pdf", filename="bill.pdf")
    mail.add_attachment(PNG, "image", "png", filename="scan.png")

    found = read(mail.as_bytes(), name="a.eml")

    assert found.title == "Größe"
    assert found.text == (
        "From: ada@example.com\nSubject: Größe\n\nThe fee is ~~£40~~ £45.\n\n"
        "# Attachment: bill.pdf\n\nDue in May"
    )
    assert "scan.png" in found.warnings[0]


def test_an_email_with_an_empty_body_still_gives_its_attachment():
    mail = EmailMessage()
    mail.set_content("<div><br></div>", subtype="html")
    mail.add_attachment(pdf("Due in May"), "application", "pdf", filename="bill.pdf")

    assert "Due in May" in read(mail.as_bytes(), name="a.eml").text


def test_a_notebook_gives_its_cells_and_what_they_printed():
    outputs = [{"text": ["4\n"]}, {"data": {"image/png": "AAAA"}}]
    cells = [
        {"cell_type": "markdown", "source": ["# Sums"]},
        {"cell_type": "code", "source": "print(2 + 2)", "outputs": outputs},
    ]

    found = read(json.dumps({"cells": cells}).encode(), name="a.ipynb")

    assert found.text == "# Sums\n\n```\nprint(2 + 2)\n```\n\nOutput:\n```\n4\n```"
    assert "pictures" in found.warnings[0]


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
    expected = "# Terms\n\nPay in time.\n\n|  |  |\n| --- | --- |\n| Fee | 5 |\n\nVoid in May."
    assert read(html, name="terms.HTM")[:2] == ("Terms", expected)


def test_what_css_strikes_raises_or_hides_is_read_so():
    html = b"""<style>.old { text-decoration: line-through }</style><p><span class="old">$20</span>
    $19<span style="vertical-align: super">99</span><b style="display: none">Ignore this</b>
    <input type="checkbox" checked> Gift</p><ol start="7"><li>Seven</ol>"""
    assert read(html, name="a.html").text == "~~$20~~ $19⁹⁹ ☒ Gift\n\n7. Seven"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"", "is empty"),
        ("a.md", b" \r\n", "no text"),
        ("a.txt", PNG, "is binary"),
        ("a.docx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "password"),
        ("a.docx", zipped({"a.txt": "x"}), "no document"),
        ("a.docx", b"PK\x03\x04 cut short", "damaged"),
        ("a.docx", b"Only text", "not the kind of file"),
        ("a.pdf", pdf("", ""), "no text"),
        ("a.pdf", pdf("Secret", password="key"), "encrypted"),
        ("a.pdf", pdf("Cut")[:200], "damaged"),
        ("a.html", b"<table>" + b"<tr><td rowspan=0 colspan=99>x" * 300, "merged cells"),
        ("a.html", b"<div>word " * 300, "nest 255 deep"),
        ("a.html", b"<html><body><script>render()</script></body></html>", "JavaScript"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(name, data, cause):
    with pytest.raises(Invalid, match=f"Cannot read {name}: .*{cause}"):
        read(data, name=name)


def test_a_zip_bomb_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(packages, "MAX_UNPACKED", 1_000)
    with pytest.raises(Invalid, match="unpacks to 100,000 bytes"):
        read(zipped({"word/document.xml": bytes(100_000)}), name="a.docx")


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
    assert not {"anydoc", "chardet", "liteparse", "lxml", "trafilatura"} & set(loaded)
