"""Everything that a user's program can name or leave to a default, a line for each."""

import argparse
import dataclasses
import inspect
from typing import get_args, get_type_hints, is_typeddict

import sparkcrawl
from sparkcrawl.cli.main import build_parser, main
from sparkcrawl.demo.sites import SEEDS, demo_web
from sparkcrawl.metrics.digest import Digest
from tests.support.installs import ROOT

# The rest of deploy/ is the launcher's own.
_DEPLOY_FILES = (
    "Dockerfile",
    "airflow_dag.py",
    "application.py",
    "build-environment.sh",
    "k8s-rbac.yaml",
)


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
        *_signature("main", main),
        *_signature("demo_web", demo_web),
        *_commands(build_parser()),
    }


def result_keys():
    """By the declared types, to which mypy holds the code that builds each result."""
    return {
        f"result {key}"
        for name, method in inspect.getmembers(sparkcrawl.Crawl, inspect.isfunction)
        if not name.startswith("_")
        for key in _keys(name, get_type_hints(method)["return"])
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


def _keys(path, kind):
    if is_typeddict(kind):
        for key, inner in get_type_hints(kind).items():
            yield f"{path}.{key}"
            yield from _keys(f"{path}.{key}", inner)
    for inner in get_args(kind):
        yield from _keys(path, inner)
