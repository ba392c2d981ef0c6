"""One site that takes 200 ms a page, crawled with 16 requests in flight, from start to exit."""

import json
import random
import shutil
import string
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.meter import Cost, expect, run_cold
from benchmarks.whole.crawls import PEERS
from sparkcrawl.demo.server import Reply
from tests.support.installs import python_environment
from tests.support.web import Web, most_at_once

HOST, CONCURRENCY, LATENCY = "docs.own.test", 16, 0.2
SECTIONS = PAGES_PER_SECTION = 80
PARAGRAPHS, WORDS_PER_PARAGRAPH = 20, 60


def figures(folder: Path) -> Iterator[tuple[str, Cost]]:
    seeds = folder / "seeds.txt"
    seeds.write_text(f"http://{HOST}/")
    pages = _pages()
    with Web() as web:
        web.site(
            HOST,
            lambda path, _: Reply(200 if path in pages else 404, {}, pages.get(path, ""), LATENCY),
        )
        yield "own site", _checked(_sparkcrawl(web, seeds, "--follow"), web, pages)
        yield "own site, in plain rounds", _checked(_sparkcrawl(web, seeds), web, pages)
        yield "Scrapy: own site", _checked(_scrapy(web, seeds), web, pages)


def _pages() -> dict[str, str]:
    """A home page, its sections and their pages, each with 9 KB of text that no other has."""
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(5000)]

    def page(path: str, links: list[str]) -> str:
        texts = (" ".join(chance.choices(words, k=WORDS_PER_PARAGRAPH)) for _ in range(PARAGRAPHS))
        menu = "".join(f'<li><a href="{link}">{link}</a>' for link in ("/", *links))
        return f"<!doctype html><title>{path}</title><ul>{menu}</ul><p>{'.<p>'.join(texts)}."

    links = {"/": [f"/s{number}/" for number in range(SECTIONS)]}
    for section in links["/"]:
        links[section] = [f"{section}p{number}" for number in range(PAGES_PER_SECTION)]
        links |= {path: [section] for path in links[section]}
    return {path: page(path, its) for path, its in links.items()}


def _sparkcrawl(web: Web, seeds: Path, *options: str) -> Cost:
    crawl = seeds.with_name("crawl")
    command = [sys.executable, "-m", "sparkcrawl", "crawl", crawl, "--seeds", seeds, "--json"]
    settings = f"proxy={web.proxy}", "delay=0", f"concurrency.{HOST}={CONCURRENCY}"
    cost, output = run_cold([*command, *options, *(f"--set=fetch.{each}" for each in settings)])
    shutil.rmtree(crawl)
    rounds = json.loads(output)["rounds"]
    expect(sum(each["indexed"] for each in rounds), len(web.paths()), "the number of documents")
    expect(min(web.gaps()[:2]) >= 0, True, "that the site's rules were read before any page")
    cost.notes["rounds"] = len(rounds)
    return cost


def _scrapy(web: Web, seeds: Path) -> Cost:
    python = python_environment("crawl-peers", *PEERS) / "python"
    script, out = Path(__file__).with_name("scrapy_peer.py"), seeds.with_name("pages.jsonl")
    return run_cold([python, "-P", script, seeds, web.proxy, 0, out, "--at-once", CONCURRENCY])[0]


def _checked(cost: Cost, web: Web, pages: dict[str, str]) -> Cost:
    """Holds a crawl to the server's log, which it then empties."""
    expect(sorted(web.paths()) == sorted(pages), True, "that each page was asked for once")
    expect(most_at_once(web.log), CONCURRENCY, "the most requests in flight")
    web.log.clear()
    cost.notes |= {"pages": len(pages), "pages a second": round(len(pages) / cost.seconds, 1)}
    return cost
