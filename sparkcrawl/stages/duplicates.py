"""Duplicates: of the URLs that share a signature, one is the keeper and the others are marked.

The table `signatures` lists each signature's URLs. A round looks there for the signatures that its
changes touch, and goes back to CrawlDb only for those that several URLs share.
"""

from collections.abc import Sequence
from typing import Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from sparkcrawl.config import pattern_options
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages.changes import HAS_CONTENT, as_changes, remembering
from sparkcrawl.store import schema

# The ascending order in which rows that have a `preference` are chosen as keepers.
KEEPER_FIRST: Final = (
    "preference",
    "is_alias IS TRUE",
    "-score",
    "url NOT LIKE 'https:%'",
    "length(url)",
    "url",
)

# Whether a page or document names another URL as canonical.
IS_ALIAS: Final = "(canonical != url) IS TRUE AS is_alias"

# A row of `signatures`, and whether its URL had the status `duplicate` when it was written.
TOUCHED: Final = schema.extended(schema.SIGNATURES, is_marked=schema.BOOL)

_COMPETES: Final = (
    f"signature IS NOT NULL AND {one_of('status', HAS_CONTENT)} AND sitemap IS NOT TRUE"
)


def signed(crawldb: DataFrame) -> DataFrame:
    """Returns the rows that can be, or have, a duplicate."""
    return crawldb.where(_COMPETES)


def signature_changes(changes: DataFrame) -> DataFrame:
    """Returns the `TOUCHED` rows that make `signatures` follow these changes to CrawlDb."""
    competed = f"old_signature IS NOT NULL AND {one_of('old_status', HAS_CONTENT)}"
    left = f"{competed} AND ({_COMPETES} AND signature = old_signature) IS NOT TRUE"
    rows = f"""inline(array(
        struct(if({_COMPETES} AND stays_keeper IS NOT TRUE, signature, NULL) AS signature,
            status = 'duplicate' AS is_marked, false AS _deleted),
        struct(if({left}, old_signature, NULL) AS signature,
            false AS is_marked, true AS _deleted)))"""
    ever_signed = changes.where("signature IS NOT NULL OR old_signature IS NOT NULL")
    return ever_signed.selectExpr(*URL_KEY, rows).where("signature IS NOT NULL")


def contested(versions: DataFrame, touched: DataFrame) -> DataFrame:
    """Returns the touched signatures that have had a second URL, or whose one URL is marked.

    `versions` has all stored rows of `signatures`. An outdated one only causes a needless look.
    """
    own = touched.selectExpr("signature touched", "url touched_url", "is_marked")
    is_rival = F.expr("signature = touched AND (url != touched_url OR is_marked)")
    return versions.join(hashed(own), is_rival, how="left_semi").select("signature").distinct()


def keeper_changes(rows: DataFrame, preferred: Sequence[str]) -> DataFrame:
    """Returns the changes that leave one keeper for each signature of these `signed` rows."""
    keeps = f"row_number() OVER (PARTITION BY signature ORDER BY {', '.join(KEEPER_FIRST)}) = 1"
    ranked = assign(with_preference(rows, preferred), keeps=keeps)
    wrong = remembering(ranked.where("keeps = (status = 'duplicate')"))
    return as_changes(assign(wrong, status="if(keeps, 'fetched', 'duplicate')"))


def with_preference(rows: DataFrame, patterns: Sequence[str]) -> DataFrame:
    """Adds `preference`: the place of the first pattern that the URL matches, or after them all."""
    if not patterns:
        return rows.withColumn("preference", F.lit(0))

    def first_match(urls):  # type: ignore[no-untyped-def]  # hints would import pandas
        import re2

        compiled = [re2.compile(pattern, pattern_options()) for pattern in patterns]
        return urls.map(
            lambda url: next((n for n, p in enumerate(compiled) if p.search(url)), len(compiled))
        )

    # In Python, since Java's patterns differ from RE2's and can take exponential time.
    preference = pandas_udf(first_match, "int")  # type: ignore[call-overload]
    return rows.withColumn("preference", preference("url"))
