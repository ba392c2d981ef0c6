"""The manual's examples, run as they are printed, on a crawl of the demo web.

Those that need a cluster or a server are run beside that server's own tests.
"""

import io
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path

import pandas
import pytest

from sparkcrawl import Crawl
from sparkcrawl.cli.main import main
from sparkcrawl.demo.sites import SEEDS, demo_web
from tests.support.crawls import rows
from tests.support.feeds import delta_rows
from tests.support.installs import ROOT

pytestmark = pytest.mark.slow


def examples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):
    """A folder in which each of the manual's names for a crawl leads to the demo web."""
    folder = tmp_path_factory.mktemp("manual")
    with demo_web() as web, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("demo-crawl", "my-crawl"):
            Path(name).mkdir()
            Path(name, "crawl.toml").write_text(f'fetch = {{proxy = "{web.proxy}", delay = 0}}')
        with Path("my-crawl/crawl.toml").open("a") as settings:  # two of the sites have no end
            settings.write("\ngenerate = {max_per_host_total = 200}")
        Path("CRAWL").symlink_to("demo-crawl")
        Path("seeds.txt").write_text("\n".join(SEEDS))
        crawl = Crawl(spark, "demo-crawl")
        crawl.crawl(SEEDS, rounds=4)
        yield crawl


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def commands(*blocks):
    """Runs each command, and returns what each printed. A plain one shares this process's Java."""
    printed = []
    for command in re.split(r"(?m)^(?=\S)", "".join(blocks).replace("\\\n", ""))[1:]:
        program, *words = shlex.split(command, comments=True)
        if program != "sparkcrawl" or {">", "|"} & set(words):
            printed.append(shell(command))
            continue
        with redirect_stdout(io.StringIO()) as output:
            assert main(words) == 0
        printed.append(output.getvalue())
    return printed


def python(script, **names):
    exec(script, names)
    return names


def test_the_readme(demo):
    assert "http://garden.test/" in shell(examples("README.md", "sh")[1])


def test_the_python_api(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    python(*examples("docs/commands.md", "python"))
    assert "http://garden" in capsys.readouterr().out


def test_seeds(demo):
    assert f"{len(SEEDS) + 2} new" in shell(*examples("docs/seeds.md", "sh"))


def test_tables(demo):
    in_spark, in_duckdb = commands(*examples("docs/tables.md", "sh"))
    assert "unfetched" in in_spark and "garden.test" in in_duckdb
    for example in examples("docs/tables.md", "python"):
        assert len(python(example)["documents"]) == demo.table("documents").count()


def test_exports(demo, capsys):
    commands(examples("docs/indexing.md", "sh")[-1])
    python(examples("docs/indexing.md", "python")[-1])
    assert "garden.test" in capsys.readouterr().out
    assert list(Path("archive").glob("*.warc.gz"))


def test_the_feed(demo):
    Path("store.py").write_text(examples("docs/indexing.md", "python")[0])
    *_, printed = commands(*examples("docs/indexing.md", "sh")[:-1])
    demo.config(unset="index.function")
    with closing(sqlite3.connect("pages.db")) as db:
        (count,) = db.execute("SELECT count(*) FROM pages").fetchone()
    assert count == len(delta_rows("lake")) > 0
    assert re.search(r"round +4", printed)


def test_metrics(demo):
    assert len(shell(examples("docs/metrics.md", "sh")[0]).splitlines()) >= 4
    assert python("".join(examples("docs/metrics.md", "python")), crawl=demo)["digest"].count > 0


def test_a_parse_function(demo):
    Path("shop.py").write_text(examples("docs/parsing.md", "python")[0])
    commands(*examples("docs/parsing.md", "sh"))
    assert demo.table("documents").where("segment = 1 AND fields.words > 0").count() > 0


def test_from_nutch_and_back(demo, corpus):
    Path("nutch/conf").mkdir(parents=True)
    Path("nutch/conf/nutch-site.xml").write_text("<configuration/>")
    Path("nutch/crawldb").symlink_to(corpus / "nutch/golden/crawldb-block")
    Path("nutch/hostdb").symlink_to(corpus / "nutch/golden/hostdb")
    assert "picked" in commands(*examples("docs/nutch.md", "sh"))[-2]
    assert Path("back-to-nutch/crawldb/current").is_dir()


@pytest.fixture
def follow_guide(spark, tmp_path, monkeypatch):
    """Runs a guide's commands against a new demo web, and returns what each one printed."""

    def follow(guide, crawl):
        Path(crawl).mkdir()
        Path(crawl, "crawl.toml").write_text(f'fetch = {{proxy = "{web.proxy}", delay = 0}}')
        printed = []
        for block in examples(f"docs/guides/{guide}.md", "sh"):
            if block.startswith("sparkcrawl "):
                printed += commands(block)
            else:
                shell(block)
        return printed

    monkeypatch.chdir(tmp_path)
    with demo_web() as web:
        yield follow


def test_keeping_an_index_fresh(follow_guide, spark):
    _, hourly, _, _, after_publishing, _, _ = follow_guide("fresh-index", "site")
    assert "Round" not in hourly
    assert "fetched" in after_publishing
    sitemap = Crawl(spark, "site").table("crawldb").where("url LIKE '%/sitemap.xml'").first()
    assert sitemap.interval == 3600


def test_building_a_corpus(follow_guide, spark):
    Path("seeds.txt").write_text("\n".join(SEEDS))
    _, counts, _, _ = follow_guide("corpus", "texts")
    assert "garden.test" in counts
    kept = rows(Crawl(spark, "texts"), "documents", "url", where="kept")
    assert sorted(pandas.read_parquet("english").url) == kept != []
    assert sorted(row["url"] for row in delta_rows("lake")) == kept


def test_finding_broken_links(follow_guide):
    _, broken, to_other_sites, _, again = follow_guide("broken-links", "audit")
    assert [broken] == examples("docs/guides/broken-links.md", "text")
    assert to_other_sites.split() == ["url"]
    assert "1 gone" in again
