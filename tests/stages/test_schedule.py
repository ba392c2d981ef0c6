import json
from datetime import UTC, datetime

import pytest

from sparkcrawl.config import Schedule
from sparkcrawl.stages.update import merge
from sparkcrawl.store import schema
from sparkcrawl.values import DAY
from tests.support.crawls import START, day
from tests.support.frames import frame, place, record

TARGETS = schema.columns(
    **dict.fromkeys(("host", "url", "link_domain"), schema.TEXT),
    **dict.fromkeys(("link_share", "link_first_share"), schema.DOUBLE),
    **dict.fromkeys(("link_depth", "link_hops", "link_max_depth", "link_reach"), schema.INT),
    link_via=schema.LONG,
    link_carried=schema.SCORE,
    link_sitemap=schema.BOOL,
    link_cookie=schema.BOOL,
    link_lastmod=schema.TIME,
    link_metadata=schema.TEXT_MAP,
    link_foreign=schema.BOOL,
    admitted=schema.BOOL,
)
OUTCOMES = schema.columns(
    **dict.fromkeys(("host", "url", "outcome", "why", "new_signature"), schema.TEXT),
    **dict.fromkeys(("new_etag", "new_last_modified"), schema.TEXT),
    **dict.fromkeys(("new_gist", "new_signals", "new_redirect_target"), schema.TEXT),
    new_notice_hash=schema.LONG,
    **dict.fromkeys(("new_is_listing", "new_is_alias", "is_lone"), schema.BOOL),
    **dict.fromkeys(("fetched_at", "expires_at"), schema.TIME),
    new_doubtful_size=schema.LONG,
)
MAX_INTERVAL = 90 * DAY


def merged(session, old, outcomes, links=(), schedule=None):
    """The changed rows by URL, with times in milliseconds."""
    targets = {each["url"]: place(each["url"]) for each in outcomes}
    targets |= {each["url"]: place(each["url"]) | {"admitted": True} | each for each in links}
    crawldb = frame(session, schema.CRAWLDB, old)
    changes = merge(
        frame(session, TARGETS, targets.values()).join(crawldb, ["host", "url"], "left"),
        frame(session, OUTCOMES, (place(o["url"]) | {"fetched_at": START} | o for o in outcomes)),
        schedule or Schedule(),
        START,
    )
    times = "unix_millis(next_fetch) due", "unix_millis(modified_at) modified"
    return {row.url: row for row in changes.selectExpr("*", *times).collect()}


def days_until_due(row):
    return (row.due / 1000 - START.timestamp()) / DAY


def test_a_fetched_page_is_gone_only_after_three_failures_over_a_week(session):
    old = [
        record("http://a.test/often", status="fetched", retries=5, failing_since=day(-6)),
        record("http://a.test/long", status="fetched", retries=1, failing_since=day(-30)),
        record("http://a.test/both", status="fetched", retries=2, failing_since=day(-7)),
        record("http://a.test/never-fetched", retries=2, failing_since=day(-2)),
    ]
    after = merged(session, old, [{"url": row["url"], "outcome": "failed"} for row in old])
    assert [after[row["url"]].status for row in old] == ["fetched", "fetched", "gone", "gone"]
    assert [days_until_due(after[row["url"]]) for row in old] == [1, 1, 45, 45]


@pytest.mark.parametrize("mode", ["fixed", "adaptive"])
def test_success_resets_an_interval_that_a_404_has_stretched(session, mode):
    old = [
        record("http://a.test/usual", status="fetched", default_interval=30 * DAY),
        record("http://a.test/own", status="fetched", interval=2 * DAY, default_interval=0),
    ]
    schedule = Schedule(mode=mode, sync=0)
    for outcome, days in ("gone", [45, 3]), ("gone", [67.5, 4.5]), ("fetched", [30, 2]):
        outcomes = [{"url": row["url"], "outcome": outcome} for row in old]
        after = merged(session, old, outcomes, schedule=schedule)
        kept = "status", "interval", "default_interval", "usual_interval"
        old = [row | {name: after[row["url"]][name] for name in kept} for row in old]
        assert [row["interval"] / DAY for row in old] == days


def test_a_page_that_may_have_gone_in_an_outage_is_asked_for_ever_more_rarely(session):
    missing = {"outcome": "gone", "why": "http_404", "is_lone": True}
    cases = {
        "alone": ({}, missing, 1),
        "alone-again": ({"status": "gone", "failing_since": day(-4)}, missing, 4),
        "beside-answers": ({}, missing | {"is_lone": False}, 45),
        "on-purpose": ({}, missing | {"why": "http_410"}, 45),
        "long-gone": ({"status": "gone"}, missing, 45),
        "given-up": ({"retries": 7, "failing_since": day(-8)}, {"outcome": "failed"}, 8),
    }
    had = {"status": "fetched", "signature": "aa"}
    old = [record(f"http://a.test/{name}", **had | case[0]) for name, case in cases.items()]
    after = merged(session, old, [{"url": f"http://a.test/{n}"} | c[1] for n, c in cases.items()])
    assert {url[14:]: (row.status, days_until_due(row)) for url, row in after.items()} == {
        name: ("gone", case[2]) for name, case in cases.items()
    }


def test_a_doubtful_or_expiring_copy_is_fetched_again_sooner(session):
    cases = {
        "cut": ({}, {"new_doubtful_size": 10}, (1, None)),
        "always-cut": ({"retries": 2}, {"new_doubtful_size": 10}, (30, None)),
        "expires": ({}, {"expires_at": day(5, seconds=-1), "new_etag": "x"}, (5, None)),
        "whole": ({"retries": 2, "doubtful_size": 10}, {"new_etag": "x"}, (30, "x")),
    }
    old = [record(f"http://a.test/{name}", **case[0]) for name, case in cases.items()]
    outcomes = [
        {"url": f"http://a.test/{n}", "outcome": "fetched"} | c[1] for n, c in cases.items()
    ]
    after = merged(session, old, outcomes)
    assert {url[14:]: (days_until_due(row), row.etag) for url, row in after.items()} == {
        name: case[2] for name, case in cases.items()
    }
    assert after["http://a.test/whole"].doubtful_size is None


def test_a_throttled_url_spends_no_retry_and_stays_due(session):
    old = [record("http://a.test/", status="fetched", retries=1, etag="x", next_fetch=day(-1))]
    (row,) = merged(session, old, [{"url": "http://a.test/", "outcome": "throttled"}]).values()
    assert (row.status, row.reason, row.retries, row.etag) == ("fetched", "throttled", 1, "x")
    assert days_until_due(row) == -1


def test_a_page_unchanged_for_a_year_is_due_in_the_future(session):
    old = [record("http://a.test/", status="fetched", signature="aa", modified_at=day(-365))]
    outcomes = [{"url": "http://a.test/", "outcome": "not_modified"}]
    (row,) = merged(session, old, outcomes, schedule=Schedule(mode="adaptive")).values()
    assert (row.status, row.interval, row.signature) == ("not_modified", MAX_INTERVAL, "aa")
    assert days_until_due(row) == 63


def test_links_from_a_refetched_page_pay_only_new_urls(session):
    old = [record("http://a.test/old", depth=1), record("http://a.test/deep", depth=5)]
    link = {"link_share": 0.25, "link_depth": 1}
    urls = ["http://a.test/old", "http://a.test/deep", "http://a.test/new"]
    after = merged(session, old, [], [{"url": url, **link} for url in urls])
    assert {url: (row.score, row.depth) for url, row in after.items()} == {
        "http://a.test/deep": (1, 1),
        "http://a.test/new": (0.25, 1),
    }


def test_a_held_page_keeps_all_that_it_had_and_is_tried_again_the_next_day(session):
    had = {"status": "fetched", "retries": 2, "etag": "x", "signature": "aa", "interval": 3600}
    old = [record("http://a.test/", failing_since=day(-9), **had)]
    (row,) = merged(session, old, [{"url": "http://a.test/", "outcome": "held"}]).values()
    assert {name: row[name] for name in had} == had
    assert (row.on_hold, row.lost_page, days_until_due(row)) == (True, False, 1)


def test_only_a_url_that_may_have_a_page_loses_one(session):
    statuses = ("fetched", "duplicate", "parse_failed", "unfetched", "gone", "redir_perm")
    old = [record(f"http://a.test/{status}", status=status) for status in statuses]
    old.append(record("http://a.test/overwritten", scheduled_wait=0))
    after = merged(session, old, [{"url": row["url"], "outcome": "gone"} for row in old])
    assert {url[14:] for url, row in after.items() if row.lost_page} == {
        *statuses[:3],
        "overwritten",
    }


@pytest.mark.parametrize("mode", ["fixed", "adaptive"])
def test_a_shorter_max_interval_brings_the_next_fetch_forward_and_cuts_no_interval(session, mode):
    outcomes = [{"url": f"http://a.test/{it}", "outcome": it} for it in ("not_modified", "gone")]
    old = [record(each["url"], status="fetched") for each in outcomes]
    links = [{"url": "http://a.test/new", "link_depth": 1}]
    after = merged(session, old, outcomes, links, Schedule(mode=mode, max_interval=DAY))
    assert [row.interval for row in after.values()] == [30 * DAY] * 3
    assert sorted(map(days_until_due, after.values())) == [0, 1, 1]


def test_a_page_that_went_alone_is_asked_for_the_next_day_unless_it_went_for_good(session):
    reasons = {"http_404": "gone", "http_302": "redir_temp", "http_410": "gone"}
    old = [record(f"http://a.test/{why}", status="fetched", signature="a") for why in reasons]
    outcomes = [
        {"url": f"http://a.test/{why}", "outcome": outcome, "why": why, "is_lone": True}
        for why, outcome in reasons.items()
    ]
    after = merged(session, old, outcomes)
    assert [days_until_due(after[row["url"]]) for row in old] == [1, 1, 45]


def test_a_newer_lastmod_makes_a_url_due_unless_sitemaps_could_go_round_in_circles(session):
    lately = {"last_fetch": day(hours=-2), "is_listing": True}
    cases = {
        "due-page": {},
        "fresh-page": {"last_fetch": day(minutes=-1)},
        "denied": {"status": "denied"},
        "due-below-its-index": lately | {"hops": 2},
        "above-its-index": lately | {"hops": 0},
        "due-after-a-day": {"is_listing": True, "hops": 0},
    }
    usual = {"status": "fetched", "last_fetch": day(-2), "next_fetch": day(28)}
    old = [record(f"http://a.test/{name}", **usual | more) for name, more in cases.items()]
    links = [{"url": row["url"], "link_lastmod": day(hours=-1), "link_hops": 2} for row in old]
    after = merged(session, old, [], links)
    assert {url[14:]: (days_until_due(row), row.interval) for url, row in after.items()} == {
        name: (0, 30 * DAY) for name in cases if name.startswith("due-")
    }


NUTCH_OUTCOMES = {
    "fetch_success": "fetched",
    "fetch_notmodified": "not_modified",
    "fetch_retry": "failed",
    "fetch_gone": "gone",
    "fetch_redir_temp": "redir_temp",
    "fetch_redir_perm": "redir_perm",
    "parse_failed": "parse_failed",
}


def our_status(nutch):
    return nutch.removeprefix("db_").replace("notmodified", "not_modified")


def time_of(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None


def deliberate_difference(case, mode):
    old, fetch, result = case["old"], case["fetch"]["status"], case[mode]
    answered = fetch not in ("fetch_retry", "fetch_gone", "parse_failed", "linked")
    if old is None:
        return None if fetch == "linked" else "a URL that left CrawlDb in mid-round stays out"
    if fetch != "fetch_success" and fetch != "linked" and case["signature_case"] == "changed":
        return "only a fetched page is parsed, so no other outcome brings a signature"
    if fetch == "fetch_retry" and old["status"] in ("db_fetched", "db_notmodified", "db_duplicate"):
        return "a fetched page stays fetched through passing failures"
    if answered and result["status"] == "db_unfetched":
        return "the maximum interval clamps a schedule, and does not reset the page"
    if (
        answered
        and "fixedInterval" in case
        and (mode == "default" or result["signature"] != "aa01")
    ):
        return "a fixed interval holds under either schedule, and a change is still dated"
    if fetch == "fetch_gone" and old["interval"] == 0:
        return "a gone page with no interval gets the default, and is not due in every round"
    return None


@pytest.mark.parametrize("mode", ["default", "adaptive"])
def test_update_does_what_nutch_does(session, corpus, mode):
    lines = (corpus / "nutch/golden/reducer.jsonl").read_text().splitlines()
    cases = {f"http://a.test/{case['id']}": case for case in map(json.loads, lines)}
    old, outcomes, links = [], [], []
    for url, case in cases.items():
        was, fetch = case["old"], case["fetch"]
        if was:
            same = {name: was[name] for name in ("retries", "interval", "score", "signature")}
            times = {
                "next_fetch": time_of(was["fetch_time"]),
                "modified_at": time_of(was["modified_time"]),
            }
            fixed = int(case["fixedInterval"]) if "fixedInterval" in case else None
            old.append(
                record(url, status=our_status(was["status"]), fixed_interval=fixed, **same, **times)
            )
        if fetch["status"] == "linked":
            links.append(
                {"url": url, "link_share": fetch["score"], "link_first_share": fetch["score"]}
            )
        else:
            signature = case["parse_signature"] or fetch["signature"]
            outcomes.append(
                {"url": url, "outcome": NUTCH_OUTCOMES[fetch["status"]], "new_signature": signature}
            )
    schedule = Schedule(mode="adaptive" if mode == "adaptive" else "fixed")
    after = merged(session, old, outcomes, links, schedule)

    compared = {
        url: case[mode] for url, case in cases.items() if not deliberate_difference(case, mode)
    }
    assert len(compared) > 600
    wrong = []
    for url, nutch in compared.items():
        row = after[url]
        ours = row.status, row.retries, row.score, row.signature, row.modified or 0
        theirs = (
            our_status(nutch["status"]),
            *(nutch[n] for n in ("retries", "score", "signature", "modified_time")),
        )
        # Nutch computes intervals in 32-bit floats.
        close = (
            abs(row.interval - nutch["interval"]) <= 1
            and abs(row.due - (nutch["fetch_time"] or row.due)) <= 1100
        )
        if ours != theirs or not close:
            wrong.append((cases[url], ours, row.interval, row.due))
    assert not wrong[:3], len(wrong)


def test_a_redirect_that_sets_a_cookie_makes_only_a_redirecting_target_due(session):
    old = [
        record(f"http://a.test/{status}", status=status, next_fetch=day(9))
        for status in ("redir_temp", "fetched")
    ]
    after = merged(session, old, [], [{"url": row["url"], "link_cookie": True} for row in old])
    assert {url: days_until_due(row) for url, row in after.items()} == {old[0]["url"]: 0}
