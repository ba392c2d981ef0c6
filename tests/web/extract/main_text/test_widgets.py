import pytest

from tests.support.markdown import main_text

ONE, TWO = "<p>Use apt.</p>", "<p>Use pkg.</p>"
RADIO = "<input type=radio id=a><label for=a>Debian</label>"
OTHER_RADIO = "<input type=radio id=b><label for=b>FreeBSD</label>"

TABS = {
    "ARIA": "<div role=tablist><button role=tab aria-controls=a>Debian</button>"
    "<button role=tab aria-controls=b>FreeBSD</button></div>"
    f"<div id=a>{ONE}</div><div id=b hidden>{TWO}</div>",
    "labelled panels": "<ul role=tablist><li role=presentation><a role=tab id=a>Debian</a>"
    "<li role=presentation><a role=tab id=b>FreeBSD</a></ul>"
    f"<div aria-labelledby=a>{ONE}</div><div aria-labelledby=b style=display:none>{TWO}</div>",
    "in order": "<ul role=tablist class=tabs><li role=tab>Debian<li role=tab>FreeBSD</ul>"
    f"<div><div role=tabpanel>{ONE}</div><div role=tabpanel hidden>{TWO}</div></div>",
    "radios above": f"<div class=tabbed-set><div class=tabbed-labels>{RADIO}{OTHER_RADIO}</div>"
    f"<div class=tabbed-content><div>{ONE}</div><div>{TWO}</div></div></div>",
    "radios between": f"<div class=sd-tab-set>{RADIO}<div>{ONE}</div>"
    f"{OTHER_RADIO}<div>{TWO}</div></div>",
    "unnamed radios": f"{RADIO}<div>{ONE}</div>{OTHER_RADIO}<div>{TWO}</div>",
    "icons": "<input type=radio><label for=a title=Debian>\uf17c</label>"
    "<input type=radio><label for=b title=FreeBSD>\uf3a4</label>"
    f"<section>{ONE}</section><section>{TWO}</section>",
    "links in a nav": "<nav><div class='nav nav-tabs'><a data-toggle=tab href=#a>Debian</a>"
    f"<a data-toggle=tab href=#b>FreeBSD</a></div></nav><div id=a>{ONE}</div><div id=b>{TWO}</div>",
    "plain links": "<ul class=tabs><li><a href=#a>Debian</a><li><a href=#b>FreeBSD</a></ul>"
    f"<div id=a>{ONE}</div><div id=b class=hidden>{TWO}</div>",
    "custom elements": "<sl-tab>Debian</sl-tab><sl-tab>FreeBSD</sl-tab>"
    f"<sl-tab-panel>{ONE}</sl-tab-panel><sl-tab-panel>{TWO}</sl-tab-panel>",
    "custom panels": f"<x-tab label=Debian>{ONE}</x-tab><x-tab label=FreeBSD hidden>{TWO}</x-tab>",
    "named by attributes": f"<div class=tab data-title=Debian>{ONE}</div>"
    f"<div class=tab-pane title=FreeBSD hidden>{TWO}</div>",
    "titles": "<div><div class=tab-title>Debian</div><div class=tab-title>FreeBSD</div></div>"
    f"<div class=tab-content>{ONE}</div><div class=tab-content>{TWO}</div><hr>",
    "unnamed buttons": "<div class=flex><button>Debian</button> <button>FreeBSD</button></div>"
    f"<div><div>{ONE}</div><div class=hidden>{TWO}</div></div>",
    "plain buttons": "<div class=tab><button>Debian</button><button>FreeBSD</button></div>"
    f"<div>{ONE}</div><div style='display: none'>{TWO}</div>",
}


@pytest.mark.parametrize("tabs", TABS.values(), ids=TABS)
def test_each_tabs_label_stands_above_its_panel(tabs):
    lines = main_text(f"<h1>Install</h1><div>{tabs}</div>", "plain").split("\n")
    assert lines == ["Install", "Debian", "Use apt.", "FreeBSD", "Use pkg."]


def test_a_tab_whose_panel_is_absent_lends_its_label_to_no_other():
    tabs = "<li role=tab>Debian<li role=tab aria-selected=true>FreeBSD"
    assert main_text(f"<ul>{tabs}</ul><div role=tabpanel>{TWO}</div>") == "**FreeBSD**\n\nUse pkg."


@pytest.mark.parametrize(("words", "hiding"), [("Next", "hidden"), ("Share", "")])
def test_other_rows_of_buttons_are_no_tabs(words, hiding):
    row = f"<div><button>Print</button><button>{words}</button></div>"
    assert "Print" not in main_text(f"{row}<div>{ONE}</div><div {hiding}>{TWO}</div>")


def test_tabs_keep_the_lines_that_they_share():
    shared = "<p>Then restart the whole machine.</p>"
    tabs = TABS["in order"].replace(ONE, ONE + shared).replace(TWO, TWO + shared)
    assert main_text(tabs).count("Then restart") == 2


@pytest.mark.parametrize(
    "item",
    [
        "<li><input type=checkbox disabled {checked}> {}",
        "<li><p><input type=checkbox {checked}>{}</p>",
        "<li class=task-list-item><label><input type=checkbox {checked}><span></span></label> {}",
        "<li><label><input type=checkbox disabled {checked}>{}</label>",
        "<li data-checked={state}><label><input type=checkbox></label><div><p>{}</div>",
    ],
)
def test_a_task_shows_whether_it_is_done(item):
    done = item.format("Sweep", checked="checked", state="true")
    source = f"<ul>{done}{item.format('Glaze', checked='', state='false')}</ul>"
    assert main_text(source) == "- [x] Sweep\n- [ ] Glaze"


@pytest.mark.parametrize(
    "tasks",
    [
        "<ul class=inline-task-list><li class=checked>Sweep<li>Glaze</ul>",
        "<ul class=to-do-list><li><div class='checkbox checkbox-on'></div> <span>Sweep</span>"
        "<li><div class='checkbox checkbox-off'></div> <span>Glaze</span></ul>",
    ],
)
def test_a_class_alone_may_tick_a_task(tasks):
    assert main_text(tasks) == "- [x] Sweep\n- [ ] Glaze"


@pytest.mark.parametrize(
    ("icon", "words"),
    [
        ("<svg aria-hidden=true></svg><span class=sr-only>Not included</span>", "Not included"),
        ("<svg role=img><title>Yes</title></svg>", "Yes"),
        ("<span role=img aria-label=No></span>", "No"),
        ("<i class='fa fa-check' aria-hidden=true></i>", "✓"),
        ("<i class='bi bi-x'></i>", "✗"),
        ("<svg><use href=#icon-cross></use></svg>", "✗"),
        ("<svg data-testid=CheckIcon></svg>", "✓"),
        ("<img src=/tick.png>", "✓"),
        ("<input type=checkbox checked>", "[x]"),
        ("<img src=a.png alt=Yes>", "Yes"),
        ("<img src=a.png alt=No> Planned", "No Planned"),
        ("<span aria-hidden=true>✔</span>", "✔"),
        ("<ul><li>250<li>500</ul>", "250; 500"),
    ],
)
def test_a_cell_says_what_it_shows(icon, words):
    table = f"<table><tr><th>Feature<th>Free<tr><td>Export<td>{icon}</table>"
    assert main_text(table, "plain") == f"Feature\tFree\nExport\t{words}"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<p><span aria-hidden=true>$5</span><span class=sr-only>5 dollars</span>", "5 dollars"),
        ("<div><p aria-hidden=true>$5<p class=sr-only>5 dollars</div>", "5 dollars"),
        ("<p><span class=offscreen>$5</span><span aria-hidden=true>$5</span>", "$5"),
        ("<p>Now <span aria-hidden=true>$5</span>", "Now $5"),
        ("<p><i aria-hidden=true>home</i> Start<span class=sr-only> here</span>", "Start here"),
        ("<p><span class=sr-only>Not</span>available", "Not available"),
        ("<p>It is <span class='d-none d-md-inline'>not</span> safe", "It is not safe"),
        ("<p><input type=checkbox checked> done <input type=checkbox> open", "[x] done [ ] open"),
        ("<p>Go<input type=checkbox class=margin-toggle> on", "Go on"),
        ("<p><label>Weight:</label> 5 kg <label for=a>Search</label>", "Weight: 5 kg"),
        ("<p>Size <select><option>S<option selected>M</select> only", "Size M only"),
        ("<p>Rated <span role=img aria-label='3 of 5'></span>", "Rated 3 of 5"),
        ("<p>Press <svg role=img><title>Stop</title></svg> now", "Press Stop now"),
        ("<ul><li><i class='fa fa-check'></i>API<li><i class='fa fa-times'></i>SSO", "API\n✗ SSO"),
        ("<ul><li><svg aria-label='Not included'></svg>SSO", "Not included: SSO"),
        ("<p>$5</p><button disabled>Sold out</button><button>Sold out?!</button>", "$5\nSold out"),
        ("<p><b>The</b> <button>kiln</button>.<span popover>An oven</span>", "The kiln."),
        (
            "<p>Our terms</p><div class=accordion><button>Fees</button><div hidden>No</div></div>",
            "Our terms\nFees\nNo",
        ),
        ("<p><span>3</span><span class=sr-only>/</span><span>4</span>", "3/4"),
        ("<p>Shown</p><div hidden=until-found>Folded</div>", "Shown\nFolded"),
        (
            "<p>Give <span><button>written notice</button></span> first.",
            "Give written notice first.",
        ),
        ("<p>A <u>kiln<span role=tooltip>An oven</span></u> is hot.", "A kiln is hot."),
        ("<p>It is done. <button>Copy</button>", "It is done."),
        ("<h2>Fares<span class=mw-editsection>[<a href=/e>edit</a>]</span></h2>", "Fares"),
        ("<div><span data-as=p>One.</span><span data-as=p>Two.</span></div>", "One.\nTwo."),
        ("<p><span style=display:block>one</span>two", "one\ntwo"),
        ("<div class=flex-col><span>one</span><span>two</span></div>", "one\ntwo"),
        ("<div>Posted <time-ago>today</time-ago> here</div>", "Posted today here"),
        ("<div><x-card>one</x-card><x-card>two</x-card></div>", "one\ntwo"),
    ],
)
def test_text_is_read_once_and_as_it_is_shown(source, expected):
    assert main_text(source, "plain") == expected


@pytest.mark.parametrize(
    "notice",
    [
        "<div class='fixed bottom-0'><p>{}</p><div><button>Accept all</button></div></div>",
        "<div class=cmplz-cookiebanner><p>{}</p></div>",
    ],
)
def test_a_cookie_notice_is_known_by_its_button_or_its_name(notice):
    words = "We and our partners store cookies on your device, to count your visits. " * 3
    page = f"{notice.format(words)}<div><h1>Closed</h1><p>The bridge is closed.</div>"
    assert main_text(page, "plain") == "Closed\nThe bridge is closed."
