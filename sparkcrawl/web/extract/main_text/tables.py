"""Tells a table of data from one that lays out the page, and finds where its cells stand."""

from collections.abc import Iterator, Sequence

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import CELLS, Box

MAX_SPANNED_COLUMNS = 64  # further right, `colspan` and `rowspan` are ignored
# In a table with no header cells.
_MAX_CELL = 1000
_MAX_CELL_BLOCKS = 4

# None stands where a cell from above or the left reaches.
CellRow = list[Box | None]


def is_data(table: Box) -> bool:
    """Returns whether a table has data that Markdown can show, and is not the page's layout."""
    if table.all_hints & (hints.CODE_BLOCK | hints.TITLE):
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
    taken_until: dict[int, int] = {}  # a column, and the first row in which it is free again
    for number, row in enumerate(group):
        cells: CellRow = []
        for cell in row.children:
            while taken_until.get(len(cells), 0) > number:
                cells.append(None)
            column = len(cells)
            cells.append(cell)
            if cell.attributes and column < MAX_SPANNED_COLUMNS:
                end = min(column + (_cell_span(cell, "colspan") or 1), MAX_SPANNED_COLUMNS)
                free_from = number + (_cell_span(cell, "rowspan") or len(group))
                taken_until |= dict.fromkeys(range(column, end), free_from)
        if row.size:
            yield cells


def _cell_span(cell: Box, name: str) -> int:
    value = (cell.attributes.get(name) or "").strip()
    return int(value[:6]) if value.isdecimal() else 1


def is_untouchable(box: Box) -> bool:
    """Returns whether a box is a table of data or a manual's section, from which nothing goes."""
    if box.tag == "section":
        return any(child.hints & hints.PERMALINK for child in box.children)
    return box.tag == "table" and is_data(box)
