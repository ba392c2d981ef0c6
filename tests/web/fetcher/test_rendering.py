"""Fetch tasks that render, against a real server, browser and coordinator."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from sparkcrawl.config import Parse, Urls
from sparkcrawl.demo.server import Reply
from sparkcrawl.web.coordination import Coordinator, TaskAttempt, serving
from sparkcrawl.web.fetcher.job import RenderJob
from sparkcrawl.web.politeness import Pacing
from sparkcrawl.web.urls.policy import UrlPolicy
from tests.support.fetching import fetch, url_row
from tests.support.rendering import needs_browser, script
from tests.support.web import most_at_once

pytestmark = needs_browser
slow = pytest.mark.slow

POLICY = UrlPolicy(Urls(), deny=["denied.test"], hash_routes=True)
SCRIPT = {"Content-Type": "text/javascript"}
PUBLIC = {"Access-Control-Allow-Origin": "*"}


def run_tasks(web, *lists, restricted=None, policy=POLICY, **settings):
    """Runs a task for each list at once. Gives their rows by URL, and the shared keys' pacing."""
    coordinator = Coordinator(len(lists), 0)
    with serving(coordinator, "127.0.0.1", "127.0.0.1", 0) as driver, ThreadPoolExecutor() as pool:
        job = {
            "driver": driver,
            "parse": Parse(),
            "render": RenderJob("test"),
            "restricted": restricted or {},
            "policy": policy,
        }
        options = {"proxy": web.proxy, "render": "auto", "browser_sandbox": False, **settings}
        tasks = [
            pool.submit(fetch, urls, job, TaskAttempt(n), **options) for n, urls in enumerate(lists)
        ]
        results = [task.result() for task in tasks]
    tables = {
        name: {row.url: row for result in results for row in getattr(result, name)}
        for name in ("fetches", "content", "pages")
    }
    return SimpleNamespace(**tables, shared=coordinator.shared_pacing())


def showing(*urls):
    return script(f"for (const url of {list(urls)}) fetch(url).then(r => r.text()).then(say)")


def test_shells_are_rendered_under_their_sites_rules(web):
    shell = "<div id=app></div><script src=/app.js></script>"
    code = """fetch("/private/x").catch(() => {});
        fetch("/api" + location.pathname + location.hash.slice(2)).then(r => r.text())
          .then(text => text ? app.append(text) : location.replace("/one"))"""
    web.robots("a.test", "User-agent: *\nDisallow: /private/")
    web.reply("http://a.test/app.js", 200, SCRIPT, code)
    for path, text in (("/one", "First"), ("/two", "Second"), ("/copy", "First")):
        web.reply(f"http://a.test{path}", 200, {"ETag": '"shell"'}, shell)
        web.reply(f"http://a.test/api{path}", 200, {}, text)
    web.reply("http://a.test/api/onemore", 200, {}, "Routed")
    web.reply("http://a.test/old", 200, {}, shell)
    web.page("http://a.test/plain", headers={"ETag": '"plain"'})
    urls = [f"http://a.test/{path}" for path in ("one", "two", "copy", "one#/more", "plain", "old")]

    done = run_tasks(web, urls, delay=0.03)

    one, two, copy, routed, plain = pages = [done.pages[url] for url in urls[:5]]
    assert [page.text for page in pages[:4]] == ["First", "Second", "First", "Routed"]
    assert [page.rendered for page in pages] == [True, True, True, True, False]
    assert one.signature == copy.signature != two.signature != routed.signature
    assert (one.reason, plain.reason) == (None, None)
    assert done.content[one.url].body == shell.encode()
    assert (done.fetches[one.url].etag, done.fetches[plain.url].etag) == (None, '"plain"')
    old = done.fetches["http://a.test/old"]
    assert (old.outcome, old.reason, old.location) == ("redir_temp", "script", one.url)
    assert web.paths().count("/app.js") == 1 and "/private/x" not in web.paths()
    assert min(web.gaps()) >= 0.03


@slow
def test_queries_are_posted_politely_and_nothing_else_is(web):
    code = """const headers = {"Content-Type": "application/json"};
        for (const [url, query] of [
          ["/graphql", "{ a }"], ["/graphql", "mutation { a }"], ["/private/graphql", "{ a }"],
          ["/confirm", ""], ["http://search.test/1/indexes/a/query", "roses"],
        ]) fetch(url, {method: "POST", headers, body: JSON.stringify({query})})
          .then(r => r.text()).then(say)"""
    web.robots("a.test", "User-agent: *\nDisallow: /private/")
    web.reply("http://a.test/", 200, {}, script(code))
    web.reply("http://a.test/graphql", 200, {}, "article")
    web.reply("http://search.test/1/indexes/a/query", 200, PUBLIC, "hits")

    done = run_tasks(web, ["http://a.test/"], delay=0.3)

    assert done.pages["http://a.test/"].text == "[article][hits]"
    posted = [request for request in web.log if request.post is not None]
    assert [request.post for request in posted] == [b'{"query":"{ a }"}', b'{"query":"roses"}']
    assert {request.headers["content-type"] for request in posted} == {"application/json"}
    assert min(web.gaps("a.test") + web.gaps("search.test")) >= 0.3


@slow
def test_tasks_take_turns_at_a_host_that_one_of_them_crawls(web):
    web.site("api.test", lambda path, _: Reply(200, PUBLIC, path, delay=0.02))
    for host in ("a.test", "b.test"):
        web.reply(f"http://{host}/", 200, {}, showing(*(f"http://api.test/{n}" for n in "123")))
    crawled = [f"http://api.test/page-{n}" for n in range(60)]

    done = run_tasks(web, ["http://a.test/"], ["http://b.test/"], crawled, delay=0.2)

    assert done.pages["http://a.test/"].text == done.pages["http://b.test/"].text == "[/1][/2][/3]"
    paths = web.paths("api.test")
    assert paths.index("/1") < paths.index("/page-59"), "the guests must have met the owner"
    assert min(web.gaps("api.test")) >= 0.2


@slow
def test_other_hosts_rules_blocks_and_credentials_hold(web):
    hosts = ("closed", "blocked", "in.held", "slow", "denied", "busy", "other", "api.a")
    urls = [f"http://{host}.test/data" for host in hosts]
    for url in urls:
        web.reply(url, 200, PUBLIC, url)
    web.robots("closed.test", "User-agent: *\nDisallow: /")
    web.reply("http://busy.test/data", 429, PUBLIC | {"Retry-After": "600"})
    for path in ("/1", "/2"):
        web.reply(f"http://a.test{path}", 200, {}, showing(*urls, f"{web.url}/private"))
    later = Pacing(blocked_until=time.time() + 600)
    restricted = {
        "host": {"blocked.test": later, "slow.test": Pacing(crawl_delay=600)},
        "domain": {"held.test": later},
    }
    headers = {host: {"Authorization": "secret"} for host in ("other.test", "api.a.test")}

    done = run_tasks(
        web, ["http://a.test/1", "http://a.test/2"], restricted=restricted, headers=headers
    )

    assert {request.host for request in web.log} == {
        f"{name}.test" for name in ("a", "closed", "busy", "other", "api.a")
    }
    assert web.paths("closed.test", robots=True) == ["/robots.txt"]
    assert web.paths("busy.test") == ["/data"]
    assert done.shared["busy.test"].blocked_until > time.time() + 500
    assert "authorization" not in web.requests("other.test")[0].headers
    assert web.requests("api.a.test")[0].headers["authorization"] == "secret"
    assert "http://other.test/data" in done.pages["http://a.test/2"].text


@slow
def test_failures_keep_the_page_and_a_block_defers_it(web):
    stuck = ["http://stuck.test/1", "http://stuck.test/2"]
    for url in stuck:
        web.reply(url, 200, {}, "<p>Sent text<script>for (;;);</script>")
    web.reply("http://busy.test/", 200, {}, showing("/data"))
    web.reply("http://busy.test/data", 429, {"Retry-After": "600"})
    web.reply("http://big.test/", 200, {}, showing("/data"))
    web.reply("http://big.test/data", 200, {}, "x" * 2000)
    urls = [*stuck, "http://busy.test/", "http://big.test/"]

    done = run_tasks(web, urls, render="always", render_timeout=4, max_body=1000)

    first, second = (done.pages[url] for url in stuck)
    assert (first.text, first.reason, first.rendered) == ("Sent text", "render_timeout", False)
    assert first.signature != second.signature
    busy, big = done.fetches["http://busy.test/"], done.pages["http://big.test/"]
    assert (busy.outcome, busy.reason) == ("deferred", "blocked")
    assert (big.text, big.reason) == ("", "render_incomplete")


@slow
def test_auto_stops_rendering_where_it_adds_nothing(web):
    web.site("a.test", lambda path, _: f"<p>Photo {path}<script>fetch('/seen')</script>")
    urls = [url_row(f"http://a.test/{n}", key="127.0.0.1") for n in range(10)]
    done = run_tasks(web, urls, mode="ip")
    assert web.paths().count("/seen") == 3
    assert [page.rendered for page in done.pages.values()] == [False] * 10


@slow
@pytest.mark.parametrize("fault", ["500", "429", "hangs_up", "cut", "robots", "blocked"])
def test_pages_whose_cdn_is_down_are_doubtful_and_no_duplicates(web, fault):
    cut = b"HTTP/1.1 200 OK\r\nContent-Length: 90\r\n\r\nsay(1)"
    replies = {"500": Reply(500), "429": Reply(429), "cut": Reply(None, body=cut)}
    web.site("cdn.test", lambda path, _: replies.get(fault, Reply(None)))
    web.reply("http://cdn.test/robots.txt", 500 if fault == "robots" else 404)
    web.site("a.test", lambda *_: "<h1>The shop</h1><script src=//cdn.test/app.js></script>")
    later = Pacing(blocked_until=time.time() + 600)
    restricted = {"host": {"cdn.test": later}} if fault == "blocked" else None
    new = [f"http://a.test/{n}" for n in range(5)]  # more than `auto` gives a useless script
    known = url_row("http://a.test/known", least_size=10**9)

    done = run_tasks(web, [*new, known], restricted=restricted)

    assert [page.reason for page in done.pages.values()] == ["render_request_failed"] * 5
    assert len({page.signature for page in done.pages.values()}) == 5
    kept = done.fetches[known["url"]]
    assert (kept.outcome, kept.reason) == ("failed", "render_request_failed")


@slow
def test_a_failed_rendering_replaces_the_copy_only_if_a_script_adds_a_new_opt_out(web):
    adds = script("document.head.innerHTML += '<meta name=robots content=noai>'")
    heads = {"new": ("", adds), "never": ("", ""), "always": (adds, adds)}
    urls = {name: f"http://{name}.test/" for name in heads}
    for name, (head, _) in heads.items():
        web.reply(urls[name], 200, {}, f"{head}<p>Whole")
    before = run_tasks(web, list(urls.values()), render="always").fetches
    for name, (_, head) in heads.items():
        web.reply(urls[name], 200, {}, f"{head}<p>Part<script src=/app.js></script>")
        web.reply(f"{urls[name]}app.js", 500)
    known = [url_row(url, least_size=10**9, signals=before[url].signals) for url in urls.values()]

    done = run_tasks(web, known, render="always")

    assert {row.reason for row in done.fetches.values()} == {"render_request_failed"}
    assert {url: page.optouts for url, page in done.pages.items()} == {urls["new"]: ["noai"]}


@slow
def test_a_tracker_that_never_answers_leaves_no_doubt(web):
    web.reply("http://a.test/", 200, {}, showing("/data") + "<script src=//b.test/t.js></script>")
    web.reply("http://a.test/data", 200, {}, "Roses")
    web.reply("http://b.test/t.js", 200, SCRIPT, "", delay=6)
    known = url_row("http://a.test/", least_size=10**9)
    page = run_tasks(web, [known], timeout=4, render_timeout=3).pages["http://a.test/"]
    assert (page.text, page.reason) == ("[Roses]", None)


@slow
def test_requests_obey_what_is_forbidden_but_not_what_is_wanted(web):
    hosts = ("a.test/secret", "cdn.test/secret", "denied.test/", "down.test/", "cdn.test/data")
    web.reply("http://a.test/page", 200, {}, showing(*(f"http://{each}" for each in hosts)))
    web.reply("http://cdn.test/data", 200, PUBLIC, "Roses")
    rules = Urls(include=["/page"], exclude=["/secret"])
    policy = UrlPolicy(rules, ["a.test"], ["denied.test"], taken_down=["down.test"])

    page = run_tasks(web, ["http://a.test/page"], policy=policy).pages["http://a.test/page"]

    assert web.urls() == ["http://a.test/page", "http://cdn.test/data"]
    assert (page.text, page.reason) == ("[Roses]", None)


@slow
def test_a_script_does_not_log_the_user_out(web):
    web.reply("http://a.test/", 200, {}, showing("/logout", "/data"))
    run_tasks(web, ["http://a.test/"], headers={"a.test": {"Authorization": "secret"}})
    assert web.paths() == ["/", "/data"]


def test_never_imports_nothing_of_the_renderer(web):
    web.reply("http://a.test/", 200, {}, showing("/data"))
    program = f"""
import sys
import sparkcrawl.stages.fetch
from tests.support.fetching import fetch
assert fetch(["http://a.test/"], proxy="{web.proxy}").content
print([name for name in sys.modules if "playwright" in name or "web.render" in name])"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@slow
def test_pages_and_their_scripts_requests_share_the_concurrency_of_their_key(web):
    def answer(path, _):
        page = showing(f"/api{path}/a", f"/api{path}/b")
        return Reply(body=path if path.startswith("/api") else page, delay=0.3)

    web.site("a.test", answer)
    web.robots("a.test", "")
    urls = [f"http://a.test/{n}" for n in range(6)]
    done = run_tasks(web, urls, concurrency=3, render="always")
    assert all(f"/api/{n}/b" in done.pages[url].text for n, url in enumerate(urls))
    assert most_at_once(web.log) == 3
