import pytest

from sparkcrawl.config import Parse
from tests.support.pages import URL, parse

LINKS = "".join(f"<li><a href=/{n}>Elsewhere {n}</a>" for n in range(8))
LEGAL = "All of this belongs to its owners, who have reserved every right that there is to reserve."


def prose(name, count=4):
    return [
        f"{name} {n} tells at some length of rivers, and of the boats on them."
        for n in range(count)
    ]


def paragraphs(lines):
    return "".join(f"<p>{line}</p>" for line in lines)


STORY = prose("Story", 8)
ARTICLE = f"<h1>Rivers</h1>{paragraphs(STORY)}"


def main_lines(source, url=URL):
    return parse(source, url=url, settings=Parse(main_text="plain")).main_text.split("\n")


@pytest.mark.parametrize(
    "clutter",
    [
        f"<nav><ul>{LINKS}</ul></nav>",
        f"<footer>{LEGAL}</footer>",
        f"<aside>{LEGAL}</aside>",
        f"<div role=dialog>{LEGAL}</div>",
        f"<div class=cookieBanner>{LEGAL}</div>",
        f"<div id=sidebar>{LEGAL}</div>",
        f"<div class=related-posts>{LEGAL}</div>",
        f"<section id=comments>{LEGAL}</section>",
        f"<div hidden>{LEGAL}</div><span style='display: none'>{LEGAL}</span>",
        "<header><h1><a href=/>The site</a></h1></header>",
        f"<div><h2>More</h2><ul>{LINKS}</ul></div>",
        "<div class=tags>boats</div>",
        "<div itemprop=author>Ada, a member since 2006</div>",
    ],
)
def test_clutter_around_an_article_goes(clutter):
    assert main_lines(f"{clutter}{ARTICLE}{clutter}") == ["Rivers", *STORY]


@pytest.mark.parametrize(
    "wrapper",
    [
        "<div class=sidebar-layout>",
        "<form>",
        "<nav>",
        "<div hidden>",
        "<noscript>",
        "<div class=modal>",
    ],
)
def test_a_wrapper_with_a_misleading_name_stays(wrapper):
    story = prose("Story", 30)
    assert main_lines(f"<body>{wrapper}{paragraphs(story)}") == story


@pytest.mark.parametrize(
    "part",
    [
        f"<section id=cookies><p>{LEGAL}</section>",
        f"<h2 id=comments>{LEGAL}</h2>",
        f"<div role=tabpanel hidden>{LEGAL}</div>",
        f"<aside class=footnote>{LEGAL}</aside>",
        f"<aside><pre>{LEGAL}</pre></aside>",
        f"<table><tr><th>a<tr><td class=author>{LEGAL}</table>",
        f"<p>Read these:<ul><li><a href=/a>{LEGAL}</a></ul>",
    ],
)
def test_content_that_looks_like_clutter_stays(part):
    assert LEGAL in main_lines(f"{ARTICLE}{part}")


def test_a_manuals_sections_stay_whatever_they_are_called():
    section = f"<div id=related-objects><h2>Related <a href=#related-objects>¶</a></h2><ul>{LINKS}"
    assert main_lines(ARTICLE + section)[-9:] == ["Related", *(f"Elsewhere {n}" for n in range(8))]


def test_a_body_that_is_lighter_than_its_frame_is_still_chosen():
    stub = "<div><h1>Stub <a href=#stub>¶</a></h1><p>Soon.</div>"
    assert main_lines(f"<div><a href=/>The manual of rivers</a></div>{stub}") == ["Stub", "Soon."]
    index = f"<main><ul>{LINKS}</ul></main><div class=footer>{LEGAL}</div>"
    assert main_lines(index) == [f"Elsewhere {n}" for n in range(8)]


def test_a_main_element_is_trusted_unless_it_is_nearly_empty():
    assert main_lines(f"<p>{LEGAL}<main>{ARTICLE}</main>") == ["Rivers", *STORY]
    assert main_lines(f"<main>Loading</main><div>{ARTICLE}</div>") == ["Rivers", *STORY]


def test_comments_are_the_content_of_a_discussion():
    replies = prose("Reply", 3)
    posts = "".join(
        f"<div class=comment><p>{reply}<div class=signature>Bye</div></div>" for reply in replies
    )
    assert main_lines(ARTICLE + posts, "http://a.test/threads/1") == ["Rivers", *STORY, *replies]
    assert set(replies) < set(main_lines(f"<h1>Which boat?</h1>{posts}"))


def test_a_listing_keeps_its_links_and_prices():
    cards = "".join(f"<div><a href=/{n}>Boat number {n}</a><p>$5</div>" for n in range(3))
    lines = main_lines(f"<nav>{LINKS}</nav><h1>Boats</h1><div>{cards}</div>")
    assert lines == ["Boats", "Boat number 0", "$5", "Boat number 1", "$5", "Boat number 2", "$5"]


def test_a_copy_for_small_screens_goes_and_a_refrain_stays():
    assert main_lines(f"{ARTICLE}<div><p>{STORY[0]}</div>") == ["Rivers", *STORY]
    assert main_lines(f"{ARTICLE}<p>{STORY[0]}") == ["Rivers", *STORY, STORY[0]]


def test_sections_keep_the_steps_and_subheadings_that_they_share():
    heading, (shared,), own = "What you need to do first", prose("Step", 1), ["Row", "Sail"]
    one, other = (f"<div><h2>{heading}</h2><ol><li>{shared}<li>{it}</ol></div>" for it in own)
    expected = [
        "Rivers",
        *STORY,
        heading,
        f"1. {shared}",
        "2. Row",
        heading,
        f"1. {shared}",
        "2. Sail",
    ]
    assert main_lines(ARTICLE + one + other) == expected
    assert main_lines(ARTICLE + one + other + one) == expected


def test_a_page_laid_out_by_a_table_is_read_as_blocks():
    page = f"<table><tr><td><ul>{LINKS}</ul><td>{paragraphs(STORY)}</table>"
    assert main_lines(page) == STORY


def test_a_page_of_menus_alone_has_an_empty_main_text():
    assert main_lines(f"<nav>{LINKS}</nav><div id=app></div>") == [""]


@pytest.mark.parametrize("names", ["class='section level2'", ""])
def test_a_section_whose_id_is_its_heading_stays(names):
    sections = (
        f"<div id=results {names}><h2>Results</h2>{paragraphs(STORY)}</div>"
        f"<div id=related-work {names}><h2>Related work</h2><p>{LEGAL}</div>"
    )
    assert main_lines(f"<h1>Rivers</h1>{sections}")[-2:] == ["Related work", LEGAL]


@pytest.mark.parametrize("wrapper", ["main", "div"])
@pytest.mark.parametrize(
    "name", ["class=cookie-notice", "id=CybotCookiebotDialog", "class=cc-consent"]
)
def test_a_long_cookie_notice_does_not_replace_a_short_page(wrapper, name):
    page = f"<div {name}>{paragraphs(STORY)}</div><{wrapper}><h1>Closed</h1><p>Until Monday."
    assert main_lines(page) == ["Closed", "Until Monday."]


@pytest.mark.parametrize(
    ("thread", "post"),
    [
        ("<div itemtype=http://schema.org/DiscussionForumPosting>", "<div class=row>"),
        ("<div>", "<div class=forum-post>"),
        ("<div>", "<div class=message>"),
    ],
)
def test_a_short_answer_to_a_long_question_stays(thread, post):
    posts = f"{post}{paragraphs(prose('Question', 40))}</div>{post}<p>Take the early boat.</div>"
    assert main_lines(f"<h1>Which boat?</h1>{thread}{posts}")[-1] == "Take the early boat."


def test_a_post_keeps_the_name_of_its_author():
    post = "<div><div class=author><p><a href=/u>{}</a><p>Joined in 2006</div>{}</div>"
    page = post.format("Ada", paragraphs(STORY)) + post.format("Bob", "<p>Take the early boat.")
    lines = main_lines(page, "http://a.test/threads/1")
    assert lines == ["Ada", *STORY, "Bob", "Take the early boat."]


LONG = prose("Story", 40)


@pytest.mark.parametrize(
    "top",
    [
        "<div><h1>Teapot</h1><div><span>£29.50</span></div><div>In stock</div></div>",
        "<div><h1>Teapot</h1></div><div><p class=price>£29.50<p class='stock badge'>In stock</div>",
        "<h1>Teapot</h1><form><div class=price>£29.50</div><p>In stock</p></form>",
    ],
)
def test_a_products_price_and_stock_stay(top):
    page = f"<div>{top}</div><div>{paragraphs(LONG)}</div>"
    assert main_lines(page) == ["Teapot", "£29.50", "In stock", *LONG]


@pytest.mark.parametrize("site", ["<a href=/>The site</a>", "The site"])
def test_an_articles_title_that_links_to_itself_is_chosen_over_the_sites(site):
    top = f"<header><h1>{site}</h1><p>A slogan</header>"
    story = f"<header><h1><a href={URL}>Rivers</a></h1></header><div>{paragraphs(LONG)}</div>"
    assert main_lines(f"{top}<article>{story}</article>") == ["Rivers", *LONG]


def test_a_section_in_the_titles_block_stays():
    top = "<div id=header><h1>row(1)</h1><h2>NAME</h2><div><p>row - Move a boat</div></div>"
    lines = main_lines(f"{top}<div>{paragraphs(LONG)}</div>")
    assert lines == ["row(1)", "NAME", "row - Move a boat", *LONG]


@pytest.mark.parametrize("links", [f"<ul>{LINKS}</ul>", f"<div><ul>{LINKS}</ul></div>"])
def test_links_between_two_paragraphs_stay(links):
    assert "Elsewhere 4" in main_lines(f"{ARTICLE}{links}<p>{LEGAL}")


@pytest.mark.parametrize(
    "notes",
    [
        "<div class=footnotes><p>Or three times.</div>",
        "<footer role=doc-endnotes><p>Or three times.</footer>",
        "<div><p id=n1>Or three times.</div>",
    ],
)
@pytest.mark.parametrize("wrapper", ["div", "main"])
def test_footnotes_after_the_article_stay(wrapper, notes):
    story = f"{paragraphs(LONG)}<p>Twice<sup><a href=#n1>1</a></sup>"
    assert main_lines(f"<{wrapper}>{story}</{wrapper}>{notes}")[-2:] == [
        "Twice[1]",
        "Or three times.",
    ]


@pytest.mark.parametrize(
    "post",
    [
        "<div><b>{}</b><div>{}</div></div>",
        "<article><header><a href=/u>{}</a></header><p>{}</p></article>",
        "<article class=message><h4><a href=/u>{}</a></h4><div class=body>{}</div></article>",
    ],
)
def test_short_replies_stay_where_only_the_markup_shows_a_thread(post):
    posts = [
        ("ann", " ".join(prose("Question", 20))),
        ("bob", "The red one."),
        ("cy", "Thanks a lot!"),
    ]
    lines = main_lines("<h1>Boats</h1>" + "".join(post.format(*it) for it in posts))
    assert {"The red one.", "Thanks a lot!"} <= set(lines)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("<div class='alert alert-warning'>Not so.</div>", ""),
        ("", "<p class=correction>Not so.</p>"),
        ("", "<div><div class=answer>Not so.</div></div>"),
        ("", "<footer><p id=n>Not so.</p></footer>"),
    ],
)
def test_what_qualifies_a_text_stays_beside_it(before, after):
    body = f"<div>{paragraphs(STORY)}<p>See<a href=#n>[1]</a></div>"
    assert "Not so." in main_lines(f"<main><h1>Rivers</h1>{before}{body}{after}</main>")


def test_a_block_within_a_sentence_stays_whatever_it_is_called():
    source = f"{ARTICLE}<div>It is <div class=tooltip>not</div> safe.</div>"
    assert main_lines(source)[-3:] == ["It is", "not", "safe."]


def test_the_authors_biography_after_an_article_goes():
    story = prose("Story", 30)
    source = f"<h1>Rivers</h1>{paragraphs(story)}<p>Read more:<h3>About the author</h3><p>{LEGAL}"
    assert main_lines(source) == ["Rivers", *story]
