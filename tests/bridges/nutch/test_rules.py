"""The translated rules are run by Spark, and must give what JEXL gives."""

import pytest

from sparkcrawl.bridges.nutch.jexl import JexlError
from sparkcrawl.bridges.nutch.rules import host_variable, translate, url_variable

HOST = """SELECT 9L fetched, 0L unfetched, 2L gone, 1L denied, 12L numRecords,
    double(150) latency_p50_ms, double(null) latency_p95_ms, map('rank', '7') metadata"""
HOST_CASES = {
    "fetched > 8 ? 10.0 : 3.0": 10,
    "fetched lt 5 ? 1 : fetched lt 10 ? 2 : 3": 2,
    "if (unfetched > 0) { return 1.0; } else if (gone == 3) { return 2.0 } else { return 3.0 }": 2,
    "if (fetched > 100) return 1;\n// the rest\nvar n = fetched * 2; n - -1": 19,
    "if (fetched > 100) { return 1 }": None,
    "gone / numRecords": 0,
    "1.0 * gone / numRecords": 0.25,
    "-7 % 4 + 2 * (3 - 1)": 1,
    "2000000000 + 2000000000": 4_000_000_000,
    "fetched / unfetched": None,
    "60000 / (avg._rs_ + 250)": 150,
    "if (pct95._rs_ > 5) { 1 } else { 2 }": None,
    "pct95._rs_ ?? 4": 4,
    "unfetched ?: 6": 6,
    "rank > 10 ? 1 : rank * 2": 14,
    "conf.getInt('fetcher.threads.fetch', 1) * conf.getDouble('unset', 2)": 100,
}

URL = r"""SELECT 'http://a.test/it\'s.pdf' url, 'denied' status, float(0.5) score, 0 retries,
    60 `interval`, 2 depth, timestamp_millis(1700000000000) next_fetch, timestamp(null) modified_at,
    map('Content-Type', 'text/html', '_rs_', '250', 'odd', concat('$', '{x}')) metadata"""
URL_CASES = {
    "status == 'db_gone' && score >= 0.5 and retries == 0": True,
    "status != 'db_gone' || not (interval < 61)": False,
    "status =~ ['db_fetched', 'db_notmodified']": False,
    "status.startsWith('db_g')": True,
    r"url =~ '.*\.pdf'": True,
    "url =~ 'pdf'": False,
    'url !~ "a|http.*" || url =$ "\'; --"': False,
    r"url.contains('it\'s') && url =^ 'http:' && size(url) == 22": True,
    "fetchTime > 2023-11-14T22:13:19Z && fetchTime < 2023-11-14T22:13:21Z && !modifiedTime": True,
    "Content_Type.equalsIgnoreCase('TEXT/html') && _rs_ / 100 == 2 && _depth_ == 3": True,
    "missing == 'x'": None,
    "empty(missing) && odd == '${x}' && 'a' + 1 == 'a1'": True,
}


def rule(source, variables, warnings=None):
    warn = (warnings if warnings is not None else []).append
    return translate(source, variables, {"fetcher.threads.fetch": "50"}.get, warn).text


@pytest.mark.parametrize(
    ("row", "variables", "cases"),
    [(HOST, host_variable, HOST_CASES), (URL, url_variable, URL_CASES)],
    ids=["host", "url"],
)
def test_rules_give_what_their_expressions_give(spark, row, variables, cases):
    results = spark.sql(row).selectExpr(*(rule(source, variables) for source in cases)).first()
    assert dict(zip(cases, results, strict=True)) == cases


def test_a_changed_or_surprising_meaning_is_pointed_out():
    warnings = []
    rule("gone / numRecords + avg._rs_", host_variable, warnings)
    assert "drops the fraction" in warnings[0]
    assert "latency_p50_ms" in warnings[1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("score >", "unexpected 'end'"),
        ("score & 1", "unexpected '& 1'"),
        ("url.hashCode() > 0", r"hashCode\(\) has no equal"),
        ("status == 'fetched'", "not a CrawlDb status"),
        ("score > 1 ? 'a' : 2", "mixes"),
    ],
)
def test_an_expression_with_no_equal_says_why(source, cause):
    with pytest.raises(JexlError, match=cause):
        rule(source, url_variable)
