"""Reading and writing whole databases on Spark, against Hadoop's own classes."""

from contextlib import contextmanager

import pytest
from pyspark.sql import functions as F

from sparkcrawl.bridges.nutch import crawldatum, hostdatum, seqfile
from sparkcrawl.bridges.nutch.reading import find_files, open_crawldb
from sparkcrawl.errors import InputError
from sparkcrawl.store.filesystem import LocalFileSystem
from tests.support.nutch import UNFETCHED, datum, read_file, sequence_file, write_database

FILES = LocalFileSystem()
RECORDS = [(f"http://h{n % 7}.test/{n}", datum(score=n)) for n in range(8000)]


@contextmanager
def small_splits(spark):
    spark.conf.set("spark.sql.files.maxPartitionBytes", 150_000)
    try:
        yield
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


@pytest.mark.parametrize("mode", ["RECORD", "BLOCK"])
@pytest.mark.parametrize("codec", ["Default", "Deflate", "Gzip", "BZip2", "Snappy", "Lz4"])
def test_what_hadoop_compresses_is_read(spark, tmp_path, mode, codec):
    if codec == "Gzip" and spark.version.startswith("3."):
        pytest.skip("this Hadoop needs its native library to write gzip")
    hadoop = spark._jvm.org.apache.hadoop
    io, conf = hadoop.io, hadoop.conf.Configuration()
    compressor = getattr(io.compress, f"{codec}Codec")()
    compressor.setConf(conf)
    text_class = io.Text().getClass()
    path = hadoop.fs.Path(f"file://{tmp_path}/file")
    kind = getattr(io.SequenceFile.CompressionType, mode)
    writer = io.SequenceFile.createWriter(
        path.getFileSystem(conf), conf, path, text_class, text_class, kind, compressor
    )
    # The long value takes several of Snappy's and LZ4's chunks.
    records = [("a", ""), ("é", " ".join(map(str, range(60_000)))), ("c", "x" * 300)]
    for key, value in records:
        writer.append(io.Text(key), io.Text(value))
    writer.close()
    assert read_file((tmp_path / "file").read_bytes()) == [(k, seqfile.text(v)) for k, v in records]


def test_a_large_file_is_split_at_sync_marks_and_read_once(spark, tmp_path):
    folder = tmp_path / "odd [name] {1}%20*"
    write_database(folder, [*RECORDS, ("file:/no/host", UNFETCHED)])
    with small_splits(spark):
        database = open_crawldb(spark, FILES, str(folder))
        database.verify()
        rows = database.rows.select("url", "score", F.spark_partition_id()).collect()
    assert sorted(row[:2] for row in rows) == sorted((url, n) for n, (url, _) in enumerate(RECORDS))
    assert len({row[2] for row in rows}) > 2
    assert (database.records, database.skipped) == (8001, 1)


def test_damage_in_a_later_split_is_named_by_its_offset_in_the_file(spark, tmp_path):
    path = write_database(tmp_path, RECORDS)
    data = path.read_bytes()
    key = seqfile.text(RECORDS[7000][0])
    path.write_bytes(data.replace(key + b"\7", key + b"\6"))
    message = f"{path}, offset {data.index(key) - 8}: .* version 6"
    with small_splits(spark), pytest.raises(InputError, match=message):
        open_crawldb(spark, FILES, str(tmp_path)).verify()


def test_a_map_file_cut_between_records_is_found_out_by_its_index(tmp_path):
    part = tmp_path / "current/part-00000"
    part.mkdir(parents=True)
    data = sequence_file(RECORDS[:200])
    cut = data.index(seqfile.text(RECORDS[128][0])) - 8
    (part / "data").write_bytes(data[:cut])
    (part / "index").write_bytes(sequence_file([(RECORDS[128][0], seqfile.LONG.pack(cut))]))
    with pytest.raises(InputError, match=f"data, offset {cut}: the file is cut"):
        find_files(FILES, str(tmp_path), crawldatum.CLASS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"url,status\n", "not a Hadoop SequenceFile"),
        (b"SEQ\4", "SequenceFile version 4"),
        (sequence_file([])[:-1], "a cut or corrupt"),
        (sequence_file([], hostdatum.CLASS), f"the file holds '{hostdatum.CLASS}'"),
    ],
    ids=["empty", "text", "old", "cut", "hostdb"],
)
def test_a_file_that_is_no_crawldb_is_refused_before_any_job(tmp_path, content, cause):
    (tmp_path / "part-00000").write_bytes(content)
    with pytest.raises(InputError, match=f"part-00000, offset 0: {cause}"):
        find_files(FILES, str(tmp_path), crawldatum.CLASS)


def test_a_folder_that_is_no_database_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a Nutch database"):
        find_files(FILES, str(tmp_path), crawldatum.CLASS)
    with pytest.raises(InputError, match="nowhere does not exist"):
        find_files(FILES, f"{tmp_path}/nowhere", crawldatum.CLASS)
