"""Defines what a fetch task is given: the slice's `FetchJob`, and its own `FetchList`.

The list is spooled to local disk, so that neither its length nor one giant key costs memory.
"""

import os
import pickle
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import IO, Any, Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcrawl.config import Fetch, Parse, Scope
from sparkcrawl.store import schema
from sparkcrawl.store.schema import BOOL, BYTES, CATALOG, DOUBLE, INT, LONG, TEXT, TIME
from sparkcrawl.web.coordination import DriverAddress
from sparkcrawl.web.http.cookies import Cookie
from sparkcrawl.web.politeness import Pacing
from sparkcrawl.web.robots import UNREAD
from sparkcrawl.web.urls.policy import UrlPolicy

# A task's input, sorted by key. A key has rows for its cached robots.txt files, for its hosts if
# links are followed, and for its URLs, in fetch order.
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
    host_blocked_until=TIME,  # a block from an operator or another partition mode
    generation=INT,
    redirected=BOOL,
    least_size=LONG,
    signals=TEXT,
    body_hash=BYTES,
    body_segment=INT,
    # The key's pacing row:
    blocked_until=TIME,
    backoff_level=INT,
    crawl_delay=DOUBLE,
    last_request=TIME,
    max_in_flight=INT,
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

# The tables that a task fills. One Spark action writes them all, or requests would be repeated.
TABLES: Final = {name: spec.schema for name, spec in CATALOG.items() if spec.from_fetch}

Row = dict[str, Any]

_ROWS_CONVERTED_AT_ONCE = 512
_ITEMS_IN_A_CHUNK = 16  # every active key keeps one chunk in memory
_PACING = ("blocked_until", "backoff_level", "crawl_delay", "last_request", "max_in_flight")
_CACHED = ("origin", "robots_at", "robots_status", "robots_body", "robots_tdmrep", "robots_expired")


@dataclass(frozen=True)
class FollowRules:
    """The rules for following links. Those that differ by host come in each `HostRow`."""

    scope: Scope
    min_score: float = 0
    key_cap: int | None = None  # URLs of one key in the round
    new_host_cap: int = 0  # URLs of a host that HostDb does not have yet


@dataclass(frozen=True)
class RenderJob:
    """What a task needs in order to make rendered pages' requests."""

    cache_id: str  # the tasks of one command share their cached scripts


@dataclass(frozen=True)
class FetchJob:
    """The settings and limits that all the fetch tasks of one slice share."""

    settings: Fetch
    policy: UrlPolicy
    segment: int
    mode: str  # `partition.mode`, which says what a key is
    clock_offset: float  # crawl time is `time.time()` plus this
    seconds: float  # the slice's length
    final: bool  # the segment's time limit ends with this slice
    parse: Parse | None = None  # to parse pages as they arrive
    follow: FollowRules | None = None  # needs `parse`
    render: RenderJob | None = None
    cookies: tuple[Cookie, ...] = ()  # those of `fetch.cookie_file`
    proxy_variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # the driver's
    # By mode, the keys that are blocked or owed a Crawl-delay. None if there are too many to tell.
    restricted: Mapping[str, Mapping[str, Pacing]] | None = field(default_factory=dict)
    driver: DriverAddress | None = None
    interrupted_at: float | None = None  # any key may have had a request as late as this
    cores: int = 1  # of an executor
    debug: bool = False  # send the task's debug log to the driver


class FetchItem(NamedTuple):
    """A URL to fetch."""

    url: str
    host: str
    domain: str
    delay: float | None
    sitemap: bool | None
    etag: str | None
    last_modified: str | None
    link_context: dict[str, Any] | None  # the column `lineage`
    seed: bool | None
    host_blocked_until: float | None
    generation: int | None = None  # above 0 for a followed URL
    redirected: bool | None = None  # its last fetch gave a temporary redirect
    least_size: int | None = None  # the size at which a doubtful answer replaces the stored copy
    signals: str | None = None  # the opt-outs that came with the stored copy
    body_hash: bytes | None = None  # of its latest stored body
    body_segment: int | None = None  # which stored that body


_ITEM_COLUMNS = ["lineage" if name == "link_context" else name for name in FetchItem._fields]
_GENERATION = FetchItem._fields.index("generation")


class HostRow(NamedTuple):
    """What the crawl knew of a host when the slice began."""

    host: str
    delay: float | None
    seed: bool | None
    host_blocked_until: float | None
    in_scope: bool | None
    room: int  # for more URLs in this round
    listed: int  # its URLs in this round so far
    known: bytes  # the sorted CRC-32s of its URLs
    paths: str | None = None  # the paths in scope, if not the whole host, with spaces between
    seed_origins: str | None = None  # the origins that seeds name, with spaces between
    seen: bytes | None = None  # with `accounts`, its row of `yields`
    accounts: str | None = None

    def is_seeded(self, url: str) -> bool | None:
        """Returns whether a seed names the URL's origin."""
        origins = (self.seed_origins or "").split()
        return self.seed and (not origins or any(url.startswith(f"{it}/") for it in origins))

    def knows(self, url: str) -> bool:
        """Returns whether CrawlDb has the URL. A false positive only delays it by a round."""
        hashes, wanted = memoryview(self.known).cast("I"), zlib.crc32(url.encode())
        place = bisect_left(hashes, wanted)
        return place < len(hashes) and hashes[place] == wanted


@dataclass
class FetchQueue:
    """One key's pacing, and the positions of its work in the spools."""

    key: str
    pacing: Pacing = field(default_factory=Pacing)
    robots: dict[str, int] = field(default_factory=dict)  # each origin's robots.txt and tdmrep.json
    old_tdmreps: dict[str, int] = field(default_factory=dict)  # of origins whose row has expired
    # The time and status of each cached robots.txt whose tdmrep.json is still to be read.
    unread: dict[str, tuple[float, int]] = field(default_factory=dict)
    start: int = 0
    end: int = 0
    size: int = 0  # URLs from `start` to `end`
    hosts: list[int] = field(default_factory=list)
    carried: list[int] = field(default_factory=list)  # links that the last slice found


class Spool:
    """A private temporary file of records, each known by its position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def append(self, record: object) -> int:
        data = pickle.dumps(record, pickle.HIGHEST_PROTOCOL)
        position = self.size
        self.size += self._file.write(len(data).to_bytes(8) + data)
        return position

    def read(self, position: int) -> Any:
        return self._read(position)[0]

    def records(self, start: int, end: int) -> Iterator[Any]:
        while start < end:
            record, start = self._read(start)
            yield record

    def _read(self, position: int) -> tuple[Any, int]:
        self._file.flush()
        length = int.from_bytes(os.pread(self._file.fileno(), 8, position))
        data = os.pread(self._file.fileno(), length, position + 8)
        return pickle.loads(data), position + 8 + length


class FetchList:
    """A task's input on disk, grouped into one queue for each key."""

    def __init__(self, queues: Spool, items: Spool, bodies: Spool) -> None:
        self._queues, self._items, self.bodies = queues, items, bodies
        self.keys = self.size = 0

    def load(self, batches: Iterable[pa.RecordBatch]) -> None:
        for key, rows in groupby(_input_rows(batches), itemgetter(0)):
            queue = self._load_queue(key, rows)
            if queue.size or queue.carried:
                self._queues.append(queue)
                self.keys += 1
                self.size += queue.size

    def queues(self) -> Iterator[FetchQueue]:
        return self._queues.records(0, self._queues.size)

    def items(self, queue: FetchQueue) -> Iterator[FetchItem]:
        for chunk in self._items.records(queue.start, queue.end):
            yield from map(FetchItem._make, chunk)

    def hosts(self, queue: FetchQueue) -> list[HostRow]:
        return [HostRow._make(self.bodies.read(position)) for position in queue.hosts]

    def carried(self, queue: FetchQueue) -> Iterator[FetchItem]:
        return (FetchItem._make(self.bodies.read(position)) for position in queue.carried)

    def _load_queue(self, key: str, rows: Iterable[tuple[Any, ...]]) -> FetchQueue:
        queue = FetchQueue(key, start=self._items.size)
        chunk: list[tuple[Any, ...]] = []
        for _, item, pacing, cached, host in rows:
            if cached[0] is not None:
                self._load_robots(queue, cached)
                continue
            if item[0] is None:
                queue.hosts.append(self.bodies.append(host))
                continue
            blocked_until, level, crawl_delay, last_request, most = pacing
            # After a change of mode, each host of a key brings its own last request.
            if (last_request or 0) >= (queue.pacing.last_request or 0):
                queue.pacing = Pacing(blocked_until, level or 0, crawl_delay, last_request, most)
            if item[_GENERATION]:
                queue.carried.append(self.bodies.append(item))
                continue
            chunk.append(item)
            queue.size += 1
            if len(chunk) == _ITEMS_IN_A_CHUNK:
                self._items.append(chunk)
                chunk = []
        if chunk:
            self._items.append(chunk)
        queue.end = self._items.size
        return queue

    def _load_robots(self, queue: FetchQueue, cached: tuple[Any, ...]) -> None:
        """Keeps an origin's first cached row, which is its newest."""
        origin, at, status, body, tdmrep, expired = cached
        if origin in queue.robots or origin in queue.old_tdmreps:
            return
        if expired:
            queue.old_tdmreps[origin] = self.bodies.append(tdmrep)
        else:
            has_rules = status is not None and 200 <= status < 300
            queue.robots[origin] = self.bodies.append((body if has_rules and body else b"", tdmrep))
            if tdmrep == UNREAD:
                queue.unread[origin] = at, status


def _input_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        for start in range(0, batch.num_rows, _ROWS_CONVERTED_AT_ONCE):
            part = batch.slice(start, _ROWS_CONVERTED_AT_ONCE)
            kinds = (_ITEM_COLUMNS, _PACING, _CACHED, HostRow._fields)
            groups = (_tuples(part, names) for names in kinds)
            yield from zip(part["key"].to_pylist(), *groups, strict=True)


def _tuples(batch: pa.RecordBatch, names: Iterable[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(_values(batch[name]) for name in names), strict=True)


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_list(column.type):
        return [_sorted_hashes(each.values) if each.is_valid else b"" for each in column]
    if pa.types.is_timestamp(column.type):
        column = pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    values: list[Any] = column.to_pylist()
    return values


def _sorted_hashes(hashes: pa.Array) -> bytes:
    return np.sort(hashes.to_numpy().astype(np.uint32)).tobytes()
