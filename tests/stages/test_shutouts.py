"""Each case is a host of its own, so that one plan judges them all."""

import pytest

from sparkcrawl.stages import refusals, shutouts
from sparkcrawl.store import schema
from tests.support.crawls import START, day
from tests.support.frames import frame, place, record

OUTCOMES = {
    200: "fetched",
    301: "redir_perm",
    302: "redir_temp",
}
OUTCOMES |= dict.fromkeys((400, 401, 404), "gone")


def url(response=None, to=None, path=None, **stored):
    """A URL with its response in this round, if any. By default we hold its page."""
    return response, to, path, {"status": "fetched", "last_fetch": day(-30)} | stored


def new(response, to=None, depth=1):
    return url(response, to, status="unfetched", last_fetch=None, depth=depth)


def held(response=None, **more):
    return url(response, **{"on_hold": True, "reason": "http_401", "last_fetch": day(-1)} | more)


OK, UNASKED, LATELY_OK = url(200), url(), url(last_fetch=day(-1))

# Each host's URLs in the order of the requests; and its reason and URLs on hold, if it is shut out.
CASES = {
    "expired": ([url(401)] * 3, ("http_401", 3)),
    "one-page-site": ([url(401)], ("http_401", 1)),
    "forbidden": ([url(403)] * 2, ("http_403", 2)),
    "public-home": ([OK, url(401), url(401)], ("http_401", 2)),
    "members-area": ([url(401)] * 5 + [OK] * 14, ("http_401", 5)),
    "expires-late": ([OK] * 30 + [url(401)] * 5, ("http_401", 5)),
    "small-round": ([OK, url(401), UNASKED], ("http_401", 1)),
    "login": ([url(302, "/users/sign_in?next=1"), UNASKED], ("redirect", 1)),
    "single-sign-on": ([url(302, "https://login.other.test/?state=1")], ("redirect", 1)),
    "one-target": ([url(302, f"/gate?from={n}") for n in range(3)], ("redirect", 3)),
    "one-target-again": (
        [url(status="redir_perm", redirect_target="/gate"), url(301, "/gate"), UNASKED],
        ("redirect", 1),
    ),
    "challenge": ([url("challenge")] + [OK] * 9, ("challenge", 1)),
    "expires-in-first-crawl": ([UNASKED, new(200), *[new(401)] * 5], ("http_401", 5)),
    "never-let-in": ([new(403, depth=0)], ("http_403", 0)),
    "gone-meanwhile": ([url(401), url(401), url(404), url(301, "/new")], ("http_401", 2)),
    "one-private-page": ([OK, url(401)], None),
    "few-private-pages": ([url(401)] * 4 + [OK] * 12, None),
    "private-links": ([UNASKED, *[new(200)] * 6, *[new(302, "/login")] * 6], None),
    "all-missing": ([url(404)] * 6, ("http_404", 6)),
    "small-site-missing": ([url(404)] * 2, ("http_404", 2)),
    "missing-but-for-its-home": ([OK, *[url(404)] * 5, new(404)], ("http_404", 6)),
    "goes-missing-late": ([OK] * 30 + [url(404)] * 20, ("http_404", 20)),
    "half-deleted": ([OK] * 10 + [url(404)] * 10, None),
    "few-asked-for": ([url(404)] * 2 + [UNASKED], ("http_404", 2)),
    "few-deleted": ([url(404)] * 4 + [OK], None),
    "one-page-deleted": ([url(404)], None),
    "old-links": ([UNASKED, *[new(301, "/new")] * 6], None),
    "dead-links": ([OK, *[new(404)] * 30], None),
    "was-missing-and-is": ([held(404, reason="http_404")] * 6, ("http_404", 6)),
    "was-missing-but-for-two": ([held(200)] * 6 + [held(404, reason="http_404")] * 2, None),
    "was-missing-for-a-week": ([held(404, reason="http_404")] * 6, ("http_404", 0)),
    "was-closed-for-a-week": ([held(401)] * 6, ("http_401", 6)),
    "was-closed-and-goes-missing-after-a-week": ([held(404)] * 6, ("http_404", 6)),
    "was-closed-for-a-month": ([held(401)] * 6, ("http_401", 0)),
    "lone-bad-request": ([url(400), UNASKED], ("http_400", 1)),
    "lone-bad-request-again": ([held(400, reason="http_400"), LATELY_OK], None),
    "lone-detour": ([url(302, "/gate"), UNASKED, UNASKED], ("redirect", 1)),
    "lone-detour-again": ([held(302, to="/gate"), LATELY_OK], None),
    "one-detour": ([url(302, "/gate"), OK], None),
    "one-page-site-on-a-detour": ([url(302, "/gate")], None),
    "one-moved": ([url(301, "/new"), UNASKED], None),
    "all-moved": ([url(302, f"/new/{n}") for n in range(6)], None),
    "to-https": ([url(301, f"https://to-https.test/p?{n}", f"/p?{n}") for n in range(3)], None),
    "docs-on-login": ([url(301, "/docs/login/", "/login.html")], None),
    "two-seeds-one-home": ([new(301, "/home", depth=0)] * 2, None),
    "retried-403": ([url(403, reason="http_403", retries=1), LATELY_OK], None),
    "held-once-in-vain": ([held(401), LATELY_OK], None),
    # These were shut out before this round.
    "was-and-is": ([held(), url(401), UNASKED], ("http_401", 2)),
    "was-and-is-silent": ([held(), url(500)], ("http_401", 1)),
    "was-but-for-public-pages": ([held()] * 5 + [OK] * 20, ("http_401", 5)),
    "was-but-for-its-login": ([held(), url(200, path="/login")], ("http_401", 1)),
    "was-and-recovers": ([held(200), held(200)], None),
    "was-one-private-page": ([held(), LATELY_OK, LATELY_OK, OK, UNASKED], None),
    "was-and-is-deleted": ([held(404)], None),
}


def fetch_row(address, stored, response, to, second):
    lineage = {"depth": stored["depth"], "first_fetch": stored["status"] == "unfetched"}
    return place(address) | {
        "outcome": OUTCOMES.get(response, "failed"),
        "reason": {200: None, "challenge": "challenge"}.get(response, f"http_{response}"),
        "location": to,
        "location_host": to and place(to)["host"],
        "started_at": day(seconds=second),
        "lineage": lineage,
    }


def rows_of(name):
    """A case's rows of `crawldb` and `fetches`."""
    home, stored, fetches = f"http://{name}.test", [], []
    for number, (response, to, path, columns) in enumerate(CASES[name][0]):
        row = record(home + (path or f"/{number}"), **{"depth": 1} | columns)
        if target := row.get("redirect_target"):
            row["redirect_target"] = home + target
        stored.append(row)
        if response:
            location = home + to if to and to.startswith("/") else to
            fetches.append(fetch_row(row["url"], row, response, location, number))
    return stored, fetches


@pytest.fixture(scope="module")
def judged(spark):
    """The decisions by case, and the round's `fetches` once they are applied."""
    stored, fetched, hosts, earlier = [], [], [], []
    for name in CASES:
        urls, fetches = rows_of(name)
        stored, fetched, host = stored + urls, fetched + fetches, {"host": f"{name}.test"}
        hosts.append(host | {"ok": sum(u["status"] == "fetched" for u in urls), "duplicate": 0})
        if name.startswith("was-"):
            days = {"week": 7, "month": 30}.get(name.rpartition("-")[2], 1)
            reason = "http_404" if name.startswith("was-missing") else "http_401"
            earlier.append(host | {"reason": reason, "since": day(-days)})
    fetches = frame(spark, schema.FETCHES, fetched)
    suspects = refusals.suspects(fetches, frame(spark, schema.SHUTOUTS, earlier))
    tables = frame(spark, schema.CRAWLDB, stored), frame(spark, schema.HOSTDB, hosts)
    found = [row.asDict() for row in shutouts.judge(suspects, fetches, *tables, 2, START).collect()]
    decisions = frame(spark, shutouts.DECISIONS, [row | {"since": START} for row in found])
    by_case = {row["host"].removesuffix(".test"): row for row in found}
    return by_case, shutouts.hold(fetches, decisions).collect()


@pytest.mark.parametrize("name", CASES)
def test_a_host_is_shut_out_or_not(judged, name):
    row = judged[0].get(name)
    assert ((row and not row["_deleted"] and (row["reason"], row["held"])) or None) == CASES[name][
        1
    ]
    assert bool(row) == bool(CASES[name][1] or name.startswith("was-"))


def test_a_first_crawl_with_dead_links_and_redirects_is_no_shutout(spark):
    fetches = [
        fetch_row(f"http://a.test/{n}", {"depth": depth, "status": "unfetched"}, response, to, n)
        for n in range(9)
        for depth, response, to in [(0, 301, f"https://a.test/{n}"), (1, 404, None)]
    ]
    fetches = frame(spark, schema.FETCHES, fetches)
    crawldb = frame(spark, schema.CRAWLDB, [])
    hostdb = frame(spark, schema.HOSTDB, [{"host": "a.test", "ok": 0, "duplicate": 0}])
    suspects = refusals.suspects(fetches, frame(spark, schema.SHUTOUTS, []))
    assert shutouts.judge(suspects, fetches, crawldb, hostdb, 1, START).collect() == []


def test_only_the_refusals_of_a_shut_out_host_are_held(judged):
    def after(name):
        own = sorted((row for row in judged[1] if row.host == f"{name}.test"), key=lambda r: r.url)
        return [(row.outcome, row.location is not None) for row in own]

    kept = ("held", False)
    assert after("gone-meanwhile") == [kept, kept, ("gone", False), ("redir_perm", True)]
    assert after("one-target") == [kept] * 3
    assert after("one-private-page") == [("fetched", False), ("gone", False)]
    assert after("never-let-in") == [("failed", False)]


def test_with_no_verdict_only_what_cannot_be_a_refusal_is_gone(spark):
    names = ("gone-meanwhile", "one-target", "login", "lone-bad-request", "lone-detour")
    fetches = [row for name in names for row in rows_of(name)[1]]
    gone = refusals.surely_gone(frame(spark, schema.FETCHES, fetches)).collect()
    assert sorted(row.url for row in gone) == [f"http://gone-meanwhile.test/{n}" for n in (2, 3)]
