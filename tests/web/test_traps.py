"""A task that follows links leaves a trap by itself, and takes a real site whole."""

import pytest

from sparkcrawl.config import Parse, Scope
from sparkcrawl.web.fetcher.job import FollowRules
from tests.support import traps
from tests.support.fetching import fetch, host_row, url_row
from tests.support.web import Web

SEED = {"score": 1.0, "depth": 0, "hops": 0, "first_fetch": True}


def requests_to(site, room=1500, **scope):
    with Web() as web:
        web.site("a.test", site)
        rows = [
            host_row("a.test", ["http://a.test/"], room=room),
            url_row("http://a.test/", lineage=SEED),
        ]
        job = {"parse": Parse(main_text="off"), "follow": FollowRules(Scope(**scope))}
        fetch(rows, job, proxy=web.proxy)
        return len(web.requests())


@pytest.mark.parametrize(
    ("site", "most"),
    [
        (traps.months(lambda year, month: f"/events/{year}/{month:02}/"), 200),
        (traps.months(lambda year, month: f"/?year={year}&month={month}"), 200),
        (traps.months(lambda year, month: f"/view?a={year}&b={month}"), 800),
        (traps.months(lambda year, month: f"/events/{year}/{month:02}/", token=True), 200),
        (traps.days(), 250),
        (traps.shop(others=["/hats", "/caps", "/coats"]), 1000),
        (traps.empty_results(), 750),
        (traps.shop(), 700),
        (traps.shop(in_path=True), 1000),
        (traps.one_page, 40),
    ],
    ids=[
        "calendar",
        "query",
        "unnamed",
        "token",
        "days",
        "shops",
        "results",
        "facets",
        "facet-paths",
        "one-page",
    ],
)
def test_a_trap_ends(site, most):
    assert 10 < requests_to(site) <= most


@pytest.mark.parametrize(
    ("site", "pages"),
    [
        (traps.archive(900), 900),
        (traps.archive(600, lambda n: f"/{1970 + n // 12}/{n % 12 + 1:02}/"), 600),
        (traps.bare_index(300), 600),
        (traps.tree_of_dates(1), 2 + 12 + 2 * 120),
    ],
    ids=["numbered", "dated", "bare-index", "tree"],
)
def test_a_deep_archive_is_taken_whole(site, pages):
    assert requests_to(site) == 1 + pages


def test_an_allowed_host_has_no_traps():
    assert requests_to(traps.one_page, room=100, allow_traps=("a.test",)) == 101
