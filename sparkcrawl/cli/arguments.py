"""The commands and their arguments."""

from argparse import Namespace
from collections.abc import Sequence

from sparkcrawl import __version__
from sparkcrawl.cli.commands import bridges, demo, hosts, looking, observe, rounds, upkeep
from sparkcrawl.cli.menu import Menu, Parser

_GROUPS = (demo, rounds, looking, observe, hosts, upkeep, bridges)


def parse_arguments(argv: Sequence[str]) -> Namespace:
    return build_parser().parse_args(argv)


def build_parser() -> Parser:
    parser = Parser(
        prog="sparkcrawl",
        description="A batch web crawler on PySpark, with its state in Parquet tables.",
        epilog="Exit status: 0 done; 1 failed; 2 bad usage or input; 3 another writer is at work.",
    )
    parser.add_argument("--version", action="version", version=f"sparkcrawl {__version__}")
    menu = Menu(parser)
    for group in _GROUPS:
        group.register(menu)
    return parser
