"""Quality flags beside datatrove, page types beside their labels, and steering by `index.keep`.

The pages and their labels are from WCXB (Murrough Foley, CC-BY-4.0); see `main_text`.
"""

import json
import os
import random
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import mean

from benchmarks.main_text import Labelled, is_held_back, labelled_pages
from benchmarks.meter import Cost, in_own_process, measured, run_cold
from sparkcrawl import Crawl
from sparkcrawl.config import Parse
from sparkcrawl.demo.server import LoopbackServer, Reply
from sparkcrawl.demo.sites import NOT_FOUND
from sparkcrawl.demo.sites import page as demo_page
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.web.extract.quality import failed_rules
from sparkcrawl.web.extract.records import ParsedPage
from tests.support.installs import python_environment
from tests.support.pages import parse

DATATROVE = ("datatrove==0.10.1", "spacy==3.8.21", "regex")

Figures = Iterator[tuple[str, Cost]]


def quality(folder: Path) -> Figures:
    if pages := labelled_pages():
        theirs, ours = beside_datatrove(pages, folder)
        yield f"datatrove: quality rules on {len(pages)} texts", theirs
        yield f"quality rules on {len(pages)} texts", ours


def beside_datatrove(pages: list[Labelled], folder: Path) -> tuple[Cost, Cost]:
    """Both get the plain main text. datatrove takes each for English, as it does by default."""
    parsed, file = [_parsed(page) for page in pages], folder / "texts.json"
    file.write_text(json.dumps([page.main_text or "" for page in parsed]))
    python = python_environment("datatrove", *DATATROVE) / "python"
    command = [python, "-P", Path(__file__).with_name("quality_peer.py"), file]
    theirs, output = run_cold(command, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    peer = json.loads(output)
    theirs.seconds = theirs.cpu_seconds = peer["cpu_seconds"]
    with measured() as ours:
        started = time.thread_time()
        failed = [failed_rules(page.main_text or "", page.detected_language) for page in parsed]
        cpu_seconds = time.thread_time() - started
    ours.seconds = ours.cpu_seconds = cpu_seconds
    pairs = [
        ({it.source for it in a}, set(b)) for a, b in zip(failed, peer["failures"], strict=True)
    ]
    shares = {
        "same verdict": mean(bool(a) == bool(b) for a, b in pairs),
        **{
            f"same by {source}": mean((source in a) == (source in b) for a, b in pairs)
            for source in ("Gopher", "Gopher repetition", "C4", "FineWeb")
        },
        "pass": mean(not a for a, _ in pairs),
    }
    ours.notes = {name: round(share, 3) for name, share in shares.items()}
    ours.notes["times as fast"] = round(theirs.seconds / ours.seconds, 1)
    return theirs, ours


_TYPE_OF_LABEL = {"collection": "listing", "service": "other"}


def page_types(folder: Path) -> Figures:
    if not (pages := list(filter(is_held_back, labelled_pages()))):
        return
    with measured() as cost:
        found = [_parsed(page).page_type for page in pages]
    labels = [_TYPE_OF_LABEL.get(page["kind"], page["kind"]) for page in pages]
    right = Counter(label for label, kind in zip(labels, found, strict=True) if label == kind)
    cost.notes = {"accuracy": round(right.total() / len(pages), 3)} | {
        f"{kind} F1": round(2 * right[kind] / (labels.count(kind) + found.count(kind)), 2)
        for kind in sorted(set(labels))
    }
    yield f"page types of {len(pages)} pages", cost


def _parsed(page: Labelled) -> ParsedPage:
    kind = "text/html; charset=utf-8"
    return parse(page["html"], kind, url=page["url"], settings=Parse(main_text="plain"))


# Steering, on a web in which half of the hosts have articles.

KINDS = ("blog", "magazine", "spam", "listing")
HOSTS_OF_A_KIND = 5
REQUESTS = 1500
SETTINGS = {
    "fetch.delay": 0,
    "generate.max_per_key": 40,
    "parse.quality": True,
    "index.keep": "page_type != 'listing' AND word_count >= 100 AND size(quality_flags) = 0",
}
FILTERS = (None, "delta_kept > 0", "delta_kept > 0 || steps < 3")


def steering(folder: Path) -> Figures:
    yield from in_own_process(_steered_crawls, folder).items()


def _steered_crawls(folder: Path) -> dict[str, Cost]:
    seeds = [f"http://{kind}{n}.test/" for kind in KINDS for n in range(HOSTS_OF_A_KIND)]
    costs = {}
    with spark_session() as spark, LoopbackServer(_respond) as web:
        for number, rule in enumerate(FILTERS):
            settings = SETTINGS | {"fetch.proxy": web.proxy, "generate.host_filter": rule}
            crawl = Crawl(spark, folder / str(number), settings)
            with measured() as cost:
                crawl.crawl(seeds, -1, max_pages=REQUESTS)
            (kept,) = crawl.sql(
                """SELECT count(*) pages, count(DISTINCT host) hosts, sum(word_count) words
                FROM documents WHERE kept"""
            ).collect()
            cost.notes = {
                "requests": len(web.log),
                "kept pages": kept.pages,
                "from hosts": kept.hosts,
                "kept words a request": round(kept.words / len(web.log), 1),
            }
            costs[f"kept words, host_filter {rule}".replace("||", "OR")] = cost
            web.log.clear()
    return costs


def _respond(host: str, path: str, _headers: Mapping[str, str]) -> Reply:
    """Each page links to eight more. A magazine has a level of sections above its articles."""
    if "." in path:
        return NOT_FOUND
    chance, kind = random.Random(host + path), host.removesuffix(".test").rstrip("0123456789")
    number = int(path.lstrip("/p") or 0)
    links = "".join(f"<li><a href=/p{8 * number + n}>{_words(chance, 4)}</a>" for n in range(1, 9))
    if kind == "spam":
        body = f"<p>{' '.join(chance.choices([_words(chance, 6) for _ in range(5)], k=60))}"
    elif kind == "listing" or number == 0 or (kind == "magazine" and number <= 8):
        body = ""
    else:
        body = "".join(f"<p>{_paragraph(chance)}" for _ in range(6))
    title = _words(chance, 3)
    return Reply(body=f"<title>{title}</title><h1>{title}</h1>{body}<ul>{links}</ul>")


_VOCABULARY = sorted(
    {it for n in range(50) for it in (parse(demo_page(str(n)).body).text or "").lower().split()[1:]}
)


def _words(chance: random.Random, count: int) -> str:
    return " ".join(word.strip(",.") for word in chance.choices(_VOCABULARY, k=count))


def _paragraph(chance: random.Random) -> str:
    return " ".join(f"The {_words(chance, 6)} and {_words(chance, 6)}." for _ in range(4))
