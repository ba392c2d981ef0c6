import pytest

from sparkcrawl.config import Parse
from sparkcrawl.web.extract.parser import Parser
from sparkcrawl.web.extract.records import Response
from tests.support.pages import POLICY, URL, parse, targets


def host(shadow, light="", mode="shadowrootmode=open"):
    return f"<x-card><template {mode}>{shadow}</template>{light}</x-card>"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (host("<style>p{}</style><p>seen</p>"), "seen"),
        (host("seen", mode="shadowrootmode=CLOSED"), "seen"),
        (host("unseen", mode="shadowrootmode=other"), ""),
        (host(f"a {host('b')}<template>unseen</template>"), "a b"),
        (host("a <slot>fallback</slot> c", "b"), "a b c"),
        (host("a <slot>b</slot>", "\n"), "a b"),
        (host("a<slot name=x></slot>c <slot></slot>", "d<p slot=x>b</p>"), "a\nb\nc d"),
        (host(host("a <slot></slot> c", "<slot></slot>"), "b"), "a b c"),
        (host("a <slot></slot>", host("b")), "a b"),
        (host("a", " with no slot"), "a with no slot"),
    ],
)
def test_shadow_roots_are_read_in_the_order_that_a_browser_shows(markup, text):
    assert parse(markup).text == text


def test_a_rendered_page_is_read_in_place_of_the_body():
    body, rendered = b"<a href=/before>Loading</a>", host("<a href=/after>Ready</a>")
    response = Response(URL, {"content-type": "text/html"}, body, False, False, False, rendered)
    page = Parser(Parse(), POLICY, "sparkcrawl").parse(response)
    assert (page.text, targets(page), page.rendered) == ("Ready", ["http://a.test/after"], True)
    assert not parse(body).rendered
