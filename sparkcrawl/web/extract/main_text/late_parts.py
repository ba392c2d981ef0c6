"""Puts together a page that React has streamed."""

from contextlib import suppress

import pcre2
from selectolax.lexbor import LexborNode, SelectolaxError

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
