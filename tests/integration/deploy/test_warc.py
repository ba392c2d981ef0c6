import gzip
import io
import random
import zipfile

import pytest

from sparkcrawl.spark.hadoop import HadoopFileSystem
from tests.support.crawls import crawl_of, rows
from tests.support.warcs import body_of, by_record, page, response, revisit

pytestmark = pytest.mark.integration


def test_every_form_is_read_from_hdfs_byte_for_byte(spark, hadoop):
    root = f"{hadoop.setting('fs.defaultFS')}/archives"
    files = HadoopFileSystem(spark, root)
    noise = random.Random(1).randbytes(6_000_000) + b"\x1f\x1f\x8b\x1f\x8b\r\r\n\r\n"

    def records(name):
        binary = response(f"http://a.test/{name}.bin", noise, headers={"Content-Type": "a/b"})
        return [binary, page(f"http://a.test/{name}", name)]

    package = io.BytesIO()
    with zipfile.ZipFile(package, "w") as wacz:
        wacz.writestr("archive/data.warc.gz", by_record(records("wacz")))
    again = revisit("http://a.test/plain", body_of("plain"), 2)
    for name, data in {
        "1/by record [1].warc.gz": by_record(records("members")),
        "1/whole.warc.gz": gzip.compress(b"".join(records("whole"))),
        "1/below/plain.warc": b"".join(records("plain")),
        "2/a.wacz": package.getvalue(),
        "2/damaged.warc.gz": by_record(records("lost")[:1])[:-999] + by_record([again]),
    }.items():
        files.write(f"{root}/{name}", data)

    crawl = crawl_of(spark, f"{root}-crawl")
    summary = crawl.warc_import([f"{root}/1", f"{root}/[2-9]/*.wa*"])
    assert (summary["files"], summary["imported"], summary["skipped"]) == (5, 8, {"superseded": 1})
    assert summary["damaged_files"] == {f"{root}/2/damaged.warc.gz": 1}
    assert rows(crawl, "documents", "title") == ["members", "plain", "wacz", "whole"]
    assert rows(crawl, "content", "body", where="url LIKE '%.bin'") == [noise] * 4
