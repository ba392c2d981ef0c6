"""Defines the box, of which a page's outline is made."""

from collections.abc import Iterator, Sequence

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.hints import Attributes

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
CELLS = frozenset({"td", "th"})
LISTS = frozenset({"ul", "ol", "menu"})
STRUCTURE = HEADINGS | CELLS | {
    "p", "li", "dd", "dt", "tr", "ul", "ol", "dl", "menu", "blockquote", "table", "caption",
    "figcaption", "summary", "legend",
}  # fmt: skip
CONTAINERS = frozenset({
    "div", "section", "article", "main", "aside", "header", "footer", "nav", "form", "fieldset",
    "center", "details", "dialog", "noscript", "hgroup", "search", "figure", "address", "tbody",
    "thead", "tfoot",
})  # fmt: skip

WHOLES = frozenset({"ul", "ol", "dl", "table", "blockquote"})  # whose parts belong together
_BODY_TEXT = WHOLES | HEADINGS - {"h1"} | {"p", "br"}

LABEL_SIZE = 40  # the start of any text, which might as well be a label or a menu's entry


class Box:
    """A block element. It has either a line or children, and its sizes count characters.

    `text` is the line's words, and `marked` has its links, pictures and emphasis too, as `inline`
    describes. A heading's attributes also tell `anchors` which fragment leads to it.
    """

    __slots__ = (
        "all_hints",
        "attributes",
        "children",
        "hints",
        "linked",
        "marked",
        "prose",
        "size",
        "tag",
        "text",
    )

    def __init__(
        self,
        tag: str,
        attributes: Attributes,
        hints: int = 0,
        text: str = "",
        marked: str = "",
        unlinked: int = 0,
    ) -> None:
        self.tag = tag
        self.attributes = attributes  # shared between boxes, so never changed
        self.hints = self.all_hints = hints  # its own, and with those of all boxes below it
        self.children: Sequence[Box] = ()
        self.text = text
        self.marked = marked
        self.size = size = len(text) if text or not marked else 1  # a picture alone counts as one
        self.linked = size - unlinked  # the part of `size` that is in links
        self.prose = unlinked - LABEL_SIZE if unlinked > LABEL_SIZE else 0  # running text

    @classmethod
    def around(cls, children: list["Box"]) -> "Box":
        box = cls("div", {})
        box.keep(children)
        return box

    @property
    def weight(self) -> float:
        """Estimates its content. Short lines count for little, and links for less."""
        return self.prose + 0.3 * (self.size - self.linked) + 0.05 * self.linked

    @property
    def has_title(self) -> bool:
        return bool(self.all_hints & hints.TITLE)

    @property
    def is_body_text(self) -> bool:
        """Whether it is a paragraph, list, note or the like, and no mere wrapper or menu."""
        if self.all_hints & (hints.PERMALINK | hints.CODE_BLOCK):
            return True
        is_text = self.tag in _BODY_TEXT or bool(self.hints & hints.NOTE)
        return is_text and self.linked < 0.5 * self.size and self.size > 1

    def find(self, hint: int) -> Iterator["Box"]:
        """Yields the outermost boxes below this one that have a hint."""
        for child in self.children:
            if child.hints & hint:
                yield child
            elif child.all_hints & hint:
                yield from child.find(hint)

    def lines(self) -> list["Box"]:
        """Returns the boxes with a line, from this one down, in document order."""
        return _add_lines([self], [])

    def keep(self, children: Sequence["Box"]) -> None:
        """Sets the children, and what follows from them."""
        size = linked = prose = 0
        all_hints = self.hints
        for child in children:
            size += child.size
            linked += child.linked
            prose += child.prose
            all_hints |= child.all_hints
        self.all_hints = all_hints
        self.children = children
        self.size = size
        self.linked = linked
        self.prose = prose


def _add_lines(boxes: Sequence[Box], lines: list[Box]) -> list[Box]:
    for box in boxes:
        if box.marked:
            lines.append(box)
        else:
            _add_lines(box.children, lines)
    return lines
