"""Turns a request's result into its rows of `fetches`, `content` and `fetchlist`."""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Final

from sparkcrawl.web.dates import micros
from sparkcrawl.web.extract.signals import SIGNAL_HEADERS, page_refusals
from sparkcrawl.web.fetcher.job import FetchItem, Row
from sparkcrawl.web.http.result import (
    CUT_BODY,
    PRIVATE_ADDRESS,
    SETS_COOKIE,
    THROTTLING,
    FetchResult,
)
from sparkcrawl.web.robots import POLICY, RESERVATION
from sparkcrawl.web.urls.policy import UrlPolicy

_SITE: Final = "site"  # the name under which the opt-outs of robots.txt and tdmrep.json are stored
_PAGE: Final = "page"  # and that for what the page's own headers and tags refuse
_MAX_SIGNAL_HEADER: Final = 1000

MAX_VALIDATOR_LENGTH = 1024

_GONE = (400, 401, 404, 410)

_HASH_BYTES = 16


def conditions(item: FetchItem) -> dict[str, str]:
    """Returns the headers that let a server say that the page is unchanged."""
    headers = {}
    if etag := _validator(item.etag):
        headers["If-None-Match"] = etag
    if last_modified := _validator(item.last_modified):
        headers["If-Modified-Since"] = last_modified
    return headers


def bare_row(item: FetchItem, outcome: str, reason: str | None, detail: str | None = None) -> Row:
    """Returns the row of `fetches` for a URL for which no request was made."""
    return {
        "url": item.url,
        "host": item.host,
        "domain": item.domain,
        "outcome": outcome,
        "reason": reason,
        "detail": detail,
        "lineage": item.link_context,
    }


def fetches_row(item: FetchItem, result: FetchResult, policy: UrlPolicy) -> Row:
    if result.failure == PRIVATE_ADDRESS:
        return bare_row(item, "denied", PRIVATE_ADDRESS, result.detail)
    outcome = _outcome(item, result)
    row = bare_row(item, outcome, result.failure, result.detail)
    row["http_status"] = result.status
    row["started_at"] = micros(result.started)
    row["latency_ms"] = (result.ended - result.started) * 1000
    if outcome == "fetched":
        row["size"] = len(result.body)
        row["etag"] = _validator(result.headers.get("etag"))
        row["last_modified"] = _validator(result.headers.get("last-modified"))
    elif outcome == "not_modified":
        row["etag"] = _validator(result.headers.get("etag")) or item.etag
        row["last_modified"] = _validator(result.headers.get("last-modified")) or item.last_modified
    elif not result.failure:
        row["reason"] = f"http_{result.status}"
        if result.is_redirect:
            row |= location(item, result.location, policy)
            # This is noted only once, or two URLs that set cookies would keep each other due.
            row["detail"] = SETS_COOKIE if result.set_cookie and not item.redirected else None
    return row


def content_row(item: FetchItem, result: FetchResult, optouts: list[str]) -> Row:
    if result.headers.get(RESERVATION, "").strip() == "0":  # it supersedes tdmrep.json
        optouts = [signal for signal in optouts if not signal.startswith((RESERVATION, POLICY))]
    return {
        "url": item.url,
        "host": item.host,
        "domain": item.domain,
        "http_status": result.status,
        "fetched_at": micros(result.started),
        "headers": list(result.headers.items()),
        "body": result.body,
        "truncated": result.truncated,
        "sitemap": bool(item.sitemap),
        "robots_optouts": optouts,
        "lineage": item.link_context,
    }


def body_hash(body: bytes) -> bytes:
    return sha256(body).digest()[:_HASH_BYTES]


def stored_as(item: FetchItem, content: Row) -> tuple[str, Row]:
    """Returns a response's table and row: a repeat, if the URL's stored body has the same bytes.

    A rendered page is stored whole, since its bulk is the rendering.
    """
    row = content | {"body_hash": content.get("body_hash") or body_hash(content["body"])}
    if row["body_hash"] != item.body_hash or row.get("rendered_html") is not None:
        return "content", row
    return "repeats", row | {"body": None, "body_segment": item.body_segment}


def mark_doubtful(item: FetchItem, row: Row, content: Row, result: FetchResult) -> Row:
    """Amends the row of a fetched page whose body was cut short, or whose rendering failed.

    Such an answer stores no validator. It counts as a failure if the stored copy is better, unless
    its `signals` refuse something that the stored copy allows.
    """
    if result.broken:
        reason, size = CUT_BODY, len(result.body)
    elif reason := content.get("render_reason", ""):
        size = len(content["rendered_html"] or "")
    else:
        return row
    row = row | {"reason": reason, "etag": None, "last_modified": None}
    is_worse = size < (item.least_size or 0) or (result.broken and not size)
    refuses_more = item.least_size and _refused(row["signals"]) - _refused(item.signals)
    if is_worse and not refuses_more:
        return row | {"outcome": "failed", "size": None, "signals": None}
    return row | {"doubtful_size": size}


def _refused(signals: str | None) -> set[str]:
    return set(json.loads(signals or "{}").get(_PAGE, ()))


def fetchlist_row(item: FetchItem, key: str, mode: str, partition: int) -> Row:
    """Returns the row of a followed URL, as generate would have listed it."""
    assert item.link_context
    return item._asdict() | {
        "lineage": item.link_context,
        "partition": partition,
        "key": key,
        "ip": key if mode == "ip" and key != item.host else None,
        "score": item.link_context["score"],
        "depth": item.link_context["depth"],
        "throttled": False,
    }


def _outcome(item: FetchItem, result: FetchResult) -> str:
    if result.failure:
        return "throttled" if result.status in THROTTLING else "failed"
    if result.is_success:
        return "fetched"
    if result.is_redirect:
        return "redir_perm" if result.is_permanent_redirect else "redir_temp"
    if result.status == 304 and conditions(item):
        return "not_modified"
    if result.status in THROTTLING:
        return "throttled"
    return "gone" if result.status in _GONE else "failed"


def location(item: FetchItem, address: str | None, policy: UrlPolicy) -> Row:
    """Returns the columns that say where a redirect leads."""
    target = policy.check(address, item.url) if address else None
    if target is None:
        return {"reason": "bad_location"}
    if item.sitemap:
        target = policy.as_sitemap(target)
    return {
        "location": target.url,
        "location_host": target.host,
        "location_domain": target.domain,
        "location_rejected": target.rejected,
    }


def _validator(value: str | None) -> str | None:
    """Returns an ETag or Last-Modified value only if it can be sent back as it came."""
    if value and len(value) <= MAX_VALIDATOR_LENGTH and value.isascii() and value.isprintable():
        return value
    return None


def stored_signals(
    result: FetchResult, site_optouts: Sequence[str], agent: str, rendered: str | None
) -> str | None:
    """Returns, as CrawlDb stores them, the opt-outs that came with a page, or None.

    They are stored because they can change while the page answers 304, or only in part.
    """
    found: dict[str, object] = {**_signals_by_name(result.headers, site_optouts)}
    if refusals := page_refusals(result.headers, result.body, agent, result.started, rendered):
        found[_PAGE] = refusals
    return json.dumps(found) if found else None


def signals_differ(
    stored: str | None, headers: Mapping[str, str], site_optouts: Sequence[str]
) -> bool:
    """Returns whether a page's opt-outs differ from those stored.

    A header that a 304 leaves out has not changed (RFC 9111 3.2).
    """
    before = json.loads(stored) if stored else {}
    now = {_SITE: None} | _signals_by_name(headers, site_optouts)
    return any(before.get(name) != value for name, value in now.items())


def _signals_by_name(headers: Mapping[str, str], site_optouts: Sequence[str]) -> dict[str, str]:
    found = {name: headers[name][:_MAX_SIGNAL_HEADER] for name in SIGNAL_HEADERS if name in headers}
    return found | {_SITE: ",".join(sorted(site_optouts))} if site_optouts else found
