"""The decorators that make a method of `Crawl` a command of the command line too.

    @command("upkeep", "drop", "give up an open segment, and free its URLs")
    @argument("SEGMENT", type=int)
    def drop(self, segment: int) -> DropSummary: ...

The command line calls the method with these arguments, and prints what it returns.
"""

from argparse import Action, Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Literal, TypeVar

Group = Literal["everyday", "stages", "upkeep"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Argument:
    """A positional argument or an option, in the terms of argparse's `add_argument`."""

    name: str  # as in `segment` or `--top-n`
    options: dict[str, Any]
    parameter: str | None  # the method's parameter that it fills


@dataclass(frozen=True)
class Command:
    group: Group  # where `--help` lists it
    name: str  # as it is typed: `status`, or `hosts block`
    purpose: str
    function: Callable[..., Any]
    arguments: tuple[Argument, ...]


class OptionalWord(Action):
    """A positional argument that may be left out.

    With `nargs="?"`, the argparse of Python 3.11 would refuse it after an option.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.required, self.metavar = False, f"[{self.metavar}]"

    def __call__(self, _parser: Any, namespace: Namespace, value: Any, _name: Any = None) -> None:
        setattr(namespace, self.dest, value)


def command(group: Group, name: str, purpose: str) -> Callable[[Function], Function]:
    """Declares a command. It stands above the command's `argument`s."""

    def declare(function: Function) -> Function:
        arguments = vars(function).pop("arguments", ())
        vars(function)["command"] = Command(group, name, purpose, function, arguments)
        return function

    return declare


def argument(
    usage: str, help: str | None = None, *, cli_only: bool = False, **options: Any
) -> Callable[[Function], Function]:
    """Declares an argument of a command.

    It fills the method's parameter of the same name, and has that parameter's default.

    Args:
        usage: `SEGMENT` is positional, `--top-n N` takes a value, and `--dry-run` is a switch.
        help: Its line in `--help`.
        cli_only: The command line reads it, and the method has no parameter for it.
        options: More for argparse, such as `type`, or `dest` for a parameter of another name.
    """
    word, _, metavar = usage.partition(" ")
    dest = options.pop("dest", word.removeprefix("--").replace("-", "_").lower())
    if not word.startswith("--"):
        name, options = dest, {"metavar": word, **options}
    elif metavar or "choices" in options:
        name, options = word, {"dest": dest, "metavar": metavar or None, **options}
    else:
        name, options = word, {"dest": dest, "action": "store_true", **options}

    def declare(function: Function) -> Function:
        default = Parameter.empty if cli_only else signature(function).parameters[dest].default
        defaults = {} if default is Parameter.empty else {"default": default}
        declared = Argument(name, {"help": help, **defaults, **options}, None if cli_only else dest)
        # Decorators are applied from the bottom up.
        vars(function)["arguments"] = (declared, *vars(function).get("arguments", ()))
        return function

    return declare


def commands_among(members: Iterable[object]) -> list[Command]:
    """Returns the commands that are declared on any of these objects, in their order."""
    found = (getattr(each, "command", None) for each in members)
    return [each for each in found if isinstance(each, Command)]
