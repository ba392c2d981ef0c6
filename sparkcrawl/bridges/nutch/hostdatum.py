"""Turns Nutch's HostDatum into a row of our HostDb, and back."""

import math
import struct
from collections.abc import Mapping
from typing import Any

from sparkcrawl.bridges.nutch import seqfile, writables
from sparkcrawl.bridges.nutch.seqfile import MALFORMED, FormatError
from sparkcrawl.bridges.nutch.writables import Writable, read_map, write_map
from sparkcrawl.store import schema
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import clean_host

CLASS = "org.apache.nutch.hostdb.HostDatum"

# The columns that `to_row` fills, in its order. The counts of URLs come from the CrawlDb.
COLUMNS = [
    schema.HOSTDB.field(name)
    for name in (
        *("host", "domain", "dns_failures", "connection_failures", "latency_p50_ms"),
        *("metadata", "imported"),
    )
]

_HEAD = struct.Struct(">fq")
_COUNTS = struct.Struct(">8q")
_OLD_COUNTS = struct.Struct(">8i")  # Nutch 1.12 to 1.15


def to_row(name: str, value: bytes) -> tuple[Any, ...] | None:
    """Returns a HostDb row, or None if the record's key is not a host name."""
    score, last_check = _HEAD.unpack_from(value)
    homepage, at = seqfile.read_text(value, _HEAD.size)
    (dns_failures, connection_failures, *_), entries = _counts_and_metadata(value, at)
    host = clean_host(name)
    if host is None:
        return None
    given = {"score": score, "lastCheck": last_check, "homepageUrl": homepage}
    extras = {label: field for label, field in given.items() if field}
    pairs = writables.to_text(entries, extras)
    return (
        host,
        domain_of(host),
        dns_failures,
        connection_failures,
        _median_latency(entries),
        pairs,
        writables.dump_extras(extras),
    )


def _counts_and_metadata(value: bytes, at: int) -> tuple[tuple[int, ...], dict[str, Writable]]:
    """Reads the rest of a record in either layout: only the right one ends where it does."""
    errors = []
    for layout in (_COUNTS, _OLD_COUNTS):
        try:
            entries, end = read_map(value, at + layout.size)
            if end == len(value):
                return layout.unpack_from(value, at), entries
        except MALFORMED as error:
            errors.append(error)
    unknown_classes = (error for error in errors if "unknown class" in str(error))
    raise next(unknown_classes, FormatError(seqfile.CORRUPT_RECORD))


def _median_latency(entries: Mapping[str, Writable]) -> float | None:
    """Returns the median latency. Nutch stores it under every percentile's name."""
    kind, payload = entries.get("pct50._rs_", ("", b""))
    median = seqfile.FLOAT.unpack(payload)[0] if kind == "FloatWritable" else math.nan
    return median if 0 <= median < math.inf else None


def to_datum(row: Mapping[str, Any]) -> bytes:
    def count(*names: str) -> int:
        return sum(row[name] or 0 for name in names)

    extras = writables.load_extras(row["imported"])
    before_gone = ("unfetched", "fetched", "not_modified", "redir_temp", "redir_perm")
    counts = map(count, ("dns_failures", "connection_failures", *before_gone))
    return (
        _HEAD.pack(extras.get("score", 0), extras.get("lastCheck", 0))
        + seqfile.text(extras.get("homepageUrl", ""))
        + _COUNTS.pack(*counts, count("gone", "denied"))
        + write_map(writables.to_typed(row["metadata"], extras))
    )
