"""Whether a sentence is a source's own whole statement. In any doubt it is left to the judge."""

import re
from collections.abc import Iterable

from perdure.citations.quotations import SearchableText, Span
from perdure.citations.sentences import sentences

_AROUND = 2_000  # Characters within which a sentence's paragraph begins and ends.
_MOST_PLACES = 9
_BLOCK_BREAK = re.compile(r"\n\s*\n|\f|(?P<heading>^#+ .*$)", re.MULTILINE)
_LIST_OR_QUOTE = re.compile(r"^ *(?:>|(?:[-*+•]|\w{1,2}[.)]|\(\w{1,3}\)) )", re.MULTILINE)
_ENDS_WITH_STOP = re.compile(r"""[.!。！۔।]["'”’»)*_]*\Z""")
_STYLE = str.maketrans("“”„‘’", '"""\'\'', "*`")
_NAME = re.compile(r"\b[^\W\d_][\w&]*|\d{4}")
_SECTION_WORDS = re.compile(
    r"(?i)an?|the|in|on|of|and|key|main|summary|overview|findings?|report|answer|background"
    r"|introduction|conclusions?|results?|details?"
)


def names_in(headings: Iterable[str], earlier: Iterable[str]) -> set[str]:
    """The names and years that a report's reader has in mind on reaching a sentence."""
    return {
        word.casefold()
        for text in (*headings, *earlier)
        for word in _NAME.findall(text)
        if not word.islower() and not _SECTION_WORDS.fullmatch(word)
    }


def find_statement(
    source: SearchableText, title: str, sentence: str, names: set[str], near: int
) -> Span | None:
    """Where the source says just this, in its own voice, and in a context that has these names."""
    places = sorted(source.places(sentence), key=lambda span: abs(span[0] - near))
    for start, end in places[:_MOST_PLACES]:
        before, after = (
            source.text[max(0, start - _AROUND) : start],
            source.text[end : end + _AROUND],
        )
        opening_at = max((gap.end() for gap in _BLOCK_BREAK.finditer(before)), default=0)
        opening, rest = before[opening_at:], _BLOCK_BREAK.split(after)[0]
        if _is_governed(before[:opening_at], opening):
            continue
        paragraph = (opening + source.text[start:end] + rest).replace("\n", " ")
        heading = re.findall(r"(?m)^#+ .*", source.text[:start])[-1:]
        context = " ".join([title, *heading, paragraph]).casefold()
        if not names <= set(_NAME.findall(context)):
            continue
        at = 0
        for found in sentences(paragraph):
            if at <= len(opening) < (at := at + len(found)) and _is_same(found, sentence):
                first = start - len(opening) + at - len(found.lstrip())
                return first, first + len(found.strip())
    return None


def _is_governed(earlier: str, opening: str) -> bool:
    """Whether what comes before a sentence may negate it, limit it or give it to another speaker.

    Args:
        earlier: The text before its paragraph.
        opening: Its paragraph, up to the sentence.
    """
    marks = opening.translate(_STYLE)
    if marks.count('"') % 2 or marks.count("«") != marks.count("»"):
        return True
    if _LIST_OR_QUOTE.search(opening) or re.search(r"[:：]|(?:^|\s)['‘]\w", opening):
        return True
    line = earlier.rstrip().rpartition("\n")[2].rpartition("\f")[2].strip("*_ ")
    if line.endswith((":", "：")):
        return True
    is_title = line.startswith("#") or line.istitle()
    return bool(line) and not is_title and not _ENDS_WITH_STOP.search(line)


def _is_same(found: str, sentence: str) -> bool:
    """Case counts, since a sentence that starts in lower case began earlier, and mW is not MW."""
    ours, theirs = (" ".join(s.translate(_STYLE).split()).rstrip(".。") for s in (sentence, found))
    return (
        ours == theirs and not theirs[0].islower() and bool(_ENDS_WITH_STOP.search(found.strip()))
    )
