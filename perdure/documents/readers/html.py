"""The title, Markdown and links of HTML."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any
from urllib.parse import urldefrag, urljoin

import trafilatura
from trafilatura.settings import Extractor

from perdure.documents.outline import HEADING
from perdure.documents.readers import tables
from perdure.documents.readers.extracted import Extracted, tidy
from perdure.documents.readers.typography import list_marker, lowered, raised, struck
from perdure.text import preview

_MENUS = "ancestor::nav|ancestor::footer|ancestor::aside"
_UNREAD = (
    "//head|//title|//script|//style|//noscript|//template|//svg|//nav|//annotation"
    "|//*[@hidden and @hidden!='until-found']|//option[not(@selected)]"
)
_BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form header hr legend main p section summary td th tr".split()
)
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_BY_TAG = {"sup": raised, "sub": lowered, "s": struck, "strike": struck, "del": struck}
_BY_STYLE = {"vertical-align:super": raised, "vertical-align:sub": lowered, "line-through": struck}
_HIDDEN = ("display:none", "visibility:hidden")
_CSS_RULE = re.compile(r"(?:^|(?<=[{}]))([^{}]*+)\{([^{}]*+)\}")
_NAMED_SELECTOR = re.compile(r"(?:[\w.#-]++[ >]++)*+\w*+([.#][\w-]++)")
_LIST_TYPES = {"a": "lower_alpha", "A": "upper_alpha", "i": "lower_roman", "I": "upper_roman"}
_LIST_STYLE = re.compile(r"list-style(?:-type)?:(lower|upper)-(alpha|roman)")
_FOOTNOTE = re.compile(r"\[\d+\]")
_REFRESH = re.compile(r"""\s*(\d+)[\d.]*\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]+)""", re.IGNORECASE)
_DEEPEST = 255  # Here libxml2 drops the rest of a document without a word.
_LEAST_PROSE = 0.8
_LONGEST_TRIMMED = 300_000  # Letters. Beside so many, menus do not matter.
_LONGEST_REFRESH = 10  # Seconds. A page that waits longer is meant to be read.
_WIDEST_SPAN = 100
_PLACES_PER_CELL = 100  # Places that a table may cover, for each of its cells.
# A line break in HTML is only a space, so these mark the real ones until spaces are collapsed.
_BLOCK, _LINE, _SPACE = "\ue001", "\ue002", "\ue003"


def read_html(markup: str, name: str) -> Extracted:
    """All of a file, since any of it may matter. Of a web page, what is not menus and notices."""
    tree = _parse(markup)
    title = tree.xpath("normalize-space(//head/title)") or tree.xpath("normalize-space(//h1)")
    base = _absolute(name, tree.xpath("string(//base/@href)"))
    links, redirect = _links(tree, base, name), _redirect(tree, base)
    writer = _Writer(tree)
    drawn = tree.xpath("//svg//text")
    for element in tree.xpath(_UNREAD):
        element.clear(keep_tail=True)
        element.set("style", "display:none")  # Or a hidden cell would still take a column.
    warnings = []
    if name.startswith(("http://", "https://")):
        _keep_main_text(tree)
    elif redirect:
        warnings.append(f"It redirects to {redirect[:200]}, which was not read.")
    elif drawn or tree.xpath("//img[not(@width < 100)]|//iframe|//object|//embed"):
        warnings.append("Its pictures and frames were not read, nor any table or text in them.")
    # A box with no words beside it is the switch of a menu.
    text = tidy("\n\n".join(b for b in _blocks(writer.write(tree)) if b not in ("☐", "☒")))
    return Extracted(str(title), text, links, tuple(warnings), redirect=redirect)


def _parse(markup: str) -> Any:
    # The prefix lets a fragment, or plain text that a server calls HTML, parse as a document.
    markup = re.sub(r"^\s*<\?xml[^>]*>", "", markup)
    tree = trafilatura.load_html(markup if "<html" in markup[:50].lower() else f"<html>{markup}")
    if tree is None:
        raise ValueError("it is not HTML")
    if tree.xpath("/*" * _DEEPEST):
        raise ValueError(f"its tags nest {_DEEPEST} deep")
    for mark in list(tree.iter("sup")):
        # A footnote's "[3]" would read as a citation of source 3.
        if _FOOTNOTE.fullmatch("".join(mark.itertext())):
            mark.clear(keep_tail=True)
    return tree


def _links(tree: Any, base: str, url: str) -> tuple[str, ...]:
    own = tree.xpath(f"//a[not({_MENUS}|ancestor::header)]/@href")
    targets = dict.fromkeys(
        _absolute(base, to) for to in dict.fromkeys(own + tree.xpath("//a/@href"))
    )
    return tuple(to for to in targets if to.startswith(("http://", "https://")) and to != url)


def _redirect(tree: Any, base: str) -> str | None:
    # One inside <noscript> is for browsers that lack scripts, and leads to a page that says so.
    for meta in tree.xpath("//meta[@http-equiv][not(ancestor::noscript)]"):
        found = _REFRESH.match(meta.get("content", "")[:4_000])
        if meta.get("http-equiv").lower() == "refresh" and found:
            target = _absolute(base, found[2])
            return target if int(found[1]) <= _LONGEST_REFRESH and target != base else None
    return None


def _absolute(base: str, link: str) -> str:
    try:
        return urldefrag(urljoin(base, link.strip())).url
    except ValueError:
        return ""


def _keep_main_text(tree: Any) -> None:
    """Empty the parts of a page that hold none of its main text.

    trafilatura only says which those are. Its own output loses merged cells and `<details>`.
    """
    options = Extractor(fast=True, recall=True)
    options.min_extracted_size = 1  # Below it, trafilatura breaks sentences at each inline tag.
    main = _letters(trafilatura.extract(tree, options=options) or "")
    # It keeps one article of a page, and the answer may be in the next.
    prose = _letters("".join(tree.xpath(f"//p[not({_MENUS})]//text()")))
    if not _LEAST_PROSE * len(prose) < len(main) < _LONGEST_TRIMMED:
        return
    pieces = {main[at : at + 12] for at in range(len(main))}
    held = set()
    for element in tree.iter("*"):
        own = _letters("".join([element.text or "", *(child.tail or "" for child in element)]))
        content = element.tag in ("table", "details", "h1") and not element.xpath(_MENUS)
        if content or (len(own) >= 12 and own[:12] in pieces and own[-12:] in pieces):
            held.update([element, *element.iterancestors()])
    outside = "[not(ancestor::table|ancestor::details|ancestor::article|ancestor::main)]"
    boxes = "//aside|//footer|" + "|".join(
        f"//{tag}{outside}" for tag in ("div", "header", "form", "ul")
    )
    for box in tree.xpath(boxes) if held else ():
        text = _letters(box.text_content())
        if box not in held and not (len(text) < 12 and text in main):
            box.clear(keep_tail=True)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def _blocks(written: str) -> Iterator[str]:
    for block in written.split(_BLOCK):
        lines = (" ".join(line.split()).replace(_SPACE, " ") for line in block.split(_LINE))
        if text := "\n".join(filter(None, lines)):
            yield text


def _verbatim(text: str) -> str:
    return _BLOCK + text.replace(" ", _SPACE).replace("\n", _LINE) + _BLOCK


class _Writer:
    def __init__(self, tree: Any) -> None:
        # What a sheet says of each class or id. Rules under `@media` hold only sometimes.
        sheets = re.sub(
            r"@media[^{]*+\{(?:[^{}]*+\{[^{}]*+\})*+", "", "".join(tree.xpath("//style/text()"))
        )
        self._rules: defaultdict[str, str] = defaultdict(str)
        for selectors, rule in _CSS_RULE.findall(sheets):
            for selector in selectors.split(","):
                if found := _NAMED_SELECTOR.fullmatch(selector.strip()):
                    self._rules[found[1]] += rule + ";"

    def _style(self, element: Any) -> str:
        names = [
            *(f".{name}" for name in element.get("class", "").split()),
            f"#{element.get('id')}",
        ]
        rules = [element.get("style", ""), *(self._rules.get(name, "") for name in names)]
        return ";".join(rules).replace(" ", "").lower()

    def write(self, element: Any) -> str:
        if not isinstance(tag := element.tag, str) or _hidden(element):
            return ""
        if tag == "table" and not element.xpath(
            ".//table|self::*[not(.//th)]//*[self::h1 or self::h2]"
        ):
            return self._table(element)
        if tag in ("ul", "ol"):
            return self._list(element)
        if tag == "pre":
            code = re.sub(f"[{_BLOCK}{_LINE}]+", "\n", self._inside(element)).strip("\n")
            return _verbatim(f"```\n{code}\n```")
        if tag == "input":
            return _field(element)
        if tag == "img":
            return f" [Picture: {alt}] " if (alt := element.get("alt", "").strip()) else ""
        if tag == "math" and element.get("alttext"):
            return f" ${element.get('alttext')}$ "
        text = self._inside(element)
        if tag in _HEADINGS and (line := " ".join(" ".join(_blocks(text)).split())):
            return f"{_BLOCK}{_HEADINGS[tag]} {line}{_BLOCK}"
        if tag in _BLOCKS or tag == "li" or "display:block" in self._style(element):
            return f"{_BLOCK}{text}{_BLOCK}"
        return _LINE if tag == "br" else text

    def _inside(self, element: Any) -> str:
        parts = [element.text or ""]
        for place, child in enumerate(element):
            text = self.write(child)
            if element.tag == "mfrac":
                text = f"{'/' * place}({text.strip()})"
            elif place == 1 and element.tag in ("msup", "msub"):
                text = (raised if element.tag == "msup" else lowered)(text)
            parts += [text, child.tail or ""]
        text, style = "".join(parts), self._style(element)
        if element.tag == "msqrt":
            return f"√({text.strip()})"
        styled = (change for rule, change in _BY_STYLE.items() if rule in style)
        if change := _BY_TAG.get(element.tag) or next(styled, None):
            return _BLOCK.join(
                change(part) if part.strip() else part for part in text.split(_BLOCK)
            )
        return text

    def _list(self, element: Any) -> str:
        family = (
            _LIST_TYPES.get(element.get("type"), "decimal") if element.tag == "ol" else "bullet"
        )
        if styled := _LIST_STYLE.search(self._style(element)):
            family = "_".join(styled.groups())
        step = 1 if element.get("reversed") is None else -1
        first = 1 if step > 0 else len(element.findall("li"))
        lines, number = [element.text or ""], _whole(element.get("start"), first)
        for child in element:
            text = "\n".join(_blocks(self.write(child))).replace("\n", "\n  ")
            if child.tag == "li":
                number = _whole(child.get("value"), number)
                text = text and f"{list_marker(family, number)} {text}"
                number += step
            lines += [text, child.tail or ""]
        return _verbatim("\n".join(line for line in lines if line.strip()))

    def _table(self, element: Any) -> str:
        rows = [row for row in element.iter("tr") if not _hidden(row)]
        grid: list[dict[int, str]] = [{} for _ in rows]
        room = _PLACES_PER_CELL * (1 + int(element.xpath("count(.//td|.//th)")))
        for at, row in enumerate(rows):
            column = 0
            for cell in filterfalse(_hidden, row.iterchildren("td", "th")):
                while column in grid[at]:
                    column += 1
                text = tables.one_cell(
                    block.lstrip("# ") if HEADING.match(block) else block
                    for block in _blocks(self.write(cell))
                )
                width = min(_whole(cell.get("colspan"), 1) or 1, _WIDEST_SPAN)
                spanned = grid[at : at + (_whole(cell.get("rowspan"), 1) or len(rows))]
                if (room := room - width * len(spanned)) < 0:
                    raise ValueError("a table's merged cells overlap without end")
                for covered in spanned:
                    covered.update(dict.fromkeys(range(column, column + width), preview(text, 300)))
                grid[at][column] = text
        cells = [[row.get(at, "") for at in range(max(row, default=-1) + 1)] for row in grid]
        named = [
            row.getparent().tag == "thead" or bool(row.xpath("th and not(td[normalize-space()])"))
            for row in rows
        ]
        header = named.index(False) if False in named else 0
        caption = "".join(self.write(child) for child in element.iterchildren("caption"))
        if len(rows) < 2 and any(len(cell) > 200 for row in cells for cell in row):
            return f"{_BLOCK}{self._inside(element)}{_BLOCK}"  # It only lays out the page.
        return caption + _verbatim(tables.render(cells, header or None))


def _hidden(element: Any) -> bool:
    # Only its own style counts. A class that hides is often a tab or a fold, which a click opens.
    style = element.get("style", "").replace(" ", "").lower()
    return element.tag not in ("html", "body") and any(hiding in style for hiding in _HIDDEN)


def _field(element: Any) -> str:
    match element.get("type", "text").lower():
        case "checkbox" | "radio":
            return " ☐ " if element.get("checked") is None else " ☒ "
        case "hidden" | "password" | "submit" | "button":
            return ""
    return f" {element.get('value', '')} "


def _whole(text: str | None, default: int) -> int:
    return int(text) if text and text.isascii() and text.isdecimal() and len(text) < 9 else default
