import gzip
import zipfile

import pyarrow as pa
import pytest

from sparkcrawl.bridges.warc import files
from sparkcrawl.bridges.warc.files import find_archives, warcs_of
from sparkcrawl.cli.main import main
from tests.support.warcs import by_record, page, record, write

PAGE = page("http://a.test/", "Home")
INFO = record("warcinfo", None, b"software: a crawler")


def test_files_folders_and_globs_name_each_file_once(tmp_path):
    names = ["a[1].warc", "b.warc.gz", "sub/c.warc.gz", "sub/deep/d.warc"]
    for name in (*names, "sub/e.warc.gz.open", "sub/.f.warc", "sub/g.cdx"):
        write(tmp_path / name, PAGE)
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "sub/empty.warc").touch()

    def found(*paths):
        archives = find_archives(None, [f"{tmp_path}/{path}" for path in paths])
        return [each.path.removeprefix(f"{tmp_path}/") for each in archives]

    assert found("", "b.warc.gz") == names
    assert found("a[1].warc", "s?b/e.*") == [names[0], "sub/e.warc.gz.open"]
    assert found("**/*.warc.gz") == names[1:3]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_wacz_gives_the_warc_files_in_it(tmp_path, method):
    inside = {"archive/one.warc.gz": by_record([PAGE]), "archive/two.warc": PAGE * 2000}
    with zipfile.ZipFile(tmp_path / "a.wacz", "w", method) as package:
        for name, data in {"datapackage.json": b"{}", **inside}.items():
            package.writestr(name, data)
    rows = pa.record_batch([[0], [None]], ["file", "data"])
    read = warcs_of([rows], find_archives(None, [tmp_path]))
    assert {name.partition(".wacz/")[2]: b"".join(data) for name, data in read} == inside


def test_damage_at_the_start_does_not_make_a_file_no_warc(tmp_path):
    (tmp_path / "a").write_bytes(b"junk" + by_record([INFO, PAGE])[4:])
    assert find_archives(None, [tmp_path / "a"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "no such file or folder"),
        (b"", "is empty"),
        (b"<html>", "is not a WARC file"),
        (gzip.compress(b"a,b\n" * 1000), "is not a WARC file"),
        (by_record([INFO, record("conversion", "http://a.test/", b"Text")]), "is a WET file"),
        (
            INFO + record("metadata", "a", b'{"Envelope": {}}', Content_Type="application/json"),
            "is a WAT file",
        ),
        (gzip.compress(b"filedesc://a.arc 0.0.0.0 2008 text/plain 76\n"), "is an ARC file"),
        (b"\x28\xb5\x2f\xfd....", "Zstandard"),
        (b"PK\x03\x04 and no more", "cut or damaged ZIP"),
    ],
)
def test_a_file_that_is_no_warc_is_refused_by_name(tmp_path, capsys, data, message):
    good, bad = write(tmp_path / "good.warc", PAGE), tmp_path / "bad.warc.gz"
    if data is not None:
        bad.write_bytes(data)
    assert main(["warc", "import", f"{tmp_path}/crawl", str(good), str(bad)]) == 2
    said = capsys.readouterr().err
    assert message in said and str(bad) in said and not (tmp_path / "crawl").exists()


@pytest.mark.slow
def test_a_gzipped_file_comes_through_spark_as_it_is_stored(spark, tmp_path, monkeypatch):
    path = write(tmp_path / "a.warc.gz", page("http://a.test/1", "1"), page("http://a.test/2", "2"))
    archives = find_archives(None, [path])
    monkeypatch.setattr(files, "is_local", lambda _: False)
    with files.task_rows(spark, archives, 1) as rows:
        batch = pa.RecordBatch.from_pylist([row.asDict() for row in rows.collect()])
    assert [b"".join(pieces) for _, pieces in warcs_of([batch], archives)] == [path.read_bytes()]
