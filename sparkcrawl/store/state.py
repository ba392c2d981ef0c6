"""The state that a commit records, which is everything about a crawl except its rows.

A commit is stored as JSON, and the annotations of `State` are its schema.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from sparkcrawl.errors import StorageError

if TYPE_CHECKING:
    from pydantic import TypeAdapter


FORMAT_VERSION = 3

DATA_FOLDER = "data"

# A row's `_version` is its commit's number times this, plus its write's place in that commit.
WRITES_PER_COMMIT = 1000

REMEMBERED_RUNS = 200

Record = dict[str, Any]  # a commit's JSON


@dataclass(frozen=True)
class Part:
    """A part is the Parquet files of one write."""

    folder: str  # relative to the crawl
    files: Mapping[str, int]  # name: bytes
    buckets: int = 0  # 0 where rows are not placed by hash
    written_at: float = 0

    @property
    def size(self) -> int:
        return sum(self.files.values())


TableParts = tuple[Part, ...]


def distinct(*groups: TableParts) -> TableParts:
    return tuple({part.folder: part for parts in groups for part in parts}.values())


@dataclass(frozen=True)
class Table:
    """A table is its parts. With a primary key, the first is the base and the rest are changes."""

    parts: TableParts = ()
    buckets: int = 1  # of a table with a primary key, and so of each of its parts


@dataclass(frozen=True)
class Segment:
    """A segment is a round under way. It names its own parts, so compaction need not wait."""

    number: int
    generated_at: float
    urls: int
    partitions: int
    mode: str
    done: tuple[str, ...] = ()  # of fetch, parse, update and index
    fetch_seconds: float = 0
    reparsed: bool = False  # opened again: its round's metrics are on record already
    counts: Mapping[str, int] = field(default_factory=dict)
    parts: Mapping[str, TableParts] = field(default_factory=dict)
    top_n: int | None = None  # up to which followed links may add URLs; negative: no limit
    fetching: bool = False  # a slice has started, and has not been committed
    interrupted_at: float | None = None  # when a slice was last found lost

    def after(self, stage: str, **counts: int) -> "Segment":
        return replace(self, done=(*self.done, stage), counts={**self.counts, **counts})

    def with_parts(self, **added: TableParts) -> "Segment":
        """Returns the segment with more parts for the named tables."""
        grown = {name: (*self.parts.get(name, ()), *parts) for name, parts in added.items()}
        return replace(self, parts={**self.parts, **grown})

    def waits_for(self, stage: str, after: str | None = None) -> bool:
        return stage not in self.done and (after is None or after in self.done)


@dataclass(frozen=True)
class Claim:
    """A claim is the writer's lock, until it expires, its process dies or its run takes it over."""

    token: str
    command: str
    run_id: str | None
    machine: str
    process: str
    expires: float


@dataclass(frozen=True)
class Run:
    """A run is the progress of the commands under one run id."""

    finished: tuple[str, ...] = ()
    rounds: int = 0
    pages: int = 0


@dataclass(frozen=True)
class Block:
    """This records that an operator has blocked a politeness key, or lifted its blocks."""

    mode: str
    until: float | None = None
    lifted: int = -1  # blocks that the site asked for before this commit are void


@dataclass(frozen=True)
class Shutout:
    """This is a copy of a row of the `shutouts` table, so that `status` needs no Spark."""

    host: str
    reason: str
    location: str | None
    since: float
    held: int
    segment: int


@dataclass(frozen=True)
class Notice:
    """This is a copy of a row of the `notices` view, so that `status` needs no Spark."""

    host: str
    cause: str
    detail: str | None
    since: float | None


@dataclass(frozen=True)
class Setting:
    """This is a value that a command was given, for one setting or one entry of a table."""

    path: tuple[str, ...]
    value: Any
    source: str
    in_folder: bool = False  # the value is a path from the crawl's folder
    is_masked: bool = False  # the value held a secret, which was not stored
    overrode: str = ""  # a hash of what `crawl.toml` said of it then


@dataclass(frozen=True)
class FieldColumn:
    """This is a column that `[fields]` adds to `documents`. See `store.fields`."""

    name: str
    type: str  # in Spark SQL
    key: str  # of its values in `field_values`


@dataclass(frozen=True)
class Bookmark:
    """This records the version of a table with which a copy was last brought up to date."""

    definition: str  # a hash of all that makes a copied row of a stored one
    version: int
    parts: tuple[str, ...]  # their folders
    screen: str  # a hash of all that decides which pages are left out


@dataclass(frozen=True)
class Unmigrated:
    """Marks a commit whose tables are still in an old format."""

    former_interval: int | None  # the `schedule.interval` of format 1's rows, if it is known


@dataclass(frozen=True)
class State:
    format: int = FORMAT_VERSION
    version: int = -1
    commit_id: str = ""
    committed_at: float = 0
    action: str = ""
    summary: Mapping[str, Any] = field(default_factory=dict)
    run_id: str | None = None
    claim: Claim | None = None
    runs: Mapping[str, Run] = field(default_factory=dict)
    tables: Mapping[str, Table] = field(default_factory=dict)
    segments: tuple[Segment, ...] = ()
    last_segment: int = 0
    unindexed: TableParts = ()  # CrawlDb changes that the index has yet to follow
    totals: Mapping[str, int] = field(default_factory=dict)
    depths: Mapping[str, Any] = field(default_factory=dict)
    steered_rounds: int = 0  # still to come
    blocks: Mapping[str, Block] = field(default_factory=dict)
    pacing_modes: tuple[str, ...] = ()
    host_columns: Mapping[str, str] = field(default_factory=dict)
    preferred: tuple[str, ...] = ()  # the `index.prefer` by which keepers were chosen
    kept_by: str | None = None  # names the `index.keep` that filled `kept`
    chunk_size: int | None = None  # the `index.chunk_size` that filled `chunks`
    last_rollback: int = 0  # its version: a search engine may still have what it undid
    shutouts: tuple[Shutout, ...] = ()  # the latest few of `shutout_count`
    shutout_count: int = 0
    signature_of: str | None = None  # what made CrawlDb's hashes; see `stages.parse.hashing`
    fields: tuple[FieldColumn, ...] = ()
    render_mode: str = "never"  # the `fetch.render` of the last segment
    rendering_since: float | None = None  # an ETag from before then may be an unrendered page's
    notices: tuple[Notice, ...] = ()  # the first few of `notice_count`
    notice_count: int = 0
    url_rules: str = ""  # a hash of the operator's rules on what may be requested, and the agent
    engine: str | None = None  # identifies the search index that has been sent every document
    function: str | None = None  # identifies the `index.function` that the table `handed` is of
    function_at: Bookmark | None = None  # None while it may have been given only some changes
    first_whole_round: int = 0  # vacuum has removed versions that a copy at an earlier one may have
    settings: tuple[Setting, ...] = ()
    takedowns: tuple[str, ...] | None = ()  # hosts; None in an unmigrated commit
    unsettled: tuple[str, ...] = ()  # hosts taken down or let back, whose rows do not show it yet
    unmigrated: Unmigrated | None = None

    def with_takedowns(self, hosts: Iterable[str], changed: Iterable[str]) -> "State":
        unsettled = {*self.unsettled, *changed}
        return replace(self, takedowns=tuple(sorted(hosts)), unsettled=tuple(sorted(unsettled)))

    def unerased(self) -> list[str]:
        """Returns the hosts that are taken down, and may still have rows."""
        return sorted(set(self.unsettled).intersection(self.takedowns or ()))

    def with_render_mode(self, mode: str, now: float) -> "State":
        if mode == self.render_mode:
            return self
        return replace(self, render_mode=mode, rendering_since=None if mode == "never" else now)

    def table(self, name: str) -> Table:
        return self.tables.get(name, Table())

    def total(self, name: str) -> int:
        return self.totals.get(name, 0)

    def run(self, run_id: str | None) -> Run:
        return self.runs.get(run_id, Run()) if run_id else Run()

    def segment(self, number: int) -> Segment:
        return next(segment for segment in self.segments if segment.number == number)

    def waiting(self, stage: str, after: str | None = None) -> Segment | None:
        """Returns the oldest segment that is ready for a stage."""
        return next((s for s in self.segments if s.waits_for(stage, after)), None)

    def parts(self) -> TableParts:
        """Returns every part that this commit needs."""
        of_segments = (parts for segment in self.segments for parts in segment.parts.values())
        return distinct(
            *(table.parts for table in self.tables.values()), *of_segments, self.unindexed
        )

    def parts_of(self, name: str) -> TableParts:
        """Returns a table's parts, with those that open segments have for it."""
        of_segments = (segment.parts.get(name, ()) for segment in self.segments)
        return distinct(self.table(name).parts, *of_segments)

    def with_table(self, name: str, **changes: Any) -> "State":
        return replace(self, tables={**self.tables, name: replace(self.table(name), **changes)})

    def with_segment(self, segment: Segment) -> "State":
        """Adds or replaces a segment. One that is both updated and indexed is closed."""
        segments = [other for other in self.segments if other.number != segment.number]
        if segment.waits_for("update") or segment.waits_for("index"):
            segments.append(segment)
        return replace(
            self,
            segments=tuple(sorted(segments, key=lambda each: each.number)),
            last_segment=max(self.last_segment, segment.number),
        )

    def without_segment(self, number: int) -> "State":
        return replace(self, segments=tuple(s for s in self.segments if s.number != number))

    def with_totals(self, moved: Mapping[str, int]) -> "State":
        totals = {name: self.total(name) + moved.get(name, 0) for name in {**self.totals, **moved}}
        return replace(self, totals=totals)

    def with_run(
        self, run_id: str | None, *, finished: tuple[str, ...] = (), rounds: int = 0, pages: int = 0
    ) -> "State":
        if run_id is None:
            return self
        before = self.run(run_id)
        after = Run((*before.finished, *finished), before.rounds + rounds, before.pages + pages)
        others = [(name, run) for name, run in self.runs.items() if name != run_id]
        return replace(self, runs=dict([*others, (run_id, after)][-REMEMBERED_RUNS:]))


def encode(state: State) -> bytes:
    text = json.dumps(state, default=_fields, allow_nan=False)
    _validate(json.loads(text))  # a commit that cannot be read back would stop the crawl
    return text.encode() + b"\n"


def decode(data: bytes, path: str, upgrade: Callable[[Record], Record]) -> State:
    """Reads a commit. One of an older format goes through `upgrade` first."""
    try:
        record = json.loads(data)  # pydantic's own parser refuses a file name that is not UTF-8
        if record["format"] > FORMAT_VERSION:
            raise StorageError(
                f"{path} has format version {record['format']}, and this sparkcrawl reads up to "
                f"{FORMAT_VERSION}: upgrade sparkcrawl"
            )
        if record["format"] < FORMAT_VERSION:
            record = upgrade(record)
        return _validate(record)
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"the commit {path} is damaged: restore it, or remove it to return to the one before"
        ) from error


def _validate(record: Record) -> State:
    if missing := vars(State()).keys() - record.keys():
        raise KeyError(missing)
    return _adapter().validate_python(record, extra="forbid")


@cache
def _adapter() -> "TypeAdapter[State]":
    from pydantic import TypeAdapter  # late: `--help` and executors read no commit

    return TypeAdapter(State)


def _fields(value: object) -> dict[str, Any]:
    if not is_dataclass(value):
        raise TypeError(f"cannot record {value!r}")
    return vars(value)
