"""`warc import` beside datatrove's WARC reader with trafilatura, and its memory on a large file.

The archives hold either the manuals of `whole/sites.py`, or the far heavier pages of WCXB, as in
`main_text.py`. Each page comes several times, under other hosts.
"""

import gzip
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit

import pyarrow.parquet as pq

from benchmarks.meter import Cost, expect, run_cold
from benchmarks.whole.sites import MANUALS
from tests.support import warcs
from tests.support.installs import debian_files, python_environment, run

PEER = (
    *("datatrove==0.10.1", "trafilatura==2.4.0", "lxml_html_clean"),
    *("warcio", "faust-cchardet", "python-magic", "orjson"),
)
CORES = 2

Figures = Iterator[tuple[str, Cost]]
Page = tuple[str, str, bytes]  # its site's name, its path and its body


def on_manuals(folder: Path) -> Figures:
    root = debian_files("bench-manuals", *(package for package, _ in MANUALS.values()))
    sites = {name: root / "usr/share/doc" / path for name, (_, path) in MANUALS.items()}
    pages = [
        (name, f"/{quote(str(file.relative_to(site)))}", file.read_bytes())
        for name, site in sites.items()
        for file in sorted(site.rglob("*.html"))
        if file.is_file()
    ]
    return _beside_datatrove(folder, pages, 3, "manuals")


def on_the_web(folder: Path) -> Figures:
    return _beside_datatrove(folder, pages, 10, "WCXB") if (pages := _wcxb()) else iter(())


def _beside_datatrove(folder: Path, pages: Sequence[Page], copies: int, kind: str) -> Figures:
    """datatrove gives a file to one task, so there is a file for each core."""
    archives = folder / "warcs"
    archives.mkdir()
    for core in range(CORES):
        _write(archives / f"{core}.warc.gz", pages[core::CORES], copies)
    name = f"{copies * len(pages):,} pages of {kind}"
    ours = _import(folder, archives, copies * len(pages))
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
    if not (pages := _wcxb()):
        return
    size = sum(len(body) for _, _, body in pages)
    for wanted in (250 * 10**6, 10**9):
        copies = -(-wanted // size)
        _write(file := folder / "one.warc.gz", pages, copies)
        name = f"warc import of one file, {copies * size / 1e9:.2f} GB"
        yield name, _import(folder, file, copies * len(pages))


def _wcxb() -> list[Page]:
    if not (corpus := os.environ.get("SPARKCRAWL_CORPUS")):
        print("warc import is skipped: SPARKCRAWL_CORPUS is not set", file=sys.stderr)
        return []
    table = pq.read_table(Path(corpus, "main-text", "pages.parquet"), columns=["url", "html"])
    rows = enumerate(table.to_pylist())
    return [(f"site{n}", urlsplit(row["url"] or "").path or "/", row["html"]) for n, row in rows]


def _write(file: Path, pages: Sequence[Page], copies: int) -> None:
    """As Common Crawl does: a request, a response and metadata, each a gzip member."""
    headers = {"Content-Type": "text/html; charset=utf-8"}
    with file.open("wb") as stream:
        for copy in range(copies):
            for site, path, html in pages:
                url = f"http://h{copy}.{site}.test{path}"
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
