"""Stands in for fetch and parse, so that the database round can be timed alone."""

from dataclasses import replace

from benchmarks.fixtures import URLS_PER_HOST, Web
from benchmarks.meter import Cost, measured
from sparkcrawl.spark import sql
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.fetch import close_fetch
from sparkcrawl.store import schema

LINKS_PER_PAGE = 9


def stage_results(context: CrawlContext, web: Web) -> Cost:
    """Makes the open segment fetched and parsed. Gives the cost of its fetch metrics."""
    with context.claim("benchmark"), context.transaction() as txn:
        (segment,) = txn.state.segments
        txn.expect(segment.urls)
        listed = txn.reader.scan("fetchlist", segment.parts["fetchlist"])
        same = "segment", "url", "host", "domain", "lineage"
        answer = "'fetched' outcome", "200 http_status", "19000 size", "now() started_at"
        latency = "20 + pmod(hash(url), 50000) / 100 latency_ms"
        fetches = txn.append("fetches", listed.selectExpr(*same, *answer, latency))
        parsed = "'parsed' outcome", "md5(url) signature", f"{_outlinks(web)} outlinks"
        rows = txn._stamped("pages", listed.selectExpr(*same, *parsed))
        pages = txn._parts.plain(rows, txn._new_folder("pages"))  # in no buckets, as a fetch's are
        txn.swap("pages", new=pages)
        with measured() as cost:
            close_fetch(context, txn, segment.with_parts(fetches=fetches))
        counts = {"links": segment.urls * LINKS_PER_PAGE, "may_stand_in": 0}
        done = txn.state.segment(segment.number).with_parts(pages=pages).after("parse", **counts)
        txn.change(lambda state: replace(state, segments=(done,)))
        txn.commit("benchmark", {})
    return cost


def _outlinks(web: Web) -> str:
    """Six links to known pages of the same host, one to a new page, two to other hosts."""

    def link(number: int) -> str:
        draw = f"abs(xxhash64(url, {number}) div 2)"
        host, path = "host", f"concat('/p', {draw} % {URLS_PER_HOST})"
        if number == 6:
            path = f"concat('/new-', {draw} % 1000000000)"
        elif number > 6:
            host = f"format_string('h%05d.bench.invalid', ({draw} div 64) % {web.hosts})"
        target = f"concat('http://', {host}, {path})"
        return f"struct({target}, {host}, 'bench.invalid', 'page {number}', NULL, NULL)"

    kind = sql.sql_type(schema.OUTLINK)
    return f"array({', '.join(f'CAST({link(n)} AS {kind})' for n in range(LINKS_PER_PAGE))})"
