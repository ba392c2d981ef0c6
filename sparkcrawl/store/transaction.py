"""A transaction: files are written as it goes, and become visible when it commits.

There are four ways to write. `upsert` and `append` add rows to a table, `write` makes a part that
is in no table, and `swap` exchanges a table's parts. Compaction and purges are built on those.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Final, TypeAlias

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Storage
from sparkcrawl.errors import CrawlError
from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import hashed, parameter
from sparkcrawl.spark.sizing import within_overhead
from sparkcrawl.store import parquet
from sparkcrawl.store.buckets import (
    MOST_SPLITS,
    BucketResults,
    BucketRunner,
    BucketTask,
    is_worth_bucket_tasks,
    merge_bucket,
)
from sparkcrawl.store.checkpoints import Checkpoints
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.log import Change
from sparkcrawl.store.parquet import FILE_NAME
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import DATA_FOLDER, WRITES_PER_COMMIT, Part, State, TableParts
from sparkcrawl.store.tables import PartWriter, TableReader

SCRATCH: Final = "scratch"

# A table in Arrow is written by the driver, with no Spark job.
Rows: TypeAlias = DataFrame | pa.Table

_GROWS_IN_PLACE_BYTES: Final = 64 * 1024


class Transaction:
    def __init__(self, writer: LogWriter, reader: TableReader, settings: Storage) -> None:
        self.reader = reader
        self.log = writer.log
        self.state = writer.log.read()  # as it will be once committed
        writer.check(self.state)
        self._writer = writer
        self._files, self._root = writer.log.files, writer.log.root
        self._parts = PartWriter(self._files, self._root)
        self._settings = settings
        self._changes: list[Change] = []
        self._folders: list[str] = []
        self._may_be_committed = False

    def read(self, name: str) -> DataFrame:
        return self.reader.current(self.state, name)

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def change(self, change: Change) -> None:
        """Queues a change of the state. It is applied again if an operator commits first."""
        self._changes.append(change)
        self.state = change(self.state)

    def catch_up(self) -> None:
        """Takes in operators' commits, so that the rows written from now on count as later."""
        self.state = self._applied(self._writer.log.read())

    def expect(self, rows: int, **reaching: int) -> None:
        """Sizes the next jobs for about so many rows.

        `reaching` says how many `urls`, `hosts` or `pages` the crawl may have once this commits.
        Each keyed table that grows with those gets enough buckets for them.
        """
        for name, spec in CATALOG.items():
            if spec.key and spec.grows_with in reaching:
                self._grow(name, reaching[spec.grows_with])
        self.reader.expect(self.state, rows)

    def upsert(self, name: str, rows: Rows, *, sort: bool = True) -> TableParts:
        """Replaces rows by primary key, or removes those marked `_deleted`. None may come twice.

        With `sort` off, even a table's base stays unsorted until it is compacted.
        """
        is_base = not self.state.table(name).parts  # changes are soon merged, and not worth sorting
        written = self.write(name, self._stamped(name, rows), sort=sort and is_base)
        return self.swap(name, new=written)

    def append(self, name: str, rows: Rows) -> TableParts:
        """Adds rows to a table with no primary key.

        Rows from the driver join the last such part while it is tiny, so that files stay few.
        """
        if isinstance(rows, DataFrame):
            return self.swap(name, new=self.write(name, _conformed(name, rows)))
        tiny = tuple(
            part
            for part in self.state.table(name).parts
            if part.files.get(FILE_NAME, _GROWS_IN_PLACE_BYTES) < _GROWS_IN_PLACE_BYTES
        )[-1:]
        earlier = self.reader.small(tiny, CATALOG[name].schema)
        return self.swap(name, tiny, self.write(name, pa.concat_tables([earlier, rows])))

    def write(
        self, name: str, rows: Rows | Path, buckets: int | None = None, *, sort: bool = True
    ) -> TableParts:
        """Writes rows, or a local folder's Parquet files, as a part that is in no table yet.

        It has the named table's layout. A part of `SCRATCH` has none, unless `buckets` places its
        rows by host. Unless `swap` adds the part to a table, it ends with the transaction.
        """
        folder = self._new_folder(name)
        if isinstance(rows, Path):
            return self._parts.uploaded(rows, folder)
        key: Sequence[str] = ["host"] if buckets else []
        if name != SCRATCH:
            key, buckets = CATALOG[name].key, buckets or self.state.table(name).buckets
        if not isinstance(rows, DataFrame):
            return self._parts.from_driver(rows, folder, is_bucket=bool(key) and buckets == 1)
        if name != SCRATCH:
            self.reader.sizer.include(CATALOG[name])
        if key and buckets:
            return self._parts.bucketed(rows, folder, key, buckets, sort=sort and name != SCRATCH)
        return self._parts.plain(rows, folder)

    def swap(self, name: str, old: TableParts = (), new: TableParts = ()) -> TableParts:
        """Takes some parts out of a table and adds others, which it returns."""

        def swapped(state: State) -> State:
            kept = (part for part in state.table(name).parts if part not in old)
            return state.with_table(name, parts=(*kept, *new))

        if old or new:
            self.change(swapped)
        return new

    def split(
        self, rows: DataFrame, task: parquet.TableTask, names: Sequence[str]
    ) -> dict[str, TableParts]:
        """Runs a task once on each partition, and writes the tables' rows that it gives.

        They are added to no table.
        """
        encode = partial(parquet.encode, task=task, version=self.next_version())
        pieces = rows.mapInArrow(encode, parquet.PIECES)
        return self._parts.split(pieces, self._new_folder("fetch"), names)

    def merge(self, name: str, parts: TableParts, begun: BucketResults | None = None) -> None:
        """Rewrites some parts of a table as one: for a keyed table, its last few, or all.

        `begun` has the results of bucket tasks that have merged them already, where they could.
        """
        if not parts:
            return
        if begun is None:
            self.reader.expect(self.state)
        if CATALOG[name].key:
            merged = self._merge_keyed(name, parts, begun or self._merge_in_arrow(name, parts))
        else:
            tasks = 1 + sum(part.size for part in parts) // 2**27
            merged = self.write(name, self.reader.scan(name, parts).coalesce(tasks))
        self.swap(name, parts, merged)

    def rewrite(
        self, name: str, which: str | Column | DataFrame, change: Callable[[DataFrame], DataFrame]
    ) -> None:
        """Rewrites each part that holds a row which meets a condition, or matches a DataFrame's.

        Open segments get the new parts too, and rows keep their versions.
        """
        self.reader.expect(self.state, 0)
        self.reader.sizer.include(CATALOG[name])
        which = F.expr(which) if isinstance(which, str) else which
        rewritten = {
            part.folder: self.write(name, change(self.reader.scan(name, (part,))), part.buckets)
            for part in _parts_with(self, name, self.state.parts_of(name), which)
        }
        self.change(lambda state: _replaced(state, name, rewritten))

    def map_buckets(
        self, name: str, inputs: Mapping[str, TableParts], task: BucketTask
    ) -> BucketResults:
        """Runs a task on each of a table's buckets. Its outputs are added to no table.

        The inputs are in those buckets already, or else there is one, which is shuffled by host.
        """
        task_bytes = within_overhead(self.reader.spark, self._settings.task_bytes)
        runner = BucketRunner(self.reader, self._parts, self._root, task_bytes)
        buckets, folder = self.state.table(name).buckets, self._new_folder(name)
        if any(part.buckets for parts in inputs.values() for part in parts):
            results = runner.run(inputs, task, folder)
        else:
            (parts,) = inputs.values()
            results = runner.run_shuffled(parts, buckets, task, folder)
        for parts in results.outputs.values():
            self.discard(parts)
        return results

    def checkpoints(self) -> Checkpoints:
        """Returns a place for an iterative job's rows, which lasts as long as the transaction."""
        return Checkpoints(self.reader, self._files, self._root, self._new_folder(SCRATCH))

    def discard(self, parts: TableParts) -> None:
        """Marks parts to be removed at the end, unless the commit names them."""
        self._folders += [part.folder for part in parts]

    def commit(self, action: str, summary: Mapping[str, Any]) -> State:
        def apply(state: State) -> State:
            return replace(self._applied(state), summary=summary)

        self._may_be_committed = True
        self.state = self._writer.commit(action, apply)
        return self.state

    def clean_up(self) -> None:
        """Removes the files that no commit can name. Vacuum finds any that this misses."""
        named = [part.folder for part in self.state.parts()] if self._may_be_committed else []
        for folder in self._folders:
            if not any(f"{name}/".startswith(f"{folder}/") for name in named):
                with suppress(CrawlError):
                    self._files.delete(f"{self._root}/{folder}")

    def next_version(self) -> int:
        return (self.state.version + 1) * WRITES_PER_COMMIT + len(self._folders)

    def _merge_in_arrow(self, name: str, parts: TableParts) -> BucketResults | None:
        table, buckets = self.state.table(name), parts[0].buckets
        if not is_worth_bucket_tasks(self.state, name):
            return None
        if not 1 <= (splits := table.buckets // buckets) <= MOST_SPLITS:
            return None
        is_base = parts[0] == table.parts[0]
        task = partial(merge_bucket, name=name, is_base=is_base, buckets=buckets, splits=splits)
        return self.map_buckets(name, {name: parts}, task)

    def _merge_keyed(self, name: str, parts: TableParts, begun: BucketResults | None) -> TableParts:
        table, in_arrow = self.state.table(name), TableParts()
        is_base = parts[0] == table.parts[0]
        if begun:
            in_arrow = tuple(replace(part, buckets=table.buckets) for part in begun.output(name))
            if not (parts := begun.rest_of(parts)):
                return in_arrow
        rows = self.reader.newest(name, parts)
        rest = self.write(name, rows.where("NOT _deleted") if is_base else rows)
        return self._parts.joined(in_arrow, rest)

    def _stamped(self, name: str, rows: Rows) -> Rows:
        if not isinstance(rows, DataFrame):
            return parquet.stamped(rows, self.next_version())
        deleted = "coalesce(_deleted, false)" if "_deleted" in rows.columns else "false"
        stamp = parameter(f"bigint({self.next_version()})", beside=CATALOG[name].key[0])
        return _conformed(name, rows, f"{stamp} _version", f"{deleted} _deleted")

    def _grow(self, name: str, rows: int) -> None:
        table = self.state.table(name)
        wanted = self.reader.sizer.buckets(CATALOG[name], rows, self._settings.rows_per_bucket)
        if wanted > table.buckets:
            self.change(lambda state: state.with_table(name, buckets=wanted))
            if all(part.buckets for part in table.parts):  # or no join can use them anyway
                self.merge(name, table.parts)

    def _applied(self, state: State) -> State:
        for change in self._changes:
            state = change(state)
        return state

    def _new_folder(self, name: str) -> str:
        label = f"{self.state.version + 1:07}-{self._writer.token}-{self._writer.next_write()}"
        self._folders.append(f"{DATA_FOLDER}/{name}/{label}")
        return self._folders[-1]


def _conformed(name: str, rows: DataFrame, *more: str) -> DataFrame:
    """Casts rows to a table's columns. Other columns stay too, for the writer to read back."""
    spec, present = CATALOG[name], rows.columns
    others = [f"`{column}`" for column in present if column not in spec.stored.names]
    return rows.selectExpr(*sql.casts(spec.schema, present), *others, *more)


def purge(txn: Transaction, name: str, unwanted: Column | DataFrame) -> None:
    """Removes rows from the files themselves, where a deletion mark would only hide them.

    Where a table has a primary key, the rows must be chosen by it, so that all versions go.
    """
    txn.rewrite(name, unwanted, lambda rows: _matching(rows, unwanted, wanted=False))


def withhold(txn: Transaction, name: str, number: int, keys: DataFrame) -> None:
    """Takes rows out of an open segment's parts of a keyed table, so that the older ones stand."""
    parts = txn.state.segment(number).parts[name]
    rows = txn.reader.files(parts, CATALOG[name].stored)
    if not _matching(rows.select(*keys.columns), keys, wanted=True).isEmpty():
        rest = txn.write(name, _matching(rows, keys, wanted=False))
        rewritten = {part.folder: rest if part is parts[0] else () for part in parts}
        txn.change(lambda state: _replaced(state, name, rewritten))


def _parts_with(
    txn: Transaction, name: str, parts: TableParts, unwanted: Column | DataFrame
) -> list[Part]:
    folder = F.expr("regexp_replace(input_file_name(), '[^/]*$', '')")
    rows = txn.reader.files(parts, CATALOG[name].schema).withColumn("_folder", folder)
    folders = _matching(rows, unwanted, wanted=True).select("_folder").distinct()
    found = [row[0] for row in folders.collect()]
    return [part for part in parts if any(path.endswith(f"/{part.folder}/") for path in found)]


def _matching(rows: DataFrame, test: Column | DataFrame, *, wanted: bool) -> DataFrame:
    if isinstance(test, Column):
        return rows.where(test if wanted else ~F.coalesce(test, F.lit(False)))
    how = "left_semi" if wanted else "left_anti"
    return rows.join(hashed(test), test.columns, how).select(*rows.columns)


def _replaced(state: State, name: str, rewritten: Mapping[str, TableParts]) -> State:
    def swap(parts: TableParts) -> TableParts:
        return tuple(new for part in parts for new in rewritten.get(part.folder, (part,)))

    for segment in state.segments:
        if name in segment.parts:
            parts = {**segment.parts, name: swap(segment.parts[name])}
            state = state.with_segment(replace(segment, parts=parts))
    return state.with_table(name, parts=swap(state.table(name).parts))
