"""The generate command: picks URLs, and writes each segment's fetch lists."""

import time
from dataclasses import replace
from datetime import datetime
from statistics import fmean

from sparkcrawl import schema
from sparkcrawl.crawl import Summary
from sparkcrawl.crawl.context import Context, logger
from sparkcrawl.crawl.planning import is_expired, pick, plan, steered_rounds
from sparkcrawl.crawl.recording import record
from sparkcrawl.errors import InputError
from sparkcrawl.metrics.depth import DepthHistory, depth_metrics
from sparkcrawl.stages.addresses import resolve
from sparkcrawl.stages.fetching import fetch_list
from sparkcrawl.stages.partitioning import partition
from sparkcrawl.stages.selection import Pick
from sparkcrawl.store.draft import Draft
from sparkcrawl.store.state import Segment, State


def generate(context: Context, top_n: int, segments: int = 1) -> Summary:
    started, now = time.monotonic(), context.clock.start()
    logger.info("generate")
    with context.draft() as draft, context.caching() as keep:
        unresolved = _resolve(context, draft, now) if context.config.partition.mode == "ip" else 0
        steering = steered_rounds(draft.state, context.config.depth, now)
        picks = pick(context, draft.state, plan(context, draft.state, now, keep), top_n, segments)
        written = []
        for each in picks:
            number, metrics = _write_segment(context, draft, each, now)
            metrics |= {"hosts_unresolved": unresolved, "steered": steering > 0}
            record(
                draft, number, "generate", metrics | {"seconds": time.monotonic() - started}, now
            )
            written.append({"segment": number, "urls": each.size, "hosts": int(metrics["hosts"])})
            started, unresolved = time.monotonic(), 0
        summary = {"urls": sum(each.size for each in picks), "segments": written}
        if picks:
            draft.change(lambda state: _without_expired(state, now))
            draft.change(lambda state: replace(state, steered_rounds=max(steering - len(picks), 0)))
        if draft.has_changes:
            context.commit(draft, "generate", summary)
        return summary


def drop_segment(context: Context, number: int) -> Summary:
    """Its URLs are free again at once. What it fetched stays in `fetches` and `content`."""
    with context.draft() as draft:
        waiting = [each.number for each in draft.state.segments if each.waits_for("update")]
        if number not in waiting:
            choices = ", ".join(map(str, waiting)) or "none"
            raise InputError(
                f"segment {number} is not open, or is updated already; open: {choices}"
            )
        segment = draft.state.segment(number)
        if pages := segment.parts.get("pages"):
            if "index" in segment.done or pages[0] not in draft.state.table("pages").parts:
                raise InputError(
                    f"segment {number} has replaced earlier pages for good: update it, or roll back"
                )
            draft.withdraw("pages", pages)
        draft.change(lambda state: state.without_segment(number))
        return context.commit(draft, "drop", {"segment": number, "urls": segment.urls})


def _without_expired(state: State, now: datetime) -> State:
    """An untouched segment whose URLs are handed out again would have them requested twice."""
    for segment in state.segments:
        if is_expired(segment, now) and not segment.done and "fetches" not in segment.parts:
            state = state.without_segment(segment.number)
    return state


def _write_segment(
    context: Context, draft: Draft, picked: Pick, now: datetime
) -> tuple[int, dict[str, float]]:
    config, number = context.config, draft.state.last_segment + 1
    partitions = config.partition.count or context.spark.sparkContext.defaultParallelism
    placed = partition(picked.rows, config.partition, partitions)
    parts = draft.append("fetchlist", fetch_list(placed.rows, number))
    groups = draft.reader.totals(parts, schema.columns(depth=schema.INT), by=["depth"])
    depths = {group["depth"]: group["rows"] for group in groups}
    urls = sum(depths.values())
    segment = Segment(number, now.timestamp(), urls, partitions, config.partition.mode)
    history = DepthHistory.from_json(draft.state.depths).add(now, depths, config.depth).to_json()
    draft.change(lambda state: state.with_segment(segment.holding(fetchlist=parts)))
    draft.change(lambda state: replace(state, depths=history))
    return number, {
        "urls": urls,
        "hosts": placed.hosts,
        "partitions": partitions,
        "partition_urls_min": min(placed.urls),
        "partition_urls_max": max(placed.urls),
        "partition_seconds_min": min(placed.seconds),
        "partition_seconds_mean": fmean(placed.seconds),
        "partition_seconds_max": max(placed.seconds),
        **depth_metrics(depths, config.depth.metric_max),
    }


def _resolve(context: Context, draft: Draft, now: datetime) -> int:
    """Stores the addresses of the hosts that have a URL due, and counts those that have none."""
    draft.size_tasks(draft.state.total("urls"))
    rows = resolve(
        draft.read("hostdb"), plan(context, draft.state, now).due(), context.config.fetch, now
    )
    (found,) = draft.reader.totals(
        draft.upsert("hostdb", rows), schema.columns(unresolved=schema.BOOL)
    )
    return int(found["unresolved"])
