"""Writes stored responses as WARC 1.1, with each record in a gzip member of its own."""

import gzip
import hashlib
import re
from base64 import b32encode
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from http.client import responses as STATUS_PHRASES
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import pyarrow as pa

_COLUMNS = ["url", "http_status", "fetched_at", "headers", "body", "truncated", "broken"]
# Bodies are stored whole and decompressed, so these headers no longer describe them.
# They are kept under the prefix that Common Crawl's files use.
_FRAMING = {"content-encoding", "content-length", "transfer-encoding"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NOT_IN_URI = re.compile(r"[^!-~]+")


def warc_records(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """Yields the pieces of a `.warc.gz` file: `warcinfo`, then a `response` for each row.

    The rows are those of `content`, with `broken`, which is true where the connection broke.
    """
    info_id = _new_id()
    yield _warcinfo(info_id)
    for batch in batches:
        wanted = batch.select(_COLUMNS)
        for position in range(wanted.num_rows):  # one body at a time is copied out of Arrow
            yield _response(wanted.slice(position, 1).to_pylist()[0], info_id)


def _warcinfo(record_id: str) -> bytes:
    about = [("software", "sparkcrawl"), ("format", "WARC File Format 1.1")]
    fields = {
        "WARC-Type": "warcinfo",
        "WARC-Record-ID": record_id,
        "WARC-Date": _date(datetime.now(UTC)),
        "Content-Type": "application/warc-fields",
    }
    return _record(fields, _lines(about))


def _response(row: Mapping[str, Any], info_id: str) -> bytes:
    body, status = row["body"] or b"", row["http_status"]
    requested = row["url"].partition("#")[0]  # a hash route never reaches the server
    cause = "disconnect" if row["broken"] else "length"
    fields = {
        "WARC-Type": "response",
        "WARC-Record-ID": _new_id(),
        "WARC-Date": _date(row["fetched_at"]),
        "WARC-Target-URI": _NOT_IN_URI.sub(lambda found: quote(found[0]), requested),
        "WARC-Warcinfo-ID": info_id,
        "WARC-Payload-Digest": _digest(body),
        **({"WARC-Truncated": cause} if row["truncated"] else {}),
        "Content-Type": "application/http; msgtype=response",
    }
    status_line = f"HTTP/1.1 {status} {STATUS_PHRASES.get(status, 'Unknown')}\r\n".encode()
    headers = [*_http_headers(row["headers"] or ()), ("content-length", str(len(body)))]
    return _record(fields, status_line + _lines(headers) + b"\r\n" + body)


def _http_headers(stored: Iterable[tuple[str, str | None]]) -> Iterator[tuple[str, str]]:
    for name, values in stored:
        if _HEADER_NAME.fullmatch(name):
            for value in (values or "").split("\n"):
                yield f"x-crawler-{name}" if name in _FRAMING else name, _CONTROL.sub(" ", value)


def _record(fields: Mapping[str, str], block: bytes) -> bytes:
    framing = [("WARC-Block-Digest", _digest(block)), ("Content-Length", str(len(block)))]
    head = b"WARC/1.1\r\n" + _lines([*fields.items(), *framing])
    return gzip.compress(b"".join((head, b"\r\n", block, b"\r\n\r\n")), compresslevel=6, mtime=0)


def _lines(fields: Iterable[tuple[str, str]]) -> bytes:
    return "".join(f"{name}: {value}\r\n" for name, value in fields).encode()


def _digest(data: bytes) -> str:
    return "sha1:" + b32encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()


def _date(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _new_id() -> str:
    return f"<{uuid4().urn}>"
