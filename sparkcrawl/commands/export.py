"""The export command: a plain copy of a table, for other tools."""

import gzip
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, Final, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType

from sparkcrawl.bridges.markdown import FRONT_MATTER, file_content, file_path
from sparkcrawl.commands import query
from sparkcrawl.commands.query import JSON_OPTIONS
from sparkcrawl.config import Config
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import AnySummary, ExportSummary
from sparkcrawl.spark import sql
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.spark.sql import URL_KEY, assign, hashed, instant
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.parse import parse_content
from sparkcrawl.stages.robots import apply_rules, newest_files
from sparkcrawl.stages.rules import checked_rule
from sparkcrawl.store import schema
from sparkcrawl.store.blobs import write_blobs
from sparkcrawl.store.filesystem import TEMPORARY_NAME, is_local, locate, temporary_name
from sparkcrawl.store.log import fingerprint
from sparkcrawl.store.state import State, TableParts, distinct
from sparkcrawl.store.tables import PartWriter, write_options
from sparkcrawl.web.extract import signals
from sparkcrawl.web.http.result import CUT_BODY
from sparkcrawl.web.urls.policy import UrlPolicy

# § Decides which stored pages may leave the crawl: by their sites' word, and by the operator's.

# One stored response, and what was parsed from it.
CAPTURE_KEY: Final = [*URL_KEY, "segment"]

# A rule for another company's bot does not address us, and a TDM policy only states terms.
OPTS_OUT: Final = (
    "exists(optouts, it -> NOT (startswith(it, 'robots.txt:') OR startswith(it, 'tdm-policy')))"
)

_SIGNALS: Final = schema.columns(
    host=schema.TEXT,
    url=schema.TEXT,
    segment=schema.INT,
    optouts=schema.TEXTS,
    noindex=schema.BOOL,
    unavailable_after=schema.TIME,
)
_URLS: Final = schema.columns(host=schema.TEXT, url=schema.TEXT)


def forbidden_by_operator(urls: DataFrame, policy: UrlPolicy) -> DataFrame:
    """The URLs that the operator's rules forbid. `sitemap` says which are judged as sitemaps."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = batch.to_pylist()
            found = [row for row in rows if policy.forbids(row["url"], row["host"], row["sitemap"])]
            yield pa.RecordBatch.from_pylist(found, _URLS)

    return urls.select(*URL_KEY, "sitemap").mapInArrow(task, sql.ddl(_URLS))


def refused_by_site(urls: DataFrame, robots: DataFrame, agent: str) -> DataFrame:
    """The URLs that their origin's latest robots.txt forbids, or that it or tdmrep opts out."""
    ruled = apply_rules(urls, newest_files(robots), agent)
    return ruled.where(f"NOT allowed OR {OPTS_OUT}").select(*URL_KEY)


def refused_captures(
    content: DataFrame, pages: DataFrame, config: Config, policy: UrlPolicy, now: datetime
) -> DataFrame:
    """The responses that opt out or are `noindex`, and all those of a URL whose latest one is.

    `pages` has only a URL's latest response, and none once it is gone, so the others are parsed.
    """
    unparsed = content.join(hashed(pages.select(*CAPTURE_KEY)), CAPTURE_KEY, how="left_anti")
    bare = replace(config, parse=replace(config.parse, main_text="off", function=None))
    parsed = parse_content(
        assign(unparsed, robots_optouts="CAST(NULL AS array<string>)"), bare, policy
    )
    columns = _SIGNALS.names
    said = (
        pages.select(*columns)
        .union(parsed.select(*columns))
        .union(_header_signals(content, config.fetch.agent))
    )
    refuses = f"(noindex OR unavailable_after <= {instant(now)} OR {OPTS_OUT}) IS TRUE"
    latest = f"first({refuses}) OVER (PARTITION BY host, url ORDER BY segment DESC, {refuses} DESC)"
    return assign(said, refused=f"{refuses} OR {latest}").where("refused").select(*CAPTURE_KEY)


def _header_signals(content: DataFrame, agent: str) -> DataFrame:
    """What each response's headers say. `pages` lacks that for an image, or an unreadable body."""

    def of_row(row: dict[str, object], headers: dict[str, str]) -> dict[str, object]:
        directives = signals.robots_directives(headers, (), agent)
        return row | {
            "optouts": signals.optouts(headers, (), directives),
            "noindex": "noindex" in directives or "none" in directives,
            "unavailable_after": signals.unavailable_after(directives),
        }

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = [of_row(row, dict(row["headers"] or ())) for row in batch.to_pylist()]
            yield pa.RecordBatch.from_pylist(rows, _SIGNALS)

    return content.select(*CAPTURE_KEY, "headers").mapInArrow(task, sql.ddl(_SIGNALS))


# § Leaves out of an export the pages that their sites, or the operator, do not want passed on.

# The tables that hold a page's words or body, and the columns that name that page.
PAGE_COLUMNS: Final = {
    "documents": URL_KEY,
    "pages": URL_KEY,
    "content": CAPTURE_KEY,
    "links": ["source_host", "source"],
}

# Up to so many keys go to the rows, whose bodies then need no shuffle.
_MOST_TO_BROADCAST: Final = 200_000


class PageScreen:
    """Screens rows of a table as of one commit, by what the latest commit knows of their pages."""

    def __init__(
        self,
        context: CrawlContext,
        table: str,
        state: State,
        keep: Callable[[DataFrame], DataFrame],
    ) -> None:
        self._context, self._reader = context, context.reader
        self._table, self._columns = table, PAGE_COLUMNS[table]
        self._key = CAPTURE_KEY[: len(self._columns)]
        self._state, self._latest = state, context.log.read()
        self._keep = keep

    def without_forbidden(self, rows: DataFrame) -> DataFrame:
        """The rows, less those of URLs that the operator's rules now forbid."""
        if self._table == "content":
            urls = self._reader.table(self._state, "content")
        else:
            pages = self._reader.table(self._state, self._parsed_table)
            is_sitemap = "outcome = 'sitemap'" if "outcome" in pages.columns else "false"
            urls = pages.withColumn("sitemap", F.expr(is_sitemap))
        forbidden = forbidden_by_operator(urls, self._context.policy)
        return self._without(rows, self._keep(forbidden))

    def without_opted_out(self, rows: DataFrame) -> tuple[DataFrame, int]:
        """The rows, less those of pages that opt out; and the number of those pages."""
        keys = self._keep(rows.select(*self._columns).toDF(*self._key).distinct())
        robots, agent = self._reader.table(self._latest, "robots"), self._context.config.fetch.agent
        by_site = keys.join(refused_by_site(keys, robots, agent), URL_KEY, "left_semi")
        by_page = keys.join(self._refused_by_page(keys), self._key, "left_semi")
        refused = self._keep(by_site.unionByName(by_page).select(*self._key))
        return self._without(rows, refused), refused.select("url").distinct().count()

    @property
    def _parsed_table(self) -> str:
        return "documents" if self._table == "documents" else "pages"

    def _refused_by_page(self, keys: DataFrame) -> DataFrame:
        context, pages = self._context, self._reader.table(self._latest, "pages")
        if self._table != "content":
            own = self._reader.table(self._state, self._parsed_table)
            both = own.select(*URL_KEY, "optouts").union(pages.select(*URL_KEY, "optouts"))
            return both.where(OPTS_OUT)
        parts = distinct(*(state.table("content").parts for state in (self._state, self._latest)))
        content = self._reader.scan("content", parts)
        wanted = content.join(self._beside_rows(keys.select(*URL_KEY)), URL_KEY, "left_semi")
        now = context.clock.now()
        return refused_captures(wanted, pages, context.config, context.policy, now)

    def _without(self, rows: DataFrame, keys: DataFrame) -> DataFrame:
        columns = self._columns[: len(keys.columns)]
        kept = rows.join(self._beside_rows(keys.toDF(*columns)), columns, "left_anti")
        return kept.select(*(f"`{name}`" for name in rows.columns))  # a join puts its keys first

    def _beside_rows(self, keys: DataFrame) -> DataFrame:
        return F.broadcast(keys) if keys.count() <= _MOST_TO_BROADCAST else hashed(keys)


# § The folder that an export writes into.


class Destination:
    """An export makes no commit, so under a run id it keeps its record here, in a receipt."""

    def __init__(self, context: CrawlContext, folder: str | Path, arguments: object) -> None:
        self.path = locate(folder)
        self.files = open_filesystem(context.callers_spark, self.path)
        command = fingerprint((context.log.root, context.run_id, arguments))
        self._receipt = f"{self.path}/_export-{command}" if context.run_id else None

    def fill(self, write: Callable[[], AnySummary], *, makes: str, in_the_way: str) -> AnySummary:
        """Patterns name the files that `write` makes, and those that must not be there before."""
        if (found := self.files.stat(self.path)) and not found.is_folder:
            raise InputError(f"{self.path} is a file, not a folder")
        if self._receipt and (said := self.files.read(self._receipt)) is not None:
            with suppress(ValueError):  # an export that did not end left it empty
                return cast(AnySummary, {**json.loads(said), "already_done": True})
            for path in self._holds(f"{makes}|{TEMPORARY_NAME}"):
                self.files.delete(path)
        elif taken := self._holds(in_the_way):
            raise InputError(f"{taken[0]} exists already: export into a new or empty folder")
        self._note("")
        summary = write()
        self._note(json.dumps(summary))
        return summary

    def _holds(self, pattern: str) -> list[str]:
        names = self.files.names(self.path)
        return [f"{self.path}/{name}" for name in names if re.fullmatch(pattern, name, re.DOTALL)]

    def _note(self, text: str) -> None:
        if self._receipt:
            self.files.write(self._receipt, text.encode())


# § Exports pages as Markdown, one file each.

_ROWS_AT_ONCE: Final = 4  # each may hold 10 MB


def write_markdown(pages: DataFrame, into: Destination) -> ExportSummary:
    """Spark cannot name a file for each row, so it writes a draft that the driver streams."""
    for entry in into.files.entries(into.path):
        if entry.is_folder and not entry.name.startswith(("_", ".")):  # of an unfinished export
            into.files.delete(f"{into.path}/{entry.name}")
    described = (name for name in FRONT_MATTER if name in pages.columns)
    body = "if(main_text != '', main_text, text) body"
    rows = pages.selectExpr(*described, body).where("body IS NOT NULL")
    draft, summary = temporary_name(), ExportSummary(folder=into.path, files=0, bytes=0)
    try:
        for page in _streamed(into, PartWriter(into.files, into.path).plain(rows, draft)):
            content = file_content(page)
            _write_markdown(into, file_path(page["url"]), content)
            summary["files"] += 1
            summary["bytes"] += len(content)
    finally:
        into.files.delete(f"{into.path}/{draft}")
    return summary


def _streamed(into: Destination, parts: TableParts) -> Iterator[dict[str, Any]]:
    for path in (f"{into.path}/{part.folder}/{name}" for part in parts for name in part.files):
        with into.files.open(path) as file:
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(_ROWS_AT_ONCE):
                yield from batch.to_pylist()


def _write_markdown(into: Destination, name: str, content: bytes) -> None:
    if not is_local(into.path):
        into.files.write(f"{into.path}/{name}", content)
        return
    path = Path(into.path, name)
    try:  # directly, since waiting for the disk after each file would take most of the time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


# § The export command: a plain copy of a table, for other tools.

FORMATS: Final = ("parquet", "jsonl", "warc", "markdown")

_OUR_FILES: Final = r"\.?part-\d+-.*|crawl-\w+\.warc\.gz|_temporary"
_CHUNK_BYTES: Final = 1024 * 1024


def export(
    context: CrawlContext,
    table: str,
    folder: str | Path,
    format: str,
    segment: int | None,
    version: int | None,
    where: str | None,
    include_opted_out: bool,
) -> ExportSummary:
    state = context.log.read(version)
    context.reader.expect(state)
    rows = query.view(
        context.reader, state, table, context.config.partition.mode, context.clock.now()
    )
    _check(table, rows, format, segment)
    if segment is not None:
        rows = rows.where(f"segment = {segment}")
    arguments: tuple[object, ...] = (table, format, segment, version)
    if where is not None:
        rows = rows.where(checked_rule("--where", where, rows, BooleanType))
        arguments += (where,)  # only then, so that an earlier release's receipts still match
    if include_opted_out:
        arguments += (include_opted_out,)
    into = Destination(context, folder, arguments)

    def write() -> ExportSummary:
        if table not in PAGE_COLUMNS:
            return _write(rows, format, into)
        with context.caching() as keep:
            screen = PageScreen(context, table, state, keep)
            kept, opted_out = screen.without_forbidden(rows), 0
            if not include_opted_out:
                kept, opted_out = screen.without_opted_out(kept)
            if format == "warc":
                kept = _with_broken(kept, context.reader.table(state, "fetches"))
            return {**_write(kept, format, into), "opted_out": opted_out}

    return into.fill(write, makes=_OUR_FILES, in_the_way=".*")


def _with_broken(content: DataFrame, fetches: DataFrame) -> DataFrame:
    """Adds `broken`, which is true of the few responses whose connection broke."""
    broken = fetches.where(f"reason = '{CUT_BODY}' AND outcome = 'fetched'")
    flags = broken.selectExpr(*CAPTURE_KEY, "true broken").distinct()
    return content.join(F.broadcast(flags), CAPTURE_KEY, how="left")


def _write(rows: DataFrame, format: str, into: Destination) -> ExportSummary:
    if format == "markdown":
        return write_markdown(rows, into)
    files, target = into.files, into.path
    if format == "warc":
        chunks = rows.mapInArrow(_warc_chunks, "name string, data binary")
        write_blobs(rows.sparkSession, chunks, target)
    else:
        writer = rows.write.mode("append").options(**write_options(is_local(target)))
        if format == "parquet":
            writer.parquet(files.uri(target))
        else:
            writer.options(**JSON_OPTIONS, compression="none").json(files.uri(target))
    written = [entry for entry in files.entries(target) if not entry.name.startswith((".", "_"))]
    for entry in written if format == "jsonl" else ():
        files.rename(f"{target}/{entry.name}", f"{target}/{entry.name}l")
    return {"folder": target, "files": len(written), "bytes": sum(each.size for each in written)}


def _check(table: str, rows: DataFrame, format: str, segment: int | None) -> None:
    if format not in FORMATS:
        raise InputError(f"no format {format!r}: there are {', '.join(FORMATS)}")
    if format == "warc" and table != "content":
        raise InputError(f"only the table content can be written as WARC, not {table}")
    if format == "markdown" and "main_text" not in rows.columns:
        raise InputError(f"only documents and pages can be written as Markdown, not {table}")
    if segment is not None and "segment" not in rows.columns:
        raise InputError(f"the table {table} is not kept by segment")


def _warc_chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from sparkcrawl.bridges.warc import warc_records

    rest = (batch for batch in batches if batch.num_rows)
    if (first := next(rest, None)) is None:
        return
    name, record = f"crawl-{uuid.uuid4().hex[:16]}.warc.gz", b""
    for record in warc_records(chain([first], rest)):
        for start in range(0, len(record), _CHUNK_BYTES):
            yield pa.record_batch({"name": [name], "data": [record[start : start + _CHUNK_BYTES]]})
    if not record.endswith(b"\0"):  # as `write_blobs` requires
        yield pa.record_batch({"name": [name], "data": [gzip.compress(b"")]})
