"""Removes the clutter that no name gives away: stock phrases, teasers, links and repeats."""

import re
from collections.abc import Sequence
from functools import lru_cache

import pcre2

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import HEADINGS, WHOLES, Box
from sparkcrawl.web.extract.main_text.tables import is_data, is_untouchable

_MAX_PHRASE = 160  # characters
_LINES_AT_EDGE = 5
_MIN_ARTICLE = 800  # characters of prose
_LINK_LIST = 0.5  # the share of a box's text that is in links
_MAX_LINK_LIST_PROSE = 100
_NO_LINK_LIST = hints.CODE_BLOCK | hints.TITLE | hints.FOOTNOTE | hints.NOTE | hints.AUTHOR
_MIN_REPEAT = 20  # characters; prices and labels are rightly repeated
_MAX_HEADING = 70
_MIN_TEASER = 20
_LISTS = frozenset({"ul", "ol", "dl"})
_TITLES_AND_TABLES = HEADINGS | {"table"}

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_DATE = (
    rf"(([a-z]{{3,9}},? )?({_MONTH} {_DAY},?|{_DAY} {_MONTH},?) \d{{4}}"
    r"|\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{2,4}|\w+ (minute|hour|day|week|month|year)s? ago)"
    r"([ ,|·•–-]*(at )?\d\d?[:.]\d\d[:\d]*( ?[ap]\.?m\.?)?( [a-z+\d]{1,6})?)?"
)
_READING = r"\d+[ -]min(ute)?s?\.? read|reading time:? \d+ \w+"
_MORE = "(related|recommended|suggested|similar|popular|trending|latest|recent|more|other|top)"
_PAGES = "(stor(y|ies)|articles?|posts?|news|reads|content|coverage|videos?|products|items|recipes)"


def _whole_line(*phrases: str) -> pcre2.Pattern:
    signs = r"[^\w\n]{0,4}"
    return pcre2.compile(rf"(?imn)^{signs}({'|'.join(phrases)}){signs}$")


# Lines that speak of the page or the site, and not of the subject.
_STOCK_PHRASE = _whole_line(
    "((this )?(page|article|post) (was )?)?(last |first |originally )?"
    rf"(updated|modified|edited|published|posted|reviewed)( by [^:\n]{{1,40}}?)?( on| at)?:? "
    rf"{_DATE}( ?[|·•(].*| by .{{1,40}})?",
    r"last (updated?|modified|edited|changed?)(:| on| by)? (?=.*\d{4}).{4,50}",
    _READING,
    "advertisement( ?[(–-].{0,30})?|sponsored( content| links?)?|anzeige|publicité",
    "(story|article) continues (below|after).{0,25}|(scroll to )?continue reading.{0,12}",
    r"share (this( \w+)?|(on|via) \w+)|click to (expand|enlarge|share.{0,40})",
    "like (this:|loading)",
    r"(show|hide|toggle) caption|loading( \w+)?(\.\.\.|…)|skip to (main )?content|back to top",
    r"(no|\d+) (comments?|replies)( yet)?|comments are (closed|disabled|off).{0,25}",
    "(leave|post|add|write) a (comment|reply)( cancel reply)?|(view|show|load) (all )?comments",
    "(you must be logged in|(please )?(log|sign) ?in) to (post a |leave a )?(comment|reply).*",
    "please enable javascript.*|your browser does not support the.*",
    "your email address will not be published.*|this site uses akismet.*",
    r"(was|is) this (page |article )?(helpful|useful)|edit this page( on \w+)?|edit on git\w+",
    "read (more|also):|read next|also (read|check|see):",
    "(copyright|©).*all rights reserved.*",
)
# The same, if the line has a link.
_POINTER = _whole_line(
    rf"({_MORE} {_PAGES}|related|recommended|more|read( more| also| next)?|watch|don.t miss"
    r"|must[ -]read|up next|(also (read|see|on)|more (on|from))[^:\n]{0,30}"
    "|(previous|next) (post|article|story)|tags?|tagged|categor(y|ies)"
    "|lesen sie auch|mehr zum thema|(à )?lire aussi|lee también|leggi anche|leia também)"
    "( ?[:|»>]| [–—-]).+",
    "(read|learn|see|view|show) more|view details|(filed under|posted in|tagged with):? .+",
    "(click here to )?(sign up|subscribe) (here )?(for|to) .*newsletter.*",
    r"follow .{1,40} on (twitter|facebook|instagram|x\b|linkedin).*",
)
_NAME = r"(?-i:[A-Z])\S*+"
_BYLINE = _whole_line(
    rf"(((written |posted )?by {_NAME}( (and|{_NAME})){{0,6}}|(on )?{_DATE}|{_READING}"
    r"|\d+ comments?)[ ,|·•/–—-]*+){1,4}"
)
_ABOUT_AUTHOR = re.compile("(about|meet) the (authors?|writer):?", re.IGNORECASE)
_ABOUT_MEMBER = _whole_line(
    "(posts|messages|joined|join date|registered|reputation): .{1,30}",
    "offline|reply with quote|last edited by .*",
)
_TEASERS_HEADING = _whole_line(
    rf"{_MORE}( \w+)? {_PAGES}( .{{1,30}})?|related|recommended( for you)?|read (more|next)",
    "more (from|on|in|like|to) .{1,40}|most (read|popular)|keep reading|up next",
    ".{0,30}(you (may|might|will)|you.ll) (also )?(like|enjoy|love|be interested).{0,12}",
    ".{0,40}also (viewed|bought|liked?)|recently viewed.{0,12}|frequently bought together",
)


def remove_phrases(root: Box, *, is_discussion: bool) -> None:
    """Removes lines such as "Advertisement", "Related: …" and "Last updated on …"."""
    is_manual = root.all_hints & hints.PERMALINK  # it has them only after its last section
    lines = _last_lines(root) if is_manual else root.lines()
    short = [it for it in lines if 5 < it.size < _MAX_PHRASE and it.tag not in ("pre", "h1")]
    unwanted = _matching(_STOCK_PHRASE, short)
    unwanted |= _matching(_POINTER, [line for line in short if line.linked and line.prose < 40])
    if not is_manual:  # a logo
        unwanted.update(line for line in lines[:1] if line.linked and not line.text)
    if is_discussion:
        unwanted |= _matching(_ABOUT_MEMBER, short)
    elif root.prose > _MIN_ARTICLE and not is_manual:
        unwanted |= _matching(_BYLINE, [it for it in lines[:_LINES_AT_EDGE] if _may_be_byline(it)])
        unwanted.update(_about_the_author(lines[-_LINES_AT_EDGE:]))
    if unwanted and sum(line.size for line in unwanted) < 0.5 * root.size:
        _remove(root, unwanted)


def _about_the_author(lines: list[Box]) -> list[Box]:
    """Returns the lines from a heading such as "About the author" on."""
    starts = (place for place, line in enumerate(lines) if _ABOUT_AUTHOR.fullmatch(line.text[:40]))
    return lines[next(starts, len(lines)) :]


def _last_lines(box: Box) -> list[Box]:
    while box.children and box.children[-1].size > _LINES_AT_EDGE * _MAX_PHRASE:
        box = box.children[-1]
    return [
        line
        for child in box.children[-_LINES_AT_EDGE:]
        if child.size < _MAX_PHRASE
        for line in child.lines()
    ]


def _matching(pattern: pcre2.Pattern, lines: list[Box]) -> set[Box]:
    found = {it[0] for it in pattern.finditer("\n".join([line.text for line in lines]))}
    return {line for line in lines if line.text in found} if found else set()


def _may_be_byline(line: Box) -> bool:
    return line.tag in ("p", "div", "br") and line.size < 100


def _remove(box: Box, unwanted: set[Box]) -> None:
    if box.tag == "table" and is_data(box):
        return
    for child in box.children:
        if child.children:
            _remove(child, unwanted)
    box.keep([child for child in box.children if child.size and child not in unwanted])


def remove_teasers(root: Box) -> None:
    """Removes the teasers of other pages, which a heading announces or which end an article."""
    _remove_teasers(root, 0.25 * root.weight, is_at_end=root.prose > _MIN_ARTICLE)


def _remove_teasers(box: Box, limit: float, *, is_at_end: bool) -> None:
    children = list(box.children)
    if is_at_end:
        cards = _cards_at_end(children)
        if len(cards) > 1 and _follow_an_article(cards, children, limit):
            del children[-len(cards) :]
            if children and _heading_of(children[-1]):
                children.pop()
    kept: list[Box] = []
    place = 0
    while place < len(children):
        child = children[place]
        is_followed = place + 1 < len(children) and children[place + 1].linked
        if is_followed and (heading := _heading_of(child)) and _announces_teasers(heading.text):
            section = _section(children, place, heading)
            if not _are_teasers(Box.around(section[1:]), limit):
                kept += section
            place += len(section)
            continue
        place += 1
        if child.children and child.linked > _MIN_TEASER and child.tag not in WHOLES:
            _remove_teasers(child, limit, is_at_end=is_at_end and place >= len(children) - 1)
        if child.size:
            kept.append(child)
    box.keep(kept)


@lru_cache(maxsize=1024)
def _announces_teasers(heading: str) -> bool:
    return bool(_TEASERS_HEADING.fullmatch(heading))


def _heading_of(box: Box) -> Box | None:
    """Returns the box's line if that is all it has, and is short enough for a heading."""
    if box.size > _MAX_HEADING:
        return None
    while len(box.children) == 1:
        box = box.children[0]
    return box if box.text and box.tag not in ("h1", "pre") and not box.linked else None


def _section(boxes: Sequence[Box], start: int, heading: Box) -> list[Box]:
    """Returns a heading's box and those after it, up to running text or an equal heading."""
    section = [boxes[start]]
    for place in range(start + 1, len(boxes)):
        box = boxes[place]
        is_next = box.tag in HEADINGS and box.tag <= heading.tag and not box.linked
        if is_next or not box.linked or (box.text and box.linked < 0.5 * box.size):
            break
        section.append(box)
    return section


def _are_teasers(box: Box, limit: float) -> bool:
    if box.weight > limit or box.all_hints & (hints.TITLE | hints.CODE_BLOCK):
        return False
    links = sum(line.linked > 0.8 * line.size > 8 for line in box.lines())
    return links > 0 and box.prose < 300 * links


def _follow_an_article(cards: list[Box], boxes: Sequence[Box], limit: float) -> bool:
    """Returns False for the last items of a listing, and the last posts of a thread."""
    earlier = boxes[: -len(cards)]
    is_thread = any(
        it.hints & cards[0].hints & hints.POST for it in earlier[-1:] if not it.has_title
    )
    is_listing = bool(_cards_at_end(earlier[:2]))
    return Box.around(cards).weight < 0.5 * limit and not is_thread and not is_listing


def _cards_at_end(boxes: Sequence[Box]) -> list[Box]:
    cards = []
    for box in reversed(boxes):
        if not (box.children and box.linked and box.prose < 400 and box.size < 700):
            break
        if not any(it.tag in HEADINGS and it.linked > 0.8 * it.size for it in box.lines()):
            break
        cards.append(box)
    return cards


def remove_link_lists(box: Box) -> None:
    """Removes the groups of links that no name gave away, with a heading that they leave bare."""
    if box.marked or box.tag in HEADINGS or box.tag in _LISTS or is_untouchable(box):
        return
    children = box.children
    kept: list[Box] = []
    for place, child in enumerate(children, 1):
        if not child.linked:
            kept.append(child)
            continue
        previous = kept[-1] if kept else None
        following = children[place] if place < len(children) else None
        if _is_between_paragraphs(child, previous, following):
            kept.append(child)
        elif not _is_link_list(child, previous):
            remove_link_lists(child)
            kept += [child] if child.size else []
        elif previous and previous.tag in HEADINGS and previous.tag != "h1" and not following:
            kept.pop()
    box.keep(kept)


def _is_between_paragraphs(box: Box, previous: Box | None, following: Box | None) -> bool:
    """Returns whether a list or paragraph stands within running text, and so is the author's."""
    inner = box.children[0] if len(box.children) == 1 else box
    is_text = inner.tag in _LISTS or box.tag == "p"
    return is_text and all(it and it.is_body_text for it in (previous, following))


def _is_link_list(box: Box, previous: Box | None) -> bool:
    if box.linked <= _LINK_LIST * box.size or box.prose >= _MAX_LINK_LIST_PROSE:
        return False
    if box.all_hints & _NO_LINK_LIST or box.hints & hints.PANEL or box.tag in _TITLES_AND_TABLES:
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
        if box.tag == "br":
            return False
        if box.tag in _LISTS:
            owners = {first_parent.setdefault(line.text, box) for line in box.lines()}
            return box not in owners
        return bool(box.text) and first_parent.setdefault(box.text, parent) is not parent

    def visit(parent: Box) -> None:
        kept: list[Box] = []
        heading = None  # a repeated one, which the next box decides on
        for child in parent.children:
            if child.size <= _MIN_REPEAT:
                kept += [heading, child] if heading else [child]
                heading = None
                continue
            if (
                child.children
                and child.tag != "table"
                and child.tag not in _LISTS
                and not _stands_alone(child)
            ):
                visit(child)
            is_new = child.size and not is_repeat(child, parent)
            if is_new:
                kept += [heading, child] if heading else [child]
            is_heading = child.tag in HEADINGS and child.text not in titles
            heading = child if is_heading and not is_new else None
        parent.keep(kept)

    if root.children:
        visit(root)


def _stands_alone(box: Box) -> bool:
    """Returns whether a box is a tab or a warning, which is read without the others."""
    return bool(box.hints & hints.NOTE) or box.attributes.get("role") == "tabpanel"
