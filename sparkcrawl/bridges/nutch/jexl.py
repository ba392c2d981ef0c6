"""Parses the part of Commons JEXL that Nutch's expressions use."""

import re
from datetime import datetime
from typing import NamedTuple

MAX_LENGTH = 10_000

_TOKEN = re.compile(
    r"""(?P<space>\s+|(?://|\#\#)[^\n]*|/\*.*?\*/)
    |(?P<date>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)
    |(?P<number>\d+(?:\.\d+)?(?:[eE][+-]?\d+)?[lLfFdD]?(?!\w))
    |(?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |(?P<name>[A-Za-z_]\w*)
    |(?P<sign>&&|\|\||[=!][=~^$]|[<>]=|\?[?:]|[-+*/%<>!?:=.,;(){}\[\]])""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_WORDS = {
    "and": "&&", "or": "||", "not": "!", "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
    "gt": ">", "ge": ">=", "div": "/", "mod": "%", "let": "var", "const": "var",
    "var": "var", "if": "if", "else": "else", "return": "return",
}  # fmt: skip
_LEVELS = (
    ("||",),
    ("&&",),
    ("==", "!="),
    ("<", "<=", ">", ">=", "=~", "!~", "=^", "!^", "=$", "!$"),
    ("+", "-"),
    ("*", "/", "%"),
)
_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r", "\\": "\\"}


class JexlError(Exception):
    """An expression is malformed, or uses something with no equal in a rule."""


class Node(NamedTuple):
    """A node is a part of the syntax tree.

    `kind` is an operator, or: number, string, name, call, list, block, if, var, return.
    """

    kind: str
    parts: tuple["Node", ...] = ()
    text: str = ""


def parse(source: str) -> Node:
    if len(source) > MAX_LENGTH:
        raise JexlError(f"it is longer than {MAX_LENGTH} characters")
    return _Parser(_tokens(source)).block("end")


def _tokens(source: str) -> list[Node]:
    tokens, at = [], 0
    while at < len(source):
        found = _TOKEN.match(source, at)
        if not found:
            raise JexlError(f"unexpected {source[at : at + 20]!r}")
        if found.lastgroup != "space":
            tokens.append(_token(str(found.lastgroup), found[0]))
        at = found.end()
    return [*tokens, Node("end", text="end")]


def _token(kind: str, text: str) -> Node:
    if kind == "date":
        try:
            return Node("number", text=str(int(datetime.fromisoformat(text).timestamp()) * 1000))
        except ValueError:
            raise JexlError(f"{text} is not a date") from None
    if kind == "string":
        return Node(kind, text=_unquoted(text))
    return Node(text if kind == "sign" else _WORDS.get(text, kind), text=text)


def _unquoted(literal: str) -> str:
    """Returns a string literal's value. JEXL keeps a backslash that escapes nothing."""

    def unescape(escape: re.Match[str]) -> str:
        if len(escape[1]) > 1:
            return chr(int(escape[1][1:], 16))
        return escape[1] if escape[1] == literal[0] else _ESCAPES.get(escape[1], escape[0])

    text = re.sub(r"\\(u[0-9A-Fa-f]{4}|.)", unescape, literal[1:-1], flags=re.DOTALL)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class _Parser:
    def __init__(self, tokens: list[Node]) -> None:
        self._tokens = tokens[::-1]

    def block(self, closer: str) -> Node:
        statements = []
        while not self._take(closer):
            if not self._take(";"):
                statements.append(self._statement())
        return Node("block", tuple(statements))

    def _take(self, *kinds: str) -> Node | None:
        return self._tokens.pop() if self._tokens[-1].kind in kinds else None

    def _expect(self, *kinds: str) -> Node:
        if token := self._take(*kinds):
            return token
        raise JexlError(f"unexpected {self._tokens[-1].text[:20]!r}")

    def _statement(self) -> Node:
        if self._take("{"):
            return self.block("}")
        if self._take("if"):
            self._expect("(")
            (condition,) = self._items(")", count=1)
            then = self._statement()
            otherwise = self._statement() if self._take("else") else Node("block")
            return Node("if", (condition, then, otherwise))
        if self._take("var"):
            name = self._expect("name").text
            self._expect("=")
            statement = Node("var", (self._expression(),), name)
        elif self._take("return"):
            statement = Node("return", (self._expression(),))
        else:
            statement = self._expression()
        if self._tokens[-1].kind not in ("}", "else", "end"):
            self._expect(";")
        return statement

    def _expression(self) -> Node:
        left = self._binary(0)
        if operator := self._take("?:", "??"):
            return Node(operator.kind, (left, self._expression()))
        if self._take("?"):
            then = self._expression()
            self._expect(":")
            return Node("?", (left, then, self._expression()))
        return left

    def _binary(self, level: int) -> Node:
        if level == len(_LEVELS):
            return self._unary()
        left = self._binary(level + 1)
        while operator := self._take(*_LEVELS[level]):
            left = Node(operator.kind, (left, self._binary(level + 1)))
        return left

    def _unary(self) -> Node:
        if operator := self._take("!", "-"):
            return Node("!" if operator.kind == "!" else "negative", (self._unary(),))
        value = self._primary()
        while self._take("."):
            name = self._expect("name").text
            if self._take("("):
                value = Node("call", (value, *self._items(")")), name)
            elif value.kind == "name":
                value = Node("name", text=f"{value.text}.{name}")  # as in `pct95._rs_`
            else:
                raise JexlError(f"unexpected {name!r}")
        return value

    def _primary(self) -> Node:
        token = self._expect("number", "string", "name", "(", "[")
        if token.kind == "(":
            return self._items(")", count=1)[0]
        if token.kind == "[":
            return Node("list", self._items("]"))
        if token.kind == "name" and self._take("("):
            return Node("call", self._items(")"), token.text)
        return token

    def _items(self, closer: str, count: int | None = None) -> tuple[Node, ...]:
        items = [self._expression()] if count or self._tokens[-1].kind != closer else []
        while not count and self._take(","):
            items.append(self._expression())
        self._expect(closer)
        return tuple(items)
