import io
import random
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sparkcrawl import StorageError
from sparkcrawl.spark.failures import translate_errors
from sparkcrawl.store import buckets, parquet, schema
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.state import Part, State
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.upkeep import (
    MAX_CHANGES,
    SMALL_PART_BYTES,
    due_for_merging,
    is_worth_merging_in_passing,
    remove_old,
)
from tests.support.frames import frame

ROWS = schema.columns(host=schema.TEXT, url=schema.TEXT, depth=schema.INT, _deleted=schema.BOOL)


def put(txn, depths):
    """A depth of None deletes the row."""
    rows = [
        {"host": f"h{n % 7}", "url": str(n), "depth": depth, "_deleted": depth is None}
        for n, depth in depths.items()
    ]
    return txn.upsert("crawldb", frame(txn.reader.spark, ROWS, rows))


def stored(reader, state):
    return sorted((int(row.url), row.depth) for row in reader.table(state, "crawldb").collect())


def files_of(log):
    return sorted(Path(log.root).rglob("*.parquet"))


@pytest.mark.parametrize("in_arrow", [False, True])
def test_a_table_is_its_newest_rows_through_changes_merges_and_growth(
    spark, log, reader, drafting, monkeypatch, in_arrow
):
    monkeypatch.setattr(buckets, "LEAST_URLS", 0 if in_arrow else 1)
    chance, model, versions = random.Random(0), {}, {}
    upkeep = {
        2: lambda txn: txn.merge("crawldb", txn.state.table("crawldb").parts[1:]),
        3: lambda txn: txn.expect(40, urls=40),
    }
    for step in range(5):
        changes = {n: chance.choice([None, step, step]) for n in chance.sample(range(30), 15)}
        model = {n: depth for n, depth in (model | changes).items() if depth is not None}
        with drafting() as txn:
            put(txn, changes)
            upkeep.get(step, id)(txn)
        versions[txn.state.version] = sorted(model.items())

    assert {version: stored(reader, log.read(version)) for version in versions} == versions
    assert log.read().table("crawldb").buckets == 4
    assert stored(TableReader(spark, log.files, log.root, tuned=False), log.read()) == sorted(
        model.items()
    )
    plan = reader.table(log.read(), "crawldb")._jdf.queryExecution().executedPlan().toString()
    assert "Exchange" not in plan
    keys = reader.spark.range(35).selectExpr("concat('h', id % 7) host", "string(id) url")
    found = reader.look_up("crawldb", log.read().table("crawldb").parts, keys).collect()
    assert sorted((int(row.url), row.depth) for row in found) == [
        (n, model.get(n)) for n in range(35)
    ]

    before = len(files_of(log))
    writer = LogWriter(log, "vacuum", None, 60)
    with writer.claimed(lambda: None):
        assert remove_old(writer, keep_seconds=3600)["files"] == 0
        assert remove_old(writer, keep_seconds=0)["files"] == before - len(files_of(log)) > 0
    assert stored(reader, log.read()) == sorted(model.items())


def test_vacuum_spares_what_a_reader_or_an_operator_may_be_using(log, reader, drafting):
    states = []
    for depth in range(3):
        with drafting() as txn:
            put(txn, {1: depth})
            txn.merge("crawldb", txn.state.table("crawldb").parts)
        states.append(txn.state)
    blocks = [
        Path(log.root, f"data/hostinfo/unclaimed-{at}-{'a' * 12}") for at in (int(time.time()), 1)
    ]
    for folder in blocks:
        folder.mkdir(parents=True)

    writer = LogWriter(log, "vacuum", None, 60)
    with writer.claimed(lambda: None):
        remove_old(writer, time.time() - (states[1].committed_at + states[2].committed_at) / 2)
    assert log.find(states[0].version) is None
    assert stored(reader, log.read(states[1].version)) == [(1, 1)]
    assert [folder.exists() for folder in blocks] == [True, False]


def test_totals_are_the_same_from_the_driver_and_from_spark(reader, drafting, monkeypatch):
    with drafting() as txn:
        parts = put(txn, {1: 5, 8: 5, 2: None})
    columns = schema.columns(host=schema.TEXT, depth=schema.INT, _deleted=schema.BOOL)
    for on_driver in (True, False):
        if not on_driver:
            monkeypatch.setattr(parquet, "SMALL_BYTES", 0)
            monkeypatch.setattr(parquet, "MAX_DRIVER_FILES", 0)
        assert (reader.on_driver(parts, columns) is not None) == on_driver
        assert reader.count(parts) == 3
        assert sorted(reader.totals(parts, columns, ["host"]), key=lambda it: it["host"]) == [
            {"host": "h1", "rows": 2, "depth": 10, "_deleted": 0},
            {"host": "h2", "rows": 1, "depth": 0, "_deleted": 1},
        ]


def test_a_failed_draft_leaves_no_file_and_an_empty_write_no_part(log, drafting):
    with pytest.raises(ZeroDivisionError), drafting() as txn:
        assert put(txn, {}) == ()
        put(txn, {1: 1})
        assert files_of(log)
        raise ZeroDivisionError
    assert not files_of(log)
    assert not log.read().table("crawldb").parts


def test_a_flipped_byte_or_a_missing_file_is_an_error_that_names_it(log, reader, drafting):
    with drafting() as txn:
        put(txn, dict.fromkeys(range(500), 1))
    (file,) = files_of(log)
    data = bytearray(file.read_bytes())
    column = pq.read_metadata(io.BytesIO(data)).row_group(0).column(0)
    data[column.data_page_offset + column.total_compressed_size - 9] ^= 1
    for spoil in (lambda: file.write_bytes(data), file.unlink):
        spoil()
        with (
            pytest.raises(StorageError, match=r"00000\.parquet is missing or"),
            translate_errors("t"),
        ):
            stored(reader, log.read())


@pytest.mark.parametrize(
    ("sizes", "merged"),
    [
        ([10, 20], 0),
        ([SMALL_PART_BYTES] * 2, 0),
        ([SMALL_PART_BYTES] * 3, 3),
        ([9 * SMALL_PART_BYTES, 2 * SMALL_PART_BYTES], 0),
        ([1000, *[1] * (MAX_CHANGES + 1)], MAX_CHANGES + 1),
        ([1, *[1] * (MAX_CHANGES + 1)], MAX_CHANGES + 2),
    ],
)
def test_the_base_is_rewritten_only_once_reading_its_changes_has_cost_as_much(sizes, merged):
    parts = tuple(Part(str(place), {"file": size}) for place, size in enumerate(sizes))
    due = due_for_merging(State().with_table("crawldb", parts=parts))
    assert due.get("crawldb", ()) == parts[len(parts) - merged :]


@pytest.mark.parametrize(
    ("sizes", "is_worth_it"), [([120], False), ([120, 5, 5], False), ([120, 5, 6], True)]
)
def test_a_base_is_rewritten_in_passing_once_its_changes_pass_a_twelfth(sizes, is_worth_it):
    parts = tuple(Part(str(place), {"file": size}) for place, size in enumerate(sizes))
    assert is_worth_merging_in_passing(parts) == is_worth_it
