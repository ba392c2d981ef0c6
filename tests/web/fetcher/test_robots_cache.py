"""How robots.txt and tdmrep.json are fetched, cached and obeyed."""

import gzip
import socket
import time

import pytest

from sparkcrawl.config import Urls
from sparkcrawl.web.http.cookies import Cookie
from sparkcrawl.web.politeness import Pacing
from sparkcrawl.web.robots import NO_RULES, UNREAD, RobotsRules
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.fetching import cached_robots, fetch, url_row
from tests.support.web import TDMREP

NO_X = "User-agent: *\nDisallow: /x\n"
DENIED, MISSING = ("denied", "robots"), ("gone", "http_404")
UNAVAILABLE = ("failed", "robots_unavailable")
PAGES = ["http://a.test/x", "http://a.test/y"]


def test_each_origin_is_asked_once_and_first(web):
    web.robots("a.test", NO_X)
    result = fetch([*PAGES, "http://a.test:81/x", "http://a.test/z"], proxy=web.proxy)
    assert result.outcomes == [DENIED, MISSING, DENIED, MISSING]
    assert web.paths(robots=True) == ["/robots.txt", "/y", "/robots.txt", "/z"]
    assert [(row.origin, row.reason, row.body) for row in result.robots] == [
        ("http://a.test", None, NO_X.encode()),
        ("http://a.test:81", None, NO_X.encode()),
    ]


def test_newest_cached_answer_is_used_without_a_request(web):
    cache = [cached_robots("a.test", NO_X), cached_robots("a.test", "User-agent: *\nDisallow: /")]
    result = fetch([*cache, *PAGES, cached_robots("b.test")], proxy=web.proxy)
    assert result.outcomes == [DENIED, MISSING]
    assert web.paths(robots=True) == ["/y"]
    assert result.robots == []


@pytest.mark.parametrize("status", [401, 403, 404, 410])
def test_client_error_allows_everything_and_is_cached(web, status):
    web.reply("http://a.test/robots.txt", status, body=NO_X)
    result = fetch(PAGES, proxy=web.proxy)
    assert result.outcomes == [MISSING, MISSING]
    assert [(row.http_status, row.reason) for row in result.robots] == [(status, None)]


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (500, "http_500"),
        (503, "http_503"),
        (429, "http_429"),
        (407, "http_407"),
        (None, "connection"),
    ],
)
def test_unavailable_file_stops_the_host_and_backs_off(web, status, reason):
    web.reply("http://a.test/robots.txt", status)
    result = fetch(PAGES, proxy=web.proxy)
    outcome = "deferred" if status in (429, 503) else "failed"
    assert [row.outcome for row in result.fetches] == [outcome, outcome]
    assert [row.reason for row in result.robots] == [reason]
    assert [row.signal for row in result.hostinfo] == ["backoff"]
    assert web.paths(robots=True) == ["/robots.txt"]


def test_refused_connection_fails_the_hosts_urls():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        result = fetch([url_row(f"http://127.0.0.1:{unlistening.getsockname()[1]}/", seed=True)])
    assert result.outcomes == [UNAVAILABLE]
    assert result.fetches[0].detail == "connection: Connection refused"


@pytest.mark.parametrize(("dead", "last"), [(9, MISSING), (10, ("deferred", "blocked"))])
def test_only_many_dead_hosts_stop_their_domain(web, dead, last):
    for number in range(dead):
        web.reply(f"http://h{number}.a.test/robots.txt", 500)
    rows = [url_row(f"http://h{number}.a.test/", key="a.test") for number in range(dead + 1)]
    result = fetch(rows, proxy=web.proxy)
    assert result.outcomes == [UNAVAILABLE] * dead + [last]
    assert bool(result.hostinfo) == (last != MISSING)


def test_redirected_rules_are_those_of_the_first_origin_alone(web):
    web.redirect("http://a.test/robots.txt", "http://b.test/a/robots.txt")
    web.reply("http://b.test/a/robots.txt", body=NO_X)
    rows = [url_row(f"http://{name}.test/x", key="k") for name in "ab"]
    assert fetch(rows, proxy=web.proxy).outcomes == [DENIED, MISSING]


@pytest.mark.parametrize(("redirects", "outcome"), [(5, DENIED), (6, MISSING)])
def test_five_redirects_are_followed_under_the_delay(web, redirects, outcome):
    web.redirect("http://a.test/robots.txt", "http://a.test/hop/1")
    for hop in range(1, redirects):
        web.reply(f"http://a.test/hop/{hop}", 302, {"Location": str(hop + 1)}, iter([bytes(10**6)]))
    web.reply(f"http://a.test/hop/{redirects}", body=NO_X)
    assert fetch(PAGES[:1], proxy=web.proxy, delay=0.02).outcomes == [outcome]
    starts = [request.start for request in web.log]
    assert starts[-1] - starts[0] >= 0.02 * (len(starts) - 1)


@pytest.mark.parametrize(
    "mark",
    [
        {"X-Squid-Error": "ERR_ACCESS_DENIED 0"},
        {"Server": "tinyproxy/1.11"},
        {"Proxy-Status": "gateway; error=http_request_denied"},
    ],
)
def test_refusal_by_the_proxy_itself_is_no_answer(web, mark):
    web.reply("http://a.test/robots.txt", 403, mark)
    result = fetch(PAGES, proxy=web.proxy)
    assert result.outcomes == [UNAVAILABLE] * 2
    assert result.fetches[0].detail == "connection: the proxy answered 403"


def test_challenge_in_place_of_the_file_stands_for_the_pages(web):
    web.reply("http://a.test/robots.txt", 403, {"cf-mitigated": "challenge"})
    assert fetch(PAGES, proxy=web.proxy).outcomes == [("failed", "challenge")] * 2
    assert web.paths() == []


def test_redirect_to_a_blocked_key_is_not_followed(web):
    web.redirect("http://a.test/robots.txt", "http://b.test/rules")
    blocked = {"host": {"b.test": Pacing(blocked_until=time.time() + 600)}}
    result = fetch(PAGES, {"restricted": blocked}, proxy=web.proxy)
    assert result.outcomes == [("deferred", "robots_unavailable")] * 2
    assert (result.fetches[0].detail, web.paths("b.test")) == ("blocked: b.test", [])


@pytest.mark.parametrize(
    "rest",
    [
        b"Transfer-Encoding: chunked\r\n\r\nff\r\nUser-agent: *\nDisallow: /x\n",
        b"Transfer-Encoding: chunked\r\n\r\ne\r\nUser-agent: *\n\r\n",
        b"Content-Length: 99\r\n\r\nUser-agent: *\n",
        b"Content-Length: 99\r\n\r\n",
        b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(NO_X.encode())[:-14],
    ],
    ids=["in a chunk", "between chunks", "short", "empty", "gzip"],
)
def test_file_that_breaks_off_is_unavailable(web, rest):
    web.reply("http://a.test/robots.txt", None, body=b"HTTP/1.1 200 OK\r\n" + rest)
    result = fetch(PAGES, proxy=web.proxy)
    assert result.outcomes == [UNAVAILABLE] * 2
    assert [(row.reason, row.body) for row in result.robots] == [("cut_body", None)]


def test_site_whose_rules_are_slow_to_match_lets_other_keys_go_first(web, monkeypatch):
    def slowly(self, url):
        ends = time.thread_time() + (0.005 if "slow" in url else 0)
        while time.thread_time() < ends:
            pass
        return False

    monkeypatch.setattr(RobotsRules, "allows", slowly)
    hosts = ("a.slow.test", "b.test")
    rows = [row for host in hosts for row in (cached_robots(host), *[f"http://{host}/"] * 3)]
    assert [row.host for row in fetch(rows).fetches] == ["b.test"] * 3 + ["a.slow.test"] * 3


def test_huge_file_is_cut_at_a_line_end(web):
    padding = "#" * (512 * 1024 - len(NO_X) - len("\nDisallow: /"))
    web.robots("a.test", f"{NO_X}{padding}\nDisallow: /elsewhere\n")
    assert fetch(PAGES, proxy=web.proxy).outcomes == [DENIED, MISSING]


@pytest.mark.parametrize(
    ("settings", "targets"),
    [
        ({}, ["http://a.test/map.xml", "http://c.test/m"]),
        (
            {"guess_sitemaps": True},
            ["http://a.test/map.xml", "http://b.test/sitemap.xml", "http://c.test/m"],
        ),
        ({"guess_sitemaps": True, "sitemaps": False}, []),
    ],
)
def test_sitemaps_are_listed_with_the_link_context_of_the_url(web, settings, targets):
    web.robots("a.test", "Sitemap: /map.xml\nSitemap: http://c.test/m\nSitemap: ftp://a.test/")
    rows = [url_row(f"http://{name}.test/", lineage={"depth": 2}) for name in "ab"]
    result = fetch(rows, proxy=web.proxy, **settings)
    links = [link for row in result.robots for link in row.sitemaps]
    assert sorted(link["target"] for link in links) == targets
    assert all(link["kind"] == "sitemap" for link in links)
    assert [row.lineage["depth"] for row in result.robots] == [2, 2]


def test_content_carries_the_optouts_of_its_url(web):
    for url in PAGES:
        web.page(url)
    rows = [cached_robots("a.test", "User-agent: CCBot\nDisallow: /x"), *PAGES]
    optouts = [row.robots_optouts for row in fetch(rows, proxy=web.proxy).content]
    assert optouts == [["robots.txt: CCBot"], []]


URL, ROBOTS, FILE = "http://a.test/x", "http://a.test/robots.txt", f"http://a.test{TDMREP}"
RESERVING = b'[{"location": "/", "tdm-reservation": 1}]'
RESERVED = ["tdm-reservation"]


def optouts(result):
    return [row.robots_optouts for row in result.content]


def test_tdmrep_is_asked_for_once_under_the_crawl_delay_and_stored(web):
    web.robots("a.test", "User-agent: *\nCrawl-delay: 0.05")
    web.reply(FILE, body=RESERVING)
    web.page(URL)
    web.page(f"{URL}/free", headers={"TDM-Reservation": "0"})
    result = fetch([URL, f"{URL}/free"], proxy=web.proxy)
    assert [each.path for each in web.log] == ["/robots.txt", TDMREP, "/x", "/x/free"]
    assert min(web.gaps()) >= 0.05
    assert optouts(result) == [RESERVED, []]
    assert [row.tdmrep for row in result.robots] == [RESERVING]


def test_cached_tdmrep_needs_no_request(web):
    web.page(URL)
    result = fetch([cached_robots("a.test", robots_tdmrep=RESERVING), URL], proxy=web.proxy)
    assert (optouts(result), len(web.log)) == ([RESERVED], 1)


def test_unread_tdmrep_is_asked_for_without_robots(web):
    web.reply(FILE, body=RESERVING)
    web.page(URL)
    cached = cached_robots("a.test", "User-agent: *", robots_at=1000, robots_tdmrep=UNREAD)
    result = fetch([cached, URL], proxy=web.proxy)
    assert ([each.path for each in web.log], optouts(result)) == ([TDMREP, "/x"], [RESERVED])
    assert [(row.fetched_at, row.body, row.tdmrep) for row in result.robots] == [
        (1000.001, b"User-agent: *", RESERVING)
    ]


def test_robots_is_kept_when_the_slice_ends_before_tdmrep(web):
    result = fetch([URL], proxy=web.proxy, delay=20, seconds=5, final=True)
    assert [(row.http_status, row.tdmrep) for row in result.robots] == [(404, UNREAD)]


def test_tdmrep_that_robots_forbids_is_not_asked_for(web):
    web.robots("a.test", "User-agent: *\nDisallow: /*.json")
    fetch([URL], proxy=web.proxy)
    assert [each.path for each in web.log] == ["/robots.txt", "/x"]


@pytest.mark.parametrize(
    ("known", "status", "body", "stored"),
    [
        (None, 404, "", None),
        (None, 403, "", None),
        (None, 200, "<html>", None),
        (None, 500, "", UNREAD),
        (None, 503, "", UNREAD),
        (None, None, "", UNREAD),
        (UNREAD, 500, "", NO_RULES),
        (UNREAD, 200, RESERVING, RESERVING),
        (RESERVING, 500, "", RESERVING),
        (RESERVING, 403, "", RESERVING),
        (RESERVING, 200, "<html>Back soon", RESERVING),
        (RESERVING, None, b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n[{", RESERVING),
        (RESERVING, 404, "", NO_RULES),
        (RESERVING, 200, "[ ]", b"[ ]"),
    ],
)
def test_no_answer_stops_the_site_and_only_a_clear_one_ends_a_reservation(
    web, known, status, body, stored
):
    web.reply(FILE, status, body=body)
    web.page(URL)
    expired = [cached_robots("a.test", robots_tdmrep=known, robots_expired=True)] if known else []
    result = fetch([*expired, URL], proxy=web.proxy)
    assert [row.tdmrep for row in result.robots] == [stored]
    assert optouts(result) == [RESERVED if stored == RESERVING else []]


def test_retry_after_for_tdmrep_is_obeyed(web):
    web.reply(FILE, 429, {"Retry-After": "60"})
    result = fetch([URL], proxy=web.proxy)
    assert (result.outcomes, web.paths()) == ([("deferred", "blocked")], [])
    assert [row.tdmrep for row in result.robots] == [UNREAD]


@pytest.mark.parametrize(("target", "found"), [("/files/tdm.json", RESERVED), ("/login", [])])
def test_tdmrep_redirect_is_followed_only_to_json(web, target, found):
    web.redirect(FILE, target)
    web.reply(f"http://a.test{target}", body=RESERVING)
    web.page(URL)
    assert optouts(fetch([URL], proxy=web.proxy)) == [found]
    assert (target in web.paths()) == bool(found)


@pytest.mark.parametrize("key", ["a.test", "b.test"])
def test_hops_are_anonymous_once_they_have_left_the_site(web, key):
    web.redirect(ROBOTS, "http://b.test/logout")
    web.reply("http://b.test/logout", 302, {"Location": "//a.test/own", "Set-Cookie": "sid=gone"})
    logins = tuple(Cookie("sid", "secret", f"{name}.test", from_file=True) for name in "ab")
    headers = {f"{name}.test": {"Authorization": "Bearer 1"} for name in "ab"}
    rows = [url_row(URL, key=key), cached_robots("b.test", key=key)]
    rows.append(url_row("http://b.test/page", key=key))
    fetch(rows, {"cookies": logins}, proxy=web.proxy, headers=headers)
    sent = {it.path: (it.headers.get("cookie"), it.headers.get("authorization")) for it in web.log}
    assert sent["/logout"] == sent["/own"] == (None, None)
    assert sent["/robots.txt"] == sent["/page"] == ("sid=secret", "Bearer 1")


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (UrlPolicy(Urls(), deny=["b.test"]), "denied_domain"),
        (UrlPolicy(Urls(), taken_down=["b.test"]), "taken_down"),
        (UrlPolicy(Urls(exclude=(r"b\.test",))), "excluded"),
    ],
)
def test_hop_that_the_operator_forbids_is_not_made(web, policy, rule):
    web.redirect(ROBOTS, "http://b.test/robots.txt")
    result = fetch([URL], {"policy": policy}, proxy=web.proxy)
    assert (result.outcomes, web.requests("b.test", robots=True)) == ([UNAVAILABLE], [])
    assert result.fetches[0].detail == f"{rule}: b.test"


@pytest.mark.parametrize(
    "policy",
    [
        UrlPolicy(Urls(), allow=["a.test"]),
        UrlPolicy(Urls(include=("/x",))),
        UrlPolicy(Urls(exclude=(r"\.txt$",))),
    ],
)
def test_choice_of_pages_does_not_hide_a_sites_rules(web, policy):
    web.redirect(ROBOTS, "http://b.test/robots.txt")
    web.robots("b.test", NO_X)
    assert fetch([URL], {"policy": policy}, proxy=web.proxy).outcomes == [DENIED]


def test_redirect_to_an_excluded_page_of_the_site_means_no_rules(web):
    web.redirect(ROBOTS, "/login")
    fetch([URL], {"policy": UrlPolicy(Urls(exclude=("/login",)))}, proxy=web.proxy)
    assert web.paths() == ["/x"]


@pytest.mark.parametrize("host", ["wiki", "vault.internal", "api.default.svc"])
def test_behind_a_proxy_an_internal_name_needs_the_users_word(web, host):
    web.redirect(ROBOTS, f"http://{host}/robots.txt")
    web.robots(host, NO_X)
    assert fetch([URL], proxy=web.proxy).outcomes == [UNAVAILABLE]
    assert web.requests(host, robots=True) == []
    assert fetch([URL], proxy=web.proxy, allow_private=(host,)).outcomes == [DENIED]


def test_another_sites_answer_is_stored_only_if_it_holds_rules(web):
    web.redirect(ROBOTS, "http://b.test/salaries")
    web.page("http://b.test/salaries")
    assert [row.body for row in fetch([URL], proxy=web.proxy).robots] == [b""]
