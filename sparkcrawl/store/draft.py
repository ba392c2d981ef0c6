"""One commit in the making. Files are written as it goes, and count once it commits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
from pyspark.sql import DataFrame

from sparkcrawl import sqltext
from sparkcrawl.errors import CrawlError
from sparkcrawl.store.claim import Writer
from sparkcrawl.store.layout import LAYOUTS
from sparkcrawl.store.log import Change
from sparkcrawl.store.reading import Reader
from sparkcrawl.store.small import FILE_NAME, read_small, write_small
from sparkcrawl.store.state import DATA_FOLDER, Part, Parts, State
from sparkcrawl.store.writing import PartWriter

# A row's `_version` is its commit's number times this, plus its write's place in that commit.
WRITES_PER_COMMIT: Final = 1000

_GROWS_IN_PLACE_BYTES: Final = 64 * 1024


class Draft:
    def __init__(self, writer: Writer, reader: Reader, rows_per_bucket: int) -> None:
        self.reader = reader
        self.state = writer.log.read()  # as it will be once committed
        writer.check(self.state)
        self._writer = writer
        self._files, self._root = writer.log.files, writer.log.root
        self._parts = PartWriter(self._files, self._root)
        self._rows_per_bucket = rows_per_bucket
        self._changes: list[Change] = []
        self._folders: list[str] = []
        self._may_be_committed = False

    def read(self, name: str) -> DataFrame:
        return self.reader.table(self.state, name)

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def change(self, change: Change) -> None:
        """A change must be fit to apply again, since an operator's commit may get in first."""
        self._changes.append(change)
        self.state = change(self.state)

    def catch_up(self) -> None:
        """Takes in operators' commits, so that the rows written from now on count as later."""
        self.state = self._applied(self._writer.log.read())

    def size_tasks(self, rows: int, of: str = "crawldb") -> None:
        self.reader.size_tasks(self.state, rows, of)

    def reserve(self, name: str, rows: int) -> int:
        """Gives a keyed table enough buckets for this many rows, and says how many it has."""
        cores = self.reader.spark.sparkContext.defaultParallelism
        wanted = LAYOUTS[name].buckets_for(rows, self._rows_per_bucket, cores)
        table = self.state.table(name)
        if wanted > table.buckets:
            self.change(lambda state: state.with_table(name, buckets=wanted))
            with self.reader.digression():
                self.merge(name, table.parts)
        return self.state.table(name).buckets

    def upsert(self, name: str, rows: DataFrame) -> Parts:
        """Replaces rows by key, or removes those marked `_deleted`. No key may come twice."""
        version = (self.state.version + 1) * WRITES_PER_COMMIT + len(self._folders)
        deleted = "coalesce(_deleted, false)" if "_deleted" in rows.columns else "false"
        stamp = sqltext.parameter(f"bigint({version})", beside=LAYOUTS[name].key[0])
        stamps = f"{stamp} _version", f"{deleted} _deleted"
        is_base = not self.state.table(name).parts  # changes are soon merged, and not worth sorting
        return self._add(name, self.write(name, _conformed(name, rows, *stamps), sort=is_base))

    def append(self, name: str, rows: DataFrame) -> Parts:
        return self._add(name, self.write(name, _conformed(name, rows)))

    def append_small(self, name: str, rows: pa.Table) -> None:
        """Appends from the driver. The last such part is rewritten while it is tiny."""
        tiny = tuple(
            part
            for part in self.state.table(name).parts
            if part.files.get(FILE_NAME, _GROWS_IN_PLACE_BYTES) < _GROWS_IN_PLACE_BYTES
        )[-1:]
        earlier = read_small(self._files, self._root, tiny, LAYOUTS[name].schema)
        self._swap(name, tiny, self.write_small(name, pa.concat_tables([earlier, rows])))

    def split(self, rows: DataFrame, names: Sequence[str]) -> dict[str, Parts]:
        """Writes several tables in one action, by the column `table`, and adds them to none."""
        return self._parts.split(rows, self._new_folder("fetch"), names)

    def attach(self, name: str, parts: Parts) -> None:
        self._add(name, parts)

    def withdraw(self, name: str, parts: Parts) -> None:
        self._swap(name, parts, ())

    def merge(self, name: str, parts: Parts) -> None:
        """Rewrites some parts of a table as one: for a keyed table, its last few, or all."""
        if not parts:
            return
        layout = LAYOUTS[name]
        self.size_tasks(self.state.total("urls"), name)
        if not layout.key:
            size = sum(part.size for part in parts)
            rows = self.reader.scan(name, parts).coalesce(1 + size // 2**27)
        elif parts[0] == self.state.table(name).parts[0]:
            rows = self.reader.newest(name, parts).where("NOT _deleted")
        else:
            rows = self.reader.newest(name, parts)
        self._swap(name, parts, self.write(name, rows))

    def write(
        self, name: str, rows: DataFrame, buckets: int | None = None, *, sort: bool = True
    ) -> Parts:
        """Writes rows as they are, in a table's layout, and adds them to no table."""
        folder, key = self._new_folder(name), LAYOUTS[name].key
        if not key:
            return self._parts.plain(rows, folder)
        buckets = buckets or self.state.table(name).buckets
        return self._parts.bucketed(rows, folder, key, buckets, sort=sort)

    def write_small(self, name: str, rows: pa.Table) -> Parts:
        return (write_small(self._files, self._root, self._new_folder(name), rows),)

    def upload(self, local: Path) -> Parts:
        """Copies a folder's files to where executors can read them, for this draft alone."""
        folder, sizes = self._new_folder("scratch"), {}
        for file in sorted(local.iterdir()):
            self._files.write(f"{self._root}/{folder}/{file.name}", file.read_bytes())
            sizes[file.name] = file.stat().st_size
        return (Part(folder, sizes),)

    def discard(self, parts: Parts) -> None:
        """Marks parts of a `split` that have served their purpose."""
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

    def _applied(self, state: State) -> State:
        for change in self._changes:
            state = change(state)
        return state

    def _new_folder(self, name: str) -> str:
        label = f"{self.state.version + 1:07}-{self._writer.token}-{self._writer.next_write()}"
        self._folders.append(f"{DATA_FOLDER}/{name}/{label}")
        return self._folders[-1]

    def _add(self, name: str, parts: Parts) -> Parts:
        if parts:
            self._swap(name, (), parts)
        return parts

    def _swap(self, name: str, old: Parts, new: Parts) -> None:
        def swap(state: State) -> State:
            kept = (part for part in state.table(name).parts if part not in old)
            return state.with_table(name, parts=(*kept, *new))

        self.change(swap)


def _conformed(name: str, rows: DataFrame, *more: str) -> DataFrame:
    """The table's columns in their types. Others are stored too, for the writer to read back."""
    layout, present = LAYOUTS[name], rows.columns
    others = [f"`{column}`" for column in present if column not in layout.stored.names]
    return rows.selectExpr(*sqltext.casts(layout.schema, present), *others, *more)
