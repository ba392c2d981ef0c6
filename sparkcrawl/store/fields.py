"""Turns `[fields]` into typed columns of `documents`.

The files hold every value as text, in the one map `field_values`, so a field can be added, removed
or retyped with no change to them. A commit lists its columns, each with its key in that map. The
key changes with the field's definition, so a value that another definition gave is never shown.
"""

import re
from collections.abc import Mapping
from typing import Final

from sparkcrawl.config import Field
from sparkcrawl.errors import InputError
from sparkcrawl.store.state import FieldColumn

_NAME: Final = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
# Search engines and exports give these names to columns of their own.
_RESERVED: Final = re.compile(r"id|crawl_score|change|(?:fields|metadata)_.*")


def field_columns(fields: Mapping[str, Field]) -> tuple[FieldColumn, ...]:
    """Returns the fields' columns, or raises `InputError` for a field that cannot be one."""
    if not fields:
        return ()
    # Imported here, since `status` otherwise needs neither Arrow nor a parser.
    from sparkcrawl.store.schema import DOCUMENTS
    from sparkcrawl.web.extract.field_types import field_type
    from sparkcrawl.web.extract.fields import Fields

    taken = set(DOCUMENTS.names)
    for name in fields:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"fields.{name!r}: a name is a letter, then up to 63 letters, digits or underscores"
            )
        if name.lower() in taken or _RESERVED.fullmatch(name.lower()):
            raise InputError(f"fields.{name}: the name {name.lower()} is taken; choose another")
        taken.add(name.lower())
    Fields(fields)
    return tuple(
        FieldColumn(name, str(field_type(field.type)), field.key(name))
        for name, field in fields.items()
    )


def in_spark(column: FieldColumn) -> str:
    """Returns Spark SQL for a field's column, given a row of `documents` as it is stored."""
    value = f"try_element_at(field_values, '{column.key}')"
    if column.type.startswith("array"):
        value = f"from_json({value}, 'array<string>')"
    return f"CAST({value} AS {column.type.replace('timestamp', 'timestamp_ltz')}) `{column.name}`"
