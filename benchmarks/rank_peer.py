"""Nutch's `webgraph` and `linkrank`, set to count the same links as `rank --pages`."""

from collections.abc import Iterable
from pathlib import Path

from benchmarks import nutch_peer
from benchmarks.meter import Cost, run_cold
from sparkcrawl.bridges.nutch import seqfile

DEFAULT_ITERATIONS = 10

_ALL_LINKS = {
    f"link.ignore.{which}": "false"
    for which in ("internal.host", "internal.domain", "limit.page", "limit.domain")
}
# ParseData's version, a status of success with no arguments, and no title.
_PARSED = b"\5\2\1\0\0" + seqfile.INT.pack(-1) + seqfile.text("")
_ANCHOR = seqfile.text("link") + b"\0"
_NO_METADATA = seqfile.INT.pack(0)
_FETCH_TIME = (
    seqfile.INT.pack(1)
    + seqfile.text("_ftk_")
    + seqfile.INT.pack(1)
    + seqfile.text("1700000000000")
)


def webgraph(work: Path, pages: Iterable[tuple[str, list[str]]]) -> Cost:
    """`pages` gives each URL, and the targets of its links."""
    records = ((url, _parse_data(targets)) for url, targets in pages)
    segment = work / "segment"
    file = segment / "parse_data/part-r-00000"
    nutch_peer.write_file(file, records, "org.apache.nutch.parse.ParseData")
    return _run("WebGraph", work, "-segment", segment, **_ALL_LINKS)


def linkrank(work: Path, iterations: int) -> Cost:
    return _run("LinkRank", work, **_ALL_LINKS, **{"link.analyze.num.iterations": iterations})


def _run(tool: str, work: Path, *arguments: object, **properties: object) -> Cost:
    words = f"scoring.webgraph.{tool}", work, "-webgraphdb", work / "webgraphdb", *arguments
    return run_cold(nutch_peer.command(*words, **properties), cwd=work)[0]


def _parse_data(targets: list[str]) -> bytes:
    outlinks = b"".join(seqfile.text(target) + _ANCHOR for target in targets)
    return _PARSED + seqfile.INT.pack(len(targets)) + outlinks + _FETCH_TIME + _NO_METADATA
