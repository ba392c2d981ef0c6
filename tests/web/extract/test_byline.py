import json
from datetime import UTC, datetime

import pytest

from sparkcrawl.web.extract.byline import authors
from tests.support.pages import parse

DAY = datetime(2024, 3, 5, tzinfo=UTC)
BYLINE = "<span class=author>Ada Byron</span> <time datetime=2024-03-05>Tuesday</time>"


def json_ld(value):
    return f"<script type=application/ld+json>{json.dumps(value)}</script>"


def byline(source):
    page = parse(source)
    assert page.outcome == "parsed", page.reason
    return page.author, page.published_at


ARTICLE = {"@type": "NewsArticle", "author": {"name": "Ada Byron"}, "datePublished": "2024-03-05"}
PERSON = {"@type": "Person", "@id": "#ada", "name": "Ada Byron"}


@pytest.mark.parametrize(
    "source",
    [
        json_ld(ARTICLE) + "<meta name=author content=Site><time datetime=2020-01-01></time>",
        json_ld({"@graph": [PERSON, ARTICLE | {"author": [{"@id": "#ada"}]}]}),
        json_ld([{"@type": "QAPage", "mainEntity": ARTICLE | {"@type": "Question"}}]),
        "<meta name=Author content='Ada Byron'>"
        "<meta property=article:published_time content=2024-03-05T01:00+01:00>",
        "<p itemprop=author><span itemprop=name>Ada Byron</span>, editor</p>"
        "<meta itemprop=datePublished content=2024-03-05>",
        f"<time class=updated datetime=2025-01-01></time>{BYLINE}",
        "<p class=byline>By Ada Byron | March 5th, 2024",
        "<p class=author><a href=/f>Follow Author</a> <a href=/ada>Ada Byron</a></p>"
        "<abbr class=published title=2024-03-05T01:00:00+01:00>Tuesday</abbr>",
        "<p class=byline>Ada Byron <button>Subscribe now</button></p><p class=date>5 марта 2024 г.",
        "<p class=author>Ada Byron Last updated: today</p><p class=published>05.03.2024",
        "<h1>Rivers</h1> <p>By Ada Byron, 5 March 2024",
        '<script type=application/ld+json>{"author": [}</script>' + BYLINE,
        json_ld({"@type": "Report", "author": [None, {"name": {}}], "datePublished": 7}) + BYLINE,
    ],
)  # fmt: skip
def test_each_way_to_say_it(source):
    assert byline(source) == ("Ada Byron", DAY)


@pytest.mark.parametrize(
    "source",
    [
        "<h1>Rivers</h1><p>By the river, on 5 March 2024, nothing happened.",
        f"<h1>Rivers</h1><div id=comments>{BYLINE}</div><aside>{BYLINE}</aside>",
        f"<h1>News</h1><div><h2><a href=/a>Rivers</a></h2>{BYLINE}</div>",
        json_ld({"@type": "Product", "review": ARTICLE | {"@type": "Review"}}),
        "<meta property=article:author content=https://a.test/ada>"
        "<meta property=article:modified_time content=2024-03-05>",
        "<script type=application/ld+json>" + '{"author":' * 5000 + "</script>",
    ],
    ids=range(6),
)
def test_null_where_the_page_does_not_say_it_of_itself(source):
    assert byline(source) == (None, None)


@pytest.mark.parametrize(
    "label",
    [
        *("Follow Author", "Last updated on March 5, 2024", "Last modified: 2024-03-05", "Share"),
        *("5 min read", "3 days ago", "View all posts", "More from this author", "Autor folgen"),
    ],
)
def test_a_label_is_no_author(label):
    assert byline(f"<div class=byline>{label}</div>")[0] is None
    assert byline(f"<div class=author><a href=/x>{label}</a></div>")[0] is None


def test_a_name_may_have_a_labels_word():
    assert (
        authors(["James Last", "Piper Read", "Larry Page"]) == "James Last, Piper Read, Larry Page"
    )


def test_names_are_cleaned_and_joined():
    names = ["by  Ada Byron", "Ada Byron", "Otto von Guericke", "O&#39;Neil\ud800", "{{name}}"]
    assert authors(names) == "Ada Byron, Otto von Guericke, O'Neil"
