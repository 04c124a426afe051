"""Word, Excel, PowerPoint, OpenDocument and RTF files, read by anydoc and written as Markdown."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import anydoc

from perdure.documents.readers import packages, rtf, tables
from perdure.documents.readers.extracted import Extracted, tidy
from perdure.documents.readers.typography import list_marker, struck
from perdure.errors import Invalid

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_SMALL_PICTURE = 5_000  # Bytes. A bullet or an icon is smaller, and a picture of a table larger.
_SPACES = re.compile(r"[ \t]+")


def read_office(data: bytes, kind: anydoc.Format) -> Extracted:
    title, warnings = "", []
    if data.startswith(_OLD_OFFICE):
        warnings.append(
            "In this old Office format, superscripts, symbols and hidden text cannot be told from "
            "plain text: 10⁴ reads as 104. Save it as DOCX, XLSX or PPTX."
        )
    elif kind == "rtf":
        data = rtf.spell_out(data)
    else:
        data, title, warnings = packages.spell_out(data, kind)
    try:
        # Not `to_markdown_bytes`, which leaves a merged cell's other places empty.
        document = anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise Invalid("it is encrypted. Save a copy without the password.") from None
    except anydoc.ResourceLimitError as error:
        raise Invalid(f"it is too large to unpack ({error}). Split it up.") from None
    writer = _Writer(document, sheets=kind in ("xlsx", "ods"))
    text = writer.markdown()
    if writer.pictures:
        count = f"{writer.pictures} pictures were" if writer.pictures > 1 else "A picture was"
        warnings.append(f"{count} not read, nor any table or text there. See “[Picture]”.")
    if "\ufffd" in text:
        warnings.append("Some symbols could not be read, and show as “\ufffd”.")
    _, *slides = text.split(packages.NEW_SLIDE)
    return Extracted(title, "\f".join(map(tidy, slides or [text])), (), tuple(warnings))


class _Writer:
    def __init__(self, document: anydoc.Document, *, sheets: bool) -> None:
        self._document, self._sheets = document, sheets
        self._notes = {note.id: number for number, note in enumerate(document.notes, 1)}
        self._bodies = {note.id: note for note in document.notes}
        self._sizes = [len(asset.data) for asset in document.assets]
        self._due: list[str] = []
        self.pictures = 0

    def markdown(self) -> str:
        """Each note follows the block that refers to it, so that a passage holds both."""
        parts = []
        for block in self._document.blocks:
            parts += self._blocks([block])
            parts += self._notes_due()
        self._due = list(self._bodies)
        return "\n\n".join([*parts, *self._notes_due()])

    def _notes_due(self) -> Iterator[str]:
        while self._due:
            if note := self._bodies.pop(self._due.pop(0), None):
                yield f"[^{self._notes[note.id]}]: {' '.join(self._blocks(note.blocks))}"

    def _blocks(self, blocks: Sequence[anydoc.Block]) -> list[str]:
        return [text for block in blocks if (text := self._block(block)).strip()]

    def _block(self, block: anydoc.Block) -> str:
        match block.kind:
            case "heading" if text := " ".join(self._inlines(block.content).split()):
                return f"{'#' * (block.level or 1)} {text}"
            case "paragraph":
                return _SPACES.sub(" ", self._inlines(block.content)).strip()
            case "list" if block.list:
                return self._list(block.list)
            case "table" if block.table:
                return self._table(block.table)
            case "block_quote":
                return "\n\n".join(self._blocks(block.blocks or []))
            case "code_block":
                return f"```\n{block.text}\n```"
            case "math":
                return f"$${block.text}$$"
        return ""

    def _list(self, items: anydoc.List) -> str:
        lines = []
        for number, item in enumerate(items.items, items.start):
            text = "\n".join(self._blocks(item.blocks)).replace("\n", "\n  ")
            lines.append(f"{item.marker_label or list_marker(items.marker, number)} {text}")
        return "\n".join(lines)

    def _table(self, table: anydoc.Table) -> str:
        slots = table.grid
        cells = {
            (row, column): self._blocks(slot.cell.blocks)
            for row, line in enumerate(slots)
            for column, slot in enumerate(line)
            if slot.cell
        }
        if table.kind == "layout":
            return "\n\n".join(text for texts in cells.values() for text in texts)
        grid = [
            [
                tables.one_cell(
                    cells.get((row, column)) or cells.get((slot.origin_row, slot.origin_col), [])  # type: ignore[arg-type]
                )
                for column, slot in enumerate(line)
            ]
            for row, line in enumerate(slots)
        ]
        if self._sheets:
            return tables.render_sheet(grid)
        # anydoc guesses at a single header row, so it takes a bold one to be sure of.
        declared = table.header_rows if table.header_rows > 1 else _bold_rows(slots)
        return tables.render(grid, declared or None)

    def _inlines(self, inlines: Sequence[anydoc.Inline] | None) -> str:
        runs = groupby(inlines or [], lambda inline: bool(inline.style and inline.style.strike))
        texts = ((strike, "".join(map(self._inline, run))) for strike, run in runs)
        return "".join(struck(text) if strike else text for strike, text in texts)

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text":
                return inline.text or ""
            case "link":
                return self._inlines(inline.content)
            case "line_break":
                return "\n"
            case "math":
                return f" ${inline.text}$ "
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
            case "note_ref" if inline.note_id in self._notes:
                self._due.append(inline.note_id)
                return f"[^{self._notes[inline.note_id]}]"
            case "image":
                asset = inline.source.asset_id if inline.source else None
                self.pictures += asset is None or self._sizes[asset] > _SMALL_PICTURE
                return f" [Picture: {inline.alt}] " if inline.alt else " [Picture] "
        return ""


def _bold_rows(slots: Sequence[Sequence[anydoc.CellSlot]]) -> int:
    """How many rows at the top are all bold, unless too many are for a header."""
    for count, row in enumerate(slots[:4]):
        blocks = (block for slot in row if slot.cell for block in slot.cell.blocks)
        styles = [
            i.style for b in blocks for i in b.content or [] if i.style and (i.text or "").strip()
        ]
        if not styles or not all(style.bold for style in styles):
            return count
    return 0
