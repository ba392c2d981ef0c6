from dataclasses import replace

from sparkcrawl.cli.summaries import round_line, status_lines
from sparkcrawl.metrics.latency import Tally
from sparkcrawl.metrics.notices import host_notices, notices
from sparkcrawl.metrics.report import render
from sparkcrawl.stages.parse import segment_counts
from sparkcrawl.store.state import Notice, Shutout
from tests.support.rounds import long_crawl, snapshot

SHUTOUTS = notices([Shutout("a.test", "redirect", "http://a.test/<b>\x1b", 0, 1200, 3)])
NOTICES = host_notices([Notice("c.test", "trap", "/\x1b/* (dates)", None)])


def test_pages_are_counted_by_what_the_user_can_do_about_them():
    labels = {
        "parsed|function: KeyError": 2,
        "parsed|function: ValueError": 1,
        "unsupported|application/pdf: needs the pdf extra": 4,
        "unsupported|image/png": 8,
    }
    counts = segment_counts(
        Tally(labels, dict.fromkeys(("link_count", "minhashes", "may_stand_in"), 0))
    )
    assert (counts["function_errors"], counts["needs_pdf"], counts["needs_office"]) == (3, 4, 0)


def test_a_rounds_line_is_followed_by_what_needs_attention():
    counts = dict.fromkeys(("new_urls", "indexed", "deleted"), 0)
    usual = {"round": 3, "outcomes": {"fetched": 9}, "seconds": 1.5, **counts}
    notes = {
        "shutouts": SHUTOUTS,
        "notices": NOTICES,
        "waiting_for_extra": {"office": 1},
        "function_errors": 2,
        "function_error": {"url": "http://b.test/", "traceback": "Traceback\nKeyError"},
    }
    assert round_line(usual | notes).splitlines() == [
        "Round 3: 9 fetched (1.5 s)",
        "  Shut out by a.test: `status` says what to do",
        "  Links into a trap were left on c.test: `status` says what to do",
        "  Waiting for the office extra: 1 file. "
        "Install sparkcrawl[office], then run `parse --all` and `index`",
        "  parse.function raised on 2 pages, as on http://b.test/:",
        "    Traceback",
        "    KeyError",
    ]


def test_status_counts_the_hosts_that_it_does_not_list():
    others = {"notices": NOTICES, "notice_count": 3}
    text = status_lines({"urls": 5, "shutouts": SHUTOUTS, "shutout_count": 31, **others})
    assert "redirects its pages to http://a.test/<b>\\x1b, so 1,200 URLs are on hold" in text
    assert "30 more shut us out: the table `shutouts` lists every host" in text
    assert "c.test has a trap: its pages like /\\x1b/* (dates)" in text
    assert text.endswith("2 more such notices: the table `notices` lists them all")


def test_a_redirects_target_stays_text_in_the_report():
    page = render(replace(snapshot(long_crawl(1)), warnings=[SHUTOUTS[0]["message"]]))
    assert "http://a.test/&lt;b&gt;" in page
    assert "<code>hosts confirm CRAWL a.test</code>" in page
