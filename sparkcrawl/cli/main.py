"""The program: it parses the arguments, runs a command, and turns any failure into one line."""

import io
import os
import signal
import sys
import threading
from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final, NoReturn

from sparkcrawl import __version__
from sparkcrawl.cli.commands import COMMANDS, run_command, takes_a_crawl
from sparkcrawl.cli.invocation import Invocation
from sparkcrawl.cli.output import complain
from sparkcrawl.commands.declarations import Command
from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.spark.launch import debugging
from sparkcrawl.stopping import STOP_SIGNALS

_DESCRIPTION: Final = "A batch web crawler on PySpark, with its state in Parquet tables."
_HEADINGS: Final = {
    "everyday": "everyday commands",
    "stages": "stages, which `crawl` runs for you (all but rank)",
    "upkeep": "upkeep",
}
# The purposes of the first words of commands such as `hosts block`.
_FAMILIES: Final = {
    "hosts": "block, unblock, describe, take down or restore hosts",
    "warc": "import web archives as fetched pages",
    "nutch": "move a crawl from or to Apache Nutch",
    "frontier": "steer a URLFrontier server",
}
_EPILOG: Final = """\
example:
  sparkcrawl crawl my-crawl --seeds https://example.org/ --rounds 3
  sparkcrawl status my-crawl
  sparkcrawl sql my-crawl 'SELECT url, title FROM documents'

`sparkcrawl COMMAND --help` lists a command's options.
Exit status: 0 done; 1 failed; 2 bad usage or input; 3 another writer is at work."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM has arrived. The argument is the signal's number."""


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that shortened a flag would break when another flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def run() -> NoReturn:
    sys.exit(main(sys.argv[1:]))


def main(argv: Sequence[str]) -> int:
    """Runs one command, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a title may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = build_parser().parse_args(argv)
        with _stoppable(), Invocation(arguments) as call:
            run_command(call)
        return 0
    except SystemExit as end:  # after --help
        return int(end.code or 0)
    except KeyboardInterrupt as stop:
        complain("stopped; what was committed is kept, and the same command goes on from there")
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if debugging():
            raise
        if isinstance(error, CrawlError):
            complain(str(error))
            return error.exit_status
        complain(f"{type(error).__name__}: {error} (SPARKCRAWL_DEBUG=1 shows where)")
        return 1


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="sparkcrawl",
        usage="sparkcrawl [-h] [--version] COMMAND ...",
        description="\n\n".join((_DESCRIPTION, *map(_listing, _HEADINGS))),
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"sparkcrawl {__version__}")
    # argparse cannot list commands in groups, so the description lists them instead.
    top = parser.add_subparsers(prog=parser.prog, metavar="COMMAND", required=True, help=SUPPRESS)
    menus = {"": top}
    for command in COMMANDS:
        family, _, name = command.name.rpartition(" ")
        if family not in menus:
            inner = top.add_parser(family, description=_FAMILIES[family])
            menus[family] = inner.add_subparsers(title="commands", metavar="COMMAND", required=True)
        own = menus[family].add_parser(name, help=command.purpose, description=command.purpose)
        _add_arguments(own, command)
    return parser


def _listing(group: str) -> str:
    """Returns one group's part of `--help`. A family of commands has one line."""
    members = {each.name.split()[0]: each.purpose for each in COMMANDS if each.group == group}
    lines = (f"  {name:10}{_FAMILIES.get(name, purpose)}" for name, purpose in members.items())
    return "\n".join((f"{_HEADINGS[group]}:", *lines))


def _add_arguments(parser: ArgumentParser, command: Command) -> None:
    parser.set_defaults(command=command)
    if takes_a_crawl(command):
        help = "the crawl's folder: a path or a Hadoop URI"
        parser.add_argument("crawl", metavar="CRAWL", help=help)
    common = parser.add_argument_group("for every command").add_argument
    common("--config", metavar="FILE", help="a TOML file of settings")
    common("--set", metavar="KEY=VALUE", action="append", default=[], help="one setting")
    common("--now", metavar="TIME", help="set the crawl's clock, as in 2026-01-31T12:00:00Z")
    common("--run-id", metavar="ID", help="under the same id, a command repeats nothing")
    common("--json", action="store_true", help="print the result as JSON")
    common("--verbose", action="store_true", help="log what happens to each URL")
    for argument in command.arguments:
        parser.add_argument(argument.name, **argument.options)


@contextmanager
def _stoppable() -> Iterator[None]:
    """Makes Ctrl-C and SIGTERM raise `Stopped`, so that the command can release its claim."""

    def stop(number: int, _frame: object) -> None:
        raise Stopped(number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = [signal.signal(number, stop) for number in STOP_SIGNALS]
    try:
        yield
    finally:
        for number, handler in zip(STOP_SIGNALS, before, strict=True):
            signal.signal(number, handler)
