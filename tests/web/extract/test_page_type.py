import pytest

from tests.support.pages import parse

PROSE = "".join(f"<p>Step {n}. {'The kiln takes a whole day to fire. ' * 6}</p>" for n in range(8))
LINKS = "".join(f"<li><a href=/{n}>The story of pot number {n}</a>" for n in range(20))


def declared(kind):
    return f'<script type=application/ld+json>{{"@graph": [{{"@type": "{kind}"}}]}}</script>'


@pytest.mark.parametrize(
    ("path", "body", "kind"),
    [
        ("kiln", declared("BlogPosting") + "<p>Short.", "article"),
        ("kiln", f"<article>{PROSE}</article>", "article"),
        ("kiln", PROSE * 4, "article"),
        ("blog/kiln", f"<base href=/>{PROSE}<pre>fire()</pre>", "article"),
        ("docs/kiln", PROSE, "documentation"),
        ("kiln", f"<h1 id=k>Kiln<a href=#k>¶</a></h1>{PROSE}", "documentation"),
        ("threads/1", PROSE, "forum"),
        ("kiln", declared("QAPage") + PROSE, "forum"),
        ("kiln", declared("Product") + PROSE, "product"),
        ("shop/kiln", "<h1>Kiln</h1><p class=price>$900</p>", "product"),
        ("kilns", f"<h1>All</h1><ul>{LINKS}</ul>", "listing"),
        ("forum/", f"<h1>Threads</h1><ul>{LINKS}</ul>", "listing"),
        ("blog/", PROSE, "listing"),
        ("", PROSE * 4, "other"),
        ("hours", "<p>We are open on Mondays.", "other"),
    ],
    ids=lambda value: value[:15],
)
def test_page_type(path, body, kind):
    assert parse(body, url=f"http://a.test/{path}").page_type == kind
