"""Duplicates: of the URLs that share a signature, one is the keeper and the others are marked.

A round looks only at the signatures that its changes touch, in the table `signatures`.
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
from sparkcrawl.store.schema import SIGNATURES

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

_COMPETES: Final = (
    f"signature IS NOT NULL AND {one_of('status', HAS_CONTENT)} AND sitemap IS NOT TRUE"
)


def signed(crawldb: DataFrame) -> DataFrame:
    """Returns the rows that can be, or have, a duplicate."""
    return crawldb.where(_COMPETES)


def signature_changes(changes: DataFrame) -> DataFrame:
    """Returns the rows that make `signatures` follow these changes to CrawlDb."""
    competed = f"old_signature IS NOT NULL AND {one_of('old_status', HAS_CONTENT)}"
    left = changes.where(f"{competed} AND ({_COMPETES} AND signature = old_signature) IS NOT TRUE")
    return (
        signed(changes)
        .select(*SIGNATURES.names)
        .unionByName(
            left.selectExpr("old_signature signature", *URL_KEY, "true _deleted"),
            allowMissingColumns=True,
        )
    )


def wrongly_marked(
    signatures: DataFrame, touched: DataFrame | None, preferred: Sequence[str]
) -> DataFrame:
    """Returns the URLs that must become a keeper or a duplicate, with `keeps` to say which.

    It looks at the `touched` signatures, or with None at all.
    """
    candidates = signatures
    if touched is not None:
        candidates = signatures.join(
            hashed(touched.select("signature")), "signature", how="left_semi"
        )
    keeps = f"row_number() OVER (PARTITION BY signature ORDER BY {', '.join(KEEPER_FIRST)}) = 1"
    ranked = assign(with_preference(candidates, preferred), keeps=keeps)
    return ranked.where("keeps = (status = 'duplicate')").select(*URL_KEY, "keeps")


def marked(rows: DataFrame) -> DataFrame:
    """Returns the changes that give CrawlDb rows the status that `keeps` asks for."""
    return as_changes(assign(remembering(rows), status="if(keeps, 'fetched', 'duplicate')"))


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
