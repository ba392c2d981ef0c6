"""Changes CrawlDb, and with it all that follows from it: pages, duplicates, HostDb and totals."""

from dataclasses import replace
from datetime import datetime

from pyspark.sql import DataFrame

from sparkcrawl.spark.optimizer import at, hashed
from sparkcrawl.spark.sql import URL_KEY, assign
from sparkcrawl.stages.changes import HAS_CONTENT, as_changes, remembering
from sparkcrawl.stages.duplicates import TOUCHED, contested, keeper_changes, signature_changes
from sparkcrawl.stages.hostdb import move_hosts, movements, relist_notices
from sparkcrawl.stages.scope import CONFINED
from sparkcrawl.store import schema
from sparkcrawl.store.state import State, TableParts
from sparkcrawl.store.transaction import SCRATCH, Transaction

_URLS_PER_HOST = 10  # a guess, until HostDb has counted them
_TOTALLED = (*schema.STATUSES, "throttled", "watched")
_COUNTED = ("rows", "lost_page", "is_local_seed")


def apply_changes(
    txn: Transaction,
    changes: DataFrame | TableParts,
    now: datetime,
    *,
    any_signed: bool = False,
    health: DataFrame | None = None,
    for_index: bool = True,
    deduplicate: bool = True,
) -> dict[str, int]:
    """Applies rows in `schema.CHANGES`. Returns how far each total moved, and the rows `changed`.

    They may be in files already. `any_signed` says whether a change may bring a new signature, and
    `health` has what a round's requests showed of each host.
    """
    if isinstance(changes, DataFrame):
        changed = txn.upsert("crawldb", changes)
    else:
        changed = txn.swap("crawldb", new=changes)
    flags = schema.columns(lost_page=schema.BOOL, is_local_seed=schema.BOOL, reach=schema.INT)
    by_reach = {each["reach"]: each for each in txn.reader.totals(changed, flags, by=["reach"])}
    written = {name: sum(each[name] for each in by_reach.values()) for name in _COUNTED}
    if written["lost_page"]:
        lost = _read_back(txn, changed).where("lost_page")
        txn.upsert("pages", lost.selectExpr("host", "url", "true _deleted"))
    remarked = _follow_signatures(txn, changed, any_signed, deduplicate)
    for_indexer = (*changed, *remarked) if for_index else remarked
    txn.change(lambda state: replace(state, unindexed=(*state.unindexed, *for_indexer)))

    moves = movements(_read_back(txn, (*changed, *remarked)), bool(written["is_local_seed"]))
    hosts = txn.upsert("hostdb", move_hosts(txn.read("hostdb"), moves, health, now))
    sums = schema.columns(
        **dict.fromkeys(("is_new", "has_news"), schema.BOOL),
        **{f"moved_{name}": schema.LONG for name in _TOTALLED},
    )
    (found,) = txn.reader.totals(hosts, sums)
    moved = {name: found[f"moved_{name}"] for name in _TOTALLED}
    moved |= {"hosts": found["is_new"], "urls": sum(moved[status] for status in schema.STATUSES)}
    if CONFINED in by_reach:
        moved["confined"] = by_reach[CONFINED]["rows"]
    txn.change(lambda state: state.with_totals(moved))
    if found["has_news"]:
        relist_notices(txn)
    return moved | {"changed": written["rows"]}


def expect_changes(
    txn: Transaction, rows: int, *, urls: int, new_pages: int = 0, new_hosts: bool = True
) -> None:
    """Sizes tasks and tables for so many changed rows, which may bring CrawlDb to `urls`."""
    hosts = max(txn.state.total("hosts"), rows // _URLS_PER_HOST if new_hosts else 0)
    txn.expect(rows, urls=urls, hosts=hosts, pages=pages_stored(txn.state) + new_pages)


def amend_hosts(txn: Transaction, rows: DataFrame) -> int:
    """Stores rows that `with_host_row` began, and returns their number."""
    written = txn.upsert("hostdb", rows)
    (found,) = txn.reader.totals(written, schema.columns(is_new=schema.BOOL))
    txn.change(lambda state: state.with_totals({"hosts": found["is_new"]}))
    return int(found["rows"])


def make_due(txn: Transaction, rows: DataFrame, now: datetime) -> int:
    """Makes CrawlDb rows due now, and returns their number. Their intervals stay."""
    due = {"next_fetch": f"least(next_fetch, {at(now)})", "scheduled_wait": "0"}
    changes = as_changes(assign(remembering(rows), **due, generated_at="NULL"))
    return apply_changes(txn, changes, now, for_index=False, deduplicate=False)["changed"]


def pages_stored(state: State) -> int:
    return sum(map(state.total, HAS_CONTENT))


def _follow_signatures(
    txn: Transaction, changed: TableParts, any_signed: bool, deduplicate: bool
) -> TableParts:
    """Updates `signatures`, marks duplicates, and returns the CrawlDb changes of those marks."""
    if not changed or not (any_signed or txn.state.table("signatures").parts):
        return ()
    touched = txn.upsert("signatures", signature_changes(_read_back(txn, changed)))
    if not touched or not deduplicate:
        return ()
    versions = txn.reader.scan("signatures", txn.state.table("signatures").parts)
    # These are written first, so that a round with no duplicates does not scan CrawlDb for them.
    shared = txn.write(
        SCRATCH, contested(versions, txn.reader.scan("signatures", touched, TOUCHED))
    )
    if not shared:
        return ()
    signatures = txn.reader.files(shared, schema.columns(signature=schema.TEXT))
    urls = txn.read("signatures").join(hashed(signatures), "signature", how="left_semi")
    table = txn.state.table("crawldb")
    placed = urls.select(*URL_KEY).repartition(table.buckets, "host")
    rivals = txn.reader.look_up("crawldb", table.parts, placed)
    return txn.upsert("crawldb", keeper_changes(rivals, txn.state.preferred))


def _read_back(txn: Transaction, changed: TableParts) -> DataFrame:
    return txn.reader.scan("crawldb", changed, schema.CHANGES)
