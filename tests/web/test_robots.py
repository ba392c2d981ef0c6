import json
import re
from base64 import b64decode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.web import robots as matching
from sparkcrawl.web.robots import PathMatcher, PathRule, RobotsRules, _Pattern


def robots(text, agent="sparkcrawl"):
    return RobotsRules(text if isinstance(text, bytes) else text.encode(), agent)


def allowed(rules, *paths):
    return [path for path in paths if rules.allows(f"http://a.test{path}")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rules_after_a_byte_order_mark_apply(encoding):
    assert allowed(robots("User-agent: *\nDisallow: /x".encode(encoding)), "/x", "/y") == ["/y"]


@pytest.mark.parametrize("other", ["crawl", "spark", "sparkcrawler", "sparkcrawl-news"])
def test_group_of_a_similar_name_is_not_ours(other):
    assert not allowed(robots(f"User-agent: {other}\nAllow: /\n\nUser-agent: *\nDisallow: /"), "/")


@pytest.mark.parametrize("name", ["SparkCrawl", "sparkcrawl/1.0", "sparkcrawl*"])
def test_our_group_replaces_the_general_one(name):
    rules = robots(f"User-agent: *\nDisallow: /\nUser-agent: {name}\nDisallow: /x")
    assert allowed(rules, "/x", "/y") == ["/y"]


def test_other_lines_do_not_end_a_list_of_agents():
    text = "User-agent: a\nCrawl-delay: 5\nHost: x\nUser-agent: b\nCrawl-delay: 9\nDisallow: /"
    assert not allowed(robots(text, "a"), "/")
    assert [robots(text, agent).crawl_delay for agent in "abc"] == [5, 9, None]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("2.5", 2.5), ("0,5", 0.5), ("1e99", 86_400), ("0", None), ("-1", None), ("nan", None)],
)
def test_crawl_delay_is_a_sane_number(written, seconds):
    assert robots(f"User-agent: *\nCrawl-delay: {written}").crawl_delay == seconds


@pytest.mark.parametrize(("encoding", "path"), [("utf-8", "/caf%C3%A9"), ("latin-1", "/caf%E9")])
def test_raw_bytes_in_a_rule_match_their_escapes(encoding, path):
    rules = robots("User-agent: *\nDisallow: /café".encode(encoding))
    assert allowed(rules, path, "/cafe") == ["/cafe"]


@pytest.mark.parametrize("space", "\xa0\u2003\u2009\u200b\u202f\u3000")
@pytest.mark.parametrize(
    "text",
    [
        "User-agent: *_\nDisallow: /x_\nCrawl-delay: 2_\nSitemap: /map.xml_",
        "User-agent:_*\nDisallow:_/x\nCrawl-delay:_2\nSitemap:_/map.xml",
        "_User_agent_:_sparkcrawl_#_us\n__Disallow_: /x_# why\nCrawl_delay_2\nSitemap_: /map.xml",
    ],
)
def test_unicode_space_is_a_space(text, space):
    rules = robots(text.replace("_", space))
    assert allowed(rules, "/x", "/y") == ["/y"]
    assert (rules.crawl_delay, rules.sitemaps) == (2, ["/map.xml"])


def test_no_break_space_of_latin_1_is_a_space():
    assert allowed(robots(b"User-agent:\xa0*\xa0\nDisallow:\xa0/x\xa0"), "/x", "/y") == ["/y"]


@pytest.mark.parametrize(
    ("rules", "closed", "free"),
    [
        ("Allow: /*?p=|Disallow: /search", "/search?p=2", "/other?p=2"),
        ("Disallow: /*?p=|Allow: /search", "/other?p=2", "/search?p=2"),
        ("Disallow: /a|Allow: /a", "", "/a"),
        ("Disallow: /|Allow: /index.html", "/", "/index.html"),
        ("Disallow: /go?u=https%3A%2F%2Fb", "/go?u=https://b /go?u=https%3a%2f%2fb", "/go?u=b"),
        ("Disallow: /go?u=https://b", "/go?u=https://b /go?u=https%3A%2F%2Fb", "/go?u=b"),
        ("Disallow: /*https%3A%2F%2F", "/go?u=https://b /go/https%3A%2F%2Fb", "/go/https://b"),
        ("Disallow: /a%2Fb", "/a%2fb", "/a/b"),
        ("Disallow: /*?", "/a? /a?b", "/a%3Fb"),
        ("Disallow: /caf%e9", "/caf%E9", "/caf%E8 /caf%C3%A9"),
        ("Disallow: /%62%61%7A", "/baz /b%61z", "/bar"),
        ("Disallow: /a-%2A.html", "/a-*.html /a-%2A.html", "/a-b.html"),
        ("Disallow: /a-%24", "/a-$ /a-$b", "/a-"),
        ("Disallow: /a$b", "/a$b", "/a /ab"),
        ("Disallow: /a\u3000b", "/a%E3%80%80b", "/a /a%20b"),
    ],
)
def test_patterns_match_as_the_rfc_says(rules, closed, free):
    parsed = robots("User-agent: *\n" + rules.replace("|", "\n"))
    assert allowed(parsed, *closed.split(), *free.split()) == free.split()


RULES = st.builds(PathRule, st.from_regex(r"[/*][ab/*]{0,7}\$?", fullmatch=True), st.booleans())


@given(st.lists(RULES, max_size=8), st.text("ab/", max_size=9), st.sampled_from([0, 64]))
def test_matcher_agrees_with_regular_expressions_indexed_or_not(rules, path, unindexed):
    matches = [rule for rule in rules if re.match(rule.pattern.replace("*", ".*"), f"/{path}")]
    best = max(matches, key=lambda rule: (len(rule.pattern), rule.allows), default=None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_UNINDEXED_RULES", unindexed)
        forbidden = PathMatcher(rules).forbids(f"http://a.test/{path}")
    assert forbidden == (best is not None and not best.allows)


def test_url_is_tried_against_few_of_many_wildcard_rules(monkeypatch):
    rules = robots("User-agent: *\n" + "".join(f"Disallow: /*/p{n}/*.php\n" for n in range(17_000)))
    tried, matches = [], _Pattern.matches_rest
    monkeypatch.setattr(_Pattern, "matches_rest", lambda *given: tried.append(1) or matches(*given))
    assert allowed(rules, "/a/p16999/b.php", "/a/p17000/b.php") == ["/a/p17000/b.php"]
    assert len(tried) < 200


def test_ai_agents_turned_away_by_name_are_optouts_of_those_urls():
    rules = robots(
        "User-agent: GPTBot\nUser-agent: Google-Extended\nDisallow: /\n"
        "User-agent: CCBot\nDisallow: /news/\nUser-agent: *\nDisallow: /admin"
    )
    everywhere = ["robots.txt: Google-Extended", "robots.txt: GPTBot"]
    assert rules.optouts("http://a.test/admin") == everywhere
    assert rules.optouts("http://a.test/news/1") == ["robots.txt: CCBot", *everywhere]


def test_usage_line_with_the_longest_path_decides():
    rules = robots(
        "Content-Signal: search=yes, ai-train=no\nUser-agent: *\nAllow: /\n"
        "Content-Usage: train-ai=n\nContent-Usage: /free/ train-ai=y\n"
        "User-agent: other\nContent-Usage: search=n"
    )
    signal = "content-signal: ai-train=no"
    assert rules.optouts("http://a.test/") == [signal, "content-usage: train-ai=n"]
    assert rules.optouts("http://a.test/free/1") == [signal]


PIECES = b"User-agent:|*|Disallow:|Allow:|Content-Usage:|Crawl-delay:|/|$|%|\n| |x=n|9".split(b"|")


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=40))
def test_any_bytes_are_read_and_never_forbid_the_file_itself(pieces):
    rules = robots(b"".join(pieces))
    assert rules.allows("http://a.test/robots.txt")
    assert all(signal.isascii() for signal in rules.optouts("http://a.test/"))


def test_standard_cases_of_google(corpus):
    lines = (corpus / "robots/google-cases.jsonl").read_text().splitlines()
    differing = [
        case["url"]
        for case in map(json.loads, lines)
        if robots(b64decode(case["robots_base64"]), case["agent"]).allows(case["url"])
        != case["allowed"]
    ]
    assert len(lines) == 74
    # Google compares these two undecoded. RFC 9309, section 2.2.2, has their escapes match.
    assert differing == ["http://foo.bar/foo/bar/ツ", "http://foo.bar/foo/bar/baz"]


# file, agent, forbidden paths, allowed paths
SAMPLES = [
    ("crawl-delay-group-merging", "mybot", "/private/", "/"),
    ("crawl-delay-group-merging", "yourbot", "/private/ /login/", "/"),
    ("directive-typos-robots", "bot1", "/desallow/ /dissalow/", "/useragent/"),
    ("directive-typos-robots", "bot2", "/useragent/", "/useg-agent/"),
    ("directive-typos-robots", "bot4", "/useragent-no-colon/", "/"),
    ("extended-standard-robots", "bot3", "", "/"),
    ("extension-robots", "mybot", "/private/", "/secret/ /admin/"),
    ("extensions-group-merging", "mybot", "/private/ /login/", "/"),
    ("extensions-group-merging", "sparkcrawl", "/", "/llms.txt"),
    ("format-errors-robots", "bot1", "/whitespace-before-colon/ /no-colon/", "/"),
    ("format-errors-robots", "bot2", "/no-colon-useragent/", "/"),
    ("format-errors-robots", "bot3", "/", "/whitespace-before-colon"),
    ("malformed-path", "a", "/wiki/Wikipedia_talk:Mediation_Committee/", "/wiki/"),
    ("many-user-agents", "OutfoxBot", "/", ""),
    ("many-user-agents", "sparkcrawl", "/bot-trap/", "/"),
    ("merge-rules", "wget", "/tmp/bar", "/foo/bar /ckh/bar"),
    ("precedence-of-rules", "testy", "/foo /foo/baz", "/foo/bar"),
    ("precedence-of-rules", "wget", "/bar", "/foo /index.html"),
    (
        "rfc9309-example-longest-match-robots",
        "foobot",
        "/example/page/disallowed.gif",
        "/example/page/",
    ),
    ("rfc9309-example-rule-group-merging", "examplebot", "/foo /bar /baz", "/"),
    ("rfc9309-example-simple-robots", "other", "/a.gif /example/", "/publications/a.gif /a.gifs"),
    ("rfc9309-example-simple-robots", "foobot", "/", "/example/page.html"),
    ("rfc9309-example-simple-robots", "bazbot", "/example/page.html", "/example/"),
    ("rfc9309-example-simple-robots", "quxbot", "", "/example/"),
    ("robots-with-utf8-bom", "a", "/profile /a/output/print", "/"),
    ("robots-with-utf16le-bom", "a", "/profile /a/output/print", "/"),
    ("robots-with-utf16be-bom", "a", "/profile /a/output/print", "/"),
    ("twitter.com-robots", "a", "/a?b /a/with_friends", "/a"),
    ("wildcards", "a", "/gp/cart", "/"),
    ("www.flot.com-robots", "a", "/admin/", "/"),
]


def sample(corpus, name, agent="sparkcrawl"):
    return robots((corpus / f"robots/samples/{name}.txt").read_bytes(), agent)


@pytest.mark.parametrize(("name", "agent", "closed", "free"), SAMPLES)
def test_rules_as_sites_write_them(corpus, name, agent, closed, free):
    assert allowed(sample(corpus, name, agent), *closed.split(), *free.split()) == free.split()


def test_delays_as_sites_write_them(corpus):
    merged = [
        sample(corpus, "crawl-delay-group-merging", each) for each in ("mybot", "yourbot", "x")
    ]
    assert [rules.crawl_delay for rules in merged] == [10, None, 30]
    assert sample(corpus, "astore.amazon.com-robots").crawl_delay == 5
    assert sample(corpus, "dos-line-endings").crawl_delay == 1
    assert sample(corpus, "twitter.com-robots", "googlebot").crawl_delay is None


def test_sitemaps_as_sites_write_them(corpus):
    assert sample(corpus, "relative-sitemap-robots").sitemaps == ["/sitemap.xml"]
    assert sample(corpus, "sitemap-robots-dedup").sitemaps == ["http://example.org/sitemap.xml"]
    assert sample(corpus, "sitemap-robots").sitemaps == [
        "http://domain.com/sitemap.xml",
        "http://domain.com/dir/MixedCased-sitemap.xml",
    ]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        *(("10s", 10), ("10 Seconds", 10), ("10 sec.", 10), ("10;", 10), ('"10"', 10)),
        *(("10 Sekunden", 10), ("10 // be gentle", 10), ("5 10", 5), ("1,5s", 1.5)),
        *(("500ms", 0.5), ("2 min", 120), ("1m30s", 90), ("1h", 3600), ("3 mississippi", 3)),
    ],
)
def test_crawl_delay_may_have_a_unit(written, seconds):
    body = f"User-agent: *\nCrawl-delay: {written}".encode()
    assert RobotsRules(body, "bot").crawl_delay == seconds


RESERVED = ["tdm-reservation"]


def optouts(rules, path):
    body = rules if isinstance(rules, bytes) else json.dumps(rules).encode()
    return RobotsRules(b"", "bot", body).optouts(f"http://a.test{path}")


def test_first_matching_rule_decides():
    rules = [
        {"location": "/free/", "tdm-reservation": 0},
        {"location": "/*.pdf$", "tdm-reservation": 1, "tdm-policy": "http://a.test/terms"},
        {"location": "/", "tdm-reservation": 1},
        {"location": "/listed/too/late", "tdm-reservation": 0},
    ]
    assert optouts(rules, "/free/a.pdf") == []
    assert optouts(rules, "/a.pdf") == [*RESERVED, "tdm-policy: http://a.test/terms"]
    assert optouts(rules, "/listed/too/late") == RESERVED


@pytest.mark.parametrize(
    "rules",
    [
        [{"location": "/café", "tdm-reservation": "1"}],
        [7, {"location": None}, {"location": "http://a.test/caf", "tdm-reservation": True}],
        {"location": "café/*", "tdm-reservation": 1, "tdm-policy": 3},
        b'\xef\xbb\xbf[{"location": "*", "tdm-reservation": 1}]',
    ],
)
def test_loosely_written_reservation_counts(rules):
    assert optouts(rules, "/caf%C3%A9/menu") == RESERVED


@pytest.mark.parametrize("body", [b"", b"<html>", b"null", b"\xff", b"[" * 5000, b'[{"a": 1}]'])
def test_other_body_reserves_nothing(body):
    assert optouts(body, "/") == []
