"""Tells a table of data from one that lays out the page, and finds where its cells stand."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import CELLS, Box

MAX_SPANNED_COLUMNS = 64  # further right, `colspan` and `rowspan` are ignored
# In a table with no header cells.
_MAX_CELL = 1000
_MAX_CELL_BLOCKS = 4

_REPEATED_PER_ROW = 500  # characters, so that spans cannot multiply a table

# A cell stands in each place that it spans, or else None does.
CellRow = list[Box | None]


class _Span(NamedTuple):
    cell: Box | None
    size: int
    free_from: int  # the first row below it


def is_data(table: Box) -> bool:
    """Returns whether a table has data that Markdown can show, and is not the page's layout."""
    if table.all_hints & (hints.CODE_BLOCK | hints.TITLE):
        return False
    if any(part.marked and part.tag != "caption" for part in table.children):
        return False
    rows = [row for group in _row_groups(table) for row in group if row.size]
    cells = [cell for row in rows for cell in row.children]
    if not cells or any(not row.children for row in rows):
        return False
    if any(cell.tag not in CELLS or cell.all_hints & hints.TABLE for cell in cells):
        return False
    if any(cell.tag == "th" for cell in cells):
        return True
    if table.attributes.get("role") == "presentation" or len(cells) == len(rows):
        return False
    is_layout = table.all_hints & (hints.CHROME | hints.EXTRA | hints.CONTENT) or any(
        cell.size > _MAX_CELL or len(cell.children) > _MAX_CELL_BLOCKS for cell in cells
    )
    return not is_layout


def grid(table: Box) -> list[CellRow]:
    """Returns the cells of a table of data, by row and column. Rows with no text are left out."""
    return [row for group in _row_groups(table) for row in _placed_cells(group)]


def _row_groups(table: Box) -> list[Sequence[Box]]:
    """Returns the rows of the head, of each body, and last of the foot, wherever it is written."""
    parts = sorted(table.children, key=lambda part: part.tag == "tfoot")
    return [
        [part] if part.tag == "tr" else part.children for part in parts if part.tag != "caption"
    ]


def _placed_cells(group: Sequence[Box]) -> Iterator[CellRow]:
    """Yields each row's cells by column. No cell spans past the group; `rowspan=0` fills it."""
    spans: dict[int, _Span] = {}  # by column
    room = 0
    for number, row in enumerate(group):
        if not spans and not any(cell.attributes for cell in row.children):
            if row.size:
                yield list(row.children)
            continue
        cells: CellRow = []
        room += _REPEATED_PER_ROW
        for cell in (*row.children, None):
            while (span := spans.get(len(cells))) and span.free_from > number:
                is_repeated = span.cell is not None and span.size <= room
                room -= span.size if is_repeated else 0
                cells.append(span.cell if is_repeated else None)
            if cell:
                _add_spans(spans, cell, len(cells), number, len(group))
                cells.append(cell)
        while cells and cells[-1] is None:
            cells.pop()
        if row.size:
            yield cells


def _add_spans(spans: dict[int, _Span], cell: Box, column: int, row: int, rows: int) -> None:
    """Notes the columns that a cell covers. A row's first cell names it, and is written once."""
    width, height = _cell_span(cell, "colspan") or 1, _cell_span(cell, "rowspan") or rows
    if width > 1 or height > 1:
        size = sum(len(line.marked) for line in cell.lines())
        for covered in range(column, min(column + width, MAX_SPANNED_COLUMNS)):
            spans[covered] = _Span(cell if column or not covered else None, size, row + height)


def _cell_span(cell: Box, name: str) -> int:
    value = (cell.attributes.get(name) or "").strip()
    return int(value[:6]) if value.isdecimal() else 1


def is_untouchable(box: Box) -> bool:
    """Returns whether a box is a table of data or a manual's section, from which nothing goes."""
    if box.tag == "section":
        return any(child.hints & hints.PERMALINK for child in box.children)
    return box.tag == "table" and is_data(box)
