"""A web that takes three rounds, and the crawl's tables less their times and latencies."""

from tests.support.crawls import rows

SEEDS = ["http://a.test/", "http://b.test/"]
ROUNDS = 3

COMPARED = {
    "crawldb": ("url", "status", "reason", "score", "depth", "retries", "`interval`", "signature"),
    "hostdb": ("host", "ok", "unfetched", "duplicate", "gone", "delta_ok", "steps"),
    "fetchlist": ("segment", "url", "key"),
    "fetches": ("segment", "url", "outcome", "http_status"),
    "content": ("segment", "url", "md5(body)"),
    "robots": ("origin", "http_status"),
    "links": ("source", "target", "anchor"),
    "documents": ("url", "title", "text", "anchors"),
    "latency": ("round", "stage", "host", "count"),
    "metrics": ("round", "stage", "name", "if(name RLIKE 'seconds|_ms', NULL, value)"),
}


def declare(web, delay=0):
    for host in ("a.test", "b.test"):
        home = f"http://{host}"
        web.page(f"{home}/", links=["/1", "/2", "/lost", "/moved"], delay=delay)
        web.page(f"{home}/1", links=["/", "/3"], delay=delay)
        web.page(f"{home}/2", title="Twin", text="The same on both hosts")
        web.page(f"{home}/3", links=["/4"], delay=delay)
        web.redirect(f"{home}/moved", "/new")
        web.page(f"{home}/new")


def tables(crawl):
    return {name: rows(crawl, name, *columns) for name, columns in COMPARED.items()}
