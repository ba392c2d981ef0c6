"""Cases from browsers, the Public Suffix List and Nutch. Their host names are only data."""

import csv
import json
import re
from urllib.parse import unquote_to_bytes

from sparkcrawl.config import Urls
from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import clean_host, parse
from sparkcrawl.web.urls.policy import UrlPolicy

POLICY = UrlPolicy(Urls())

# Each reason to differ from Nutch, with a pattern for the inputs that it explains.
SPELT_OTHERWISE = {
    "only http and https are crawled": r"^(ftp|file|url):",
    "what a browser refuses is no URL": r":99999/|^http://$|//a example",
    "a browser's reading wins": r"\\docs|@mail\.example@|/\.\.hidden",
    "ASP.NET's session ids go": r"/\(S\(",
    "a host loses its final dot": r"(?i)^https?://[^/]*\.(:443)?/",
    "a host is ASCII": r"^https?://[^/]*[^\x00-\x7f]",
    "an IPv6 address has one spelling": r"0:0:0:0:0|::ffff:",
    "a server may tell // from /": r"\w/.*//|\w//",
    "a short sid may be a page's id": r"sid=(\w{0,3}$|\w{0,3}[&/])",
    "only the session id leaves a path": r";jsessionid=X1/",
    "ColdFusion's session ids go too": r"CFID=",
    "a final ?, & or dot may matter": r"page\?\?$|end\.$|page&$",
}
FILTERED_OTHERWISE = {
    "queries and other punctuation are crawled": r"[?!@=]",
    "newer image formats are skipped": r"\.(webp|svg)$",
    "pages end in .js, and sitemaps in .gz": r"\.(js|gz)$",
    "a segment may come three times": r"/en/docs/en/api/en/",
    "no resolver takes an empty label": r"//\.|a\.\.example",
}


def table(path):
    with path.open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def assert_explained(differing, reasons):
    """Every difference has a reason, and every reason is needed."""
    found = {url: [r for r in reasons if re.search(reasons[r], url)] for url in differing}
    assert [url for url in found if not found[url]] == []
    assert {reason for matched in found.values() for reason in matched} == set(reasons)


def test_urls_parse_as_in_a_browser(corpus):
    """We also drop user info, the fragment and an empty query, and respell escapes."""
    lines = (corpus / "urls/wpt-http.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 244
    for case in map(json.loads, lines):
        expected = re.sub(r"^(https?://)[^/]*@", r"\1", case["href"]).partition("#")[0]
        expected = re.sub(r"^([^?]*)\?$", r"\1", expected)
        parts = parse(case["input"], case["base"])
        assert parts.host == case["hostname"], case
        assert unquote_to_bytes(parts.url) == unquote_to_bytes(expected), case


def test_domains_are_those_of_the_public_suffix_list(corpus):
    """Where the list gives no domain, a host is its own."""
    lines = (corpus / "urls/public-suffix-cases.txt").read_text(encoding="utf-8").splitlines()
    cases = [line.split() for line in lines if line and not line.startswith("//")]
    assert len(cases) > 70
    for written, domain in cases:
        if written.startswith("."):
            assert clean_host(written) is None
        else:
            expected = written if domain == "null" else domain
            assert domain_of(clean_host(written)) == clean_host(expected), written


def test_urls_are_spelt_and_filtered_as_by_nutch(corpus):
    spelt, filtered = [], []
    for row in table(corpus / "nutch/golden/normalize.tsv"):
        target = POLICY.check(row["input"])
        expected = None if row["normalized"].startswith("ERROR") else row["normalized"]
        if (target and target.url) != expected:
            spelt.append(row["input"])
        elif target and bool(target.rejected) != (row["filter"] == "reject"):
            filtered.append(target.url)
    assert_explained(spelt, SPELT_OTHERWISE)
    assert_explained(filtered, FILTERED_OTHERWISE)


def test_domains_are_those_of_nutch(corpus):
    """Nutch ignores the list's private section, and keeps a whole host under an unknown suffix."""
    rows = table(corpus / "nutch/golden/host-domains.tsv")
    assert len(rows) > 50
    for row in rows:
        host, expected = row["host"], row["domain"]
        if expected == "github.io":
            expected = "example.github.io"
        elif host.endswith((".test", ".invalid", ".example")):
            expected = ".".join(host.split(".")[-2:])
        assert domain_of(host) == expected, host
