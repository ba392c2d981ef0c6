"""What a user's program can name or leave to a default, a line for each.

Only the lines that the docs show are promised.
"""

import argparse
import dataclasses
import inspect
import pkgutil
import re
from importlib import import_module
from typing import get_args, get_type_hints, is_typeddict

from pyspark.sql import DataFrame

import sparkcrawl
from sparkcrawl import commands
from sparkcrawl.cli.commands import COMMANDS
from sparkcrawl.cli.main import build_parser
from sparkcrawl.demo.sites import SEEDS, demo_web
from sparkcrawl.metrics.digest import Digest
from sparkcrawl.store.schema import STATUSES
from tests.support.installs import ROOT

# The rest of deploy/ is the launcher's own.
_DEPLOY_FILES = (
    "Dockerfile",
    "airflow_dag.py",
    "application.py",
    "build-environment.sh",
    "k8s-rbac.yaml",
)


def shown_in(docs, lines):
    """Returns the lines whose last name is written as code in one of these texts."""
    code = " ".join(span for text in docs for span in re.findall(r"(?s)```.*?```|`[^`]*`", text))
    words = set(re.findall(r"[\w-]+", code))
    # A flag stands for the method's argument too, and `delta_` for a column of each status.
    words |= {word[2:].replace("-", "_") for word in words if word.startswith("--")}
    words |= {f"delta_{status}" for status in STATUSES if "delta_" in words}

    def is_shown(line):
        named = re.sub(r" = .*| at \d+$| argument \d+|\.__init__", "", line)
        if line.startswith("column "):
            named = named.split()[1]  # without its type
        return re.findall(r"[\w-]+", named)[-1] in words

    return set(filter(is_shown, lines))


def user_docs():
    """Returns the user docs as Markdown. The sample settings and the notebooks count as code."""
    pages = ROOT / "README.md", *ROOT.glob("docs/**/*.md")
    code = ROOT / "conf/crawl.toml", *ROOT.glob("notebooks/*.ipynb")
    return [page.read_text() for page in pages] + [_as_code(file.read_text()) for file in code]


def _as_code(text):
    return f"```{text.replace('`', ' ')}```"


def names():
    return {
        *(f"name {name}" for name in sparkcrawl.__all__ if hasattr(sparkcrawl, name)),
        *(f"demo seed {url}" for url in SEEDS),
        *(f"file conf/{file.name}" for file in ROOT.glob("conf/*") if file.is_file()),
        *(f"file deploy/{name}" for name in _DEPLOY_FILES if (ROOT / "deploy" / name).is_file()),
        *(f"file {file.name}" for file in ROOT.glob("*.sh")),
        *_settings(),
        *_members(sparkcrawl.Crawl),
        *_members(Digest),
        *_signature("demo_web", demo_web),
        *_command_line(),
    }


def result_keys():
    """Returns the fields of the declared result types, against which mypy checks the code."""
    return {
        f"result {key}"
        for name, method in inspect.getmembers(sparkcrawl.Crawl, inspect.isfunction)
        if not name.startswith("_")
        for key in _keys(name, _return_type(method))
    }


def columns(crawl, tables):
    return {f"column {t}.{name} {kind}" for t in tables for name, kind in crawl.table(t).dtypes}


def _settings():
    for section, defaults in dataclasses.asdict(sparkcrawl.Config()).items():
        for name, default in defaults.items():
            yield f"setting {section}.{name}"
            if isinstance(default, tuple) and default:  # a list may grow
                yield from (f"setting {section}.{name} has {each}" for each in default)
            else:
                yield f"setting {section}.{name} = {default!r}"


def _members(owner):
    for name, member in inspect.getmembers(owner):
        if name == "__init__" or not name.startswith("_"):
            yield from _signature(f"{owner.__name__}.{name}", member)


def _signature(name, function):
    yield name
    given = inspect.signature(function).parameters.values() if callable(function) else ()
    for place, each in enumerate((each for each in given if each.name != "self"), 1):
        yield f"{name} {each.name}" + ("" if each.kind is each.KEYWORD_ONLY else f" at {place}")
        if each.default is not each.empty and not callable(each.default):
            yield f"{name} {each.name} = {each.default!r}"


def _command_line():
    """Returns the commands and their arguments. An option that all of them take has one line."""
    lines = set(_commands(build_parser()))
    every = [f"sparkcrawl {each.name}" for each in COMMANDS]
    flags = {line.rpartition(" ")[2] for line in lines}
    common = {flag for flag in flags if all(f"{name} {flag}" in lines for name in every)}
    own = {line for line in lines if line.rpartition(" ")[2] not in common}
    return own | {f"every command {flag}" for flag in common}


def _commands(parser):
    yield parser.prog
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _commands(command)
            continue
        for flag in action.option_strings or [f"argument {positional.index(action) + 1}"]:
            yield f"{parser.prog} {flag}"
            yield from (f"{parser.prog} {flag} {choice}" for choice in action.choices or ())
            if action.default not in (None, False, [], argparse.SUPPRESS):
                yield f"{parser.prog} {flag} = {action.default!r}"


def _return_type(method):
    """Resolves an annotation, whose names `Crawl` imports only for type checkers."""
    modules = (each.name for each in pkgutil.iter_modules(commands.__path__))
    known = {name: import_module(f"{commands.__name__}.{name}") for name in modules}
    known |= {"DataFrame": DataFrame, "Digest": Digest}
    return eval(method.__annotations__["return"], method.__globals__ | known)


def _keys(path, kind):
    if is_typeddict(kind):
        for key, inner in get_type_hints(kind).items():
            yield f"{path}.{key}"
            yield from _keys(f"{path}.{key}", inner)
    for inner in get_args(kind):
        yield from _keys(path, inner)
