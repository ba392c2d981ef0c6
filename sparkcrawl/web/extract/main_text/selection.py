"""Chooses the main text among a page's boxes.

Names and roles only suggest what a box is: a wrapper called "sidebar-layout" may contain the whole
article. So a box is removed only while it has less than some share of the page's weight.
"""

import re
from collections.abc import Callable, Sequence

from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import HEADINGS, Box
from sparkcrawl.web.extract.main_text.clutter import remove_phrases, remove_teasers
from sparkcrawl.web.extract.main_text.inline import END, TARGET
from sparkcrawl.web.extract.main_text.notes import quote_notes
from sparkcrawl.web.extract.main_text.outline import Outliner
from sparkcrawl.web.extract.main_text.tables import is_data
from sparkcrawl.web.extract.main_text.widgets import gather_footnotes
from sparkcrawl.web.extract.signs import Sign, Signs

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
_MAX_LEAD = 20  # lines
_MAX_OFFER = 80
_NO_LETTER = re.compile(r"[\W\d_]+")
_OFFER = re.compile(r"[$€£¥₹] ?\d|\d ?(?:[€£]|USD|EUR|kr|zł)|(?i:(?:in|out of) stock|sold out)")
_LINK_HOME = re.compile(f"{TARGET}(?:(?:https?:)?//[^/]*)?[./]*(?:index\\.\\w+)?{END}")
_WHOLES = frozenset({"ul", "ol", "dl", "table", "blockquote"})
_BODY_TEXT = _WHOLES | HEADINGS - {"h1"} | {"p", "br"}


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
    _remove_if_minor(
        root,
        hints.DETAIL,
        lambda box: box.prose < _MAX_DETAIL and not (is_discussion and box.hints & hints.AUTHOR),
    )
    is_manual = root.all_hints & hints.PERMALINK
    if not is_manual:
        remove_teasers(root)
    root = _with_title_and_notes(_narrowest(root, is_discussion), root)
    if root.linked < _LISTING_LINKS * root.size and not is_manual:
        remove_link_lists(root)
    remove_phrases(root, is_discussion=is_discussion)
    if not root.all_hints & (hints.PERMALINK | hints.CODE_BLOCK):  # manuals do repeat themselves
        remove_repeats(root)
    quote_notes(root)
    return root


def _region(body: LexborNode, signs: Signs) -> Box:
    """Returns the outline of the page's `<main>` if that is credible, else of its body."""
    region, main = None, body.css_first("main, [role=main]") if Sign.MAIN in signs else None
    if Sign.RAISED_LINK in signs:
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
        remove(page, hints.CONSENT, lambda box: True)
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
    remove(root, hints.CONSENT, lambda box: not _has_title(box) and box.size < root.size)
    total = root.weight
    remove(root, hints.CHROME, lambda box: box.weight < (0.1 if _has_title(box) else 0.9) * total)
    if not root.hints & hints.MAIN:
        _remove_site_header(root)
    # Some pages arrive hidden, for a script to show.
    hidden = Box.around(list(root.find(hints.HIDDEN)))
    shows_enough = (
        _has_title(root) and not _has_title(hidden) and root.prose - hidden.prose > _MIN_PROSE
    )
    if shows_enough or hidden.weight < 0.5 * root.weight:
        remove(root, hints.HIDDEN, lambda box: not box.all_hints & hints.PANEL)


def _remove_site_header(root: Box) -> None:
    limit, title = 0.3 * root.weight, _title(root)

    def is_site_header(box: Box) -> bool:
        if _has_title(box):  # the site's name, if the page has a better title
            return not any(it is title for it in box.find(hints.TITLE)) and box.weight < limit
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


def _shorten_authors(box: Box) -> None:
    """Leaves only the name of each post's author, which tells who says what."""
    for child in box.children:
        if (
            child.hints & hints.AUTHOR
            and child.children
            and child.prose < _MAX_DETAIL
            and not _has_title(child)
        ):
            child.keep([line for line in child.lines() if line.size > 2][:1])
        elif child.children and child.all_hints & hints.AUTHOR and not _is_untouchable(child):
            _shorten_authors(child)
    box.keep([child for child in box.children if child.size])


def _narrowest(root: Box, is_discussion: bool) -> Box:
    """Returns the innermost box with nearly all the weight, or half if it is an article."""
    box = root
    if not root.all_hints & hints.PERMALINK and not is_discussion:
        bodies = list(root.find(hints.CONTENT))
        if len(bodies) == 1 and bodies[0].weight > 0.5 * root.weight:
            box = bodies[0]
    total = box.weight
    while box.children and (inner := _manual_in(box) or _heaviest_in(box, total)):
        if inner.marked or inner.tag in _WHOLES:
            break
        others = [child for child in box.children if child is not inner]
        if any(map(_is_body_text, others)):
            break
        if (is_discussion or inner.hints & hints.POST) and any(
            _are_alike(inner, it) for it in others
        ):
            break
        box = inner
    return box


def _are_alike(box: Box, other: Box) -> bool:
    """Returns whether two boxes are of one kind, as the posts of a thread are."""
    names, others = (set((it.attributes.get("class") or "").split()) for it in (box, other))
    is_post = other.all_hints & (hints.POST | hints.COMMENTS | hints.CONTENT | hints.AUTHOR)
    return other.linked < 0.5 * other.size and bool(
        is_post or (box.tag == other.tag and names & others)
    )


def _title(root: Box) -> Box | None:
    """Returns the page's own `<h1>`. The site's comes first, and is a link."""
    titles = list(root.find(hints.TITLE))
    if len(titles) < 2:
        return next(iter(titles), None)
    first, *others = titles
    is_sites = first.linked == first.size and (
        _LINK_HOME.search(first.lines()[0].marked) or any(it.linked < it.size for it in others)
    )
    is_above = (
        len(others) == 1
        and _is_in(root, "article", others[0])
        and _is_in(root, "header", first)
        and not _is_in(root, "article", first)
    )
    if is_sites or is_above:
        return min(others, key=lambda box: box.linked == box.size)
    return first


def _is_in(box: Box, tag: str, title: Box) -> bool:
    """Returns whether a title is within an element of this tag."""
    if box.tag == tag:
        return title in box.find(hints.TITLE)
    return any(_is_in(child, tag, title) for child in box.children if _has_title(child))


def _with_title_and_notes(body: Box, root: Box) -> Box:
    """Adds to a narrowed body what belongs with it: the title, what follows that, and footnotes."""
    if body is root:
        return body
    before, after = _around(root, body)
    title = _title(root)
    lead: list[Box] = []
    if title and not _has_title(body):
        lead = [title]
        lines = Box.around(before).lines()
        last = title.lines()[-1]
        if last in lines:
            lead += _lead(lines[lines.index(last) + 1 :])
    beside = Box.around(before + after)
    if beside.all_hints & hints.OFFER:
        offers = [
            it for box in beside.find(hints.OFFER) if box.size < _MAX_OFFER for it in box.lines()
        ]
        lead += [line for line in offers[:4] if line not in lead and line is not title]
    return Box.around([*lead, body, *Box.around(after).find(hints.FOOTNOTE)])


def _around(root: Box, body: Box) -> tuple[list[Box], list[Box]]:
    """Returns the boxes before and after one that lies below the root."""
    if root is body:
        return [], []
    for place, child in enumerate(root.children):
        if child.size >= body.size and (
            child is body or any(inner := _around(child, body)) or _wraps(child, body)
        ):
            before, after = ([], []) if child is body else inner
            return [*root.children[:place], *before], [*after, *root.children[place + 1 :]]
    return [], []


def _wraps(box: Box, body: Box) -> bool:
    while box is not body and len(box.children) == 1:
        box = box.children[0]
    return box is body


def _lead(lines: Sequence[Box]) -> list[Box]:
    """Returns those lines between a title and its body that are a price, or a short section."""
    kept = []
    for place, line in enumerate(lines[:_MAX_LEAD]):
        follows_heading = place and lines[place - 1].tag in HEADINGS and line.tag == "p"
        if line.linked > 0.5 * line.size:
            continue
        if follows_heading:
            kept += [lines[place - 1], line]
        elif line.size < _MAX_OFFER and _OFFER.search(line.text):
            kept.append(line)
    return list(dict.fromkeys(kept))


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
    return (
        (box.tag in _BODY_TEXT or bool(box.hints & hints.NOTE))
        and box.linked < 0.5 * box.size
        and box.size > 1
    )


def _has_title(box: Box) -> bool:
    return bool(box.all_hints & hints.TITLE)


def remove(box: Box, hint: int, is_unwanted: Callable[[Box], bool]) -> None:
    """Removes the unwanted boxes with a hint, except from tables of data and manuals' sections."""
    if not box.all_hints & hint or box.marked or _is_untouchable(box):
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
    if box.all_hints & (hints.MAIN | hints.PERMALINK):
        return True
    if hint == hints.DETAIL and box.all_hints & hints.OFFER:
        return True
    if (
        hint == hints.EXTRA == box.hints
        and box.tag == "form"
        and box.all_hints & hints.OFFER
        and box.size < 300
    ):
        return True
    if hint & (hints.ASIDE | hints.EXTRA | hints.DETAIL):
        return bool(box.all_hints & hints.CODE_BLOCK or box.hints & (hints.NOTE | hints.FOOTNOTE))
    return bool(box.hints & hints.FOOTNOTE)


def _is_within_text(parent: Box, place: int, hint: int) -> bool:
    """Returns whether a box with a hint is an aside among paragraphs, or one of the sections."""
    box, before = parent.children[place], parent.children[place - 1] if place else None
    if hint == hints.ASIDE:
        is_text = box.linked < 0.3 * box.size and not box.hints & (hints.EXTRA | hints.CHROME)
        goes_on = place + 1 < len(parent.children) and _is_body_text(parent.children[place + 1])
        is_article = parent.tag in ("article", "section") or parent.hints & (
            hints.CONTENT | hints.MAIN
        )
        return (
            is_text and before is not None and _is_body_text(before) and bool(goes_on or is_article)
        )
    beside = parent.children[max(place - 3, 0) : place + 4]
    return (
        hint != hints.HIDDEN
        and _is_section(box)
        and any(_is_section(it) and not it.hints for it in beside)
    )


def _is_section(box: Box) -> bool:
    """Returns whether a box has its `id` from its heading, and so names its subject."""
    name, first = box.attributes.get("id"), box.children[0] if box.children else None
    if not name or first is None or first.tag not in HEADINGS:
        return False
    letters = _NO_LETTER.sub("", first.text.lower())
    return bool(letters) and _NO_LETTER.sub("", name.lower()).removeprefix("sec") in (
        letters,
        letters.removeprefix("sec"),
    )


def _is_untouchable(box: Box) -> bool:
    if box.tag == "section":
        return any(child.hints & hints.PERMALINK for child in box.children)
    return box.tag == "table" and is_data(box)


def remove_link_lists(box: Box) -> None:
    """Removes the groups of links that no name gave away, with a heading that they leave bare."""
    if not box.linked or box.marked or box.tag in _KEPT_WHOLE or _is_untouchable(box):
        return
    kept: list[Box] = []
    for child, following in zip(box.children, [*box.children[1:], None], strict=True):
        previous = kept[-1] if kept else None
        if child.linked and _is_between_paragraphs(child, previous, following):
            kept.append(child)
        elif not _is_link_list(child, previous):
            remove_link_lists(child)
            kept.append(child)
        elif kept and kept[-1].tag in HEADINGS - {"h1"} and child is box.children[-1]:
            kept.pop()
    box.keep([child for child in kept if child.size])


def _is_between_paragraphs(box: Box, previous: Box | None, following: Box | None) -> bool:
    """Returns whether a list or paragraph stands within running text, and so is the author's."""
    inner = box.children[0] if len(box.children) == 1 else box
    is_text = inner.tag in _LISTS or box.tag == "p"
    return is_text and all(it and _is_body_text(it) for it in (previous, following))


def _is_link_list(box: Box, previous: Box | None) -> bool:
    if box.linked <= _LINK_LIST * box.size or box.prose >= _MAX_LINK_LIST_PROSE:
        return False
    if (
        box.all_hints
        & (hints.CODE_BLOCK | hints.TITLE | hints.FOOTNOTE | hints.NOTE | hints.AUTHOR)
        or box.hints & hints.PANEL
        or box.tag in HEADINGS
        or box.tag == "table"
    ):
        return False
    is_announced = previous is not None and previous.tag == "p" and previous.text.endswith(":")
    return not is_announced and (box.tag == "div" or not box.marked)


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
            owners = {first_parent.setdefault(line.text, box) for line in box.lines()}
            return box not in owners
        return bool(box.text) and first_parent.setdefault(box.text, parent) is not parent

    def visit(parent: Box) -> None:
        kept: list[Box] = []
        heading = None  # a repeated one, which the next box decides on
        for child in parent.children:
            is_tab = child.attributes.get("role") == "tabpanel"
            if child.children and child.tag != "table" and child.tag not in _LISTS and not is_tab:
                visit(child)
            is_new = child.size and not is_repeat(child, parent)
            if is_new:
                kept += [heading, child] if heading else [child]
            is_heading = child.tag in HEADINGS and child.text not in titles
            heading = child if is_heading and not is_new else None
        parent.keep(kept)

    if root.children:
        visit(root)
