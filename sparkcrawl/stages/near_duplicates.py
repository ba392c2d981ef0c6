"""Marks near-duplicate documents, by MinHash LSH over the whole crawl.

Every near-duplicate names a keeper that is like it and ranks above it, and no two keepers are
alike. A pass clusters some documents, its candidates, with the keepers that the table `bands` finds
for them. A keeper that changes or is demoted leaves its group to the next pass. The entry point is
`regroup`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.spark import sql
from sparkcrawl.spark.optimizer import first_of_each, hashed
from sparkcrawl.spark.sql import URL_KEY, assign
from sparkcrawl.stages.duplicates import IS_ALIAS, KEEPER_FIRST, with_preference
from sparkcrawl.store import schema
from sparkcrawl.store.state import TableParts
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.web.extract import minhash

# One task clusters a batch, in about 2 kB for each document.
BATCH_DOCUMENTS = 200_000
# In a chain of pages, each like the next, a new keeper can demote every other one in turn.
# A batch's last pass demotes none, and so ends that.
MAX_PASSES = 4

_FEW_HOSTS: Final = 1000


# Pages of one template crowd some LSH buckets without being alike. A page is compared with only so
# many keepers of each, and meets its true near-duplicates in its other buckets.
MAX_KEEPERS_IN_BUCKET: Final = 32

NO_KEEPER: Final = -1


# One row of each document carries these flags, for the driver and the next pass to read back.
FLAGS: Final = schema.columns(
    remarked=schema.BOOL,  # its `near_duplicate_of` changed
    needs_rewrite=schema.BOOL,  # and the round does not write it anyway
    was_keeper=schema.BOOL,  # so its group must be clustered again
)
BAND_CHANGES: Final = pa.unify_schemas([schema.BANDS, FLAGS])

_CLUSTERED: Final = schema.columns(
    host=schema.TEXT,
    url=schema.TEXT,
    minhash=schema.BYTES,
    old_minhash=schema.BYTES,
    old_near_duplicate_of=schema.TEXT,
    in_round=schema.BOOL,
    candidate=schema.BOOL,
    near_duplicate_of=schema.TEXT,
)


# Greedy clustering of MinHash signatures, in memory.


def choose_keepers(signatures: minhash.Signatures, fixed: int = 0) -> NDArray[np.intp]:
    """Returns for each row the first earlier keeper that it is like, or else `NO_KEEPER`.

    A row with no keeper becomes one. Rows are compared with keepers alone, so a group takes linear
    time, and a chain of small differences does not join unlike pages. The first `fixed` rows are
    keepers in any case.
    """
    keepers = np.full(len(signatures), NO_KEEPER, np.intp)
    buckets, shared = _buckets(signatures)
    filed: defaultdict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(shared.any(axis=1)).tolist():
        own = [filed[bucket] for bucket in buckets[row][shared[row]].tolist()]
        nearby = sorted(set().union(*own)) if row >= fixed else []
        if nearby:
            alike = minhash.similarity(signatures[nearby], signatures[row]) >= minhash.THRESHOLD
            if alike.any():
                keepers[row] = nearby[alike.argmax()]
                continue
        for bucket in own:
            if len(bucket) < MAX_KEEPERS_IN_BUCKET:
                bucket.append(row)
    return keepers


def _buckets(signatures: minhash.Signatures) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Returns the LSH bucket of each band of each row, and whether another row is in it too."""
    hashes = minhash.band_hashes(signatures)
    _, numbers, sizes = np.unique(hashes.ravel(), return_inverse=True, return_counts=True)
    buckets = numbers.reshape(hashes.shape)
    return buckets, sizes[buckets] > 1


# One pass, as transforms.


def batches_for(documents: int) -> int:
    return 1 + documents // BATCH_DOCUMENTS


def in_batches(changes: DataFrame, batches: int) -> DataFrame:
    """Returns the document changes that can move a mark, each with the number of its `batch`."""
    same = """minhash <=> old_minhash
        AND (minhash IS NULL OR (score <=> old_score AND is_alias <=> old_is_alias))"""
    return _as_candidates(changes.where(f"NOT ({same})"), batches, "true")


def all_in_batches(documents: DataFrame, batches: int) -> DataFrame:
    """Returns every document that has a MinHash, in the form that `in_batches` gives."""
    rows = documents.selectExpr("*", IS_ALIAS)
    rows = assign(rows, old_minhash="minhash", old_near_duplicate_of="near_duplicate_of")
    return _as_candidates(rows.where("minhash IS NOT NULL"), batches, "false")


@dataclass(frozen=True)
class Pass:
    """One pass of clustering, over the stored `documents` and their `changes`.

    Only the first `batches_filed` batches of the changes are in `bands` yet.
    """

    documents: DataFrame
    changes: DataFrame
    batches_filed: int
    bands: DataFrame
    buckets: int  # of both tables
    preferred: Sequence[str]

    def orphans(self, band_changes: DataFrame) -> DataFrame:
        """Returns the next candidates: the groups of the keepers that changed or were demoted."""
        groups = band_changes.where("was_keeper").selectExpr("xxhash64(url) band")
        return self._with_sketches(self._filed_under(groups))

    def cluster(self, candidates: DataFrame, *, may_demote: bool) -> DataFrame:
        """Returns the `BAND_CHANGES` that give each candidate a keeper, or make it one."""
        nearby = self._nearby_keepers(candidates).withColumn("candidate", F.lit(False))
        rows = candidates.drop("batch").withColumn("candidate", F.lit(True)).unionByName(nearby)
        order = map(F.expr, KEEPER_FIRST if may_demote else ("candidate", *KEEPER_FIRST))
        ranked = with_preference(rows, self.preferred).repartition(1).sortWithinPartitions(*order)
        clustered = ranked.select(*_CLUSTERED.names[:-1]).mapInArrow(
            partial(_cluster_task, may_demote=may_demote), sql.ddl(_CLUSTERED)
        )
        return _band_changes(clustered)

    def _nearby_keepers(self, candidates: DataFrame) -> DataFrame:
        """Returns the keepers that share a band with a candidate."""
        probes = candidates.selectExpr(f"explode({_bands_of('minhash', 'NULL')}) band")
        found = first_of_each(self._filed_under(probes), "band", "url", MAX_KEEPERS_IN_BUCKET)
        return self._with_sketches(found)

    def _filed_under(self, bands: DataFrame) -> DataFrame:
        placed = bands.repartition(self.buckets, "band").distinct()
        return self.bands.join(hashed(placed), "band", how="left_semi")

    def _with_sketches(self, entries: DataFrame) -> DataFrame:
        """Returns the documents that rows of `bands` name, less those of unfiled batches."""
        urls = entries.selectExpr(*URL_KEY, "near_duplicate_of old_near_duplicate_of")
        stored = self.documents.selectExpr(*URL_KEY, "score", "minhash", IS_ALIAS)
        changed = self.changes.selectExpr(
            *URL_KEY,
            "batch",
            "in_round",
            "score new_score",
            "minhash new_minhash",
            "is_alias new_is_alias",
        )
        rows = (
            hashed(urls.repartition(self.buckets, "host").distinct())
            .join(stored, URL_KEY, how="left")
            .join(hashed(changed), URL_KEY, how="left")
        )
        current = "if(batch IS NULL, minhash, new_minhash)"
        return rows.where(f"batch IS NULL OR batch < {self.batches_filed}").selectExpr(
            *URL_KEY,
            "if(batch IS NULL, score, new_score) score",
            "if(batch IS NULL, is_alias, new_is_alias) is_alias",
            f"{current} minhash",
            f"{current} old_minhash",
            "old_near_duplicate_of",
            "in_round IS TRUE in_round",
        )


def new_marks(band_changes: DataFrame, buckets: int) -> DataFrame:
    """Returns the last `new_mark` of each document whose mark these passes changed."""
    rows = band_changes.where("remarked").repartition(buckets, "host")
    last = first_of_each(rows, "host, url", "_version DESC")
    return last.selectExpr(*URL_KEY, "near_duplicate_of new_mark", "remarked")


def with_marks(changes: DataFrame, marks: DataFrame | None) -> DataFrame:
    """Adds `near_duplicate_of` to document changes: the new mark, or else the old."""
    if marks is None:
        return assign(changes, near_duplicate_of="old_near_duplicate_of")
    rows = changes.join(hashed(marks), URL_KEY, how="left")
    mark = "if(remarked, new_mark, old_near_duplicate_of)"
    return assign(rows, near_duplicate_of=mark).drop("new_mark", "remarked")


def remarked_documents(documents: DataFrame, marks: DataFrame) -> DataFrame:
    """Returns the stored documents whose mark is out of date, with the new one."""
    rows = documents.join(hashed(marks), URL_KEY).where("NOT new_mark <=> near_duplicate_of")
    return assign(rows, near_duplicate_of="new_mark", old_sent_hash="sent_hash", _deleted="false")


def _as_candidates(rows: DataFrame, batches: int, in_round: str) -> DataFrame:
    return rows.selectExpr(
        *URL_KEY,
        *("score", "is_alias", "minhash", "old_minhash", "old_near_duplicate_of"),
        f"{in_round} in_round",
        f"pmod(xxhash64(url), {batches}) batch",
    )


def _bands_of(signature: str, keeper: str) -> str:
    """Returns SQL for the values of `band` under which a document is filed.

    A keeper has one for each eight bytes of its signature. A near-duplicate has only the hash of
    its keeper's URL.
    """
    band = f"xxhash64(n, substring({signature}, 8 * n + 1, 8))"
    return f"""CASE WHEN {signature} IS NULL THEN array()
        WHEN {keeper} IS NOT NULL THEN array(xxhash64({keeper}))
        ELSE transform(sequence(0, {minhash.BANDS - 1}), n -> {band}) END"""


def _band_changes(clustered: DataFrame) -> DataFrame:
    filed = assign(
        clustered,
        new_bands=_bands_of("minhash", "near_duplicate_of"),
        old_bands=_bands_of("old_minhash", "old_near_duplicate_of"),
        remarked="NOT near_duplicate_of <=> old_near_duplicate_of",
        was_keeper="old_minhash IS NOT NULL AND old_near_duplicate_of IS NULL",
    )
    rows = filed.selectExpr("*", "posexplode(array_union(new_bands, old_bands)) AS (place, band)")
    return rows.selectExpr(
        *schema.BANDS.names,
        "NOT array_contains(new_bands, band) _deleted",
        "place = 0 AND remarked remarked",
        "place = 0 AND remarked AND NOT in_round needs_rewrite",
        "place = 0 AND was_keeper was_keeper",
    )


def _cluster_task(chunks: Iterable[pa.RecordBatch], may_demote: bool) -> Iterator[pa.RecordBatch]:
    """Yields every candidate, and each keeper that has become a near-duplicate."""
    received = list(chunks)
    if not received:
        return
    rows = pa.Table.from_batches(received).combine_chunks()
    signed = rows.filter(pc.is_valid(rows["minhash"]))
    fixed = 0 if may_demote else signed["candidate"].to_pylist().count(False)
    keepers = choose_keepers(minhash.stack(signed["minhash"].to_pylist()), fixed)
    marks = signed["url"].take(pa.array(keepers, mask=np.equal(keepers, NO_KEEPER)))
    moved = pc.or_(signed["candidate"], pc.is_valid(marks))
    yield from signed.append_column("near_duplicate_of", marks).filter(moved).to_batches(4096)
    unsigned = rows.filter(pc.is_null(rows["minhash"]))
    no_marks = pa.nulls(len(unsigned), schema.TEXT)
    yield from unsigned.append_column("near_duplicate_of", no_marks).to_batches(4096)


# The passes, which read and write `bands`.


@dataclass(frozen=True)
class Regrouping:
    """The parts that some passes wrote to `bands`, and how many marks they changed."""

    txn: Transaction
    parts: TableParts = ()
    remarked: int = 0
    rewrites: int = 0  # of documents outside the round

    def marks(self) -> DataFrame | None:
        return self._marks() if self.remarked else None

    def stale_documents(self) -> DataFrame:
        """Returns the stored documents that need a new mark.

        If they are few, only their hosts are read.
        """
        documents = self.txn.read("documents")
        if self.rewrites <= _FEW_HOSTS:
            stale = _stored_band_changes(self.txn, self.parts).where("needs_rewrite")
            hosts = {host for (host,) in stale.select("host").collect()}
            documents = documents.where(F.col("host").isin(*hosts))
        return remarked_documents(documents, self._marks())

    def _marks(self) -> DataFrame:
        buckets = self.txn.state.table("documents").buckets
        return new_marks(_stored_band_changes(self.txn, self.parts), buckets)


def regroup(txn: Transaction, changes: DataFrame, batches: int) -> Regrouping:
    """Files `changes` in `bands`, a batch at a time, and regroups the documents that they orphan.

    The changes come from `in_batches` or `all_in_batches`.
    """
    documents, parts = txn.read("documents"), TableParts()
    remarked = rewrites = 0

    def next_pass(batches_filed: int) -> Pass:
        bands, buckets = txn.read("bands"), txn.state.table("bands").buckets
        return Pass(documents, changes, batches_filed, bands, buckets, txn.state.preferred)

    for number in range(batches):
        current, candidates = next_pass(number), changes.where(f"batch = {number}")
        for passes in range(1, MAX_PASSES + 1):
            rows = current.cluster(candidates, may_demote=passes < MAX_PASSES)
            written = txn.upsert("bands", rows, sort=False)
            (found,) = txn.reader.totals(written, FLAGS)
            parts += written
            remarked, rewrites = remarked + found["remarked"], rewrites + found["needs_rewrite"]
            if not found["was_keeper"]:
                break
            current = next_pass(number + 1)
            candidates = current.orphans(_stored_band_changes(txn, written))
    return Regrouping(txn, parts, remarked, rewrites)


def _stored_band_changes(txn: Transaction, parts: TableParts) -> DataFrame:
    return txn.reader.files(parts, schema.extended(BAND_CHANGES, _version=schema.LONG))
