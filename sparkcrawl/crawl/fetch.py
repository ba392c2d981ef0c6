"""The fetch command: one segment, in slices that each commit."""

import math
import time
from dataclasses import replace
from functools import partial

from sparkcrawl import schema
from sparkcrawl.crawl import Summary, views
from sparkcrawl.crawl.context import Context, logger
from sparkcrawl.crawl.recording import OUTCOME_AND_REASON, outcomes_and_reasons, prefixed, record
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.metrics.latency import latency_by_host, tally
from sparkcrawl.stages import fetching as stage
from sparkcrawl.stages.sql import URL_KEY, hashed
from sparkcrawl.store.draft import Draft
from sparkcrawl.store.state import Parts, Segment, State
from sparkcrawl.web.fetch.checks import check_fetch_settings
from sparkcrawl.web.fetch.job import FetchJob
from sparkcrawl.web.fetch.rows import TABLES


def check_fetch(context: Context) -> None:
    check_fetch_settings(context.config.fetch)
    if context.spark.sparkContext.getConf().get("spark.speculation", "false").lower() == "true":
        raise InputError("set spark.speculation=false: a second copy of a task would fetch twice")


def fetch(context: Context, number: int, deadline: float = math.inf) -> Summary:
    """`deadline`, on the monotonic clock, may end the fetch before its time limit does."""
    context.clock.start()
    while True:
        with context.draft() as draft:
            segment = draft.state.segment(number)
            done = segment.counts.get("settled", 0)
            logger.info(f"fetch, round {number}: {done:,} of {segment.urls:,} URLs done")
            segment = _fetch_slice(context, draft, segment, deadline)
            if segment.counts["settled"] >= segment.urls:
                return context.commit(draft, "fetch", close_fetch(context, draft, segment))
            draft.change(partial(State.with_segment, segment=segment))
            summary = {"segment": number, "urls": segment.counts["settled"] - done}
            context.commit(draft, "fetch slice", summary, last=False)


def close_fetch(context: Context, draft: Draft, segment: Segment) -> Summary:
    """Measures a segment whose every URL has its row, and passes it on to parse."""
    draft.size_tasks(segment.urls, "fetches")
    fetches = draft.reader.scan("fetches", segment.parts["fetches"])
    counted = tally(fetches.selectExpr(OUTCOME_AND_REASON, "latency_ms", "size"))
    outcomes, reasons = outcomes_and_reasons(counted)
    by_host = draft.append("latency", latency_by_host(fetches, segment.number, "fetch"))
    values = {
        **prefixed("outcome", dict.fromkeys(schema.OUTCOMES, 0) | outcomes),
        **prefixed("reason", reasons),
        "bytes": counted.sums["size"],
        "seconds": segment.fetch_seconds,
    }
    record(draft, segment.number, "fetch", values, context.clock.now(), counted.digest)
    closed = segment.holding(latency=by_host).after("fetch", **outcomes)
    draft.change(lambda state: state.with_segment(closed))
    return {"segment": segment.number, "urls": segment.urls, "outcomes": outcomes}


def _fetch_slice(context: Context, draft: Draft, segment: Segment, deadline: float) -> Segment:
    started, settings = time.monotonic(), context.config.fetch
    left = min(settings.time_limit - segment.fetch_seconds, deadline - started)
    job = FetchJob(
        settings,
        context.policy,
        segment.number,
        segment.mode,
        context.clock.offset,
        seconds=min(left, settings.slice),
        final=left <= settings.slice,
    )
    draft.size_tasks(segment.urls, "robots")
    pending = draft.reader.scan("fetchlist", segment.parts["fetchlist"])
    if earlier := segment.parts.get("fetches"):
        settled = draft.reader.scan("fetches", earlier).select(*URL_KEY)
        pending = pending.join(hashed(settled), URL_KEY, how="left_anti")
    pacing = views.pacing(draft.reader, draft.state, segment.mode)
    now, robots = context.clock.now(), draft.read("robots")
    rows = stage.fetch(pending, robots, pacing, segment.partitions, job, now)
    written = draft.split(rows, list(TABLES))

    _keep_pacing(draft, written.pop("pacing"), segment.mode)
    for name, parts in written.items():
        draft.attach(name, parts)
    settled_urls = draft.reader.count((*(earlier or ()), *written["fetches"]))
    if not written["fetches"] and settled_urls < segment.urls:
        raise StorageError(f"what the fetch tasks wrote did not arrive in {context.log.root}")
    return replace(
        segment.holding(**{name: written[name] for name in ("fetches", "content", "robots")}),
        fetch_seconds=segment.fetch_seconds + time.monotonic() - started,
        counts={"settled": settled_urls},
    )


def _keep_pacing(draft: Draft, written: Parts, mode: str) -> None:
    if not written:
        return
    draft.catch_up()  # or an unblock during the slice would void a block that came after it
    draft.reserve("pacing", draft.state.total("hosts"))
    draft.upsert("pacing", draft.reader.files(written, schema.PACING))
    draft.discard(written)
    modes = tuple(sorted({*draft.state.pacing_modes, mode}))
    draft.change(lambda state: replace(state, pacing_modes=modes))
