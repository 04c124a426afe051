"""Office files that are ZIP packages of XML, rewritten so that anydoc loses none of their meaning.

anydoc reads characters and ignores most styling. So superscripts and symbols become characters
here, hidden text is removed, and page headers and comments move into the body.
"""

import io
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from lxml import etree

from perdure.documents.readers import word
from perdure.documents.readers.typography import lowered, raised
from perdure.errors import Invalid

MAX_UNPACKED = 200_000_000
NEW_SLIDE = "\ue000slide\ue000"
"""Opens each slide's text."""

_LINE = 180_000  # Half a centimetre, in a slide's units.
_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/main"


class Rewritten(NamedTuple):
    data: bytes
    title: str
    warnings: list[str]


class Package:
    """A ZIP archive whose XML parts can be changed in memory."""

    def __init__(self, data: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(data))
        # zipfile never unpacks more than an entry declares.
        if (size := sum(entry.file_size for entry in self.archive.infolist())) > MAX_UNPACKED:
            raise Invalid(f"it unpacks to {size:,} bytes, over {MAX_UNPACKED:,}. Split it up.")
        self._trees: dict[str, Any] = {}

    def names(self, pattern: str) -> list[str]:
        return [name for name in self.archive.namelist() if re.fullmatch(pattern, name)]

    def trees(self, pattern: str) -> list[Any]:
        """The root of each part whose name matches. Changes to it are saved."""
        parser = etree.XMLParser(resolve_entities=False, recover=True)
        for name in set(self.names(pattern)) - self._trees.keys():
            with suppress(etree.XMLSyntaxError):  # anydoc says whether it can do without the part.
                self._trees[name] = etree.fromstring(self.archive.read(name), parser)
        return [tree for name in self.names(pattern) if (tree := self._trees.get(name)) is not None]

    def saved(self) -> bytes:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name in dict.fromkeys(self.archive.namelist()):
                tree = self._trees.get(name)
                archive.writestr(
                    name, self.archive.read(name) if tree is None else etree.tostring(tree)
                )
        return file.getvalue()


def spell_out(data: bytes, kind: str) -> Rewritten:
    package, warnings = Package(data), []
    if kind == "docx":
        word.spell_out(package.trees(r"(?!.*(?:theme|glossary|charts|customXml)/).*\.xml"))
    elif kind == "pptx":
        _slides(package)
    elif kind == "xlsx":
        warnings = _workbook(package)
    elif not any(
        b"encryption-data" in package.archive.read(n) for n in package.names(".*manifest.xml")
    ):
        _open_document(package)
    titles = (tree.findtext(".//{*}title") for tree in package.trees(r"docProps/core.xml|meta.xml"))
    return Rewritten(package.saved(), next(titles, None) or "", warnings)


def _slides(package: Package) -> None:
    for tree in package.trees(r".*/(?:slides|notesSlides)/[^/]*\.xml"):
        for run in tree.iter("{*}r"):
            style, text = run.find("{*}rPr"), run.find("{*}t")
            if style is not None and text is not None and text.text:
                shift = style.get("baseline", "0")
                if shift.strip("0%"):
                    text.text = (lowered if shift.startswith("-") else raised)(text.text)
        if etree.QName(tree).localname == "notes":
            for first in tree.xpath("(//*[*/*/*/@type='body']//*[local-name()='t'])[1]"):
                first.text = f"Speaker's notes: {first.text or ''}"
        elif (shapes := tree.find(".//{*}spTree")) is not None:
            _in_reading_order(shapes)
            own, drawing = etree.QName(tree).namespace, tree.nsmap.get("a", _DRAWING)
            marker = shapes.makeelement(f"{{{own}}}sp")
            body = etree.SubElement(marker, f"{{{own}}}txBody")
            for tag in ("p", "r", "t"):
                body = etree.SubElement(body, f"{{{drawing}}}{tag}")
            body.text = NEW_SLIDE + "(A hidden slide)" * (tree.get("show") in ("0", "false"))
            shapes.insert(0, marker)


def _in_reading_order(shapes: Any) -> None:
    """From the top down, and left to right. A shape that its layout places stays first."""

    def place(shape: Any) -> tuple[int, int]:
        corner = shape.find(".//{*}off")
        return (-1, 0) if corner is None else (int(corner.get("y")) // _LINE, int(corner.get("x")))

    shapes[:] = sorted(shapes, key=place)


def _workbook(package: Package) -> list[str]:
    sheets = package.names(r"xl/worksheets/[^/]*\.xml")
    found: set[str] = set()
    for name in [*package.names(r"xl/(?:sharedStrings|workbook)\.xml"), *sheets]:
        content = package.archive.read(name)  # Most need no change, and a sheet's tree is large.
        if re.search(rb' hidden="(?:1|true)"| state="(?:veryH|h)idden"', content):
            found.add("Hidden sheets, rows or columns were left out.")
        if re.search(rb"</f>(?:<v ?/>|<v></v>)?</c>", content):
            found.add("Some formulas have no saved value, and read as empty. Save it in Excel.")
        if b"vertAlign" in content:
            for tree in package.trees(re.escape(name)):
                for shift in tree.iterfind(".//{*}r/{*}rPr/{*}vertAlign"):
                    text = shift.getparent().getparent().find("{*}t")
                    if text is not None and shift.get("val") in word.SCRIPTS:
                        text.text = word.SCRIPTS[shift.get("val")](text.text or "")
    styled = package.names(r"xl/(?:styles|sharedStrings)\.xml")
    if any(
        re.search(rb'<strike(?: val="(?:1|true)")? ?/>', package.archive.read(n)) for n in styled
    ):
        found.add("Some cells are struck through, and read as if they were not.")
    if package.names(r"xl/(?:media|charts)/.*|xl/comments.*"):
        found.add("Pictures, charts and comments were not read.")
    return sorted(found)


def _open_document(package: Package) -> None:
    trees = package.trees(r"(?:content|styles)\.xml")
    changes: dict[str, Callable[[str], str]] = {}
    for properties in (found for tree in trees for found in tree.iter("{*}text-properties")):
        values = {etree.QName(key).localname: value for key, value in properties.items()}
        position = (values.get("text-position") or "0").split()[0]
        if name := _attribute(properties.getparent(), "name"):
            if values.get("display") == "none":
                changes[name] = lambda _: ""
            elif position.strip("0%"):
                changes[name] = lowered if position.startswith(("sub", "-")) else raised
    for tree in trees:
        for span in tree.iter("{*}span", "{*}p"):
            if change := changes.get(_attribute(span, "style-name")):
                span.text = change(span.text or "")
                for child in span:
                    child.tail = change(child.tail or "")
    bodies = [body for tree in trees for body in tree.iterfind("{*}body/{*}text")]
    for margin in (found for tree in trees for found in tree.iter("{*}header", "{*}footer")):
        if bodies and (first := margin.find(".//{*}p")) is not None:
            etree.strip_elements(margin, "{*}page-number", "{*}page-count", with_tail=False)
            if text := " ".join(" ".join("".join(p.itertext()) for p in margin).split()):
                label = etree.QName(margin).localname
                etree.SubElement(bodies[0], first.tag).text = f"Page {label}: {text}"


def _attribute(element: Any, name: str) -> str:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")
