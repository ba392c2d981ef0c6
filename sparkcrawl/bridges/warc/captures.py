"""Turns the records of WARC files into rows of `captures`, on an executor.

A capture is one recorded response. It gets the outcome that the same response would have in a
fetch. `stages/imports.py` then chooses among the captures of each URL.
"""

import hashlib
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Final

import pyarrow as pa

from sparkcrawl.bridges.warc.files import Archive, warcs_of
from sparkcrawl.bridges.warc.records import Record, plain_digest, read_records
from sparkcrawl.config import MAX_SITEMAP_BYTES
from sparkcrawl.store import schema
from sparkcrawl.web.dates import micros, parse_date
from sparkcrawl.web.fetcher import outcomes
from sparkcrawl.web.fetcher.context import TableBatch
from sparkcrawl.web.fetcher.job import FetchItem, Row
from sparkcrawl.web.fetcher.replay import in_batches, unlisted
from sparkcrawl.web.fetcher.robots_cache import MAX_FILE_BYTES, rules_body, tdmrep_body
from sparkcrawl.web.http.challenges import MAX_CHALLENGE_BYTES, challenge_vendor
from sparkcrawl.web.http.cookies import CookieJar
from sparkcrawl.web.http.decoding import decode
from sparkcrawl.web.http.recorded import Recorded, read_recorded
from sparkcrawl.web.http.result import (
    CHALLENGE,
    CUT_BODY,
    EncodingError,
    FetchResult,
    RequestError,
)
from sparkcrawl.web.http.wire import MAX_HEAD_BYTES, ResponseHead
from sparkcrawl.web.robots import TDMREP_PATH
from sparkcrawl.web.urls.normalize import UrlParts, parse
from sparkcrawl.web.urls.policy import UrlPolicy

_SITE_FILES: Final = {"/robots.txt": "robots", TDMREP_PATH: "tdmrep"}
_ROBOTS_ELSEWHERE: Final = "robots elsewhere"  # such as a robots.txt may redirect to

# Browsertrix says what the browser asked for. It records a URL once, so a page that a script has
# loaded ahead has no record as a document.
_PAGE_RESOURCES: Final = ("document", "other")
_LOADED_AHEAD: Final = ("prefetch", "fetch", "xhr")
_WHOLE_PAGE: Final = re.compile(
    rb"(?is)[^<{\[]{0,64}+(?:<!--.{0,999}?-->\s*+)?<(?:!doctype h|html)"
)

# Common Crawl, Browsertrix and our export store a decoded body, and rename its old headers.
_RENAMED: Final = re.compile(r"x-(?:crawler|orig)-(content-(?:encoding|length)|transfer-encoding)")
_CREDENTIAL: Final = re.compile(r"(?:.*-)?(?:cookie2?|authorization|authentication-info)")
_REQUEST_SECRETS: Final = re.compile(rb"(?im)^(cookie|(?:proxy-)?authorization):(.*)")
_NEXT_COOKIE: Final = re.compile(r",\s*+(?=[^;,=\s]++=)")  # some tools join repeated headers
_RANGE: Final = re.compile(r"bytes 0-(\d{1,18})/(\d{1,18}|\*)")
_OF_AN_EMPTY_BODY: Final = ("content-type", "content-length", "content-encoding")
_NO_ANSWER: Final = b"no answer"
_BATCHES_AHEAD: Final = 4  # a row group's worth
_IDS_OF_A_TASK: Final = 2**40


@dataclass(frozen=True)
class ReadJob:
    archives: Sequence[Archive]
    policy: UrlPolicy
    max_body: int
    latest: float  # a capture with a later date would win for ever, and is skipped


def read_captures(
    batches: Iterable[pa.RecordBatch], job: ReadJob, task: int
) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Yields the captures of a task's files. Their ids are unique among all tasks'."""
    rows = (
        row
        for name, chunks in warcs_of(batches, job.archives)
        for row in of_file(name, chunks, job)
    )
    numbered: Iterator[Row] = (
        row | {"id": id} for id, row in enumerate(rows, task * _IDS_OF_A_TASK)
    )
    sized = (("captures", row, len(row.get("body") or b"")) for row in numbered)
    return _read_ahead(in_batches(sized, {"captures": schema.CAPTURES}))


def _read_ahead(batches: Iterator[TableBatch]) -> Iterator[TableBatch]:
    """Inflates the next batches on a second core, while the caller compresses the last ones."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, batches, None) for _ in range(_BATCHES_AHEAD))
        while batch := coming.popleft().result():
            coming.append(thread.submit(next, batches, None))
            yield batch


def of_file(name: str, chunks: Iterable[bytes], job: ReadJob) -> Iterator[Row]:
    """Yields a row for each response of a file, and for each damaged record."""
    keep = 2 * max(job.max_body, MAX_SITEMAP_BYTES // 2) + MAX_HEAD_BYTES  # with room for chunking
    damaged, before = {"damaged_file": name.encode(errors="replace")}, None
    for record, after in pairwise(chain(read_records(chunks, keep), [None])):
        if record is None:
            yield damaged
        elif _is_capture(record):
            try:
                yield _capture(record, _request_of(record, before, after), job)
            except RequestError:  # its block is not HTTP
                yield damaged
        before = record if record and record.type == "request" else None


def _is_capture(record: Record) -> bool:
    """Heritrix also records `dns:` look-ups, and Browsertrix has resources under `urn:`."""
    is_web = record.uri.lower().startswith(("http:", "https:"))
    return is_web and record.type in ("response", "revisit", "resource")


def _request_of(response: Record, before: Record | None, after: Record | None) -> bytes:
    """Returns the head of a response's request. wget records that first, and Heritrix second."""
    own_id = response.fields.get("warc-record-id", "?")
    is_own = after and after.type == "request" and after.fields.get("warc-concurrent-to") == own_id
    is_others = before and before.fields.get("warc-concurrent-to", own_id) != own_id
    request = after if is_own else None if is_others else before
    return (
        request.block.partition(b"\r\n\r\n")[0] if request and request.uri == response.uri else b""
    )


def _capture(record: Record, request: bytes, job: ReadJob) -> Row:
    parts, target = parse(record.uri), job.policy.check(record.uri)
    if not (parts and target):
        return {"rejected": "bad_url"}
    resource = record.fields.get("warc-resource-type", "document").lower()
    if site_file := _site_file(parts, record):
        target = target._replace(url=parts.url, rejected=job.policy.host_rejection(parts.host))
    elif resource not in (*_PAGE_RESOURCES, *_LOADED_AHEAD):
        return {"rejected": "part_of_a_page"}
    if target.rejected:
        return {"rejected": target.rejected}
    if (request and not request.startswith(b"GET ")) or "__wb_method=" in parts.query:
        return {"rejected": "not_get"}
    at = _time(record.fields.get("warc-date"))
    if at is None or at > job.latest:
        return {"rejected": "bad_date"}
    item = unlisted(target.url, target.host, target.domain)
    limit = max(job.max_body, MAX_SITEMAP_BYTES if "sitemap" in parts.path.lower() else 0)
    recorded = _response(record)
    result = _result(record, recorded, limit, _without_secrets(recorded.head, parts, request))
    if resource in _LOADED_AHEAD and not (site_file or _WHOLE_PAGE.match(result.body)):
        return {"rejected": "part_of_a_page"}
    row: Row = {"url": item.url, "host": item.host, "domain": item.domain, "site_file": site_file}
    row |= {"at": micros(at), "http_status": result.status}
    row |= {
        "etag": result.headers.get("etag"),
        "last_modified": result.headers.get("last-modified"),
    }
    if result.status == 304 or (record.type == "revisit" and result.is_success):
        return row | _revisit(record, result, job.policy)
    if result.is_success and not result.failure:
        row |= _body(record, recorded, result)
    return row | (_rules(site_file, parts, result) if site_file else _outcome(item, result, job))


def _site_file(place: UrlParts, record: Record) -> str | None:
    if not place.query and place.path in _SITE_FILES:
        return _SITE_FILES[place.path]
    if not place.path.endswith("robots.txt"):
        return None
    is_page = "html" in _response(record).head.headers.get("content-type", "")
    return None if is_page else _ROBOTS_ELSEWHERE


def _time(date: str | None) -> float | None:
    """Returns seconds, to the millisecond that CrawlDb keeps."""
    time = parse_date(date) if date else None
    return time.replace(microsecond=time.microsecond // 1000 * 1000).timestamp() if time else None


def _response(record: Record) -> Recorded:
    if record.type == "resource":
        kind = record.fields.get("content-type", "").encode()
        head = ResponseHead(200, [(b"content-type", kind)])
        return Recorded(head, record.block, record.block, False)
    if record.type == "revisit" and not record.block.strip():  # as Heritrix may write one
        etag = record.fields.get("warc-etag")
        return Recorded(
            ResponseHead(304, [(b"etag", etag.encode())] if etag else []), b"", b"", False
        )
    return read_recorded(record.block + b"\r\n\r\n" if record.type == "revisit" else record.block)


def _without_secrets(head: ResponseHead, page: UrlParts, request: bytes) -> dict[str, str]:
    """Returns the headers to store: under their own names, and with no cookie or login in them."""
    headers = {name: it for name, it in head.headers.items() if not _CREDENTIAL.fullmatch(name)}
    for name in list(headers):
        if renamed := _RENAMED.fullmatch(name):
            headers[renamed[1]] = headers.pop(name)
    secrets = [cookie for line in head.cookies for cookie in _NEXT_COOKIE.split(line)]
    for name, value in _REQUEST_SECRETS.findall(request):
        text = value.decode(errors="replace").strip()
        secrets += (
            text.split(";") if name.lower() == b"cookie" else [f"login={text.split(' ')[-1]}"]
        )
    if not secrets:
        return headers
    # The jar masks a value wherever another header repeats it. Each gets a name of its own there.
    values = (secret.partition(";")[0].partition("=")[2] for secret in secrets)
    jar = CookieJar()
    jar.store(page, [f"{number}={value}" for number, value in enumerate(values)])
    return jar.without_echoes(page.host, headers)


def _result(record: Record, recorded: Recorded, limit: int, headers: dict[str, str]) -> FetchResult:
    head = recorded.head
    result = FetchResult(status=head.status, headers=headers, location=head.location)
    room = limit if result.is_success else MAX_CHALLENGE_BYTES
    try:
        body, is_cut = decode(recorded.body, head.encodings, room)
    except EncodingError as error:
        is_needed = result.is_success and record.type != "revisit"
        return replace(result, failure=error.reason) if is_needed else result
    if challenge_vendor(head.status, head.headers, body):
        result.failure = CHALLENGE
    elif result.is_success:
        is_cut |= recorded.broke_off and len(body) != head.length
        is_cut |= not record.is_whole or "warc-segment-number" in record.fields
        is_cut |= "warc-truncated" in record.fields
        if head.status == 206:
            span = _RANGE.fullmatch(headers.get("content-range", "bytes 0-0/*"))
            is_cut |= not span or span[2] != str(int(span[1]) + 1)
            body = body if span else b""  # the middle of a file
        result.body, result.truncated, result.broken = body, is_cut, is_cut and len(body) < limit
        result.failure = CUT_BODY if is_cut and not body else None
    return result


def _body(record: Record, recorded: Recorded, result: FetchResult) -> Row:
    digest = plain_digest(record.fields.get("warc-payload-digest", ""))
    return {
        "headers": list(result.headers.items()),
        "body": result.body,
        "body_hash": outcomes.body_hash(result.body),
        "truncated": result.truncated,
        "broken": result.broken,
        "payload_digest": digest
        or f"sha1:{hashlib.sha1(recorded.payload, usedforsecurity=False).hexdigest()}",
        "record_id": record.fields.get("warc-record-id"),
    }


def _revisit(record: Record, result: FetchResult, policy: UrlPolicy) -> Row:
    """Returns the columns that say where a revisit's body is. A 304 is a revisit too."""
    get = record.fields.get
    is_unmodified = "server-not-modified" in get("warc-profile", "")
    is_unmodified |= result.status == 304 and bool(record.block.strip())
    at = _time(get("warc-refers-to-date"))
    target = policy.check(get("warc-refers-to-target-uri", record.uri).strip("<>"))
    names = [
        None if is_unmodified else plain_digest(get("warc-payload-digest", "")),  # else of no bytes
        get("warc-refers-to"),
        f"{target.url} {int(at)}" if target and at else None,
    ]
    return {
        "outcome": "not_modified" if is_unmodified else "revisit",
        "refers_to": list(filter(None, names)),
        "refers_to_date": micros(at),
        "keeps_headers": is_unmodified or result.status == 304,
        "new_headers": [
            (name, value)
            for name, value in result.headers.items()
            if result.status != 304 or name not in _OF_AN_EMPTY_BODY
        ],
    }


def _rules(site_file: str, place: UrlParts, result: FetchResult) -> Row:
    """Returns the columns of a robots.txt or a tdmrep.json."""
    if result.is_redirect:  # it has the rules of its target, if that was captured too
        target = parse(result.location, place.url) if result.location else None
        return {"outcome": "revisit", "refers_to": [target.url] if target else []}
    is_long = len(result.body) > MAX_FILE_BYTES
    kept = replace(result, body=result.body[:MAX_FILE_BYTES], truncated=is_long)
    rules = tdmrep_body(kept, _NO_ANSWER) if site_file == "tdmrep" else rules_body(kept)
    is_refusal = result.status in (401, 403)  # of the other crawler, which hides the rules from it
    if rules is None or rules is _NO_ANSWER or result.broken or is_refusal:
        return {"skipped": result.failure or "no_rules"}
    return {"outcome": "fetched", "rules": rules}


def _outcome(item: FetchItem, result: FetchResult, job: ReadJob) -> Row:
    row = outcomes.fetches_row(item, result, job.policy)
    if row.get("location") == item.url:  # as after a session id or a cookie check
        return {"skipped": "redirect_to_itself"}
    # An error tells of the server's day, or of the other crawler, and nothing of the page.
    is_error = row["outcome"] in ("failed", "throttled") or result.status == 400
    located = {name: value for name, value in row.items() if name.startswith("location")}
    said = {"outcome": row["outcome"], "reason": row["reason"], **located}
    return {"skipped": row["reason"]} if is_error else said
