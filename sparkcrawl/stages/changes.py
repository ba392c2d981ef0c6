"""Builds changes to CrawlDb, in the one form that `crawldb.apply_changes` takes.

A change is a URL's whole new row, with a few columns of its previous row as `old_NAME`.
"""

from typing import Final

from pyspark.sql import DataFrame

from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.store import schema

LIVE: Final = ("fetched", "not_modified")
HAS_CONTENT: Final = (*LIVE, "duplicate")
NO_PAGE: Final = ("gone", "denied", "redir_temp", "redir_perm")  # as outcomes and as statuses

# The `outcome` of a refusal by a host that has shut us out.
HELD: Final = "held"

# The `outcome` of a row that a seed or an import named, which brings its host into scope.
INJECTED: Final = "injected"
IMPORTED: Final = "imported"

IS_NAMED: Final = one_of("outcome", (INJECTED, IMPORTED))
IS_SEED: Final = f"{IS_NAMED} AND depth = 0"

LOCAL_HOST: Final = "^([0-9.]+|.*:.*|(.*[.])?localhost)$"

REMEMBERED: Final = ("status", "reason", "depth", "signature")


def remembering(rows: DataFrame) -> DataFrame:
    """Copies the `REMEMBERED` columns to `old_NAME`. Call it before they are changed."""
    return assign(rows, **{f"old_{column}": column for column in REMEMBERED})


def with_current(incoming: DataFrame, crawldb: DataFrame) -> DataFrame:
    """Joins each incoming URL with its CrawlDb row, if it has one, in one pass with no sort."""
    return remembering(hashed(incoming).join(crawldb, URL_KEY, how="left"))


def as_changes(rows: DataFrame) -> DataFrame:
    """Returns the rows in `schema.CHANGES`. A row with no status is a deletion."""
    revived = f"old_status <=> 'duplicate' AND {one_of('status', LIVE)}"
    is_local = f"host RLIKE '{LOCAL_HOST}'"
    is_local_seed = f"{IS_SEED} AND {is_local}" if "outcome" in rows.columns else "false"
    return rows.selectExpr(
        *sql.casts(schema.CHANGES, rows.columns)[:-2],
        f"({is_local_seed}) IS TRUE is_local_seed",
        f"({revived}) IS TRUE revived",
        "status IS NULL _deleted",
    )


def removed(rows: DataFrame) -> DataFrame:
    """Returns the changes that take these CrawlDb rows out."""
    olds = (f"old_{column}" for column in REMEMBERED)
    return as_changes(remembering(rows).select("url", "host", "domain", "sitemap", *olds))


def replacing(crawldb: DataFrame, records: DataFrame) -> DataFrame:
    """Returns the changes that put whole rows in, as an import does. No URL may come twice."""
    olds = crawldb.selectExpr(*URL_KEY, *(f"{column} old_{column}" for column in REMEMBERED))
    rows = hashed(records).join(olds, URL_KEY, how="left")
    return as_changes(assign(rows, outcome=f"'{IMPORTED}'"))
