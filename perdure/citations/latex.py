"""A markdown-it plugin that keeps LaTeX whole, so that `\\sqrt[3]{V}` cites nothing."""

import re
from itertools import takewhile

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_DISPLAY = re.compile(
    r"\\\[(?![\d#,– -]+\\\]).{1,2000}?\\\]|\$\$.{1,2000}?\$\$"
    r"|\\begin\{(?P<environment>\w{1,20}\*?)\}.{1,2000}?\\end\{(?P=environment)\}",
    re.DOTALL,
)
_MATH = re.compile(
    rf"{_DISPLAY.pattern}|\\\(.{{1,1000}}?\\\)"
    # Between single dollar signs only what looks like LaTeX counts, since prices have them too.
    r"|\$(?=\[|[^$]{0,500}[\\^_{=<])[^\s$][^$]{0,500}(?<!\s)\$(?!\d)",
    re.DOTALL,
)
_MOST_LINES = 60
# Markdown viewers that know no LaTeX would see a tag, a link or an image in these. A space after
# them stops that, and means nothing to LaTeX.
_NEEDS_SPACE = re.compile(r"<=?+(?=\S)|\](?=[(:])|!(?=\[)")
# No space makes these safe, so a formula that has one is prose.
_ACTIVE = re.compile(r"://|www\.|`|\\\\\]")


def math(parser: MarkdownIt) -> None:
    parser.block.ruler.before("table", "math", _block_rule, {"alt": ["paragraph"]})
    parser.inline.ruler.before("escape", "math", _inline_rule)


def _block_rule(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """A formula of several lines is one paragraph, even where a line looks like a list's item."""
    if not state.src.startswith(
        ("$$", "\\[", "\\begin"), state.bMarks[first] + state.tShift[first]
    ):
        return False
    numbers = takewhile(lambda n: not state.isEmpty(n), range(first, min(end, first + _MOST_LINES)))
    lines = [state.src[state.bMarks[n] + state.tShift[n] : state.eMarks[n]] for n in numbers]
    found = _DISPLAY.match("\n".join(lines))
    if found is None or "\n" not in found[0]:
        return False
    if not silent:
        count = found[0].count("\n") + 1
        state.line = first + count
        state.push("paragraph_open", "p", 1)
        inline = state.push("inline", "", 0)
        inline.content, inline.children = " ".join(lines[:count]), []
        state.push("paragraph_close", "p", -1)
    return True


def _inline_rule(state: StateInline, silent: bool) -> bool:
    found = _MATH.match(state.src, state.pos, state.posMax)
    if found is None or _ACTIVE.search(found[0]):
        return False
    if not silent:
        state.push("math", "", 0).content = " ".join(_NEEDS_SPACE.sub(r"\g<0> ", found[0]).split())
    state.pos = found.end()
    return True
