"""Finds, a bucket at a time and in Arrow, the few signatures that may need a new keeper."""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from sparkcrawl.config import pattern_options
from sparkcrawl.spark.optimizer import hashed
from sparkcrawl.spark.sql import URL_KEY, assign, one_of
from sparkcrawl.stages.changes import HAS_CONTENT, as_changes, remembering
from sparkcrawl.store import schema
from sparkcrawl.store.buckets import BucketReader, live_places
from sparkcrawl.store.schema import CATALOG, SIGNATURES

# § Marks duplicates, looking only at the signatures that a change touched.

# The ascending order in which rows that have a `preference` are chosen as keepers.
KEEPER_FIRST: Final = (
    "preference",
    "is_alias IS TRUE",
    "-score",
    "url NOT LIKE 'https:%'",
    "length(url)",
    "url",
)

# Of a page or document: it names another URL as canonical.
IS_ALIAS: Final = "(canonical != url) IS TRUE AS is_alias"

_COMPETES: Final = (
    f"signature IS NOT NULL AND {one_of('status', HAS_CONTENT)} AND sitemap IS NOT TRUE"
)


def signed(crawldb: DataFrame) -> DataFrame:
    """The rows that can be, or have, a duplicate."""
    return crawldb.where(_COMPETES)


def signature_changes(changes: DataFrame) -> DataFrame:
    """Keeps `signatures`, a copy of the CrawlDb rows that have content, in step with CrawlDb."""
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
    rivals = signatures
    if touched is not None:
        rivals = signatures.join(hashed(touched.select("signature")), "signature", how="left_semi")
    keeps = f"row_number() OVER (PARTITION BY signature ORDER BY {', '.join(KEEPER_FIRST)}) = 1"
    ranked = assign(with_preference(rivals, preferred), keeps=keeps)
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


# § Finds, a bucket at a time and in Arrow, the few signatures that may need a new keeper.

_SCREENED: Final = schema.columns(signature=schema.TEXT, url=schema.TEXT, status=schema.TEXT)


def rivals_in_bucket(read: BucketReader) -> Iterator[tuple[str, pa.Table]]:
    """From the `touched` rows of `signatures` and the `earlier` ones.

    Gives as `rivals` the current rows of each touched signature that has had two URLs, or a
    duplicate.
    """
    touched, spec = read("touched", _SCREENED), CATALOG["signatures"]
    rows = pa.concat_tables([touched, read("earlier", _SCREENED)])
    # Each row's group is the place of the first touched row with its signature, or -1.
    groups = pc.index_in(rows["signature"], touched["signature"]).fill_null(-1).to_numpy()
    is_touched = groups >= 0
    members = rows.drop_columns("signature").filter(is_touched)
    is_another = pc.not_equal(members["url"], touched["url"].take(groups[is_touched]))
    is_rival = pc.or_kleene(is_another, pc.equal(members["status"], "duplicate")).fill_null(False)
    is_wanted = np.isin(groups, groups[is_touched][is_rival.to_numpy()])
    if is_wanted.any():
        whole = pa.concat_tables([read(name, spec.stored) for name in ("touched", "earlier")])
        versions = whole.filter(is_wanted)
        yield "rivals", versions.take(live_places(versions, spec.key))
