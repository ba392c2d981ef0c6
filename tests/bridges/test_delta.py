"""A Delta table's log, with no Spark."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from sparkcrawl.bridges.delta import DataFile, open_log
from sparkcrawl.commands.delta import rows_per_file, small_files
from sparkcrawl.errors import CrawlBusyError, InputError, StorageError
from sparkcrawl.store.filesystem import LocalFileSystem


def schema(*names):
    fields = [{"name": name, "type": "string", "nullable": True, "metadata": {}} for name in names]
    return json.dumps({"type": "struct", "fields": fields})


def replace_rows(log, folder, word, column="url"):
    pq.write_table(pa.table({column: [word]}), path := folder / f"{word}.parquet")
    added = [DataFile(path.name, path.stat().st_size, 1)]
    log.commit(schema(column), added, log.data_files(), "ours")


def write(folder, word, column="url"):
    with open_log(LocalFileSystem(), str(folder)) as log:
        replace_rows(log, folder, word, column)


def read(folder):
    return DeltaTable(folder).to_pyarrow_dataset().to_table().to_pylist()


def test_a_long_log_gets_checkpoints_and_needs_nothing_from_before_them(tmp_path):
    write(tmp_path, "first")
    DeltaTable(tmp_path).alter.set_table_properties({"delta.checkpointInterval": "3"})
    for number in range(5):
        write(tmp_path, f"word{number}")
    for version in range(5):
        (tmp_path / f"_delta_log/{version:020}.json").unlink()
    write(tmp_path, "last")
    assert read(tmp_path) == [{"url": "last"}]


def test_other_columns_replace_the_rows_and_the_table_stays_ours(tmp_path):
    write(tmp_path, "one")
    with open_log(LocalFileSystem(), str(tmp_path)) as log:
        replace_rows(log, tmp_path, "two", "link")
        assert (log.version, log.description, log.has_schema(schema("link"))) == (1, "ours", True)
    assert read(tmp_path) == [{"link": "two"}]


def test_of_two_writers_the_second_commits_nothing(tmp_path):
    write(tmp_path, "one")
    with open_log(LocalFileSystem(), str(tmp_path)) as slower:
        write(tmp_path, "two")
        with pytest.raises(CrawlBusyError, match="another writer"):
            replace_rows(slower, tmp_path, "three")
    assert read(tmp_path) == [{"url": "two"}]


def test_a_table_that_another_tool_has_extended_or_damaged_is_refused(tmp_path):
    write(tmp_path, "one")
    DeltaTable(tmp_path).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    with pytest.raises(InputError, match="uses deletionVectors"):
        write(tmp_path, "two")
    (tmp_path / f"_delta_log/{1:020}.json").write_text("{")
    with pytest.raises(StorageError, match="cannot use the Delta table"):
        write(tmp_path, "two")


def test_small_files_are_merged_once_they_are_many_and_the_most():
    size = rows_per_file(1_000_000)
    full, small = [DataFile("full", 1, size)] * 1000, [DataFile("small", 1, 3)]
    assert small_files(small * 32, size) == small_files(full + small * 1000, size) == []
    assert small_files(full + small * 1002, size) == small * 1002
