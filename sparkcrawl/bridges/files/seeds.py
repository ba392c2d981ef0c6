"""Finds, reads and cleans seeds, before anything in the crawl is touched.

Files are read on the driver, as a stream, and a DataFrame on executors. Some of a seed's fields are
options, which set its score, schedule and depth. The rest are its metadata.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparkcrawl.bridges.files.entries import (
    ENTRIES,
    MISSING,
    Fields,
    Wanted,
    as_url,
    has_extra_text,
    identifier,
    looks_like_seed,
    readings,
    storable,
    unwrap,
)
from sparkcrawl.bridges.files.forms import line_entries, open_listing
from sparkcrawl.bridges.files.records import record_entries
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import RejectedSeed
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.store.filesystem import is_local, is_web_address, locate
from sparkcrawl.store.schema import DOUBLE, LONG, SEEDS, TEXT
from sparkcrawl.values import parse_duration, parse_truth
from sparkcrawl.web.urls.batch import check_batch
from sparkcrawl.web.urls.policy import MAX_HREF_LENGTH, Target, UrlPolicy

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_MAX_INT = 2**31 - 1
_MAX_SCORE = float(np.finfo(np.float32).max)
_PLAIN_SCORE = r"^-?[0-9]{1,20}(?:\.[0-9]{1,30})?(?:[eE]-[0-9]{1,2})?$"

_DATAFRAME = "DataFrame"
_SCHEME = re.compile(r"[a-z][a-z0-9+-]*://|(?:mailto|tel|javascript|data|file):", re.IGNORECASE)
_SITEMAP_OR_FEED = (
    r"(?i)^https?://[^/]+/(?:[^?]*sitemap[^?]*\.xml|(?:[^?]*/)?sitemap[^/?]*\.txt"
    r"|(?:[^?]*/)?(?:feed|rss|atom)\.xml|[^?]*\.(?:rss|atom))(?:\.gz)?(?:\?|$)"
)

SHOWN_REJECTIONS: Final = 10

_CREDENTIALS = re.compile(r"(?<=//)[^/\s]{1,1000}@")
_CLEANERS: Final = 3  # threads
_FILE_BYTES: Final = 48 * 2**20  # in memory, where a task may take a whole file
_PROVENANCE: Final = ("rejected", "source", "line")

ACCEPTED_SEEDS: Final = pa.schema(
    [*(each for each in SEEDS if each.name not in _PROVENANCE), ("position", LONG)]
)


@dataclass
class SeedCounts:
    """Counts what became of the seeds that were read, and keeps a few of the rejected ones."""

    accepted: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    examples: list[RejectedSeed] = field(default_factory=list)

    def reject(self, rows: Iterable[dict[str, Any]]) -> None:
        for row in rows:
            text = _CREDENTIALS.sub("***@", row["url"] or "")[:200]
            self.examples.append(
                RejectedSeed(
                    source=row["source"], line=row["line"], text=text, reason=row["rejected"]
                )
            )


def find_seeds(spark: "SparkSession | None", seeds: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the URLs among some arguments, and the files that the others name."""
    urls, paths = [], []
    for seed in seeds:
        if not seed.strip():
            raise InputError("a seed is empty")
        if is_web_address(seed):
            urls.append(seed)
        elif (found := _files_at(spark, seed)) is not None:
            paths += found
        elif is_local(seed) and looks_like_seed(seed):
            urls.append(seed)
        else:
            raise InputError(f"no such seed file or folder: {seed}")
    return urls, paths


def _files_at(spark: "SparkSession | None", seed: str) -> list[str] | None:
    """Returns a folder's files at any depth, less hidden ones and the likes of `_SUCCESS`."""
    path = locate(seed)
    files = open_filesystem(spark, path)

    def walk(folder: str) -> Iterator[str]:
        for entry in files.entries(folder):
            if not entry.name.startswith((".", "_", "~$")):
                inner = f"{folder}/{entry.name}"
                yield from walk(inner) if entry.is_folder else [inner]

    found = files.stat(path)
    return None if found is None else list(walk(path)) if found.is_folder else [path]


def write_seeds(
    spark: "SparkSession", seeds: Sequence[str], column: str | None, policy: UrlPolicy, into: Path
) -> SeedCounts:
    """Writes the usable seeds into a local folder, as Parquet files of `ACCEPTED_SEEDS`."""
    seed_counts, pending = SeedCounts(), []
    for batch in _cleaned_batches(_raw_batches(spark, *find_seeds(spark, seeds), column), policy):
        pending.append(_accepted_seeds(batch, seed_counts))
        if sum(batch.nbytes for batch in pending) >= _FILE_BYTES:
            _write_parquet(pending, into / f"{seed_counts.accepted:015}.parquet")
            pending = []
    if any(batch.num_rows for batch in pending):
        _write_parquet(pending, into / f"{seed_counts.accepted:015}.parquet")
    return seed_counts


def _raw_batches(
    spark: "SparkSession", urls: Sequence[str], paths: Sequence[str], column: str | None
) -> Iterator[pa.RecordBatch]:
    if urls:
        yield seeds_from_lines(urls, "arguments")
    for path in paths:
        try:
            with open_filesystem(spark, path).open(path) as file:
                yield from read_seeds(file, path, column)
        except StorageError as error:
            raise InputError(str(error)) from error


def _cleaned_batches(
    batches: Iterable[pa.RecordBatch], policy: UrlPolicy
) -> Iterator[pa.RecordBatch]:
    """Yields the batches cleaned, in order. Threads help, since Arrow mostly works off the GIL."""
    with ThreadPoolExecutor(_CLEANERS) as pool:
        under_way: deque[Future[pa.RecordBatch]] = deque()
        for batch in batches:
            under_way.append(pool.submit(clean_seeds, batch, policy))
            if len(under_way) > _CLEANERS:
                yield under_way.popleft().result()
        yield from (each.result() for each in under_way)


def _accepted_seeds(batch: pa.RecordBatch, seed_counts: SeedCounts) -> pa.RecordBatch:
    if batch["rejected"].null_count < batch.num_rows:
        rejected = batch.filter(batch["rejected"].is_valid())
        seed_counts.reasons.update(rejected["rejected"].to_pylist())
        seed_counts.reject(
            rejected.slice(0, SHOWN_REJECTIONS - len(seed_counts.examples)).to_pylist()
        )
        batch = batch.filter(batch["rejected"].is_null())
    first, seed_counts.accepted = seed_counts.accepted, seed_counts.accepted + batch.num_rows
    positions = pa.array(np.arange(first, seed_counts.accepted))
    return pa.record_batch(
        [*(batch[name] for name in ACCEPTED_SEEDS.names[:-1]), positions], schema=ACCEPTED_SEEDS
    )


def _write_parquet(batches: Sequence[pa.RecordBatch], path: Path) -> None:
    try:
        pq.write_table(
            pa.Table.from_batches(batches), path, use_dictionary=False, store_schema=False
        )
    except OSError as error:
        raise StorageError(f"cannot write the seeds to {path.parent}: {error}") from error


def read_seeds(source: BinaryIO, name: str, column: str | None = None) -> Iterator[pa.RecordBatch]:
    """Yields the seeds of a file in any form, as batches of `ENTRIES`."""
    with open_listing(source, Wanted(name, column)) as listing:
        for batch in listing.batches:
            yield _with_decimal_points(batch) if listing.decimal_comma else batch


def _with_decimal_points(batch: pa.RecordBatch) -> pa.RecordBatch:
    rows, names, values = Fields.of(batch["fields"])
    pointed = pc.replace_substring_regex(values, r"^(-?\d+),(\d+)$", r"\1.\2")
    values = pc.if_else(pc.is_in(names, pa.array(_SCORE_NAMES)), pointed, values)
    fields = Fields(rows, names, values).to_maps(batch.num_rows)
    return pa.record_batch([batch["url"], fields, *batch.columns[2:]], schema=ENTRIES)


def seeds_from_lines(lines: Sequence[str], source: str) -> pa.RecordBatch:
    return line_entries(pa.array(map(storable, lines), TEXT), source)


def seeds_from_batch(batch: pa.RecordBatch, column: str | None = None) -> pa.RecordBatch:
    """Returns part of a user's DataFrame as `ENTRIES`. Its rows have no line."""
    return record_entries(batch, Wanted(_DATAFRAME, column).find(batch.schema.names), _DATAFRAME)


def url_column(names: Sequence[str], column: str | None = None) -> str:
    """Returns the column that `seeds_from_batch` will take the URLs from."""
    return names[Wanted(_DATAFRAME, column).find(names)]


def clean_seeds(batch: pa.RecordBatch, policy: UrlPolicy) -> pa.RecordBatch:
    """Turns `ENTRIES` into `SEEDS`. A rejected seed keeps its text as it was written."""
    written = batch["url"].cast(TEXT)
    targets = check_batch(_domains_as_urls(written), policy, lambda text: _check_seed(text, policy))
    seeds = _read_options(batch["fields"].cast(ENTRIES.field("fields").type))
    rejected = pc.coalesce(batch["rejected"].cast(TEXT), targets["rejected"], seeds["rejected"])
    urls = pc.if_else(rejected.is_null(), targets["url"], written)
    seeds |= {
        "url": urls,
        "host": targets["host"],
        "domain": targets["domain"],
        "sitemap": pc.coalesce(seeds["sitemap"], pc.match_substring_regex(urls, _SITEMAP_OR_FEED)),
        "rejected": rejected,
        "source": batch["source"],
        "line": batch["line"],
    }
    return pa.record_batch([seeds[name] for name in SEEDS.names], schema=SEEDS)


def _domains_as_urls(texts: pa.Array) -> pa.Array:
    """Does for a plain list of domains what `as_url` would, at the speed of Arrow."""
    is_domain = pc.match_substring_regex(texts, r"^(?:[a-z0-9-]+\.)+[a-z]{2,}$")
    if not pc.any(is_domain).as_py():
        return texts
    return pc.if_else(is_domain, pc.binary_join_element_wise("https://", texts, "/", ""), texts)


def _check_seed(text: str, policy: UrlPolicy) -> Target | str:
    if len(text) > MAX_HREF_LENGTH:
        return "too_long"
    text = unwrap(text)
    url = as_url(text)
    if url is None:
        return "not_http" if _SCHEME.match(text) else "not_a_url"
    if has_extra_text(url):
        return "extra_text"
    return policy.check(url) or "not_a_url"


class _Option(NamedTuple):
    column: str
    read: Callable[[str], float | None]


def _read_options(maps: pa.MapArray) -> dict[str, pa.Array]:
    """Returns the options' columns, `metadata`, and `rejected` where a value is unreadable."""
    count = len(maps)
    fields = Fields.of(maps)
    fields = fields.where(pc.not_equal(fields.values, "").fill_null(False))
    written = pc.dictionary_encode(fields.names)
    names = np.array([identifier(name) for name in written.dictionary.to_pylist()], object)
    codes = written.indices.to_numpy()
    values: dict[str, Any] = {}
    rejected = pa.nulls(count, TEXT)
    for name in filter(set(names).__contains__, _OPTIONS):
        option, given = _OPTIONS[name], fields.where((names == name)[codes])
        given = given.where(pc.invert(pc.is_in(pc.ascii_upper(given.values), pa.array(MISSING))))
        numbers = _option_numbers(given.values, option)
        values.setdefault(option.column, np.full(count, np.nan))[given.rows] = numbers
        if (unreadable := given.rows[np.isnan(numbers)]).size:
            is_bad = np.isin(np.arange(count), unreadable)
            rejected = pc.if_else(is_bad, f"bad_{option.column}", rejected)
    options = {
        column: _option_column(column, values.get(column), count) for column in _OPTION_COLUMNS
    }
    options["interval"] = pc.coalesce(options["fixed_interval"], options["interval"])
    is_metadata = np.array([name not in _OPTIONS for name in names], bool)[codes]
    return options | {"metadata": fields.where(is_metadata).to_maps(count), "rejected": rejected}


def _option_numbers(texts: pa.Array, option: _Option) -> Any:
    """Parses texts as numbers, with NaN for an unreadable one."""
    if option.column == "score" and pc.all(pc.match_substring_regex(texts, _PLAIN_SCORE)).as_py():
        return texts.cast(DOUBLE).to_numpy()  # scores may all differ, unlike the other options
    distinct = pc.dictionary_encode(texts)
    numbers = np.array([option.read(text) for text in distinct.dictionary.to_pylist()], float)
    return numbers[distinct.indices.to_numpy()]


def _option_column(name: str, numbers: Any, count: int) -> pa.Array:
    kind = SEEDS.field(name).type
    if numbers is None:
        return pa.nulls(count, kind)
    return pa.array(numbers, mask=np.isnan(numbers)).cast(kind)


def _parse_score(text: str) -> float | None:
    values = readings(text)
    is_clear = len(values) == 1 or (bool(values) and "," not in text)
    return values[0] if is_clear and abs(values[0]) <= _MAX_SCORE else None


def _parse_count(text: str) -> float | None:
    """Parses a whole number. `86,400` has a thousands separator, not three decimals."""
    value = max(readings(text), default=-1.0)
    return value if value.is_integer() and 0 <= value <= _MAX_INT else None


def _parse_seconds(text: str) -> float | None:
    seconds = parse_duration(text[:64])
    if seconds is None:
        return _parse_count(text)
    return round(seconds) if seconds <= _MAX_INT else None


def _parse_nutch_depth(text: str) -> float | None:
    """Parses Nutch's `_maxdepth_`, which counts a seed as depth 1."""
    depth = _parse_count(text)
    return None if depth is None else max(depth - 1, 0)


# These go by the field's identifier. Of two that set one column, the later wins.
_OPTIONS = {
    "nutch_score": _Option("score", _parse_score),
    "score": _Option("score", _parse_score),
    "nutch_fetchinterval": _Option("interval", _parse_seconds),
    "interval": _Option("interval", _parse_seconds),
    "nutch_fetchinterval_fixed": _Option("fixed_interval", _parse_seconds),
    "fixed_interval": _Option("fixed_interval", _parse_seconds),
    "_maxdepth_": _Option("max_depth", _parse_nutch_depth),
    "maxdepth": _Option("max_depth", _parse_count),
    "max_depth": _Option("max_depth", _parse_count),
    "sitemap": _Option("sitemap", parse_truth),
}
_OPTION_COLUMNS = tuple({option.column: None for option in _OPTIONS.values()})
_SCORE_NAMES = [name for name, option in _OPTIONS.items() if option.column == "score"]
