"""Where a place in a Markdown text lies: under which heading, and in which table."""

import re

from perdure.text import preview

HEADING = re.compile(r"#{1,6} +\S")

_LONGEST_HEADER = 1_500  # Characters. A longer one would leave no room for rows.
_LEAD = 60  # Characters before a heading, such as a running header, that are still of its section.
_PARAGRAPH = 250  # Characters. A line so long is no heading, whatever it begins with.
_ROW = r"[^\n\f]*+"
_LANDMARK = re.compile(
    rf"""(?:\A|(?<=[\n\f]))(?:
      (?P<fence>```)
    | (?P<headings>\#{{1,6}}\ {_ROW}(?:\n\n?\#{{1,6}}\ {_ROW}){{0,5}})
    | (?P<names>(?=[^\n\f|]*+\|){_ROW})\n(?P<dashes>(?=[ :|]*+-)(?=[ :-]*+\|)[ :|-]++)(?=\n)
      (?P<rows>(?:\n(?=[^\n\f|]*+\|){_ROW})*+)
    )""",
    re.VERBOSE,
)


class Outline:
    """Reads a text once, so ask for places in rising order."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._landmarks = _LANDMARK.finditer(text)
        self._next = next(self._landmarks, None)
        self._fenced = False
        self._heading = self._header = ""
        self._rows = range(0)
        self._pages = self._counted = 0  # Page breaks since the heading, counted up to an offset.

    def at(self, offset: int) -> tuple[str, str]:
        """The heading above a place, and the header of the table whose rows it is among."""
        while self._next and self._next.start() < offset:
            self._pass(self._next)
            self._next = next(self._landmarks, None)
        own = self._next and self._next["headings"] and self._next.start() < offset + _LEAD
        # A PDF's next heading may have been missed, so the last one holds for two pages only.
        self._pages += self._text.count("\f", self._counted, offset)
        self._counted = max(self._counted, offset)
        heading = "" if (own and not self._fenced) or self._pages > 1 else self._heading
        return heading, self._header if offset in self._rows else ""

    def _pass(self, landmark: re.Match[str]) -> None:
        if landmark["fence"]:
            self._fenced = not self._fenced
        elif self._fenced:
            return
        elif headings := landmark["headings"]:
            lines = [
                line.lstrip("# ") for line in headings.split("\n") if 0 < len(line) < _PARAGRAPH
            ]
            self._heading = preview(" / ".join(lines[-3:]), 160)
            self._pages, self._counted = 0, landmark.end()
        else:
            start, end = landmark.span("rows")
            if not landmark["names"].strip("| "):
                # With no header known, the first row is shown as the row that it is.
                second = self._text.find("\n", start + 1, end)
                start = end if second < 0 else second
            header = self._text[landmark.start() : start]
            self._header = header if len(header) <= _LONGEST_HEADER else ""
            self._rows = range(start, end)
