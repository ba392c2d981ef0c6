"""Times each crawler from its start to its exit, and checks its work by the server's log."""

import json
import os
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.meter import Cost, expect, run_cold
from benchmarks.whole import sites
from benchmarks.whole.sites import Request, Web
from tests.support.installs import go_program, python_environment, run

POLITE_DELAY = 0.5
COLLY = "github.com/gocolly/colly/v2@v2.3.0"
PEERS = ("scrapy>=2.13", "aiohttp", "ada-url", "selectolax", "pyarrow")

_HERE = Path(__file__).parent
_LOG_ROUNDING = 0.002  # nginx logs milliseconds
_NO_MAIN_TEXT = ("--set", "parse.main_text=off")

Pages = set[tuple[str, str]]  # hosts and paths
Figures = Iterator[tuple[str, Cost]]


def real_sites(folder: Path) -> Figures:
    with sites.manuals(folder, 8) as web:
        pages = yield from _beside_colly(web, folder, "real sites")
        yield "floor: real sites", _peer(web, pages, "floor_peer.py", folder)
        yield "Scrapy: real sites", _peer(web, pages, "scrapy_peer.py", 0, folder / "pages.jsonl")


def more_real_sites(folder: Path) -> Figures:
    with sites.manuals(folder, 32) as web:
        yield from _beside_colly(web, folder, "real sites under 160 names")


def real_sites_over_tls(folder: Path) -> Figures:
    with sites.manuals(folder, 8, tls=True) as web:
        cost, pages = sparkcrawl(web, folder, 0, *_NO_MAIN_TEXT)
        yield "real sites over TLS, main text off", cost
        yield "Colly: real sites over TLS", _colly(web, pages, folder)


def one_site(folder: Path) -> Figures:
    with sites.manuals(folder, 1, only="django") as web:
        pages = yield from _beside_colly(web, folder, "one site")
        yield "Scrapy: one site", _peer(web, pages, "scrapy_peer.py", 0, folder / "pages.jsonl")


def _beside_colly(web: Web, folder: Path, name: str) -> Generator[tuple[str, Cost], None, Pages]:
    cost, pages = sparkcrawl(web, folder, 0)
    yield name, cost
    yield f"{name}, main text off", sparkcrawl(web, folder, 0, *_NO_MAIN_TEXT)[0]
    yield f"Colly: {name}", _colly(web, pages, folder)
    return pages


def polite_sites(folder: Path) -> Figures:
    with sites.small_sites(folder, 15) as web:
        cost, pages = sparkcrawl(web, folder, POLITE_DELAY)
        yield "polite sites", cost
        arguments = POLITE_DELAY, folder / "pages.jsonl"
        yield "Scrapy: polite sites", _peer(web, pages, "scrapy_peer.py", *arguments)


def sparkcrawl(web: Web, folder: Path, delay: float, *more: str) -> tuple[Cost, Pages]:
    """The README's first crawl. Also gives the pages that it requested."""
    crawl = folder / "crawl"
    command = [sys.executable, "-m", "sparkcrawl", "crawl", crawl, "--seeds", web.seeds, "--follow"]
    settings = *web.settings(), "--set", f"fetch.delay={delay}"
    cost, output = run_cold([*command, *settings, *more, "--json"])
    shutil.rmtree(crawl)
    result, requests = json.loads(output), web.take_requests()
    expect((result["stopped"], result["unfetched"]), ("nothing_due", 0), "the crawl's end")
    repeats = len(requests) - len({(each.host, each.path) for each in requests})
    expect((repeats, _early(requests, delay)), (0, 0), "the repeated and the early requests")
    pages = _pages(requests)
    documents = sum(round["indexed"] for round in result["rounds"])
    cost.notes = {"pages": len(pages), "documents": documents, "rounds": len(result["rounds"])}
    if delay:
        busiest = max(Counter(each.host for each in requests).values())
        cost.notes["seconds that the delay demands"] = busiest * delay
    return cost, pages


def _peer(web: Web, ours: Pages, script: str, *arguments: object) -> Cost:
    python = python_environment("crawl-peers", *PEERS) / "python"
    imports = "import aiohttp, pyarrow.parquet, scrapy.crawler"
    run(python, "-W", "ignore", "-c", imports)  # compiles them, which is no part of a crawl
    cost, _ = run_cold([python, "-P", _HERE / script, web.seeds, web.proxy, *arguments])
    return _checked(cost, web, ours, script)


def _colly(web: Web, ours: Pages, folder: Path) -> Cost:
    program = go_program(_HERE / "colly_peer.go", COLLY)
    options = "-seeds", web.seeds, "-proxy", web.proxy, "-out", folder / "pages.jsonl"
    cost, _ = run_cold(
        [program, *options], env={**os.environ, "SSL_CERT_FILE": web.authority or ""}
    )
    return _checked(cost, web, ours, "Colly")


def _checked(cost: Cost, web: Web, ours: Pages, peer: str) -> Cost:
    pages = _pages(web.take_requests())
    expect(len(pages ^ ours) < len(ours) / 100, True, f"that {peer} fetched the same pages")
    cost.notes["pages"] = len(pages)
    return cost


def _pages(requests: list[Request]) -> Pages:
    return {(each.host, each.path) for each in requests if each.is_page}


def _early(requests: list[Request], delay: float) -> int:
    """How many requests came within the delay after the same host's last response."""
    by_host = defaultdict(list)
    for request in requests:
        by_host[request.host].append(request)
    pairs = (pair for each in by_host.values() for pair in pairwise(each))
    return sum(after.start - before.end < delay - _LOG_ROUNDING for before, after in pairs)
