"""WARC records, written a line at a time."""

import gzip
import hashlib
from base64 import b32encode
from uuid import uuid4

from tests.support.web import html

REVISIT = "http://netpreserve.org/warc/1.0/revisit/"


def digest(data):
    return "sha1:" + b32encode(hashlib.sha1(data).digest()).decode()


def date(day):
    return day if isinstance(day, str) else f"2025-12-{day:02}T00:00:00Z"


def record(kind, url, block, day=1, **fields):
    """`day` is of December 2025. A field's name has `_` for `-`, and None leaves it out."""
    named = {
        "WARC_Type": kind,
        "WARC_Record_ID": f"<{uuid4().urn}>",
        "WARC_Date": date(day),
        "WARC_Target_URI": url,
        "WARC_Block_Digest": digest(block),
        "Content_Length": len(block),
    } | fields
    lines = (f"{name.replace('_', '-')}: {it}\r\n" for name, it in named.items() if it is not None)
    return f"WARC/1.0\r\n{''.join(lines)}\r\n".encode() + block + b"\r\n\r\n"


def message(status=200, headers=None, body=b""):
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
    return f"HTTP/1.1 {status} Said\r\n{lines}\r\n".encode() + body


def response(url, body=b"", day=1, status=200, headers=None, **fields):
    block = message(status, {"Content-Type": "text/html"} | (headers or {}), body)
    return record("response", url, block, day, **{"WARC_Payload_Digest": digest(body)} | fields)


def body_of(title, links=(), head=""):
    return html(links, title, f"The words of {title}", head).encode()


def page(url, title, day=1, links=(), head="", **more):
    return response(url, body_of(title, links, head), day, **more)


def revisit(url, body, day, headers=None, **fields):
    block = message(200, {"Content-Type": "text/html"} | (headers or {}))
    same = {"WARC_Profile": f"{REVISIT}identical-payload-digest", "WARC_Truncated": "length"}
    return record("revisit", url, block, day, WARC_Payload_Digest=digest(body), **same | fields)


def not_modified(url, day, etag):
    """As Heritrix writes one: with no HTTP message, and the digest of no bytes."""
    fields = {"WARC_Profile": f"{REVISIT}server-not-modified", "WARC_Payload_Digest": digest(b"")}
    return record("revisit", url, b"", day, WARC_Etag=etag, WARC_Truncated="length", **fields)


def chunked(body, size=7):
    pieces = (body[start : start + size] for start in range(0, len(body), size))
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces) + b"0\r\n\r\n"


def by_record(records):
    return b"".join(gzip.compress(each, mtime=0) for each in records)


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(by_record(records) if path.suffix == ".gz" else b"".join(records))
    return path
