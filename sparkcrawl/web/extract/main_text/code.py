"""Reads a page's code blocks: their exact lines, less numbers and buttons, and their language."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.formulas import MARK
from sparkcrawl.web.extract.html import BREAK
from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import Box
from sparkcrawl.web.extract.main_text.nodes import element_beside, outermost
from sparkcrawl.web.extract.signs import Sign, Signs

_PRE = "pre, xmp, listing, plaintext"
_LINES = "span:is(.line, .code-line, .token-line, [data-line])"
# Code that a page shows without a `<pre>`.
_LISTINGS = """div[class*=code i], div.mermaid, div.cm-content, div[class*=listing],
    div[style*=monospace], div.fragment, code[style*=white-space]"""
_LISTING_CLASS = re.compile(
    r"(?<!\S)(?:code|(?:\w+-)?code[-_]?(?:block|snippet|sample|example|listing|box)|source-?code"
    r"|programlisting|mermaid|cm-content)(?!\S)",
    re.IGNORECASE,
)
_PRESERVED = re.compile(r"white-space: ?pre")
_NOT_IN_CODE = "p, h1, h2, h3, h4, ul, ol, dl, table, img, input, pre, textarea"

# Some highlighters give the class `line-number` to the line itself, so its text decides.
_CLUTTER = """button, [class*=gutter], [class*=lineno], [class*=linenum i], [class*=line-num],
    .ln, .lnt, [class*=ln-n], [style*=user-select], .select-none, [aria-hidden=true]"""
_GUTTER = re.compile(r"gutter|line-?n[ou]|(?<![a-z])(?:nums?|numbers?|ln)(?![a-z])", re.IGNORECASE)
_LINE_NUMBERS = re.compile(r"[\d\s.:|]*")

_CHANGES = "ins, del, [class*=diff], .ins, .del, .line[class*=add], .line[class*=remov]"
_ADDED = re.compile(r"(?<![a-z])(?:add(?:ed|ition)?|ins(?:ert(?:ed|ion)?)?|plus)(?![a-z])")
_REMOVED = re.compile(r"(?<![a-z])(?:remov(?:ed?|al)|del(?:et(?:ed?|ion))?|minus)(?![a-z])")
_STRUCK_LINE = re.compile(rf"^([ \t]*){MARK}~~(-.*\n?)~~{MARK} ?", re.MULTILINE)

_NAME = r"([\w+#.-]{1,30})(?![^\s;])"
_LANGUAGE = re.compile(
    rf"(?<!\S)(?:(?:language|lang|highlight(?:-source)?)-|brush: ?|sourceCode |(?=mermaid)){_NAME}"
)
_NO_LANGUAGE = frozenset({"default", "none"})


def blocks(element: LexborNode, signs: Signs) -> Iterator[tuple[LexborNode, Box | None]]:
    """Yields each code block's element with its box, or with None if it holds no code."""
    is_decorated = Sign.GUTTER in signs or Sign.CHANGED_LINE in signs
    if Sign.PRE in signs:
        yield from _preformatted(element, is_decorated)
    if Sign.GUTTER_CELL in signs:
        for table, cells in _tables_of_code(element):
            text = "\n".join([_sign(cell) + _listing(cell) for cell in cells])
            yield table, _block(text, table)
    if Sign.LISTING in signs:
        for node in outermost(element, _LISTINGS, _is_listing):
            yield node, _block(_listing(node).strip("\n").rstrip(), node)


def _preformatted(
    element: LexborNode, is_decorated: bool
) -> Iterator[tuple[LexborNode, Box | None]]:
    inner: set[int] = set()
    for node in element.css(_PRE):
        if node.mem_id in inner or "\0" in (text := node.text_lexbor()):  # `<main>` was within it
            continue
        text = text.rstrip(BREAK)
        if BREAK in text:  # it has blocks: buttons, tables or lines
            inner.update(each.mem_id for each in node.css(_PRE))
        elif "\n" not in text.strip() and len(lines := node.css(_LINES)) > 1:
            for line in lines[:-1]:  # a style sheet shows each as a block
                line.insert_after("\n")
            text = node.text_lexbor().rstrip(BREAK)
        if is_decorated or BREAK in text or MARK in text:
            text = _undecorated(node, is_pre=True)
        text = text.removesuffix("\n")
        is_gutter = _LINE_NUMBERS.fullmatch(text) and _is_gutter(node.parent)
        yield node, None if is_gutter else _block(text, node)


def verbatim(text: str, language: str | None) -> Box:
    box = Box("pre", {"language": language}, hints.CODE_BLOCK, text, text, len(text))
    box.prose = box.size
    return box


def _block(text: str, node: LexborNode) -> Box | None:
    if not text.strip():
        return None
    language = _language(node)
    if language:
        _remove_label(node, language)
    return verbatim(text, language)


def _listing(block: LexborNode) -> str:
    return _undecorated(block, is_pre=False).removesuffix("\n").replace("\xa0", " ")


def _undecorated(block: LexborNode, *, is_pre: bool) -> str:
    """Returns a block's text without line numbers, and with a sign on each changed line."""
    _remove_clutter(block)
    for line in outermost(block, _CHANGES, lambda it: bool(_sign(it)) and _starts_line(it)):
        if start := line.first_child:
            start.insert_before(_sign(line))
    text = block.text_lexbor()
    if BREAK in text.rstrip(BREAK):
        text = _with_line_breaks(block, is_pre)
    return _STRUCK_LINE.sub(r"\1\2", text).replace(MARK, "").replace(BREAK, "")


def _remove_clutter(block: LexborNode) -> None:
    def is_clutter(node: LexborNode) -> bool:
        if node.tag == "button":
            return True
        is_line = "code-line" in (node.attributes.get("class") or "").split()
        return not is_line and bool(_LINE_NUMBERS.fullmatch(text := node.text()) and text.strip())

    for node in outermost(block, _CLUTTER, is_clutter):
        node.decompose(recursive=False)


def _sign(line: LexborNode) -> str:
    """Returns the `+` or `-` of a changed line, if only its colour shows it."""
    names = f"{line.tag} {line.attributes.get('class') or ''}"
    sign = "+" if _ADDED.search(names) else "-" if _REMOVED.search(names) else ""
    return "" if not sign or line.text().lstrip(BREAK).startswith(sign) else sign


def _starts_line(node: LexborNode) -> bool:
    if node.tag not in ("ins", "del"):
        return True
    before = node.prev.text() if node.prev else ""
    return before.removesuffix(f"{MARK}~~")[-1:] in "\n"


def _with_line_breaks(block: LexborNode, is_pre: bool) -> str:
    """Returns the text of code whose lines are ended by `<br>`, or are each a block."""
    lines = [it for it in block.css("div, p, li, tr") if it.mem_id != block.mem_id]
    for node in block.css("br"):
        node.replace_with("\n")
    for node in lines:
        if not is_pre and (gap := node.prev) and gap.is_empty_text_node:
            gap.decompose()
        node.insert_after("\r")  # the HTML parser leaves none of its own
    text = block.text_lexbor().replace(BREAK, "")
    return re.sub(r"\n\r+|\r+\n?", "\n", text)


def _is_gutter(node: LexborNode | None) -> bool:
    return bool(node and _GUTTER.search(node.attributes.get("class") or ""))


def _tables_of_code(element: LexborNode) -> list[tuple[LexborNode, list[LexborNode]]]:
    """Returns the tables with line numbers beside code, and the cells of that code."""
    found = []
    for table in outermost(element, "table", lambda it: _is_innermost(it) and _is_unread(it)):
        cells = [row.css("td") for row in table.css("tr")]
        if cells and all(len(row) > 1 and _is_code_row(row) for row in cells):
            found.append((table, [row[-1] for row in cells]))
    return found


def _is_innermost(table: LexborNode) -> bool:
    return all(child.css_first("table, th") is None for child in table.iter())


def _is_unread(node: LexborNode) -> bool:
    """Returns whether no box stands in place of a part of the element."""
    return "\0" not in node.text_lexbor()


def _is_code_row(cells: list[LexborNode]) -> bool:
    *numbers, last = cells
    if not re.search("code|line|source", last.attributes.get("class") or "", re.IGNORECASE):
        return False
    return all(_is_gutter(cell) and _LINE_NUMBERS.fullmatch(cell.text()) for cell in numbers)


def _is_listing(node: LexborNode) -> bool:
    attributes = node.attributes
    style = attributes.get("style") or ""
    is_styled = (node.tag == "code" or "monospace" in style) and _PRESERVED.search(style)
    is_named = _LISTING_CLASS.search(attributes.get("class") or "")
    if not (is_styled or is_named or node.css_first("div.line > [class*=lineno]")):
        return False
    if node.tag == "code" and "\n" not in node.text().strip():
        return False
    return node.css_first(_NOT_IN_CODE) is None and _is_unread(node)


def _language(block: LexborNode) -> str | None:
    """Returns the language that is named on the block, on its `<code>`, or on a wrapper."""
    parent = block.parent
    code = next((child for child in islice(block.iter(), 3) if child.tag == "code"), None)
    for node in (code, block, parent, parent and parent.parent):
        if node is not None and (attributes := node.attributes):
            named = attributes.get("data-language") or attributes.get("data-lang")
            if name := _name_in((attributes.get("class") or "")[:200], named and named[:40]):
                return None if name in _NO_LANGUAGE else name
    return None


@lru_cache(maxsize=1024)
def _name_in(classes: str, named: str | None) -> str | None:
    found = _LANGUAGE.search(f"{classes} lang-{named or ''}")
    return found[1] if found else None


def _remove_label(block: LexborNode, language: str) -> None:
    """Removes the language's name from above a block, since its fence has it."""
    for node in (block, block.parent):
        if node and (label := element_beside(node, before=True)):
            words = label.text().lower().split() if label.tag in ("span", "div") else []
            if words[:1] == [language.lower()] and words[1:2] in ([], ["copy"]) and len(words) < 4:
                label.decompose(recursive=False)
            return
