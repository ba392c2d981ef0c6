"""Builds a page's outline: a small tree of its block elements, each with its line of text.

`tabs`, `widgets` and `code` first rewrite the page's own tree, and `inline` reads the lines.
`selection` then prunes the outline, and `writers` writes what is left.
"""

import re
from collections.abc import Sequence

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.main_text import code, hints, tabs, widgets
from sparkcrawl.web.extract.main_text.boxes import (
    CELLS,
    HEADINGS,
    STRUCTURE,
    Box,
)
from sparkcrawl.web.extract.main_text.hints import Attributes
from sparkcrawl.web.extract.main_text.inline import END, LINK, PERMALINK, TARGET, tags_and_lines
from sparkcrawl.web.extract.main_text.nodes import outermost
from sparkcrawl.web.extract.signs import Sign, Signs

# Deeper elements only break the line, so that the later steps may recurse.
MAX_WRAPPER_DEPTH = 80
MAX_DEPTH = 120

_FRAMES = "nav, footer, dialog, [role]"
_KEPT_EMPTY = CELLS | {"tr"}  # they decide where other cells stand
_NONE: Attributes = {}


class Outliner:
    """Reads parts of one page into boxes. It takes the page's tree apart as it goes."""

    def __init__(self, signs: Signs) -> None:
        self._signs = signs
        self._made: list[Box] = []
        self._frames: list[LexborNode] = []

    def read(self, element: LexborNode) -> Box:
        """Returns an element's boxes, less menus and footers, which have most of the elements."""
        tabs.label_tabs(element, self._signs)
        if Sign.FRAME in self._signs:
            for frame in outermost(element, _FRAMES, _is_frame):
                frame.decompose(recursive=False)
                self._frames.append(frame)
        return self._read_whole(element)

    def read_frames(self) -> Box:
        """Returns the boxes of the menus and footers that `read` has left out."""
        return Box.around([self._read_whole(frame) for frame in self._frames])

    def put(self, box: Box, node: LexborNode) -> None:
        """Puts a finished box in a node's place. No page can have a NUL of its own."""
        node.replace_with(f"\0{len(self._made)}\0")
        self._made.append(box)

    def _read_whole(self, element: LexborNode) -> Box:
        for node, box in code.blocks(element, self._signs):
            if box:
                self.put(box, node)
            else:
                node.decompose(recursive=False)
        widgets.simplify(element, self._signs)
        return _build(element.inner_html or "", self._made)


def _is_frame(node: LexborNode) -> bool:
    if not hints.is_frame(node.tag or "", node.attributes):
        return False
    is_credit = node.parent is not None and node.parent.tag == "blockquote"
    return not is_credit and node.css_first("h1, main") is None


_LEAF, _OPEN, _CLOSE, _HEADING, _BREAK, _MADE, _LINK, _NOTHING = range(8)


# What to do, and the element's name, attributes and hints. A plain tuple is quicker to make.
_Tag = tuple[int, str, Attributes, int]


class _Tags(dict[str, _Tag]):
    """Parses tags, and remembers the short ones, since a site's pages share most of them."""

    _ATTRIBUTE = re.compile(r'([^ =]++)="([^"]*+)"')

    def __missing__(self, source: str) -> _Tag:
        tag = self._parse(source)
        if len(source) < 1000:
            if len(self) > 5000:
                self.clear()
            self[source] = tag
        return tag

    def _parse(self, source: str) -> _Tag:
        start, _, rest = source.partition(" ")
        name = start.lstrip("=/")
        if name in ("br", "hr", ""):
            return _BREAK if name else _NOTHING, name, _NONE, 0
        if name[0] == "#":
            return _MADE, name[1:], _NONE, 0
        attributes: Attributes = dict(self._ATTRIBUTE.findall(rest)) if rest else _NONE
        if name == "a":
            return _LINK, name, attributes, 0
        if start[0] == "/":
            return _CLOSE, name, _NONE, 0
        if name == "div" or "-" in name:
            name = hints.tag_meant(attributes)
        action = _OPEN if start[0] != "=" else _HEADING if name in HEADINGS else _LEAF
        return action, name, attributes, hints.of_block(name, attributes)


_TAGS = _Tags()


def _build(html: str, made: Sequence[Box]) -> Box:
    """Builds the boxes in one loop. It is the only step of Python for most of them."""
    sources, texts, marked_texts, counts = tags_and_lines(html)
    tags = map(_TAGS.__getitem__, sources)
    children: list[Box] = []
    # Each open tag, with its siblings. None is an element that lies too deep to have a box.
    stack: list[tuple[_Tag, list[Box]] | None] = []
    depth = 0
    href = None  # of a link around whole blocks
    for tag, text, marked, unlinked in zip(tags, texts, marked_texts, counts, strict=False):
        action, name, attributes, found = tag
        if action == _CLOSE:
            if stack and (opened := stack.pop()):
                (_, name, attributes, found), siblings = opened
                if len(children) == 1 and name == "div" == children[0].tag and not found:
                    siblings += children  # a mere wrapper, as half of a page's blocks are
                elif children or name in _KEPT_EMPTY:
                    box = Box(name, attributes, found)
                    box.keep(children)
                    if box.size or name in _KEPT_EMPTY:
                        siblings.append(box)
                children = siblings
                depth -= 1
        elif action == _OPEN:
            if depth < MAX_WRAPPER_DEPTH or (depth < MAX_DEPTH and name in STRUCTURE):
                stack.append((tag, children))
                children = []
                depth += 1
            else:
                stack.append(None)
        elif action == _BREAK:
            _end_line(children, name)
        elif action == _MADE:
            children.append(made[int(name)])
        elif action == _LINK:
            href = attributes.get("href")
        if not marked:
            if action == _LEAF and name in _KEPT_EMPTY:
                children.append(Box(name, attributes, found))
            continue
        if href is not None and LINK not in marked:
            marked, unlinked = f"{LINK}{marked}{TARGET}{href}{END}", 0
        if action == _LEAF:
            children.append(Box(name, attributes, found, text, marked, unlinked))
        elif action != _HEADING:
            children.append(Box("p", _ANONYMOUS, 0, text, marked, unlinked))
        elif heading := _heading(tag, text, marked, unlinked):
            children.append(heading)
    return Box.around(children)


_ANONYMOUS: Attributes = {}


def _end_line(boxes: list[Box], tag: str) -> None:
    """Tags the line before a `<br>` as `br`. A second one, or a rule, makes it a paragraph."""
    if boxes and boxes[-1].attributes is _ANONYMOUS:
        last = boxes[-1]
        if last.tag == "p" and tag == "br":
            last.tag = "br"
        else:
            last.tag, last.attributes = "p", _NONE


_PERMALINK = re.compile(
    f"(?:{LINK}([^{TARGET}]+){TARGET}|{PERMALINK})([^{END}#]*)#([^{END}]*){END}"
)


def _heading(tag: _Tag, text: str, marked: str, unlinked: int) -> Box | None:
    """Returns a heading's box. A link to itself only gives a hint and a `permalink`."""
    _, name, attributes, found = tag
    links = list(_PERMALINK.finditer(marked)) if "#" in marked else []
    del links[1:-1]  # a permalink comes first or last
    for link in links:
        words, page, fragment = link.groups()
        if words and (page or fragment != attributes.get("id")):
            continue
        marked, text = marked.replace(link[0], words or "").strip(), text.strip()
        unlinked = len(text) if LINK not in marked else min(unlinked, len(text))
        if fragment and not page:
            attributes, found = {**attributes, "permalink": fragment}, found | hints.PERMALINK
    return Box(name, attributes, found, text, marked, unlinked) if marked else None
