"""Separating a reply's visible text from the `<think>` and `<tool_call>` blocks in it."""

import re

_TAGS = ("<think>", "</think>", "<thinking>", "<tool_call>")
_MARK = re.compile("|".join(("`+", "\n", *_TAGS)))
# An ending that the next piece may complete: part of a tag, of a fence or of a surrogate pair.
_UNFINISHED = re.compile(r"(?:</?[a-z_]*|`+|[\ud800-\udbff])\Z")
_LONGEST_TAG = len("</tool_call>")
_FENCE = 3


class TagFilter:
    """Reads a reply piece by piece. However it is split, the outcome is the same."""

    def __init__(self) -> None:
        self.calls: list[str] = []
        """The inside of each `<tool_call>` block."""
        self._visible: list[str] = []
        self._taken = 0
        self._held = ""
        self._tag = ""  # The tag that opened the block being read.
        self._block: list[str] = []
        self._ticks = 0  # The backticks that opened the code being read, where tags are text.

    def feed(self, piece: str) -> None:
        text = self._held + piece
        unfinished = _UNFINISHED.search(text, max(0, len(text) - _LONGEST_TAG))
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        self._read(text[:end])

    def take(self) -> str:
        """The visible text that is new since the last call."""
        fresh = self._visible[self._taken :]
        self._taken = len(self._visible)
        return "".join(fresh)

    def finish(self) -> str:
        """All the visible text."""
        self._read(self._held)
        if self._tag:
            inside = "".join(self._block)
            is_call = self._tag == "<tool_call>" and inside.lstrip()[:1] in "{[<"
            if self._visible and not is_call:
                self._show(self._tag + inside)  # Prose that only mentions the tag.
            else:
                self._close_block()
        return "".join(self._visible).rstrip()

    def _read(self, text: str) -> None:
        at = 0
        while at < len(text):
            at = self._read_block(text, at) if self._tag else self._read_prose(text, at)

    def _read_block(self, text: str, at: int) -> int:
        closing = f"</{self._tag[1:]}"
        end = text.find(closing, at)
        if end < 0:
            self._block.append(text[at:])
            return len(text)
        self._block.append(text[at:end])
        self._close_block()
        return end + len(closing)

    def _close_block(self) -> None:
        if self._tag == "<tool_call>":
            self.calls.append("".join(self._block))
        self._tag, self._block = "", []

    def _read_prose(self, text: str, at: int) -> int:
        found = _MARK.search(text, at)
        if not found:
            self._show(text[at:])
            return len(text)
        self._show(text[at : found.start()])
        mark = found[0]
        mid_sentence = bool(self._visible) and self._visible[-1][-1] in " \"'("
        if mark not in _TAGS or self._ticks or (mid_sentence and mark != "<tool_call>"):
            self._show(mark)
            self._follow_code(mark)
        elif mark == "</think>":
            # The chat template wrote the opening tag, so all of it until here was thought.
            self._visible, self._taken = [], 0
        else:
            self._tag = mark
        return found.end()

    def _follow_code(self, mark: str) -> None:
        if mark[0] == "`" and self._ticks in (0, len(mark)):
            self._ticks = len(mark) - self._ticks
        elif mark == "\n" and self._ticks < _FENCE:
            self._ticks = 0

    def _show(self, text: str) -> None:
        if text := text if self._visible else text.lstrip():
            self._visible.append(text)
