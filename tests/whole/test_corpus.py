"""A user builds a corpus from a real site, keeps it fresh, and curates it with a function."""

import random

import pytest

from sparkcrawl import Crawl
from tests.support.web import Web
from tests.web.extract.test_office import docx

pytestmark = pytest.mark.slow

SITE = "http://docs.test"
PAGES = ("/", "/guide", "/copy", "/draft", "/odd", "/old")
WORDS = "the crawler reads each page of a site and keeps what people wrote there for later search"
CODE = "def f():\n    return 1"


def prose(seed):
    return " ".join(random.Random(seed).choices(WORDS.split(), k=200))


def publish(web, menu, **texts):
    links = "".join(f'<li><a href="{path}">{menu}</a>' for path in (*PAGES, "/file.docx"))
    for path in PAGES:
        text = texts.get(path[1:]) or prose(path.replace("copy", "guide"))
        main = f"<main><h1>Heading</h1><p>{text}</p><pre>{CODE}</pre></main>"
        web.reply(SITE + path, body=f"<title>{path}</title><nav><ul>{links}</ul></nav>{main}")


def curate(page):
    if page.url.endswith("/odd"):
        raise ValueError("an odd page")
    page.noindex = page.url.endswith("/draft")
    page.main_text = page.main_text.upper()


def documents(crawl):
    return {row.url.removeprefix(SITE): row for row in crawl.table("documents").collect()}


def test_a_corpus_is_built_refreshed_curated_and_exported(spark, tmp_path):
    with Web() as web:
        settings = {"fetch.proxy": web.proxy, "fetch.delay": 0, "fetch.follow": True}
        settings["index.prefer"] = ["/guide"]
        crawl = Crawl(spark, tmp_path / "crawl", settings)
        publish(web, "Menu")
        web.reply(f"{SITE}/file.docx", body=docx())
        crawl.crawl([f"{SITE}/"])
        found = documents(crawl)
        assert found.keys() == {*PAGES, "/file.docx"}
        assert found["/"].main_text == f"# Heading\n\n{prose('/')}\n\n```\n{CODE}\n```"
        assert found["/"].detected_language == "en"
        assert found["/copy"].near_duplicate_of == f"{SITE}/guide"
        assert f"{SITE}/guide" in crawl.explain(f"{SITE}/copy").values()

        publish(web, "A new menu", odd=prose("edited"))
        web.reply(f"{SITE}/old", 404)
        web.reply(f"{SITE}/guide", 304)
        crawl.recrawl()
        crawl.crawl()
    edits = crawl.changes().where("columns IS NULL OR array_contains(columns, 'main_text')")
    changes = dict(edits.drop("columns").collect())
    assert changes == {f"{SITE}/odd": "changed", f"{SITE}/old": "deleted"}

    curating = Crawl(spark, crawl.path, settings | {"parse.function": f"{__name__}:curate"})
    parsed = curating.parse(all=True)
    curating.index()
    assert parsed["function_errors"] == 1
    assert "in curate\nValueError" in parsed["function_error"]["traceback"]
    found = documents(crawl)
    assert found.keys() == {"/", "/guide", "/copy", "/odd", "/file.docx"}
    assert prose("/guide").upper() in found["/guide"].main_text
    assert prose("edited") in found["/odd"].main_text

    crawl.export("documents", tmp_path / "out", "markdown", where="near_duplicate_of IS NULL")
    assert len(list((tmp_path / "out").rglob("*.md"))) == 4
