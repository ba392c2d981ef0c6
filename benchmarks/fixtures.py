"""The benchmark's URLs, and the DuckDB queries that work on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb

from sparkcrawl.store.state import TableParts

URLS_PER_HOST = 50
TOP_N = 500_000
CAP_RULE = "if(num_records > 20, 8, 4)"


@dataclass(frozen=True)
class Web:
    name: str
    urls: int

    @property
    def hosts(self) -> int:
        return self.urls // URLS_PER_HOST

    @property
    def query(self) -> str:
        """`url`, `host` and `score`, with hosts scattered and scores between 0 and 10."""
        host, page = f"printf('h%05d', n * 7919 % {self.hosts})", f"(n // {self.hosts})"
        return f"""
            SELECT {host} || '.bench.invalid' AS host, 'http://' || host || '/p' || {page} AS url,
                   (n * 2654435761 % 4294967291 / 429496729.1)::float AS score
            FROM range({self.urls}) AS numbers(n)"""


EVEN = Web("5M", 5_000_000)
LARGE = Web("50M", 50_000_000)


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"threads": 2})
    database.sql("SET enable_progress_bar = false")
    return database


def streamed(query: str) -> Iterator[tuple]:
    database = connect()
    rows = database.execute(query)
    while chunk := rows.fetchmany(100_000):
        yield from chunk


def column(query: str) -> Iterator[str]:
    return (value for (value,) in streamed(query))


def write_seeds(web: Web, path: Path) -> None:
    lines = connect().sql(f"SELECT url, 'nutch.score=' || score FROM ({web.query})")
    lines.write_csv(str(path), sep="\t", header=False)


def best_urls(urls: str, caps: str) -> str:
    return f"""
        SELECT url, host, score FROM {urls} JOIN {caps} USING (host)
        QUALIFY row_number() OVER (PARTITION BY host ORDER BY score DESC, url) <= cap
        ORDER BY score DESC, url LIMIT {TOP_N}"""


def caps_of(urls: str) -> str:
    return f"(SELECT host, if(count(*) > 20, 8, 4) AS cap FROM {urls} GROUP BY host)"


def files(root: str, parts: TableParts) -> str:
    """Some parts of a crawl, as DuckDB reads them."""
    paths = [f"{root}/{part.folder}/{name}" for part in parts for name in part.files]
    return f"read_parquet({paths}, union_by_name = true)"
