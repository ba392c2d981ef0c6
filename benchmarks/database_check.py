"""DuckDB works out the benchmark's rounds from the same inputs, and weighs the tables' rows."""

from pathlib import Path

from benchmarks import fixtures
from benchmarks.database import Round, state_of
from benchmarks.fixtures import TOP_N, Web
from benchmarks.meter import expect


def verify(web: Web, folder: Path, rounds: list[Round]) -> None:
    """The first round's picks, and every URL's score after the last."""
    root, database = str(folder / "crawl"), fixtures.connect()
    state = state_of(root)

    def table(name: str) -> str:
        return fixtures.files(root, state.table(name).parts)

    def count(query: str) -> int:
        return database.sql(f"SELECT count(*) FROM ({query})").fetchall()[0][0]

    database.sql(f"CREATE TABLE seeds AS {web.query}")
    wanted = f"SELECT url FROM ({fixtures.best_urls('seeds', fixtures.caps_of('seeds'))})"
    first = fixtures.files(root, rounds[0].pages)
    expect(count(f"{wanted} EXCEPT SELECT url FROM {first}"), 0, "the URLs that generate missed")
    expect(state.total("fetched"), len(rounds) * TOP_N, "the number of fetched URLs")

    pages = fixtures.files(root, tuple(part for each in rounds for part in each.pages))
    kept = "len([link FOR link IN outlinks IF link.target != url])"
    links = (
        f"SELECT url source, lineage.score / ({kept}) part, unnest(outlinks).target FROM {pages}"
    )
    shares = f"SELECT url, part FROM ({links}) AS links(source, part, url) WHERE url != source"
    earned = f"SELECT url, sum(score) score FROM (SELECT url, score FROM seeds UNION ALL {shares})"
    stored = f"SELECT url, arg_max(score, _version) score FROM {table('crawldb')} GROUP BY url"
    wrong = f"""SELECT url FROM ({earned} GROUP BY url) a FULL JOIN ({stored}) b USING (url)
        WHERE (abs(a.score - b.score) <= 1e-5 * a.score) IS NOT TRUE"""
    expect(count(wrong), 0, "the number of URLs with a wrong score, or none")


def bytes_per_row(folder: Path) -> dict[str, float]:
    root, database = str(folder / "crawl"), fixtures.connect()

    def per_row(name: str) -> float:
        parts = state_of(root).table(name).parts
        ((rows,),) = database.sql(f"SELECT count(*) FROM {fixtures.files(root, parts)}").fetchall()
        return round(sum(part.size for part in parts) / rows, 1)

    names = "crawldb", "hostdb", "signatures", "fetchlist", "fetches"
    return {f"{name} bytes a row": per_row(name) for name in names}
