"""Main text beside trafilatura and Resiliparse, and near-duplicates beside exact Jaccard.

The pages are from WCXB (Murrough Foley, CC-BY-4.0), in $SPARKCRAWL_CORPUS/main-text/pages.parquet.
"""

import json
import os
import random
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import harmonic_mean, mean
from typing import Any
from unittest.mock import patch
from zlib import crc32

import numpy as np
import pyarrow.parquet as pq

from benchmarks.meter import Cost, in_own_process, measured, run_cold
from sparkcrawl.config import Parse, Urls
from sparkcrawl.web.allocator import KEEP_FREED_MEMORY, collect_garbage_rarely
from sparkcrawl.web.extract.minhash import THRESHOLD, band_hashes, minhash, similarity, stack
from sparkcrawl.web.extract.parser import Parser
from sparkcrawl.web.extract.records import Response
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.installs import python_environment

PEERS = ("trafilatura==2.4.0", "resiliparse==2.1.0", "html-to-markdown==3.21.2", "lxml_html_clean")
COPIES = 10  # edited ones of each text

Labelled = dict[str, Any]


def labelled_pages() -> list[Labelled]:
    if not (corpus := os.environ.get("SPARKCRAWL_CORPUS")):
        print("this part is skipped: SPARKCRAWL_CORPUS is not set", file=sys.stderr)
        return []
    return pq.read_table(Path(corpus, "main-text", "pages.parquet")).to_pylist()


def is_held_back(page: Labelled) -> bool:
    """The rules are tuned on the other two thirds."""
    return crc32(page["id"].encode()) % 3 == 0


def figures(folder: Path) -> Iterator[tuple[str, Cost]]:
    if not (pages := list(filter(is_held_back, labelled_pages()))):
        return
    for peer in ("trafilatura", "Resiliparse"):
        yield f"{peer}: main text of {len(pages)} pages", _peer(peer, pages, folder)
    for style in ("plain", "markdown", "off"):
        yield f"whole parse of {len(pages)} pages, main text {style}", _ours(style, pages)
    yield "near-duplicates of edited texts", _near_duplicates(pages)


def _peer(name: str, pages: list[Labelled], folder: Path) -> Cost:
    cost, texts = run_peer(name, pages, folder)
    cost.notes |= _scores(texts, pages)
    return cost


def _ours(style: str, pages: list[Labelled]) -> Cost:
    cost, texts = run_parser(style, pages)
    if style != "markdown":
        cost.notes |= _scores(texts, pages)
    return cost


def run_peer(name: str, pages: list[Labelled], folder: Path) -> tuple[Cost, list[str]]:
    python = python_environment("main-text", *PEERS) / "python"
    file = folder / "pages.json"
    file.write_text(json.dumps([(p["url"], p["html"].decode(errors="replace")) for p in pages]))
    cost, output = run_cold(
        [python, "-P", Path(__file__).with_name("main_text_peer.py"), name, file]
    )
    result = json.loads(output)
    cost.seconds = cost.cpu_seconds = result["cpu_seconds"]
    cost.notes = _speed(cost, pages)
    return cost, result["texts"]


def run_parser(style: str, pages: list[Labelled]) -> tuple[Cost, list[str]]:
    """Also finds links, language, author, date and hashes, which the peers are not asked for."""
    with patch.dict(os.environ, KEEP_FREED_MEMORY):  # as for the process that parses in a crawl
        return in_own_process(_parse_all, style, pages)  # so that no run warms another's caches


def _parse_all(style: str, pages: list[Labelled]) -> tuple[Cost, list[str]]:
    parser = Parser(Parse(main_text=style), UrlPolicy(Urls()), "sparkcrawl")
    headers = {"content-type": "text/html; charset=utf-8"}
    responses = [
        Response(page["url"], headers, page["html"], False, False, False) for page in pages
    ]
    parser.parse(
        responses[0]._replace(url="http://www.example.co.uk/")
    )  # loads what is imported late
    collect_garbage_rarely()
    with measured() as cost:
        started = time.thread_time()
        parsed = [parser.parse(response) for response in responses]
        cpu_seconds = time.thread_time() - started
    cost.seconds = cost.cpu_seconds = cpu_seconds
    cost.notes = _speed(cost, pages)
    return cost, [(page.text if style == "off" else page.main_text) or "" for page in parsed]


def _speed(cost: Cost, pages: list[Labelled]) -> dict[str, float]:
    return {"ms a page": round(1000 * cost.cpu_seconds / len(pages), 1)}


def _scores(texts: list[str], pages: list[Labelled]) -> dict[str, float]:
    """The mean F1 over pages, in all and by kind."""
    scores = defaultdict(list)
    for text, page in zip(texts, pages, strict=True):
        score = _f1(text, page["main_content"])
        scores["F1"].append(score)
        scores[page["kind"]].append(score)
    by_words = {kind: round(mean(scores[kind]), 3) for kind in sorted(scores)}
    return by_words | _shingle_scores(texts, pages)


def _shingle_scores(texts: list[str], pages: list[Labelled]) -> dict[str, float]:
    """The articles' mean precision and recall over runs of four words, and the F1 of those."""
    precisions, recalls = [], []
    for text, page in zip(texts, pages, strict=True):
        if page["kind"] == "article":
            found, wanted = (Counter(_shingles(it, 4)) for it in (text, page["main_content"]))
            precisions.append((found & wanted).total() / max(found.total(), 1))
            recalls.append((found & wanted).total() / max(wanted.total(), 1))
    precision, recall = mean(precisions), mean(recalls)
    figures = {"precision": precision, "recall": recall, "F1": harmonic_mean([precision, recall])}
    return {f"articles' shingle {name}": round(value, 3) for name, value in figures.items()}


def _shingles(text: str, size: int) -> Iterator[tuple[str, ...]]:
    words = _words(text)
    return zip(*(words[start:] for start in range(size)), strict=False)


def _f1(text: str, label: str) -> float:
    found, wanted = Counter(_words(text)), Counter(_words(label))
    return 2 * (found & wanted).total() / max(found.total() + wanted.total(), 1)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _near_duplicates(pages: list[Labelled]) -> Cost:
    """Precision and recall over the pairs whose exact Jaccard is outside 0.7 to 0.9."""
    chance = random.Random(1)
    texts = [page["main_content"] for page in pages if minhash(page["main_content"])]
    pairs = [(text, _edited(text, chance)) for text in texts for _ in range(COPIES)]
    with measured() as cost:
        left, right = (stack(map(minhash, side)) for side in zip(*pairs, strict=True))
        is_candidate = (band_hashes(left) == band_hashes(right)).any(axis=1)
        found = is_candidate & (similarity(left, right) >= THRESHOLD)
    exact = np.array([_jaccard(*pair) for pair in pairs])
    near, far = found[exact >= 0.9], found[exact <= 0.7]
    cost.notes = {
        "pairs above 0.9": len(near),
        "below 0.7": len(far),
        "precision": round(float(near.sum() / (near.sum() + far.sum())), 4),
        "recall": round(float(near.mean()), 4),
    }
    return cost


def _edited(text: str, chance: random.Random) -> str:
    """The text with up to 6% of its words replaced, which leaves a Jaccard of about 0.55 to 1."""
    words = text.split()
    for place in chance.sample(range(len(words)), round(len(words) * chance.uniform(0, 0.06))):
        words[place] = chance.choice(words)
    return " ".join(words)


def _jaccard(text: str, other: str) -> float:
    left, right = set(_shingles(text, 5)), set(_shingles(other, 5))
    return len(left & right) / len(left | right)
