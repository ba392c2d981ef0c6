import pytest

from sparkcrawl.config import Schedule
from sparkcrawl.stages.schedule import due_at
from sparkcrawl.store import schema
from sparkcrawl.store.migrations import upgraded_rows
from sparkcrawl.store.state import State, Unmigrated
from sparkcrawl.values import DAY
from tests.support.crawls import START, day
from tests.support.frames import frame, record


def format_1(days, **more):
    """A row that was fetched at the start, as the first release stored it."""
    usual = {"status": "fetched", "depth": 1, "last_fetch": START, "next_fetch": day(days)}
    return usual | {"interval": days * DAY} | more


def stored(days, default=10, **more):
    return format_1(days, default_interval=default * DAY, scheduled_wait=days * DAY) | more


# Stored under an interval of 10 days. The day on which each is due under 10, 2 and 20 days.
ROWS = {
    "page": (stored(10), 10, 2, 20),
    "gone": (stored(15, status="gone"), 15, 3, 30),
    "denied": (stored(15, status="denied", last_fetch=None), 15, 3, 30),
    "own": (stored(10, default=0, depth=0), 10, 10, 10),
    "retry": (stored(10, next_fetch=day(1), scheduled_wait=0, retries=1), 1, 1, 1),
    "after a trial of max_interval": (stored(10, next_fetch=day(1)), 10, 2, 20),
    "old page": (format_1(10), 10, 2, 20),
    "old gone": (format_1(15, status="gone"), 15, 3, 30),
    "old seed": (format_1(10, depth=0), 10, 2, 20),
    "old seed with its own": (format_1(5, depth=0), 5, 5, 5),
    "old seed with a fixed one": (format_1(10, depth=0, fixed_interval=10 * DAY), 10, 10, 10),
    "old retry": (format_1(10, next_fetch=day(1), retries=1), 1, 1, 1),
}


def due_days(session, rows, former=10 * DAY, **settings):
    crawldb = frame(
        session, schema.CRAWLDB, (record(f"http://a.test/{name}", **rows[name]) for name in rows)
    )
    schedule = Schedule(**settings)
    crawldb = upgraded_rows("crawldb", crawldb, State(unmigrated=Unmigrated(former)), schedule)
    due = due_at(schedule, day(0.5))
    days = f"(unix_seconds({due}) - {START.timestamp()}) / {DAY}"
    return dict(crawldb.selectExpr("substr(url, 15)", f"double({days})").collect())


@pytest.mark.parametrize(("place", "days"), [(1, 10), (2, 2), (3, 20)])
def test_stored_urls_follow_the_interval_setting(session, place, days):
    rows = {name: case[0] for name, case in ROWS.items()}
    expected = {name: case[place] for name, case in ROWS.items()}
    assert due_days(session, rows, interval=days * DAY) == expected


def test_an_adapted_interval_is_the_pages_own(session):
    rows = {"new": stored(14, default=0), "old": format_1(14)}
    assert due_days(session, rows, mode="adaptive", interval=DAY) == {"new": 14, "old": 14}


def test_adapted_intervals_outlive_a_migration_that_lacks_the_crawls_settings(session):
    days = {"a": 1, "b": 14, "c": 60}
    assert due_days(session, {name: format_1(n) for name, n in days.items()}, None) == days


def test_max_interval_bounds_the_wait_and_what_lies_beyond_it_is_due_now(session):
    rows = {"far": stored(10), "stretched": stored(1, default=1)}
    assert due_days(session, rows, max_interval=3 * DAY) == {"far": None, "stretched": 3}


def test_the_former_interval_is_that_of_most_linked_urls(session):
    rows = [format_1(5, depth=0)] * 3 + [format_1(15, status="gone")] * 3 + [format_1(10)] * 2
    rows = dict(zip("abcdefghi", [*rows, format_1(7)], strict=True))
    assert due_days(session, rows, former=None, interval=20 * DAY)["d"] == 30  # 15 days, doubled
