"""Reads and extends the log of a Delta table, on any file system that a crawl can be on.

The `deltalake` package works on a local copy of the log's end, and what it adds there is published
as the crawl's own commits are. So it needs no credentials, and two writers cannot both win.
"""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from sparkcrawl.errors import CrawlBusyError, InputError, StorageError
from sparkcrawl.store.filesystem import FileSystem

LOG_FOLDER: Final = "_delta_log"

_LAST_CHECKPOINT: Final = "_last_checkpoint"
_NUMBERED: Final = re.compile(r"(\d{20})\.(json|checkpoint\.parquet|checkpoint\..+)")
# Any other feature, such as deletion vectors, changes what the rows of a file mean.
_HARMLESS_FEATURES: Final = {"timestampNtz", "appendOnly", "invariants"}


class DataFile(NamedTuple):
    path: str  # from the table's folder
    size: int
    rows: int | None


class DeltaLog:
    """This is a table's latest version. `open_log` makes it."""

    def __init__(self, files: FileSystem, folder: str, copy: Path) -> None:
        self._files, self._folder, self._copy = files, folder, copy
        self._copied = _copy_end(files, f"{folder}/{LOG_FOLDER}", copy / LOG_FOLDER)
        self._table = DeltaTable(copy) if self._copied else None
        if self._table:
            self._check_features(self._table)

    @property
    def version(self) -> int | None:
        """Returns the table's version, or None if there is no table yet."""
        return self._table.version() if self._table else None

    @property
    def description(self) -> str | None:
        return self._table.metadata().description if self._table else None

    @property
    def identity(self) -> str:
        """Returns a name for this version of this table."""
        return f"{self._table.metadata().id} {self.version}" if self._table else ""

    def has_schema(self, schema: str) -> bool:
        """Returns whether the table has these columns, which are given as Spark's JSON."""
        return self._table is not None and self._table.schema() == Schema.from_json(schema)

    def data_files(self) -> list[DataFile]:
        if not self._table:
            return []
        added = pa.table(self._table.get_add_actions())
        columns = (added[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
        return [DataFile(unquote(path), *rest) for path, *rest in zip(*columns, strict=True)]

    def commit(
        self, schema: str, added: Sequence[DataFile], removed: Sequence[DataFile], description: str
    ) -> None:
        """Makes the next version. With another schema, all the table's files must be removed."""
        now, columns = round(time.time() * 1000), Schema.from_json(schema)
        actions = [
            AddAction(it.path, it.size, {}, now, True, json.dumps({"numRecords": it.rows}))
            for it in added
        ]
        if not self._table:
            create_table_with_add_actions(
                str(self._copy), columns, actions, description=description
            )
        elif self.has_schema(schema):
            gone = [RemoveAction(it.path, True, now, it.size, {}) for it in removed]
            self._table.create_write_transaction([*actions, *gone], "append", columns)
        else:
            self._table.create_write_transaction([*actions], "overwrite", columns)
        self._table = DeltaTable(self._copy)
        self._publish(self._table.version())

    def _publish(self, version: int) -> None:
        local, log = self._copy / LOG_FOLDER, f"{self._folder}/{LOG_FOLDER}"
        entry, checkpoint = f"{version:020}.json", f"{version:020}.checkpoint.parquet"
        data = (local / entry).read_bytes()
        # A store can lose the answer to a write that it carried out, and then refuse the retry.
        if (
            not self._files.publish(f"{log}/{entry}", data)
            and self._files.read(f"{log}/{entry}") != data
        ):
            raise CrawlBusyError(f"another writer has changed {self._folder}: export again")
        if (local / checkpoint).exists():
            self._files.publish(f"{log}/{checkpoint}", (local / checkpoint).read_bytes())
            self._files.write(f"{log}/{_LAST_CHECKPOINT}", (local / _LAST_CHECKPOINT).read_bytes())

    def _check_features(self, table: DeltaTable) -> None:
        protocol, metadata = table.protocol(), table.metadata()
        features = {*(protocol.reader_features or ()), *(protocol.writer_features or ())}
        unknown = sorted(features - _HARMLESS_FEATURES)
        if protocol.min_writer_version not in (1, 2, 7):
            unknown.append(f"writer version {protocol.min_writer_version}")
        if metadata.partition_columns:
            unknown.append("partitions")
        if unknown:
            raise InputError(
                f"the Delta table {self._folder} uses {unknown[0]}, which export cannot keep up: "
                "export into a new folder"
            )


@contextmanager
def open_log(files: FileSystem, folder: str) -> Iterator[DeltaLog]:
    with TemporaryDirectory(prefix="sparkcrawl-delta-") as copy:
        try:
            yield DeltaLog(files, folder, Path(copy))
        except DeltaError as error:
            cause = str(error).strip().partition("\n")[0].replace(copy, folder)
            raise StorageError(f"cannot use the Delta table {folder}: {cause}") from error


def _copy_end(files: FileSystem, log: str, into: Path) -> bool:
    """Copies a log from its last whole checkpoint on, and returns whether there is one."""
    numbered = [match for name in files.names(log) if (match := _NUMBERED.fullmatch(name))]
    first = max((match[1] for match in numbered if match[2] == "checkpoint.parquet"), default="")
    into.mkdir()
    for match in numbered:
        if match[1] >= first:
            (into / match[0]).write_bytes(files.read(f"{log}/{match[0]}") or b"")
    return bool(numbered)
