"""Translates a JEXL script into one Spark SQL expression over our columns."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from sparkcrawl.bridges.nutch import crawldatum, jexl
from sparkcrawl.bridges.nutch.jexl import JexlError, Node

SqlType = Literal["int", "double", "text", "bool", "null"]

MAX_LENGTH = 20_000

Warn = Callable[[str], None]

# Nutch's name for each of our statuses.
STATUS_NAMES = {status: f"db_{status}" for status in crawldatum.STATUSES.values()} | {
    "not_modified": "db_notmodified",
    "denied": "db_gone",
}

_HOST_COUNTS = """unfetched fetched notModified redirTemp redirPerm ok redirs numRecords
    dnsFailures connectionFailures"""

PropertyReader = Callable[[str], str | None]
_LOGIC = {"&&": "{} AND {}", "||": "{} OR {}", "!": "NOT {}"}
_COMPARISONS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_NEGATIONS = {"!~": "=~", "!^": "=^", "!$": "=$"}
_SIGNS = {"=^": "startsWith", "=$": "endsWith"}
_TEXT_METHODS: dict[str, tuple[str, SqlType]] = {
    "startsWith": ("startswith({}, {})", "bool"),
    "endsWith": ("endswith({}, {})", "bool"),
    "contains": ("contains({}, {})", "bool"),
    "equals": ("({} = {})", "bool"),
    "equalsIgnoreCase": ("(lower({}) = lower({}))", "bool"),
    "toLowerCase": ("lower({})", "text"),
    "toUpperCase": ("upper({})", "text"),
    "trim": ("trim({})", "text"),
    "length": ("bigint(length({}))", "int"),
    "size": ("bigint(length({}))", "int"),
    "isEmpty": ("({} = '')", "bool"),
    "empty": ("(coalesce({}, '') = '')", "bool"),
}


class Sql(NamedTuple):
    """This is a piece of Spark SQL that knows its type, so JEXL's conversions can be spelt out."""

    text: str
    kind: SqlType
    nullable: bool = False
    compound: bool = False  # needs parentheses inside another expression

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.compound else self.text


NULL = Sql("NULL", "null", nullable=True)
Variables = Callable[[str, Warn], Sql]
STATUS = Sql(
    "CASE status WHEN 'not_modified' THEN 'db_notmodified' WHEN 'denied' THEN 'db_gone' "
    "ELSE concat('db_', status) END",
    "text",
)
_HOST_VARIABLES = {name: Sql(name, "int") for name in _HOST_COUNTS.split()} | {
    "gone": Sql("gone + denied", "int", compound=True),
    **{f"pct{p}._rs_": Sql(f"latency_p{p}_ms", "double", nullable=True) for p in (50, 95, 99)},
}
_URL_VARIABLES = {
    "url": Sql("url", "text"),
    "status": STATUS,
    "score": Sql("score", "double"),
    "retries": Sql("bigint(retries)", "int"),
    "interval": Sql("bigint(`interval`)", "int"),
    "signature": Sql("coalesce(signature, '')", "text"),
    "fetchTime": Sql("unix_millis(next_fetch)", "int"),
    "modifiedTime": Sql("coalesce(unix_millis(modified_at), 0)", "int"),
    "fixedInterval": Sql("double(fixed_interval)", "double", nullable=True),
    "_depth_": Sql("depth + 1L", "int", nullable=True, compound=True),
    "_maxdepth_": Sql("coalesce(max_depth + 1L, 1000)", "int"),
}

_CONSTANTS = {"true": Sql("true", "bool"), "false": Sql("false", "bool"), "null": NULL}


def translate(source: str, variables: Variables, read_property: PropertyReader, warn: Warn) -> Sql:
    """Returns a JEXL script as SQL. `read_property` serves `conf.getInt` and the like."""
    try:
        return _Script(variables, read_property, warn, {}).run((jexl.parse(source),))
    except RecursionError:
        raise JexlError("it is nested too deeply") from None


def host_variable(name: str, warn: Warn) -> Sql:
    if name.endswith("._rs_") and name not in _HOST_VARIABLES:
        nearest = {"min": 50, "avg": 50, "pct75": 95, "max": 99}.get(name.removesuffix("._rs_"))
        if nearest is None:
            raise JexlError(f"{name} has no equal")
        warn(f"{name} became the nearest that HostDb has, latency_p{nearest}_ms")
        name = f"pct{nearest}._rs_"
    elif re.fullmatch(r"pct9\d\._rs_", name):
        warn(f"Nutch stores the median under {name}; ours is the true percentile")
    return _HOST_VARIABLES.get(name) or _metadata_variable(name, warn)


def url_variable(name: str, warn: Warn) -> Sql:
    return _URL_VARIABLES.get(name) or _metadata_variable(name, warn)


def _metadata_variable(name: str, warn: Warn) -> Sql:
    """Returns a lookup in `metadata`.

    Nutch shows a name's hyphens as underscores, so both are tried.
    """
    warn(f"{name} is read from the metadata column, which a fetch does not update")
    spellings = dict.fromkeys([name, re.sub(r"(?<=[^_])_(?=[^_])", "-", name)])
    lookups = ", ".join(f"metadata[{_quoted(spelling)}]" for spelling in spellings)
    text = f"coalesce({lookups})" if len(spellings) > 1 else lookups
    if name == "_rs_":
        return Sql(f"try_cast({text} AS BIGINT)", "int", nullable=True)
    return Sql(text, "text", nullable=True)


def status_test(names: list[str]) -> Sql:
    """Returns the test that a URL has one of these statuses, given by Nutch's names."""
    ours = [_quoted(status) for status, name in STATUS_NAMES.items() if name in names]
    if unknown := sorted(set(names) - set(STATUS_NAMES.values())):
        raise JexlError(f"{unknown[0]!r} is not a CrawlDb status")
    return Sql(f"status IN ({', '.join(ours)})", "bool", compound=True)


class _Script:
    def __init__(
        self,
        variables: Variables,
        read_property: PropertyReader,
        warn: Warn,
        declared: Mapping[str, Sql],
    ) -> None:
        self._variables, self._read_property, self._warn = variables, read_property, warn
        self._declared = declared

    def run(self, statements: tuple[Node, ...]) -> Sql:
        """Returns what the first `return` gives, or else the last statement."""
        if not statements:
            return NULL
        first, rest = statements[0], statements[1:]
        if first.kind == "block":
            return self.run(first.parts + rest)
        if first.kind == "return":
            return self._value(first.parts[0])
        if first.kind == "if":
            condition, *branches = first.parts
            return _choice(self._value(condition), *(self.run((b, *rest)) for b in branches))
        if first.kind == "var":
            declared = {**self._declared, first.text: self._value(first.parts[0])}
            return _Script(self._variables, self._read_property, self._warn, declared).run(rest)
        value = self._value(first)
        return self.run(rest) if any(s.parts or s.kind != "block" for s in rest) else value

    def _value(self, node: Node) -> Sql:
        kind, parts, text = node
        if kind == "number":
            return _number(text)
        if kind == "string":
            return Sql(_quoted(text), "text")
        if kind == "name":
            known = self._declared.get(text) or _CONSTANTS.get(text)
            return known or self._variables(text, self._warn)
        if kind == "call" or kind in _SIGNS:
            return self._call(_SIGNS.get(kind, text), parts)
        if kind in _NEGATIONS:
            return self._value(Node("!", (Node(_NEGATIONS[kind], parts),)))
        if kind == "=~":
            return self._match(*parts)
        if kind in _COMPARISONS:
            return self._comparison(kind, *parts)
        if kind == "list":
            raise JexlError("a list may only follow =~ or !~")
        return self._operation(kind, *map(self._value, parts))

    def _operation(self, sign: str, *values: Sql) -> Sql:
        if sign in _LOGIC:
            return infix(_LOGIC[sign], "bool", *map(_as_truth, values))
        if sign == "?":
            return _choice(*values)
        if sign == "??":
            return call("coalesce({}, {})", _shared_kind(*values), *values)
        if sign == "?:":
            return _choice(_as_truth(values[0])._replace(nullable=False), *values)
        if sign == "negative":
            return infix("-{}", as_number(values[0]).kind, as_number(values[0]))
        if sign == "+" and any(value.kind == "text" for value in values):
            if any(value.kind == "text" and value.nullable for value in values):
                self._warn("+ joins metadata as text; multiply it by 1 to add it as a number")
            return call("concat({}, {})", "text", *map(_as_text, values))
        return self._arithmetic(sign, *map(as_number, values))

    def _arithmetic(self, sign: str, left: Sql, right: Sql) -> Sql:
        kind: SqlType = "int" if left.kind == right.kind == "int" else "double"
        if sign == "/" and kind == "int":
            self._warn("a division of whole numbers drops the fraction, as in JEXL")
            sign = "div"
        if sign in ("/", "div", "%") and not re.fullmatch(r"[1-9][0-9.]*D?", right.text):
            right = call("nullif({}, 0)", right.kind, right)._replace(nullable=True)
        if kind == "int" and left.text.isdigit():
            left = left._replace(text=f"{left.text}L")  # Spark's 32 bits would overflow
        return infix(f"{{}} {sign} {{}}", kind, left, right)

    def _comparison(self, sign: str, *parts: Node) -> Sql:
        left, right = map(self._value, parts)
        if sign in ("==", "!="):
            strings = [part.text for part in parts if part.kind == "string"]
            if STATUS in (left, right) and strings:
                test = status_test(strings)
                return test if sign == "==" else infix("NOT {}", "bool", test)
            if NULL in (left, right):
                template = "{} IS NULL" if sign == "==" else "{} IS NOT NULL"
                return infix(template, "bool", left if right == NULL else right)
        return infix(f"{{}} {_COMPARISONS[sign]} {{}}", "bool", *_alike(left, right))

    def _match(self, subject: Node, pattern: Node) -> Sql:
        value = self._value(subject)
        if pattern.kind == "string":  # JEXL matches the whole text, and both use Java's patterns
            whole = Sql(_quoted(rf"\A(?:{pattern.text})\z"), "text")
            return infix("{} RLIKE {}", "bool", _as_text(value), whole)
        if pattern.kind != "list" or not pattern.parts:
            raise JexlError("=~ must be followed by a pattern in quotes, or by a list")
        if value == STATUS and all(item.kind == "string" for item in pattern.parts):
            return status_test([item.text for item in pattern.parts])
        places = ", ".join("{}" for _ in pattern.parts)
        values = _alike(value, *map(self._value, pattern.parts))
        return infix(f"{{}} IN ({places})", "bool", *values)

    def _call(self, name: str, arguments: tuple[Node, ...]) -> Sql:
        if arguments[:1] == (Node("name", text="conf"),):
            return self._property(name, arguments[1:])
        if name == "matches" and len(arguments) == 2:
            return self._match(*arguments)
        template, kind = _TEXT_METHODS.get(name, ("", "null"))
        if not template or template.count("{}") != len(arguments):
            raise JexlError(f"{name}() has no equal")
        return call(template, kind, *(_as_text(self._value(each)) for each in arguments))

    def _property(self, getter: str, arguments: tuple[Node, ...]) -> Sql:
        kinds = [argument.kind for argument in arguments]
        if not re.fullmatch("get(Int|Long|Float|Double)", getter) or kinds[:-1] != ["string"]:
            raise JexlError(f"conf.{getter}() has no equal")
        name = arguments[0].text
        self._warn(f"conf.{getter}({name!r}) became today's value; in Nutch 1.22 it gives null")
        given = (self._read_property(name) or "").strip()
        if given and not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", given):
            raise JexlError(f"the property {name!r} is not a number")
        value = as_number(self._value(jexl.parse(given).parts[0] if given else arguments[1]))
        is_whole = getter in ("getInt", "getLong")
        return value if is_whole or value.kind == "double" else call("double({})", "double", value)


def _quoted(text: str) -> str:
    """Returns a string literal.

    `$` is escaped before a brace, where Spark would expand a variable.
    """
    escaped = re.sub(r"['\\]", r"\\\g<0>", text)
    return "'" + re.sub(r"[\x00-\x1f]|\$(?=\{)", lambda c: f"\\u{ord(c[0]):04x}", escaped) + "'"


def _number(literal: str) -> Sql:
    digits = literal.rstrip("lL")
    if digits.isdigit() and len(digits) < 19:
        if not re.fullmatch("0[0-9]+", digits):
            return Sql(digits, "int")
        raise JexlError(f"{literal} is octal")
    value = float(digits.rstrip("fFdD"))
    if value > 1e300:
        raise JexlError(f"{literal[:20]} is too large")
    return Sql(f"{value}D", "double")  # a plain 1.5 is a decimal, which overflows and rounds


def call(template: str, kind: SqlType, *arguments: Sql) -> Sql:
    text = _bounded(template.format(*(argument.text for argument in arguments)))
    return Sql(text, kind, any(argument.nullable for argument in arguments))


def infix(template: str, kind: SqlType, *operands: Sql) -> Sql:
    bare = (operand._replace(text=operand.operand) for operand in operands)
    return call(template, kind, *bare)._replace(compound=True)


def as_number(value: Sql) -> Sql:
    if value.kind == "text":
        return call("try_cast({} AS DOUBLE)", "double", value)._replace(nullable=True)
    return call("int({})", "int", value) if value.kind == "bool" else value


def _as_text(value: Sql) -> Sql:
    return value if value.kind == "text" else call("string({})", "text", value)


def _as_truth(value: Sql) -> Sql:
    if value.kind == "text":
        return infix("{} NOT IN ('', 'false')", "bool", value)
    if value.kind == "null":
        return call("boolean({})", "bool", value)
    return value if value.kind == "bool" else infix("{} <> 0", "bool", value)


def _shared_kind(*values: Sql) -> SqlType:
    kinds = {value.kind for value in values} - {"null"}
    if kinds == {"int", "double"}:
        return "double"
    if len(kinds) > 1:
        raise JexlError(f"it mixes results of the types {' and '.join(sorted(kinds))}")
    return kinds.pop() if kinds else "null"


def _alike(*values: Sql) -> tuple[Sql, ...]:
    """Returns values in one type, to compare. JEXL compares a number with anything as numbers."""
    kinds = {value.kind for value in values}
    if kinds & {"int", "double"}:
        return tuple(map(as_number, values))
    return tuple(map(_as_truth if "bool" in kinds else _as_text, values))


def _choice(condition: Sql, then: Sql, otherwise: Sql) -> Sql:
    """Returns a conditional that is null if its condition is, as an unknown variable is in JEXL."""
    kind, condition = _shared_kind(then, otherwise), _as_truth(condition)
    if condition.nullable:
        return call(
            "CASE {} WHEN true THEN {} WHEN false THEN {} END", kind, condition, then, otherwise
        )
    return call("if({}, {}, {})", kind, condition, then, otherwise)


def _bounded(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise JexlError(f"the rule would be longer than {MAX_LENGTH} characters")
    return text
