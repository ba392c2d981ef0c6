"""The inject stage merges seeds into CrawlDb, and creates the crawl if there is none.

`inject` is the transform, and `first_rows` its twin in Arrow, which starts a large crawl. The entry
points are `inject_listed`, for URLs, files and folders, and `inject_frame`, for a DataFrame.
"""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Final, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.bridges.files.seeds import (
    ACCEPTED_SEEDS,
    SHOWN_REJECTIONS,
    SeedCounts,
    clean_seeds,
    seeds_from_batch,
    url_column,
    write_seeds,
)
from sparkcrawl.config import Schedule
from sparkcrawl.errors import InputError
from sparkcrawl.metrics.rounds import record
from sparkcrawl.results import InjectCounts, InjectSummary
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import at, first_of_each
from sparkcrawl.spark.session import adopt
from sparkcrawl.spark.sql import URL_KEY, assign
from sparkcrawl.stages.changes import INJECTED, LOCAL_HOST, as_changes, with_current
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.crawldb import apply_changes, expect_changes
from sparkcrawl.stages.schedule import default_interval, longest_interval
from sparkcrawl.store import buckets, schema
from sparkcrawl.store.filesystem import is_web_address, locate
from sparkcrawl.store.log import LOG_FOLDER, CommitLog
from sparkcrawl.store.state import TableParts
from sparkcrawl.store.transaction import SCRATCH, Transaction

Known = Literal["keep", "update", "overwrite"]

_SETTABLE: Final = ("score", "interval", "fixed_interval", "max_depth", "sitemap", "metadata")
_OWN_INTERVAL: Final = "nvl(seed_fixed_interval, seed_interval)"
_HISTORY: Final = (
    *("reason", "last_fetch", "signature", "modified_at", "failing_since", "etag"),
    *("last_modified", "generated_at", "imported", "on_hold", "redirect_target"),
    *("is_listing", "doubtful_size", "signals", "gist", "notice_hash", "is_alias"),
    "usual_interval",
)
_INPUT_SUFFIXES: Final = (".toml", ".txt", ".csv", ".tsv", ".pem")


def inject(
    crawldb: DataFrame, seeds: DataFrame, known: Known, schedule: Schedule, now: datetime
) -> DataFrame:
    """Returns a CrawlDb change for each seed. No seed may come twice.

    `known` says what becomes of a URL that is in CrawlDb already. It gets depth 0 in any case.
    """
    given = seeds.selectExpr(*URL_KEY, *(f"`{n}` seed_{n}" for n in ("domain", *_SETTABLE)))
    default = default_interval(schedule)
    fresh = {
        **{name: f"seed_{name}" for name in ("domain", *_SETTABLE)},
        **dict.fromkeys(_HISTORY, "NULL"),
        "status": "'unfetched'",
        "score": "coalesce(seed_score, float(1))",
        "interval": f"least(nvl({_OWN_INTERVAL}, {default}), {longest_interval(schedule)})",
        "default_interval": f"if({_OWN_INTERVAL} IS NULL, {default}, 0)",
        "scheduled_wait": "if(old_status IS NULL, NULL, 0)",
        "metadata": "coalesce(seed_metadata, map())",
        "next_fetch": at(now),
        "retries": "0",
    }
    kept = {name: f"`{name}`" for name in fresh}
    if known == "update":
        kept |= _updates(fresh["interval"])
    is_fresh = "true" if known == "overwrite" else "old_status IS NULL"
    values = {name: f"if({is_fresh}, {fresh[name]}, {kept[name]})" for name in fresh}
    rows = with_current(given, crawldb)
    seeded = {
        "depth": "0",
        "hops": "0",
        **dict.fromkeys(("via", "seed_target", "is_foreign"), "NULL"),
    }
    return as_changes(assign(rows, **values, **seeded, outcome=f"'{INJECTED}'"))


def _updates(interval: str) -> dict[str, str]:
    """Returns SQL for a known URL's columns, in which the seed's values replace the stored ones."""
    return {
        **{
            name: f"coalesce(seed_{name}, {name})"
            for name in ("score", "fixed_interval", "max_depth")
        },
        "interval": f"if({_OWN_INTERVAL} IS NULL, `interval`, {interval})",
        "default_interval": f"if({_OWN_INTERVAL} IS NULL, default_interval, 0)",
        "sitemap": "sitemap OR seed_sitemap",
        "metadata": "map_concat(coalesce(metadata, map()), coalesce(seed_metadata, map()))",
    }


def first_rows(
    read: buckets.BucketReader, schedule: Schedule, now: datetime, version: int
) -> Iterator[tuple[str, pa.Table]]:
    """Yields what `inject` makes of one bucket's seeds if CrawlDb is empty, in key order."""
    seeds = read("seeds", ACCEPTED_SEEDS).combine_chunks()
    earliest_wins = seeds.append_column("_version", pc.negate(seeds["position"]))
    seeds = seeds.take(buckets.newest_places(earliest_wins, URL_KEY))
    own, default = (
        pc.coalesce(seeds["fixed_interval"], seeds["interval"]),
        default_interval(schedule),
    )
    hosts = pc.run_end_encode(seeds["host"].combine_chunks())
    is_local = pc.match_substring_regex(hosts.values, LOCAL_HOST)
    values = {
        **{name: seeds[name] for name in (*URL_KEY, "domain", *_SETTABLE)},
        "score": seeds["score"].fill_null(1),
        "interval": pc.min_element_wise(own.fill_null(default), longest_interval(schedule)),
        "default_interval": pc.if_else(own.is_null(), default, 0),
        "is_local_seed": pc.run_end_decode(
            pa.RunEndEncodedArray.from_arrays(hosts.run_ends, is_local)
        ),
    }
    constants = {
        "status": "unfetched",
        "next_fetch": sql.epoch_millis(now) * 1000,
        **dict.fromkeys(("retries", "depth", "hops"), 0),
        **dict.fromkeys(("revived", "_deleted"), False),
        "outcome": INJECTED,
        "_version": version,
    }
    columns = schema.versioned(schema.CHANGES)
    for name, kind in zip(columns.names, columns.types, strict=True):
        if name not in values:
            values[name] = pa.repeat(pa.scalar(constants.get(name), kind), seeds.num_rows)
    yield "crawldb", pa.table(values, columns)


def inject_listed(
    context: CrawlContext, seeds: Sequence[str], known: Known, column: str | None
) -> InjectSummary:
    """Injects seeds that are given as URLs, files or folders."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="sparkcrawl-seeds-") as folder:
        seed_counts = write_seeds(
            context.callers_spark, seeds, column, context.policy, Path(folder)
        )
        check_room_for_crawl(context.log, seeds)

        def rows(txn: Transaction) -> TableParts:
            return txn.write(SCRATCH, Path(folder))

        return _inject(context, rows, seed_counts, known, (seeds, column), started)


def inject_frame(
    context: CrawlContext, seeds: DataFrame, known: Known, column: str | None
) -> InjectSummary:
    """Injects the seeds in a DataFrame."""
    started, policy = time.monotonic(), context.policy
    url_column(seeds.columns, column)
    check_room_for_crawl(context.log)

    def clean(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (clean_seeds(seeds_from_batch(batch, column), policy) for batch in batches)

    with context.caching() as keep:
        rows = adopt(context.spark, seeds).mapInArrow(clean, sql.ddl(schema.SEEDS))
        rows = keep(rows.withColumn("position", F.monotonically_increasing_id()))
        accepted = rows.where("rejected IS NULL").select(*ACCEPTED_SEEDS.names)
        seed_counts = _count_seeds(rows)
        identity = (
            seeds.columns,
            seed_counts.accepted,
            accepted.selectExpr("sum(hash(url))").first(),
        )
        return _inject(context, lambda _: accepted, seed_counts, known, identity, started)


def _count_seeds(rows: DataFrame) -> SeedCounts:
    counts = dict(map(tuple, rows.groupBy("rejected").count().collect()))
    seed_counts = SeedCounts(accepted=counts.pop(None, 0))
    if counts:
        seed_counts.reasons.update(counts)
        seed_counts.reject(
            r.asDict() for r in rows.where("rejected IS NOT NULL").take(SHOWN_REJECTIONS)
        )
    return seed_counts


def _inject(
    context: CrawlContext,
    seeds: Callable[[Transaction], DataFrame | TableParts],
    seed_counts: SeedCounts,
    known: Known,
    identity: object,
    started: float,
) -> InjectSummary:
    def work() -> InjectCounts:
        with context.transaction() as txn:
            now, expected = context.clock.now(), txn.state.total("urls") + seed_counts.accepted
            is_first = not txn.state.table("metrics").parts
            expect_changes(txn, seed_counts.accepted, urls=expected)
            changes = _changes(txn, seeds(txn), expected, known, context.config.schedule, now)
            moved = apply_changes(txn, changes, now, for_index=False)
            counts: InjectCounts = {
                "new": moved["urls"],
                "known": moved["changed"] - moved["urls"],
                "repeated": seed_counts.accepted - moved["changed"],
                "rejected": seed_counts.reasons.total(),
            }
            if is_first:  # round 0 is the crawl's creation; `history` counts later seeds
                values: dict[str, Any] = {**counts, "seconds": time.monotonic() - started}
                record(txn, 0, "inject", values, now)
            return context.commit(txn, "inject", counts)

    _require_a_seed(context, seed_counts)
    counts = context.once("inject", (identity, known), work, create=True)
    return {**counts, "reasons": dict(seed_counts.reasons), "rejections": seed_counts.examples}


def _changes(
    txn: Transaction,
    seeds: DataFrame | TableParts,
    count: int,
    known: Known,
    schedule: Schedule,
    now: datetime,
) -> DataFrame | TableParts:
    """Returns the seeds' changes to CrawlDb. Of seeds with the same URL, the first counts."""
    crawldb = txn.state.table("crawldb")
    if not isinstance(seeds, DataFrame):
        if count >= buckets.LEAST_URLS and not crawldb.parts:
            task = partial(first_rows, schedule=schedule, now=now, version=txn.next_version())
            results = txn.map_buckets("crawldb", {"seeds": seeds}, task)
            if not results.too_large:
                return results.output("crawldb")
        seeds = txn.reader.files(seeds, ACCEPTED_SEEDS)
    distinct = first_of_each(seeds.repartition(crawldb.buckets, "host"), "host, url", "position")
    return inject(txn.read("crawldb"), distinct, known, schedule, now)


def _require_a_seed(context: CrawlContext, seed_counts: SeedCounts) -> None:
    if seed_counts.accepted or seed_counts.reasons["taken_down"]:
        return  # a scheduled job may go on giving seeds that were taken down
    if seed_counts.examples:
        first = seed_counts.examples[0]
        place = f"{first['source']}, line {first['line']}" if first["line"] else first["source"]
        raise InputError(
            f"no usable seed: {seed_counts.reasons.total()} rejected, "
            f"the first as {first['reason']} ({place}: {first['text']!r})"
        )
    if context.log.latest() is None:
        raise InputError("no seeds found: a crawl needs at least one")


def check_room_for_crawl(log: CommitLog, inputs: Sequence[str] = ()) -> None:
    """Raises `InputError` unless the folder has a crawl, or nothing but a new crawl's inputs.

    Other files suggest a mistyped path.
    """
    if log.latest() is not None:
        return
    found = log.files.stat(log.root)
    if found and not found.is_folder:
        raise InputError(f"{log.root} is a file, not a crawl's folder")
    names = [name for name in log.files.names(log.root) if not name.startswith(".")]
    given = [f"{locate(each)}/" for each in inputs if names and not is_web_address(each)]

    def belongs(name: str) -> bool:
        if name in (LOG_FOLDER, "crawl.toml") or ("crawl.toml" in names and _is_input(name)):
            return True
        return any(path.startswith(f"{log.root}/{name}/") for path in given)

    if strangers := [name for name in names if not belongs(name)]:
        raise InputError(
            f"{log.root} is not a crawl, and holds other files, such as {strangers[0]}: "
            "name a new or empty folder"
        )


def _is_input(name: str) -> bool:
    return name.removesuffix(".gz").endswith(_INPUT_SUFFIXES)
