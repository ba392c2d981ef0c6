"""What the operator and the site say now counts now."""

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
