"""Brings a Delta table in line with an extract, for `export --format delta`.

The table's own rows say what it has, so no history of the crawl can leave it with a gap. A bookmark
beside it only saves reading the rows that cannot have changed.

Delta changes a row by writing its file anew. So files are small, have neighbouring URLs, and keep
the rows that have changed apart from those that have not.
"""

import json
import math
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Final, cast

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sparkcrawl.bridges.delta import LOG_FOLDER, DataFile, DeltaLog, open_log
from sparkcrawl.errors import InputError
from sparkcrawl.results import ChangeCounts, ExportSummary
from sparkcrawl.spark.optimizer import broadcast_if_few
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.extract import Extract, Keep
from sparkcrawl.stages.feed import counted, differences, quoted, total
from sparkcrawl.store.filesystem import TEMPORARY_NAME, FileSystem, is_local
from sparkcrawl.store.state import Bookmark
from sparkcrawl.store.tables import read_parquet, write_options

_BOOKMARK: Final = "_sparkcrawl.json"
_OUR_NAMES: Final = rf"rows-[0-9a-f]{{32}}|{LOG_FOLDER}|{TEMPORARY_NAME}"
_FEWEST_ROWS: Final = 64  # that a full file has
_SPARE_SMALL_FILES: Final = 32


def rows_per_file(rows: int) -> int:
    """Returns a size at which a table has as many files as each has rows."""
    return max(math.isqrt(rows), _FEWEST_ROWS)


def small_files(files: Sequence[DataFile], rows: int) -> list[DataFile]:
    """Returns the files that are under half full, if there are enough to be worth merging."""
    small = [file for file in files if file.rows is not None and file.rows < rows / 2]
    return small if len(small) > max(_SPARE_SMALL_FILES, len(files) // 2) else []


def export_delta(
    context: CrawlContext, extract: Extract, files: FileSystem, folder: str, keep: Keep
) -> ExportSummary:
    description = f"The table {extract.choice.table} of the sparkcrawl crawl {context.log.root}"
    with open_log(files, folder) as log:
        if log.version is None:
            if taken := [it for it in files.names(folder) if not re.fullmatch(_OUR_NAMES, it)]:
                raise InputError(
                    f"{folder}/{taken[0]} exists already: export into a new or empty folder"
                )
        elif log.description != description:
            raise InputError(
                f"{folder} is a Delta table, but no export of this crawl's "
                f"{extract.choice.table}: export into a new or empty folder"
            )
        return _Update(context, extract, log, files, folder, keep).run(description)


class _Update:
    def __init__(
        self,
        context: CrawlContext,
        extract: Extract,
        log: DeltaLog,
        files: FileSystem,
        folder: str,
        keep: Keep,
    ) -> None:
        self._spark, self._extract, self._log = context.spark, extract, log
        self._files, self._folder, self._keep = files, folder, keep
        self._schema = _as_stored(extract.schema)
        self._present = log.data_files()

    def run(self, description: str) -> ExportSummary:
        log, schema = self._log, self._schema.json()
        is_whole = not (self._extract.key and log.has_schema(schema))
        counts, added, removed = self._replace_all() if is_whole else self._replace_some()
        if is_whole or total(counts):
            log.commit(schema, added, removed, description)
        said = {"table": log.identity, "bookmark": asdict(self._extract.bookmark())}
        self._files.write(f"{self._folder}/{_BOOKMARK}", json.dumps(said).encode())
        size = sum(file.size for file in added)
        summary = ExportSummary(folder=self._folder, files=len(added), bytes=size)
        return cast(ExportSummary, {**summary, **counts, "delta_version": log.version})

    def _replace_all(self) -> tuple[ChangeCounts, list[DataFile], list[DataFile]]:
        rows = self._extract.rows
        count, before = rows.count(), sum(file.rows or 0 for file in self._present)
        added = self._write([rows], rows_per_file(count)) if count else []
        return ChangeCounts(added=count, changed=0, deleted=before), added, self._present

    def _replace_some(self) -> tuple[ChangeCounts, list[DataFile], list[DataFile]]:
        extract, key = self._extract, self._extract.key
        places = self._keep(self._read(self._present).select(*quoted(key), _file()))
        rows, keys = extract.compare(places, self._bookmark())
        if keys is None:
            held = self._read(self._present)
        else:
            held = self._read(self._holding(places, keys)).join(keys, key, "left_semi")
        found = differences(extract.hashes(held), extract.hashes(rows), key)
        changes = self._keep(found.select(*quoted(key), "change"))
        if not total(counts := counted(changes)):
            return counts, [], []
        changed = broadcast_if_few(changes.drop("change"), total(counts))
        size = rows_per_file(sum(file.rows or 0 for file in self._present) + counts["added"])
        removed = list({*self._holding(places, changed), *small_files(self._present, size)})
        pieces = [rows.join(changed, key, "left_semi")]
        if removed:
            pieces.append(self._read(removed).join(changed, key, "left_anti"))
        return counts, self._write(pieces, size), removed

    def _bookmark(self) -> Bookmark | None:
        """Returns the bookmark, unless the table has been written to since."""
        with suppress(ValueError, KeyError, TypeError):
            said = json.loads(self._files.read(f"{self._folder}/{_BOOKMARK}") or b"")
            if said["table"] == self._log.identity:
                return Bookmark(**said["bookmark"] | {"parts": tuple(said["bookmark"]["parts"])})
        return None

    def _read(self, files: Sequence[DataFile]) -> DataFrame:
        if not files:
            return self._spark.createDataFrame([], self._schema)
        paths = (f"{self._folder}/{file.path}" for file in files)
        return read_parquet(self._spark, self._files, paths, self._schema)

    def _holding(self, places: DataFrame, keys: DataFrame) -> list[DataFile]:
        """Returns the files that have a row with one of these keys."""
        found = places.join(keys, self._extract.key, "left_semi").select("_file").distinct()
        names = {name for (name,) in found.collect()}
        return [file for file in self._present if file.path.rpartition("/")[2] in names]

    def _write(self, pieces: Sequence[DataFrame], size: int) -> list[DataFile]:
        """Has the executors write each piece into files of its own, in a new folder."""
        name, key = f"rows-{uuid.uuid4().hex}", quoted(self._extract.key)
        target = f"{self._folder}/{name}"
        options = {**write_options(is_local(target)), "maxRecordsPerFile": str(size)}
        for rows in pieces:
            rows = rows.select(*quoted(self._schema.names))
            rows = rows.sortWithinPartitions(*key) if key else rows
            rows.write.mode("append").options(**options).parquet(self._files.uri(target))
        entries = (it for it in self._files.entries(target) if it.name.startswith("part-"))
        written = [DataFile(f"{name}/{it.name}", it.size, None) for it in entries]
        counts = dict(map(tuple, self._read(written).groupBy(_file()).count().collect()))
        self._files.sync(target)
        full = []
        for file in written:
            if rows_in_file := counts.get(file.path.rpartition("/")[2]):
                full.append(file._replace(rows=rows_in_file))
            else:
                self._files.delete(f"{self._folder}/{file.path}")
        return full


def _as_stored(schema: StructType) -> StructType:
    """Returns a schema as Parquet files have it: any value may be null, and nothing is noted."""

    def plain(part: dict[str, Any]) -> dict[str, Any]:
        flags = (name for name in ("nullable", "containsNull", "valueContainsNull") if name in part)
        return part | dict.fromkeys(flags, True) | ({"metadata": {}} if "metadata" in part else {})

    return StructType.fromJson(json.loads(schema.json(), object_hook=plain))


def _file() -> Column:
    """Returns the name of each row's file. Every writer of Delta gives its files unique names."""
    return F.expr("substring_index(input_file_name(), '/', -1) _file")
