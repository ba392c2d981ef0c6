"""Puts each tab's label above its panel, so that it is clear which is for what."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.main_text.boxes import CONTAINERS, HEADINGS
from sparkcrawl.web.extract.main_text.hints import is_hidden
from sparkcrawl.web.extract.main_text.nodes import (
    ancestors,
    classes_of,
    element_beside,
    has_elements,
    is_block,
    outermost,
    words_in,
)
from sparkcrawl.web.extract.notation import is_small
from sparkcrawl.web.extract.signs import Sign, Signs, selector_for

_TABS = {
    Sign.TAB_ROLE: "[role=tab]",
    Sign.CUSTOM_TAB: "[role=tab]",
    Sign.TAB_TOGGLE: "[data-toggle], [data-bs-toggle]",
    Sign.RADIO: "label[for]",
    Sign.TAB_CLASS: "label[for], [class*=tab i] > :is(button, li)",
    Sign.TAB_TITLE: ":is(a, div, span)[class*=tab i]",
}
_TITLE_CLASS = re.compile(r"(?<![a-z])tabs?[-_]*(?:title|label|button|btn|link)(?!\S)", re.I)
_LABELS = ("data-title", "data-label", "data-tab-title", "data-tab-name", "label", "aria-label")
_SELF_LABELLED = f""":is([role=tabpanel], div[class*=tab i], section[class*=tab i]):is([title],
    {", ".join(f"[{name}]" for name in _LABELS)})"""
_PANEL_CLASS = re.compile(r"(?<!\S)(?:\w+-)?tabs?(?:[-_]*(?:pane|panel|content|item))?(?!\S)", re.I)
_TAB_CLASS = re.compile(r"(?<![a-z])tab(?:s|bed|list|set)?(?![a-z])|Tabs?(?![a-z])")
_PAGING = re.compile(r"\W*(?:prev(?:ious)?|next|back|\d*)\W*", re.I)  # as in a carousel
_MAX_LABEL = 80
_MAX_TABS = 20


def label_tabs(root: LexborNode, signs: Signs) -> None:
    """Labels the panels that a strip of tabs leads to, and those that carry their own names."""
    if Sign.BUTTON_ROW in signs and _name_plain_tabs(root):
        signs |= {Sign.TAB_ROLE}
    if not (selector := selector_for(_TABS, signs)):
        return
    if Sign.CUSTOM_TAB in signs:
        _name_custom_tabs(root)
    strips: dict[int, tuple[LexborNode, list[LexborNode]]] = {}
    for tab in outermost(root, f":is({selector})", _is_tab):
        strip = tab.parent
        if strip and (strip.tag == "li" or len(list(islice(strip.iter(), 2))) == 1):
            strip = strip.parent
        if strip:
            strips.setdefault(strip.mem_id, (strip, []))[1].append(tab)
    if strips:
        _move_labels(root, strips.values())
    elif signs.isdisjoint((Sign.TAB_ROLE, Sign.TAB_CLASS, Sign.CUSTOM_TAB)):
        return
    for panel in outermost(root, _SELF_LABELLED, _lacks_label):
        _label(panel, _own_label(panel) or panel.attributes.get("title") or "")


def _is_panel(node: LexborNode) -> bool:
    role = node.attributes.get("role")
    return role == "tabpanel" if role else bool(_PANEL_CLASS.search(classes_of(node)))


def _lacks_label(node: LexborNode) -> bool:
    return _is_panel(node) and not node.css_first("[role=tab]")


def _name_custom_tabs(root: LexborNode) -> None:
    """Gives each element such as `<sl-tab>` its role. One that carries its label is a panel."""
    for node in root.traverse():
        if (node.tag or "").endswith("-tab") and "role" not in node.attributes:
            is_panel = _own_label(node) or ("title" in node.attributes and has_elements(node))
            node.attrs["role"] = "tabpanel" if is_panel else "tab"


def _name_plain_tabs(root: LexborNode) -> bool:
    """Gives the role to a row of buttons above as many blocks, of which only one is shown."""
    found = False
    for last in root.css("button + button:last-child:not([role])"):
        strip = last.parent
        buttons = list(islice(strip.iter(), _MAX_TABS)) if strip else []
        if not strip or any(it.tag != "button" or not it.text().strip() for it in buttons):
            continue
        panels = list(islice(_elements_after(strip), len(buttons) + 1))
        if len(panels) == 1:
            panels = list(islice(panels[0].iter(), len(buttons) + 1))
        shown = [it for it in panels if not is_hidden(it.attributes)]
        is_paging = any(_PAGING.fullmatch(words_in(it)) for it in buttons)
        if len(panels) == len(buttons) and len(shown) == 1 and not is_paging:
            found = True
            for button in buttons:
                button.attrs["role"] = "tab"
    return found


def _own_label(panel: LexborNode) -> str | None:
    return next(filter(None, map(panel.attributes.get, _LABELS)), None)


def _move_labels(root: LexborNode, strips: Iterable[tuple[LexborNode, list[LexborNode]]]) -> None:
    named = {node.id: node for node in root.css("[id]")}
    labelled = {it.attributes["aria-labelledby"]: it for it in root.css("[aria-labelledby]")}
    for strip, tabs in strips:
        panels = [_named_panel(tab, named, labelled) for tab in tabs]
        if not any(panels):
            panels = _panels_in_order(strip, tabs)
        for tab, panel in zip(tabs, panels, strict=False):
            if panel and panel.mem_id != tab.mem_id:
                if _label(panel, _words_on(tab)):
                    tab.decompose(recursive=False)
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
    if node.tag in ("a", "div", "span"):
        is_link = node.tag == "a" and "tab" in classes_of(node).split()
        is_title = is_link or bool(_TITLE_CLASS.search(classes_of(node)))
        return is_title and is_small(node) and not node.css_first("[role=tab]")
    if node.tag == "li" and node.css_first("[role=tab], [data-toggle], [data-bs-toggle]"):
        return False
    named = [node, *ancestors(node, 2 if node.tag == "label" else 1)]
    return any(_TAB_CLASS.search(classes_of(it)) for it in named) and len(node.text()) < 500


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
    if all(it and is_block(it) and it.mem_id not in own for it in following):
        return following
    within = list(islice(_elements_after(tabs[-1]), len(tabs) + 1))
    if len(within) == len(tabs) and all(map(is_block, within)):
        return list(within)
    if not _is_named_tab(tabs[0]):  # they may be a form's choices
        return []
    for start in (strip, *ancestors(strip, 2)):
        panels = list(islice(_elements_after(start), len(tabs) + 1))
        for _ in range(2):
            if len(panels) == 1 < len(tabs) and panels[0].attributes.get("role") != "tabpanel":
                panels = [child for child in panels[0].iter() if child.is_element_node]
        if list(map(_is_panel, panels)) == [*[True] * len(tabs), False]:
            panels.pop()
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


def _words_on(tab: LexborNode) -> str:
    words = words_in(tab)
    if any(map(str.isalnum, words)):
        return words
    return tab.attributes.get("aria-label") or tab.attributes.get("title") or words  # an icon


def _label(panel: LexborNode, words: str) -> bool:
    """Puts a label above a panel, and returns whether the words were fit for one."""
    if len(words) > _MAX_LABEL or panel.parent is None:
        return False
    panel.attrs["role"] = "tabpanel"
    if words and panel.text_lexbor().strip():
        label, strong = panel.parser.create_node("p"), panel.parser.create_node("b")
        label.attrs["role"] = "tab"
        strong.insert_child(words)
        label.insert_child(strong, move=True)
        first = panel.first_child
        is_container = panel.tag in CONTAINERS or "-" in (panel.tag or "")
        (first if first and is_container else panel).insert_before(label, move=True)
    return True
