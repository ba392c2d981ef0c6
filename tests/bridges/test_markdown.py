import json
import re
from datetime import UTC, datetime
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcrawl.bridges.markdown import file_content, file_path

AWKWARD = [
    *("", "a", "A", "a/", "a.md", "a.md/b", "a/index", "a/index.html", "a?b", "a?B", "a//b"),
    *("..", "../../x", "%2e%2e/%2e%2e/x", "..%2f..%2fx", "..%5c..%5cx", "%00", "/etc/passwd"),
    *("con", "NUL/x", "com1.txt/x", "a./b", "a%20/b", "C:/x", "caf%C3%A9", "cafe%CC%81"),
    *("x" * 5000, "x" * 5000 + "y", "deep/" * 500, "%E6%97%A5" * 500 + "/x"),
]


def assert_safe(path):
    steps = path.split("/")
    assert len(path.encode()) < 200
    assert all(re.fullmatch(r"[^\W_][\w.-]*", step) and step[-1] != "." for step in steps)
    assert not any(PureWindowsPath(step).is_reserved() for step in steps)


@pytest.mark.parametrize(
    ("url", "start"),
    [
        ("https://a.test/", "a.test/index-"),
        ("https://a.test:8443/Docs/Intro.html?page=2", "a.test-8443/docs/intro-page-2-"),
        ("http://a.test/caf%C3%A9/", "a.test/café/index-"),
        ("http://con.test/aux/x", "con_.test/aux_/x-"),
    ],
)
def test_a_path_follows_its_url(url, start):
    assert re.fullmatch(re.escape(start) + r"[a-z2-7]{20}\.md", file_path(url))


def test_awkward_urls_get_safe_paths_that_collide_with_no_file_or_folder():
    hosts = (
        "http://a.test",
        "https://a.test",
        "http://[::1]:81",
        "http://..",
        f"http://{'h.' * 99}",
    )
    urls = [f"{host}/{path}" for host in hosts for path in AWKWARD]
    urls.append(f"http://{file_path(urls[0])}/below")
    paths = {file_path(url).casefold() for url in urls}
    assert len(paths) == len(urls)
    assert not paths & {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    for path in paths:
        assert_safe(path)


@given(st.text())
def test_any_url_gets_a_safe_path(rest):
    assert_safe(file_path(f"http://{rest}"))


def test_no_value_can_end_the_front_matter():
    title = 'Crème\n---\nurl: "x"\u2028\x85'
    page = {"url": "u", "title": title, "fetched_at": datetime(2026, 1, 2, tzinfo=UTC)}
    lines = file_content(page | {"author": None, "text": "# Text"}).decode().splitlines()
    assert json.loads(lines.pop(2).removeprefix("title: ")) == title
    assert lines == ["---", 'url: "u"', "fetched_at: 2026-01-02T00:00:00Z", "---", "", "# Text"]
