import io
import json
import os
import subprocess
import sys

import pytest

from sparkcrawl.cli.main import main
from sparkcrawl.store.claim import LogWriter
from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
from tests.support.web import Web

pytestmark = pytest.mark.usefixtures("spark")

HOSTILE = '=cmd("x"), \x1b[2J'


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    """A crawl of one round, a stage at a time, with its settings in its own crawl.toml."""
    path = tmp_path_factory.mktemp("commands")
    with Web() as web:
        web.page("http://a.test/", links=["/next"])
        (path / "crawl.toml").write_text(f'[fetch]\nproxy = "{web.proxy}"\ndelay = "1h"\n')
        common = [
            "--set",
            "fetch.delay=0",
            "--run-id",
            "daily",
            "--now",
            "2026-01-01T00:00:00.123Z",
        ]
        assert main(["inject", str(path), "http://a.test/", *common]) == 0
        for stage in ("generate", "fetch", "parse", "update", "index", "generate", "fetch"):
            assert main([stage, str(path), *common]) == 0
        assert web.paths() == ["/"]  # the run had done its generate and its fetch
    return str(path)


@pytest.fixture
def run(capsys):
    def command(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return command


def in_new_process(*arguments, code="", **environment):
    lines = "import sys, sparkcrawl.cli.main as cli", "status = cli.main(sys.argv[1:])"
    script = "\n".join([*lines, code, "sys.exit(status)"])
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_sql_in_each_format_keeps_text_as_text(run, folder):
    query = f"SELECT '{HOSTILE}' t, next_fetch, depth FROM crawldb WHERE url LIKE '%/next'"
    _, out, _ = run("sql", folder, query, "--format", "json")
    assert json.loads(out) == {"t": HOSTILE, "next_fetch": "2026-01-01T00:00:00.123Z", "depth": 1}
    _, out, _ = run("sql", folder, query, "--format", "csv")
    assert out.splitlines()[1] == '"\'=cmd(""x""), \\x1b[2J",2026-01-01T00:00:00.123Z,1'
    _, out, _ = run("sql", folder, query)
    assert "\x1b" not in out and "\\x1b[2J" in out


def test_status_and_history(run, folder):
    assert json.loads(run("status", folder, "--json")[1])["statuses"] == {
        "fetched": 1,
        "unfetched": 1,
    }
    actions = [each["action"] for each in json.loads(run("history", folder, "--json")[1])]
    assert actions == ["inject", "generate", "fetch", "parse", "update", "index"]


def test_text_that_the_terminal_cannot_show_is_spelt_out(folder, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["sql", folder, "SELECT 'café' title"]) == 0
    sys.stdout.flush()
    assert b"caf\\xe9" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize("command", ["status", "history", "--help"])
def test_quick_commands_load_neither_spark_nor_arrow(folder, command):
    code = "assert not {'pyspark', 'pyarrow'} & set(sys.modules)"
    assert in_new_process(command, folder, code=code).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inject", "NEW", "no/such/seeds.txt"], "no such seed file or folder: no/such/seeds.txt"),
        (["inject", "NEW", "ftp://me:secret@a.test/"], "ftp://***@a.test/"),
        (["inject", "NEW", "http://a.test/", "--set", "fetch.dealy=1"], "did you mean fetch.delay"),
        (
            ["crawl", "NEW", "--seeds", "http://a.test/", "--set", "generate.host_filter=ok >"],
            "host_filter",
        ),
        (["inject", "http://a.test/", "NEW"], "a web address was given in place of a path"),
        (["generate", "NEW"], "is not a crawl"),
        (["generate", "CRAWL", "--set", "generate.url_filter=dept < 3"], "did you mean depth"),
        (["generate", "CRAWL", "--now", "yesterday"], "--now takes a time"),
        (["generate", "CRAWL", "--config", "absent.toml"], "no such settings file"),
        (["generate", "CRAWL", "--top-n", "many"], "invalid int"),
        (["sql", "CRAWL", "SELECT * FROM crawl"], "no table crawl"),
        (["sql", "CRAWL", "INSERT OVERWRITE metrics TABLE metrics"], "bad query"),
        (["sql", "CRAWL", "SELEKT"], "bad query"),
        (["rollback", "CRAWL", "999"], "no version 999"),
        (["export", "CRAWL", "links", "NEW", "--format", "warc"], "only the table content"),
        (["hosts", "block", "CRAWL", "not a host"], "is not a host"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, folder, tmp_path, arguments, message):
    log, places = CommitLog(LocalFileSystem(), folder), {"NEW": tmp_path / "new", "CRAWL": folder}
    before = log.versions()
    status, out, err = run(*(places.get(each, each) for each in arguments))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert log.versions() == before
    assert not places["NEW"].exists()


def test_a_folder_with_other_files_is_not_made_a_crawl(run, tmp_path):
    (tmp_path / "thesis.doc").touch()
    status, _, err = run("inject", tmp_path, "http://a.test/")
    assert (status, "thesis.doc" in err) == (2, True)
    assert run("demo", tmp_path)[0] == 2
    assert [each.name for each in tmp_path.iterdir()] == ["thesis.doc"]


def test_a_second_writer_exits_3_while_readers_go_on(run, folder):
    with LogWriter(CommitLog(LocalFileSystem(), folder), "fetch", None, 60).claimed(print):
        assert run("crawl", folder)[0] == 3
        assert "fetch (process" in run("status", folder)[1]


def test_missing_or_old_java_says_what_to_install(folder, tmp_path):
    def complaint():
        done = in_new_process("generate", folder, JAVA_HOME=str(tmp_path))
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        return done.stderr

    assert "holds no Java: install Java 17" in complaint()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/java").touch(mode=0o755)
    (tmp_path / "release").write_text('JAVA_VERSION="1.7.0_80"')
    assert "does not run on Java 7: install Java 17" in complaint()
