"""The command `warc import`, which is a round whose responses come from files.

Tasks read the files into `captures`, and `stages/imports.py` chooses among those. The chosen ones
become a fetched segment in one commit. Parse, update and index then treat it as any other.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Final, TypedDict

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from sparkcrawl.bridges.warc.captures import ReadJob, read_captures
from sparkcrawl.bridges.warc.files import Archive, find_archives, task_rows
from sparkcrawl.commands.rounds import check_after_fetch
from sparkcrawl.errors import InputError
from sparkcrawl.results import RoundSummary
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sizing import fitted_parser, task_slots
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages import imports, loop
from sparkcrawl.stages.changes import HAS_CONTENT, IMPORTED, replacing
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import apply_changes, expect_changes, pages_stored
from sparkcrawl.stages.fetch import close_fetch
from sparkcrawl.stages.index import index
from sparkcrawl.stages.inject import check_room_for_crawl
from sparkcrawl.stages.parse import hash_again_if_due
from sparkcrawl.stages.repeats import latest_bodies
from sparkcrawl.stages.robots import RULED, apply_rules, newest_files
from sparkcrawl.stages.update import is_imported
from sparkcrawl.store import schema
from sparkcrawl.store.state import Segment, State, TableParts
from sparkcrawl.store.transaction import SCRATCH, Transaction
from sparkcrawl.values import DAY
from sparkcrawl.web.fetcher.replay import ReplayJob, replay

_REPLAYED: Final = ("fetches", "content", "repeats", "pages")
_MOST_FILES_NAMED: Final = 20


Groups = list[dict[str, Any]]


class ImportCounts(TypedDict):
    files: int
    captures: int  # the responses and revisits that were read
    imported: int  # of those, the ones that are now their URL's latest
    skipped: dict[str, int]  # the others, by reason, less robots.txt and tdmrep.json
    site_files: int  # origins with a newer robots.txt or tdmrep.json
    damaged: int  # records that could not be read
    damaged_files: dict[str, int]  # the first few files that have any
    new_urls: int  # of captures. The round's own are those of links


class WarcImportSummary(ImportCounts):
    rounds: list[RoundSummary]  # none if nothing was new; two if a killed import had left one


def warc_import(
    context: CrawlContext, paths: str | Path | Iterable[str | Path]
) -> WarcImportSummary:
    """Imports files. No run id is needed for a second call to repeat nothing."""
    listed = [str(paths)] if isinstance(paths, str | Path) else list(map(str, paths))
    if not listed:
        raise InputError("warc import needs a PATH: a WARC file, a folder or a glob")
    archives = find_archives(context.callers_spark, listed)
    check_room_for_crawl(context.log, [each.path for each in archives])
    context.check_policy()
    check_after_fetch(context)
    with context.claim("warc import", create=True):
        _refuse_open_rounds(context.log.read())
        index(context)  # an earlier command may have ended between update and index
        rounds = _finish_rounds(context, time.monotonic())
        hash_again_if_due(context)
        started = time.monotonic()
        with context.transaction() as txn:
            summary = _import(context, txn, archives)
        return {**summary, "rounds": rounds + _finish_rounds(context, started)}


def _refuse_open_rounds(state: State) -> None:
    """CrawlDb does not show such a round's responses yet, so an older capture could replace one."""
    for segment in state.segments:
        if segment.waits_for("update") and not is_imported(segment):
            raise InputError(
                f"segment {segment.number} is still open: finish its round, or drop it"
            )


def _finish_rounds(context: CrawlContext, started: float) -> list[RoundSummary]:
    if context.log.read().waiting("update") is None:
        return []
    return [loop.finish_round(context, loop.Budget(rounds=1, pages=0, deadline=0, wait=0), started)]


def _import(context: CrawlContext, txn: Transaction, archives: Sequence[Archive]) -> ImportCounts:
    """Reads the files, and commits what is new in them as a segment that waits for parse."""
    started, now, config = time.monotonic(), context.clock.now(), context.config
    number = txn.state.last_segment + 1
    parts = _read(context, txn, archives)
    read = _counts(txn, parts, schema.CAPTURES, "rejected", "damaged_file", "site_file", "outcome")
    rows = sum(group["rows"] for group in read)
    logger.info("warc import: choosing the newest captures")
    expect_changes(txn, rows, urls=txn.state.total("urls") + rows, new_pages=rows)
    captures = txn.reader.scan("captures", parts)
    stored = imports.as_captures(txn.read("content"))

    def with_bodies(wanted: DataFrame, groups: Groups) -> DataFrame:
        sources = captures
        if any(group["is_stored"] for group in groups):
            sources = captures.unionByName(stored, allowMissingColumns=True)
        return imports.with_bodies(wanted, sum(group["rows"] for group in groups), sources)

    with context.caching() as keep:
        whole = assign(captures, source="id")
        if any(group["outcome"] in imports.REVISITS for group in read):
            whole = keep(imports.with_originals(captures, stored))
        robots: TableParts = ()
        if any(group["site_file"] for group in read):
            robots = txn.append("robots", imports.new_site_files(whole, txn.read("robots"), number))
        choices = _choose(context, txn, whole, stored, robots, rows, with_bodies)
    chosen = _counts(txn, choices, imports.CHOICES, "skipped", "is_held", "is_new", "is_stored")
    counts = _summary(len(archives), read, chosen, txn.reader.count(robots))

    decided = txn.reader.files(choices, imports.CHOICES)
    if counts["new_urls"]:
        changes = replacing(txn.read("crawldb"), imports.new_records(decided, config, now))
        apply_changes(txn, changes, now, for_index=False, deduplicate=False)
    taken = [group for group in chosen if not group["skipped"]]
    if (urls := sum(group["rows"] for group in taken)) or robots:
        responses = with_bodies(decided.where("skipped IS NULL"), taken)
        written = _replay(context, txn, responses, number) | {"robots": robots, "fetchlist": ()}
        segment = Segment(number, now.timestamp(), urls, 0, config.partition.mode)
        seconds = time.monotonic() - started
        segment = replace(segment, parts=written, counts={IMPORTED: urls}, fetch_seconds=seconds)
        close_fetch(context, txn, segment)
    if counts["new_urls"] or urls or robots:
        context.commit(txn, "warc import", counts)
    return counts


def _read(context: CrawlContext, txn: Transaction, archives: Sequence[Archive]) -> TableParts:
    logger.info("warc import: reading")
    latest = max(context.clock.now().timestamp(), time.time()) + DAY
    job = ReadJob(archives, context.policy, context.config.fetch.max_body, latest)
    txn.expect(0)
    txn.reader.sizer.include(schema.CATALOG["captures"])
    with task_rows(context.spark, archives, task_slots(context.spark)) as rows:
        return txn.split(rows, partial(_read_task, job=job), ["captures"])["captures"]


def _read_task(
    batches: Iterable[pa.RecordBatch], job: ReadJob
) -> Iterator[tuple[str, pa.RecordBatch]]:
    task = TaskContext.get()
    assert task
    return read_captures(batches, job, task.partitionId())


def _choose(
    context: CrawlContext,
    txn: Transaction,
    captures: DataFrame,
    stored: DataFrame,
    robots: TableParts,
    count: int,
    with_bodies: Callable[[DataFrame, Groups], DataFrame],
) -> TableParts:
    """Writes `imports.CHOICES`. New site files apply to the pages that are stored already too."""
    pages = captures.where("site_file IS NULL AND url IS NOT NULL")
    urls, crawldb = pages.select(*URL_KEY), txn.read("crawldb")
    if robots:
        hosts = txn.reader.scan("robots", robots).select("host")
        covered = crawldb.join(hashed(hosts), "host", how="left_semi")
        urls = urls.union(covered.where(one_of("status", HAS_CONTENT)).select(*URL_KEY))
        count += pages_stored(txn.state)
    urls, agent = urls.distinct(), context.config.fetch.agent
    ruled = txn.reader.files((), RULED)
    if txn.state.table("robots").parts:
        ruled = apply_rules(urls, newest_files(txn.read("robots")), agent)
    held = imports.held_copies(urls, crawldb, txn.read("pages"), stored, context.config)
    with context.caching() as keep:
        candidates = keep(imports.candidates(pages, held))
        rivals = txn.write(SCRATCH, imports.rivals(candidates))
        groups = _counts(txn, rivals, imports.RIVALS, "is_stored")
        responses = with_bodies(txn.reader.files(rivals, imports.RIVALS), groups)
        refusals, bodies = imports.refusals_of(responses, agent), latest_bodies(txn, urls, count)
        return txn.write(SCRATCH, imports.choose(candidates, refusals, ruled, bodies))


def _replay(
    context: CrawlContext, txn: Transaction, responses: DataFrame, number: int
) -> dict[str, TableParts]:
    logger.info(f"warc import: parsing, round {number}")
    config, renders = context.config, context.config.fetch.render != "never"
    parsing = fitted_parser(context.spark, config.parsing)
    job = ReplayJob(number, parsing, context.policy, config.fetch.agent, renders)
    written = txn.split(responses, partial(replay, job=job), _REPLAYED)
    for name, parts in written.items():
        txn.swap(name, new=parts)
    return written


def _counts(txn: Transaction, parts: TableParts, columns: pa.Schema, *by: str) -> Groups:
    return txn.reader.totals(parts, pa.schema(map(columns.field, by)), by=by)


def _summary(files: int, read: Groups, chosen: Groups, site_files: int) -> ImportCounts:
    skipped, damaged = Counter[str](), Counter[str]()
    for group in read:
        if group["damaged_file"]:
            damaged[group["damaged_file"]] += group["rows"]
        elif group["rejected"]:
            skipped[group["rejected"]] += group["rows"]
    captured = [group for group in chosen if not group["is_held"]]
    for group in captured:
        skipped.update({group["skipped"]: group["rows"]} if group["skipped"] else {})
    return {
        "files": files,
        "captures": sum(group["rows"] for group in read) - damaged.total(),
        "imported": sum(group["rows"] for group in captured if not group["skipped"]),
        "skipped": dict(skipped.most_common()),
        "site_files": site_files,
        "damaged": damaged.total(),
        "damaged_files": dict(sorted(damaged.items())[:_MOST_FILES_NAMED]),
        "new_urls": sum(group["rows"] for group in captured if group["is_new"]),
    }
