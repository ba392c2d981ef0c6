"""Finds and reads elements of the page's own tree."""

from collections.abc import Callable
from itertools import islice

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.main_text.boxes import CONTAINERS, STRUCTURE

BLOCKS = frozenset({*STRUCTURE, *CONTAINERS, "pre"})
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
            if has_elements(node) and (inner := len(node.css(selector)) - 1):
                next(islice(nodes, inner - 1, None), None)
    return found


def has_elements(node: LexborNode) -> bool:
    child = node.first_child
    return child is not None and (child.is_element_node or child.next is not None)


def _is_too_deep(node: LexborNode) -> bool:
    """Returns whether to pass over an element, since reading each of many nested ones is slow."""
    return len(ancestors(node, _MAX_DEPTH)) == _MAX_DEPTH


def element_beside(node: LexborNode, *, before: bool) -> LexborNode | None:
    """Returns the element on one side of a node, unless text stands between them."""
    beside = node.prev if before else node.next
    while beside is not None and (beside.is_empty_text_node or beside.is_comment_node):
        beside = beside.prev if before else beside.next
    return beside if beside is not None and beside.is_element_node else None


def ancestors(node: LexborNode, count: int = _MAX_WRAPPERS) -> list[LexborNode]:
    found: list[LexborNode] = []
    while len(found) < count and (parent := node.parent) is not None:
        found.append(node := parent)
    return found


def is_block(node: LexborNode) -> bool:
    return node.tag in BLOCKS or "-" in (node.tag or "")[1:]


def block_of(node: LexborNode) -> LexborNode | None:
    return next((it for it in ancestors(node) if it.tag in BLOCKS), None)


def words_in(node: LexborNode) -> str:
    return " ".join(node.text_lexbor().split())


def classes_of(node: LexborNode) -> str:
    return node.attributes.get("class") or ""
