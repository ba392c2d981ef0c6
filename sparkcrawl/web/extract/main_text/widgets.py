"""Rewrites what a page shows by means of scripts, styles and controls, as ordinary markup."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from selectolax.lexbor import LexborNode, SelectolaxError

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import CELLS, CONTAINERS, HEADINGS, STRUCTURE
from sparkcrawl.web.extract.notation import is_small, text_beside
from sparkcrawl.web.extract.signs import Sign, Signs

_BLOCKS = frozenset({*STRUCTURE, *CONTAINERS, "pre"})
_MAX_WRAPPERS = 4
_MAX_DEPTH = 100
_MANY = 500


def outermost(
    root: LexborNode, selector: str, is_wanted: Callable[[LexborNode], bool] | None = None
) -> list[LexborNode]:
    """Returns the wanted elements below `root` that are within no other wanted one."""
    found, last = [], 0
    candidates = root.css(selector)
    nodes, are_many = iter(candidates), len(candidates) > _MANY
    for node in nodes:
        if node.mem_id in (root.mem_id, last):  # a node is listed for each selector that it fits
            continue
        last = node.mem_id
        if is_wanted is None or (not (are_many and _is_too_deep(node)) and is_wanted(node)):
            found.append(node)
            if _has_elements(node) and (inner := len(node.css(selector)) - 1):
                next(islice(nodes, inner - 1, None), None)
    return found


def _has_elements(node: LexborNode) -> bool:
    child = node.first_child
    return child is not None and (child.is_element_node or child.next is not None)


def _is_too_deep(node: LexborNode) -> bool:
    """Returns whether to pass over an element, since reading each of many nested ones is slow."""
    return len(_ancestors(node, _MAX_DEPTH)) == _MAX_DEPTH


def element_beside(node: LexborNode, *, before: bool) -> LexborNode | None:
    """Returns the element on one side of a node, unless text stands between them."""
    beside = node.prev if before else node.next
    while beside is not None and (beside.is_empty_text_node or beside.is_comment_node):
        beside = beside.prev if before else beside.next
    return beside if beside is not None and beside.is_element_node else None


def _ancestors(node: LexborNode, count: int = _MAX_WRAPPERS) -> list[LexborNode]:
    ancestors: list[LexborNode] = []
    while len(ancestors) < count and (parent := node.parent) is not None:
        ancestors.append(node := parent)
    return ancestors


def _block_of(node: LexborNode) -> LexborNode | None:
    return next((it for it in _ancestors(node) if it.tag in _BLOCKS), None)


def _words(node: LexborNode) -> str:
    return " ".join(node.text_lexbor().split())


def _classes(node: LexborNode) -> str:
    return node.attributes.get("class") or ""


_TABS = """[role=tab], [data-toggle], [data-bs-toggle], label[for],
    [class*=tab i] > button, [class*=tab i] > li"""
_TAB_CLASS = re.compile(r"(?<![a-z])tab(?:s|bed|list|set)?(?![a-z])|Tabs?(?![a-z])")
_MAX_LABEL = 80


def label_tabs(root: LexborNode) -> None:
    """Moves each tab's label to above its panel, so that it is clear which is for what."""
    strips: dict[int, tuple[LexborNode, list[LexborNode]]] = {}
    for tab in outermost(root, _TABS, _is_tab):
        strip = tab.parent
        if strip and (strip.tag == "li" or len(list(islice(strip.iter(), 2))) == 1):
            strip = strip.parent
        if strip:
            strips.setdefault(strip.mem_id, (strip, []))[1].append(tab)
    if not strips:
        return
    named = {node.id: node for node in root.css("[id]")}
    labelled = {it.attributes["aria-labelledby"]: it for it in root.css("[aria-labelledby]")}
    for strip, tabs in strips.values():
        panels = [_named_panel(tab, named, labelled) for tab in tabs]
        if not any(panels):
            panels = _panels_in_order(strip, tabs)
        for tab, panel in zip(tabs, panels, strict=False):
            if panel and panel.mem_id != tab.mem_id:
                _label(panel, tab)
            elif any(panels):  # its panel is not in the page
                tab.decompose(recursive=False)


def _is_tab(node: LexborNode) -> bool:
    return _is_named_tab(node) or (node.tag == "label" and _follows_radio(node))


def _is_named_tab(node: LexborNode) -> bool:
    attributes = node.attributes
    if attributes.get("role") == "tab":
        return True
    if toggle := attributes.get("data-toggle") or attributes.get("data-bs-toggle"):
        return toggle in ("tab", "pill")
    if node.tag == "li" and node.css_first("[role=tab], [data-toggle], [data-bs-toggle]"):
        return False
    named = [node, *_ancestors(node, 2 if node.tag == "label" else 1)]
    return any(_TAB_CLASS.search(_classes(it)) for it in named) and len(node.text()) < 500


def _follows_radio(label: LexborNode) -> bool:
    radio = element_beside(label, before=True)
    return radio is not None and radio.attributes.get("type") == "radio"


def _named_panel(
    tab: LexborNode, named: dict[str | None, LexborNode], labelled: dict[str | None, LexborNode]
) -> LexborNode | None:
    attributes = (tab.css_first("[aria-controls], [href]") or tab).attributes
    for name in ("aria-controls", "data-bs-target", "data-target", "href"):
        if panel := named.get((attributes.get(name) or "").rpartition("#")[2] or "\0"):
            return panel if panel.tag not in HEADINGS else None
    return labelled.get(tab.id or "\0")


def _panels_in_order(strip: LexborNode, tabs: list[LexborNode]) -> list[LexborNode | None]:
    """Returns the panels that each follow their tab, or that follow the strip and are as many."""
    if len(tabs) == 1 and not _is_named_tab(tabs[0]):
        return []
    following = [element_beside(tab, before=False) for tab in tabs]
    own = {tab.mem_id for tab in tabs}
    if all(it and it.tag in _BLOCKS and it.mem_id not in own for it in following):
        return following
    within = list(islice(_elements_after(tabs[-1]), len(tabs) + 1))
    if len(within) == len(tabs) and all(it.tag in _BLOCKS for it in within):
        return list(within)
    if not _is_named_tab(tabs[0]):  # they may be a form's choices
        return []
    for start in (strip, *_ancestors(strip, 2)):
        panels = list(islice(_elements_after(start), len(tabs) + 1))
        for _ in range(2):
            if len(panels) == 1 < len(tabs) and panels[0].attributes.get("role") != "tabpanel":
                panels = [child for child in panels[0].iter() if child.is_element_node]
        if len(panels) == len(tabs):
            return list(panels)
        if panels:  # only the chosen tab's panel may be there
            is_chosen = [tab.attributes.get("aria-selected") == "true" for tab in tabs]
            shown = element_beside(start, before=False)
            only = shown.css("[role=tabpanel]") if shown else []
            return [only[0] if chosen else None for chosen in is_chosen] if len(only) == 1 else []
    return []


def _elements_after(node: LexborNode) -> Iterator[LexborNode]:
    while beside := element_beside(node, before=False):
        yield beside
        node = beside


def _label(panel: LexborNode, tab: LexborNode) -> None:
    words = _words(tab)
    if not any(map(str.isalnum, words)):  # an icon
        words = tab.attributes.get("aria-label") or tab.attributes.get("title") or words
    if len(words) > _MAX_LABEL or panel.parent is None:
        return
    tab.decompose(recursive=False)
    panel.attrs["role"] = "tabpanel"
    if words and panel.text().strip():
        label, strong = panel.parser.create_node("p"), panel.parser.create_node("b")
        label.attrs["role"] = "tab"
        strong.insert_child(words)
        label.insert_child(strong, move=True)
        first = panel.first_child
        is_container = panel.tag in CONTAINERS and first is not None
        (first if first and is_container else panel).insert_before(label, move=True)


def simplify(root: LexborNode, signs: Signs) -> None:
    for sign, step in _STEPS:
        if sign in signs:
            step(root)


_TASK = re.compile("task|todo|check-?list", re.IGNORECASE)


def _write_ticks(root: LexborNode) -> None:
    """Writes `[x]` or `[ ]` for a checkbox that shows a state, as in a task list."""
    for box in root.css(":is(input[type=checkbox], [role=checkbox], li[data-checked])"):
        attributes = box.attributes
        state = attributes.get("aria-checked") or attributes.get("data-checked")
        tick = "[x] " if "checked" in attributes or state == "true" else "[ ] "
        item = box if box.tag == "li" else _block_of(box)
        if item is None or (item is not box and "data-checked" in item.attributes):
            continue
        is_listed = item.tag == "li" or (item.parent is not None and item.parent.tag == "li")
        is_task = any(_TASK.search(_classes(it)) for it in (box, *_ancestors(box)))
        is_worded = bool(text_beside(box, before=False).strip()) or item is box
        if not ((is_listed and (is_task or is_worded)) or "disabled" in attributes):
            continue
        for label in item.css("label") if is_listed else ():
            label.unwrap()
        lines = (it for it in islice(item.traverse(include_text=True), 20) if it.is_text_node)
        first = next((it for it in lines if not it.is_empty_text_node), None) if is_listed else None
        if first and first.parent and first.parent.tag in ("a", "code", "b", "strong", "em", "del"):
            first = first.parent
        (first or box).insert_before(tick)


_ICON = re.compile(
    r"(?<![a-z])(?:(?P<yes>check(?:mark)?|tick|yes)|times|xmark|cross|close|(?<=-)x|no)(?![a-z])"
)


def _write_icons(root: LexborNode) -> None:
    """Gives a cell that shows only an icon the icon's name, so that yes and no are not blank."""
    for icon in root.css(":is(td, th) :is(svg, i, [aria-label], span[title], span[class*=icon])"):
        cell = next((it for it in _ancestors(icon) if it.tag in CELLS), None)
        if (
            cell is None
            or not is_small(cell)
            or cell.text().strip()
            or cell.css_first("img[alt]:not([alt=''])")
        ):
            continue
        attributes = icon.attributes
        found = _ICON.search(_classes(icon))
        sign = found and ("✓" if found["yes"] else "✗")
        if name := attributes.get("aria-label") or attributes.get("title") or sign:
            cell.insert_child(name)


_UNSEEN = """:not(li, ul, td, img, :empty):is([hidden], [aria-hidden=true], [style*=none],
    [style*=hidden], .hidden, .hide, .d-none, .sr-only, .screen-reader-text, .visually-hidden,
    .visuallyhidden)"""
_FIGURES = re.compile(r"[\d✓✔✗✘]")


def _remove_unseen(root: LexborNode) -> None:
    """Removes hidden text within lines. Hidden blocks are left for `selection` to judge.

    Some text is there once for the eye and once for screen readers, and then the latter stays.
    """
    for_eye: dict[int, list[LexborNode]] = {}
    for_ear: list[LexborNode] = []
    for node in root.css(_UNSEEN):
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
    if len(nodes) > 3 or any(node.tag in _BLOCKS for node in nodes) or not _has_figures(nodes):
        return False
    parent = nodes[0].parent
    own = sum(len(_FIGURES.findall(node.text())) for node in nodes)
    return parent is not None and is_small(parent) and len(_FIGURES.findall(parent.text())) == own


def _is_needed(node: LexborNode) -> bool:
    """Returns whether text for screen readers is part of a link or fraction, or all of a cell."""
    words, block, parent = _words(node), _block_of(node), node.parent
    if node.tag in _BLOCKS or block is None or parent is None:
        return False
    if parent.tag == "a" and not (parent.attributes.get("href") or "").startswith("#"):
        return is_small(parent) and bool(parent.text(deep=False).strip())
    if words in ("+", "/", "\u2044", ".", ",", "-", "\u2212"):
        return True
    cell = block if block.tag in CELLS else block.parent
    return (
        cell is not None
        and cell.tag in CELLS
        and is_small(cell)
        and len(_words(cell)) <= len(words) + 2
    )


def _hide(node: LexborNode) -> None:
    tag = node.tag or ""
    if tag == "a" and "#" in (node.attributes.get("href") or ""):  # it may be a permalink
        for child in list(node.iter(include_text=True)):
            child.decompose(recursive=False)
    elif tag not in _BLOCKS and "-" not in tag and node.attributes.get("role") != "tabpanel":
        node.decompose(recursive=False)


def _remove_buttons(root: LexborNode) -> None:
    """Removes buttons, except a term within a sentence, or the title that unfolds a section."""
    for button in root.css("button"):
        if not (is_small(button) and (words := button.text_lexbor().strip())):
            button.decompose(recursive=False)
            continue
        before, after = text_beside(button, before=True), text_beside(button, before=False)
        block = _block_of(button)
        is_term = before.strip()[-1:].isalpha() or after.lstrip()[:1].islower()
        is_title = (block and block.tag in HEADINGS) or words.endswith("?")
        if is_term and (after.strip() or (block and block.tag == "p")):
            continue
        if is_title:
            button.insert_before(" ")
            button.insert_after(" ")
        else:
            button.decompose(recursive=False)


def _remover(selector: str) -> Callable[[LexborNode], None]:
    def remove(root: LexborNode) -> None:
        for node in root.css(selector):
            if node.mem_id != root.mem_id:
                node.decompose(recursive=False)

    return remove


_SHOWN_AS_BLOCKS = """span[data-as=p], span[role=paragraph], span.block, span.d-block,
    span[style*='display:block'], span[style*='display: block'], .flex-col > span,
    .flex-column > span"""


def _break_lines(root: LexborNode) -> None:
    """Ends the line around each span that is shown as a block."""
    for span in root.css(_SHOWN_AS_BLOCKS):
        if not any(it.tag in ("a", "code") for it in _ancestors(span, 2)):
            span.insert_before(span.parser.create_node("hr"), move=True)
            span.insert_after(span.parser.create_node("hr"), move=True)


_FOOTNOTES = ".footnotes, .footnote, [role=doc-endnotes], [role=doc-footnote]"


def gather_footnotes(body: LexborNode, main: LexborNode | None) -> None:
    """Gives each block that a raised link leads to the role of a footnote, within `main`."""
    root = main or body
    links = (it.parent if it.tag == "sup" else it for it in root.css("sup > a, a > sup"))
    hrefs = {link.attributes.get("href") for link in links if link}
    if not any(href and href.startswith("#") for href in hrefs):
        return
    for node in body.css("[id], a[name]"):
        if f"#{node.id or node.attributes.get('name')}" in hrefs:
            block = node if node.tag in _BLOCKS else _block_of(node)
            if block and block.tag in ("p", "li", "div", "aside") and "role" not in block.attrs:
                block.attrs["role"] = "doc-footnote"
    if main:
        inside = {node.mem_id for node in main.css(_FOOTNOTES)}
        for node in outermost(body, _FOOTNOTES, lambda it: it.mem_id not in inside):
            with suppress(SelectolaxError):  # it contains `main`
                main.insert_child(node, move=True)


_EDIT_LINKS = """[class*=editsection], span[class*=edit-section], span[role=tooltip],
    span[class*=tooltiptext i], span[class*=tooltip-text], span[class*=tooltip-content],
    span[class*=tooltipbubble i], a[href*='action=edit'][href*='section=']"""
_STEPS = [
    (Sign.CHECKBOX, _write_ticks),
    (Sign.ICON_IN_CELL, _write_icons),
    (Sign.EMBEDDED, _remover("svg, select, object, template, video, audio, canvas")),
    (Sign.HIDDEN, _remove_unseen),
    (Sign.BUTTON, _remove_buttons),
    (Sign.EDIT_LINK, _remover(_EDIT_LINKS)),
    (Sign.BLOCK_SPAN, _break_lines),
]
