"""Reads settings from TOML files, mappings and `--set`, and lays them over one another.

A *layer* is one such source, with nested or dotted names. It is taken apart into *entries*: a path
and a value for each setting, or for each item of a table such as `fetch.headers`. Each of the
user's `fields` is such a table, under a name that the user chooses.
"""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from sparkcrawl.config import Config, Field, SettingPath, name_of
from sparkcrawl.errors import InputError
from sparkcrawl.textfiles import decode_file
from sparkcrawl.values import InlineTable, convert, is_none

T = TypeVar("T")

_FIELDS = "fields"
_FIELD_OPTIONS = get_type_hints(Field, include_extras=True)


def load_config(*layers: Mapping[str, Any]) -> Config:
    """Builds a `Config`. Later layers win: a list is replaced whole, a table entry by entry."""
    given = overlay(each for layer in layers for each in entries(layer))
    return build_config({path: typed(path, value) for path, value in given.items()})


def entries(layer: Mapping[str, Any]) -> Iterator[tuple[SettingPath, Any]]:
    """Yields a layer's entries.

    An entry for a whole table empties it. Its value is None, or the one value that a setting such
    as `fetch.concurrency` takes in place of a table.
    """
    return (each for leaf in _leaves(layer) for each in _leaf_entries(*leaf))


def overlay(given: Iterable[tuple[SettingPath, T]]) -> dict[SettingPath, T]:
    """Returns the entries that no later one replaces, in order."""
    kept: dict[SettingPath, T] = {}
    for path, value in given:
        if _is_whole_table(path):
            kept = {other: it for other, it in kept.items() if other[:2] != path}
        elif path[2:] and path[:2] in kept and _takes_one_value(path):
            del kept[path[:2]]
        kept[path] = value
    return kept


def typed(path: SettingPath, value: Any) -> Any:
    """Returns an entry's value, checked and in the type of its setting."""
    if path[0] == _FIELDS:
        return convert(_FIELD_OPTIONS[path[2]], value, ".".join(path)) if path[2:] else None
    kind = setting_kinds()[name_of(path)]
    if _is_whole_table(path):
        return None if value is None else convert(get_args(kind)[0], value, ".".join(path))
    for _ in path[2:]:
        kind = _item_kind(kind)
    return convert(kind, value, ".".join(path))


def build_config(values: Mapping[SettingPath, Any]) -> Config:
    """Builds a `Config` of typed entries, as `overlay` leaves them."""
    sections: dict[str, Any] = {section: {} for section in (*_sections(), _FIELDS)}
    for path, value in values.items():
        table = sections
        for parent in path[:-1]:
            table = table.setdefault(parent, {})
        table[path[-1]] = {} if _is_whole_table(path) and value is None else value
    fields = {name: Field(**options) for name, options in sections[_FIELDS].items() if options}
    built = {name: section(**sections[name]) for name, section in _sections().items()}
    return Config(**built, fields=fields)


def default_of(path: SettingPath) -> Any:
    return _defaults().get(path)


def non_defaults(config: Config) -> Iterator[tuple[SettingPath, Any]]:
    given = entries(asdict(config))
    return ((path, it) for path, it in given if it != default_of(path) or path[0] == _FIELDS)


def is_under(path: SettingPath, name: str) -> bool:
    """Tells whether a dotted name is that of an entry, or of a table or section that holds it."""
    return f"{'.'.join(path)}.".startswith(f"{'.'.join(_split(name))}.")


def check_name(name: str) -> None:
    """Raises `InputError` unless a dotted name is a section, a setting or a part of a table."""
    if name not in (*_sections(), _FIELDS):
        _check_path(_split(name))


@cache
def setting_kinds() -> Mapping[str, Any]:
    """Returns the type of every setting, by its dotted name."""
    return {
        f"{section}.{name}": kind
        for section, owner in _sections().items()
        for name, kind in get_type_hints(owner, include_extras=True).items()
    }


def parse_assignment(text: str) -> dict[str, Any]:
    """Returns the layer that one `--set` gives. Its value is still text."""
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise InputError(f"a setting is written section.key=value, not {text!r}")
    return {name.strip(): value.strip()}


def parse_toml(data: bytes, name: str) -> dict[str, Any]:
    """Returns the layer that a settings file gives."""
    text = decode_file(data, name).rstrip("\x1a")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{name}: lists or tables are nested too deeply") from None
    except ValueError as error:
        # The line itself is not shown, as it may hold a password.
        cause, _, place = str(error).partition(" (at ")
        lines = text.rstrip("\n").split("\n")
        found = re.match(r"line (\d+)", place)
        number = min(int(found[1]), len(lines)) if found else len(lines)
        hint = _syntax_hint(cause, lines[number - 1])
        raise InputError(f"{name}, line {number}: not valid TOML: {cause}{hint}") from None


def _syntax_hint(cause: str, line: str) -> str:
    if re.search("[“”„‘’]", line):
        return "; use straight quotes, not curly ones"
    if "\xa0" in line:
        return "; the line holds a no-break space"
    if "\\" in cause:
        return "; put text with backslashes in 'single quotes'"
    if re.search(r"= *\d+,\d", line):
        return "; write numbers with a decimal point and no commas"
    if re.search(r"= *[0-9.]*[A-Za-z/]", line):
        return '; text and durations need quotes, such as "24h"'
    return ""


def to_toml(settings: Mapping[str, Any]) -> str:
    """Returns a file that loads as `settings` does. TOML has no null, so None becomes "none"."""
    import tomli_w

    sections: dict[str, dict[str, Any]] = {}
    for dotted, value in settings.items():
        section, dot, name = dotted.partition(".")
        for setting, given in ({name: value} if dot else value).items():
            sections.setdefault(section, {})[setting] = "none" if given is None else given
    return tomli_w.dumps(sections)


@cache
def _sections() -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(Config).items() if name != _FIELDS}


@cache
def _defaults() -> dict[SettingPath, Any]:
    return dict(entries(asdict(Config())))


def _split(dotted: str) -> SettingPath:
    return tuple(name.strip("\"'") for name in dotted.split("."))


def _leaves(table: Mapping[str, Any], above: SettingPath = ()) -> Iterator[tuple[SettingPath, Any]]:
    for name, value in table.items():
        path = (*above, *(_split(str(name)) if len(above) < 2 else [str(name).strip("\"'")]))
        if path[0] == _FIELDS and len(path) == 2:
            yield from _field_leaves(path, value)
        elif isinstance(value, Mapping):
            yield from _leaves(value, path)
        else:
            yield path, value


def _field_leaves(path: SettingPath, value: Any) -> Iterator[tuple[SettingPath, Any]]:
    """Yields a field's options. A table that says where the value lies replaces the whole field."""
    name = ".".join(path)
    if isinstance(value, str) and value.startswith("{"):
        value = convert(InlineTable, value, name)
    if is_none(value):
        yield path, None
    elif not isinstance(value, Mapping) or not value:
        raise InputError(f'{name} is a table, such as {{css = ".price", type = "decimal(10,2)"}}')
    else:
        if not {"css", "xpath", "json_ld"}.isdisjoint(value):
            yield path, None
        yield from _leaves(value, path)


def _leaf_entries(path: SettingPath, value: Any) -> Iterator[tuple[SettingPath, Any]]:
    _check_path(path)
    if path[0] == _FIELDS:
        yield path, value
        return
    name, inner = name_of(path), path[2:]
    depth = _table_depth(setting_kinds()[name])
    if not depth:
        yield path, value
    elif isinstance(value, str) and value.startswith("{") and value.endswith("}") and not inner:
        for leaf in _leaves(convert(InlineTable, value, name), path):
            yield from _leaf_entries(*leaf)
    elif not inner and is_none(value):
        yield path, None
    elif not inner and _takes_one_value(path):
        yield path, value
    elif len(inner) < depth:
        raise InputError(f"{name} is a table: set {name}{'.NAME' * depth}=VALUE")
    else:
        outer = len(inner) - depth + 1  # spare dots belong to the outermost name, often a host's
        yield (*path[:2], ".".join(inner[:outer]), *inner[outer:]), value


def _check_path(path: SettingPath) -> None:
    if path[0] == _FIELDS:
        if len(path) != 2 and ".".join(path[2:]) not in _FIELD_OPTIONS:
            raise InputError(
                f"unknown setting {'.'.join(path)!r}; fields.NAME takes {', '.join(_FIELD_OPTIONS)}"
            )
        return
    kind = setting_kinds().get(name_of(path))
    if kind is None or (path[2:] and not _table_depth(kind)):
        name = ".".join(path)
        raise InputError(f"unknown setting {name!r}; did you mean {_nearest(name.lower())}?")


def _nearest(name: str) -> str:
    """Returns the same name in another section, or else the setting that is spelt most alike."""

    def likeness(known: str) -> tuple[bool, float]:
        same_name = known.partition(".")[2] == name.rpartition(".")[2]
        return same_name, difflib.SequenceMatcher(None, known, name[:100]).ratio()

    return max(setting_kinds(), key=likeness)


def _is_whole_table(path: SettingPath) -> bool:
    kind = setting_kinds().get(name_of(path))
    return len(path) == 2 and (path[0] == _FIELDS or _table_depth(kind) > 0)


def _table_depth(kind: Any) -> int:
    item = _item_kind(kind)
    return 1 + _table_depth(item) if item else 0


def _item_kind(kind: Any) -> Any:
    """Returns the type of a table's values, or None if `kind` allows no table."""
    table = get_args(kind)[-1] if get_origin(kind) is Union else kind
    return get_args(table)[1] if get_origin(table) is Mapping else None


def _takes_one_value(path: SettingPath) -> bool:
    """Tells whether a table's setting may be given one value instead."""
    return get_origin(setting_kinds().get(name_of(path))) is Union
