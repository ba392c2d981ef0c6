"""The commands hosts load, hosts confirm, hosts remove and hosts restore.

The last two make and lift takedowns. The commit log lists the hosts that are taken down, and the
tables follow that list in further commits. Until they have, a host is `unsettled`: readers leave
its rows out, and any writer begins by finishing the work.
"""

from dataclasses import replace
from functools import partial
from typing import NotRequired

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from sparkcrawl.bridges.files.hosts import read_host_metadata
from sparkcrawl.errors import InputError
from sparkcrawl.results import Repeatable
from sparkcrawl.spark import sql
from sparkcrawl.spark.sql import assign, text
from sparkcrawl.stages.changes import removed
from sparkcrawl.stages.context import CrawlContext
from sparkcrawl.stages.crawldb import amend_hosts, apply_changes
from sparkcrawl.stages.function import hand_on
from sparkcrawl.stages.hostdb import relist_notices, with_host_row
from sparkcrawl.stages.index import index, index_documents, prune_anchors, prune_documents
from sparkcrawl.stages.shutouts import confirmed, relist
from sparkcrawl.store import schema
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import State
from sparkcrawl.store.transaction import SCRATCH, Transaction, purge
from sparkcrawl.store.views import HOST_COLUMNS
from sparkcrawl.web.urls.domains import domain_of, is_address
from sparkcrawl.web.urls.normalize import clean_host


class LoadHostsSummary(Repeatable):
    hosts: int
    columns: dict[str, str]  # the SQL type of each


def load_hosts(context: CrawlContext, path: str, column: str | None) -> LoadHostsSummary:
    """Makes each column of the file a column of `hostdb`. Other hosts and columns stay."""
    with context.open_input(path, "host metadata") as file:
        table = read_host_metadata(file, path, column)
    kinds = {each.name: sql.sql_type(each.type) for each in table.schema if each.name != "host"}
    if taken := [name for name in kinds if name in HOST_COLUMNS]:
        raise InputError(f"{path}: hostdb has its own column {taken[0]}; give yours another name")
    hosts = table["host"].to_pylist()
    texts = {f"given_{name}": pc.cast(table[name], schema.TEXT) for name in kinds}
    given = pa.table({"host": hosts, "domain": [domain_of(host) for host in hosts], **texts})

    def work() -> LoadHostsSummary:
        with context.transaction() as txn:
            txn.expect(len(hosts), hosts=max(txn.state.total("hosts"), len(hosts)))
            rows = txn.reader.files(txn.write(SCRATCH, given), given.schema)
            pairs = ", ".join(f"{text(name)}, `given_{name}`" for name in kinds)
            merged = f"map_filter(map_concat(metadata, map({pairs})), (_, it) -> it IS NOT NULL)"
            rows = assign(with_host_row(rows, txn.read("hostdb")), metadata=merged)
            count = amend_hosts(txn, rows.drop(*texts))
            txn.change(lambda s: replace(s, host_columns={**s.host_columns, **kinds}))
            return context.commit(txn, "load hosts", LoadHostsSummary(hosts=count, columns=kinds))

    if not hosts:
        return {"hosts": 0, "columns": {}}
    return context.once("hosts load", (path, column), work)


class ConfirmSummary(Repeatable):
    host: str
    urls: int
    documents: NotRequired[int]


def confirm_shutout(context: CrawlContext, name: str) -> ConfirmSummary:
    """Accepts a host's refusals: its URLs on hold lose their pages, and the warning ends."""
    host = _checked_host(name)
    its_own, now = F.col("host") == host, context.clock.now()
    with context.transaction() as txn:
        txn.expect(txn.state.total("urls"))
        shutout = txn.read("shutouts").where(its_own)
        if not txn.upsert("shutouts", shutout.withColumn("_deleted", F.lit(True))):
            raise InputError(f"{host} has not shut us out: `status` lists the hosts that have")
        relist(txn)
        held = txn.read("crawldb").where(its_own).where("on_hold")
        moved = apply_changes(txn, confirmed(held, now), now)
        summary = ConfirmSummary(host=host, urls=moved["changed"])
        context.commit(txn, "confirm shutout", summary)
    return {**summary, "documents": index(context)["deleted"]}


class RemoveHostSummary(Repeatable):
    host: str
    urls: int
    documents: NotRequired[int]


def remove_host(context: CrawlContext, name: str) -> RemoveHostSummary:
    """Erases a host and its twin, and keeps them out until they are restored."""
    host, *_ = names = _with_twin(name)
    with context.transaction() as txn:
        listed = txn.state.takedowns or ()
        if host not in listed and txn.read("hostdb").where(F.col("host").isin(names)).isEmpty():
            raise InputError(f"the crawl has no host {host}")
        txn.change(lambda state: state.with_takedowns({*listed, *names}, names))
        summary = RemoveHostSummary(host=host, urls=_erase_pages(context, txn))
        context.commit(txn, "remove host", summary, last=False)
    summary["documents"] = index_documents(context, ends_command=False)["deleted"]
    with context.transaction() as txn:
        _erase_documents(context, txn)
        context.commit(txn, "erase documents", summary)
    hand_on(context, {}, last=False)  # last, so that a failing function cannot delay the erasure
    return summary


class RestoreHostSummary(Repeatable):
    host: str
    restored: list[str]  # with its `www.` twin


def restore_host(context: CrawlContext, name: str) -> RestoreHostSummary:
    host, *_ = names = _with_twin(name)
    with context.transaction() as txn:
        listed = set(txn.state.takedowns or ())
        if not (lifted := sorted(listed.intersection(names))):
            raise InputError(f"{host} is not taken down: `status` lists the hosts that are")
        txn.change(lambda state: state.with_takedowns(listed.difference(lifted), lifted))
        _mark_hosts(txn)
        txn.change(_settled)
        return context.commit(txn, "restore host", RestoreHostSummary(host=host, restored=lifted))


def settle(context: CrawlContext) -> None:
    """Finishes the takedowns that a failure has cut short, or that a rollback has undone."""
    if not (hosts := context.log.read().unsettled):
        return
    summary = {"hosts": list(hosts)}
    with context.transaction() as txn:
        _erase_pages(context, txn)
        context.commit(txn, "settle takedowns", summary, last=False)
    index_documents(context, ends_command=False)
    with context.transaction() as txn:
        _erase_documents(context, txn)
        context.commit(txn, "erase documents", summary, last=False)


def _checked_host(name: str) -> str:
    host = clean_host(name)
    if host is None:
        raise InputError(f"{name!r} is not a host")
    return host


def _with_twin(name: str) -> list[str]:
    """Returns a host and the same name with or without `www.`, which are one site to the scope."""
    host = _checked_host(name)
    if is_address(host):
        return [host]
    return [host, host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"]


def _erase_pages(context: CrawlContext, txn: Transaction) -> int:
    """Erases all but what the index needs for its deletions, and counts the URLs."""
    theirs = F.col("host").isin(txn.state.unerased())
    txn.expect(txn.state.total("urls"))
    moved = apply_changes(txn, removed(txn.read("crawldb").where(theirs)), context.clock.now())
    _mark_hosts(txn)
    for table in _tables_erased("before index"):
        purge(txn, table, theirs)
    _recount_segments(txn)
    if txn.state.shutout_count:
        relist(txn)
    if prune_anchors(txn):
        _drop_replaced_rows(txn, "anchors")
    return -moved["urls"]


def _erase_documents(context: CrawlContext, txn: Transaction) -> None:
    for table in _tables_erased("after index"):
        purge(txn, table, F.col("host").isin(txn.state.unerased()))
    if prune_documents(txn, context.config):
        _drop_replaced_rows(txn, "documents")
    txn.change(_settled)


def _mark_hosts(txn: Transaction) -> None:
    """Makes HostDb agree with the list of takedowns."""
    state, listed = txn.state, txn.state.takedowns or ()
    rows = txn.read("hostdb").where(F.col("host").isin(*state.unsettled))
    rows = rows.withColumn("removed", F.col("host").isin(*listed))
    flags = {name: f"{name} AND NOT removed" for name in ("seed", "in_scope")}
    txn.upsert("hostdb", assign(rows, **flags))
    relist_notices(txn)
    txn.change(lambda it: replace(it, totals={**it.totals, "takedowns": len(listed)}))


def _drop_replaced_rows(txn: Transaction, table: str) -> None:
    """Merges a table's parts. Until then they keep replaced rows, which vacuum cannot free."""
    txn.merge(table, txn.state.table(table).parts)


def _settled(state: State) -> State:
    return replace(state, unsettled=())


def _tables_erased(when: str) -> list[str]:
    return [name for name, spec in CATALOG.items() if spec.erased == when]


def _recount_segments(txn: Transaction) -> None:
    for segment in txn.state.segments:
        if "fetchlist" in segment.parts:
            urls = txn.reader.count(segment.parts["fetchlist"])
            txn.change(partial(State.with_segment, segment=replace(segment, urls=urls)))
