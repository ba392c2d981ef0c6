import gzip
import subprocess
from datetime import UTC, datetime

import pytest

from sparkcrawl.cli.main import main
from sparkcrawl.errors import InputError
from sparkcrawl.stages import loop
from tests.support import warcs
from tests.support.crawls import by_url, crawl_of, day, rows
from tests.support.installs import debian_program
from tests.support.warcs import body_of, not_modified, page, response, revisit
from tests.support.web import Reply, Web

A, B = "http://a.test", "http://b.test"
SECRET = "s3cr3t-s3ss10n"
TEXT = {"Content-Type": "text/plain"}
ETAG = {"ETag": '"1"'}
CUT = {"WARC_Truncated": "disconnect"}

OLDER = [
    page(f"{A}/", "Home", links=["/linked", "http://outside.test/"], headers=ETAG),
    *(page(f"{A}/{name}", f"Old {name}", headers=ETAG) for name in ("edited", "gone", "moved")),
    *(page(f"{A}/{name}", f"Good {name}", headers=ETAG) for name in ("cut", "busy", "members")),
    *(page(f"{A}/{name}", f"Still {name}", headers=ETAG) for name in ("same", "304", "other304")),
    page(f"{A}/tie", "Tie one", 5),
    page(f"{A}/long", "Free"),
    page(f"{B}/private", "Private"),
    page(f"{B}/reserved", "Reserved"),
]
NEWER = [
    page(f"{A}/edited", "New", 2, head='<meta name="robots" content="noai">'),
    response(f"{A}/gone", day=2, status=404),
    response(f"{A}/moved", day=2, status=301, headers={"Location": "/edited"}),
    page(f"{A}/cut", "Half", 2, **CUT),
    page(f"{A}/long", "Reserved", 2, head='<meta name="robots" content="noai">', **CUT),
    page(f"{A}/only-cut", "Only half", 2, headers=ETAG, **CUT),
    response(f"{A}/busy", day=2, status=429, headers={"Retry-After": "99999999"}),
    response(f"{A}/refused", day=2, status=403),
    response(f"{A}/members", day=2, status=302, headers={"Location": "/account/signin"}),
    page(f"{A}/tie", "Tie two", 5),
    page(f"{A}/cookie", "Cookie", 2, headers={"Set-Cookie": f"id={SECRET}", "X-Csrf": SECRET}),
    response(f"{B}/robots.txt", day=2, status=301, headers={"Location": "/cdn/robots.txt?v=1"}),
    response(f"{B}/cdn/robots.txt?v=1", b"User-agent: *\nDisallow: /private", 2, headers=TEXT),
    page("http://127.0.0.1:9/", "Local", 2),
    page("http://denied.test/", "Denied", 2),
]
REVISITS = [
    revisit(f"{A}/same", body_of("Still same"), 3, {"X-Robots-Tag": "noai", "ETag": '"2"'}),
    revisit(f"{A}/zcopy", body_of("Still 304"), 3),
    revisit(f"{A}/lost", b"never captured", 3),
    not_modified(f"{A}/304", 3, '"1"'),
    not_modified(f"{A}/other304", 3, '"another copy"'),
    response(
        f"{B}/.well-known/tdmrep.json", b'[{"location": "/reserved", "tdm-reservation": 1}]', 1
    ),
]
SETTINGS = {"urls.exclude": ["denied"]}


def december(number):
    return datetime(2025, 12, number, tzinfo=UTC).timestamp()


def holdings(crawl):
    described = "url", "title", "double(fetched_at)", "optouts", "truncated"
    urls = "url", "replace(status, 'not_modified', 'fetched')", "etag"
    return rows(crawl, "documents", *described), rows(crawl, "crawldb", *urls)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warcs")
    newer = warcs.write(folder / "1 [new].warc", *NEWER[:2], NEWER[0][:-30], *NEWER[2:])
    (folder / "old.warc.gz").write_bytes(gzip.compress(b"".join(OLDER)))
    return folder / "old.warc.gz", newer, warcs.write(folder / "more/0.warc.gz", *REVISITS)


@pytest.fixture(scope="module")
def imported(spark, files, tmp_path_factory):
    crawl = crawl_of(spark, tmp_path_factory.mktemp("crawl"), None, SETTINGS, now=day())
    return crawl, crawl.warc_import(files[0].parent)


@pytest.mark.slow
def test_each_url_gets_its_newest_good_capture(imported, files):
    crawl, summary = imported
    documents, urls = by_url(crawl, "documents"), by_url(crawl)
    assert {url: row.title for url, row in documents.items() if "tie" not in url} == {
        f"{A}/": "Home",
        f"{A}/edited": "New",
        **{f"{A}/{name}": f"Good {name}" for name in ("cut", "busy", "members")},
        **{f"{A}/{name}": f"Still {name}" for name in ("same", "304", "other304")},
        f"{A}/only-cut": "Only half",
        f"{A}/cookie": "Cookie",
        f"{A}/long": "Reserved",
        f"{B}/reserved": "Reserved",
        "http://127.0.0.1:9/": "Local",
    }
    assert {url: row.status for url, row in urls.items() if url not in documents} == {
        f"{A}/gone": "gone",
        f"{A}/moved": "redir_perm",
        f"{A}/zcopy": "duplicate",
        f"{B}/private": "denied",
        **dict.fromkeys((f"{A}/linked", f"{A}/refused", f"{A}/lost"), "unfetched"),
    }
    assert {url: row.optouts for url, row in documents.items() if row.optouts} == {
        f"{A}/edited": ["noai"],
        f"{A}/long": ["noai"],
        f"{A}/same": ["noai"],
        f"{B}/reserved": ["tdm-reservation"],
    }
    dated = dict(rows(crawl, "documents", "url", "double(fetched_at)"))
    days = {"": 1, "edited": 2, "cut": 1, "same": 3, "304": 3, "other304": 1}
    assert {name: dated[f"{A}/{name}"] for name in days} == {
        n: december(d) for n, d in days.items()
    }
    etags = [urls[f"{A}/{name}"].etag for name in ("", "304", "same", "only-cut")]
    assert etags == ['"1"', '"1"', '"2"', None]
    assert summary["skipped"] == {
        **dict.fromkeys(("cut_body", "http_429", "http_403", "redirect_to_login", "excluded"), 1),
        "superseded": 7,
        "no_original": 2,
    }
    assert summary["damaged_files"] == {str(files[1]): 1}
    assert (summary["files"], summary["captures"], summary["imported"]) == (3, 35, 18)


@pytest.mark.slow
def test_old_captures_say_nothing_of_a_host_today(imported, tmp_path):
    crawl, _ = imported
    health = "seed", "blocked_until", "backoff_level", "latency_p50_ms", "throttled"
    assert set(rows(crawl, "hostdb", *health)) == {(False, None, 0, None, 0)}
    assert crawl.latency("fetch").count == 0
    assert not crawl.status()["shutouts"] and not crawl.status()["notices"]
    assert rows(crawl, "content", "headers['x-csrf']", where="url LIKE '%cookie'") == ["***"]
    assert SECRET not in repr(crawl.table("content").collect())
    assert crawl.report(tmp_path / "report.html") and crawl.metrics()


@pytest.mark.slow
def test_importing_twice_changes_nothing(imported, files):
    crawl, _ = imported
    before = crawl.history()
    again = crawl.warc_import(files)
    assert (again["imported"], again["new_urls"], again["rounds"]) == (0, 0, [])
    assert crawl.history() == before


@pytest.mark.slow
def test_separate_imports_in_another_order_agree_despite_a_stop(
    spark, imported, files, tmp_path, monkeypatch
):
    older, newer, revisits = files
    crawl = crawl_of(spark, tmp_path, None, SETTINGS, now=day())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "update", lambda *_, **__: 1 / 0)
        crawl.warc_import(newer)
    assert len(crawl.warc_import(older)["rounds"]) == 2
    crawl.warc_import(revisits)
    assert holdings(crawl) == holdings(imported[0])


@pytest.mark.slow
@pytest.mark.parametrize("imports", [["123"], ["1", "23"], ["3", "12"]], ids=str)
def test_a_cut_capture_wins_only_if_it_refuses_more(spark, tmp_path, imports):
    noai, noml = (f'<meta name="robots" content="{it}">' for it in ("noai", "noml"))
    header, other = {"X-Robots-Tag": "noai"}, {"X-Robots-Tag": "noarchive"}
    whole = {name: {"head": noai} for name in ("same", "more", "revisited", "stricter")}
    whole |= {name: {"headers": header} for name in ("header", "again", "304")}
    whole |= {name: {"head": noai, "headers": other} for name in ("both", "relabelled")}
    whole |= {"twice": {}, "spelt": {}, "other": {}}
    cut = dict.fromkeys([*whole, "moved"], noai) | {"more": noai + noml, "twice": "", "back": ""}
    cut |= {"spelt": noai.replace("noai", "&#110;oai"), "other": noai.replace("robots", "otherbot")}
    days = {
        "1": [
            *(page(f"{A}/{name}", f"Whole {name}", 1, **said) for name, said in whole.items()),
            response(f"{A}/back", day=1, status=404),
            page(f"{A}/old", "Whole moved", 1, head=noai),
        ],
        "2": [
            revisit(f"{A}/revisited", body_of("Whole revisited", head=noai), 2),
            revisit(f"{A}/both", body_of("Whole both", head=noai), 2, other),
            revisit(f"{A}/again", body_of("Whole again"), 2),  # which withdraws the opt-out
            revisit(f"{A}/relabelled", body_of("Whole relabelled", head=noai), 2),
            not_modified(f"{A}/304", 2, None),
            revisit(f"{A}/moved", body_of("Whole moved", head=noai), 2),
            *(page(f"{A}/{it}", f"First {it}", 2, head=noai, **CUT) for it in ("twice", "back")),
            page(f"{A}/stricter", "First stricter", 2, head=noai + noml, **CUT),
        ],
        "3": [page(f"{A}/{name}", f"Cut {name}", 3, head=it, **CUT) for name, it in cut.items()],
    }
    files = {name: warcs.write(tmp_path / f"{name}.warc", *it) for name, it in days.items()}
    crawl = crawl_of(spark, tmp_path / "crawl", None, now=day())
    for names in imports:
        crawl.warc_import([files[name] for name in names])
    kept = "same", "revisited", "header", "304", "both", "relabelled", "moved"
    assert dict(rows(crawl, "pages", "title", "optouts", where=f"url != '{A}/old'")) == {
        **{f"Whole {name}": ["noai"] for name in kept},
        "Whole other": [],
        **{title: ["noai"] for title in ("Cut again", "Cut spelt", "First twice", "First back")},
        **{title: ["noai", "noml"] for title in ("Cut more", "First stricter")},
    }
    assert crawl.warc_import(files["3"])["skipped"] == {"cut_body": 11, "superseded": 3}


def answer(path, headers):
    if path == "/robots.txt" or path.endswith(".json"):
        return None
    if headers.get("if-none-match") == '"1"':
        return Reply(304, ETAG)
    body = gzip.compress(body_of(f"Live {path}", ["/one", "/two"]))
    head = {"Content-Type": "text/html", "Content-Encoding": "gzip", "Transfer-Encoding": "chunked"}
    head |= ETAG | {"Connection": "close"}
    return Reply(None, {}, warcs.message(200, head, warcs.chunked(body)))


@pytest.mark.slow
def test_wgets_archive_is_kept_current_with_conditional_requests(spark, tmp_path, capsys):
    wget, folder = debian_program("wget", "wget"), tmp_path / "crawl"
    with Web() as web:
        web.site("a.test", answer)
        web.robots("a.test", "User-agent: *\nAllow: /")
        command = [wget, "--no-config", "-q", "-e", f"http_proxy={web.proxy}", "--no-hsts"]
        command += ["--compression=gzip", "--delete-after", "-t1", "-T9"]
        options = {"cwd": tmp_path, "env": {}, "check": True, "timeout": 60}
        subprocess.run([*command, "-r", "--warc-cdx", "--warc-file=w1", f"{A}/"], **options)
        dedup = ["--warc-dedup=w1.cdx", "--warc-file=w2", f"{A}/one"]
        subprocess.run([*command, *dedup], **options)
        assert b"WARC-Type: revisit" in gzip.decompress((tmp_path / "w2.warc.gz").read_bytes())
        local = f"{web.proxy}/local"
        warcs.write(tmp_path / "w3.warc.gz", page(local, "Local"))
        web.log.clear()

        arguments = [str(folder), f"{tmp_path}/w?.warc.gz", "--run-id", "nightly"]
        assert main(["warc", "import", *arguments]) == 0
        assert "Read 6 captures in 3 files: 4 imported" in capsys.readouterr().out
        assert not web.log

        web.robots("a.test", "User-agent: *\nDisallow: /two")
        crawl = crawl_of(spark, folder, web, run_id="nightly")
        crawl.recrawl()
        crawl.generate()
        with pytest.raises(InputError, match="segment 2 is still open"):
            crawl.warc_import(tmp_path / "w1.warc.gz")
        assert crawl.crawl(rounds=1)["rounds"][0]["outcomes"] == {"not_modified": 2, "denied": 2}
        assert sorted(web.urls(robots=True)) == [f"{A}/", f"{A}/one", f"{A}/robots.txt"]
    assert rows(crawl, "documents", "title") == ["Live /", "Live /one"]
    assert by_url(crawl)[local].reason == "private_address"

    crawl.export("content", tmp_path / "out", "warc", where="host = 'a.test'")
    assert crawl.warc_import([tmp_path / "out", tmp_path / "w1.warc.gz"])["imported"] == 0
