import pytest

from sparkcrawl.config import Parse
from tests.support.pages import framed, parse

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
