import pytest

from sparkcrawl.stages.parse import with_signatures
from sparkcrawl.store import schema
from tests.support.crawls import crawl_of, day, rows
from tests.support.frames import frame, place
from tests.support.web import Web


@pytest.mark.slow
def test_a_switch_of_signature_is_no_change(spark, tmp_path):
    def statuses(days, signature, **bodies):
        for name, body in bodies.items():
            web.reply(f"http://a.test/{name}", body=f"<title>{name}</title>{body}")
        crawl = crawl_of(spark, tmp_path, web, {"parse.signature": signature}, now=day(days))
        crawl.crawl([f"http://a.test/{name}" for name in ("same", "markup", "text")])
        return dict(rows(crawl, "crawldb", "substr(url, 15)", "status"))

    with Web() as web:
        statuses(0, "body", same="<p>One", markup="<p>Two", text="<p>Three")
        to_text = statuses(31, "text", markup="<p class=new>Two", text="<p>Four")
        to_body = statuses(62, "body", markup="<p class=newer>Two")
    assert to_text == {"same": "not_modified", "markup": "not_modified", "text": "fetched"}
    assert to_body == {"same": "not_modified", "markup": "fetched", "text": "not_modified"}


def test_hashing_again_touches_only_the_rows_whose_hashes_differ(spark):
    def table(columns, **found):
        hashes = (
            place(f"http://a.test/{name}") | {"signature": signature, "gist": gist}
            for name, (signature, gist) in found.items()
        )
        return frame(
            spark, columns, [{"status": "fetched", "outcome": "parsed", **it} for it in hashes]
        )

    crawldb = table(schema.CRAWLDB, same="ab", text="ab", gist="ab", old=("a", None))
    pages = table(schema.PAGES, same="ab", text="xy", gist="ay", old="ay")
    changes = with_signatures(crawldb, pages).selectExpr(
        "substr(url, 15)", "concat(signature, gist)"
    )
    assert dict(changes.collect()) == {"text": "xy", "gist": "ay", "old": "ay"}
