"""Nutch's own database rounds on the same URLs and links."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import fixtures, nutch_peer
from benchmarks.database import Round
from benchmarks.fixtures import TOP_N
from benchmarks.meter import Cost, run_cold


def inject(folder: Path) -> Cost:
    """Of the seeds in `folder`."""
    work = folder / "nutch"
    work.mkdir()
    return run_cold(nutch_peer.inject(work, folder / "seeds.txt"), cwd=work)[0]


def rounds(folder: Path, ours: list[Round]) -> Iterator[Cost]:
    """Each round updates the injected CrawlDb with the pages and links that ours had."""
    work = folder / "nutch"
    results = work / "results"

    def run(command: list[str]) -> Cost:
        return run_cold(command, cwd=work)[0]

    run(nutch_peer.updatehostdb(work))
    for each in ours:
        pages = fixtures.files(str(folder / "crawl"), each.pages)
        links = fixtures.column(f"SELECT unnest(outlinks).target FROM {pages}")
        nutch_peer.write_segment(results, fixtures.column(f"SELECT url FROM {pages}"), links)
        steps = {
            "generate": run(nutch_peer.generate(work, TOP_N)),
            "updatedb": run(nutch_peer.updatedb(work, results)),
            "updatehostdb": run(nutch_peer.updatehostdb(work)),
        }
        shutil.rmtree(results)
        notes = {name: round(cost.seconds, 1) for name, cost in steps.items()}
        yield sum(steps.values(), Cost(notes=notes))
