"""Turns documents into upserts and deletions, and speaks the APIs of OpenSearch and Solr."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Final, Literal, NamedTuple, Protocol
from urllib.parse import urlencode

import pyarrow as pa

from sparkcrawl.bridges.search.server import FORBIDDEN, TRANSIENT_STATUSES, EngineClient, describe
from sparkcrawl.store.schema import (
    BOOL,
    CATALOG,
    DOCUMENTS,
    DOUBLE,
    INT,
    LONG,
    SCORE,
    TEXT,
    TEXT_MAP,
    TEXTS,
    TIME,
)
from sparkcrawl.store.state import FieldColumn
from sparkcrawl.web.extract.field_types import field_type
from sparkcrawl.web.extract.json_ld import listed

FieldType = Literal[
    "text", "keyword", "stored", "time", "integer", "long", "float", "double", "boolean"
]
Document = dict[str, Any]

_FULL_TEXT: Final = ("title", "text", "main_text", "description", "anchors")
_SPECIAL: Final[dict[str, FieldType]] = {**dict.fromkeys(_FULL_TEXT, "text"), "json_ld": "stored"}
_NOT_SENT: Final = ("encoding", "latency_ms", *CATALOG["documents"].hidden)
_RENAMED: Final = {"score": "crawl_score"}  # Solr keeps the name `score` for relevance
_FIELD_TYPES: Final[dict[pa.DataType, FieldType]] = {
    TEXT: "keyword",
    TEXTS: "keyword",
    TIME: "time",
    INT: "integer",
    LONG: "long",
    SCORE: "float",
    DOUBLE: "float",
    BOOL: "boolean",
}
_SENT: Final = [column for column in DOCUMENTS if column.name not in _NOT_SENT]

MAPS: Final = tuple(column.name for column in _SENT if column.type == TEXT_MAP)
LISTS: Final = tuple(column.name for column in _SENT if column.type == TEXTS)
FIELDS: Final[dict[str, FieldType]] = {
    _RENAMED.get(each.name, each.name): _SPECIAL.get(each.name, _FIELD_TYPES[each.type])
    for each in _SENT
    if each.name not in MAPS
}

_OF_SQL_TYPES: Final[dict[str, FieldType]] = {
    **dict.fromkeys(("tinyint", "smallint", "int"), "integer"),
    **dict.fromkeys(("double", "decimal"), "double"),
    **dict.fromkeys(("date", "timestamp"), "time"),
    "string": "keyword",
    "bigint": "long",
    "float": "float",
    "boolean": "boolean",
}
# The other types whose values a type takes as they are. Any other would refuse them, or cut them.
_ALSO_TAKES: Final[dict[FieldType, tuple[FieldType, ...]]] = {
    "long": ("integer",),
    "double": ("integer", "float"),
}

_MAX_TERM_BYTES = 32_766  # Solr refuses a document that has a longer string
MAX_ID_BYTES = 512  # the limit of OpenSearch and Elasticsearch
ROWS_AT_ONCE = 100

_OPENSEARCH_TYPES: Final[dict[str, dict[str, Any]]] = {
    "text": {"type": "text"},
    "keyword": {"type": "keyword", "ignore_above": 8191},  # a longer term would cost the document
    "stored": {"type": "text", "index": False},
    "double": {"type": "double"},
    "time": {"type": "date"},
    "integer": {"type": "integer"},
    "long": {"type": "long"},
    "float": {"type": "float"},
    "boolean": {"type": "boolean"},
}
_OPENSEARCH_NAMES = {kind: mapping["type"] for kind, mapping in _OPENSEARCH_TYPES.items()}
_OPENSEARCH_FIELDS = {name: _OPENSEARCH_TYPES[kind] for name, kind in FIELDS.items()}
# With date detection, one value that looks like a date would shut all others out of a user's field.
_OPENSEARCH_MAPPINGS = {"date_detection": False, "properties": _OPENSEARCH_FIELDS}

_NDJSON = "application/x-ndjson"
# Errors that come with status 400, as a bad document's does, but are the index's fault.
_INDEX_FAULT = re.compile(r"index_closed|illegal_argument_exception: no write index is defined")

# Field types of Solr's `_default` configset.
_SOLR_TYPES = {
    "text": "text_general",
    "keyword": "string",
    "stored": "text_general",
    "double": "pdouble",
    "time": "pdate",
    "integer": "pint",
    "long": "plong",
    "float": "pfloat",
    "boolean": "boolean",
}
_SOLR_FIELDS = {name: _SOLR_TYPES[kind] for name, kind in FIELDS.items()}
_SOLR_DYNAMIC_FIELDS = {f"{name}_*": _SOLR_TYPES["text"] for name in MAPS}


class IndexAction(NamedTuple):
    """An action is an upsert or a deletion, in the engine's own format."""

    url: str
    command: bytes
    is_deletion: bool


class Refusal(NamedTuple):
    change: IndexAction
    reason: str
    passing: bool = False  # the server may take the same change later


class Engine(Protocol):
    """This is what indexing asks of a search engine."""

    def prepare(self, fields: Sequence[FieldColumn]) -> None:
        """Creates what is missing of the index, of our fields and of the user's `fields`."""

    def count_missing(self, identifiers: Sequence[str]) -> int:
        """Returns how many of these documents the index does not hold."""

    def command(self, identifier: str, document: Document | None) -> bytes:
        """Returns an upsert or, with no document, a deletion."""

    def write(self, changes: Sequence[IndexAction]) -> list[Refusal]:
        """Sends one request. Raises `BatchRefusedError` if the reply blames no single change."""

    def finish(self) -> None:
        """Makes all changes visible to searches."""


class BatchRefusedError(Exception):
    """The server refused a whole batch as too large or malformed. Its halves may pass."""


def changes_of(
    batches: Iterable[pa.RecordBatch], engine: Engine, fields: Sequence[FieldColumn]
) -> Iterator[IndexAction]:
    for batch in batches:
        for start in range(0, batch.num_rows, ROWS_AT_ONCE):
            for row in batch.slice(start, ROWS_AT_ONCE).to_pylist():
                document = None if row["_deleted"] else _document(row) | _field_values(row, fields)
                command = engine.command(identifier_of(row["url"]), document)
                yield IndexAction(row["url"], command, is_deletion=document is None)


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def identifier_of(url: str) -> str:
    encoded = url.encode()
    return url if len(encoded) <= MAX_ID_BYTES else hashlib.sha256(encoded).hexdigest()


def _document(row: dict[str, Any]) -> Document:
    row |= {field: row[column] for column, field in _RENAMED.items()}
    fields = {
        name: _utc(row[name]) if kind == "time" else row[name]
        for name, kind in FIELDS.items()
        if row[name] not in (None, [])
    }
    return fields | {name: dict(row[name]) for name in MAPS if row[name]}


def _kind(field: FieldColumn) -> FieldType:
    return _OF_SQL_TYPES[field_type(field.type).name]


def _field_values(row: dict[str, Any], fields: Sequence[FieldColumn]) -> Document:
    """Returns the row's `[fields]` as JSON has them. An engine has no use for a null."""
    stored, document = dict(row["field_values"] or ()), {}
    for field in fields:
        if (text := stored.get(field.key)) is None:
            continue
        if not field_type(field.type).is_array:
            document[field.name] = _typed(text, _kind(field))
        elif values := [_typed(it, _kind(field)) for it in json.loads(text) if it is not None]:
            document[field.name] = values
    return document


def _typed(text: str, kind: FieldType) -> Any:
    if kind == "time":
        return _utc(datetime.fromisoformat(text).replace(tzinfo=UTC))
    return text if kind == "keyword" else json.loads(text)


def _check_type(
    server: EngineClient, field: FieldColumn, present: str | None, names: Mapping[Any, str]
) -> None:
    """Refuses a field that the index knows by another of our types, which no engine can change.

    `names` has the engine's name for each of our types. Any other type is its owner's choice.
    """
    wanted = _kind(field)
    ours = [kind for kind in _OF_SQL_TYPES.values() if names[kind] == present]
    if ours and wanted not in (ours[0], *_ALSO_TAKES.get(ours[0], ())):
        raise server.error(
            f"the index has {field.name} as {present}, but fields.{field.name} needs "
            f"{names[wanted]}: rename the field, or give index.url a new index"
        )


def _utc(time: datetime) -> str:
    """Returns a time as text in UTC. Spark labels times with the session's zone."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class OpenSearch:
    """Speaks the bulk API, which OpenSearch and Elasticsearch share."""

    def __init__(self, server: EngineClient) -> None:
        self._server = server

    def prepare(self, fields: Sequence[FieldColumn]) -> None:
        """Creates a missing index. A user who may only write cannot look, and takes it as it is."""
        reply = self._server.request("GET", "/_count")
        if reply.status == 404:
            reply = self._server.request("PUT", "", to_json({"mappings": _OPENSEARCH_MAPPINGS}))
            if "resource_already_exists" not in reply.problem:
                self._server.expect(reply, "acknowledged")
        elif reply.status != FORBIDDEN:
            self._server.expect(reply, "count")
        if reply.status != FORBIDDEN:
            self._add_new_fields(fields)

    def count_missing(self, identifiers: Sequence[str]) -> int:
        query = to_json({"query": {"ids": {"values": identifiers}}})
        reply = self._server.request("POST", "/_count", query)
        if reply.status == FORBIDDEN:
            return self._count_missing_by_updates(identifiers)
        return max(len(identifiers) - int(self._server.expect(reply, "count")), 0)

    def command(self, identifier: str, document: Document | None) -> bytes:
        if document is None:
            return to_json({"delete": {"_id": identifier}}) + b"\n"
        return b"%b\n%b\n" % (to_json({"index": {"_id": identifier}}), to_json(document))

    def write(self, changes: Sequence[IndexAction]) -> list[Refusal]:
        body = b"".join(change.command for change in changes)
        reply = self._server.request("POST", "/_bulk", body, _NDJSON)
        if reply.status == 413:
            raise BatchRefusedError(reply.problem)
        items = self._server.expect(reply, "items")
        results = [result for item in items for result in item.values()]
        if len(results) != len(changes):
            raise self._server.error(f"{len(results)} results came for {len(changes)} changes")
        pairs = zip(changes, results, strict=True)
        return [self._refusal(change, result) for change, result in pairs if "error" in result]

    def finish(self) -> None:
        """Refreshes the index. Without that right, the changes show at its own next refresh."""
        reply = self._server.request("POST", "/_refresh")
        if reply.status != FORBIDDEN:
            self._server.expect(reply, "_shards")

    def _count_missing_by_updates(self, identifiers: Sequence[str]) -> int:
        """Counts by empty updates, which change nothing and need only the right to write."""
        updates = (to_json({"update": {"_id": each}}) + b'\n{"doc":{}}\n' for each in identifiers)
        reply = self._server.request("POST", "/_bulk", b"".join(updates), _NDJSON)
        return sum(item["update"]["status"] == 404 for item in self._server.expect(reply, "items"))

    def _add_new_fields(self, fields: Sequence[FieldColumn]) -> None:
        """Maps the user's `fields` that are new, and in an index that we made, our own too.

        A refusal is no error: the engine then guesses their types.
        """
        reply = self._server.request("GET", "/_mapping")
        for index in reply.content.values() if reply.status == 200 else ():
            mappings = index.get("mappings", {}) if isinstance(index, dict) else {}
            present = mappings.get("properties", {})
            is_ours = mappings.get("date_detection") is False and "crawl_score" in present
            wanted = dict(_OPENSEARCH_FIELDS) if is_ours else {}
            for field in fields:
                wanted[field.name] = _OPENSEARCH_TYPES[_kind(field)]
                if is_ours:
                    known = present.get(field.name, {}).get("type")
                    _check_type(self._server, field, known, _OPENSEARCH_NAMES)
            if missing := {name: kind for name, kind in wanted.items() if name not in present}:
                self._server.request("PUT", "/_mapping", to_json({"properties": missing}))

    def _refusal(self, change: IndexAction, result: dict[str, Any]) -> Refusal:
        status, reason = result.get("status"), describe(result["error"])
        if status in TRANSIENT_STATUSES or status == 409:
            return Refusal(change, reason, passing=True)
        if status == 400 and not change.is_deletion and not _INDEX_FAULT.match(reason):
            return Refusal(change, reason)
        # The index is at fault and not the document, which must not be written off.
        raise self._server.error(f"HTTP {status} {reason}")


class Solr:
    """Speaks Solr's JSON update and schema APIs."""

    def __init__(self, server: EngineClient) -> None:
        self._server = server

    def prepare(self, fields: Sequence[FieldColumn]) -> None:
        """Adds the fields that the schema lacks, and leaves the others as their owner made them."""
        if missing := self._missing(fields):
            reply = self._server.request("POST", "/schema", to_json(missing))
            # Another crawl may have added them first.
            if reply.status != 200 and (missing := self._missing(fields)):
                names = ", ".join(field["name"] for each in missing.values() for field in each)
                raise self._server.error(f"cannot add the fields {names}: {reply.problem}")

    def count_missing(self, identifiers: Sequence[str]) -> int:
        """Counts the missing documents, or none for a user who may not search."""
        query = {
            "q": r'{!terms f=id separator="\n" v=$wanted}',
            "wanted": "\n".join(identifiers),
            "defType": "lucene",
            "expandMacros": "false",  # or `${…}` in a URL would be replaced
            "rows": 0,
            "wt": "json",
        }
        form = "application/x-www-form-urlencoded"
        reply = self._server.request("POST", "/select", urlencode(query).encode(), form)
        if reply.status == FORBIDDEN:
            return 0
        return max(len(identifiers) - int(self._server.expect(reply, "response")["numFound"]), 0)

    def command(self, identifier: str, document: Document | None) -> bytes:
        if document is None:
            return b'"delete":' + to_json({"id": identifier})
        fields = {
            name: value
            for name, value in document.items()
            if name in FIELDS or (name not in MAPS and not _is_too_long(value))
        }
        for name in MAPS:
            fields |= {f"{name}_{part}": value for part, value in document.get(name, {}).items()}
        return b'"add":' + to_json({"doc": {"id": identifier, **fields}})

    def write(self, changes: Sequence[IndexAction]) -> list[Refusal]:
        body = b"{%b}" % b",".join(change.command for change in changes)
        reply = self._server.request("POST", "/update", body)
        if reply.status in (400, 413):  # Solr stops at the first bad document
            raise BatchRefusedError(reply.problem)
        # Only a core with a tolerant update chain goes on, and lists what it left out.
        errors = self._server.expect(reply, "responseHeader").get("errors")
        if errors:
            raise BatchRefusedError(describe(errors[0].get("message")))
        return []

    def finish(self) -> None:
        reply = self._server.request("POST", "/update", to_json({"commit": {}}))
        self._server.expect(reply, "responseHeader")

    def _missing(self, fields: Sequence[FieldColumn]) -> dict[str, list[dict[str, Any]]]:
        """Returns the commands that would add the missing fields to the schema."""
        reply = self._server.request("GET", "/schema")
        if reply.status == 404:
            raise self._server.error("there is no such core or collection; create it first")
        schema = self._server.expect(reply, "schema")
        present = schema.get("fields", ())
        known = {each["name"]: each for each in present}
        arrays = [field.name for field in fields if field_type(field.type).is_array]
        for field in fields:
            found = known.get(field.name, {})
            _check_type(self._server, field, found.get("type"), _SOLR_TYPES)
            if field.name in arrays and found.get("multiValued") is False:
                raise self._server.error(
                    f"the index takes one value of {field.name}, but fields.{field.name} is an "
                    "array: rename the field, or give index.url a new index"
                )
        wanted = _SOLR_FIELDS | {field.name: _SOLR_TYPES[_kind(field)] for field in fields}
        commands = {
            "add-field": _solr_definitions(wanted, present, (*LISTS, *arrays)),
            "add-dynamic-field": _solr_definitions(
                _SOLR_DYNAMIC_FIELDS, schema.get("dynamicFields", ())
            ),
        }
        return {command: fields for command, fields in commands.items() if fields}


def _is_too_long(value: Any) -> bool:
    return any(isinstance(it, str) and len(it.encode()) > _MAX_TERM_BYTES for it in listed(value))


def _solr_definitions(
    wanted: dict[str, str], present: Sequence[dict[str, Any]], lists: Sequence[str] = ()
) -> list[dict[str, Any]]:
    names = {field["name"] for field in present}
    return [
        {"name": name, "type": kind, "stored": True, "multiValued": name in lists}
        | ({"indexed": False} if FIELDS.get(name) == "stored" else {})
        for name, kind in wanted.items()
        if name not in names
    ]
