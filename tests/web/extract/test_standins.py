import pytest

from sparkcrawl.config import Parse
from tests.support.pages import URL, framed, parse

PROSE = "The harbour wall was rebuilt twice, and its stones came from the old quarry. "


@pytest.mark.parametrize(
    ("title", "content"),
    [
        ("404 - Page not found", "<h1>404 - Page not found</h1><p>Sorry, we could not find /a."),
        ("Museum", "<h1>Oops! That page can’t be found.</h1><p>Maybe try a search?"),
        ("Museum", "<p>The page you were looking for doesn't exist.</p>"),
        ("Museum", "<h1>Museum</h1><h2>We couldn't find that page</h2>"),
        ("Museum", "<h1>404</h1><p>This is not the web page you are looking for."),
        ("Museum", "<h1>Sorry, this page isn't available.</h1>"),
        ("Not Found", "<h1>Not Found</h1><p>The requested URL /a was not found on this server."),
        ("Error 404 | Museum", "<img src=ghost.png>"),
        ("Shop", "<h1>Product not found</h1>"),
        ("Page not found", f"<h1>Lost?</h1><p>{PROSE * 3} Go back to the home page."),
        ("Museum", "<h1>Die gewünschte Seite wurde leider nicht gefunden</h1>"),
        ("Page introuvable – Musée", "<p>Désolé."),
        ("Musée", "<h1>Cette page n’existe pas</h1>"),
        ("Museo", "<h1>Página no encontrada</h1>"),
        ("Museo", "<h1>Pagina non trovata</h1>"),
        ("Museu", "<h1>Página não encontrada</h1>"),
        ("Museum", "<h1>Pagina niet gevonden</h1>"),
        ("Muzeum", "<h1>Nie znaleziono strony</h1>"),
        ("Музей", "<h1>Страница не найдена</h1>"),
        ("博物館", "<h1>お探しのページは見つかりませんでした</h1>"),
        ("博物馆", "<h1>抱歉，您访问的页面不存在</h1>"),
        ("박물관", "<h1>페이지를 찾을 수 없습니다</h1>"),
    ],
)
def test_a_notice_that_the_page_is_missing_is_no_page(title, content):
    page = parse(framed(title, content))
    assert (page.outcome, page.reason, page.outlinks) == ("not_found", "soft_404", [])


@pytest.mark.parametrize(
    ("title", "content"),
    [
        ("How to fix 404 Page Not Found errors", "<p>Rename the file."),
        ("Page not found", f"<h1>Page not found</h1><p>Sorry. {PROSE * 20}"),
        ("Page not found: a memoir", f"<h1>Page not found</h1><p>{PROSE * 3}"),
        ("404 Not Found - HTTP", "<h1>404 Not Found</h1><p>This status code is for lost pages."),
        ("Not found", "<h1>Not found</h1><pre>raise NotFound()</pre>"),
        ("FileNotFoundError", "<h1>FileNotFoundError</h1><p>The file does not exist."),
        ("Page not found · Issue #12", "<h1>Page not found</h1><p>Since the upgrade."),
        ("Forum", "<h1>Page not found</h1><p>I get this on every link. Any idea?"),
        ("Search", "<h1>No results found</h1><p>Sorry, we could not find any products."),
        ("Search", "<h1>Not found</h1><p>No books match your search."),
        ("404 Not Found", "<h1>404 Not Found</h1><p>The address is not recognised."),
        ("Help", "<h1>File not found</h1><p>Check the path in settings.ini, and restart."),
        ("404 error page", "<h1>404 error page</h1><p>Put 404.html in the root."),
        ("Search: zebra", "<h1>Not found</h1><p>Sorry, no results."),
        ("Page 404", "<h1>Page 404</h1><p>Next comes page 405."),
        ("404", "<h1>404</h1><p>A double room on the fourth floor."),
        ("Wreck not found", "<h1>Wreck not found</h1><p>The divers gave up."),
        ("Rooms", "<div hidden><h1>Page not found</h1></div><p>Five rooms."),
    ],
)
def test_a_page_that_only_speaks_of_something_missing_is_a_page(title, content):
    assert parse(framed(title, content)).outcome == "parsed"


def test_plain_text_can_be_a_notice():
    assert parse("404 page not found\n", "text/plain").outcome == "not_found"


def test_the_main_text_is_not_needed():
    page = parse(framed("Page not found", ""), settings=Parse(main_text="off"))
    assert page.outcome == "not_found"


@pytest.mark.parametrize("doubt", ["truncated", "render_failed"])
def test_a_page_that_may_have_had_more_to_show_is_not_judged(doubt):
    assert parse(framed("Page not found", ""), **{doubt: True}).outcome == "parsed"


FORM = """<form><input type=hidden name=token value=%s><label>Name <input name=u></label>
    <label>Password <input type="password" name=p></label><button>Go</button></form>"""
PARAGRAPH = "<p>The harbour wall was rebuilt twice, with stones from the old quarry.</p>"


@pytest.mark.parametrize(
    "markup",
    [
        FORM,
        framed("Museum", FORM),
        framed("Museum", f"<h1>Please log in</h1>{PARAGRAPH * 4}{FORM}"),
        framed("Anmelden", PARAGRAPH * 2 + FORM),
        framed("Museum", "<h1>Sign in</h1><form><input type=email><button>Next</button></form>"),
        framed("Log in", "<a href=/sso>Continue with Campus ID</a>"),
        "<form action=//idp.test><input type=hidden name=SAMLRequest value=x></form>",
    ],
)
def test_a_page_that_is_little_but_a_login_form(markup):
    page = parse(markup)
    assert (page.outcome, page.looks_like) == ("parsed", "login")


@pytest.mark.parametrize(
    "markup",
    [
        f"<header>{FORM}</header><h1>Rooms</h1><p>Five rooms.",
        f"<div id=sidebar>{FORM}</div><h1>Rooms</h1><p>Five rooms.",
        f"<div>{FORM}</div><main>Five rooms.</main>",
        f"<div>{FORM}</div><article>Five rooms.</article>",
        f"<div><h3>Log in</h3>{FORM}</div><article>{PARAGRAPH * 3}</article>",
        f"<div><h3>Log in</h3>{FORM}</div><h1>The harbour</h1>{PARAGRAPH * 3}",
        f"<div>{FORM}</div>{PARAGRAPH * 3}",
        f"<div>{FORM}</div>{'<a href=/a>An old story</a>' * 30}",
        framed("How to log in", PARAGRAPH * 20 + FORM),
        framed("Newsletter", "<form><input type=email><button>Sign up</button></form>"),
        framed("Log in", "<p>Ask at the desk for an account."),
    ],
)
def test_a_page_with_something_else_to_say_is_none(markup):
    assert parse(markup).looks_like is None


def test_a_new_token_leaves_the_text_hash_alone():
    first, second = (parse(framed("Log in", FORM % token)) for token in ("a1", "b2"))
    assert first.text_hash == second.text_hash != parse(framed("Log in", PARAGRAPH)).text_hash


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<title>Shop</title><h1>We'll be back soon!</h1><p>Sorry for the trouble.", "maintenance"),
        ("<title>Wartungsarbeiten</title><p>Bitte versuchen Sie es später.", "maintenance"),
        ("<h1>Error establishing a database connection</h1>", "maintenance"),
        ("<title>Teapot</title><p>Currently unavailable.", None),
        ("<h1>Pool closed for maintenance</h1><p>It opens again in May.", None),
        ("<h1>Using maintenance mode</h1><p>" + "Turn it on before an upgrade. " * 20, None),
    ],
)
def test_a_notice_of_maintenance_is_told_from_a_page_that_speaks_of_it(page, expected):
    assert parse(page).looks_like == expected


SCRIPT = "<script src=/app.js></script>"


@pytest.mark.parametrize(
    "body",
    [
        "",
        "<div id=root></div><noscript>You need to enable JavaScript to run this app.</noscript>",
        "<div id=x>Loading…</div>",
        "<nav><a href=/>Home</a></nav><app-root><img src=spin.gif></app-root><footer>Us</footer>",
    ],
)
def test_a_page_that_is_empty_without_its_scripts(body):
    assert parse(f"<title>Shop</title><body>{body}{SCRIPT}").looks_like == "shell"


@pytest.mark.parametrize(
    "markup",
    [
        "<div id=root></div>",
        "<div id=root></div><script type=application/ld+json>{}</script>",
        f"<div id=root><p>Open daily.</div>{SCRIPT}",
        f"<h1>Search</h1><noscript>Please activate JavaScript.</noscript><div id=x></div>{SCRIPT}",
        f"<img src=photo.jpg>{SCRIPT}",
        f"<iframe src=/inner></iframe>{SCRIPT}",
        f"<a href=/a>A</a>{SCRIPT}",
        f"{SCRIPT}<frameset><frame src=a></frameset>",
    ],
)
def test_a_page_that_shows_something_or_has_no_script_is_none(markup):
    assert parse(markup).looks_like is None


def test_a_rendered_page_is_none():
    assert parse(SCRIPT, rendered_html=SCRIPT).looks_like is None


NEW = "http://a.test/new"
ARTICLE = "<p>The harbour wall was rebuilt twice, with stones from the old quarry." * 20


def refresh(content):
    return f'<meta http-equiv="Refresh" content="{content}">'


def kinds(page):
    return [(link[0], link[4]) for link in page.outlinks]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("0;url=/new", "See <a href=/other>this</a>"),
        ("0.5, /new", "Elsewhere"),
        ("5 ; URL = '/new'", "This page has moved."),
        ("2; url=/new", ""),
    ],
)
def test_a_stub_is_a_redirect_with_one_link(content, text):
    for page in parse(refresh(content) + text), parse(f"<p>{text}", headers={"refresh": content}):
        assert (page.outcome, page.reason) == ("redirect", "refresh")
        assert kinds(page) == [(NEW, "refresh")]


@pytest.mark.parametrize("content", ["0", "30", "0; url=page#top", f"0; {URL}?utm_source=x"])
def test_a_refresh_of_the_same_page_is_no_link(content):
    page = parse(refresh(content))
    assert (page.outcome, page.outlinks) == ("parsed", [])


@pytest.mark.parametrize(
    ("delay", "text"), [(600, "Redirecting"), (5, "Slide one: the harbour"), (1, ARTICLE)]
)
def test_a_delayed_refresh_of_a_real_page_is_an_ordinary_link(delay, text):
    page = parse(refresh(f"{delay}; url=/new") + text)
    assert (page.outcome, kinds(page)) == ("parsed", [(NEW, None)])


def test_an_article_outlasts_its_immediate_refresh():
    page = parse(refresh("0; url=/new") + ARTICLE)
    assert (page.outcome, kinds(page)) == ("parsed", [(NEW, "refresh")])


@pytest.mark.parametrize("place", ["<head><noscript>", "<head><NOSCRIPT><img>", "<p><noscript><b>"])
def test_a_refresh_for_browsers_without_scripts_is_ignored(place):
    page = parse(f"{place}{refresh('0; url=/new')}</noscript>Welcome")
    assert (page.outcome, page.outlinks) == ("parsed", [])


def test_a_refresh_after_a_noscript_counts():
    assert parse(f"<noscript><img></noscript>{refresh('0; url=/new')}").outcome == "redirect"


def test_base_applies_to_the_tag_but_not_to_the_header():
    base = "<base href=//b.test/>"
    assert kinds(parse(base + refresh("0; /new"))) == [("http://b.test/new", "refresh")]
    assert kinds(parse(base, headers={"refresh": "0; /new"})) == [(NEW, "refresh")]
