"""Gathers rows into Arrow batches of a bounded size."""

import asyncio
from collections.abc import Callable
from typing import Any, Final

import pyarrow as pa

from sparkcrawl.store import schema
from sparkcrawl.store.schema import BOOL, BYTES, CATALOG, DOUBLE, INT, LONG, TEXT, TIME

# § The rows that enter and leave a fetch task.

# Sorted by key. A key has rows for its cached robots.txt files, for its hosts if links are
# followed, and for its URLs, in fetch order.
INPUT: Final = schema.columns(
    key=TEXT,
    url=TEXT,  # null in the other kinds of row
    host=TEXT,
    domain=TEXT,
    delay=DOUBLE,  # our own
    sitemap=BOOL,
    etag=TEXT,
    last_modified=TEXT,
    lineage=schema.LINK_CONTEXT,
    seed=BOOL,  # a seed names this URL's origin
    held_until=TIME,  # a block from an operator or another partition mode
    generation=INT,
    redirected=BOOL,
    least_size=LONG,
    signals=TEXT,
    # The key's pacing row:
    blocked_until=TIME,
    backoff_level=INT,
    crawl_delay=DOUBLE,
    last_request=TIME,
    # A cached robots.txt:
    origin=TEXT,
    robots_at=TIME,
    robots_status=INT,
    robots_body=BYTES,
    robots_tdmrep=BYTES,
    robots_expired=BOOL,  # only its tdmrep.json counts, and only if that cannot be read anew
    # A host; see `HostRow`:
    in_scope=BOOL,
    room=LONG,
    listed=LONG,
    known=pa.list_(LONG),
    paths=TEXT,
    seed_origins=TEXT,
    seen=BYTES,
    accounts=TEXT,
)

# What it gives. One action writes them all, since a second would repeat the requests.
TABLES: Final = {name: spec.schema for name, spec in CATALOG.items() if spec.from_fetch}


# § Gathers rows into Arrow batches of a bounded size.

BATCH_BYTES = 4 * 1024 * 1024
MAX_WAITING_BATCHES = 2

_ROW_BYTES = 512  # a row's short columns, roughly

Row = dict[str, Any]
TableBatch = tuple[str, pa.RecordBatch]  # a table's name, and some of its rows


def micros(seconds: float | None) -> int | None:
    """A time as its column holds it."""
    return None if seconds is None else round(seconds * 1e6)


class BatchWriter:
    """`has_room` is clear while the reader is behind. All methods run on the event loop."""

    def __init__(self, segment: int, send: Callable[[TableBatch], None]) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._segment = segment
        self._send = send
        self._rows: dict[str, list[Row]] = {table: [] for table in TABLES}
        self._bytes = dict.fromkeys(TABLES, 0)
        self._waiting = 0

    def add(self, table: str, row: Row, size: int = 0) -> None:
        """`size` is the bytes of the row's long columns."""
        self._rows[table].append(row)
        self._bytes[table] += _ROW_BYTES + size
        if self._bytes[table] >= BATCH_BYTES:
            self._flush(table)

    def close(self) -> None:
        for table, rows in self._rows.items():
            if rows:
                self._flush(table)

    def batch_taken(self) -> None:
        self._waiting -= 1
        if self._waiting < MAX_WAITING_BATCHES:
            self.has_room.set()

    def _flush(self, table: str) -> None:
        rows, self._rows[table], self._bytes[table] = self._rows[table], [], 0
        self._waiting += 1
        if self._waiting >= MAX_WAITING_BATCHES:
            self.has_room.clear()
        columns = [self._column(field, rows) for field in TABLES[table]]
        self._send((table, pa.RecordBatch.from_arrays(columns, schema=TABLES[table])))

    def _column(self, field: pa.Field, rows: list[Row]) -> pa.Array:
        name = field.name
        if name == "segment":
            return pa.repeat(pa.scalar(self._segment, field.type), len(rows))
        return pa.array([row.get(name) for row in rows], field.type)
