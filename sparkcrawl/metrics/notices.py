"""The messages on hosts that have shut us out or cannot be crawled, and what to do about them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from sparkcrawl.clock import iso
from sparkcrawl.results import HostNotice, ShutoutNotice
from sparkcrawl.store.state import Notice, Shutout

_RENEW: Final = "if a login has expired, log in again and renew fetch.cookie_file"
_ASK: Final = "ask the site's owner to let your crawler in"
_WAIT: Final = "wait until the site is back, or for a week, after which it is believed"
# For each reason of a shutout: what the host does, and what the user can do.
_SHUTOUT_WORDS: Final = {
    "http_401": ("answers 401 Unauthorized", _RENEW),
    "redirect": ("redirects its pages to {location}", _RENEW),
    "http_403": ("answers 403 Forbidden", f"{_RENEW}, or else {_ASK}"),
    "login_form": ("serves a login form in the place of its pages", _RENEW),
    "same_page": ("serves one and the same page in the place of its pages", _WAIT),
    "http_400": ("answers 400 Bad Request for its pages", _WAIT),
    "http_404": ("answers 404 Not Found for its pages", _WAIT),
    "soft_404": ("says of its pages that they are not found", _WAIT),
    "challenge": ("answers with a challenge page", _ASK),
}
_NOTICE_MESSAGES: Final = {
    "unreachable": (
        "{host} does not answer ({detail}). Its URLs are retried, ever more rarely, and its "
        "documents go after a week of that. What to do: check its name, the proxy and "
        "fetch.ca_bundle; then run `recrawl CRAWL --where \"host = '{host}'\"` and crawl."
    ),
    "private_address": (
        "{host} has a private address, so it was not requested. What to do: if you mean to "
        "crawl it, add it to fetch.allow_private, as in `--set fetch.allow_private={host}`."
    ),
    "robots": (
        "{host} forbids its seed in robots.txt. What to do: ask the site's owner to let your "
        "crawler in, or give a seed that it allows."
    ),
    "trap": (
        "{host} has a trap: its pages like {detail} lead only to more pages with no new text, so "
        "their links are left. What to do: nothing; or, to follow them all the same, add the host "
        "to scope.allow_traps."
    ),
    "needs_rendering": (
        "{host} draws its pages with JavaScript, so its documents are empty. What to do: set "
        "fetch.render = auto; then run `recrawl CRAWL --where \"host = '{host}'\"` and crawl."
    ),
}


def host_notices(listed: Iterable[Notice]) -> list[HostNotice]:
    return [
        {
            "host": each.host,
            "cause": each.cause,
            "detail": each.detail,
            "since": None if each.since is None else iso(each.since),
            "message": _NOTICE_MESSAGES[each.cause].format(host=each.host, detail=each.detail),
        }
        for each in listed
    ]


def notices(shutouts: Iterable[Shutout]) -> list[ShutoutNotice]:
    return [
        {
            "host": each.host,
            "reason": each.reason,
            "location": each.location,
            "since": iso(each.since),
            "held": each.held,
            "message": _shutout_message(each),
        }
        for each in shutouts
    ]


def warning_lines(shown: Sequence[ShutoutNotice], total: int, most: int = 5) -> Iterator[str]:
    """Yields the first few shutouts' messages, and where to find the rest of `total`."""
    return _lines(shown, total, most, "more shut us out: the table `shutouts` lists every host")


def notice_lines(shown: Sequence[HostNotice], total: int, most: int = 5) -> Iterator[str]:
    """Yields the first few notices' messages, and where to find the rest of `total`."""
    return _lines(shown, total, most, "more such notices: the table `notices` lists them all")


def _lines(
    shown: Sequence[HostNotice | ShutoutNotice], total: int, most: int, rest: str
) -> Iterator[str]:
    yield from (each["message"] for each in shown[:most])
    if shown and (more := total - len(shown[:most])):
        yield f"{more:,} {rest}"


def _shutout_message(shutout: Shutout) -> str:
    event, remedy = _SHUTOUT_WORDS[shutout.reason]
    host, held = shutout.host, shutout.held
    kept = f", so {held:,} {'URL is' if held == 1 else 'URLs are'} on hold" if held else ""
    accept = "delete what is on hold" if held else "end this warning"
    has = "may have" if held == 1 and remedy == _WAIT else "has"
    return (
        f"{host} {has} shut us out: it {event.format(location=shutout.location)}{kept}. "
        f"What to do: {remedy}; then run `recrawl CRAWL --where \"host = '{host}'\"` and crawl. "
        f"To accept it and {accept}, run `hosts confirm CRAWL {host}`."
    )
