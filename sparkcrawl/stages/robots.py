"""Applies the stored robots.txt and tdmrep.json files to stored URLs, with no request.

`apply_rules` says what the files allow. Update calls `recheck`, which makes due the URLs that a
changed file affects.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Final

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import hashed, parameter
from sparkcrawl.spark.sql import URL_KEY
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.crawldb import make_due
from sparkcrawl.store import schema
from sparkcrawl.store.state import Segment
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.web.robots import RobotsRules
from sparkcrawl.web.urls.normalize import parse

RULED: Final = schema.columns(
    host=schema.TEXT,
    url=schema.TEXT,
    origin=schema.TEXT,
    allowed=schema.BOOL,
    optouts=schema.TEXTS,
)


def newest_files(robots: DataFrame) -> DataFrame:
    """Returns the `body`, `tdmrep` and `fetched_at` of each origin's newest usable row."""
    newest = "max_by(struct(body, tdmrep, fetched_at), struct(segment, fetched_at)) file"
    by_origin = robots.where("reason IS NULL").groupBy("host", "origin").agg(F.expr(newest))
    return by_origin.select("host", "origin", "file.*")


def apply_rules(urls: DataFrame, files: DataFrame, agent: str) -> DataFrame:
    """Returns a row in `RULED` for each URL whose origin has one of these files.

    Each file is sorted before its host's URLs, since a join would copy it into every one of them.
    """
    covered = urls.select(*URL_KEY).join(hashed(files.select("host")), "host", how="left_semi")
    rows = files.select("host", "origin", "body", "tdmrep").unionByName(
        covered, allowMissingColumns=True
    )
    in_order = rows.repartition("host").sortWithinPartitions("host", F.asc_nulls_first("url"))
    return in_order.mapInArrow(partial(_rule_batches, agent=agent), sql.ddl(RULED))


def _rule_batches(batches: Iterable[pa.RecordBatch], agent: str) -> Iterator[pa.RecordBatch]:
    host, by_origin = None, dict[str, RobotsRules]()
    for batch in batches:
        ruled = []
        for row in batch.to_pylist():
            if row["host"] != host:
                host, by_origin = row["host"], {}
            if (url := row["url"]) is None:
                by_origin[row["origin"]] = RobotsRules(row["body"] or b"", agent, row["tdmrep"])
            elif (parts := parse(url)) and (rules := by_origin.get(parts.origin)):
                said = {"allowed": rules.allows(url), "optouts": sorted(rules.optouts(url))}
                ruled.append(row | said | {"origin": parts.origin})
        yield pa.RecordBatch.from_pylist(ruled, RULED)


# The known URLs that a changed file treats differently.


def changed_files(robots: DataFrame, segment: int) -> DataFrame:
    """Returns the files that a segment found changed, with their `old_body` and `old_tdmrep`."""
    number = parameter(str(segment))
    current = robots.where(f"segment = {number}")
    earlier = robots.where(f"segment < {number}")
    earlier = earlier.join(hashed(current.select("host")), "host", how="left_semi")
    previous = newest_files(earlier).selectExpr("origin", "body old_body", "tdmrep old_tdmrep")
    differs = (f"nvl({name}, X'') != nvl(old_{name}, X'')" for name in ("body", "tdmrep"))
    return newest_files(current).join(previous, "origin").where(" OR ".join(differs))


def believed(changed: DataFrame, shutouts: DataFrame) -> DataFrame:
    """Leaves out the files that have lost all their rules while their host has shut us out."""
    lost = (
        changed.join(shutouts.select("host"), "host", how="left_semi")
        .where("NOT lower(string(nvl(body, X''))) LIKE '%user-agent%'")
        .select("origin")
    )
    return changed.join(lost, "origin", how="left_anti")


def outdated(crawldb: DataFrame, changed: DataFrame, fetches: DataFrame, agent: str) -> DataFrame:
    """Returns the CrawlDb rows whose permission or opt-outs differ under the changed files.

    A URL is left out if it already follows the new file: it was fetched since, or is denied as the
    file now says.
    """
    tried = crawldb.where("status != 'unfetched'")  # the others are due, or soon retried
    old_files = changed.selectExpr("host", "origin", "old_body body", "old_tdmrep tdmrep")
    before = apply_rules(tried, old_files, agent).selectExpr(
        *URL_KEY, "allowed was_allowed", "optouts old_optouts"
    )
    affected = (
        apply_rules(tried, changed, agent)
        .join(before, URL_KEY)
        .where("allowed != was_allowed OR allowed AND optouts != old_optouts")
        .join(changed.selectExpr("origin", "fetched_at changed_at"), "origin")
        .join(fetches.select(*URL_KEY, "started_at"), URL_KEY, how="left")
    )
    follows = "if(allowed, started_at >= changed_at, status = 'denied')"
    rows = tried.join(hashed(affected), URL_KEY).where(f"({follows}) IS NOT TRUE")
    return rows.select(*crawldb.columns)


def recheck(context: CrawlContext, txn: Transaction, segment: Segment, now: datetime) -> None:
    """Makes URLs due whose permission or opt-outs have changed, so that documents follow."""
    fetched = segment.parts.get("robots", ())
    if not fetched or fetched == txn.state.table("robots").parts:  # there is nothing to compare
        return
    with context.caching() as keep:
        changed = changed_files(txn.read("robots"), segment.number)
        if txn.state.shutout_count:
            changed = believed(changed, txn.read("shutouts"))
        changed = keep(changed)
        if not changed.isEmpty():
            fetches = txn.reader.scan("fetches", segment.parts["fetches"])
            rows = outdated(txn.read("crawldb"), changed, fetches, context.config.fetch.agent)
            make_due(txn, rows, now)
