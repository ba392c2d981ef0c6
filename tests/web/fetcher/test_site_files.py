"""tdmrep.json, and where the redirects of a site's files for robots may lead."""

import pytest

from sparkcrawl.config import Urls
from sparkcrawl.web.http.cookies import Cookie
from sparkcrawl.web.robots import NO_RULES, UNREAD
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.fetching import cached_robots, fetch, url_row
from tests.support.web import TDMREP

URL, ROBOTS, FILE = "http://a.test/x", "http://a.test/robots.txt", f"http://a.test{TDMREP}"
RESERVING = b'[{"location": "/", "tdm-reservation": 1}]'
RESERVED = ["tdm-reservation"]
NO_X = "User-agent: *\nDisallow: /x\n"
DENIED, UNAVAILABLE = [("denied", "robots")], [("failed", "robots_unavailable")]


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
    assert (result.outcomes, web.requests("b.test", robots=True)) == (UNAVAILABLE, [])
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
    assert fetch([URL], {"policy": policy}, proxy=web.proxy).outcomes == DENIED


def test_redirect_to_an_excluded_page_of_the_site_means_no_rules(web):
    web.redirect(ROBOTS, "/login")
    fetch([URL], {"policy": UrlPolicy(Urls(exclude=("/login",)))}, proxy=web.proxy)
    assert web.paths() == ["/x"]


@pytest.mark.parametrize("host", ["wiki", "vault.internal", "api.default.svc"])
def test_behind_a_proxy_an_internal_name_needs_the_users_word(web, host):
    web.redirect(ROBOTS, f"http://{host}/robots.txt")
    web.robots(host, NO_X)
    assert fetch([URL], proxy=web.proxy).outcomes == UNAVAILABLE
    assert web.requests(host, robots=True) == []
    assert fetch([URL], proxy=web.proxy, allow_private=(host,)).outcomes == DENIED


def test_another_sites_answer_is_stored_only_if_it_holds_rules(web):
    web.redirect(ROBOTS, "http://b.test/salaries")
    web.page("http://b.test/salaries")
    assert [row.body for row in fetch([URL], proxy=web.proxy).robots] == [b""]
