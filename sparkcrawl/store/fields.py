"""Turns `[fields]` into typed columns of `documents`.

The files hold every value as text, in the one map `field_values`, so a field can be added, removed
or retyped with no change to them. A commit lists its columns, each with its key in that map. The
key changes with the field's definition, so a value that another definition gave is never shown.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Final

from sparkcrawl.config import Field
from sparkcrawl.errors import InputError
from sparkcrawl.store.dialects import SPARK, Dialect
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


def typed_columns(columns: Iterable[FieldColumn], sql: Dialect = SPARK) -> list[str]:
    """Returns SQL for the fields' columns, given rows of `documents` as they are stored."""
    values = {each: f"field_values['{each.key}']" for each in columns}
    return [
        f"{sql.from_text(it, each.type)} AS {sql.name(each.name)}" for each, it in values.items()
    ]
