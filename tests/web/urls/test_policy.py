import pickle

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.config import Urls
from sparkcrawl.errors import InputError
from sparkcrawl.web.urls.batch import check_batch
from sparkcrawl.web.urls.policy import MAX_ENTRIES, MAX_HREF_LENGTH, LinkCache, Target, UrlPolicy

DEFAULT = UrlPolicy(Urls())


def verdict(url, **settings):
    target = UrlPolicy(Urls(**settings)).check(url)
    return target.rejected or target.url


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("http://a.test?x=1", "http://a.test/?x=1"),
        ("http://a.test/100%", "http://a.test/100%25"),
        ("http://a.test/?newsId=1", "http://a.test/?newsId=1"),
        ("http://a.test/?news-sid=77&sid=5", "http://a.test/?news-sid=77&sid=5"),
        ("http://a.test/é/%c3%a9/%7Ex", "http://a.test/%C3%A9/%C3%A9/~x"),
        ("http://a.test/?b=2&utm_source=x&&a=1&FBCLID=y", "http://a.test/?b=2&a=1"),
        ("http://a.test/?sid=" + "0f" * 16, "http://a.test/"),
        ("http://a.test/x/..;jsessionid=1?PHPSESSID=2", "http://a.test/"),
        ("http://BÜCHER.example./", "http://xn--bcher-kva.example/"),
    ],
)
def test_a_url_has_one_spelling(written, normal):
    assert DEFAULT.check(written).url == normal


@pytest.mark.parametrize(
    ("spellings", "host"),
    [
        (["user:secret@a.test", "a.test:8080", "A.TEST", "a.test."], "a.test"),
        (["[2001:DB8:0::1]", "u@[2001:db8::1]:8080"], "[2001:db8::1]"),
        (["0xC0.0.2.1", "3221225985"], "192.0.2.1"),
    ],
)
def test_a_host_has_one_spelling(spellings, host):
    assert {DEFAULT.check(f"http://{spelling}/").host for spelling in spellings} == {host}


@pytest.mark.parametrize("href", ["mailto:a@a.test", "ftp://a.test/", "/x", "http://", "\ud800"])
def test_only_web_urls_have_a_target(href):
    assert DEFAULT.check(href) is None


@pytest.mark.parametrize(
    ("path", "settings", "reason"),
    [
        ("/a.ZIP?x=1", {}, "suffix"),
        ("/a.zip/list", {}, None),
        ("/a.zip", {"skip_suffixes": ()}, None),
        ("/a/b/a/b/a/b/c", {}, None),
        ("/a/b/a/b/a/b/a", {}, "repeating_path"),
        ("/a/a/a/a", {"max_repeats": 0}, None),
        ("/" + "x" * 8178, {}, None),
        ("/" + "x" * 8179, {}, "too_long"),
        ("/docs/old", {"include": ("/docs/",), "exclude": ("old$",)}, "excluded"),
        ("/docs/new", {"include": ("/docs/",), "exclude": ("old$",)}, None),
        ("/blog", {"include": ("/docs/",)}, "not_included"),
        ("/a/b", {"patterns": ("+/b", "-/a", "+.")}, None),
        ("/a/c", {"patterns": ("+/b", "-/a", "+.")}, "pattern"),
        ("/c", {"patterns": ("+/b",)}, "pattern"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_rule_gives_its_reason_for_new_and_stored_urls(path, settings, reason):
    policy, url = UrlPolicy(Urls(**settings)), "http://a.test" + path
    assert policy.check(url).rejected == policy.rejection(url, "a.test") == reason


def test_a_rewrite_may_take_the_host_from_the_path():
    policy = UrlPolicy(Urls(rewrite=((r"^http://cache\.test/([^/]+)", r"https://\1"),)))
    target = policy.check("http://cache.test/WWW.B.test/x")
    assert target == Target("https://www.b.test/x", "www.b.test", "b.test", None)


def test_a_rewrite_that_breaks_a_url_rejects_it():
    assert verdict("http://a.test/", rewrite=(("^http", "ftp"),)) == "bad_rewrite"


def test_rewrites_that_feed_each_other_stop_at_the_length_limit():
    assert verdict("http://a.test/x", rewrite=(("x", "xxxx"),) * 40) == "too_long"


@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)*c", "(.*a){20}c"])
def test_a_hostile_url_cannot_hang_a_pattern(pattern):
    """A backtracking engine would never finish these."""
    url = "http://b.test/" + "a" * 8000 + "!"
    assert verdict(url, exclude=(pattern,), rewrite=((pattern, ""),)) == url


def test_an_enormous_link_is_not_parsed():
    assert DEFAULT.check("http://a.test/" + "é" * MAX_HREF_LENGTH) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exclude": ("(?!a)",)}, "urls.exclude: .* not an RE2 pattern"),
        ({"patterns": ("a",)}, "must start with"),
        ({"rewrite": (("(a)", r"\2"),)}, "may hold only"),
        ({"skip_suffixes": ("zip,rar",)}, "not one suffix"),
    ],
)
def test_a_bad_rule_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Urls(**settings)


def test_domain_lists_cover_subdomains_and_deny_wins_also_on_an_executor():
    policy = UrlPolicy(Urls(exclude=("x",)), allow=["a.test", "2.1"], deny=["bad.a.test"])
    policy = pickle.loads(pickle.dumps(policy))
    expected = {
        "www.a.test": None,
        "x.a.test": "excluded",
        "www.bad.a.test": "denied_domain",
        "nota.test": "unlisted_domain",
        "192.0.2.1": "unlisted_domain",
        "a..test": "bad_host",
    }
    assert {host: policy.check(f"http://{host}/").rejected for host in expected} == expected


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=6).map("".join)


ORIGINS = [
    *(
        "http://a.test",
        "https://www.b.co.uk",
        "http://x.y.ck",
        "http://www.ck",
        "http://x.github.io",
    ),
    *("http://a.b.c.kobe.jp", "http://a.test:80", "http://a.test:81", "http://a.test.", "http://a"),
    *("http://1.2.3", "http://a.0x1", "http://xn--a.test", "http://a..test", "http://-.bad.test"),
    f"http://{'a' * 64}.test",
]
RESTS = joined(
    *"//////aab..??&&=;#%:@'~ \n\\é",
    *("..", "%2e", "%41", ".zip", ".ZIP", "utm_x", "gclid", "sid=" + "a" * 26, ";jsessionid=1"),
    *("../", "../", "http:", f"(S({'a' * 24}))", ";sid=" + "a" * 26),
)
URLS = st.builds("{}/{}".format, st.sampled_from(ORIGINS), RESTS)
POLICIES = st.sampled_from(
    [
        DEFAULT,
        UrlPolicy(Urls(max_repeats=1, max_length=20), deny=["bad.test"]),
        UrlPolicy(Urls(max_repeats=0, skip_suffixes=(), drop_parameters=("a", "b*")), ["test"]),
        UrlPolicy(Urls(drop_parameters=(), drop_session_ids=False)),
        UrlPolicy(Urls(exclude=("b$",), rewrite=(("/a", "/b"),))),
    ]
)


@given(POLICIES, st.lists(URLS, min_size=20, max_size=40))
def test_a_batch_is_judged_as_its_urls_are_one_by_one(policy, urls):
    columns = check_batch(pa.array(urls), policy, lambda url: policy.check(url) or "none")
    rows = zip(*(columns[name].to_pylist() for name in Target._fields), strict=True)
    assert list(rows) == [policy.check(url) or (url, None, None, "none") for url in urls]


def test_plain_urls_of_a_batch_never_reach_python():
    urls = pa.array(["http://a.test/", "https://www.b.co.uk/x/y.html?page=2"])
    assert check_batch(urls, DEFAULT, pytest.fail)["domain"].to_pylist() == ["a.test", "b.co.uk"]


@given(POLICIES, URLS, st.lists(URLS | RESTS, min_size=10, max_size=20))
def test_the_shortcuts_for_plain_links_agree_with_the_url_parser(policy, base, hrefs):
    resolve = policy.resolver(base)
    for href in hrefs:
        if policy.check(base) or href.startswith("http"):
            known_base = base if policy.check(base) else None
            parsed = policy.check("\t" + href, known_base)  # only the parser takes a tab
            assert resolve(href) == policy.check(href, known_base) == parsed


@given(st.lists(URLS, min_size=10, max_size=20))
def test_normalising_twice_changes_nothing(urls):
    for target in filter(None, map(DEFAULT.check, urls)):
        assert DEFAULT.check(target.url) == target


def test_a_cached_link_is_not_confused_with_another_pages():
    hrefs = ["x", "../x", "/x", "?x", "", "#", "http:?x", "//b.test/x", "../../..//x"]
    for base in (
        "http://a.test/1/a?q",
        "http://a.test/1/b",
        "http://a.test/1/2/",
        "https://c.test/",
        f"https://c.test/{'long' * 200}/",
    ):
        resolve = DEFAULT.resolver(base)
        assert list(map(resolve, hrefs)) == [DEFAULT.check(f"\t{href}", base) for href in hrefs]


HEX = "9f86d081884c7d659a2feaa0c55ad015"
ASP = "lit3py55t21z5v55vlm25s55"
POLICY = UrlPolicy(Urls())


def spellings(path, policy=POLICY):
    """The path as a seed, a link and a row of a batch: each takes its own shortcut."""
    url = f"http://a.test{path}"
    found = {policy.check(url).url, policy.resolver("http://a.test/x/y")(path).url}
    found.update(check_batch(pa.array([url]), policy, policy.check)["url"].to_pylist())
    return {url.removeprefix("http://a.test") for url in found}


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        (f"/?a=1&session_id={HEX}&b=2", "/?a=1&b=2"),
        ("/?Session-Id=123-4567890-1234567", "/"),
        (f"/?shop_sessid={HEX}", "/"),
        (f"/?SessionID={HEX}", "/"),
        ("/?sessionid=k3j9x0q2m7ab", "/"),
        ("/?sessionid=3f2504e0-4f89-11d3-9a0c-030582330100", "/"),
        (f"/cart/sessionid/{HEX}", "/cart"),
        ("/?osCsid=ab12&zenid=cd34", "/"),
        (f"/thread?s={HEX}&t=7", "/thread?t=7"),
        (f"/?ci_session={HEX}", "/"),
        (f"/?PHPSESSID={HEX};topic=7", "/?topic=7"),
        (f"/?topic=7;jsessionid={HEX}", "/?topic=7"),
        (f"/(S({ASP}))/rooms.aspx", "/rooms.aspx"),
        (f"/app/(X(1)A(a-b_c)S({ASP}))/rooms.aspx?n=1", "/app/rooms.aspx?n=1"),
        (f"/({ASP})/(S({ASP}))", "/"),
        (f"/cart;sid={HEX};step=2", "/cart;step=2"),
        (f"/product/7/osCsid/{HEX}", "/product/7"),
    ],
)
def test_session_ids_go(written, normal):
    assert spellings(written) == {normal}
    assert spellings(written, UrlPolicy(Urls(drop_session_ids=False))) == {written}


@pytest.mark.parametrize(
    "path",
    [
        *("/?s=boats", f"/?s={HEX}0", f"/?hash={HEX}", f"/?news={HEX}", f"/commit/{HEX}"),
        *("/talk?session_id=42", "/talk?session=keynote", "/?a=1;b=2", "/list;page=2"),
        *(
            "/talk.asp?SessionID=101",
            "/talk;sessionid=102",
            "/?sessionId=BRK2301",
            "/?sessionid=A1",
        ),
        *("/?session_id=registration", "/?sessionid=202401150930", "/?sessid=openingkeynote2024"),
        *("/wiki/Mercury_(planet)", "/wiki/(F(x))/graph", "/app/(aside:chat)"),
    ],
)
def test_what_only_resembles_a_session_id_stays(path):
    assert spellings(path) == {path}


PAGE = "http://a.test/app#/start"
ROUTING = pickle.loads(pickle.dumps(UrlPolicy(Urls(exclude=("#/admin",)), hash_routes=True)))


@pytest.mark.parametrize(
    ("fragment", "route"),
    [
        ("#/guide", "#/guide"),
        ("#!/%7eé x", "#!/~%C3%A9%20x"),
        ("#/guide#setup", "#/guide"),
        ("#/guide?id=setup", "#/guide"),
        ("#/item?id=7", "#/item?id=7"),
        ("#/item?id=a&tab=2", "#/item?id=a&tab=2"),
        *((fragment, "") for fragment in ("#/", "#!", "#!/", "#/?id=intro", "#top", "#a#/b")),
    ],
)
def test_a_route_is_part_of_the_url_only_when_asked(fragment, route):
    for address in ("", "app", "/app", "http://a.test/app"):
        assert ROUTING.resolver(PAGE)(address + fragment).url == f"http://a.test/app{route}"
        assert UrlPolicy(Urls()).resolver(PAGE)(address + fragment).url == "http://a.test/app"


def test_patterns_see_the_route():
    assert ROUTING.check("#/admin", PAGE).rejected == "excluded"


def test_links_and_places_are_kept_until_the_cache_is_full():
    cache = LinkCache()
    cache.add(cache.of("first"), "href", "target")
    for number in range(MAX_ENTRIES - 2):
        cache.of(str(number))
    assert cache.of("first") == {"href": "target"}
    cache.add(cache.of("first"), "another", "target")
    assert cache.of("first") == {}
