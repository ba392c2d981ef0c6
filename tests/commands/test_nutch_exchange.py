import json
import struct
import tomllib

from sparkcrawl.bridges.nutch import hostdatum
from sparkcrawl.bridges.nutch.writables import protocol_status, write_map
from sparkcrawl.cli.main import main
from tests.support.crawls import crawl_of, rows
from tests.support.nutch import datum, meaning, read_database, write_conf, write_database

TYPED = {
    "_depth_": ("IntWritable", b"\0\0\0\1"),
    "_pst_": protocol_status(1),
    "weight": ("DoubleWritable", struct.pack(">d", 0.1)),
}
URLS = {
    "http://a.test/": datum(write_map(TYPED), status=2, score=2.5),
    "http://A.test:80/é": datum(),
    "http://b.test/": datum(status=3),
}
OLD_HOST = struct.pack(">fq", 1.5, 99) + b"\0" + struct.pack(">8q", 4, *[0] * 7) + write_map({})


def test_import_then_export_loses_nothing(spark, tmp_path, capsys):
    crawldb, hostdb, crawl, out = (tmp_path / name for name in ("urls", "hosts", "crawl", "out"))
    extra = [("http://b.test/", datum(due=1)), ("file:/no/host", datum())]
    write_database(crawldb, [*URLS.items(), *extra])
    write_database(hostdb, [("old.test", OLD_HOST)], hostdatum.CLASS)

    command = ["nutch", "import", crawl, "--crawldb", crawldb, "--hostdb", hostdb, "--json"]
    assert main(list(map(str, command))) == 0
    summary = json.loads(capsys.readouterr().out)
    assert [summary[name] for name in ("new", "repeated", "skipped", "hosts")] == [3, 1, 1, 3]
    assert rows(crawl_of(spark, crawl), "hostdb", "host", "in_scope", "seed", "num_records") == [
        ("a.test", True, True, 2),
        ("b.test", True, False, 1),
        ("old.test", True, False, 0),
    ]

    assert main(["nutch", "export", str(crawl), str(out)]) == 0
    exported = {url: meaning(value) for url, value in read_database(out / "crawldb").items()}
    assert exported == {url: meaning(value) for url, value in URLS.items()}
    assert read_database(out / "hostdb")["old.test"] == OLD_HOST
    assert sorted(path.name for path in out.iterdir()) == ["crawldb", "hostdb"]
    assert main(["nutch", "export", str(crawl), str(out)]) == 2


def test_a_cut_file_is_named_with_its_offset_and_no_crawl_appears(spark, tmp_path, capsys):
    path = write_database(tmp_path / "db", URLS.items())
    data = path.read_bytes()
    last = data.index(b"http://b.test/") - 9
    path.write_bytes(data[: last + 20])
    assert main(["nutch", "import", f"{tmp_path}/crawl", "--crawldb", f"{tmp_path}/db"]) == 2
    assert f"{path}, offset {last}: a cut or corrupt record\n" in capsys.readouterr().err
    assert not (tmp_path / "crawl").exists()


def test_config_prints_settings_and_tells_what_it_left_out(tmp_path, capsys):
    write_conf(tmp_path, {"generate.max.count": 7, "ftp.timeout": 1})
    assert main(["nutch", "config", str(tmp_path)]) == 0
    output = capsys.readouterr()
    assert tomllib.loads(output.out)["generate"] == {"max_per_key": 7}
    assert "Not carried over: ftp.timeout" in output.err
