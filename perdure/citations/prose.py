"""One line of a model's Markdown, made safe: no images or HTML, and links only to sources."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from markdown_it.token import Token

from perdure.contracts import SourceText
from perdure.text import literal as escaped

REMOVED = "[0]"
"""Stands where an image was, or a citation or link that named no source, until they are counted."""
MARKER = re.compile(r" ?\[(\d{1,9})(?:#(\d{1,9}))?\]")

_FIRST_PLACEHOLDER = 0xF0000  # A private-use plane: no text means anything by these characters.
_PLACEHOLDER = re.compile("[\U000f0000-\U0010ffff]")
_TOUCHING = re.compile(f"(?<={_PLACEHOLDER.pattern})(?={_PLACEHOLDER.pattern})")
_RANGE = r"\^?\d{1,9}(?:#\d{1,9}(?:, ?#\d{1,9})*| ?[-–—~] ?\d{1,9})?"
_CALLED = r"(?i:(?:sources?|quellen?|fuentes?|источник|来源):? ?)?"
# A model that reads "(page 3)" before a passage repeats it. Code gives the page, which is checked.
_PAGE = rf"(?i:pages?|pp?\.|seite|s\.|стр\.|с\.) ?{_RANGE}"
CITATION = re.compile(
    rf"[\[［【〔]{{1,2}} ?({_CALLED}{_RANGE}(?: ?[,;，；、] ?{_CALLED}{_RANGE})*)"
    rf"(?:†[^】\]]{{0,80}}|[,:]? {_PAGE})? ?[\]］】〕]{{1,2}}(?: ?\({_PAGE}\))?"
)
_INDEX = re.compile(r"(?<=[A-Za-z_])(?:\[\d{1,9}\])+")
_SPACED = re.compile(r"[ .]\[\d{1,9}[\],#]")
_URL = re.compile(
    r"(?:(?:https?|[a-z]{0,12})://|(?<![a-z])(?:www\.|mailto:|javascript:(?=\S)|data:\w+/))"
    r"(?:[^\s<>()\[\]\"\u3000-\u9fff\uff00-\uffef\U000f0000-\U0010ffff]|\([^\s()]{0,200}\))*"
    r"(?<![.,;:!?*_~'’”])",
    re.IGNORECASE,
)
_ATTRIBUTES = r"""(?:\s+[\w-]+=(?:"[^"]*"|'[^']*'|[^\s"'>]+))*\s*/?>"""
_FORMATTING = re.compile(rf"</?(?:b|br|code|em|i|span|strong|sub|sup|u){_ATTRIBUTES}|</a>")
_UNSEEN = re.compile(rf"<(?:a|img){_ATTRIBUTES}|<!--.*", re.DOTALL)
_NO_ADDRESS = "[address removed]"
_VERDICT_MARK = re.compile(r" ?\[(?:unsupported|unchecked)\]")
_NUMBER_LIST = re.compile(
    r"((?:\b(?:shape|array|vector|tuple|interval)(?: is| of)?|[=∈]) ?)\[(\d+(?:, ?\d+)+)\]"
)
_ACTIVE = re.compile(
    rf"[\\`]|<(?![=\d.,%]{{0,20}} )|&(?=#?\w+;)|~(?=~~)|!(?={_PLACEHOLDER.pattern})"
)


class Cite(NamedTuple):
    """A citation of a source, as `[4]`, or of one passage in it, as `[4#12]`."""

    source: int
    passage: int | None = None

    def __str__(self) -> str:
        return f"[{self.source}]" if self.passage is None else f"[{self.source}#{self.passage}]"


class Prose:
    """Turns inline tokens into text in which each citation is a `MARKER`, and back into Markdown.

    Code, formulas and permitted links each become a placeholder of one character, so that
    nothing takes their insides for a sentence's end or a citation.
    """

    def __init__(self, sources: Mapping[int, SourceText], report: str) -> None:
        self._sources = sources
        # In a report that sets its citations off from their words, argv[3] is no citation.
        self._cites_without_space = len(_INDEX.findall(report)) > 3 * len(_SPACED.findall(report))
        self._by_url = {_address(s.url): s for s in sources.values() if is_web(s.url)}
        self._in_a_source = cache(lambda url: any(url in s.text for s in sources.values()))
        self._placeholders: dict[tuple[str, str], str] = {}
        self._markdown: dict[int, str] = {}
        self._plain: dict[int, str] = {}

    def read(self, tokens: Sequence[Token]) -> str:
        parts: list[str] = []
        start, target = 0, ""
        for token in tokens:
            if token.type == "link_open":
                start, target = len(parts), str(token.attrs["href"])
            elif token.type == "link_close":
                parts[start:] = [self._link("".join(parts[start:]), target)]
            else:
                parts.append(self._token(token))
        text = re.sub(r"\s+", " ", "".join(parts))
        text = re.sub(r"\^(?=\[\d)", " ", text)  # A citation in superscript.
        text = _INDEX.sub(self._index, text)
        text = _NUMBER_LIST.sub(lambda m: f"{m[1]}[{self._placeholder(m[2], m[2])}]", text)
        # A follow-up's writer may copy the previous report's marks. This check gives its own.
        text = CITATION.sub(self._citation, _VERDICT_MARK.sub("", text))
        text = _URL.sub(lambda url: self._link("", url[0]), text)
        text = text.replace(f"({_NO_ADDRESS})", REMOVED)  # It was meant as a citation.
        return re.sub(r"[(（] ?((?:\[[\d#]+\])+) ?[)）]", r"\1", text).strip()

    def plain(self, text: str) -> str:
        """What a reader sees, without citations or emphasis."""
        return self.cited(MARKER.sub("", text))

    def cited(self, text: str) -> str:
        """`plain`, but with its citations."""
        bare = re.sub(r"\*+|~~|(?<!\w)_+|(?<!_)_+(?!\w)", "", _without_removed(text))
        return " ".join(bare.translate(self._plain).split())

    def write(self, text: str) -> str:
        """Markdown in which nothing that editing brought together is a link, an image or a tag."""
        text = " ".join(_URL.sub(" ", _without_removed(text)).split())
        text = _ACTIVE.sub(r"\\\g<0>", text).replace("](", "] (")
        if not text[:1].isalpha():  # It could be read as the definition of a link.
            text = text.replace("]:", "]\\:")
        # Two code spans that touch would be read as one, which ends somewhere else.
        return _TOUCHING.sub(" ", text).translate(self._markdown)

    def _token(self, token: Token) -> str:
        content = _PLACEHOLDER.sub("", token.content)
        match token.type:
            case "image":
                return f" {REMOVED}"
            case "softbreak" | "hardbreak":
                return " "
            case "html_inline":
                return _tag(content)
            case "code_inline":
                pad = " " if "`" in content else ""
                return self._placeholder(
                    f"{token.markup}{pad}{content}{pad}{token.markup}", content
                )
            case "math":
                return self._placeholder(content, content)
            case "text_special" if content in ("*", "_", "#"):
                return self._placeholder(f"\\{content}", content)
            case "text" | "text_special":
                return content
        return token.markup

    def _link(self, label: str, target: str) -> str:
        source = self._by_url.get(_address(target))
        if label.isdecimal() and len(label) < 4:
            label = f"[{label}]"
        if CITATION.fullmatch(label):
            return f"[{source.n}]" if source else label
        if source is None:
            words = _URL.sub("", label)
            return f"{words} {REMOVED}" if words else self._other_address(label or target)
        shown = self.plain(_URL.sub("", CITATION.sub("", label)))
        return self._placeholder(link(shown, source.url), shown)

    def _other_address(self, url: str) -> str:
        """One that a source gives is shown as code. Any other may be made up, or carry data out."""
        if _URL.fullmatch(url) and "`" not in url and self._in_a_source(url):
            return self._placeholder(f"`{url}`", url)
        return _NO_ADDRESS

    def _index(self, match: re.Match[str]) -> str:
        inside = match[0][1:-1]
        return (
            f" {match[0]}"
            if self._cites_without_space
            else f"[{self._placeholder(inside, inside)}]"
        )

    def _citation(self, match: re.Match[str]) -> str:
        found = _cites(match, self._sources)
        numbers = [cite.source for cite in found]
        indexing = 0 in numbers and match[0] != REMOVED  # As in the interval [0, 1].
        if indexing or (min(numbers) > 999 and self._sources.keys().isdisjoint(numbers)):  # A year.
            return f"[{self._placeholder(match[1], match[1])}]"
        return "".join(
            dict.fromkeys(str(c) if c.source in self._sources else REMOVED for c in found)
        )

    def _placeholder(self, markdown: str, plain: str) -> str:
        unused = chr(_FIRST_PLACEHOLDER + len(self._placeholders))
        character = self._placeholders.setdefault((markdown, plain), unused)
        self._markdown[ord(character)], self._plain[ord(character)] = markdown, plain
        return character


def _tag(tag: str) -> str:
    """What stands for inline HTML. The rest, as in List<String> or a<b and c>d, stays as text."""
    if _UNSEEN.fullmatch(tag):
        return f" {REMOVED}"
    if not _FORMATTING.fullmatch(tag):
        return tag
    if tag.startswith("<sup"):
        return "^"  # Or 10<sup>6</sup> would be 106.
    return " " if tag.startswith("<br") else ""


def _without_removed(text: str) -> str:
    return text.replace(f" {REMOVED}", "").replace(REMOVED, "")


def has_citation(text: str) -> bool:
    """Whether a text has a citation, in any of the forms that models write."""
    return CITATION.search(text) is not None


def cites_in(text: str, sources: Collection[int]) -> list[Cite]:
    """A text's citations of these sources, in order and each once."""
    found = (cite for match in CITATION.finditer(text) for cite in _cites(match, sources))
    return list(dict.fromkeys(cite for cite in found if cite.source in sources))


def sources_of(cites: Iterable[Cite]) -> list[int]:
    return list(dict.fromkeys(cite.source for cite in cites))


def renumber(text: str, numbers: Mapping[int, int]) -> str:
    """Give each citation its source's new number, and remove those that have none."""

    def renumbered(match: re.Match[str]) -> str:
        cites = cites_in(match[0], numbers)
        return "".join(str(cite._replace(source=numbers[cite.source])) for cite in cites)

    return CITATION.sub(renumbered, text)


def _cites(citation: re.Match[str], sources: Collection[int]) -> list[Cite]:
    cites: list[Cite] = []
    for first, passages, last in re.findall(
        r"(\d+)(?:((?:(?:, ?)?#\d+)+)| ?[-–—~] ?(\d+))?", citation[1]
    ):
        low, high = int(first), int(last or first)
        between = (n for n in sorted(sources) if low < n < high)
        named = [Cite(low, int(passage)) for passage in re.findall(r"\d+", passages)]
        cites += named or map(Cite, dict.fromkeys([low, *between, high]))
    return cites


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def link(label: str, url: str) -> str:
    """A link to a web address. Without a label, it shows the address."""
    target = quote(url, safe="%/:?#=&@+,;~!$*'")
    shown = literal(label).replace("]", "\\]")
    return f"[{shown}]({target})" if shown else f"<{target}>"


def literal(text: str) -> str:
    """Markdown that shows this text on one line, less any address that a viewer would link."""
    return escaped(" ".join(_URL.sub(" ", text).split()))


def _address(url: str) -> str:
    return unquote(url.partition("#")[0]).rstrip("/")
