import contextlib
import random

import pytest

from sparkcrawl import InputError
from sparkcrawl.config import Generate
from sparkcrawl.stages.rules import Rules, to_sql
from sparkcrawl.store import schema
from tests.support.frames import frame


@pytest.fixture
def check(session):
    tables = frame(session, schema.HOSTDB, []), frame(session, schema.CRAWLDB, [])
    return lambda **rules: Rules.checked(Generate(**rules), *tables)


@pytest.mark.parametrize(
    ("rule", "sql"),
    [
        ("a<1&&!(b||c)", "a<1 AND NOT (b OR c)"),
        ("a != 1", "a != 1"),
        ("notModified + delta_redirTemp", "not_modified + delta_redir_temp"),
        (r"host = 'a&&b\'!' || host = `notModified`", r"host = 'a&&b\'!' OR host = `notModified`"),
        ("interval * 2 > 9", "`interval` * 2 > 9"),
        ("last_fetch + interval 1 day", "last_fetch + interval 1 day"),
    ],
)
def test_nutchs_spellings_become_sql(rule, sql):
    assert to_sql(rule).split() == sql.split()


def test_a_pasted_no_break_space_is_a_space_outside_quotes():
    assert to_sql("a\xa0=\xa0'b\xa0c'") == "a = 'b\xa0c'"


@pytest.mark.parametrize(
    ("setting", "rule", "message"),
    [
        ("host_filter", "fetched <", "Syntax error"),
        ("host_filter", "fetchd < 1", "no column fetchd .did you mean fetched"),
        ("host_filter", "fetched", "must give true or false"),
        ("host_filter", "true) OR (true", "Syntax error"),
        ("max_count_expr", "fetched > 1", "must give a number"),
        ("max_count_expr", "fetched < 9 ? 1 : 2", r"write if\(a, b, c\)"),
        ("delay_expr", "max(fetched)", "invalid expressions|ggregate"),
        ("url_filter", "fetched > 1", "no column fetched"),
    ],
)
def test_a_bad_rule_gets_one_line_that_names_it(check, setting, rule, message):
    with pytest.raises(InputError, match=f"^generate.{setting}.*({message})") as raised:
        check(**{setting: rule})
    assert "\n" not in str(raised.value)


def test_any_jumble_is_a_rule_or_an_input_error(session, check):
    chance, accepted = random.Random(1), 0
    pieces = [
        *"()!<>+*/'`\\,;.?",
        "&&",
        "||",
        "--",
        "/*",
        "1",
        "ok",
        "host",
        " null ",
        "true",
        "if(",
    ]
    for _ in range(150):
        with contextlib.suppress(InputError):
            rule = check(host_filter="".join(chance.choices(pieces, k=chance.randint(1, 4))))
            frame(session, schema.HOSTDB, []).selectExpr(f"NOT {rule.host_filter} AS stopped")
            accepted += 1
    assert accepted
