"""Runs whole rounds for the crawl command, until a budget is spent or nothing is due.

The entry point is `run_rounds`. A round is generate, fetch, parse, update and index, and ends with
`compact`, which is also a command of its own.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from sparkcrawl.clock import iso
from sparkcrawl.results import CompactSummary, LoopSummary, ParseNotes, RoundSummary, StopReason
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.fetch import FetchLimits, fetch
from sparkcrawl.stages.generate import Backlog, generate, what_is_left
from sparkcrawl.stages.index import index
from sparkcrawl.stages.parse import notes, parse
from sparkcrawl.stages.update import requests_made, update
from sparkcrawl.store import schema
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.upkeep import due_for_merging

# A round that follows links runs this long before other work may end it. The time doubles with
# each round that ends early, since tasks cannot know whether links to other keys are new.
LEAST_ROUND_SECONDS = 10
_LEAST_ROUND_SECONDS_CAP = 600


@dataclass
class Budget:
    """A budget is what the crawl may still spend. `deadline` is on the monotonic clock."""

    rounds: float
    pages: float
    deadline: float
    wait: float  # the longest pause for a URL to fall due
    rounds_ended_early: int = 0

    def spent(self) -> StopReason | None:
        if self.rounds <= 0:
            return "rounds"
        if self.pages <= 0:
            return "max_pages"
        return "max_time" if time.monotonic() >= self.deadline else None


def run_rounds(
    context: CrawlContext, budget: Budget, on_round: Callable[[RoundSummary], None]
) -> LoopSummary:
    """Finishes the open segments, oldest first, and then generates new ones."""
    so_far = context.log.read().run(context.run_id)
    budget.rounds -= so_far.rounds
    budget.pages -= so_far.pages
    index(context)  # an earlier run may have ended between update and index
    rounds: list[RoundSummary] = []
    while not (stopped := budget.spent()):
        started, looked_at = time.monotonic(), context.clock.now()
        state = context.log.read()
        # If the last round left no URL unfetched, check the backlog first: it may spare a generate.
        is_likely_done = rounds and not state.total("unfetched") and not state.segments
        left = what_is_left(context, looked_at) if is_likely_done else None
        if state.waiting("update") or ((not left or left.is_due) and _generate(context, budget)):
            rounds.append(finish_round(context, budget, started))
            on_round(rounds[-1])
            continue
        left = left or what_is_left(context, looked_at)
        due = left.next_due
        if due is None or not _wait(budget, due.timestamp(), context.clock.now().timestamp()):
            return _summary(context, rounds, "nothing_due", left)
    return _summary(context, rounds, stopped, Backlog(False, None, {}))


def _summary(
    context: CrawlContext, rounds: list[RoundSummary], stopped: StopReason, left: Backlog
) -> LoopSummary:
    return {
        "rounds": rounds,
        "stopped": stopped,
        "next_due": iso(left.next_due.timestamp()) if left.next_due else None,
        "unfetched": context.log.read().total("unfetched"),
        "held": left.waiting,
    }


def _generate(context: CrawlContext, budget: Budget) -> bool:
    top_n = context.config.generate.top_n
    limit = min(math.inf if top_n < 0 else top_n, budget.pages)
    return bool(generate(context, -1 if limit == math.inf else int(limit))["urls"])


def finish_round(context: CrawlContext, budget: Budget, started: float) -> RoundSummary:
    segment = context.log.read().waiting("update")
    assert segment is not None
    number = segment.number
    if segment.waits_for("fetch"):
        _fetch(context, number, budget)
    if segment.waits_for("parse"):
        parsed: ParseNotes = parse(context, number)
    else:
        parsed = notes(context.reader, segment.parts.get("pages", ()), segment.counts)
    segment = context.log.read().segment(number)
    updated = update(context, number, counts_as_round=True)
    indexed = index(context)
    compact(context)
    budget.rounds -= 1
    budget.pages -= requests_made(segment)
    return {
        "round": number,
        "urls": segment.urls,
        "outcomes": {name: n for name, n in segment.counts.items() if name in schema.OUTCOMES},
        "new_urls": updated["new_urls"],
        "indexed": indexed["indexed"],
        "deleted": indexed["deleted"],
        "seconds": _since(started),
        "function_errors": parsed["function_errors"],
        "function_error": parsed["function_error"],
        "waiting_for_extra": parsed["waiting_for_extra"],
        "invalid_fields": parsed["invalid_fields"],
        "shutouts": updated["shutouts"],
        "shutout_count": updated["shutout_count"],
        "notices": updated["notices"],
        "notice_count": updated["notice_count"],
    }


def _fetch(context: CrawlContext, number: int, budget: Budget) -> None:
    least_seconds = min(LEAST_ROUND_SECONDS << budget.rounds_ended_early, _LEAST_ROUND_SECONDS_CAP)
    limits = FetchLimits(
        budget.deadline, budget.pages, least_seconds if budget.rounds > 1 else math.inf
    )
    fetch(context, number, limits, parse=True)
    budget.rounds_ended_early += context.log.read().segment(number).counts.get("ended_early", 0)


def _wait(budget: Budget, until: float, now: float) -> bool:
    """Sleeps until a time if the budget allows it, and returns whether it did."""
    pause = until - now
    if pause > min(budget.wait, budget.deadline - time.monotonic()):
        return False
    logger.info(f"waiting until {iso(until)}, when the next URL is due")
    time.sleep(max(pause, 0) + 0.002)
    return True


def _since(started: float) -> float:
    return round(time.monotonic() - started, 1)


def compact(context: CrawlContext, *, fully: bool = False) -> CompactSummary:
    """Merges the parts that have piled up.

    With `fully`, it merges every table that has a primary key into its base.
    """
    with context.transaction() as transaction:
        due = due_for_merging(transaction.state)
        if fully:
            tables = transaction.state.tables.items()
            due |= {name: t.parts for name, t in tables if CATALOG[name].key and len(t.parts) > 1}
        if any(s.waits_for("update") and s.parts.get("pages") for s in transaction.state.segments):
            due.pop("pages", None)  # update may yet withhold some, and let the older ones stand
        for name, parts in due.items():
            logger.info(f"compact {name}")
            transaction.merge(name, parts)
        summary = CompactSummary(merged={name: len(parts) for name, parts in due.items()})
        return context.commit(transaction, "compact", summary) if due else summary
