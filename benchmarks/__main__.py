"""Runs the benchmark, and prints each figure as it comes."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from benchmarks import (
    bad_hosts,
    chart,
    corpus,
    database,
    database_check,
    feed,
    large_pages,
    main_text,
    main_text_meaning,
    nutch,
    query,
    rendering,
    twins,
    warc,
)
from benchmarks.fixtures import EVEN, LARGE, Web
from benchmarks.meter import Cost, in_own_process
from benchmarks.whole import crawls, own_site

ROUNDS = 10

Figures = Iterator[tuple[str, Cost]]


def at_5m(folder: Path, with_nutch: bool) -> Figures:
    return _database(EVEN, folder, nutch_rounds=ROUNDS * with_nutch)


def at_50m(folder: Path, with_nutch: bool) -> Figures:
    """Nutch runs only the first round, its cheapest, since ten would take it hours."""
    return _database(LARGE, folder, nutch_rounds=int(with_nutch))


def _database(web: Web, folder: Path, nutch_rounds: int = 0) -> Figures:
    yield f"inject {web.name}", database.inject(web, folder)
    rounds = in_own_process(database.consecutive_rounds, web, folder, ROUNDS)
    ours = database.averaged([each.cost for each in rounds])
    yield f"round at {web.name}", ours + Cost(notes=database_check.bytes_per_row(folder))
    if nutch_rounds:
        yield f"Nutch: inject {web.name}", nutch.inject(folder)
        theirs = list(nutch.rounds(folder, rounds[:nutch_rounds]))
        yield f"Nutch: round at {web.name}", database.averaged(theirs)
    database_check.verify(web, folder, rounds)


def main() -> None:
    parts = {
        "real": crawls.real_sites,
        "polite": crawls.polite_sites,
        "own-site": own_site.figures,
        "real-160": crawls.more_real_sites,
        "real-tls": crawls.real_sites_over_tls,
        "one-site": crawls.one_site,
        "5m": lambda folder: at_5m(folder, "nutch" in options.only),
        "query": query.figures,
        "feed": feed.figures,
        "bad-hosts": bad_hosts.figures,
        "large-pages": large_pages.figures,
        "render": rendering.beside_peer,
        "render-plain": rendering.on_plain_sites,
        "render-memory": rendering.memory,
        "text": main_text.figures,
        "meaning": main_text_meaning.figures,
        "quality": corpus.quality,
        "page-type": corpus.page_types,
        "keep": corpus.steering,
        "warc": warc.on_manuals,
        "warc-web": warc.on_the_web,
        "warc-memory": warc.memory,
        "update-twin": twins.update_in_arrow,
        "inject-twin": twins.inject_in_arrow,
        "compact-twin": twins.compaction_in_arrow,
        "rank-twin": twins.rank_in_one_task,
        "50m": lambda folder: at_50m(folder, "nutch" in options.only),
    }
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    names = [*parts, "nutch"]
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, help="nutch adds Nutch to 5m and 50m"
    )
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="for JSON and chart")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    figures = {}
    print("| Work | Seconds | CPU seconds | Peak GiB | Detail |\n|---|--:|--:|--:|---|")
    for part in (parts[name] for name in parts if name in options.only):
        with tempfile.TemporaryDirectory(prefix="sparkcrawl-bench-") as folder:
            for name, cost in part(Path(folder)):
                figures[name] = asdict(cost)
                print(_row(name, cost), flush=True)
        (options.out / "figures.json").write_text(json.dumps(figures, indent=1))
    chart.draw({name: each["seconds"] for name, each in figures.items()}, options.out / "speed.svg")


def _row(name: str, cost: Cost) -> str:
    numbers = cost.seconds, cost.cpu_seconds, cost.peak_gib
    detail = ", ".join(f"{key} {value}" for key, value in cost.notes.items())
    return f"| {name} | {' | '.join(f'{number:.2f}' for number in numbers)} | {detail} |"


if __name__ == "__main__":
    main()
