"""Chooses the main text among a page's boxes.

Names and roles only suggest what a box is: a wrapper called "sidebar-layout" may contain the whole
article. So a box is removed only while it has less than some share of the page's weight.
"""

import re
from collections.abc import Callable, Sequence

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.main_text import clutter, hints
from sparkcrawl.web.extract.main_text.boxes import HEADINGS, Box
from sparkcrawl.web.extract.main_text.narrowing import narrowed, title_of
from sparkcrawl.web.extract.main_text.notes import quote_notes
from sparkcrawl.web.extract.main_text.outline import Outliner
from sparkcrawl.web.extract.main_text.tables import is_untouchable
from sparkcrawl.web.extract.main_text.widgets import gather_footnotes
from sparkcrawl.web.extract.signs import Sign, Signs

_MIN_PROSE = 500  # characters that show a part of the page to be more than its frame
_MIN_LISTING = 1000  # the same, for a page of short lines
_MIN_ARTICLE = 1500  # with less beside its comments, a page is a discussion
_MAX_DETAIL = 40
_MAX_CREDIT = 200
_MAX_ORDER_FORM = 300
_LISTING_LINKS = 0.25  # with this share of its text in links, links are what a page is for
_NO_LETTER = re.compile(r"[\W\d_]+")


def main_box(body: LexborNode, signs: Signs, *, is_discussion: bool = False) -> Box:
    """Returns the outline of the main text. In a discussion, comments are part of it."""
    root = _region(body, signs)
    _remove_frame(root)
    _remove_extras(root)
    if is_discussion:
        remove(root, hints.SIGNATURE, lambda box: not box.all_hints & hints.CONTENT)
        _shorten_authors(root)
    else:
        _remove_comments(root)
    kept = hints.AUTHOR if is_discussion else 0
    _remove_if_minor(root, hints.DETAIL, lambda it: it.prose < _MAX_DETAIL and not it.hints & kept)
    if _has_stray_links(root):
        clutter.remove_teasers(root)
    root = narrowed(root, is_discussion=is_discussion)
    if _has_stray_links(root):
        clutter.remove_link_lists(root)
    clutter.remove_phrases(root, is_discussion=is_discussion)
    if not root.all_hints & (hints.PERMALINK | hints.CODE_BLOCK):  # manuals do repeat themselves
        clutter.remove_repeats(root)
    quote_notes(root)
    return root


def _has_stray_links(root: Box) -> bool:
    """Returns False for a listing or a manual, whose links are content."""
    return 0 < root.linked < _LISTING_LINKS * root.size and not root.all_hints & hints.PERMALINK


def _region(body: LexborNode, signs: Signs) -> Box:
    """Returns the outline of the page's `<main>` if that is credible, else of its body."""
    region, main = None, body.css_first("main, [role=main]") if Sign.MAIN in signs else None
    if Sign.NOTE_LINK in signs:
        gather_footnotes(body, main)
    outliner = Outliner(signs)
    if main and main.tag != "body":
        region = outliner.read(main)
        region.hints = hints.MAIN
        region.all_hints |= hints.MAIN
        if _is_credible(region):
            return region
        outliner.put(region, main)
    page = outliner.read(body)
    if region:
        _remove_consent(page)
    if region and (region.weight > 0.25 * page.weight or region.linked > 0.25 * page.size):
        return region
    if not page.size and (frames := outliner.read_frames()).prose >= _MIN_PROSE:
        return frames  # a `<nav>` that was never closed, for one
    return page


def _is_credible(main: Box) -> bool:
    """Returns whether `<main>` has so much that the rest of the page need not be read."""
    is_full = main.prose >= _MIN_PROSE or main.size >= _MIN_LISTING
    return is_full or bool(main.all_hints & hints.PERMALINK)


def _remove_frame(root: Box) -> None:
    if not root.hints & hints.MAIN:
        _remove_consent(root)
    total = root.weight
    remove(root, hints.CHROME, lambda box: box.weight < (0.1 if box.has_title else 0.9) * total)
    if not root.hints & hints.MAIN:
        _remove_site_header(root)
    # Some pages arrive hidden, for a script to show.
    hidden = Box.around(list(root.find(hints.HIDDEN)))
    shows_enough = (
        root.has_title and not hidden.has_title and root.prose - hidden.prose > _MIN_PROSE
    )
    if shows_enough or hidden.weight < 0.5 * root.weight:
        remove(root, hints.HIDDEN, lambda box: not box.all_hints & hints.PANEL)


def _remove_consent(root: Box) -> None:
    """Removes a notice about cookies, however long, if the page has anything else."""
    own = hints.TITLE | hints.CONTENT
    remove(root, hints.CONSENT, lambda box: box.size < root.size and not box.all_hints & own)


def _remove_site_header(root: Box) -> None:
    limit, title = 0.3 * root.weight, title_of(root)

    def is_site_header(box: Box) -> bool:
        if box.has_title:  # the site's name, if the page has a better title
            return not any(it is title for it in box.find(hints.TITLE)) and box.weight < limit
        return box.linked > 0 and box.weight < limit

    remove(root, hints.HEADER, is_site_header)


def _remove_extras(root: Box) -> None:
    total = root.weight
    remove(root, hints.ASIDE, lambda box: box.weight < 0.8 * total and not box.has_title)
    title = next(root.find(hints.PERMALINK), None)
    if title and title.tag == "h1":  # a manual's content is known, so weights need not vouch
        remove(root, hints.EXTRA, lambda box: True)
    else:
        _remove_if_minor(root, hints.EXTRA, lambda box: box.weight < 0.4 * total)
    limit = 0.95 * root.weight
    remove(root, hints.REVIEWS, lambda box: box.weight < limit and not box.has_title)


def _remove_if_minor(root: Box, hint: int, is_small: Callable[[Box], bool]) -> None:
    """Removes small boxes with a hint, unless they are most of the page, and so its items."""
    if sum(box.weight for box in root.find(hint) if is_small(box)) < 0.5 * root.weight:
        remove(root, hint, lambda box: is_small(box) and not box.has_title)


def _remove_comments(root: Box) -> None:
    comments = sum(box.weight for box in root.find(hints.COMMENTS))
    if comments < 0.5 * root.weight or root.weight - comments > _MIN_ARTICLE:
        remove(root, hints.COMMENTS, lambda box: not box.has_title)


def remove(box: Box, hint: int, is_unwanted: Callable[[Box], bool]) -> None:
    """Removes the unwanted boxes with a hint, except from tables of data and manuals' sections."""
    if not box.all_hints & hint or box.marked or is_untouchable(box):
        return
    kept = []
    for place, child in enumerate(box.children):
        if child.all_hints & hint:
            is_named = child.hints & hint and not _is_protected(child, hint)
            if is_named and is_unwanted(child) and not _is_within_text(box, place, hint):
                continue
            remove(child, hint, is_unwanted)
        if child.size:
            kept.append(child)
    box.keep(kept)


def _is_protected(box: Box, hint: int) -> bool:
    if box.all_hints & (hints.MAIN | hints.PERMALINK) or box.hints & hints.FOOTNOTE:
        return True
    if not hint & (hints.ASIDE | hints.EXTRA | hints.DETAIL):
        return False
    is_order_form = box.tag == "form" and box.size < _MAX_ORDER_FORM
    if box.all_hints & hints.OFFER and (hint == hints.DETAIL or is_order_form):
        return True
    return bool(box.all_hints & hints.CODE_BLOCK or box.hints & hints.NOTE)


def _is_within_text(parent: Box, place: int, hint: int) -> bool:
    """Returns whether a box with a hint is a quote's source, an aside in the text, or a section."""
    boxes = parent.children
    box = boxes[place]
    follows_quote = parent.tag == "figure" and boxes[0].tag == "blockquote"
    if (parent.tag == "blockquote" or follows_quote) and box.size < _MAX_CREDIT:
        return hint != hints.HIDDEN
    if hint != hints.HIDDEN and _is_within_sentence(boxes, place):
        return True
    if hint != hints.ASIDE:
        beside = (it for it in boxes[max(place - 3, 0) : place + 4] if not it.hints)
        return hint != hints.HIDDEN and _is_section(box) and any(map(_is_section, beside))
    if box.linked > 0.3 * box.size or box.hints & (hints.EXTRA | hints.CHROME):
        return False
    goes_on = any(it.is_body_text for it in boxes[place + 1 : place + 2])
    is_article = parent.tag in ("article", "section") or parent.hints & (hints.CONTENT | hints.MAIN)
    return place > 0 and boxes[place - 1].is_body_text and bool(goes_on or is_article)


def _is_within_sentence(boxes: Sequence[Box], place: int) -> bool:
    """Returns whether a sentence goes on around a box, which a style sheet must show inline."""
    if not 0 < place < len(boxes) - 1 or boxes[place].size > _MAX_CREDIT:
        return False
    before, after = boxes[place - 1], boxes[place + 1]
    return (
        before.tag == after.tag == "p" and before.text[-1:].isalpha() and after.text[:1].islower()
    )


def _is_section(box: Box) -> bool:
    """Returns whether a box has its `id` from its heading, and so names its subject."""
    name = box.attributes.get("id")
    if not (name and box.children and box.children[0].tag in HEADINGS):
        return False
    name, heading = (_NO_LETTER.sub("", it.lower()) for it in (name, box.children[0].text))
    return bool(heading) and name in (heading, f"sec{heading}")


def _shorten_authors(box: Box) -> None:
    """Leaves only the name of each post's author, which tells who says what."""
    for child in box.children:
        if child.marked or not child.all_hints & hints.AUTHOR or is_untouchable(child):
            continue
        if child.hints & hints.AUTHOR and child.prose < _MAX_DETAIL and not child.has_title:
            child.keep([line for line in child.lines() if line.size > 2][:1])
        else:
            _shorten_authors(child)
    box.keep([child for child in box.children if child.size])
