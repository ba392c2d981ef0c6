"""The export command, which writes a plain copy of a table for other tools.

It leaves out the pages that the operator's rules forbid, and by default those that opt out.
"""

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
from typing import Any, Final, NotRequired, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType

from sparkcrawl.bridges.markdown import FRONT_MATTER, file_content, file_path
from sparkcrawl.bridges.warc import warc_records
from sparkcrawl.commands.query import JSON_OPTIONS, view
from sparkcrawl.config import Config
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import AnySummary, Repeatable
from sparkcrawl.spark import sql
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.spark.optimizer import broadcast_if_few, hashed
from sparkcrawl.spark.sql import URL_KEY, assign, instant
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.parse import parse_content
from sparkcrawl.stages.repeats import RESPONSE_TABLES
from sparkcrawl.stages.robots import apply_rules, newest_files
from sparkcrawl.stages.rules import checked_rule
from sparkcrawl.store import schema
from sparkcrawl.store.blobs import write_blobs
from sparkcrawl.store.filesystem import TEMPORARY_NAME, is_local, locate, temporary_name
from sparkcrawl.store.log import fingerprint
from sparkcrawl.store.state import State, TableParts, distinct
from sparkcrawl.store.tables import PartWriter, with_repeats, write_options
from sparkcrawl.web.extract import signals
from sparkcrawl.web.http.result import CUT_BODY
from sparkcrawl.web.urls.policy import UrlPolicy

FORMATS: Final = ("parquet", "jsonl", "warc", "markdown")

# These columns identify one stored response, and what was parsed from it.
_RESPONSE: Final = [*URL_KEY, "segment"]
# The tables that have a page's words or body, each with the columns that identify the page.
_PAGE_COLUMNS: Final = {
    "documents": URL_KEY,
    "pages": URL_KEY,
    "content": _RESPONSE,
    "links": ["source_host", "source"],
}

# A rule for another company's bot does not address us, and a TDM policy only states terms.
_OPTS_OUT: Final = (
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

_MARKDOWN_BATCH_ROWS: Final = 4  # each may have 10 MB
_WARC_CHUNK_BYTES: Final = 1024 * 1024
# The names that an unfinished export may have left in its folder.
_OUR_FILES: Final = r"\.?part-\d+-.*|crawl-\w+\.warc\.gz|_temporary"


class ExportSummary(Repeatable):
    folder: str
    files: int
    bytes: int
    opted_out: NotRequired[int]  # pages that were left out, since their sites ask for that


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
    rows = view(context.reader, state, table, context.config.partition.mode, context.clock.now())
    _check_format(table, rows, format, segment)
    if segment is not None:
        rows = rows.where(f"segment = {segment}")
    if where is not None:
        rows = rows.where(checked_rule("--where", where, rows, BooleanType))
    into = Destination(context, folder, (table, format, segment, version, where, include_opted_out))

    def write() -> ExportSummary:
        if table not in _PAGE_COLUMNS:
            return _write_rows(rows, format, into)
        with context.caching() as keep:
            screen = _PageScreen(context, table, state, keep)
            kept, opted_out = screen.without_forbidden(rows), 0
            if not include_opted_out:
                kept, opted_out = screen.without_opted_out(kept)
            if format == "warc":
                kept = _with_broken(kept, context.reader.table(state, "fetches"))
            return {**_write_rows(kept, format, into), "opted_out": opted_out}

    return into.fill(write, makes=_OUR_FILES, in_the_way=".*")


def _check_format(table: str, rows: DataFrame, format: str, segment: int | None) -> None:
    if format not in FORMATS:
        raise InputError(f"no format {format!r}: there are {', '.join(FORMATS)}")
    if format == "warc" and table != "content":
        raise InputError(f"only the table content can be written as WARC, not {table}")
    if format == "markdown" and "main_text" not in rows.columns:
        raise InputError(f"only documents and pages can be written as Markdown, not {table}")
    if segment is not None and "segment" not in rows.columns:
        raise InputError(f"the table {table} is not kept by segment")


class Destination:
    """The folder that an export writes into.

    An export makes no commit, so under a run id a receipt in the folder records that it finished.
    """

    def __init__(self, context: CrawlContext, folder: str | Path, arguments: object) -> None:
        self.path = locate(folder)
        self.files = open_filesystem(context.callers_spark, self.path)
        command = fingerprint((context.log.root, context.run_id, arguments))
        self._receipt = f"{self.path}/_export-{command}" if context.run_id else None

    def fill(self, write: Callable[[], AnySummary], *, makes: str, in_the_way: str) -> AnySummary:
        """Calls `write`, unless this run has finished the same export.

        Args:
            makes: A pattern for the names that `write` makes. An unfinished try's are deleted.
            in_the_way: A pattern for the names that must not be there before the first try.
        """
        if (found := self.files.stat(self.path)) and not found.is_folder:
            raise InputError(f"{self.path} is a file, not a folder")
        if self._receipt and (said := self.files.read(self._receipt)) is not None:
            with suppress(ValueError):  # an export that did not end left it empty
                return cast(AnySummary, {**json.loads(said), "already_done": True})
            for path in self._paths_matching(f"{makes}|{TEMPORARY_NAME}"):
                self.files.delete(path)
        elif taken := self._paths_matching(in_the_way):
            raise InputError(f"{taken[0]} exists already: export into a new or empty folder")
        self._write_receipt("")
        summary = write()
        self._write_receipt(json.dumps(summary))
        return summary

    def _paths_matching(self, pattern: str) -> list[str]:
        names = self.files.names(self.path)
        return [f"{self.path}/{name}" for name in names if re.fullmatch(pattern, name, re.DOTALL)]

    def _write_receipt(self, text: str) -> None:
        if self._receipt:
            self.files.write(self._receipt, text.encode())


# Leaving pages out.


class _PageScreen:
    """Screens rows of a table as of one commit, by what the latest commit knows of their pages."""

    def __init__(
        self,
        context: CrawlContext,
        table: str,
        state: State,
        keep: Callable[[DataFrame], DataFrame],
    ) -> None:
        self._context, self._reader = context, context.reader
        self._table, self._columns = table, _PAGE_COLUMNS[table]
        self._id_columns = _RESPONSE[: len(self._columns)]
        self._state, self._latest = state, context.log.read()
        self._keep = keep

    def without_forbidden(self, rows: DataFrame) -> DataFrame:
        """Returns the rows, less those of URLs that the operator's rules now forbid."""
        if self._table == "content":
            urls = self._reader.table(self._state, "content")
        else:
            pages = self._reader.table(self._state, self._parsed_table)
            is_sitemap = "outcome = 'sitemap'" if "outcome" in pages.columns else "false"
            urls = pages.withColumn("sitemap", F.expr(is_sitemap))
        forbidden = _forbidden_by_operator(urls, self._context.policy)
        return self._without(rows, self._keep(forbidden))

    def without_opted_out(self, rows: DataFrame) -> tuple[DataFrame, int]:
        """Returns the rows, less those of pages that opt out, and the number of those pages."""
        page_ids = self._keep(rows.select(*self._columns).toDF(*self._id_columns).distinct())
        robots, agent = self._reader.table(self._latest, "robots"), self._context.config.fetch.agent
        by_site = page_ids.join(_refused_by_site(page_ids, robots, agent), URL_KEY, "left_semi")
        by_page = page_ids.join(self._refused_by_page(page_ids), self._id_columns, "left_semi")
        refused = self._keep(by_site.unionByName(by_page).select(*self._id_columns))
        return self._without(rows, refused), refused.select("url").distinct().count()

    @property
    def _parsed_table(self) -> str:
        return "documents" if self._table == "documents" else "pages"

    def _refused_by_page(self, page_ids: DataFrame) -> DataFrame:
        context, pages = self._context, self._reader.table(self._latest, "pages")
        if self._table != "content":
            own = self._reader.table(self._state, self._parsed_table)
            both = own.select(*URL_KEY, "optouts").union(pages.select(*URL_KEY, "optouts"))
            return both.where(_OPTS_OUT)
        stored, repeats = (
            distinct(self._state.table(name).parts, self._latest.table(name).parts)
            for name in RESPONSE_TABLES
        )
        content = with_repeats(self._reader, self._reader.scan("content", stored), repeats)
        wanted = content.join(self._ready_to_join(page_ids.select(*URL_KEY)), URL_KEY, "left_semi")
        now = context.clock.now()
        return _refused_responses(wanted, pages, context.config, context.policy, now)

    def _without(self, rows: DataFrame, page_ids: DataFrame) -> DataFrame:
        columns = self._columns[: len(page_ids.columns)]
        kept = rows.join(self._ready_to_join(page_ids.toDF(*columns)), columns, "left_anti")
        return kept.select(*(f"`{name}`" for name in rows.columns))  # a join puts its columns first

    def _ready_to_join(self, page_ids: DataFrame) -> DataFrame:
        return broadcast_if_few(page_ids, page_ids.count())


def _forbidden_by_operator(urls: DataFrame, policy: UrlPolicy) -> DataFrame:
    """Returns the URLs that the operator's rules forbid. `sitemap` marks the sitemaps."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = batch.to_pylist()
            found = [row for row in rows if policy.forbids(row["url"], row["host"], row["sitemap"])]
            yield pa.RecordBatch.from_pylist(found, _URLS)

    return urls.select(*URL_KEY, "sitemap").mapInArrow(task, sql.ddl(_URLS))


def _refused_by_site(urls: DataFrame, robots: DataFrame, agent: str) -> DataFrame:
    """Returns the URLs that the latest robots.txt forbids, or that it or tdmrep.json opts out."""
    ruled = apply_rules(urls, newest_files(robots), agent)
    return ruled.where(f"NOT allowed OR {_OPTS_OUT}").select(*URL_KEY)


def _refused_responses(
    content: DataFrame, pages: DataFrame, config: Config, policy: UrlPolicy, now: datetime
) -> DataFrame:
    """Returns the responses that opt out or are `noindex`, and all of a URL's if its latest does.

    `pages` has only a URL's latest response, and none once it is gone, so the others are parsed.
    """
    unparsed = content.join(hashed(pages.select(*_RESPONSE)), _RESPONSE, how="left_anti")
    bare = replace(config, parse=replace(config.parse, main_text="off", function=None), fields={})
    parsed = parse_content(
        assign(unparsed, robots_optouts="CAST(NULL AS array<string>)"), bare, policy
    )
    columns = _SIGNALS.names
    said = (
        pages.select(*columns)
        .union(parsed.select(*columns))
        .union(_header_signals(content, config.fetch.agent))
    )
    refuses = f"(noindex OR unavailable_after <= {instant(now)} OR {_OPTS_OUT}) IS TRUE"
    latest = f"first({refuses}) OVER (PARTITION BY host, url ORDER BY segment DESC, {refuses} DESC)"
    return assign(said, refused=f"{refuses} OR {latest}").where("refused").select(*_RESPONSE)


def _header_signals(content: DataFrame, agent: str) -> DataFrame:
    """Returns what each response's headers say, which `pages` lacks for a body it cannot read."""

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

    return content.select(*_RESPONSE, "headers").mapInArrow(task, sql.ddl(_SIGNALS))


# Writing the formats.


def _write_rows(rows: DataFrame, format: str, into: Destination) -> ExportSummary:
    if format == "markdown":
        return _write_markdown(rows, into)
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


def _write_markdown(pages: DataFrame, into: Destination) -> ExportSummary:
    """Writes a file for each page.

    Spark cannot name a file for each row, so it writes a draft, which the driver streams.
    """
    for entry in into.files.entries(into.path):
        if entry.is_folder and not entry.name.startswith(("_", ".")):  # of an unfinished export
            into.files.delete(f"{into.path}/{entry.name}")
    described = (name for name in FRONT_MATTER if name in pages.columns)
    ours = schema.DOCUMENTS if "anchors" in pages.columns else schema.PAGES
    fields = (f"`{name}`" for name in pages.columns if name not in ours.names)
    body = "if(main_text != '', main_text, text) text"
    rows = pages.selectExpr(*described, *fields, body).where("text IS NOT NULL")
    draft, summary = temporary_name(), ExportSummary(folder=into.path, files=0, bytes=0)
    try:
        for page in _streamed_rows(into, PartWriter(into.files, into.path).plain(rows, draft)):
            content = file_content(page)
            _write_file(into, file_path(page["url"]), content)
            summary["files"] += 1
            summary["bytes"] += len(content)
    finally:
        into.files.delete(f"{into.path}/{draft}")
    return summary


def _streamed_rows(into: Destination, parts: TableParts) -> Iterator[dict[str, Any]]:
    for path in (f"{into.path}/{part.folder}/{name}" for part in parts for name in part.files):
        with into.files.open(path) as file:
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(_MARKDOWN_BATCH_ROWS):
                yield from batch.to_pylist()


def _write_file(into: Destination, name: str, content: bytes) -> None:
    if not is_local(into.path):
        into.files.write(f"{into.path}/{name}", content)
        return
    path = Path(into.path, name)
    try:  # directly, since waiting for the disk after each file would take most of the time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def _with_broken(content: DataFrame, fetches: DataFrame) -> DataFrame:
    """Adds `broken`, which is true of the few responses whose connection broke."""
    broken = fetches.where(f"reason = '{CUT_BODY}' AND outcome = 'fetched'")
    flags = broken.selectExpr(*_RESPONSE, "true broken").distinct()
    return content.join(F.broadcast(flags), _RESPONSE, how="left")


def _warc_chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields one partition's WARC file, in the pieces that `write_blobs` takes."""
    rest = (batch for batch in batches if batch.num_rows)
    if (first := next(rest, None)) is None:
        return
    name, record = f"crawl-{uuid.uuid4().hex[:16]}.warc.gz", b""
    for record in warc_records(chain([first], rest)):
        for start in range(0, len(record), _WARC_CHUNK_BYTES):
            yield pa.record_batch(
                {"name": [name], "data": [record[start : start + _WARC_CHUNK_BYTES]]}
            )
    if not record.endswith(b"\0"):  # as `write_blobs` requires
        yield pa.record_batch({"name": [name], "data": [gzip.compress(b"")]})
