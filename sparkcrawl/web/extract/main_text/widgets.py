"""Rewrites what a page shows by means of scripts, styles and controls, as ordinary markup."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from selectolax.lexbor import LexborNode, SelectolaxError

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import CELLS, HEADINGS
from sparkcrawl.web.extract.main_text.nodes import (
    BLOCKS,
    ancestors,
    block_of,
    classes_of,
    element_beside,
    is_block,
    outermost,
    words_in,
)
from sparkcrawl.web.extract.notation import is_small, text_beside
from sparkcrawl.web.extract.signs import Sign, Signs, selector_for

Nodes = list[LexborNode]


def simplify(root: LexborNode, signs: Signs) -> None:
    for step, selectors in _STEPS:
        if selector := selector_for(selectors, signs):
            own = root.mem_id
            step([node for node in root.css(f":is({selector})") if node.mem_id != own])


_TASK = re.compile("task|to-?do|check-?list", re.IGNORECASE)
_TICKED = re.compile(r"(?<!\S)(?:checked|checkbox-on)(?!\S)")


def _write_ticks(boxes: Nodes) -> None:
    """Writes `[x]` or `[ ]` for a checkbox that shows a state, as in a task list."""
    for box in boxes:
        attributes = box.attributes
        state = attributes.get("aria-checked") or attributes.get("data-checked")
        is_ticked = "checked" in attributes or state == "true" or _TICKED.search(classes_of(box))
        tick = "[x] " if is_ticked else "[ ] "
        item = box if box.tag == "li" else block_of(box)
        if item is None or (item is not box and "data-checked" in item.attributes):
            continue
        is_listed = item.tag == "li" or (item.parent is not None and item.parent.tag == "li")
        is_task = any(_TASK.search(classes_of(it)) for it in (box, *ancestors(box)))
        is_worded = bool(text_beside(box, before=False).strip()) and "toggle" not in classes_of(box)
        is_fixed = "disabled" in attributes
        if not (
            item is box or (is_listed and is_task) or is_worded or is_fixed or item.tag in CELLS
        ):
            continue
        for label in item.css("label") if is_listed or (is_fixed and is_small(item)) else ():
            label.unwrap()
        lines = (it for it in islice(item.traverse(include_text=True), 20) if it.is_text_node)
        first = next((it for it in lines if not it.is_empty_text_node), None) if is_listed else None
        if first and first.parent and first.parent.tag in ("a", "code", "b", "strong", "em", "del"):
            first = first.parent
        (first or box).insert_before(tick)


_ICON = re.compile(
    r"""(?<![a-z]) (?: (?P<yes>check(?:mark)?|tick|yes)
                     | times|xmark|cross|close|(?<=-)x(?!-\d|-twitter)|no(?!-) )
        (?:icon)? (?![a-z])""",
    re.VERBOSE,
)
_ICON_NAMES = ("class", "data-icon", "data-testid", "src", "href", "xlink:href")
_IN_CELLS = ":is(td, th) :is(svg, i, img, [aria-label], span[title], span[class*=icon])"
_IN_LINES = """:is(svg, i, span):is([role=img][aria-label], svg[aria-label], [class*=times],
    [class*=xmark], [class*=cross], [class$=-x], [class*='-x '])"""


def _write_icons(icons: Nodes) -> None:
    """Gives a cell that shows only an icon the icon's name, so that yes and no are not blank."""
    for icon in icons:
        cell = next((it for it in ancestors(icon) if it.tag in CELLS), None)
        if (
            cell is None
            or not is_small(cell)
            or cell.text().strip()
            or cell.css_first("img[alt]:not([alt=''])")
        ):
            continue
        attributes = icon.attributes
        if name := attributes.get("aria-label") or attributes.get("title") or _tick_or_cross(icon):
            cell.insert_child(name)


def _tick_or_cross(icon: LexborNode) -> str | None:
    parts = (part.attributes for part in (icon, *icon.css("use")[:1]))
    names = [(it.get(name) or "").rpartition("/")[2] for it in parts for name in _ICON_NAMES]
    found = _ICON.search(" ".join(names).lower())
    return found and ("✓" if found["yes"] else "✗")


def _name_icons(icons: Nodes) -> None:
    """Writes an icon that is a word of a sentence, a rating, or what denies an item of a list."""
    for icon in icons:
        around = [it.tag for it in ancestors(icon, 3)]
        if "a" in around or "button" in around or not is_small(icon) or icon.text().strip():
            continue
        name = icon.attributes.get("aria-label") or ""
        before, after = (text_beside(icon, before=side).strip() for side in (True, False))
        if name and ((before and after) or _RATING.search(name)):
            icon.replace_with(f" {name} ")
        elif "li" in around and not before:
            if _DENIAL.match(name):
                icon.replace_with(f"{name}: ")
            elif _tick_or_cross(icon) == "✗":
                icon.replace_with("✗ ")


_RATING = re.compile(r"\d (?:out of|of|stars?)\b|\d/\d")
_DENIAL = re.compile(r"(?:no|not|unavailable|unsupported|excluded|missing)\b", re.IGNORECASE)
_IN_LINE = ":not(li, ul, td, img, :empty)"
# Blocks that are simply hidden are left for `selection` to judge.
_UNSEEN = {
    Sign.ARIA_HIDDEN: f"[aria-hidden=true]{_IN_LINE}",
    Sign.HIDDEN: f"[hidden]:not(div){_IN_LINE}",
    Sign.HIDING_STYLE: f"[style]:not(div){_IN_LINE}:is([style*=none], [style*=hidden])",
    Sign.HIDING_CLASS: f":not(div):is(.hidden, .hide, .d-none){_IN_LINE}",
    Sign.SR_ONLY: f".sr-only{_IN_LINE}",
    Sign.READER_CLASS: f""":is(.screen-reader-text, .visually-hidden,
        .visuallyhidden){_IN_LINE}""",
}
_FIGURES = re.compile(r"[\d✓✔✗✘★]")


def _remove_unseen(candidates: Nodes) -> None:
    """Removes hidden text within lines.

    Some text is there once for the eye and once for screen readers, and then the latter stays.
    """
    for_eye: dict[int, list[LexborNode]] = {}
    for_ear: list[LexborNode] = []
    for node in candidates:
        attributes, parent = node.attributes, node.parent
        if parent is None or not hints.is_hidden(attributes):
            continue
        if not is_small(node):
            _hide(node)
        elif hints.is_for_screen_readers(attributes):
            for_ear.append(node)
        elif not hints.is_hidden({**attributes, "aria-hidden": None}):
            for_eye.setdefault(parent.mem_id, []).append(node)
        else:
            _hide(node)
    copied = set()
    for node in for_ear:
        parent_id = node.parent.mem_id if node.parent else 0
        if _has_figures(for_eye.get(parent_id, [])[:3]) or _is_needed(node):
            copied.add(parent_id)
            del node.attrs["class"]
            if node.text().strip()[1:]:  # words, which the page had no need to space
                node.insert_before(" ")
                node.insert_after(" " * text_beside(node, before=False)[:1].isalnum())
        else:
            _hide(node)
    for parent_id, nodes in for_eye.items():
        is_only_copy = parent_id not in copied and _is_only_copy(nodes)
        for node in nodes:
            if is_only_copy:
                del node.attrs["aria-hidden"]
            else:
                _hide(node)


def _has_figures(nodes: list[LexborNode]) -> bool:
    return any(_FIGURES.search(node.text()) for node in nodes)


def _is_only_copy(nodes: list[LexborNode]) -> bool:
    """Returns whether figures that are hidden from screen readers have no copy beside them."""
    if len(nodes) > 3 or any(node.tag in BLOCKS for node in nodes) or not _has_figures(nodes):
        return False
    parent = nodes[0].parent
    own = sum(len(_FIGURES.findall(node.text())) for node in nodes)
    return parent is not None and is_small(parent) and len(_FIGURES.findall(parent.text())) == own


def _is_needed(node: LexborNode) -> bool:
    """Returns whether text for screen readers is part of a line or a fraction, or all of a cell."""
    words, block, parent = words_in(node), block_of(node), node.parent
    if node.tag in BLOCKS or block is None or parent is None:
        return False
    if parent.tag == "a" and not (parent.attributes.get("href") or "").startswith("#"):
        return is_small(parent) and bool(parent.text(deep=False).strip())
    if words in ("+", "/", "\u2044", ".", ",", "-", "\u2212"):
        return True
    is_in_line = any(text_beside(node, before=side).strip() for side in (True, False))
    if is_in_line and not any(it.tag in ("a", "button") for it in ancestors(node, 2)):
        return True
    cell = block if block.tag in CELLS else block.parent
    return (
        cell is not None
        and cell.tag in CELLS
        and is_small(cell)
        and len(words_in(cell)) <= len(words) + 2
    )


def _hide(node: LexborNode) -> None:
    tag = node.tag or ""
    if tag == "a" and "#" in (node.attributes.get("href") or ""):  # it may be a permalink
        for child in list(node.iter(include_text=True)):
            child.decompose(recursive=False)
    elif tag not in BLOCKS and "-" not in tag and node.attributes.get("role") != "tabpanel":
        node.decompose(recursive=False)


_ACCEPT = re.compile(
    r"accept|agree|allow|got it|^ok|understand|akzept|zustimm|acept|accett|aceit|akkoord", re.I
)
_GOES_ON = re.compile(r"\s*[a-zß-ÿа-я]|[.,;:)]")
_SOLD_OUT = re.compile("sold out|out of stock|unavailable", re.IGNORECASE)
_FOLDING = re.compile("accordion|faq|disclosure", re.IGNORECASE)
_MAX_NOTICE = 1500


def _remove_buttons(buttons: Nodes) -> None:
    """Removes buttons, except a term in a sentence, a folded section's title, or "Sold out"."""
    read: set[int] = set()
    for button in buttons:
        if not (words := is_small(button) and button.text_lexbor().strip()):
            button.decompose(recursive=False)
            continue
        if _ACCEPT.search(words):
            _name_cookie_notice(button, read)
        before, after = text_beside(button, before=True), text_beside(button, before=False)
        block = block_of(button)
        is_term = before.strip()[-1:].isalpha() or _GOES_ON.match(after)
        is_title = (block and block.tag in HEADINGS) or words.endswith("?")
        if is_term and (after.strip() or (block and block.tag == "p")):
            button.replace_with(words)
            continue
        attributes = button.attributes
        if is_title or _unfolds(button) or ("disabled" in attributes and _SOLD_OUT.match(words)):
            button.insert_before(" ")
            button.insert_after(" ")
        else:
            button.decompose(recursive=False)


def _name_cookie_notice(button: LexborNode, read: set[int]) -> None:
    """Names the short block about cookies around a button that accepts them, whatever its class."""
    for block in ancestors(button):
        if block.mem_id in read or not is_small(block, 60) or block.css_first("h1, main"):
            return
        read.add(block.mem_id)
        text = block.text_lexbor()
        if len(text) < _MAX_NOTICE and "cookie" in text.lower().replace(
            words_in(button).lower(), ""
        ):
            block.attrs["class"] = "consent"
            return


def _unfolds(button: LexborNode) -> bool:
    """Returns whether a button is the title of an accordion's section, which it then shows."""
    if not any(_FOLDING.search(classes_of(it)) for it in (button, *ancestors(button, 1))):
        return False
    section = element_beside(button, before=False)
    if section and is_block(section):
        section.attrs["role"] = "region"
    return section is not None or "aria-expanded" in button.attributes


def _remove(nodes: Nodes) -> None:
    """Removes elements. Of a list of choices in a sentence, the chosen one stays."""
    for node in nodes:
        is_in_sentence = node.tag == "select" and text_beside(node, before=True).strip()
        if is_in_sentence and (chosen := node.css_first("[selected]")):
            node.insert_before(words_in(chosen))
        node.decompose(recursive=False)


_SHOWN_AS_BLOCKS = {
    Sign.BLOCK_SPAN: """span:is([data-as=p], [role=paragraph], [role$=cell], [role$=header], .block,
        .d-block, [style*='display:block'], [style*='display: block'])""",
    Sign.COLUMN: ":is(.flex-col, .flex-column) > span",
}


def _break_lines(spans: Nodes) -> None:
    """Ends the line around each span that is shown as a block."""
    for span in spans:
        if not any(it.tag in ("a", "code") for it in ancestors(span, 2)):
            span.insert_before(span.parser.create_node("hr"), move=True)
            span.insert_after(span.parser.create_node("hr"), move=True)


_FOOTNOTES = ".footnotes, .footnote, [role=doc-endnotes], [role=doc-footnote]"


_NOTE_MARK = re.compile(r"\[\d+\]")


def _is_note_mark(link: LexborNode) -> bool:
    if any(it and it.tag == "sup" for it in (link.parent, link.first_child, link.last_child)):
        return True
    return bool(_NOTE_MARK.fullmatch(link.text(deep=False)))


def gather_footnotes(body: LexborNode, main: LexborNode | None) -> None:
    """Gives each block that a mark such as [1] leads to the role of a footnote, within `main`."""
    root = main or body
    links = root.css("a[href^='#']")
    hrefs = {link.attributes["href"] for link in links if _is_note_mark(link)}
    if not hrefs:
        return
    for node in body.css("[id], a[name]"):
        if f"#{node.id or node.attributes.get('name')}" in hrefs:
            block = node if node.tag in BLOCKS else block_of(node)
            if block and block.tag in ("p", "li", "div", "aside") and "role" not in block.attrs:
                block.attrs["role"] = "doc-footnote"
                for footer in (it for it in ancestors(block, 3) if it.tag == "footer"):
                    footer.attrs["role"] = "doc-endnotes"
    if main:
        inside = {node.mem_id for node in main.css(_FOOTNOTES)}
        for node in outermost(body, _FOOTNOTES, lambda it: it.mem_id not in inside):
            with suppress(SelectolaxError):  # it contains `main`
                main.insert_child(node, move=True)


_EDIT_LINKS = """[class*=editsection], span[class*=edit-section], span[role=tooltip],
    span[class*=tooltiptext i], span[class*=tooltip-text], span[class*=tooltip-content],
    span[class*=tooltipbubble i], a[href*='action=edit'][href*='section=']"""
_CHECKBOXES = {
    Sign.CHECKBOX: "input[type=checkbox], [role=checkbox], li[data-checked]",
    Sign.TICK_CLASS: ".inline-task-list > li, .checkbox-on, .checkbox-off",
}
_EMBEDDED = {
    Sign.SVG: "svg",
    Sign.SELECT: "select",
    Sign.TEMPLATE: "template",
    Sign.PLAYER: "object, video, audio, canvas",
}
_STEPS: list[tuple[Callable[[Nodes], None], dict[Sign, str]]] = [
    (_write_ticks, _CHECKBOXES),
    (_write_icons, {Sign.ICON_IN_CELL: _IN_CELLS}),
    (_name_icons, {Sign.ICON_IN_LINE: _IN_LINES}),
    (_remove, _EMBEDDED),
    (_remove_unseen, _UNSEEN),
    (_remove_buttons, {Sign.BUTTON: "button"}),
    (_remove, {Sign.EDIT_LINK: _EDIT_LINKS, Sign.POPOVER: "span[popover], span.popover"}),
    (_break_lines, _SHOWN_AS_BLOCKS),
]
