"""Writes `docs/settings.md` and `conf/crawl.toml` from the docstrings in `sparkcrawl/config.py`.

Run it from the repository's root, as `python -m docs.generate_settings`.
"""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from sparkcrawl.config import Config, Field
from sparkcrawl.values import DAY, HOUR, MINUTE

ROOT = Path(__file__).parent.parent
LONG_LIST = 5  # entries; a longer default stands below its table, and not in the template

PAGE_HEAD = """\
<!-- Made from sparkcrawl/config.py by `python -m docs.generate_settings`. Do not edit. -->

# Settings

Give a setting in the crawl's `crawl.toml`, for which [conf/crawl.toml](../conf/crawl.toml) is a
template, or as `--set section.name=value`. [Commands](commands.md#settings) says which source wins.
A duration is seconds, or text such as `"24h"` or `"1h30m"`. `"none"` leaves a setting unset. A list
that you give replaces the default.
"""
TEMPLATE_HEAD = """\
# These are the defaults, and docs/settings.md says what they mean. Copy this file into a crawl's
# folder as crawl.toml, or name it with --config, and take the # off what you change.
# The original is made by `python -m docs.generate_settings`.
"""
FIELDS_TEMPLATE = """\
[fields]
# There are none by default. An example is price = {css = ".price", type = "decimal(10,2)"}"""


def files() -> dict[Path, str]:
    """Returns the text that each of the two files should have."""
    page, template = [PAGE_HEAD], [TEMPLATE_HEAD]
    for title, section in (vars(Config()) | {"fields": Field()}).items():
        page += [f"## {title}\n", f"{_one_line(section.__doc__)}\n"]
        page += ["| Name | Default | Meaning |", "|---|---|---|"]
        template.append(FIELDS_TEMPLATE if title == "fields" else f"[{title}]")
        long_lists = []
        for name, kind, meaning in _documented_fields(type(section)):
            default = getattr(section, name)
            if isinstance(default, tuple) and len(default) > LONG_LIST:
                page.append(f"| `{name}` | below | {meaning} |")
                long_lists.append(f"\nBy default, `{name}` is `{'`, `'.join(default)}`.")
            else:
                page.append(f"| `{name}` | `{_as_toml(default, kind)}` | {meaning} |")
                if title != "fields":
                    template.append(f"# {name} = {_as_toml(default, kind)}")
        page += [*long_lists, ""]
        template.append("")
    return {
        ROOT / "docs/settings.md": "\n".join(page),
        ROOT / "conf/crawl.toml": "\n".join(template),
    }


def _documented_fields(section: type) -> Iterator[tuple[str, str, str]]:
    """Yields each field's name, type and docstring. Python keeps the last only in the source."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    for field, following in pairwise([*ast.iter_child_nodes(definition), None]):
        match field, following:
            case ast.AnnAssign(ast.Name(name), kind), ast.Expr(ast.Constant(str(meaning))):
                yield name, ast.unparse(kind), _one_line(meaning)
            case ast.AnnAssign(ast.Name(name)), _:
                raise ValueError(f"{section.__name__}.{name} needs a docstring below it")


def _as_toml(default: Any, kind: str) -> str:
    if default and re.search("Seconds|Duration", kind):
        for unit, seconds in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
            if default % seconds == 0:
                return f'"{default // seconds}{unit}"'
    return json.dumps("none" if default is None else default)


def _one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
