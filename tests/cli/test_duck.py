"""`sql --duckdb`, on a released crawl."""

import io
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sparkcrawl.cli.main import main
from tests.releases.record import HERE

COUNT = "SELECT count(*) AS urls FROM crawldb"


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(HERE / "format-2.zip", tmp_path)
    return tmp_path / "crawl"


@pytest.fixture
def sql(folder, capsys, monkeypatch):
    def run(*arguments, piped=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(piped))
        return main(["sql", str(folder), *arguments]), *capsys.readouterr()

    return run


@pytest.mark.slow
def test_both_engines_print_the_same(spark, sql):
    query = """SELECT url, score / 1 > 0 AS scored, CAST(0.1 AS FLOAT) AS single, 1.50 AS exact,
        CAST('nan' AS DOUBLE) AS nan, DATE '2026-01-31' AS date, '=1' AS formula, next_fetch,
        crawldb.metadata, outlinks, CAST('body' AS BINARY) AS body, url
        FROM crawldb JOIN pages USING (url) ORDER BY 1"""
    status, out, _ = sql("--format", "csv", query)
    assert (status, out.count("\n") > 5) == (0, True)
    assert sql("--duckdb", "--format", "csv", query) == (0, out, "")


def test_it_needs_no_java_and_gives_utc_in_any_zone(folder, tmp_path):
    script = """import sys, sparkcrawl.cli.main as cli
assert cli.main(sys.argv[1:]) == 0 and not {'pyspark', 'py4j', 'pandas'} & set(sys.modules)"""
    query = "SELECT blocked_until, hour(blocked_until) AS hour FROM hostdb WHERE host = 'b.test'"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "sql", folder, query, "--duckdb", "--json"],
        env=os.environ | {"JAVA_HOME": str(tmp_path), "PATH": "", "TZ": "Asia/Tokyo"},
    )
    assert json.loads(printed) == {"blocked_until": "2200-01-01T00:00:00.000Z", "hour": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELEKT"], "bad query: Parser Error"),
        (["FROM crawl"], "no table crawl: there are crawldb"),
        (["SELECT lineage FROM pages"], 'column "lineage" not found'),
        (["SELECT url::INT FROM crawldb", "--format", "csv"], "bad query: Conversion Error"),
        (["INSERT INTO metrics FROM metrics"], "bad query"),
        (["SELECT '\udcff'"], "not UTF-8"),
        ([" "], "the query is empty"),
        ([COUNT, "--as-of", "1"], "no version 1"),
        ([COUNT, "--set", "fetch.dealy=1"], "did you mean fetch.delay"),
    ],
)
def test_bad_input_gets_one_line(sql, arguments, message):
    status, out, err = sql("--duckdb", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_only_duckdb_has_a_prompt(sql):
    assert sql() == (2, "", "sparkcrawl: sql needs a QUERY, or --duckdb for a prompt\n")


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"no Parquet" * 9)])
def test_a_damaged_file_is_named_and_fails_only_its_table(sql, folder, harm):
    commit = json.loads(max(folder.glob("_log/*.json")).read_text())
    part = commit["tables"]["fetches"]["parts"][-1]
    harm(file := folder / part["folder"] / min(part["files"]))
    status, _, err = sql("--duckdb", "FROM fetches")
    assert (status, err.startswith(f"sparkcrawl: {file} is missing or damaged")) == (1, True)
    assert sql("--duckdb", COUNT)[0] == 0


@pytest.mark.parametrize(
    "query", ["SHOW TABLES", "SELECT view_name FROM duckdb_views WHERE view_name != 'pages'"]
)
def test_the_catalog_lists_tables_that_the_query_does_not_name(sql, query):
    assert "notices" in sql("--duckdb", query)[1].split()


def test_piped_statements_go_on_after_an_error(sql):
    piped = f"CREATE TABLE t AS SELECT 'a;\nb' AS a; SELEKT; -- it's;\nFROM t;\n{COUNT}"
    status, out, err = sql("--duckdb", "--json", piped=piped)
    assert (status, out) == (2, '{"a": "a;\\nb"}\n{"urls": 14}\n')
    assert "SELEKT" in err and "1 of the statements failed" in err
    assert sql("--duckdb", "--json", piped=f"{COUNT}; -- done\n") == (0, '{"urls": 14}\n', "")


def test_the_prompt_outlasts_an_error_and_ctrl_c(folder):
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-m", "sparkcrawl", "sql", folder, "--duckdb", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, stdin=terminal, **pipes) as prompt:
        try:
            os.write(keyboard, b"SELEKT;\nSELECT 1\nAS one;\n")
            assert '{"one": 1}' in prompt.stdout.readline()
            os.write(keyboard, b"SELECT 2 AS two; SELECT sum(range) FROM range(1e11::BIGINT);\n")
            assert '{"two": 2}' in prompt.stdout.readline()
            time.sleep(0.2)
            prompt.send_signal(signal.SIGINT)
            os.write(keyboard, f"{COUNT};\nquit\n".encode())
            out, err = prompt.communicate(timeout=20)
        finally:
            prompt.kill()
            os.close(keyboard)
            os.close(terminal)
    assert (prompt.returncode, '{"urls": 14}' in out, "SELEKT" in err) == (0, True, True)
