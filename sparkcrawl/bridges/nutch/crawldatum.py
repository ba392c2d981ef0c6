"""Turns Nutch's CrawlDatum into a row of our CrawlDb, and back."""

import re
import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sparkcrawl.bridges.nutch import seqfile, writables
from sparkcrawl.bridges.nutch.seqfile import FormatError
from sparkcrawl.bridges.nutch.writables import Writable, protocol_status, read_map, write_map
from sparkcrawl.store import schema
from sparkcrawl.web.urls.domains import CACHED_HOSTS, domain_of
from sparkcrawl.web.urls.normalize import host_of

CLASS = "org.apache.nutch.crawl.CrawlDatum"

STATUSES = {
    1: "unfetched", 2: "fetched", 3: "gone", 4: "redir_temp", 5: "redir_perm",
    6: "not_modified", 7: "duplicate", 8: "orphan", 9: "parse_failed",
}  # fmt: skip
_CODES = {status: code for code, status in STATUSES.items()} | {"denied": 3}
_PROTOCOL_CODES = {"redir_perm": 12, "redir_temp": 13, "denied": 18}

# The columns that `to_row` fills, in its order.
COLUMNS = [
    schema.CRAWLDB.field(name)
    for name in (
        *("url", "host", "domain", "status", "score", "next_fetch", "last_fetch", "modified_at"),
        *("interval", "retries", "signature", "depth", "max_depth", "fixed_interval"),
        *("generated_at", "metadata", "imported"),
    )
]

_VERSION = 7
_HEAD = struct.Struct(">BBqbifqB")
_LATEST_MS = 253_402_128_000_000  # late in the year 9999, where many readers of timestamps stop
_ORIGIN = re.compile(r"[^/]*//?[^/?#]*").match  # real CrawlDbs hold `https:/host` too
_NO_METADATA: tuple[Any, ...] = (None, None, None, None, [])


def to_row(url: str, value: bytes) -> tuple[Any, ...] | None:
    """Returns a CrawlDb row, with times in microseconds, or None if the URL has no web host."""
    if value[0] != _VERSION:
        raise FormatError(f"a CrawlDatum of version {value[0]}; only {_VERSION} can be read")
    _, code, due, retries, interval, score, modified, size = _HEAD.unpack_from(value)
    if code not in STATUSES:
        raise FormatError(f"the status {code:#04x}, which does not belong in a CrawlDb")
    at = _HEAD.size + size
    signature = value[_HEAD.size : at].hex() or None
    extras: dict[str, Any] = {}
    entries, end = read_map(value, at + 1) if value[at] else (None, at + 1)
    if end != len(value):
        raise FormatError("a corrupt record")
    origin = _ORIGIN(url)
    site = origin and _site(origin[0])
    if not site:
        return None
    next_fetch = _micros(due, "fetchTime", extras)
    return (
        url,
        *site,
        STATUSES[code],
        score,
        next_fetch,
        # Nutch does not store the last fetch, and reckons it like this.
        None if code == 1 else max(next_fetch - max(interval, 0) * 1_000_000, 0),
        _micros(modified, "modifiedTime", extras) if modified else None,
        interval,
        retries,
        signature,
        *(_metadata_columns(entries, extras) if entries else _NO_METADATA),
        writables.dump_extras(extras),
    )


@lru_cache(CACHED_HOSTS)
def _site(origin: str) -> tuple[str, str] | None:
    host = host_of(origin)
    return (host, domain_of(host)) if host else None


def _clamped(millis: int) -> int:
    return min(max(millis, 0), _LATEST_MS)


def _micros(millis: int, name: str, extras: dict[str, Any]) -> int:
    if not 0 <= millis <= _LATEST_MS:
        extras[name] = millis
        millis = _clamped(millis)
    return millis * 1000


def _metadata_columns(entries: dict[str, Writable], extras: dict[str, Any]) -> tuple[Any, ...]:
    depth = _lift(entries, "_depth_", "IntWritable", seqfile.INT, 2**31 - 1)
    # Nutch's 1000 means no limit. As a URL's own limit, it would override `scope.max_depth`.
    max_depth = _lift(entries, "_maxdepth_", "IntWritable", seqfile.INT, 999)
    fixed_interval = _lift(entries, "fixedInterval", "FloatWritable", seqfile.FLOAT, 2**31 - 1)
    generated = _lift(entries, "_ngt_", "LongWritable", seqfile.LONG, _LATEST_MS)
    return (
        depth and depth - 1,
        max_depth and max_depth - 1,
        fixed_interval,
        generated and generated * 1000,
        writables.to_text(entries, extras),
    )


def _lift(
    entries: dict[str, Writable], key: str, kind: str, layout: struct.Struct, most: int
) -> int | None:
    """Takes out an entry that has a column of its own, if the column can hold it exactly."""
    if key in entries and entries[key][0] == kind:
        (number,) = layout.unpack(entries[key][1])
        if 1 <= number <= most and number == int(number):
            del entries[key]
            return int(number)
    return None


def to_datum(row: Mapping[str, Any]) -> bytes:
    """Returns a CrawlDb row as a serialised CrawlDatum.

    Times are in microseconds. `location` is a redirect's target, where it is known.
    """
    extras = writables.load_extras(row["imported"])
    signature = bytes.fromhex(row["signature"] or "")[:127]
    head = _HEAD.pack(
        _VERSION,
        _CODES[row["status"]],
        _millis(row["next_fetch"], extras.get("fetchTime")),
        min(row["retries"] or 0, 127),
        row["interval"] or 0,
        row["score"] or 0,
        _millis(row["modified_at"], extras.get("modifiedTime")),
        len(signature),
    )
    entries = writables.to_typed(row["metadata"], extras) | _column_entries(row)
    return head + signature + (b"\1" + write_map(entries) if entries else b"\0")


def _millis(micros: int | None, original: int | None) -> int:
    millis = (micros or 0) // 1000
    return original if original is not None and _clamped(original) == millis else millis


def _column_entries(row: Mapping[str, Any]) -> dict[str, Writable]:
    entries = {}
    for key, column in (("_depth_", "depth"), ("_maxdepth_", "max_depth")):
        if row[column] is not None:
            entries[key] = "IntWritable", seqfile.INT.pack(min(row[column] + 1, 2**31 - 1))
    if row["fixed_interval"] is not None:
        entries["fixedInterval"] = "FloatWritable", seqfile.FLOAT.pack(row["fixed_interval"])
    if row["generated_at"] is not None:
        entries["_ngt_"] = "LongWritable", seqfile.LONG.pack(row["generated_at"] // 1000)
    # Only a fetch of ours gives a reason. Nutch's updatehostdb needs a target with each redirect.
    if row["reason"] and row["status"] in _PROTOCOL_CODES:
        target = None if row["status"] == "denied" else row.get("location") or row["url"]
        entries["_pst_"] = protocol_status(_PROTOCOL_CODES[row["status"]], target)
    return entries
