"""What main text keeps of a page's meaning, and what it costs on real manuals."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.main_text import run_parser, run_peer
from benchmarks.meter import Cost
from benchmarks.whole.sites import MANUALS
from tests.support import generators, installs

PEERS = ("trafilatura's Markdown", "html-to-markdown")


def figures(folder: Path) -> Iterator[tuple[str, Cost]]:
    yield from _constructs(folder)
    yield from _manuals(folder)


def _constructs(folder: Path) -> Iterator[tuple[str, Cost]]:
    """Counts the constructs of one guide that survive each generator and then each extractor."""
    pages = []
    for build in generators.GENERATORS.values():
        (site := folder / build.__name__).mkdir()
        pages.append({"url": "http://pottery.test/", "html": build(site).read_bytes()})
    results = {peer: run_peer(peer, pages, folder) for peer in PEERS}
    results["sparkcrawl"] = run_parser("markdown", pages)
    total = len(generators.CONSTRUCTS)
    for name, (cost, texts) in results.items():
        kept = (total - len(generators.lost_constructs(text)) for text in texts)
        cost.notes = dict(zip(generators.GENERATORS, kept, strict=True))
        yield f"{name}: constructs kept, of {total}", cost


def _manuals(folder: Path) -> Iterator[tuple[str, Cost]]:
    root = installs.debian_files("bench-manuals", *(package for package, _ in MANUALS.values()))
    pages = [
        {"url": f"http://{name}.test/{file.name}", "html": file.read_bytes()}
        for name, (_, path) in MANUALS.items()
        for file in sorted((root / "usr/share/doc" / path).rglob("*.html"))[::4]
    ]
    for style in ("off", "markdown"):
        yield (
            f"whole parse of {len(pages)} manual pages, main text {style}",
            run_parser(style, pages)[0],
        )
    yield "html-to-markdown: the same pages", run_peer("html-to-markdown", pages, folder)[0]
