import pytest

from sparkcrawl.config import Parse
from tests.support.pages import parse

GUIDE = """# Getting *started*

Read [the rules][rules] first, then fire the kiln once while it is empty.

```sh
# [not](a-link)
```

[rules]: ../rules.md"""


@pytest.mark.parametrize("header", ["text/markdown; charset=utf-8", "text/x-markdown"])
def test_markdown_has_a_title_links_and_text_and_is_its_own_main_text(header):
    page = parse(GUIDE, header)
    assert (page.content_type, page.title) == ("text/markdown", "Getting started")
    assert [(it[0], it[3]) for it in page.outlinks] == [("http://a.test/rules.md", "the rules")]
    assert page.text.startswith("Getting started\nRead the rules first")
    assert (page.main_text, page.detected_language) == (GUIDE, "en")
    assert parse(GUIDE, header, settings=Parse(main_text="plain")).main_text == page.text


@pytest.mark.parametrize(
    "front",
    [
        "---\r\ntitle: 'It''s: a kiln'\r\nauthor: Ada Byron\r\ndate: 2026-02-02\r\n---\r\n",
        '+++\ntitle = "It\'s: a kiln"\nauthor = "Ada Byron"\ndate = 2026-02-02\n+++\n',
    ],
)
def test_front_matter_describes_the_page_and_is_not_its_text(front):
    page = parse(front + GUIDE, "text/markdown")
    assert (page.title, page.author, page.published_at.day) == ("It's: a kiln", "Ada Byron", 2)
    assert page.main_text == GUIDE


def test_text_between_two_rules_is_no_front_matter():
    assert "A notice" in parse("---\nA notice\n\n---\nMore", "text/markdown").text
