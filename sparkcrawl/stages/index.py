"""The index stage brings `documents`, and a search engine if there is one, up to date.

`index` is the entry point. It gathers anchor texts, decides which documents to write or delete, has
`near_duplicates` mark them, and hands them to `delivery`.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import Any, Final

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Config
from sparkcrawl.metrics.rounds import record
from sparkcrawl.results import IndexSummary
from sparkcrawl.spark.optimizer import UNFOLDED_FALSE, first_of_each, hashed
from sparkcrawl.spark.sql import NO_LIMIT, URL_KEY, assign, one_of
from sparkcrawl.stages import chunks, delivery, keep, near_duplicates
from sparkcrawl.stages.changes import LIVE
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import apply_changes, pages_stored
from sparkcrawl.stages.delivery import Publisher, catch_up, publishing
from sparkcrawl.stages.duplicates import IS_ALIAS, keeper_changes, signed
from sparkcrawl.stages.function import hand_on
from sparkcrawl.stages.near_duplicates import Regrouping, batches_for, regroup
from sparkcrawl.stages.refusals import surely_gone
from sparkcrawl.store import schema
from sparkcrawl.store.state import Segment, TableParts
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.web.extract.records import WALLS

# Anchor texts: the words of the links that point to each URL.

MAX_ANCHORS: Final = 20


def anchor_texts(pages: DataFrame, buckets: int, most: int = MAX_ANCHORS) -> DataFrame:
    """Returns each URL that these pages link to, with its first `most` anchor texts as `found`.

    A site repeats its menus on every page, so each task drops its repeats before the shuffle.
    """
    links = pages.selectExpr("url source", "explode(outlinks) link").where(
        "link.anchor != '' AND link.rejected IS NULL AND link.target != source"
    )
    texts = links.selectExpr("link.host", "link.target url", "link.anchor").distinct()
    found = F.expr(f"slice(sort_array(collect_list(anchor)), 1, {most}) found")
    return texts.repartition(buckets, "host").groupBy(*URL_KEY).agg(found)


def anchor_changes(rows: DataFrame) -> DataFrame:
    """Returns new `anchors` rows for the URLs whose `found` texts add to the stored ones."""
    merged = f"slice(array_union(nvl(anchors, array()), found), 1, {MAX_ANCHORS})"
    rows = assign(rows, merged=merged).where("NOT merged <=> anchors")
    return rows.selectExpr(*URL_KEY, "merged AS anchors")


def without_lost_texts(stored: DataFrame, pages: DataFrame, buckets: int) -> DataFrame:
    """Returns new `anchors` rows for the URLs with a stored text that no page gives any more.

    The table does not say which page gave a text, so `pages` must be all of the crawl's.
    """
    rows = stored.join(hashed(anchor_texts(pages, buckets, NO_LIMIT)), URL_KEY, how="left")
    given = "nvl(found, array())"
    kept = f"slice(array_union(array_intersect(anchors, {given}), {given}), 1, {MAX_ANCHORS})"
    lost = rows.where(f"size(array_except(anchors, {given})) > 0")
    return lost.selectExpr(*URL_KEY, f"{kept} AS anchors", "found IS NULL AS _deleted")


def documents_with_lost_texts(documents: DataFrame, stored: DataFrame) -> DataFrame:
    """Returns the documents that have a text which `anchors` has lost, with the current texts."""
    texts = stored.selectExpr(*URL_KEY, "anchors AS current")
    rows = assign(documents.join(hashed(texts), URL_KEY, "left"), current="nvl(current, array())")
    stale = rows.where("size(array_except(anchors, current)) > 0")
    return assign(stale, anchors="current").drop("current")


# Documents and deletions. All is decided on narrow rows, and the text joins them last.

_INDEXABLE: Final = "outcome <=> 'parsed' AND noindex IS NOT TRUE"
_FROM_CRAWLDB: Final = ("score", "depth", "metadata")
# What a change remembers of the stored document, each as `old_NAME`.
_REMEMBERED: Final = ("url", "score", "minhash", "near_duplicate_of", "sent_hash", "is_alias")
_NANOSECONDS: Final = "bigint(reflect('java.lang.System', 'nanoTime'))"


class BlindDeletes(Enum):
    """Says which URLs with no document get a deletion, as a failed step may have sent one."""

    NONE = "false"
    REMOVED = "removed"  # taken down, or filtered out
    ALL = "NOT live"


def records_of_segment(pages: DataFrame, fetches: DataFrame) -> DataFrame:
    """Returns rows that serve as the CrawlDb changes of a segment that is not updated yet."""
    is_wall = f"lineage.copy_hash IS NOT NULL AND {one_of('looks_like', WALLS)}"
    parsed = pages.where(f"outcome IS NOT NULL AND ({is_wall}) IS NOT TRUE").selectExpr(
        *URL_KEY, "'fetched' status", *(f"lineage.{name}" for name in _FROM_CRAWLDB)
    )
    vanished = surely_gone(fetches).selectExpr(*URL_KEY, "'gone' status")
    rows = parsed.unionByName(vanished, allowMissingColumns=True)
    return assign(rows, old_status="string(NULL)", is_foreign="false")


def stored_pages(versions: DataFrame, wanted: DataFrame) -> DataFrame:
    """Returns the current page of each wanted URL. Only those URLs' `versions` are shuffled."""
    found = versions.drop("outlinks").join(F.broadcast(wanted), URL_KEY, how="left_semi")
    return first_of_each(found, "host, url", "_version DESC").where("NOT _deleted")


def document_changes(
    pages: DataFrame, records: DataFrame, documents: DataFrame, buckets: int, blind: BlindDeletes
) -> DataFrame:
    """Returns a row for each document to write or to delete, with its `old_` values.

    A document is written if its page is indexable and its CrawlDb row is live, and deleted if
    either is not.
    """
    parsed = pages.selectExpr(*URL_KEY, "minhash", IS_ALIAS, f"{_INDEXABLE} indexable")
    tried = records.where("NOT status <=> 'unfetched'").selectExpr(
        *URL_KEY,
        *_FROM_CRAWLDB,
        f"({one_of('status', LIVE)}) IS TRUE AND is_foreign IS NOT TRUE live",
        f"status IS NULL AND {one_of('old_status', LIVE)} removed",
    )
    decided = (
        parsed.join(hashed(tried), URL_KEY, how="full")
        .where("(indexable AND live) IS NOT NULL")
        .repartition(buckets, "host")
    )
    stored = documents.selectExpr("*", IS_ALIAS)
    stored = stored.selectExpr(*URL_KEY, *(f"{name} old_{name}" for name in _REMEMBERED))
    rows = hashed(decided).join(stored, URL_KEY, how="left")
    return rows.where(f"indexable AND live OR old_url IS NOT NULL OR {blind.value}").selectExpr(
        *URL_KEY,
        *_FROM_CRAWLDB,
        *(f"old_{name}" for name in _REMEMBERED[1:]),
        "if(indexable AND live, minhash, NULL) minhash",
        "is_alias",
        "NOT (indexable AND live) is_deletion",
        """CASE WHEN indexable AND live THEN 'indexed'
            WHEN old_url IS NOT NULL OR removed THEN 'deleted' END action""",
    )


def assemble(changes: DataFrame, pages: DataFrame, buckets: int) -> DataFrame:
    """Returns whole documents and deletions, in their buckets: each change with its page."""
    content = _started(_content(pages, changes).repartition(buckets, "host"))
    placed = hashed(changes.repartition(buckets, "host"))
    return _finished(placed.join(content, [*URL_KEY, "is_deletion"], how="left"))


def _content(pages: DataFrame, changes: DataFrame) -> DataFrame:
    from_page = set(pages.columns) - {*changes.columns, "latency_ms"}
    names = (name for name in schema.DOCUMENTS.names if name in from_page)
    return pages.where(_INDEXABLE).select(*URL_KEY, *names)


def _started(content: DataFrame) -> DataFrame:
    return content.selectExpr("*", f"{UNFOLDED_FALSE} is_deletion", f"{_NANOSECONDS} started")


def _finished(rows: DataFrame) -> DataFrame:
    """Fills in the last columns. A document's latency is the time of its join, by Java's clock."""
    return assign(
        rows,
        _deleted="is_deletion",
        kept="boolean(NULL)",
        anchors="if(is_deletion, NULL, nvl(anchors, array()))",
        latency_ms=f"round(({_NANOSECONDS} - started) / 1e6, 4)",
    )


# The stage: it reads each segment, writes its documents, and commits.


def index(
    context: CrawlContext, use_crawldb: bool = True, *, ends_command: bool = True
) -> IndexSummary:
    """Brings `documents` up to date, and then `index.function`."""
    is_last = ends_command and not context.config.index.function
    summary = index_documents(context, use_crawldb, ends_command=is_last)
    return hand_on(context, summary, last=ends_command)


def index_documents(
    context: CrawlContext, use_crawldb: bool = True, *, ends_command: bool
) -> IndexSummary:
    """Indexes each segment that is ready, oldest first, and CrawlDb's other changes."""
    keep.checked_keep(context.spark, context.config)
    steps = [resent] if (resent := catch_up(context)) else []
    chunks.cut_again_if_due(context)
    if context.log.read().kept_by != keep.rule_name(context.config):
        _apply_new_keep_rule(context)
    if context.log.read().preferred != context.config.index.prefer:
        _choose_keepers_again(context)
    state, after = context.log.read(), "update" if use_crawldb else "parse"
    ready: list[Segment | None] = [s for s in state.segments if s.waits_for("index", after)]
    if not ready and use_crawldb and state.unindexed:
        ready = [None]
    for segment in ready:
        with context.transaction() as txn:
            # If segments have piled up, a failed try at the first may have sent documents that
            # CrawlDb has since ruled out.
            is_retry = len(ready) > 1 and segment is ready[0]
            summary = IndexStep(context, txn, segment, use_crawldb, is_retry).run()
            keep.count_kept(txn, segment)
            if segment and use_crawldb:
                prune_if_due(txn, segment, context.config)
            last = segment is ready[-1]
            if last and use_crawldb:  # the earlier segments leave these changes for the next
                txn.change(lambda state: replace(state, unindexed=()))
            steps.append(context.commit(txn, "index", summary, last=last and ends_command))
    return _total(steps)


_REVIVED: Final = schema.columns(revived=schema.BOOL)


class IndexStep:
    """Indexes one segment's pages, if there is a segment, and follows CrawlDb's changes."""

    def __init__(
        self,
        context: CrawlContext,
        txn: Transaction,
        segment: Segment | None,
        use_crawldb: bool,
        is_retry: bool,
    ) -> None:
        self._context = context
        self._txn = txn
        self._segment = segment
        self._use_crawldb = use_crawldb
        self._is_retry = is_retry
        self._urls = segment.urls if segment else 0
        self._layers = txn.state.unindexed if use_crawldb else ()
        self._revived = int(txn.reader.totals(self._layers, _REVIVED)[0]["revived"])

    def run(self) -> IndexSummary:
        txn, segment, started = self._txn, self._segment, time.monotonic()
        logger.info(f"index, round {segment.number}" if segment else "index")
        links = segment.counts.get("links") if segment else 0
        stored = pages_stored(txn.state) + (0 if self._use_crawldb else self._urls)
        txn.expect(self._urls + (links or 0), pages=stored)
        pages = txn.reader.scan("pages", self._own("pages"))
        if links != 0:
            self._gather_anchors(pages)
        with publishing(txn, self._context.config) as publisher:
            self._write_documents(self._with_revived(pages), publisher)
        summary = publisher.summary()
        if segment is None:
            return {"segments": [], **summary}
        if not segment.reparsed:
            values: dict[str, Any] = {**summary, "seconds": time.monotonic() - started}
            now = self._context.clock.now()
            record(txn, segment.number, "index", values, now, publisher.latency)
        txn.change(lambda state: state.with_segment(segment.after("index")))
        return {"segments": [segment.number], **summary}

    def _own(self, table: str) -> TableParts:
        return self._segment.parts.get(table, ()) if self._segment else ()

    def _gather_anchors(self, pages: DataFrame) -> None:
        found = anchor_texts(pages, self._txn.state.table("anchors").buckets)
        self._txn.upsert("anchors", anchor_changes(self._with_anchors(found)), sort=False)

    def _with_anchors(self, rows: DataFrame) -> DataFrame:
        table = self._txn.state.table("anchors")
        placed = rows.repartition(table.buckets, "host")
        return self._txn.reader.look_up("anchors", table.parts, placed)

    def _with_revived(self, pages: DataFrame) -> DataFrame:
        """Adds the stored pages of duplicates that have become keepers."""
        if not self._revived:
            return pages
        reader = self._txn.reader
        wanted = self._crawldb_changes().where("revived").select(*URL_KEY)
        wanted = wanted.join(hashed(pages.select(*URL_KEY)), URL_KEY, how="left_anti")
        versions = reader.scan("pages", self._txn.state.table("pages").parts)
        return pages.unionByName(stored_pages(versions, wanted), allowMissingColumns=True)

    def _write_documents(self, pages: DataFrame, publisher: Publisher) -> None:
        txn, changes = self._txn, self._changes(pages)
        config = self._context.config
        with self._context.caching() as cached:
            if self._may_have_near_duplicates():
                changes, batches = cached(changes), batches_for(self._urls + self._revived)
                regrouped = regroup(txn, near_duplicates.in_batches(changes, batches), batches)
            else:
                changes, regrouped = assign(changes, minhash="binary(NULL)"), Regrouping(txn)
            changes = self._with_anchors(near_duplicates.with_marks(changes, regrouped.marks()))
            before = txn.state.table("documents")
            publisher.write(keep.with_kept(assemble(changes, pages, before.buckets), config))
        chunks.follow_documents(txn, txn.state.table("documents").parts[len(before.parts) :])
        if regrouped.rewrites:
            publisher.write(keep.with_kept(regrouped.stale_documents(), config))

    def _changes(self, pages: DataFrame) -> DataFrame:
        txn, has_engine = self._txn, bool(self._context.config.index.engine)
        if self._use_crawldb:
            records = txn.reader.newest("crawldb", self._layers, schema.CHANGES)
        else:
            fetches = txn.reader.scan("fetches", self._own("fetches"))
            records = records_of_segment(pages, fetches)
        blind = BlindDeletes.ALL if self._is_retry else BlindDeletes.REMOVED
        changes = document_changes(
            pages,
            records,
            txn.read("documents"),
            txn.state.table("documents").buckets,
            blind if has_engine else BlindDeletes.NONE,
        )
        return (
            delivery.distrust_returned(changes, self._crawldb_changes()) if has_engine else changes
        )

    def _crawldb_changes(self) -> DataFrame:
        return self._txn.reader.scan("crawldb", self._layers, schema.CHANGES)

    def _may_have_near_duplicates(self) -> bool:
        """Returns whether to regroup. Existing marks are kept right with `parse.main_text` off."""
        if self._txn.state.table("bands").parts:
            return True
        if self._context.config.parse.main_text == "off":
            return False
        minhashes = self._segment.counts.get("minhashes") if self._segment else 0
        return bool(self._revived) or minhashes != 0


def prune_if_due(txn: Transaction, segment: Segment, config: Config) -> None:
    """Withdraws the anchor texts that no stored page gives any more, if that is due.

    Pruning reads every page's links, so it waits until half of the pages have been visited again.
    """
    visits = sum(segment.counts.get(outcome, 0) for outcome in ("fetched", "not_modified"))
    txn.change(lambda state: state.with_totals({"visits": visits}))
    stored = pages_stored(txn.state)
    if (again := txn.state.total("visits") - stored) > 0 and again >= stored / 2:
        txn.change(lambda state: state.with_totals({"visits": -again}))
        if prune_anchors(txn):
            prune_documents(txn, config)


def prune_anchors(txn: Transaction) -> bool:
    """Removes from `anchors` the texts that no page gives. Returns whether there were any."""
    txn.expect(txn.state.total("urls"))
    buckets = txn.state.table("anchors").buckets
    fewer = without_lost_texts(txn.read("anchors"), txn.read("pages"), buckets)
    return bool(txn.upsert("anchors", fewer, sort=False))


def prune_documents(txn: Transaction, config: Config) -> bool:
    """Makes documents follow `anchors`. Returns whether any had a lost text."""
    txn.expect(txn.state.total("urls"))
    stale = documents_with_lost_texts(txn.read("documents"), txn.read("anchors"))
    if stale.isEmpty():
        return False
    _rewrite(txn, config, stale)
    keep.count_kept(txn)
    return True


def _rewrite(txn: Transaction, config: Config, documents: DataFrame) -> None:
    """Writes stored documents again, with new values in columns other than their texts."""
    rows = assign(documents, _deleted="false", action="'indexed'", old_sent_hash="sent_hash")
    with publishing(txn, config) as publisher:
        publisher.write(keep.with_kept(rows, config))


def _apply_new_keep_rule(context: CrawlContext) -> None:
    """Applies a changed `index.keep` to all stored documents."""
    config = context.config
    with context.transaction() as txn:
        txn.change(lambda state: replace(state, kept_by=keep.rule_name(config)))
        txn.expect(pages_stored(txn.state))
        if txn.state.table("documents").parts:
            logger.info("index.keep has changed: applying it to the stored documents")
            documents = txn.reader.table(txn.state, "documents")
            keep.warn_of_unfilled(documents, config)
            _rewrite(txn, config, keep.with_other_mark(documents, config))
        keep.count_afresh(txn)
        context.commit(txn, "keep", {"rule": config.index.keep}, last=False)


def _choose_keepers_again(context: CrawlContext) -> None:
    """Applies a changed `index.prefer` to all stored duplicates and near-duplicates."""
    preferred = context.config.index.prefer
    with context.transaction() as txn:
        txn.change(lambda state: replace(state, preferred=preferred))
        if stored := pages_stored(txn.state):
            logger.info("index.prefer has changed: choosing keepers again")
            txn.expect(stored)
            changes = keeper_changes(signed(txn.read("crawldb")), preferred)
            apply_changes(txn, changes, context.clock.now(), deduplicate=False)
        if txn.state.table("bands").parts:
            batches = batches_for(stored)
            candidates = near_duplicates.all_in_batches(txn.read("documents"), batches)
            if (regrouped := regroup(txn, candidates, batches)).rewrites:
                _rewrite(txn, context.config, regrouped.stale_documents())
                keep.count_kept(txn)
        context.commit(txn, "prefer", {"patterns": list(preferred)}, last=False)


def _total(steps: Sequence[IndexSummary]) -> IndexSummary:
    total = IndexSummary(
        segments=[number for step in steps for number in step.get("segments", ())],
        indexed=sum(step["indexed"] for step in steps),
        deleted=sum(step["deleted"] for step in steps),
        rejected=sum(step["rejected"] for step in steps),
    )
    if any("unchanged" in step for step in steps):
        total["unchanged"] = sum(step["unchanged"] for step in steps)
    return total
