"""Runs the passes that keep `bands` and the near-duplicate marks in step with the documents."""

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

# § Greedy clustering of MinHash signatures, in memory.

# Pages of one template crowd some LSH buckets without being alike. A page is compared with only so
# many keepers of each, and meets its true near-duplicates in its other buckets.
MAX_KEEPERS_IN_BUCKET: Final = 32

NO_KEEPER: Final = -1


def choose_keepers(signatures: minhash.Signatures, fixed: int = 0) -> NDArray[np.intp]:
    """For each row, the first earlier keeper that it is like; or `NO_KEEPER`, which makes it one.

    Rows are compared with keepers alone, so a group takes linear time, and a chain of small
    differences does not join unlike pages. The first `fixed` rows are keepers in any case.
    """
    keepers = np.full(len(signatures), NO_KEEPER, np.intp)
    buckets, shared = _buckets(signatures)
    filed: defaultdict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(shared.any(axis=1)).tolist():
        own = [filed[bucket] for bucket in buckets[row][shared[row]].tolist()]
        rivals = sorted(set().union(*own)) if row >= fixed else []
        if rivals:
            alike = minhash.similarity(signatures[rivals], signatures[row]) >= minhash.THRESHOLD
            if alike.any():
                keepers[row] = rivals[alike.argmax()]
                continue
        for bucket in own:
            if len(bucket) < MAX_KEEPERS_IN_BUCKET:
                bucket.append(row)
    return keepers


def _buckets(signatures: minhash.Signatures) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The bucket of each band of each row, and whether another row is in it too."""
    keys = minhash.band_hashes(signatures)
    _, numbers, sizes = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    buckets = numbers.reshape(keys.shape)
    return buckets, sizes[buckets] > 1


# § Near-duplicates: MinHash LSH over the whole crawl, kept up to date a pass at a time.
#
# Every near-duplicate names a keeper that is like it and ranks above it, and no two keepers are
# alike. A pass clusters some documents, its candidates, with the keepers that the table `bands`
# finds for them. A keeper that changes or loses its place leaves its group to the next pass.

# One row of each document carries these, for the driver and the next pass to read back.
FLAGS: Final = schema.columns(
    remarked=schema.BOOL,  # its `near_duplicate_of` changed
    needs_rewrite=schema.BOOL,  # and the round does not write it anyway
    unseated=schema.BOOL,  # it was a keeper, whose group must be looked at again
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


def in_slices(changes: DataFrame, slices: int) -> DataFrame:
    """The document changes that can move a mark, each with the `slice` that deals with it."""
    same = """minhash <=> old_minhash
        AND (minhash IS NULL OR (score <=> old_score AND is_alias <=> old_is_alias))"""
    return _as_candidates(changes.where(f"NOT ({same})"), slices, "true")


def all_in_slices(documents: DataFrame, slices: int) -> DataFrame:
    """Every document that has a MinHash, as `in_slices` gives changes."""
    rows = documents.selectExpr("*", IS_ALIAS)
    rows = assign(rows, old_minhash="minhash", old_near_duplicate_of="near_duplicate_of")
    return _as_candidates(rows.where("minhash IS NOT NULL"), slices, "false")


@dataclass(frozen=True)
class Pass:
    """The state before a pass: `documents` as stored, and their `changes`, some not yet filed."""

    documents: DataFrame
    changes: DataFrame
    slices_filed: int
    bands: DataFrame
    buckets: int  # of both tables
    preferred: Sequence[str]

    def orphans(self, band_changes: DataFrame) -> DataFrame:
        """The candidates that a pass leaves behind: the groups of the keepers it unseated."""
        unseated = band_changes.where("unseated").selectExpr("xxhash64(url) band")
        return self._with_sketches(self._filed_under(unseated))

    def cluster(self, candidates: DataFrame, *, may_unseat: bool) -> DataFrame:
        """The `BAND_CHANGES` that give each candidate a keeper, or make it one."""
        rivals = self._rivals(candidates).withColumn("candidate", F.lit(False))
        rows = candidates.drop("slice").withColumn("candidate", F.lit(True)).unionByName(rivals)
        order = map(F.expr, KEEPER_FIRST if may_unseat else ("candidate", *KEEPER_FIRST))
        ranked = with_preference(rows, self.preferred).repartition(1).sortWithinPartitions(*order)
        clustered = ranked.select(*_CLUSTERED.names[:-1]).mapInArrow(
            partial(_cluster_task, may_unseat=may_unseat), sql.ddl(_CLUSTERED)
        )
        return _band_changes(clustered)

    def _rivals(self, candidates: DataFrame) -> DataFrame:
        """The keepers that share a band with a candidate."""
        probes = candidates.selectExpr(f"explode({_keys('minhash', 'NULL')}) band")
        found = first_of_each(self._filed_under(probes), "band", "url", MAX_KEEPERS_IN_BUCKET)
        return self._with_sketches(found)

    def _filed_under(self, keys: DataFrame) -> DataFrame:
        placed = keys.repartition(self.buckets, "band").distinct()
        return self.bands.join(hashed(placed), "band", how="left_semi")

    def _with_sketches(self, entries: DataFrame) -> DataFrame:
        """The documents behind rows of `bands`, less those whose rows are out of date."""
        keys = entries.selectExpr(*URL_KEY, "near_duplicate_of old_near_duplicate_of")
        stored = self.documents.selectExpr(*URL_KEY, "score", "minhash", IS_ALIAS)
        changed = self.changes.selectExpr(
            *URL_KEY,
            "slice",
            "in_round",
            "score new_score",
            "minhash new_minhash",
            "is_alias new_is_alias",
        )
        rows = (
            hashed(keys.repartition(self.buckets, "host").distinct())
            .join(stored, URL_KEY, how="left")
            .join(hashed(changed), URL_KEY, how="left")
        )
        current = "if(slice IS NULL, minhash, new_minhash)"
        return rows.where(f"slice IS NULL OR slice < {self.slices_filed}").selectExpr(
            *URL_KEY,
            "if(slice IS NULL, score, new_score) score",
            "if(slice IS NULL, is_alias, new_is_alias) is_alias",
            f"{current} minhash",
            f"{current} old_minhash",
            "old_near_duplicate_of",
            "in_round IS TRUE in_round",
        )


def new_marks(band_changes: DataFrame, buckets: int) -> DataFrame:
    """The last `new_mark` that some passes gave each document whose mark they changed."""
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
    """The stored documents whose mark is out of date, with the new one."""
    rows = documents.join(hashed(marks), URL_KEY).where("NOT new_mark <=> near_duplicate_of")
    return assign(rows, near_duplicate_of="new_mark", old_sent_hash="sent_hash", _deleted="false")


def _as_candidates(rows: DataFrame, slices: int, in_round: str) -> DataFrame:
    return rows.selectExpr(
        *URL_KEY,
        *("score", "is_alias", "minhash", "old_minhash", "old_near_duplicate_of"),
        f"{in_round} in_round",
        f"pmod(xxhash64(url), {slices}) slice",
    )


def _keys(signature: str, keeper: str) -> str:
    """SQL for the keys under which `bands` files a document. Each band is eight bytes."""
    band = f"xxhash64(n, substring({signature}, 8 * n + 1, 8))"
    return f"""CASE WHEN {signature} IS NULL THEN array()
        WHEN {keeper} IS NOT NULL THEN array(xxhash64({keeper}))
        ELSE transform(sequence(0, {minhash.BANDS - 1}), n -> {band}) END"""


def _band_changes(clustered: DataFrame) -> DataFrame:
    keyed = assign(
        clustered,
        new_keys=_keys("minhash", "near_duplicate_of"),
        old_keys=_keys("old_minhash", "old_near_duplicate_of"),
        remarked="NOT near_duplicate_of <=> old_near_duplicate_of",
        unseated="old_minhash IS NOT NULL AND old_near_duplicate_of IS NULL",
    )
    rows = keyed.selectExpr("*", "posexplode(array_union(new_keys, old_keys)) AS (place, band)")
    return rows.selectExpr(
        *schema.BANDS.names,
        "NOT array_contains(new_keys, band) _deleted",
        "place = 0 AND remarked remarked",
        "place = 0 AND remarked AND NOT in_round needs_rewrite",
        "place = 0 AND unseated unseated",
    )


def _cluster_task(batches: Iterable[pa.RecordBatch], may_unseat: bool) -> Iterator[pa.RecordBatch]:
    """Gives every candidate, and each keeper that has become a near-duplicate."""
    held = list(batches)
    if not held:
        return
    rows = pa.Table.from_batches(held).combine_chunks()
    signed = rows.filter(pc.is_valid(rows["minhash"]))
    fixed = 0 if may_unseat else signed["candidate"].to_pylist().count(False)
    keepers = choose_keepers(minhash.stack(signed["minhash"].to_pylist()), fixed)
    marks = signed["url"].take(pa.array(keepers, mask=np.equal(keepers, NO_KEEPER)))
    moved = pc.or_(signed["candidate"], pc.is_valid(marks))
    yield from signed.append_column("near_duplicate_of", marks).filter(moved).to_batches(4096)
    unsigned = rows.filter(pc.is_null(rows["minhash"]))
    no_marks = pa.nulls(len(unsigned), schema.TEXT)
    yield from unsigned.append_column("near_duplicate_of", no_marks).to_batches(4096)


# § Runs the passes that keep `bands` and the near-duplicate marks in step with the documents.

# One task clusters a slice, in about 2 kB for each document.
SLICE_DOCUMENTS = 200_000
# In a chain of pages, each like the next, a new keeper can unseat every other one in turn.
# A slice's last pass unseats none, and so ends that.
MAX_PASSES = 4

_FEW_HOSTS: Final = 1000


@dataclass(frozen=True)
class Regrouping:
    """What some passes wrote to `bands`, and how many marks that changed."""

    txn: Transaction
    parts: TableParts = ()
    remarked: int = 0
    rewrites: int = 0  # of documents outside the round

    def marks(self) -> DataFrame | None:
        return self._marks() if self.remarked else None

    def stale_documents(self) -> DataFrame:
        """The stored documents that need a new mark. Only their hosts are read, if they are few."""
        documents = self.txn.read("documents")
        if self.rewrites <= _FEW_HOSTS:
            stale = _stored_band_changes(self.txn, self.parts).where("needs_rewrite")
            hosts = {host for (host,) in stale.select("host").collect()}
            documents = documents.where(F.col("host").isin(*hosts))
        return remarked_documents(documents, self._marks())

    def _marks(self) -> DataFrame:
        buckets = self.txn.state.table("documents").buckets
        return new_marks(_stored_band_changes(self.txn, self.parts), buckets)


def slices_for(documents: int) -> int:
    return 1 + documents // SLICE_DOCUMENTS


def regroup(txn: Transaction, changes: DataFrame, slices: int) -> Regrouping:
    """Files `changes`, as `in_slices` gives them, and then the groups that they break up."""
    documents, parts = txn.read("documents"), TableParts()
    remarked = rewrites = 0

    def next_pass(slices_filed: int) -> Pass:
        bands, buckets = txn.read("bands"), txn.state.table("bands").buckets
        return Pass(documents, changes, slices_filed, bands, buckets, txn.state.preferred)

    for number in range(slices):
        current, candidates = next_pass(number), changes.where(f"slice = {number}")
        for passes in range(1, MAX_PASSES + 1):
            rows = current.cluster(candidates, may_unseat=passes < MAX_PASSES)
            written = txn.upsert("bands", rows, sort=False)
            (found,) = txn.reader.totals(written, FLAGS)
            parts += written
            remarked, rewrites = remarked + found["remarked"], rewrites + found["needs_rewrite"]
            if not found["unseated"]:
                break
            current = next_pass(number + 1)
            candidates = current.orphans(_stored_band_changes(txn, written))
    return Regrouping(txn, parts, remarked, rewrites)


def _stored_band_changes(txn: Transaction, parts: TableParts) -> DataFrame:
    return txn.reader.files(parts, schema.extended(BAND_CHANGES, _version=schema.LONG))
