import pytest

from tests.web.extract.main_text.test_selection import main_lines, paragraphs, prose

STORY = prose("Story", 40)
TEASER = "<div><h3><a href=/{0}>Boat number {0} sails again</a></h3><p>A few words about it.</div>"
TEASERS = "".join(map(TEASER.format, range(3)))


def article(top="", middle="", end=""):
    text = f"{top}{paragraphs(STORY[:9])}{middle}{paragraphs(STORY[9:])}{end}"
    return main_lines(f"<article><h1>Rivers</h1>{text}</article>")


@pytest.mark.parametrize(
    "line",
    [
        "Related: <a href=/b>Boats of the world</a>",
        "<b>READ MORE:</b> <a href=/b>Boats of the world</a>",
        "Advertisement",
        "Story continues below advertisement",
        "Comments are closed.",
        "You must be logged in to post a comment.",
        "Last modified: 2 March 2026",
        "This page last modified on <a href=/log>2026-03-02 10:00:00</a> UTC",
        "Published March 2, 2026 at 10:00 a.m. ET",
    ],
)
def test_a_line_about_the_page_goes(line):
    assert article(middle=f"<p>{line}</p>") == ["Rivers", *STORY]


@pytest.mark.parametrize(
    "line",
    [
        "Related: the older boats were all of wood.",
        "Advertisement is how the ferry pays its way.",
        "Published in 1851, the timetable is still in use.",
        "March 2, 2026",
        "By Christmas",
    ],
)
def test_a_line_about_the_subject_stays(line):
    assert line in article(middle=f"<p>{line}</p>")


@pytest.mark.parametrize("line", ["By Ada King | March 2, 2026 | 5 min read", "2 March 2026"])
def test_a_date_line_under_the_headline_goes(line):
    assert article(top=f"<p>{line}</p>") == ["Rivers", *STORY]


@pytest.mark.parametrize(
    "end", [f"<h2>You may also like</h2>{TEASERS}", f"<div><h2>Onward</h2>{TEASERS}</div>"]
)
def test_teasers_after_an_article_go(end):
    assert article(end=end) == ["Rivers", *STORY]


def test_a_section_with_a_teasers_heading_and_its_own_text_stays():
    end = "<h2>Related products</h2><p>We also make oars, as <a href=/o>this page</a> tells."
    assert article(end=end)[-2:] == ["Related products", "We also make oars, as this page tells."]
