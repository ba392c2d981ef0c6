"""Decides which pages `auto` renders: those that look like shells, until a host proves otherwise.

It runs on the event loop for every page, so it scans with linear patterns and builds no tree.
"""

import re
from collections import Counter
from collections.abc import Iterator
from html import unescape

THIN_TEXT = 200  # bytes of text, outside menus and footers
TRIALS = 3  # useless renders of pages with one set of scripts
HOST_TRIALS = 12  # useless renders of a host whose scripts differ from page to page
RETRY_EVERY = 100

_NOT_CONTENT = ("script", "style", "noscript", "title", "svg", "nav", "header", "footer", "aside")
_ELEMENTS = "|".join(rf"{name}(?=[\s>])(?:[^<]++|<(?!/{name}))*+" for name in _NOT_CONTENT)
_MARKUP = rf"\s++|<(?:!--(?:[^-]++|-(?!->))*+(?:-->)?|{_ELEMENTS}|[^>]*+>?)"
_TEXT_RUN = re.compile(rf"(?:{_MARKUP})*+([^<]*+)", re.IGNORECASE | re.ASCII)

_SCRIPT = re.compile(r"<(?:script(?![^<>]{0,200}json)|body[^<>]{0,500}onload)", re.IGNORECASE)
_SOURCE = re.compile(r"""<script[^<>]{0,500}?\ssrc\s*=\s*["']?([^"'?\s<>]*)""", re.IGNORECASE)
_HREF = re.compile(r"""<a\s[^<>]{0,500}?href\s*=\s*["']?([^"'#\s<>]+|#[/!][^"'\s<>]*)""", re.I)
_EMPTY_MOUNT = re.compile(
    r"""<(?:div id=["']?(?:root|app|__next|__nuxt|___gatsby)(?=["'\s>])|app-root|main)"""
    r"[^<>]{0,200}>\s*+(?:Loading[^<]{0,30})?</"
)
_META = re.compile(r"<meta\s[^<>]{0,500}", re.IGNORECASE)
_DIRECTIVE = re.compile(
    r"\bno(?:index|follow|ne|ai|imageai|ml)\b|unavailable_after|tdm-|content-(?:usage|signal)"
)
_TROUBLE = re.compile(
    r"loading|error|wrong|fail|unable|unavailable|try again|(?:not|n.t) load", re.I
)


def looks_like_shell(body: bytes) -> bool:
    """Returns whether a page has a script, and little text or an empty place for an application."""
    markup = body.decode("latin-1")
    return bool((is_thin(markup) or _EMPTY_MOUNT.search(markup)) and _SCRIPT.search(markup))


def adds_content(sent: str, rendered: str) -> bool:
    """Returns whether rendering brought a new word, link or directive to robots."""
    return not all(found(rendered) <= found(sent) for found in (_words, _links, _directives))


def shows_text(markup: str) -> bool:
    """Returns whether a page has words outside its menus, other than a loading notice."""
    return any(
        len(run) >= THIN_TEXT or (run and "loading" not in run.lower())
        for run in _text_runs(markup)
    )


def shows_trouble(markup: str) -> bool:
    """Returns whether a page speaks of loading or of an error."""
    return any(map(_TROUBLE.search, _text_runs(markup)))


def is_thin(markup: str) -> bool:
    """Returns whether a page has little text outside its menus."""
    length = 0
    for run in _text_runs(markup):
        length += len(run)
        if length >= THIN_TEXT:
            return False
    return True


class RenderHistory:
    """What rendering has added on one host.

    Pages are told apart by the scripts that they load, so that a host's short plain pages do not
    hide an application beside them.
    """

    def __init__(self) -> None:
        self._useful: set[int] = set()
        self._useless: Counter[int] = Counter()
        self._skipped = 0

    def is_worth_rendering(self, body: bytes) -> bool:
        kind = _kind(body)
        if kind in self._useful:
            return True
        if self._useless[kind] < TRIALS and self._useless.total() < HOST_TRIALS:
            return True
        self._skipped += 1
        return self._skipped % RETRY_EVERY == 0

    def record(self, body: bytes, useful: bool) -> None:
        if useful:
            self._useful.add(_kind(body))
            self._useless = Counter({k: n for k, n in self._useless.items() if n >= TRIALS})
        elif (kind := _kind(body)) not in self._useful:
            self._useless[kind] += 1


def _kind(body: bytes) -> int:
    markup = body.decode("latin-1")
    names = (source.rpartition("/")[2] for source in _SOURCE.findall(markup))
    return hash((_has_own_text(markup), *names))


def _has_own_text(markup: str) -> bool:
    return shows_text(markup) and not _EMPTY_MOUNT.search(markup)


def _text_runs(markup: str) -> Iterator[str]:
    return (found[1].rstrip() for found in _TEXT_RUN.finditer(markup))


def _words(markup: str) -> set[str]:
    return {word for run in _text_runs(markup) for word in unescape(run).split()}


def _links(markup: str) -> set[str]:
    return set(map(unescape, _HREF.findall(markup)))


def _directives(markup: str) -> set[str]:
    return {found for tag in _META.findall(markup) for found in _DIRECTIVE.findall(tag.lower())}
