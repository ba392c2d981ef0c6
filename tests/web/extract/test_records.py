from sparkcrawl.web.extract import records
from tests.support.pages import parse


def test_a_long_base_cannot_multiply_a_pages_links_past_the_limit():
    links = "".join(f"<a href={n}>x</a>" for n in range(5_000))
    page = parse(f"<base href=/{'x-' * 2_000}/>{links}")
    size = sum(len(part) for link in page.outlinks for part in link[:4])
    assert (page.outcome, page.reason) == ("parsed", "links_too_large")
    assert records.MAX_LINK_BYTES - 5_000 < size <= records.MAX_LINK_BYTES


def test_a_feeds_links_are_bounded_too(monkeypatch):
    monkeypatch.setattr(records, "MAX_SITEMAP_LINK_BYTES", 2_500)
    entries = "".join(f'<entry><link href="{n}"/></entry>' for n in range(9))
    page = parse(f'<feed xml:base="/{"x" * 1_000}/">{entries}</feed>', "text/xml")
    assert (page.reason, len(page.outlinks), len(page.lastmods)) == ("links_too_large", 2, 2)


def test_text_is_cut_in_bytes_between_characters(monkeypatch):
    monkeypatch.setattr(records, "MAX_TEXT_BYTES", 10)
    assert parse("<p>" + "日" * 9).text == "日日日"


def test_a_flood_of_directives_is_cut_and_still_obeyed():
    flood = ",".join(f"d{n}" for n in range(500))
    page = parse(f"<meta name=robots content={flood},noindex,noai>")
    assert (len(page.robots), page.noindex, page.optouts) == (records.MAX_SIGNALS, True, ["noai"])


def test_a_canonical_that_is_too_long_for_a_url_is_dropped():
    assert parse(f"<link rel=canonical href=/{'x' * 9_000}>").canonical is None
