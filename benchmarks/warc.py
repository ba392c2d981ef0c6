"""`warc import` beside datatrove's WARC reader with trafilatura, and its memory on a large file.

The pages are those of WCXB, as in `main_text.py`. Each comes several times, under other hosts.
"""

import gzip
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.parquet as pq

from benchmarks.meter import Cost, expect, run_cold
from tests.support import warcs
from tests.support.installs import python_environment, run

PEER = (
    *("datatrove==0.10.1", "trafilatura==2.4.0", "lxml_html_clean"),
    *("warcio", "faust-cchardet", "python-magic", "orjson"),
)
COPIES = 10
CORES = 2

Figures = Iterator[tuple[str, Cost]]


def beside_datatrove(folder: Path) -> Figures:
    """datatrove gives a file to one task, so there is a file for each core."""
    if not (pages := _pages()):
        return
    archives = folder / "warcs"
    archives.mkdir()
    for core in range(CORES):
        _write(archives / f"{core}.warc.gz", pages, range(core, COPIES, CORES))
    name = f"{COPIES * len(pages):,} pages"
    ours = _import(folder, archives, COPIES * len(pages))
    yield f"warc import of {name}", ours

    python, out = python_environment("warc-peer", *PEER) / "python", folder / "out"
    imports = "import datatrove.executor, datatrove.pipeline.readers, trafilatura, warcio"
    run(python, "-c", imports)  # compiles them, which is no part of the work
    script = Path(__file__).with_name("warc_peer.py")
    theirs, _ = run_cold([python, "-P", script, archives, out, CORES])
    documents = sum(len(file.read_bytes().splitlines()) for file in out.glob("*.jsonl"))
    ratio = round(theirs.seconds / ours.seconds, 1)
    theirs.notes = {"documents": documents, "times as long": ratio}
    yield f"datatrove with trafilatura: {name}", theirs


def memory(folder: Path) -> Figures:
    """One file of some 250 MB, and one of 1 GB, before compression."""
    if not (pages := _pages()):
        return
    size = sum(len(body) for _, body in pages)
    for wanted in (250 * 10**6, 10**9):
        copies = -(-wanted // size)
        _write(file := folder / "one.warc.gz", pages, range(copies))
        name = f"warc import of one file, {copies * size / 1e9:.2f} GB"
        yield name, _import(folder, file, copies * len(pages))


def _pages() -> list[tuple[str, bytes]]:
    if not (corpus := os.environ.get("SPARKCRAWL_CORPUS")):
        print("warc import is skipped: SPARKCRAWL_CORPUS is not set", file=sys.stderr)
        return []
    table = pq.read_table(Path(corpus, "main-text", "pages.parquet"), columns=["url", "html"])
    return [(urlsplit(row["url"] or "").path or "/", row["html"]) for row in table.to_pylist()]


def _write(file: Path, pages: Sequence[tuple[str, bytes]], copies: range) -> None:
    """As Common Crawl does: a request, a response and metadata, each a gzip member."""
    headers = {"Content-Type": "text/html; charset=utf-8"}
    with file.open("wb") as stream:
        for copy in copies:
            for number, (path, html) in enumerate(pages):
                url = f"http://site{number}-{copy}.test{path}"
                body = html + b"<!-- %d -->" % copy  # so that none is an exact duplicate
                for record in (
                    warcs.record("request", url, f"GET {path} HTTP/1.1\r\n\r\n".encode()),
                    warcs.response(
                        url, body, headers=headers, WARC_Identified_Payload_Type="text/html"
                    ),
                    warcs.record("metadata", url, b"fetchTimeMs: 100\r\n"),
                ):
                    stream.write(gzip.compress(record, compresslevel=3))


def _import(folder: Path, path: Path, pages: int) -> Cost:
    crawl = folder / "crawl"
    command = [sys.executable, "-m", "sparkcrawl", "warc", "import", crawl, path, "--json"]
    cost, output = run_cold(command)
    shutil.rmtree(crawl)
    result = json.loads(output)
    expect((result["captures"], result["damaged"]), (pages, 0), "the captures and the damage")
    cost.notes = {"pages": result["imported"], "documents": result["rounds"][0]["indexed"]}
    return cost
