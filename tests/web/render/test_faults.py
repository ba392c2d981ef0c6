"""Pages, browsers and tasks that fail."""

import asyncio
import subprocess
import sys
import time

import psutil
import pytest

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.fetcher.rendering import check_browser
from tests.support.rendering import Browser, needs_browser, said, script

pytestmark = needs_browser
slow = pytest.mark.slow

GOOD = script("fetch('/data').then(r => r.text()).then(say)")
FILES = {"/data": "good"}


def beside_a_good_page(browser, other, wait=1):
    """What `other` gives, while a page of another site is being rendered."""

    async def both():
        good = browser.rendering(GOOD, FILES, "http://good.test/", wait=wait)
        return await asyncio.gather(other, good)

    result, good = browser.runner.run(both())
    assert said(good) == said(browser.render(GOOD, FILES)) == {"good"}
    return result


def started_by(pid, name=""):
    found = psutil.Process(pid).children(recursive=True)
    return [each for each in found if is_alive(each) and name in each.name()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@slow
@pytest.mark.parametrize(
    ("code", "seconds", "reason"),
    [
        ("for (;;);", 4, "render_timeout"),
        ("for (;;) alert(1);", 4, "render_timeout"),
        ("for (const all = [];;) all.push(new Uint8Array(1e8).fill(1));", 30, "render_crashed"),
        ("for (const all = [];;) all.push(new Array(1e6).fill(1.5));", 30, "render_crashed"),
    ],
)
def test_hostile_page_costs_that_page_alone(code, seconds, reason):
    with Browser(render_timeout=seconds) as browser:
        hostile = browser.rendering(script(code), {}, "http://a.test/")
        assert beside_a_good_page(browser, hostile).reason == reason


@slow
@pytest.mark.parametrize("victim", ["driver", "browser"])
def test_pages_survive_the_death_of_their_browser(victim):
    before = set(started_by(None))
    with Browser() as browser:

        async def kill_during_the_request():
            while not browser.requests:
                await asyncio.sleep(0.05)
            [driver] = set(psutil.Process().children()) - before
            (driver if victim == "driver" else driver.children()[0]).kill()

        beside_a_good_page(browser, kill_during_the_request())


@slow
def test_wait_for_a_turn_is_not_render_time_but_a_slow_server_is():
    page = script("""(async () => { say("start");
        for (const n of [1, 2]) await fetch("/data", {signal: AbortSignal.timeout(500)});
        await fetch("/data"); say("end") })()""")
    with Browser(render_timeout=3) as browser:
        polite = browser.render(page, FILES, wait=1.6)
        sluggish = browser.render(page, FILES, latency=1.6)
    assert (said(polite), polite.reason) == ({"start", "end"}, None)
    assert (said(sluggish), sluggish.reason) == ({"start"}, "render_timeout")


@slow
def test_no_browser_outlives_a_killed_task():
    program = """
from tests.support.rendering import Browser, script
browser = Browser(render_timeout=100)
browser.render(script("say(1)"))
print("ready", flush=True)
browser.render(script("for (;;);"))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as task:
        task.stdout.readline()
        time.sleep(1)
        processes = started_by(task.pid)
        assert any("chrom" in process.name() for process in processes)
        task.kill()
    deadline = time.monotonic() + 10
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not list(filter(is_alive, processes))


def test_browser_that_is_not_there_is_named():
    with pytest.raises(InputError, match=r"fetch\.browser: /no/chromium is not a program"):
        check_browser(Fetch(browser="/no/chromium"))


@slow
def test_missing_or_broken_browser_is_one_line(tmp_path, monkeypatch):
    broken = tmp_path / "broken"
    broken.write_text("#!/bin/sh\necho 'libnss3.so: no such file' >&2; exit 127\n")
    broken.chmod(0o755)
    with pytest.raises(InputError, match=r"^[^\n]*broken did not start: libnss3.so: no such file$"):
        check_browser(Fetch(browser=str(broken)))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs Chromium, and none was found"):
        check_browser(Fetch())


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "sparkcrawl.web.render.browser", raising=False)
    monkeypatch.setitem(sys.modules, "playwright.async_api", None)
    with pytest.raises(InputError, match=r"pip install 'sparkcrawl\[render\]'"):
        check_browser(Fetch())
