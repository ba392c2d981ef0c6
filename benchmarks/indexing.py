"""Index beside a bare copy of the same text, and its marks beside exact Jaccard.

The pages are five manuals from Debian. Their rounds begin at index, with no fetch or update.
"""

import random
import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.meter import Cost, in_own_process, measured
from sparkcrawl import Crawl
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.store import schema
from sparkcrawl.store.tables import write_options
from tests.support import installs
from tests.support.indexing import page, updated_round
from tests.support.pages import parse

MANUALS = {
    "python-django-doc": "python-django-doc/html",
    "python3.11-doc": "python3.11/html",
    "git-doc": "git-doc",
    "postfix-doc": "postfix/html",
    "sqlite3-doc": "sqlite3",
}
MIRRORS = 8
EDITED_TEXTS, EDITIONS = 1000, 5

Pages = dict[str, dict[str, Any]]


def figures(folder: Path) -> Iterator[tuple[str, Cost]]:
    root = installs.debian_files("debian-manuals", *MANUALS)
    yield from in_own_process(in_session, parsed_manuals(root), folder).items()


def parsed_manuals(root: Path) -> Pages:
    pages = {}
    for number, manual in enumerate(MANUALS.values()):
        home = root / "usr/share/doc" / manual
        for file in sorted(filter(Path.is_file, home.rglob("*.html"))):
            url = f"http://manual{number}.test/{file.relative_to(home)}"
            parsed = parse(file.read_bytes(), url=url)
            pages[url] = {name: getattr(parsed, name, None) for name in schema.PAGES.names[4:]}
    return pages


def in_session(pages: Pages, folder: Path) -> dict[str, Cost]:
    with spark_session() as spark:
        return _speed(spark, pages, folder) | {"near-duplicate marks": _marks(spark, pages, folder)}


def _speed(spark: SparkSession, pages: Pages, folder: Path) -> dict[str, Cost]:
    """The first index is in a new session, as a whole crawl's is."""
    crawl, costs = Crawl(spark, folder / "mirrors"), {}
    updated_round(crawl, *(_mirror(pages, number) for number in range(MIRRORS)))
    version = crawl.status()["version"]
    for name, main_text in (("first", "markdown"), ("again", "markdown"), ("no marks", "off")):
        crawl.rollback(version)
        with measured() as costs[f"index {len(pages) * MIRRORS:,} pages, {name}"]:
            Crawl(spark, crawl.path, {"parse.main_text": main_text}).index()
    texts = crawl.table("documents").select("url", "title", "text", "main_text")
    with measured() as costs["bare Spark copy of their text"]:
        texts.write.options(**write_options(local=True)).parquet(str(folder / "copy"))
    return costs


def _mirror(pages: Pages, number: int) -> Pages:
    def moved(name: str) -> str:
        return name.replace("manual", f"mirror{number}-", 1)

    def link(target: str, host: str, *rest: object) -> tuple[object, ...]:
        is_own = host.startswith("manual")
        return (moved(target), moved(host), *rest) if is_own else (target, host, *rest)

    return {
        moved(url): row | {"score": 1.0, "outlinks": [link(*each) for each in row["outlinks"]]}
        for url, row in pages.items()
    }


def _marks(spark: SparkSession, pages: Pages, folder: Path) -> Cost:
    """Editions of real texts arrive over two rounds, and some are gone in a third."""
    chance = random.Random(1)
    signed = [row["main_text"] for row in pages.values() if row["minhash"]]
    originals = chance.sample([text for text in signed if len(text) < 20_000], EDITED_TEXTS)
    families = [
        {f"http://e{n}.test/{number}": _edited(text, chance) for n in range(EDITIONS)}
        for number, text in enumerate(originals)
    ]
    texts = {url: text for family in families for url, text in family.items()}
    urls = chance.sample(sorted(texts), len(texts))
    rounds = [{url: page(texts[url], score=chance.random()) for url in urls[n::2]} for n in (0, 1)]
    crawl = Crawl(spark, folder / "editions")
    with measured() as cost:
        for changes in (*rounds, dict.fromkeys(urls[: len(urls) // 10])):
            updated_round(crawl, changes)
            crawl.index()
    marks = dict(crawl.table("documents").select("url", "near_duplicate_of").collect())
    cost.notes = _accuracy(marks, families, texts)
    return cost


def _accuracy(
    marks: dict[str, str | None], families: list[dict[str, str]], texts: dict[str, str]
) -> dict[str, float]:
    """A mark is wrong at 0.7 or less. A pair at 0.9 or more is missed if both are keepers."""
    shingles = {url: _shingles(texts[url]) for url in marks}

    def jaccard(one: str, other: str) -> float:
        return len(shingles[one] & shingles[other]) / len(shingles[one] | shingles[other])

    marked = [jaccard(url, keeper) for url, keeper in marks.items() if keeper]
    right, wrong = sum(j >= 0.9 for j in marked), sum(j <= 0.7 for j in marked)
    pairs = (pair for family in families for pair in combinations(family.keys() & marks.keys(), 2))
    alike = [pair for pair in pairs if jaccard(*pair) >= 0.9]
    found = sum(bool(marks[one] or marks[other]) for one, other in alike)
    grouped = sum((marks[one] or one) == (marks[other] or other) for one, other in alike)
    return {
        "marks": len(marked),
        "precision": round(right / (right + wrong), 4),
        "pairs above 0.9": len(alike),
        "recall": round(found / len(alike), 4),
        "in one group": round(grouped / len(alike), 4),
    }


def _edited(text: str, chance: random.Random) -> str:
    """The text's words, with up to 6% of them replaced, and more often few than many."""
    words = re.findall(r"\w+", re.sub(r"\]\(\S*\)", " ", text).lower())
    for place in chance.sample(range(len(words)), round(len(words) * 0.06 * chance.random() ** 2)):
        words[place] = chance.choice(words)
    return " ".join(words)


def _shingles(text: str) -> set[tuple[str, ...]]:
    words = text.split()
    return set(zip(*(words[start:] for start in range(5)), strict=False))
