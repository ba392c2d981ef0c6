"""The command line's one error boundary: every failure becomes a line and an exit status."""

import io
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from sparkcrawl import __version__
from sparkcrawl.cli import commands
from sparkcrawl.cli.invocation import CommandParser, Invocation, Subcommands
from sparkcrawl.cli.output import printable
from sparkcrawl.errors import CrawlError
from sparkcrawl.spark.launch import debugging
from sparkcrawl.stages.fetch import STOP_SIGNALS

# § The commands and their arguments.

_GROUPS = (
    commands.register_demo,
    commands.register_rounds,
    commands.register_query,
    commands.register_observe,
    commands.register_hosts,
    commands.register_admin,
    commands.register_exchange,
)


def parse_arguments(argv: Sequence[str]) -> Namespace:
    return build_parser().parse_args(argv)


def build_parser() -> CommandParser:
    parser = CommandParser(
        prog="sparkcrawl",
        description="A batch web crawler on PySpark, with its state in Parquet tables.",
        epilog="Exit status: 0 done; 1 failed; 2 bad usage or input; 3 another writer is at work.",
    )
    parser.add_argument("--version", action="version", version=f"sparkcrawl {__version__}")
    menu = Subcommands(parser)
    for register in _GROUPS:
        register(menu)
    return parser


# § The command line's one error boundary: every failure becomes a line and an exit status.


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM."""


def main(argv: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a title may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse_arguments(argv)
        with _stoppable(), Invocation(arguments) as invocation:
            return int(arguments.run(invocation) or 0)
    except SystemExit as end:  # after --help
        return int(end.code or 0)
    except KeyboardInterrupt as stop:
        _complain("stopped; what was committed is kept, and the same command goes on from there")
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if debugging():
            raise
        if isinstance(error, CrawlError):
            _complain(str(error))
            return error.exit_status
        _complain(f"{type(error).__name__}: {error} (SPARKCRAWL_DEBUG=1 shows where)")
        return 1


def run() -> NoReturn:
    sys.exit(main(sys.argv[1:]))


def _complain(message: str) -> None:
    print(f"sparkcrawl: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


@contextmanager
def _stoppable() -> Iterator[None]:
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
