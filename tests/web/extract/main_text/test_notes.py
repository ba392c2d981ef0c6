import pytest

from tests.support.markdown import main_text

BEFORE, AFTER = "The command drops every table.", "Afterwards, load the rows again."


def quote_in(note):
    text = main_text(f"<article><p>{BEFORE}</p>{note}<p>{AFTER}</p></article>")
    return text.removeprefix(f"{BEFORE}\n\n").removesuffix(f"\n\n{AFTER}").replace("**", "")


@pytest.mark.parametrize(
    "note",
    [
        "<div class='admonition warning'><p class=admonition-title>Warning<p>Stop.</div>",
        "<details class=warning><summary>Warning</summary><p>Stop.</details>",
        "<div class='markdown-alert markdown-alert-warning'>"
        "<p class=markdown-alert-title>Warning<p>Stop.</div>",
        "<div class='theme-admonition theme-admonition-warning admonition_x alert alert--danger'>"
        "<div class=admonitionHeading_y>Warning</div>"
        "<div class=admonitionContent_z><p>Stop.</div></div>",
        "<div class='warning custom-block'><p class=custom-block-title>Warning<p>Stop.</div>",
        "<aside class='starlight-aside starlight-aside--warning'>"
        "<p aria-hidden=true>Warning<p>Stop.</aside>",
        "<div class='callout callout-style-default callout-warning'>"
        "<div class=callout-body>Stop.</div></div>",
        "<div class='admonitionblock warning'><table><tr><td class=icon><i title=Warning></i>"
        "<td class=content>Stop.</table></div>",
        "<div class='alert alert-warning' role=alert>Stop.</div>",
        "<blockquote class='book-hint warning'>Stop.</blockquote>",
        "<div class=callout data-callout-type=warning>Stop.</div>",
        "<p class=warning>Stop.</p>",
        "<div data-type=warning>Stop.</div>",
        "<sl-alert variant=warning>Stop.</sl-alert>",
        "<div class='notification is-warning'>Stop.</div>",
        "<blockquote class=prompt-warning>Stop.</blockquote>",
    ],
)
def test_a_warning_is_a_quote_that_names_its_kind(note):
    assert quote_in(note) == "> Warning\n> \n> Stop."


def test_a_note_with_a_title_of_its_own_names_its_kind_too():
    note = "<div class='admonition danger'><p class=admonition-title>Live servers<p>Stop.</div>"
    assert quote_in(note) == "> Danger\n> \n> Live servers\n> \n> Stop."


def test_an_aside_among_paragraphs_stays():
    assert "Stop." in quote_in("<aside><p>Stop.</aside>")


def test_a_colour_makes_no_note_and_a_hidden_one_goes():
    assert quote_in("<p class=text-warning>Stop.</p>") == "Stop."
    assert "Sent" not in quote_in("<div class='alert alert-success d-none'>Sent</div>")
