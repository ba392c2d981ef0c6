"""Which failed requests make a rendering doubtful."""

import pytest

from sparkcrawl.web.http.result import FetchResult
from tests.support.rendering import Browser, needs_browser, response, script

pytestmark = [needs_browser, pytest.mark.slow]

FAILED = "render_request_failed"
PROSE = "Some words of an ordinary article. " * 10
DATA = "fetch('/data').then(r => r.text()).then(say);"
WIDGET = "<script src=http://b.test/down></script>"
FILES = {
    "/data": "Roses",
    "/article": PROSE,
    "/down": FetchResult(failure="dns"),
    "/collect": FetchResult(failure="dns"),
    "/missing": response(status=404),
    "/private": response(status=403),
}


@pytest.fixture(scope="module")
def browser():
    with Browser() as running:
        yield running


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        pytest.param(script(f"{DATA} fetch('/down')"), FAILED, id="own site"),
        pytest.param(f"<div id=app>Loading</div>{WIDGET}", FAILED, id="CDN"),
        pytest.param(script("say('Shop')") + WIDGET, FAILED, id="CDN, and a heading"),
        pytest.param(script(f"say('{PROSE}'); fetch('//b.test/down')"), FAILED, id="API, a frame"),
        pytest.param(script(f"{DATA} say('An error')") + WIDGET, FAILED, id="error notice"),
        pytest.param(script("fetch('//b.test/collect')"), FAILED, id="blank"),
        pytest.param(f"<p>{PROSE}{WIDGET}", None, id="article as sent"),
        pytest.param(script(DATA) + WIDGET, None, id="drawn from data"),
        pytest.param(script(f"say('{PROSE}')") + WIDGET, None, id="drawn by a script"),
        pytest.param(
            script(DATA.replace("data", "article") + "fetch('//b.test/down')"), None, id="comments"
        ),
        pytest.param(script("say(1); fetch('//b.test/collect')"), None, id="tracker's path"),
        pytest.param(script("say(1); fetch('//analytics.test/down')"), None, id="tracker's host"),
        pytest.param(script("say(1); fetch('//b.test/down', {mode: 'no-cors'})"), None, id="ping"),
        pytest.param(script("fetch('/missing')"), None, id="404"),
        pytest.param(script("say(1); fetch('/private'); fetch('/forbidden')"), None, id="refused"),
        pytest.param(script("fetch('/private')"), "render_incomplete", id="refused and blank"),
    ],
)
def test_only_a_loss_that_may_show_is_a_reason(browser, page, reason):
    assert browser.render(page, FILES).reason == reason


def test_an_outage_that_sends_visitors_to_an_error_page_is_no_redirect(browser):
    page = script("fetch('/down').catch(() => location = '/error')")
    assert browser.render(page, FILES) == (None, None, FAILED)
