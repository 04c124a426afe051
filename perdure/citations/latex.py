"""A markdown-it plugin that keeps LaTeX whole, so that `\\sqrt[3]{V}` cites nothing."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

_MATH = re.compile(
    r"\\\(.{1,1000}?\\\)|\\\[(?![\d#,– -]+\\\]).{1,2000}?\\\]|\$\$.{1,2000}?\$\$"
    # Between single dollar signs only what looks like LaTeX counts, since prices have them too.
    r"|\$(?=[^$]{0,500}[\\^_{=])[^\s$][^$]{0,500}(?<!\s)\$(?!\d)",
    re.DOTALL,
)
# Markdown viewers that know no LaTeX would act on these, so a formula that has one is prose.
_ACTIVE = re.compile(r"<[^\s\d=]|\][(:]|://|www\.|`|!\[|\\\\\]")


def math(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("escape", "math", _rule)


def _rule(state: StateInline, silent: bool) -> bool:
    found = _MATH.match(state.src, state.pos, state.posMax)
    if found is None or _ACTIVE.search(found[0]):
        return False
    if not silent:
        state.push("math", "", 0).content = " ".join(found[0].split())
    state.pos = found.end()
    return True
