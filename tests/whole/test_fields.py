"""A user watches a shop's prices with `[fields]`, and later changes the fields."""

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from sparkcrawl import InputError
from sparkcrawl.cli.summaries import round_line
from tests.support.crawls import crawl_of, rows
from tests.support.engines import assert_engines_agree
from tests.support.indexing import opensearch_stand_in, page, updated_round
from tests.support.pages import parse
from tests.support.web import Web

POT, CUP, JUG = (f"http://shop.test/{name}" for name in ("pot", "cup", "jug"))
FIELDS = {
    "price": {"json_ld": "offers.price", "type": "decimal(10,2)"},
    "order": {"css": "li", "type": "array<int>"},
    "body": {"xpath": "//p", "attribute": "data-since", "type": "date"},
    "at": {"css": "p", "attribute": "data-since", "type": "timestamp"},
}


def publish(web, url, price, comment=""):
    offer = json.dumps({"@type": "Product", "offers": {"price": price}})
    web.reply(
        url,
        body=f"<title>{url}</title><script type=application/ld+json>{offer}</script>"
        f"<p data-since=2026-01-02>For sale</p><ul><li>1<li>2</ul><!--{comment}-->",
    )


def test_a_bad_field_is_refused_before_anything_is_stored_or_requested(spark, tmp_path):
    with Web() as web, pytest.raises(InputError, match=r"fields\.URL: the name url is taken"):
        crawl_of(spark, tmp_path, web, {"fields.URL.css": "a"}).crawl([POT])
    assert (web.urls(robots=True), list(tmp_path.iterdir())) == ([], [])


@pytest.mark.slow
def test_every_type_is_the_same_column_in_spark_and_in_duckdb(spark, tmp_path):
    given = {
        "string": ('it\'s "é"', 'it\'s "é"'),
        "boolean": ("no", False),
        "tinyint": ("-128", -128),
        "bigint": (str(2**63 - 1), 2**63 - 1),
        "float": ("0.5", 0.5),
        "double": ("1e300", 1e300),
        "decimal(38,10)": ("9" * 28 + ",0000000001", Decimal("9" * 28 + ".0000000001")),
        "date": ("27/11/1865", date(1865, 11, 27)),
        "timestamp": (
            "2026-01-02T01:00:00.000001+01:00",
            datetime.fromtimestamp(1767312000.000001),
        ),
    }
    fields, markup = {}, ""
    for place, (kind, (text, _)) in enumerate(given.items()):
        markup += f"<p class=c{place}>{text}"
        fields[f"one{place}"] = {"css": f".c{place}", "type": kind}
        fields[f"all{place}"] = {"css": f".c{place}, .odd", "type": f"array<{kind}>"}
    crawl = crawl_of(spark, tmp_path, settings={"fields": fields})
    parsed = parse(f"{markup}<p class=odd>odd", settings=crawl.config.parsing)
    updated_round(crawl, {POT: page("A pot", field_values=parsed.field_values), CUP: page("A cup")})
    crawl.index()
    cup, pot = crawl.table("documents").orderBy("url").select(*fields).collect()
    values = [value for _, value in given.values()]
    assert (set(cup), list(pot[::2])) == ({None}, values)
    assert list(pot[1::2]) == [[it, "odd" if isinstance(it, str) else None] for it in values]
    assert_engines_agree(crawl, tables=["documents"])


@pytest.mark.slow
def test_fields_are_typed_columns_that_follow_the_site_and_the_settings(spark, tmp_path):
    with Web() as web, opensearch_stand_in() as engine:
        crawl = crawl_of(spark, tmp_path / "crawl", web, {"fields": FIELDS, **engine.settings})
        for url, price in {POT: "1.299,00 €", CUP: 4.5, JUG: "ask us"}.items():
            publish(web, url, price)
        (first,) = crawl.crawl([POT, CUP, JUG])["rounds"]
        assert first["invalid_fields"] == {"price": 1}
        assert "fields.price is null on 1 page" in round_line(first)
        before = crawl.status()["version"]

        publish(web, CUP, 3.5)
        publish(web, POT, "1.299,00 €", comment="only markup")
        engine.received.clear()
        crawl.recrawl()
        crawl.crawl()
        assert engine.received == [CUP]
        assert (engine.documents[CUP]["price"], engine.documents[CUP]["order"]) == (3.5, [1, 2])

        query = "SELECT price, `order`, body, unix_seconds(at) FROM documents WHERE price > 1000"
        (pot,) = crawl.sql(query).collect()
        assert tuple(pot) == (Decimal(1299), [1, 2], date(2026, 1, 2), 1767312000)
        for format in ("parquet", "markdown"):
            crawl.export("documents", tmp_path / format, format, where="price < 5")
        assert pq.read_table(tmp_path / "parquet")["price"].to_pylist() == [Decimal("3.50")]
        (file,) = (tmp_path / "markdown").rglob("*.md")
        front = "price: 3.50\norder: [1, 2]\nbody: 2026-01-02\nat: 2026-01-02T00:00:00Z\n---"
        assert front in file.read_text()

        later = {"fields.order": "none", "fields.price.type": "string", "fields.name.css": "title"}
        crawl = crawl_of(spark, crawl.path, web, later)
        crawl.parse(all=True)
        assert rows(crawl, "documents", "price") == [None] * 3  # not the old type's values
        crawl.index()
        assert engine.documents[JUG].keys() & {"order", "name"} == {"name"}
    assert rows(crawl, "documents", "price", "name", where=f"url = '{JUG}'") == [("ask us", JUG)]
    assert "order" not in crawl.table("documents").columns
    assert dict(crawl.table("documents", before).dtypes)["price"] == "decimal(10,2)"
    assert crawl.changes().collect() == [(CUP, "changed", ["json_ld", "price"])]
