"""The update command: CrawlDb, HostDb and the round's metrics change in one commit."""

import time
from datetime import datetime

from pyspark.sql import DataFrame

from sparkcrawl import schema
from sparkcrawl.config import Config
from sparkcrawl.crawl import Summary
from sparkcrawl.crawl.context import Context, logger
from sparkcrawl.crawl.ledger import apply_changes
from sparkcrawl.crawl.recording import prefixed, record
from sparkcrawl.stages import discovery
from sparkcrawl.stages import update as stage
from sparkcrawl.stages.hostdb import health
from sparkcrawl.store.draft import Draft
from sparkcrawl.store.layout import LAYOUTS
from sparkcrawl.store.state import Segment


def update(context: Context, number: int, *, counts_as_round: bool = False) -> Summary:
    started, now = time.monotonic(), context.clock.now()
    logger.info(f"update, round {number}")
    with context.draft() as draft:
        segment = draft.state.segment(number)
        rows = segment.urls + segment.counts["links"]
        draft.reserve("crawldb", max(draft.state.total("urls"), rows))
        draft.size_tasks(rows)
        own = {
            name: _own(draft, segment, name) for name in ("fetches", "pages", "robots", "latency")
        }
        moved = apply_changes(
            draft,
            _changes(draft, own, context.config, now),
            now,
            rows=rows,
            signed=segment.counts.get("fetched", 0),
            health=health(own["fetches"], own["robots"], own["latency"]),
        )
        counts = {"new_urls": moved["urls"], "changed_urls": moved["changed"]}
        totals = {name: draft.state.total(name) for name in ("urls", "hosts")}
        statuses = prefixed("status", {name: draft.state.total(name) for name in schema.STATUSES})
        values = {**counts, **totals, **statuses, "seconds": time.monotonic() - started}
        record(draft, number, "update", values, now)
        draft.change(lambda state: state.with_segment(segment.after("update")))
        if counts_as_round:
            pages = requests_made(segment)
            draft.change(lambda state: state.with_run(context.run_id, rounds=1, pages=pages))
        return context.commit(draft, "update", {"segment": number, **counts})


def requests_made(segment: Segment) -> int:
    return segment.urls - segment.counts.get("deferred", 0) - segment.counts.get("denied", 0)


def _own(draft: Draft, segment: Segment, name: str) -> DataFrame:
    """Read with no regard to their buckets, so that CrawlDb's decide how the joins run."""
    rows = draft.reader.files(segment.parts.get(name, ()), LAYOUTS[name].stored)
    return rows.where("NOT _deleted") if LAYOUTS[name].key else rows


def _changes(draft: Draft, own: dict[str, DataFrame], config: Config, now: datetime) -> DataFrame:
    fetches, pages, scope = own["fetches"], own["pages"], config.scope
    pointed = discovery.pointers(pages, fetches, own["robots"], scope)
    buckets, any_removed = draft.state.table("crawldb").buckets, draft.state.total("takedowns") > 0
    targets = discovery.by_target(pointed, stage.tried(fetches), scope, buckets)
    targets = discovery.with_admission(targets, draft.read("hostdb"), fetches, scope, any_removed)
    placed = fetches.repartition(buckets, "host")  # as CrawlDb is, so that one shuffle serves
    outcomes = stage.results(placed, pages, now)
    targets = draft.reader.look_up(draft.state, "crawldb", targets)
    return stage.merge(targets, outcomes, config.schedule, now)
