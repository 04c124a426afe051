"""What Word shows through styling or outside the body, spelt out in a DOCX's XML."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from perdure.documents.readers.typography import SYMBOL_FONTS, lowered, raised, symbols

SCRIPTS = {"superscript": raised, "subscript": lowered}
_OFF = ("0", "false", "off")
_MARGINS = {"hdr": "Page header", "ftr": "Page footer"}


def spell_out(parts: list[Any]) -> None:
    """Change the XML parts of a document in place."""
    named = [(etree.QName(part).localname, part) for part in parts]
    styles = {
        _get(style, "styleId"): style
        for name, part in named
        if name == "styles"
        for style in part.iterfind("{*}style")
    }
    for name, part in named:
        if name in ("document", "footnotes", "endnotes", "comments", *_MARGINS):
            for run in list(part.iter(_tag(part, "r"))):
                _spell_out_run(run, styles)
    for body in (part.find("{*}body") for name, part in named if name == "document"):
        _embolden_headers(body)
        for comment in (c for name, part in named if name == "comments" for c in part):
            _place_comment(comment, body)
        margins = [(name, _text(part)) for name, part in named if name in _MARGINS]
        for name, text in dict.fromkeys(margins):
            if any(map(str.isalpha, text)):
                body.insert(
                    0 if name == "hdr" else len(body), _paragraph(body, f"{_MARGINS[name]}: {text}")
                )


def _spell_out_run(run: Any, styles: dict[str, Any]) -> None:
    found: dict[str, Any] = {}
    for properties in _properties(run, styles):
        found = {etree.QName(p).localname: p for p in properties.iterchildren("{*}*")} | found
    if "vanish" in found and _get(found["vanish"], "val") not in _OFF:
        run.clear(keep_tail=True)
        return
    script = SCRIPTS.get(_get(found["vertAlign"], "val")) if "vertAlign" in found else None
    shift = _get(found["position"], "val") if "position" in found else ""
    # In half points. Smaller shifts only line a picture or a formula up with its text.
    if (
        not script
        and shift.removeprefix("-").isdecimal()
        and abs(int(shift)) >= 4
        and "sz" in found
    ):
        script = raised if int(shift) > 0 else lowered
    font = _get(found["rFonts"], "ascii").lower() if "rFonts" in found else ""
    for child in list(run.iterchildren("{*}t", "{*}sym", "{*}noBreakHyphen", "{*}fldChar")):
        text = _shown(child, font)
        if text is not None and (script or text != child.text):
            child.addnext(_text_element(run, script(text) if script else text))
            if etree.QName(child).localname != "fldChar":
                run.remove(child)


def _properties(run: Any, styles: dict[str, Any]) -> Iterator[Any]:
    """A run's own properties, then those of its style and its paragraph's, and of their bases."""
    yield from run.iterfind("{*}rPr")
    paragraph = next(run.iterancestors("{*}p"), run)
    for reference in (run.find("{*}rPr/{*}rStyle"), paragraph.find("{*}pPr/{*}pStyle")):
        for _ in range(10):  # Styles may be based on each other in a ring.
            if reference is None or (style := styles.get(_get(reference, "val"))) is None:
                break
            yield from style.iterfind("{*}rPr")
            reference = style.find("{*}basedOn")


def _shown(child: Any, font: str) -> str | None:
    match etree.QName(child).localname:
        case "t":
            return symbols(child.text or "", font) if font in SYMBOL_FONTS else child.text or ""
        case "sym":
            character, font = (
                chr(int(_get(child, "char") or "FFFD", 16)),
                _get(child, "font").lower(),
            )
            if font in SYMBOL_FONTS:
                return symbols(character, font)
            return "\ufffd" if "\ue000" <= character <= "\uf8ff" else character
        case "noBreakHyphen":
            return "-"
    # A form's check box or list, whose state is only in the field's data.
    if (box := child.find(".//{*}checkBox")) is not None:
        states = [*box.iterfind("{*}checked"), *box.iterfind("{*}default")]
        return "☒" if states and _get(states[0], "val") not in _OFF else "☐"
    entries = [_get(entry, "val") for entry in child.iterfind(".//{*}ddList/{*}listEntry")]
    chosen = child.find(".//{*}ddList/{*}result")
    return entries[0 if chosen is None else int(_get(chosen, "val"))] if entries else None


def _embolden_headers(body: Any) -> None:
    """Bold is how the writer of Markdown tells a declared header from anydoc's guess at one."""
    for mark in body.iterfind(".//{*}trPr/{*}tblHeader"):
        if _get(mark, "val") not in _OFF:
            for run in mark.getparent().getparent().iter(_tag(body, "r")):
                if (properties := run.find("{*}rPr")) is None:
                    run.insert(0, properties := run.makeelement(_tag(body, "rPr")))
                properties.insert(0, run.makeelement(_tag(body, "b")))


def _place_comment(comment: Any, body: Any) -> None:
    """After the paragraph or table that it is about."""
    if text := _text(comment):
        marks = (
            m for m in body.iter("{*}commentReference") if _get(m, "id") == _get(comment, "id")
        )
        tops = (
            above for mark in marks for above in mark.iterancestors() if above.getparent() is body
        )
        if (top := next(tops, None)) is not None:
            top.addnext(_paragraph(body, f"Comment: {text}"))


def _text(part: Any) -> str:
    """The words of a header, a footer or a comment, with those of a watermark."""
    etree.strip_elements(part, "{*}Fallback", with_tail=False)
    lines = ["".join(t.text or " " for t in p.iter("{*}t", "{*}tab")) for p in part.iter("{*}p")]
    lines += [path.get("string", "") for path in part.iter("{*}textpath")]
    return " ".join(" ".join(dict.fromkeys(lines)).split())


def _paragraph(body: Any, text: str) -> Any:
    paragraph = body.makeelement(_tag(body, "p"))
    etree.SubElement(paragraph, _tag(body, "r")).append(_text_element(body, text))
    return paragraph


def _text_element(beside: Any, text: str) -> Any:
    element = beside.makeelement(_tag(beside, "t"))
    element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    element.text = text
    return element


def _tag(beside: Any, name: str) -> str:
    """A name in an element's namespace, which differs between Word's strict and usual XML."""
    return f"{{{etree.QName(beside).namespace}}}{name}"


def _get(element: Any, attribute: str) -> str:
    return str(element.get(_tag(element, attribute), ""))
