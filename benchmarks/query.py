"""One query on a stored crawl: `sql --duckdb`, beside a bare DuckDB script and beside Spark.

The crawl is the demo's. It is small, so the time is nearly all start-up, where we differ most.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.meter import Cost, expect, median, run_cold

RUNS = 11
QUERY = "SELECT host, count(*) AS pages FROM documents GROUP BY host ORDER BY host"

# The manual's recipe for a program that does without sparkcrawl.
_BARE = """
import json, sys
from pathlib import Path

import duckdb

crawl = Path(sys.argv[1])
commit = json.loads(max(crawl.glob("_log/*.json")).read_text())
parts = commit["tables"]["documents"]["parts"]
files = [str(crawl / part["folder"] / name) for part in parts for name in part["files"]]
rows = duckdb.sql(f'''WITH documents AS (
    FROM read_parquet({files}, union_by_name = true)
    QUALIFY row_number() OVER (PARTITION BY url ORDER BY _version DESC) = 1 AND NOT _deleted
) {sys.argv[2]}''')
for host, pages in rows.fetchall():
    print(json.dumps({"host": host, "pages": pages}))
"""
_SPARKCRAWL = sys.executable, "-m", "sparkcrawl"


def figures(folder: Path) -> Iterator[tuple[str, Cost]]:
    crawl = folder / "crawl"
    run_cold([*_SPARKCRAWL, "demo", crawl])
    in_spark, answer = run_cold([*_SPARKCRAWL, "sql", crawl, QUERY, "--json"])
    yield "a query, in Spark", in_spark
    yield from beside_bare_script(crawl, answer)


def beside_bare_script(crawl: Path, answer: str) -> Iterator[tuple[str, Cost]]:
    """The two take turns, so that both meet the same load."""
    commands = (
        [sys.executable, "-c", _BARE, crawl, QUERY],
        [*_SPARKCRAWL, "sql", crawl, QUERY, "--json", "--duckdb"],
    )
    turns = [[run_cold(command) for command in commands] for _ in range(RUNS)]
    expect({printed for turn in turns for _, printed in turn}, {answer}, "the answer")
    bare, ours = (median([cost for cost, _ in runs]) for runs in zip(*turns, strict=True))
    yield "a query, by a bare DuckDB script", bare
    ratio = {"times the script": round(ours.seconds / bare.seconds, 1)}
    yield "a query, by sql --duckdb", ours + Cost(notes=ratio)
