"""Narrows an outline to the box with its body, and adds what belongs with that from beside it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import HEADINGS, LABEL_SIZE, WHOLES, Box
from sparkcrawl.web.extract.main_text.inline import END, TARGET

_MAX_LINKS_BESIDE = 200  # characters
_MAX_OFFER = 80
_MAX_LEAD = 20  # lines
_MAX_OFFERS = 4
_OFFER = re.compile(
    r"[$€£¥₹] ?\d|\d ?(?:[€£]|USD|EUR|kr|zł)|(?i:(?:in|out of) stock|sold out|unavailable)"
)
_LINK_HOME = re.compile(rf"{TARGET}(?:(?:https?:)?//[^/]*)?[./]*(?:index\.\w+)?{END}")
_DIGITS = re.compile(r"\d+")
_OF_POSTS = hints.POST | hints.COMMENTS | hints.CONTENT | hints.AUTHOR


def narrowed(root: Box, *, is_discussion: bool) -> Box:
    """Returns the body, after the page's title, price and warnings, and before its footnotes."""
    path = _path_to_body(root, is_discussion)
    if len(path) == 1:
        return root
    before: list[Box] = []
    after: list[Box] = []
    for parent, child in pairwise(path):
        place = parent.children.index(child)
        before += parent.children[:place]
        after[:0] = parent.children[place + 1 :]
    body, title = path[-1], title_of(root)
    lead = [title, *_lead(title, before)] if title and not body.has_title else []
    offers = (box for box in Box.around(before + after).find(hints.OFFER) if not box.has_title)
    prices = [line for box in offers if box.size < _MAX_OFFER for line in box.lines()]
    lead += prices[:_MAX_OFFERS]
    lead += Box.around(before).find(hints.NOTE) if root.hints & hints.MAIN else ()
    return Box.around([*dict.fromkeys(lead), body, *Box.around(after).find(hints.FOOTNOTE)])


def _path_to_body(root: Box, is_discussion: bool) -> list[Box]:
    """Leads to the innermost box with nearly all the weight, or half if it is an article."""
    path = [root]
    if not root.all_hints & hints.PERMALINK and not is_discussion:
        bodies = list(root.find(hints.CONTENT))
        if len(bodies) == 1 and bodies[0].weight > 0.5 * root.weight:
            path = _path_to(bodies[0], root, hints.CONTENT)
    box = path[-1]
    total = box.weight
    while box.children and (inner := _manual_in(box) or _heaviest_in(box, total)):
        others = [child for child in box.children if child is not inner]
        if inner.marked or inner.tag in WHOLES or any(other.is_body_text for other in others):
            break
        if _has_replies(inner, others, is_discussion):
            break
        path.append(box := inner)
    return path


def _path_to(goal: Box, box: Box, hint: int) -> list[Box]:
    """Returns the boxes from this one down to one with a hint, or none if that is elsewhere."""
    if box is goal:
        return [box]
    inner = (_path_to(goal, child, hint) for child in box.children if child.all_hints & hint)
    return next(([box, *path] for path in inner if path), [])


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


def _has_replies(post: Box, others: list[Box], is_discussion: bool) -> bool:
    """Returns whether a box is a thread's long post, beside which the short ones must stay."""
    others = [other for other in others if other.linked < 0.5 * other.size]
    if is_discussion or post.hints & hints.POST:
        return any(it.all_hints & _OF_POSTS or _kind(it) == _kind(post) for it in others)
    if any(it.all_hints & hints.ANSWER for it in others):
        return True
    return sum(_shape(it) == _shape(post) for it in others) > 1


def _kind(box: Box) -> str:
    return _DIGITS.sub("", f"{box.tag} {box.attributes}")


def _shape(box: Box) -> tuple[object, ...]:
    """Returns what the posts of a thread share: their markup, and often a line for the author."""
    if box.tag == "article" and not box.has_title:
        return (_kind(box),)
    first = box.children[0] if box.children else box
    is_signed = len(box.children) > 1 and first.size < LABEL_SIZE
    return (_kind(box), _kind(first), box.all_hints) if is_signed else (box,)


def title_of(root: Box) -> Box | None:
    """Returns the page's own `<h1>`. The site's comes first, as a link or above the article."""
    first, *others = list(root.find(hints.TITLE)) or [root]
    if not others:
        return None if first is root else first
    is_link = first.linked == first.size and (
        _LINK_HOME.search(first.lines()[0].marked) or any(it.linked < it.size for it in others)
    )
    around, around_next = (
        {box.tag for box in _path_to(title, root, hints.TITLE)} for title in (first, others[0])
    )
    is_above = len(others) == 1 and "header" in around and "article" in around_next - around
    return min(others, key=lambda box: box.linked == box.size) if is_link or is_above else first


def _lead(title: Box, before: Sequence[Box]) -> list[Box]:
    """Returns those lines between a title and its body that are a price, or a short section."""
    lines, last = Box.around(list(before)).lines(), title.lines()[-1]
    following = lines[lines.index(last) :][:_MAX_LEAD] if last in lines else []
    kept = []
    for previous, line in pairwise(following):
        if line.linked > 0.5 * line.size:
            continue
        if previous is not last and previous.tag in HEADINGS and line.tag == "p":
            kept += [previous, line]
        elif line.size < _MAX_OFFER and _OFFER.search(line.text):
            kept.append(line)
    return kept
