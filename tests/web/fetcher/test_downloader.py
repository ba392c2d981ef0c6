"""The rules that apply at the time of a fetch, and redirects that lead back to their own page."""

from itertools import count

import pytest

from sparkcrawl.config import Urls
from sparkcrawl.demo.server import Reply
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.fetching import cached_robots, fetch, url_row

URL = "http://a.test/page"
NOINDEX = {"X-Robots-Tag": "noindex"}
NO_TRAINING = {"body": "User-agent: *\nContent-Signal: ai-train=no"}
RESERVING = {"robots_tdmrep": b'[{"location": "/", "tdm-reservation": 1}]'}


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (UrlPolicy(Urls(), deny=["a.test"]), "denied_domain"),
        (UrlPolicy(Urls(), allow=["b.test"]), "unlisted_domain"),
        (UrlPolicy(Urls(), taken_down=["a.test"]), "taken_down"),
        (UrlPolicy(Urls(exclude=("/page",))), "excluded"),
        (UrlPolicy(Urls(include=("/docs",))), "not_included"),
    ],
)
def test_forbidden_url_costs_no_request(web, policy, rule):
    result = fetch([URL], {"policy": policy}, proxy=web.proxy)
    assert (result.outcomes, web.log) == ([("denied", rule)], [])


def test_sitemap_need_not_be_included(web):
    policy = UrlPolicy(Urls(include=("/docs",)))
    fetch([url_row(URL, sitemap=True)], {"policy": policy}, proxy=web.proxy)
    assert web.paths() == ["/page"]


def refetch(web, headers, robots):
    """Fetches an unchanged page twice, under the first and then the second of each pair."""
    stored = {}
    for sent, rules in zip(headers, robots, strict=True):

        def answer(_path, asked, sent=sent):
            status, body = (304, "") if "if-none-match" in asked else (200, "text")
            return Reply(status, {"ETag": '"1"', **sent}, body)

        web.site("a.test", answer)
        web.log.clear()
        result = fetch([cached_robots("a.test", **rules), url_row(URL, **stored)], proxy=web.proxy)
        stored = {"etag": result.fetches[0].etag, "signals": result.fetches[0].signals}
    return result, ["if-none-match" in each.headers for each in web.log]


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, NOINDEX), ({}, {"TDM-Reservation": "1"}), (NOINDEX, {"X-Robots-Tag": "all"})],
)
def test_304_with_a_changed_optout_is_fetched_in_full(web, before, after):
    result, conditional = refetch(web, (before, after), ({}, {}))
    assert (result.outcomes, conditional) == ([("fetched", None)], [True, False])


@pytest.mark.parametrize(
    ("before", "after", "optouts"),
    [
        ({}, NO_TRAINING, ["content-signal: ai-train=no"]),
        ({}, RESERVING, ["tdm-reservation"]),
        (NO_TRAINING, {}, []),
    ],
)
def test_changed_optout_of_the_site_makes_the_request_unconditional(web, before, after, optouts):
    result, conditional = refetch(web, ({}, {}), (before, after))
    assert ([row.robots_optouts for row in result.content], conditional) == ([optouts], [False])


@pytest.mark.parametrize("after", [NOINDEX, {}])
def test_304_that_repeats_or_omits_a_header_changes_nothing(web, after):
    result, conditional = refetch(web, (NOINDEX, after), (NO_TRAINING, NO_TRAINING))
    assert (result.outcomes, conditional) == ([("not_modified", None)], [True])


FETCHED, MOVED = ("fetched", None), ("redir_temp", "http_302")
SESSION = ";jsessionid=" + "5F" * 16


def moved(target, cookie=None, status=302):
    return Reply(status, {"Location": target} | ({"Set-Cookie": cookie} if cookie else {}))


def gate(web, redirect):
    """Serves each page of a.test to those with the cookie, and redirects the others."""
    web.site("a.test", lambda _, sent: "Open" if "ok=1" in sent.get("cookie", "") else redirect)
    web.robots("a.test", "")


@pytest.mark.parametrize("status", [301, 302, 307])
def test_redirect_to_itself_with_a_cookie_yields_the_page_after_the_delay(web, status):
    gate(web, moved("/page", "ok=1", status))
    result = fetch([URL, "http://a.test/next"], proxy=web.proxy, delay=0.05)
    assert result.outcomes == [FETCHED, FETCHED]
    assert web.paths() == ["/page", "/page", "/next"]
    assert min(web.gaps()) >= 0.05


def test_page_at_a_session_url_is_stored_under_its_own(web):
    web.redirect(URL, f"/page{SESSION}", 302)
    web.page(URL + SESSION)
    result = fetch([URL], proxy=web.proxy)
    assert [row.url for row in result.content] == [URL]
    assert "jsessionid" not in repr(result.fetches)


def test_session_url_that_redirects_elsewhere_gives_that_target(web):
    web.redirect(URL, f"/page{SESSION}", 302)
    web.redirect(URL + SESSION, "http://b.test/new", 301)
    (row,) = fetch([URL], proxy=web.proxy).fetches
    assert (row.outcome, row.location) == ("redir_perm", "http://b.test/new")
    assert web.log[-1].host == "a.test"


@pytest.mark.parametrize(
    ("check", "cookie", "columns"),
    [
        ("http://a.test/b?next=%2Fpage", None, {}),
        ("http://a.test/set-cookie", None, {}),
        ("http://a.test/b", "test=1", {}),
        ("http://a.test/b", None, {"redirected": True}),
        ("http://a.test/b", None, {"lineage": {"first_fetch": False}}),
        ("http://login.a.test/b?to=http%3A%2F%2Fa.test%2Fpage", None, {}),
    ],
)
def test_detour_that_sets_a_cookie_yields_the_page(web, check, cookie, columns):
    gate(web, moved(check, cookie))
    web.reply(check, 302, {"Location": URL, "Set-Cookie": "ok=1; Domain=a.test"})
    assert fetch([url_row(URL, **columns)], proxy=web.proxy).outcomes == [FETCHED]
    assert web.urls() == [URL, check, URL]


def test_check_that_ends_at_the_home_page_still_yields_the_page(web):
    gate(web, moved("/cookie-check"))
    web.reply("http://a.test/cookie-check", 302, {"Location": "/", "Set-Cookie": "ok=1"})
    assert fetch([URL], proxy=web.proxy).outcomes == [FETCHED]


@pytest.mark.parametrize("host", ["a.test", "login.a.test"])
def test_detour_obeys_robots_txt(web, host):
    gate(web, moved(f"http://{host}/cookie-check"))
    web.robots(host, "User-agent: *\nDisallow: /cookie")
    assert fetch([URL], proxy=web.proxy).outcomes == [MOVED]
    assert web.paths() == ["/page"]


def test_detour_never_leaves_the_site(web):
    gate(web, moved("http://b.test/cookie-check", "test=1"))
    assert fetch([URL], proxy=web.proxy).outcomes == [MOVED]
    assert web.requests("b.test", robots=True) == []


def test_login_form_is_tried_once_for_all_the_pages_that_lead_to_it(web):
    web.site("a.test", lambda path, _: "Log in" if "login" in path else moved(f"/login?to={path}"))
    web.robots("a.test", "")
    result = fetch([f"http://a.test/{n}" for n in range(3)], proxy=web.proxy)
    assert (result.outcomes, result.content) == ([MOVED] * 3, [])
    assert web.paths() == ["/0", "/login?to=/0", "/1", "/2"]


@pytest.mark.parametrize(("cookie", "requests"), [("", 1), ("same=1", 2), ("new={}", 7)])
def test_loop_ends(web, cookie, requests):
    numbers = count()
    gate(web, None)
    web.site("a.test", lambda *_: moved("/page", cookie.format(next(numbers))))
    assert fetch([URL], proxy=web.proxy).outcomes == [MOVED]
    assert len(web.paths()) == requests


def test_long_crawl_delay_is_not_broken_for_a_cookie(web):
    gate(web, moved("/page", "ok=1"))
    web.robots("a.test", "User-agent: *\nCrawl-delay: 600")
    assert fetch([url_row(URL, crawl_delay=600)], proxy=web.proxy).outcomes == [MOVED]
    assert web.paths() == ["/page"]


def test_throttled_detour_defers_the_page(web):
    gate(web, moved("/cookie-check"))
    web.reply("http://a.test/cookie-check", 429, {"Retry-After": "99"})
    assert fetch([URL], proxy=web.proxy).outcomes == [("deferred", "blocked")]
