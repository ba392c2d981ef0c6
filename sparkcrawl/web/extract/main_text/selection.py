"""Chooses the main text among a page's boxes.

Names and roles only suggest what a box is: a wrapper called "sidebar-layout" may contain the whole
article. So a box is removed only while it has less than some share of the page's weight.
"""

from collections.abc import Callable

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.outline import HEADINGS, Box, is_data, outline

_LINK_LIST = 0.5  # the share of a box's text that is in links
_MAX_LINK_LIST_PROSE = 100
_MIN_REPEAT = 20  # characters; prices and labels are rightly repeated
_LISTS = frozenset({"ul", "ol", "dl"})
_KEPT_WHOLE = HEADINGS | _LISTS

_MIN_PROSE = 500  # characters that show a part of the page to be more than its frame
_MIN_LISTING = 1000  # the same, for a page of short lines
_MIN_ARTICLE = 1500  # with less beside its comments, a page is a discussion
_MAX_DETAIL = 40
_MAX_LINKS_BESIDE = 200
_LISTING_LINKS = 0.25  # with this share of its text in links, links are what a page is for
_WHOLES = frozenset({"ul", "ol", "dl", "table", "blockquote"})
_BODY_TEXT = _WHOLES | HEADINGS - {"h1"} | {"p", "br"}


def main_box(body: LexborNode, *, is_discussion: bool = False) -> Box:
    """Returns the outline of the main text. In a discussion, comments are part of it."""
    root = _region(body)
    _remove_frame(root)
    _remove_extras(root)
    if is_discussion:
        remove(root, hints.SIGNATURE, lambda box: not box.all_hints & hints.CONTENT)
    else:
        _remove_comments(root)
    _remove_if_minor(root, hints.DETAIL, lambda box: box.prose < _MAX_DETAIL)
    # A title that is a link is likely to be the site's.
    title = min(root.find(hints.TITLE), key=lambda box: box.linked == box.size, default=None)
    root = _narrowest(root)
    if root.linked < _LISTING_LINKS * root.size and not root.all_hints & hints.PERMALINK:
        remove_link_lists(root)
    if not root.all_hints & (hints.PERMALINK | hints.CODE_BLOCK):  # manuals do repeat themselves
        remove_repeats(root)
    return Box.around([title, root]) if title and not _has_title(root) else root


def _region(body: LexborNode) -> Box:
    """Returns the outline of the page's `<main>` if that is credible, else of its body."""
    main = body.css_first("main, [role=main]")
    region = outline(main) if main else None
    if region and _is_credible(region):
        return region
    page = outline(body)
    if region and (region.weight > 0.25 * page.weight or region.linked > 0.25 * page.size):
        return region
    if not page.size and (whole := outline(body, with_frame=True)).prose >= _MIN_PROSE:
        return whole  # a `<nav>` that was never closed, for one
    return page


def _is_credible(main: Box) -> bool:
    """Returns whether `<main>` has so much that the rest of the page need not be read."""
    is_full = main.prose >= _MIN_PROSE or main.size >= _MIN_LISTING
    return is_full or bool(main.all_hints & hints.PERMALINK)


def _remove_frame(root: Box) -> None:
    total = root.weight
    remove(root, hints.CHROME, lambda box: box.weight < (0.1 if _has_title(box) else 0.9) * total)
    if not root.hints & hints.MAIN:
        _remove_site_header(root)
    # Some pages arrive hidden, for a script to show.
    if sum(box.weight for box in root.find(hints.HIDDEN)) < 0.5 * root.weight:
        remove(root, hints.HIDDEN, lambda box: not box.all_hints & hints.PANEL)


def _remove_site_header(root: Box) -> None:
    limit, titles = 0.3 * root.weight, list(root.find(hints.TITLE))

    def is_site_header(box: Box) -> bool:
        if _has_title(box):  # the site's name, if it is a link and the page has another title
            return box.linked > 0.5 * box.size and len(titles) > 1
        return box.linked > 0 and box.weight < limit

    remove(root, hints.HEADER, is_site_header)


def _remove_extras(root: Box) -> None:
    total = root.weight
    remove(root, hints.ASIDE, lambda box: box.weight < 0.8 * total and not _has_title(box))
    title = next(root.find(hints.PERMALINK), None)
    if title and title.tag == "h1":  # a manual's content is known, so weights need not vouch
        remove(root, hints.EXTRA, lambda box: True)
    else:
        _remove_if_minor(root, hints.EXTRA, lambda box: box.weight < 0.4 * total)
    limit = 0.95 * root.weight
    remove(root, hints.REVIEWS, lambda box: box.weight < limit and not _has_title(box))


def _remove_if_minor(root: Box, hint: int, is_small: Callable[[Box], bool]) -> None:
    """Removes small boxes with a hint, unless they are most of the page, and so its items."""
    if sum(box.weight for box in root.find(hint) if is_small(box)) < 0.5 * root.weight:
        remove(root, hint, lambda box: is_small(box) and not _has_title(box))


def _remove_comments(root: Box) -> None:
    comments = sum(box.weight for box in root.find(hints.COMMENTS))
    if comments < 0.5 * root.weight or root.weight - comments > _MIN_ARTICLE:
        remove(root, hints.COMMENTS, lambda box: not _has_title(box))


def _narrowest(root: Box) -> Box:
    """Returns the innermost box with nearly all the weight, or half if it is an article."""
    box = root
    if not root.all_hints & hints.PERMALINK:
        bodies = list(root.find(hints.CONTENT))
        if len(bodies) == 1 and bodies[0].weight > 0.5 * root.weight:
            box = bodies[0]
    total = box.weight
    while box.children and (inner := _manual_in(box) or _heaviest_in(box, total)):
        if inner.text or inner.tag in _WHOLES:
            break
        if any(_is_body_text(child) for child in box.children if child is not inner):
            break
        box = inner
    return box


def _heaviest_in(box: Box, total: float) -> Box | None:
    best = max(box.children, key=lambda child: child.weight)
    is_article = [child for child in box.children if child.tag == "article"] == [best]
    return best if best.weight >= (0.5 if is_article else 0.9) * total else None


def _manual_in(box: Box) -> Box | None:
    """Returns the child with a manual's sections, if only a few links are beside it."""
    manual = next((child for child in box.children if child.all_hints & hints.PERMALINK), None)
    if manual is None or manual.hints & hints.PERMALINK:
        return None
    size, linked = box.size - manual.size, box.linked - manual.linked
    return manual if size <= min(2 * linked, _MAX_LINKS_BESIDE) else None


def _is_body_text(box: Box) -> bool:
    if box.all_hints & (hints.PERMALINK | hints.CODE_BLOCK):
        return True
    return box.tag in _BODY_TEXT and box.linked < 0.5 * box.size


def _has_title(box: Box) -> bool:
    return bool(box.all_hints & hints.TITLE)


def remove(box: Box, hint: int, is_unwanted: Callable[[Box], bool]) -> None:
    """Removes the unwanted boxes with a hint, except from tables of data and manuals' sections."""
    if not box.all_hints & hint or box.text or _is_untouchable(box):
        return
    kept = []
    for child in box.children:
        if child.all_hints & hint:
            if child.hints & hint and not _is_protected(child, hint) and is_unwanted(child):
                continue
            remove(child, hint, is_unwanted)
        if child.size:
            kept.append(child)
    box.keep(kept)


def _is_protected(box: Box, hint: int) -> bool:
    code = hints.CODE_BLOCK if hint & (hints.ASIDE | hints.EXTRA | hints.DETAIL) else 0
    return bool(box.all_hints & (hints.MAIN | hints.PERMALINK | code) or box.hints & hints.NOTE)


def _is_untouchable(box: Box) -> bool:
    if box.tag == "section":
        return any(child.hints & hints.PERMALINK for child in box.children)
    return box.tag == "table" and is_data(box)


def remove_link_lists(box: Box) -> None:
    """Removes the groups of links that no name gave away, with a heading that they leave bare."""
    if not box.linked or box.text or box.tag in _KEPT_WHOLE or _is_untouchable(box):
        return
    kept: list[Box] = []
    for child in box.children:
        if not _is_link_list(child, kept[-1] if kept else None):
            remove_link_lists(child)
            kept.append(child)
        elif kept and kept[-1].tag in HEADINGS - {"h1"} and child is box.children[-1]:
            kept.pop()
    box.keep([child for child in kept if child.size])


def _is_link_list(box: Box, previous: Box | None) -> bool:
    if box.linked <= _LINK_LIST * box.size or box.prose >= _MAX_LINK_LIST_PROSE:
        return False
    if (
        box.all_hints & (hints.CODE_BLOCK | hints.TITLE)
        or box.tag in HEADINGS
        or box.tag == "table"
    ):
        return False
    is_announced = previous is not None and previous.tag == "p" and previous.text.endswith(":")
    return not is_announced and (box.tag == "div" or not box.text)


def remove_repeats(root: Box) -> None:
    """Removes text that stands elsewhere too, as when a page has a copy for each size of screen.

    Recipes share steps and sections share subheadings. So a list goes only as a whole, and a
    heading stays above new text, unless it repeats the page's title.
    """
    first_parent: dict[str, Box] = {}
    titles = {title.text for title in root.find(hints.TITLE)}

    def is_repeat(box: Box, parent: Box) -> bool:
        if box.size <= _MIN_REPEAT or box.tag == "br":
            return False
        if box.tag in _LISTS:
            owners = {first_parent.setdefault(line.text, box) for line in box.walk() if line.text}
            return box not in owners
        return bool(box.text) and first_parent.setdefault(box.text, parent) is not parent

    def visit(parent: Box) -> None:
        kept: list[Box] = []
        heading = None  # a repeated one, which the next box decides on
        for child in parent.children:
            if child.children and child.tag != "table" and child.tag not in _LISTS:
                visit(child)
            is_new = child.size and not is_repeat(child, parent)
            if is_new:
                kept += [heading, child] if heading else [child]
            is_heading = child.tag in HEADINGS and child.text not in titles
            heading = child if is_heading and not is_new else None
        parent.keep(kept)

    if root.children:
        visit(root)
