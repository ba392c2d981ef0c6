import pytest

from sparkcrawl.config import Scope
from sparkcrawl.stages.links import by_target, find_inlinks, with_admission
from sparkcrawl.stages.scope import Roots
from sparkcrawl.store import schema
from tests.support.crawls import START, day
from tests.support.frames import frame, place

SEED_HOSTS = [{"host": "www.a.test", "domain": "a.test", "in_scope": True}]


def page(url, *targets, kind=None, **lineage):
    links = [place(target) | {"target": target, "kind": kind} for target in targets]
    usual = {"score": 1.0, "depth": 0, "first_fetch": True}
    return place(url) | {"outlinks": links, "lineage": usual | lineage}


def redirect(url, target, **lineage):
    to = {f"location_{name}": value for name, value in place(target).items()}
    return place(url) | to | {"location": target, "lineage": {"score": 0.5, "depth": 0} | lineage}


def admitted(session, pages=(), redirects=(), hosts=SEED_HOSTS, starts=None, **settings):
    scope, fetches = Scope(**settings), frame(session, schema.FETCHES, redirects)
    robots = frame(session, schema.ROBOTS, [])
    pointed = find_inlinks(frame(session, schema.PAGES, pages), fetches, robots, scope)
    targets = by_target(pointed, scope, 1)
    hostdb = frame(session, schema.HOSTDB, hosts)
    starts = starts and frame(session, schema.CRAWLDB, starts).select("host", "url", "seed_target")
    roots = Roots(scope, hostdb.where("in_scope").select("host", "domain"), starts)
    rows = with_admission(targets, roots, fetches, hostdb.where("removed"))
    return {row.url: row for row in rows.where("admitted").collect()}


@pytest.mark.parametrize(
    ("mode", "hosts"),
    [
        ("seed-hosts", {"a.test", "www.a.test"}),
        ("seed-domains", {"a.test", "www.a.test", "shop.a.test"}),
        ("web", {"a.test", "www.a.test", "shop.a.test", "b.test"}),
    ],
)
def test_scope(session, mode, hosts):
    names = "a.test", "www.a.test", "shop.a.test", "b.test", "down.a.test"
    pages = [page("http://www.a.test/", *(f"http://{name}/x" for name in names))]
    known = [*SEED_HOSTS, {"host": "down.a.test", "removed": True}]
    assert {row.host for row in admitted(session, pages, hosts=known, mode=mode).values()} == hosts


def test_a_redirect_keeps_depth_and_score_and_at_depth_0_widens_the_scope(session):
    redirects = [
        redirect("http://a.test/", "http://new.test/"),
        redirect("http://a.test/inner", "http://a.test/moved", depth=2),
        redirect("http://a.test/out", "http://other.test/", depth=1),
        redirect("http://a.test/chain", "http://a.test/too-far", depth=1, hops=10),
    ]
    found = admitted(session, [page("http://a.test/p", "http://new.test/linked")], redirects)
    assert {url: (row.link_depth, row.link_carried) for url, row in found.items()} == {
        "http://new.test/": (0, 0.5),
        "http://a.test/moved": (2, 0.5),
        "http://new.test/linked": (1, None),
    }


def test_a_seeds_redirect_brings_in_a_site_that_moved_but_only_its_part_of_a_shared_one(session):
    moves = {
        "/": "http://root.test/",
        "/a": "http://home.test/index.html?lang=en",
        "/docs/": "http://same.test/docs/",
        "/b": "http://shared.test/pages/b",
        "/c": "http://shared.test/?user=c",
    }
    inside = [
        *(f"http://{name}.test/x" for name in ("root", "home", "same")),
        *(f"http://www.shared.test/{path}" for path in ("pages/b/1", "pages/b?p=2", "?user=c&p=2")),
        "http://shared.test/earlier/1",
    ]
    outside = [f"http://shared.test/{path}" for path in ("", "pages/", "pages/b2", "?user=cd")]
    found = admitted(
        session,
        [page("http://a.test/p", *inside, *outside)],
        [redirect(f"http://a.test{path}", to) for path, to in moves.items()],
        starts=[place("http://shared.test/earlier/index.html") | {"seed_target": True}],
    )
    assert set(found) == {*moves.values(), *inside}


def test_seed_paths_keeps_links_under_each_seeds_folder(session):
    starts = [
        *map(place, ("http://a.test/docs/intro.html?to=/x/", "http://a.test/blog/")),
        place("http://a.test/login") | {"seed_target": True},
    ]
    inside = ["http://a.test/docs/a/b", "http://www.a.test/blog/1", "http://imported.test/any"]
    pages = [page("http://a.test/blog/", *inside, "http://a.test/", "http://a.test/docs2/")]
    hosts = [*SEED_HOSTS, {"host": "imported.test", "domain": "imported.test", "in_scope": True}]
    assert set(admitted(session, pages, (), hosts, starts, mode="seed-paths")) == set(inside)


def test_a_seeds_depth_limit_and_chosen_metadata_pass_down_its_links(session):
    pages = [
        page("http://a.test/1", "http://a.test/no", depth=1),
        page("http://a.test/2", "http://a.test/yes", depth=1, max_depth=2, metadata={"k": "v"}),
        page("http://a.test/3", "http://a.test/3", "http://a.test/x", "http://a.test/y"),
    ]
    found = admitted(session, pages, max_depth=1, inherit=("k",))
    assert {
        url[14:]: (r.link_share, r.link_max_depth, r.link_metadata) for url, r in found.items()
    } == {
        "yes": (1, 2, {"k": "v"}),
        "x": (0.5, None, None),
        "y": (0.5, None, None),
    }


def test_a_lastmod_is_never_later_than_its_sitemaps_fetch(session):
    given = {
        "past": day(-3, hours=1),
        "date": day(-3),
        "ahead": day(hours=5),
        "future": day(400),
        "undated": None,
    }
    listing = page("http://a.test/map", *(f"http://a.test/{name}" for name in given), kind="listed")
    pages = [
        listing | {"fetched_at": START, "lastmods": list(given.values())},
        page("http://a.test/", "http://a.test/linked"),
    ]
    empty = frame(session, schema.FETCHES, []), frame(session, schema.ROBOTS, [])
    found = find_inlinks(frame(session, schema.PAGES, pages), *empty, Scope(), dated=True)
    assert dict(found.selectExpr("substr(url, 15)", "unix_seconds(lastmod)").collect()) == {
        "past": day(-3, hours=1).timestamp(),
        "date": day(-2).timestamp() - 1,
        "ahead": START.timestamp(),
        **dict.fromkeys(("future", "undated", "linked")),
    }
