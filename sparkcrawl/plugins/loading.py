"""Finds the function that a setting names."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from sparkcrawl.errors import InputError


def load_function(setting: str, name: str) -> Callable[..., Any]:
    """Imports and returns the function that is named as `package.module:function`."""
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise InputError(f"{setting} must look like package.module:function, not {name!r}")
    try:
        function: Callable[..., Any] = getattr(import_module(module), attribute)
    except Exception as error:
        raise InputError(f"{setting}: cannot load {name}: {error}") from error
    if not callable(function):
        raise InputError(f"{setting}: {name} is not a function")
    return function
