"""The export command, which writes a plain copy of a table for other tools.

`stages.extract` says which rows it has. With `--since`, it has only those that have changed.
"""

import gzip
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Final, cast

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.bridges.markdown import FRONT_MATTER, file_content, file_path
from sparkcrawl.bridges.warc.writing import warc_records
from sparkcrawl.commands.changes import vacuumed
from sparkcrawl.commands.query import JSON_OPTIONS
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import AnySummary, ChangeCounts, ExportSummary
from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.spark.sql import assign
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.extract import Choice, Extract, Keep
from sparkcrawl.stages.feed import counted, differences, merged, quoted, total
from sparkcrawl.stages.screen import PAGE_COLUMNS, RESPONSE
from sparkcrawl.store import schema
from sparkcrawl.store.blobs import write_blobs
from sparkcrawl.store.filesystem import TEMPORARY_NAME, FileSystem, is_local, locate, temporary_name
from sparkcrawl.store.history import FED_TABLES, agent_of, last_round, url_lists, versions_at_round
from sparkcrawl.store.log import fingerprint
from sparkcrawl.store.parquet import stream_records
from sparkcrawl.store.tables import PartWriter, write_options
from sparkcrawl.web.http.result import CUT_BODY

FORMATS: Final = ("parquet", "jsonl", "warc", "markdown", "delta")

_WARC_CHUNK_BYTES: Final = 1024 * 1024
# The names that an unfinished export may have left in its folder.
_OUR_FILES: Final = r"\.?part-\d+-.*|crawl-\w+\.warc\.gz|_temporary"


def export(
    context: CrawlContext,
    choice: Choice,
    folder: str | Path,
    format: str,
    version: int | None,
    since: int | None,
) -> ExportSummary:
    state, latest = context.log.read(version), context.log.read()
    context.reader.expect(state)
    with context.caching() as keep:
        extract = Extract(context, choice, state, latest if version is not None else state, keep)
        _check_format(extract, format, since)
        into = Destination(context, folder, (astuple(choice), format, version, since))

        def write() -> ExportSummary:
            if format == "delta":
                summary = _delta_writer()(context, extract, into.files, into.path, keep)
            elif since is not None:
                rows, counts = _since(context, extract, since, keep)
                summary = {**_write_rows(rows, format, into), **counts, "round": last_round(state)}
            elif format == "warc":
                rows = _with_broken(extract.rows, context.reader.table(state, "fetches"))
                summary = _write_rows(rows, format, into)
            else:
                summary = _write_rows(extract.rows, format, into)
            if choice.table in PAGE_COLUMNS:
                summary["opted_out"] = extract.opted_out
            return summary

        if format == "delta":  # which may be given any number of times, and so needs no receipt
            return write()
        return into.fill(write, makes=_OUR_FILES, in_the_way=".*")


def _check_format(extract: Extract, format: str, since: int | None) -> None:
    table, select = extract.choice.table, extract.choice.select
    if format not in FORMATS:
        raise InputError(f"no format {format!r}: there are {', '.join(FORMATS)}")
    if format == "warc" and table != "content":
        raise InputError(f"only the table content can be written as WARC, not {table}")
    if format == "markdown" and "main_text" not in extract.unchosen.columns:
        raise InputError(f"only documents and pages can be written as Markdown, not {table}")
    if select is not None and format in ("warc", "markdown"):
        raise InputError(f"--select is for parquet, jsonl and delta, not {format}")
    if since is not None and format == "delta":
        raise InputError("a Delta table needs no --since: the same export brings it up to date")
    if since is not None and format not in ("parquet", "jsonl"):
        raise InputError(f"--since is for parquet and jsonl, since {format} cannot say a deletion")
    if since is not None and table not in FED_TABLES:
        raise InputError(f"--since is for the tables {', '.join(FED_TABLES)}, not {table}")
    if since is not None or format == "delta":
        _ = extract.key
        if "change" in map(str.lower, extract.schema.names):
            raise InputError("--select: the name change is taken; choose another")


def _delta_writer() -> Callable[[CrawlContext, Extract, FileSystem, str, Keep], ExportSummary]:
    if not find_spec("deltalake"):
        raise InputError("--format delta needs the delta extra: pip install 'sparkcrawl[delta]'")
    from sparkcrawl.commands.delta import export_delta

    return export_delta


def _since(
    context: CrawlContext, now: Extract, number: int, keep: Keep
) -> tuple[DataFrame, ChangeCounts]:
    """Returns the rows that a copy at a round may lack, each with its `change`."""
    log, lists = context.log, context.policy.lists_hash()
    versions = versions_at_round(log, now.state, number, now.choice.table)
    if not versions or 0 < number < log.read().first_whole_round:
        raise vacuumed(log, log.read(), number)
    after, found = keep(now.hashes(now.rows)), []
    for state in versions:
        same_lists = url_lists(state) == lists
        same_agent = agent_of(state) in (None, context.config.fetch.agent)
        choice = now.choice if same_agent else replace(now.choice, include_opted_out=True)
        then = Extract(context, choice, state, state, keep, by_lists=same_lists, like=now)
        before = then.hashes(then.rows)
        # Nothing records which pages other lists or another agent left out.
        if (url_lists(state) and not same_lists) or not same_agent:
            before = assign(before, _hash="bigint(NULL)")
        found.append(differences(before, after, now.key).select(*quoted(now.key), "change"))
    counts = counted(changes := keep(merged(found, now.key)))
    return now.with_change(changes, now.rows, total(counts)), counts


class Destination:
    """The folder that an export writes into.

    An export makes no commit, so under a run id a receipt in the folder records that it finished.
    """

    def __init__(self, context: CrawlContext, folder: str | Path, arguments: object) -> None:
        self.path = locate(folder)
        is_alone = context.config.store.single_writer
        self.files = open_filesystem(context.callers_spark, self.path, single_writer=is_alone)
        if (found := self.files.stat(self.path)) and not found.is_folder:
            raise InputError(f"{self.path} is a file, not a folder")
        command = fingerprint((context.log.root, context.run_id, arguments))
        self._receipt = f"{self.path}/_export-{command}" if context.run_id else None

    def fill(self, write: Callable[[], AnySummary], *, makes: str, in_the_way: str) -> AnySummary:
        """Calls `write`, unless this run has finished the same export.

        Args:
            makes: A pattern for the names that `write` makes. An unfinished try's are deleted.
            in_the_way: A pattern for the names that must not be there before the first try.
        """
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
        parts = PartWriter(into.files, into.path).plain(rows, draft)
        for page in stream_records(into.files, into.path, parts):
            content = file_content(page)
            _write_file(into, file_path(page["url"]), content)
            summary["files"] += 1
            summary["bytes"] += len(content)
    finally:
        into.files.delete(f"{into.path}/{draft}")
    return summary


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
    flags = broken.selectExpr(*RESPONSE, "true broken").distinct()
    return content.join(F.broadcast(flags), RESPONSE, how="left")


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
