"""The title, text and links of HTML. Slow to import: `readers` loads it when it meets HTML."""

import re
from typing import Any
from urllib.parse import urldefrag, urljoin

import trafilatura
from trafilatura.settings import Extractor

_MENUS = "ancestor::nav|ancestor::footer|ancestor::aside"
_UNREAD = "//script|//style|//noscript|//template|//svg|//select|//title|//nav|//*[@hidden]"
_BLOCKS = "article blockquote br dd div dt footer h1 h2 h3 h4 h5 h6 li p pre section table tr"
_FOOTNOTE = re.compile(r"\[\d+\]")
_PARAGRAPH_END = re.compile(r"\n(?![\s|-])")  # Not within a table, a list or indented code.
_DEEPEST = 255  # Here libxml2 drops the rest of a document without a word.
_LEAST_PROSE = 0.8


def parse(markup: str) -> Any:
    # The prefix lets a fragment, or plain text that a server calls HTML, parse as a document.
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


def title(tree: Any) -> str:
    return str(tree.xpath("normalize-space(//head/title)") or tree.xpath("normalize-space(//h1)"))


def links(tree: Any, url: str) -> tuple[str, ...]:
    """The web addresses that a page links to, those in its menus last."""
    base = _absolute(url, tree.xpath("string(//base/@href)"))
    own = tree.xpath(f"//a[not({_MENUS}|ancestor::header)]/@href")
    targets = dict.fromkeys(
        _absolute(base, to) for to in dict.fromkeys(own + tree.xpath("//a/@href"))
    )
    return tuple(to for to in targets if to.startswith(("http://", "https://")) and to != url)


def main_text(tree: Any) -> str:
    """A web page without its menus and notices, unless that would lose much of its prose."""
    options = Extractor(fast=True, recall=True)
    options.min_extracted_size = 1  # Below it, trafilatura breaks sentences at each inline tag.
    text = trafilatura.extract(tree, options=options) or ""
    # It keeps one article of a page, and the answer may be in the next.
    prose = " ".join("".join(tree.xpath(f"//p[not({_MENUS})]//text()")).split())
    if len(text) <= _LEAST_PROSE * len(prose):
        return all_text(tree)
    return _PARAGRAPH_END.sub("\n\n", text)


def all_text(tree: Any) -> str:
    """Everything that a person would read. This changes the tree."""
    for element in tree.xpath(_UNREAD):
        element.clear(keep_tail=True)
    # A line break in HTML is only a space, so the paragraph separator marks the real ones.
    for element in tree.iter(*_BLOCKS.split()):
        element.text, element.tail = f"\u2029{element.text or ''}", f"\u2029{element.tail or ''}"
    for cell in tree.iter("td", "th"):
        cell.tail = " | " if cell.getnext() is not None else ""
    blocks = "".join(tree.itertext()).split("\u2029")
    return "\n\n".join(filter(None, (" ".join(block.split()) for block in blocks)))


def _absolute(base: str, link: str) -> str:
    try:
        return urldefrag(urljoin(base, link.strip())).url
    except ValueError:
        return ""
