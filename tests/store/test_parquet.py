import io
import random
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from sparkcrawl.spark.cluster import open_filesystem
from sparkcrawl.spark.session import working_session
from sparkcrawl.store import parquet, schema
from sparkcrawl.store.filesystem import locate
from sparkcrawl.store.tables import PartWriter, TableReader

ANCIENT = datetime(1500, 3, 1, tzinfo=UTC)
LINK = {"target": "http://a.test/", "host": "a.test"}


def bodies():
    chance = random.Random(1)
    return [chance.randbytes(2000) for _ in range(6)] + [b"1" * 50, b"", b"\xff\0\n"]


def task(_):
    for body in bodies():
        yield "content", pa.RecordBatch.from_pylist([{"body": body}], schema.CONTENT)
    page = {"url": "u", "published_at": ANCIENT, "outlinks": [LINK], "fields": [("a", "b")]}
    yield "pages", pa.RecordBatch.from_pylist([page], schema.PAGES)


def file_of(table, pieces):
    own = (piece["value"].view(pa.binary()) for piece in pieces if piece[0][0].as_py() == table)
    return pq.ParquetFile(io.BytesIO(b"".join(v[0].as_py() + parquet.SEPARATOR for v in own)))


def test_a_file_leaves_in_pieces_as_its_row_groups_fill(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 3000)
    pieces = list(parquet.encode([], task, version=7))
    content = file_of("content", pieces)
    assert content.read()["body"].to_pylist() == bodies()
    assert len(pieces) > content.num_row_groups == 4


def test_links_get_a_dictionary_and_text_does_not():
    group = file_of("pages", list(parquet.encode([], task, 7))).metadata.row_group(0)
    columns = [group.column(number) for number in range(group.num_columns)]
    with_dictionary = {each.path_in_schema for each in columns if each.has_dictionary_page}
    assert {"outlinks.list.element.target", "fields.key_value.key"} <= with_dictionary
    assert not {"text", "url"} & with_dictionary


def test_spark_reads_what_a_task_encoded(spark, tmp_path):
    session, root = working_session(spark), locate(str(tmp_path))
    files = open_filesystem(spark, root)
    pieces = session.range(2, numPartitions=2).mapInArrow(
        lambda batches: parquet.encode(batches, task, 7), parquet.PIECES
    )
    parts = PartWriter(files, root).split(pieces, "out", ["content", "pages", "robots"])
    reader = TableReader(session, files, root)
    stored = [bytes(row.body) for row in reader.scan("content", parts["content"]).collect()]
    assert sorted(stored) == sorted(bodies() * 2)
    columns = "string(date(published_at))", "outlinks[0].host", "fields.a", "_version", "_deleted"
    pages = reader.scan("pages", parts["pages"]).selectExpr(*columns).collect()
    assert list(map(tuple, pages)) == [("1500-03-01", "a.test", "b", 7, False)] * 2
    assert parts["robots"] == ()
