"""Checks an operator's rules for generate, which are Spark SQL or may be spelt as in Nutch."""

import difflib
import re
from dataclasses import dataclass
from typing import Final, Self

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DataType, NullType, NumericType

from sparkcrawl.config import Generate
from sparkcrawl.errors import InputError

_TOKEN = re.compile(
    r"""(?P<verbatim>\b[rR]'[^']*'|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|/\*.*?\*/)
    |(?P<interval>\binterval\b(?!\s*['"\d]))
    |&&|\|\||!(?!=)|\xa0|[A-Za-z_]\w*""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)

_NUTCH_COUNTS: Final = {
    "notModified": "not_modified",
    "redirTemp": "redir_temp",
    "redirPerm": "redir_perm",
    "parseFailed": "parse_failed",
}
_SPELLINGS: Final = {
    "&&": " AND ",
    "||": " OR ",
    "!": " NOT ",
    "\xa0": " ",  # pasted from a web page
    **_NUTCH_COUNTS,
    **{f"delta_{nutch}": f"delta_{ours}" for nutch, ours in _NUTCH_COUNTS.items()},
    "numRecords": "num_records",
    "dnsFailures": "dns_failures",
    "connectionFailures": "connection_failures",
}


@dataclass(frozen=True)
class Rules:
    """These are the rules of generate as checked SQL. A rule that is not set has no effect."""

    host_filter: str = "true"
    max_count: str = "NULL"
    delay: str = "NULL"
    url_filter: str = "true"

    @classmethod
    def checked(cls, settings: Generate, hosts: DataFrame, crawldb: DataFrame) -> Self:
        given = {
            "host_filter": ("host_filter", hosts, BooleanType),
            "max_count": ("max_count_expr", hosts, NumericType),
            "delay": ("delay_expr", hosts, NumericType),
            "url_filter": ("url_filter", crawldb, BooleanType),
        }
        return cls(
            **{
                field: checked_rule(f"generate.{setting}", rule, rows, kind)
                for field, (setting, rows, kind) in given.items()
                if (rule := getattr(settings, setting))
            }
        )


def has_rules(settings: Generate) -> bool:
    rules = settings.host_filter, settings.max_count_expr, settings.delay_expr, settings.url_filter
    return any(rules)


def to_sql(rule: str) -> str:
    """Returns a rule with Nutch's operators and names respelt as Spark SQL."""

    def respell(token: re.Match[str]) -> str:
        return "`interval`" if token["interval"] else _SPELLINGS.get(token[0], token[0])

    return _TOKEN.sub(respell, rule)


def names_in(rule: str) -> set[str]:
    """Returns the names that a rule uses, in lower case. Its texts and comments have none."""
    tokens = (it[0] for it in _TOKEN.finditer(rule) if not it["verbatim"] or it[0][0] == "`")
    return {token.strip("`").lower() for token in tokens}


def checked_rule(setting: str, rule: str, rows: DataFrame, kind: type[DataType]) -> str:
    """Returns a rule as SQL in brackets, or raises `InputError` if it does not give a `kind`."""
    sql = to_sql(rule)
    enclosed = f"({sql}\n)"  # the rule may end in a comment
    try:
        rows.selectExpr(sql)  # alone first, so that it cannot close the bracket
        rows.where(f"{enclosed} IS NULL")  # refuses aggregates and windows
        found = rows.selectExpr(enclosed).schema[0].dataType
    except (ParseException, AnalysisException) as error:
        raise InputError(f"{setting}: {_fault(error, rule, rows)} in {rule!r}") from None
    if not isinstance(found, kind | NullType):
        wanted = "true or false" if kind is BooleanType else "a number"
        raise InputError(f"{setting} must give {wanted}, but {rule!r} is {found.simpleString()}")
    return enclosed


def _fault(error: Exception, rule: str, rows: DataFrame) -> str:
    message = str(error).strip().partition("\n")[0]
    if unknown := re.search(r"UNRESOLVED_COLUMN.*?`([^`]*)`", message):
        near = difflib.get_close_matches(unknown[1], rows.columns, n=1)
        return f"no column {unknown[1]}" + (f" (did you mean {near[0]}?)" if near else "")
    if isinstance(error, ParseException) and "?" in rule:
        return "write if(a, b, c) for a ? b : c"
    return re.sub(r"^\[[\w.]+\] | SQLSTATE.*|;.*|\(line.*", "", message).rstrip(". ")
