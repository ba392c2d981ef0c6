"""Builds a page's outline: a small tree of its block elements, with its code blocks and tables.

`selection` then prunes the outline, and `writers` writes what is left.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import pcre2
from selectolax.lexbor import LexborNode, SelectolaxError

from sparkcrawl.web.extract.html import BREAK
from sparkcrawl.web.extract.main_text import hints

# Stands on both sides of each link, code span or emphasis in a text. HTML cannot contain it.
EDGE = "\0"

# What the text between two edges is: its Markdown delimiter, and the href if it is a link.
InlineSpan = tuple[str, str | None]
CODE = "`"

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
CELLS = frozenset({"td", "th"})


class Box:
    """A block element. It has either text or children, and its sizes count characters."""

    __slots__ = (
        "all_hints",
        "attributes",
        "children",
        "hints",
        "linked",
        "prose",
        "size",
        "spans",
        "tag",
        "text",
    )

    def __init__(self, tag: str, attributes: dict[str, str | None], hints: int = 0) -> None:
        self.tag = tag
        self.attributes = attributes
        self.hints = hints
        self.all_hints = hints  # its own hints and those of all boxes below it
        self.children: list[Box] = []
        self.text = ""
        self.spans: list[InlineSpan] | None = None
        self.size = 0
        self.linked = 0  # the part of `size` that is in links
        self.prose = 0  # the part of `size` that reads as running text

    @classmethod
    def around(cls, children: list["Box"]) -> "Box":
        box = cls("div", {})
        box.keep(children)
        return box

    @property
    def weight(self) -> float:
        """Estimates its content. Short lines count for little, and links for less."""
        return self.prose + 0.3 * (self.size - self.linked) + 0.05 * self.linked

    def find(self, hint: int, *, nested: bool = False) -> Iterator["Box"]:
        """Yields the outermost boxes below this one that have a hint, or with `nested` all."""
        for child in self.children:
            if child.hints & hint:
                yield child
            if child.all_hints & hint and (nested or not child.hints & hint):
                yield from child.find(hint, nested=nested)

    def walk(self) -> Iterator["Box"]:
        """This box and all below it, in document order."""
        stack = [self]
        while stack:
            box = stack.pop()
            yield box
            stack += box.children[::-1]

    def keep(self, children: list["Box"]) -> None:
        """Sets the children, and what follows from them."""
        size = linked = prose = 0
        all_hints = self.hints
        for child in children:
            size += child.size
            linked += child.linked
            prose += child.prose
            all_hints |= child.all_hints
        self.all_hints = all_hints
        self.children, self.size, self.linked, self.prose = children, size, linked, prose


# Deeper elements only break the line, so that the later steps may recurse.
MAX_WRAPPER_DEPTH = 80
MAX_DEPTH = 120

_LABEL_SIZE = 40  # the start of any text, which might as well be a label or a menu's entry


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


_WRAPPERS = _tags(
    "div section article main aside header footer nav form fieldset center details dialog noscript"
    " hgroup search figure address tbody thead tfoot"
)
_STRUCTURE = (
    _tags("p ul ol menu li dl dt dd blockquote table tr caption figcaption summary legend")
    | HEADINGS
    | CELLS
)
_SKIPPED = _tags(
    "-comment img svg input select textarea label video audio canvas object template"
    " script style iframe link meta source picture rt rp annotation annotation-xml"
)
_KEPT_EMPTY = CELLS | {"tr"}  # they decide where other cells stand
_EMPHASIS = {"b": "**", "strong": "**", "i": "*", "em": "*"}
_PLAIN_CODE = (CODE, None)
_PERMALINK_SIGNS = frozenset({"", "¶", "#", "§", "🔗", "\u200b", "\uf0c1"})
_EXPONENT = re.compile("[-+\u2212]?[0-9]+")
_RAISED = str.maketrans("0123456789+-\u2212", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")

# The children still to read, and what to do after the last.
Level = tuple[Iterator[LexborNode], Callable[[], None] | None]


def outline(element: LexborNode, *, with_frame: bool = False) -> Box:
    """Returns the element's boxes, by default without menus and footers."""
    return _Builder(element.tag == "body", with_frame).build(element)


class _Builder:
    """Builds an outline in one pass over the tree, with no recursion.

    Each method that takes a node returns the level to descend to, or None if it is done.
    """

    def __init__(self, is_body: bool, with_frame: bool) -> None:
        self._with_frame = with_frame
        self._open = [Box("div", {}, 0 if is_body else hints.MAIN)]
        # The line being read.
        self._pieces: list[str] = []
        self._spans: list[InlineSpan] = []
        self._linked = 0
        self._block_link: str | None = None  # the href of a link around whole blocks

    def build(self, element: LexborNode) -> Box:
        levels: list[Level] = [(element.iter(include_text=True), None)]
        pieces = self._pieces
        while levels:
            children, leave = levels[-1]
            for node in children:
                if text := node.text_content:
                    if pieces or not text.isspace():
                        pieces.append(text)
                elif (tag := node.tag or "-comment") not in _SKIPPED and (
                    level := _READERS.get(tag, _Builder._inline)(self, node, tag)
                ):
                    levels.append(level)
                    break
            else:
                levels.pop()
                if leave:
                    leave()
        self._end_line()
        (root,) = self._open
        root.keep(root.children)
        return root

    def _block(self, node: LexborNode, tag: str) -> Level | None:
        if self._pieces:
            self._end_line()
        if len(self._open) > (MAX_DEPTH if tag in _STRUCTURE else MAX_WRAPPER_DEPTH):
            return node.iter(include_text=True), self._end_line
        text = _sole_text(node)
        if text and text.isspace() and tag not in _KEPT_EMPTY:
            return None
        attributes = node.attributes
        found = hints.of_block(tag, attributes)
        if found & hints.CHROME and self._skips(node, tag, attributes):
            return None
        box = Box(tag, attributes, found)
        if text:
            self._fill(box, text)
            self._open[-1].children.append(box)
            return None
        self._open.append(box)
        return node.iter(include_text=True), self._close_block

    def _skips(self, node: LexborNode, tag: str, attributes: dict[str, str | None]) -> bool:
        """Returns whether to skip a menu or footer unread. They have most of a page's elements."""
        if self._with_frame or not hints.is_frame(tag, attributes):
            return False
        return self._open[-1].tag != "blockquote" and node.css_first("h1, main") is None

    def _close_block(self) -> None:
        box = self._open[-1]
        if box.children:
            if self._pieces:
                self._end_line()
            box.keep(box.children)
        elif self._pieces:
            self._fill(box, "".join(self._pieces))
        self._open.pop()
        if box.size or box.tag in _KEPT_EMPTY:
            self._open[-1].children.append(box)

    def _inline(self, node: LexborNode, tag: str) -> Level | None:
        if "-" in tag:  # a custom element, which is a block if it contains any
            return self._custom(node, tag)
        if node.first_child is None or hints.is_hidden(node.attributes):
            return None
        if text := _sole_text(node):
            self._pieces.append(text)
            return None
        return node.iter(include_text=True), None

    def _custom(self, node: LexborNode, tag: str) -> Level | None:
        if self._open[-1].tag in _WRAPPERS or len(self._open) == 1:
            return self._block(node, "div")
        return node.iter(include_text=True), None

    def _link(self, node: LexborNode, tag: str) -> Level | None:
        href = node.attrs.get("href")
        if href is None or self._block_link is not None:
            return node.iter(include_text=True), None
        text = node.text_lexbor()
        if BREAK in text:
            self._end_line()
            self._block_link = href
            return node.iter(include_text=True), self._close_link
        if "#" in href and self._read_permalink(node, href, text):
            return None
        child = node.first_child
        is_code = child is not None and child.tag == "code" and child.next is None
        self._add_span(text, (CODE if is_code else "", href))
        return None

    def _read_permalink(self, node: LexborNode, href: str, text: str) -> bool:
        """Reads a permalink sign or a heading that links to itself, or else returns False."""
        box = self._open[-1]
        is_sign = text.strip() in _PERMALINK_SIGNS or (box.tag in HEADINGS and _is_unseen(node))
        if box.tag in HEADINGS and (is_sign or href[1:] == box.attributes.get("id")):
            if href[0] == "#" and len(href) > 1:
                box.hints = box.all_hints = box.hints | hints.PERMALINK
            if not is_sign:
                self._pieces.append(text)
            return True
        return is_sign

    def _close_link(self) -> None:
        self._end_line()
        self._block_link = None

    def _code_span(self, node: LexborNode, tag: str) -> Level | None:
        text = node.text_lexbor()
        if BREAK in text and len(self._open) <= MAX_WRAPPER_DEPTH and node.css_first("pre, p"):
            return self._block(node, "div")
        child = node.first_child
        is_link = child is not None and child.tag == "a" and child.next is None
        self._add_span(text, (CODE, child.attrs.get("href") if child and is_link else None))
        return None

    def _button(self, node: LexborNode, tag: str) -> Level | None:
        """Skips a button, unless it is the title or question that unfolds a section."""
        text = node.text_lexbor()
        if self._open[-1].tag in HEADINGS or text.rstrip().endswith("?"):
            self._pieces.append(f" {text} ")
        return None

    def _emphasis(self, node: LexborNode, tag: str) -> Level | None:
        if not (text := _sole_text(node)):
            return node.iter(include_text=True), None
        if node.attributes.get("aria-hidden") != "true":  # an icon's name
            self._add_span(text, (_EMPHASIS[tag], None))
        return None

    def _superscript(self, node: LexborNode, tag: str) -> Level | None:
        """Writes an exponent as a superscript, so that 10³ does not become 103."""
        text = _sole_text(node) or ""
        if self._pieces and self._pieces[-1][-1:].isdecimal() and _EXPONENT.fullmatch(text):
            self._pieces.append(text.translate(_RAISED))
            return None
        return self._inline(node, tag)

    def _code_block(self, node: LexborNode, tag: str) -> None:
        self._end_line()
        if box := code_box(node):
            self._open[-1].children.append(box)

    def _break(self, node: LexborNode, tag: str) -> None:
        """Ends a line and tags it `br`. A second `<br>` makes it a paragraph."""
        siblings = self._open[-1].children
        count = len(siblings)
        self._end_line()
        if len(siblings) > count:
            siblings[-1].tag = "br" if tag == "br" else "p"
        elif siblings and siblings[-1].tag == "br":
            siblings[-1].tag = "p"

    def _add_span(self, text: str, span: InlineSpan) -> None:
        words = text.strip()
        if not words or self._block_link is not None:
            self._pieces += filter(None, [text])
            return
        text = text.replace(words, f"{EDGE}{words}{EDGE}", 1)
        if span == _PLAIN_CODE and self._spans[-1:] == [span] and self._touches_last_span(text):
            self._pieces[-1], text = self._pieces[-1][:-1], text[1:]  # backticks must not touch
        else:
            self._spans.append(span)
        if span[1] is not None:
            self._linked += len(" ".join(words.split()))
        self._pieces.append(text)

    def _touches_last_span(self, text: str) -> bool:
        return text.startswith(EDGE) and self._pieces[-1].endswith(EDGE)

    def _end_line(self) -> None:
        """Puts the text read since the last block's edge in a box of its own."""
        text = "".join(self._pieces)
        if text and not text.isspace():
            box = Box("p", {})
            self._fill(box, text)
            self._open[-1].children.append(box)
        else:
            self._pieces.clear()

    def _fill(self, box: Box, line: str) -> None:
        text = " ".join(line.split())
        self._pieces.clear()
        box.size = len(text) - 2 * len(self._spans)
        if self._spans:
            box.spans, box.linked = self._spans, self._linked
            self._spans, self._linked = [], 0
        elif text and self._block_link is not None:
            box.spans, box.linked = [("", self._block_link)], box.size
            text = f"{EDGE}{text}{EDGE}"
        box.text = text
        box.prose = max(box.size - box.linked - _LABEL_SIZE, 0)


def _sole_text(element: LexborNode) -> str | None:
    """Returns an element's text if it has nothing else. A third do, and they need no level."""
    child = element.first_child
    return child.text_content if child is not None and child.next is None else None


def _is_unseen(link: LexborNode) -> bool:
    """Returns whether a link shows at most an icon, and has its words for screen readers."""
    if hints.is_hidden(link.attributes):
        return True
    children = (child for child in link.iter(include_text=True) if child.tag != "-comment")
    worded = (child for child in children if child.text_lexbor().strip())
    return all(not child.text_content and hints.is_hidden(child.attributes) for child in worded)


_READERS: dict[str, Callable[[_Builder, LexborNode, str], Level | None]] = {
    **dict.fromkeys(_WRAPPERS | _STRUCTURE, _Builder._block),
    **dict.fromkeys(("code", "kbd", "samp", "tt"), _Builder._code_span),
    **dict.fromkeys(("pre", "xmp", "listing"), _Builder._code_block),
    **dict.fromkeys(_EMPHASIS, _Builder._emphasis),
    **dict.fromkeys(("br", "hr"), _Builder._break),
    "a": _Builder._link,
    "button": _Builder._button,
    "sup": _Builder._superscript,
}

_LANGUAGE = re.compile(r"(?:^|\s)(?:language|lang|highlight(?:-source)?)-([\w+#.-]{1,30})(?!\S)")
_NO_LANGUAGE = frozenset({"default", "none"})
# Some highlighters give the class `line-number` to the line itself, with `code-line`.
_CLUTTER = """button, td.gutter, td.rouge-gutter, span.linenos, span.lineno, span.linenumber,
    span.line-number:not(.code-line), span.ln, span.lnt, span[style*='user-select:none']"""
_GUTTER_CLASSES = frozenset({"linenos", "linenodiv", "gutter", "rouge-gutter"})
_LINE_NUMBERS = re.compile(r"[\d\s.:|]*")


def code_box(pre: LexborNode) -> Box | None:
    """Returns the box of a `<pre>`, or None if it has no code. It removes line numbers."""
    for node in pre.css(_CLUTTER):
        if node.tag == "button" or _LINE_NUMBERS.fullmatch(node.text_lexbor()):
            node.decompose(recursive=False)
    text = pre.text_lexbor()
    if _LINE_NUMBERS.fullmatch(text) and _is_gutter(pre.parent):
        return None
    if BREAK in text.rstrip(BREAK):
        text = _with_line_breaks(pre)
    text = text.replace(BREAK, "").removesuffix("\n")
    return verbatim(text, _code_language(pre)) if text.strip() else None


def verbatim(text: str, language: str | None) -> Box:
    box = Box("pre", {"language": language}, hints.CODE_BLOCK)
    box.text = text
    box.size = box.prose = len(text)
    return box


def _is_gutter(node: LexborNode | None) -> bool:
    classes = node and node.attributes.get("class")
    return not _GUTTER_CLASSES.isdisjoint((classes or "").split())


def _with_line_breaks(pre: LexborNode) -> str:
    """Returns the text of code whose lines are ended by `<br>`, or are each a block."""
    for node in pre.css("br"):
        node.replace_with("\n")
    for node in pre.css("div, p, li, tr"):
        node.insert_after("\r")  # the HTML parser leaves none of its own
    text = pre.text_lexbor().replace(BREAK, "")
    return re.sub(r"\n\r+|\r+\n?", "\n", text)


def _code_language(pre: LexborNode) -> str | None:
    """Returns the language that is named on the block, on its `<code>`, or on a wrapper."""
    parent = pre.parent
    for node in (
        pre.first_child,
        pre.css_first("code"),
        pre,
        parent,
        parent.parent if parent else None,
    ):
        if node and (found := _LANGUAGE.search(node.attributes.get("class") or "")):
            return None if found[1] in _NO_LANGUAGE else found[1]
    return None


_LATE_PART = pcre2.compile(b'<div hidden id="S:')


def place_late_parts(body: LexborNode, markup: bytes) -> None:
    """Puts in place the parts of a streamed React page, which arrive hidden at its end.

    The part `S:1` moves to the template `P:1`, or to `B:1` in place of its loading notice.
    """
    if not _LATE_PART.search(markup):
        return
    places = {node.id or "": node for node in body.css("template[id]")}
    unended: set[int] = set()
    for part in body.css('div[hidden][id^="S:"]'):
        number = (part.id or "").removeprefix("S:")
        if place := places.get(f"B:{number}"):
            _remove_fallback(place, unended)
        if place := place or places.get(f"P:{number}"):
            with suppress(SelectolaxError):  # a part that contains its own place
                place.insert_before(part, move=True)
                part.unwrap()


def _remove_fallback(template: LexborNode, unended: set[int]) -> None:
    """Removes a loading notice, up to its comment `/$`. Nested ones open with `$`, `$?` or `$!`.

    `unended` has the parents in which one had no end. They are not searched again.
    """
    if template.parent is None or template.parent.mem_id in unended:
        return
    fallback: list[LexborNode] = []
    depth, node = 1, template.next
    while node is not None:
        mark = node.comment_content or ""
        depth += mark.startswith("$") - (mark == "/$")
        if not depth:
            for each in fallback:
                each.decompose(recursive=False)
            return
        fallback.append(node)
        node = node.next
    unended.add(template.parent.mem_id)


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


def _row_groups(table: Box) -> list[list[Box]]:
    """Returns the rows of the head, of each body, and last of the foot, wherever it is written."""
    parts = sorted(table.children, key=lambda part: part.tag == "tfoot")
    return [
        [part] if part.tag == "tr" else part.children for part in parts if part.tag != "caption"
    ]


def _placed_cells(group: list[Box]) -> Iterator[CellRow]:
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
