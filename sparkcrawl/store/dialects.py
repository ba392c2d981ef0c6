"""The few things that Spark SQL and DuckDB spell differently, so that a rule is written once."""

from abc import ABC, abstractmethod
from typing import Final


class Dialect(ABC):
    explode: str  # the function that gives a row for each item of an array

    @abstractmethod
    def name(self, column: str) -> str:
        """Returns a column's name, quoted."""

    @abstractmethod
    def text(self, value: str) -> str:
        """Returns a literal for any text."""

    @abstractmethod
    def array(self, *items: str) -> str: ...

    @abstractmethod
    def struct(self, /, **fields: str) -> str: ...

    @abstractmethod
    def each(self, value: str) -> str:
        """Returns a function of an array's item, which `value` knows as `it`."""

    @abstractmethod
    def transform(self, array: str, value: str) -> str: ...

    @abstractmethod
    def from_text(self, text: str, kind: str) -> str:
        """Returns a text as a value of a type, which is in Spark's words. An array is in JSON."""

    def filter(self, array: str, condition: str) -> str:
        return f"filter({array}, {self.each(condition)})"


class _Spark(Dialect):
    explode = "explode"

    def name(self, column: str) -> str:
        return "`{}`".format(column.replace("`", "``"))

    def text(self, value: str) -> str:
        from sparkcrawl.spark.sql import text  # it loads pyarrow, which `status` need not

        return text(value)

    def array(self, *items: str) -> str:
        return f"array({', '.join(items)})"

    def struct(self, /, **fields: str) -> str:
        return f"named_struct({', '.join(f'{name!r}, {it}' for name, it in fields.items())})"

    def each(self, value: str) -> str:
        return f"it -> {value}"

    def transform(self, array: str, value: str) -> str:
        return f"transform({array}, {self.each(value)})"

    def from_text(self, text: str, kind: str) -> str:
        value = f"from_json({text}, 'array<string>')" if kind.startswith("array") else text
        return f"CAST({value} AS {kind.replace('timestamp', 'timestamp_ltz')})"


class _DuckDB(Dialect):
    explode = "unnest"

    def name(self, column: str) -> str:
        return '"{}"'.format(column.replace('"', '""'))

    def text(self, value: str) -> str:
        return "'{}'".format(value.replace("'", "''"))

    def array(self, *items: str) -> str:
        return f"[{', '.join(items)}]"

    def struct(self, /, **fields: str) -> str:
        return f"{{{', '.join(f'{self.text(name)}: {it}' for name, it in fields.items())}}}"

    def each(self, value: str) -> str:
        return f"lambda it: {value}"

    def transform(self, array: str, value: str) -> str:
        return f"list_transform({array}, {self.each(value)})"

    def from_text(self, text: str, kind: str) -> str:
        if kind.startswith("array"):
            text, kind = f"""from_json({text}, '["VARCHAR"]')""", f"{kind[len('array<') : -1]}[]"
        return f"CAST({text} AS {kind.replace('timestamp', 'timestamptz')})"


SPARK: Final[Dialect] = _Spark()
DUCKDB: Final[Dialect] = _DuckDB()
