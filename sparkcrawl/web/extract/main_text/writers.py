"""Writes an outline as Markdown or as plain text."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from sparkcrawl.web.extract.main_text.anchors import anchor_of
from sparkcrawl.web.extract.main_text.boxes import HEADINGS, LISTS, Box
from sparkcrawl.web.extract.main_text.inline import PICTURE, as_markdown, fence, words_of
from sparkcrawl.web.extract.main_text.numbering import count_up, labels
from sparkcrawl.web.extract.main_text.tables import CellRow, grid, is_data
from sparkcrawl.web.extract.sections import CODE, Anchored, text_structure

MAX_INDENTS = 10  # lists and quotes inside more of them are written as paragraphs

_BLOCK_SIGNS = frozenset("0123456789>#-+=:|")
_BLOCK_START = re.compile(r"\d{1,9}(?=[.)](?: |$))|(?=>|(?:#{1,6}|[-+])(?: |$)|[-=:| ]+$)")
_SPECIAL = LISTS | HEADINGS | {"pre", "blockquote", "table"}
_NOTED = HEADINGS | {"pre"}
_NOTED_WHOLES = HEADINGS | {"blockquote"}
_CLOSING_HASHES = re.compile(r"(?<![^ ])(?=#+$)")


class Noted(NamedTuple):
    """A heading or a code block, and the range of its lines."""

    box: Box
    first: int
    end: int


class Plain:
    """An outline as plain text. Tabs separate a row's cells."""

    def __init__(self, root: Box) -> None:
        self._lines: list[str] = []
        self._noted: list[Noted] = []
        self._add([root])
        self.text = "\n".join(self._lines)

    def prose(self) -> str:
        """Returns the text without its code blocks."""
        code = {first for box, first, _ in self._noted if box.tag == "pre"}
        if not code:
            return self.text
        return "\n".join([line for n, line in enumerate(self._lines) if line and n not in code])

    def structure(self) -> str:
        starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        headings, spans = [], []
        for box, first, end in self._noted:
            level = CODE if box.tag == "pre" else int(box.tag[1])
            spans.append((starts[first], starts[end] - 1, level))
            if level != CODE:
                headings.append(("\n".join(self._lines[first:end]), anchor_of(box.attributes)))
        return text_structure(self.text, headings, spans)

    def _add(self, boxes: Sequence[Box]) -> None:
        lines, noted = self._lines, self._noted
        for box in boxes:
            tag = box.tag
            if box.text:
                if tag in _NOTED:
                    noted.append(Noted(box, len(lines), len(lines) + 1))
                lines.append(box.text)
            elif tag == "table" and is_data(box):
                self._add(_captions(box))
                lines += ["\t".join([_plain_cell(it) if it else "" for it in r]) for r in grid(box)]
            elif tag == "ol":
                self._add_numbered(box)
            elif tag in _NOTED_WHOLES:
                self._add_whole(box)
            else:
                self._add(box.children)

    def _add_whole(self, box: Box) -> None:
        """Adds a quote, whose headings count only with an anchor, or a heading of several lines."""
        first, count = len(self._lines), len(self._noted)
        self._add(box.children)
        if box.tag == "blockquote":
            inner = self._noted[count:]
            self._noted[count:] = [
                it for it in inner if it.box.tag == "pre" or anchor_of(it.box.attributes)
            ]
        elif len(self._lines) > first and _is_one_line(box):
            self._noted[count:] = [Noted(box, first, len(self._lines))]

    def _add_numbered(self, box: Box) -> None:
        lines = self._lines
        for child, label in zip(box.children, labels(box), strict=True):
            first, count = len(lines), len(self._noted)
            self._add([child])
            if label and len(lines) > first:
                opening = self._noted[count : count + 1]
                is_code = any(it.first == first and it.box.tag == "pre" for it in opening)
                lines[first] = label + (".\n" if is_code else ". ") + lines[first]


def _plain_cell(cell: Box) -> str:
    """Returns a cell's words, with those of its pictures, and a semicolon between its lines."""
    if cell.text and PICTURE not in cell.marked:
        return cell.text
    *lines, last = [words_of(line.marked) for line in cell.lines()] or [""]
    return "".join([line + (" " if line[-1:] in ".,;:!?" else "; ") for line in lines]) + last


def _captions(table: Box) -> list[Box]:
    return [child for child in table.children if child.tag == "caption"]


def markdown(root: Box, base: str) -> tuple[str, str]:
    """Returns CommonMark with GitHub's additions, and its `text_structure`.

    Links are resolved against `base`. Each box's marked line is replaced by its Markdown.
    """
    boxes = [box for box in root.lines() if box.tag != "pre"]
    for box, line in zip(boxes, as_markdown([box.marked for box in boxes], base), strict=False):
        box.marked = line
    writer = _MarkdownWriter()
    text = "\n\n".join(writer.blocks([root], [], 0))
    return text, text_structure(text, writer.headings, None)


class _MarkdownWriter:
    def __init__(self) -> None:
        self.headings: list[Anchored] = []
        self._dotted_list = ""  # the last one that was numbered "1."

    def blocks(self, boxes: Sequence[Box], blocks: list[str], indents: int) -> list[str]:
        """Adds the boxes' blocks to a list, and returns that."""
        broken: list[str] = []  # the lines of a paragraph with `<br>`
        for box in boxes:
            tag = box.tag
            if broken or tag == "br":
                if is_part := tag == "br" or (tag == "p" and box.marked):
                    broken.append(_as_paragraph(box.marked))
                if tag != "br" or box is boxes[-1]:
                    blocks.append("  \n".join(broken))
                    broken.clear()
                if is_part:
                    continue
            if tag in _SPECIAL:
                self._add_special(box, blocks, indents)
            elif box.marked:
                blocks.append(_as_paragraph(box.marked))
            else:
                self.blocks(box.children, blocks, indents)
        return blocks

    def _add_special(self, box: Box, blocks: list[str], indents: int) -> None:
        tag = box.tag
        if tag == "pre":
            ticks = fence(box.text, 3)
            blocks.append(f"{ticks}{box.attributes['language'] or ''}\n{box.text}\n{ticks}")
        elif tag in HEADINGS and _is_one_line(box):
            title = _joined(box, " ")
            if title.endswith("#"):
                title = _CLOSING_HASHES.sub(r"\\", title)
            blocks.append(f"{'#' * int(tag[1])} {title}")
            self.headings.append((title, anchor_of(box.attributes) if box.attributes else None))
        elif tag in LISTS and box.children and indents < MAX_INDENTS:
            self._add_list(box, blocks, indents + 1)
        elif tag == "blockquote" and indents < MAX_INDENTS:
            quoted = "\n\n".join(self._inside(box, [], indents + 1))
            blocks.append("> " + quoted.replace("\n", "\n> "))
        elif tag == "table" and is_data(box):
            blocks += [_as_paragraph(_joined(caption, " ")) for caption in _captions(box)]
            blocks.append(_table(box))
        else:
            self._inside(box, blocks, indents)

    def _inside(self, box: Box, blocks: list[str], indents: int) -> list[str]:
        if box.marked:
            blocks.append(_as_paragraph(box.marked))
        return self.blocks(box.children, blocks, indents)

    def _add_list(self, box: Box, blocks: list[str], indents: int) -> None:
        """Adds a list. Two numbered lists in a row get different signs, or they would merge."""
        sign = ")" if blocks and blocks[-1] is self._dotted_list else "."
        blocks.append(self._list(box, sign, indents))
        if box.tag == "ol" and sign == ".":
            self._dotted_list = blocks[-1]

    def _list(self, box: Box, sign: str, indents: int) -> str:
        """Writes a list. Labels that Markdown would change are written as text, after bullets."""
        names = labels(box) if box.tag == "ol" else [""] * len(box.children)
        is_numbered = box.tag == "ol" and count_up(names)
        marker = "- "
        items: list[str] = []
        for child, name in zip(box.children, names, strict=True):
            if child.tag in LISTS and items:  # a sublist written beside its item
                items.append(_item(" " * len(marker), self.blocks([child], [], indents)))
                continue
            if is_numbered:
                marker, name = f"{name}{sign} ", ""
            if child.tag == "li" and child.marked:
                line = f"{name}. {child.marked}" if name else child.marked
                items.append(marker + _as_paragraph(line))
            else:
                blocks = [_as_paragraph(f"{name}.")] if name else []
                items.append(_item(marker, self.blocks([child], blocks, indents)))
        return "\n".join(items)


def _item(marker: str, blocks: list[str]) -> str:
    # A sublist can follow a line directly. Any other block needs a blank line before it.
    is_tight = len(blocks) == 2 and blocks[1].startswith(("- ", "1. "))
    text = ("\n" if is_tight else "\n\n").join(blocks)
    new_line = "\n" + " " * len(marker)
    return marker + text.replace("\n", new_line).replace(f"{new_line}\n", "\n\n")


def _table(table: Box) -> str:
    """Writes a table. Markdown demands a header, so one that has none gets an empty one."""
    rows = grid(table)
    lines = [[_joined(it, "<br>").replace("|", "\\|") if it else "" for it in row] for row in rows]
    header = lines.pop(0) if _has_header(table, rows[0]) else []
    width = max(map(len, rows))
    lines[:0] = [header + [""] * (width - len(header)), ["---"] * width]
    return "\n".join([f"| {' | '.join(cells)} |" for cells in lines])


def _has_header(table: Box, first: CellRow) -> bool:
    """Returns whether the first row names the columns, and is not itself data."""
    if any(part.tag == "thead" and part.size for part in table.children):
        return True
    cells = [cell for cell in first if cell]
    if len(cells) > 1 and not cells[0].size:  # the corner above the rows' names
        del cells[0]
    return all(cell.tag == "th" or _is_bold(cell) for cell in cells)


def _is_bold(cell: Box) -> bool:
    lines = [line.marked for line in cell.lines()]
    return bool(lines) and all(line.startswith("**") and line.endswith("**") for line in lines)


def _joined(box: Box, separator: str) -> str:
    return box.marked or separator.join([line.marked for line in box.lines()])


def _is_one_line(heading: Box) -> bool:
    """Returns False for a heading that was never closed, and so contains the rest of the page."""
    return bool(heading.marked) or (
        heading.size < 300 and all(box.tag != "pre" for box in heading.lines())
    )


def _as_paragraph(line: str) -> str:
    """Escapes a line so that it does not start a list, heading, quote, rule or table."""
    if line[:1] in _BLOCK_SIGNS and (found := _BLOCK_START.match(line)):
        return f"{found[0]}\\{line[found.end() :]}"
    return line
