"""Helpers with which commands register their argument parsers."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Final, NoReturn, Self

from sparkcrawl.cli.output import describe, print_json, print_lines
from sparkcrawl.cli.progress import Progress
from sparkcrawl.clock import Clock
from sparkcrawl.config import Config
from sparkcrawl.config_reader import parse_assignment
from sparkcrawl.errors import InputError
from sparkcrawl.spark.launch import spark_session
from sparkcrawl.store.filesystem import is_local, locate
from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.settings import (
    CommandLineLayer,
    Layer,
    SettingsInForce,
    SettingsReader,
    open_crawl,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from sparkcrawl.crawl import Crawl


# § One run of a command. Spark starts only when it is needed, and after the cheap checks.

SMALL_CRAWL_URLS: Final = 1_000_000


class Invocation:
    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.clock = Clock(arguments.now)
        self._is_small = False
        self._resources = ExitStack()
        self._progress = Progress(arguments.verbose)

    def __enter__(self) -> Self:
        self._resources.enter_context(self._progress)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._resources:
            if isinstance(error, Exception) and "spark" in vars(self):
                from sparkcrawl.spark.failures import check_java_is_running

                check_java_is_running(error)
        if isinstance(error, InputError) and "settings" in vars(self):
            raise self.settings.explained(error)

    @cached_property
    def spark(self) -> "SparkSession":
        spark = self._resources.enter_context(spark_session(small=self._is_small))
        self._resources.enter_context(self._progress.watching(spark))
        return spark

    @property
    def layers(self) -> list[Layer]:
        """`--config`, then each `--set`, and then `--follow`."""
        given = self.arguments
        layers: list[Layer] = [CommandLineLayer(given.config, "--config")] if given.config else []
        layers += (CommandLineLayer(parse_assignment(each), "--set") for each in given.set)
        if getattr(given, "follow", False):
            layers.append(CommandLineLayer({"fetch.follow": True}, "--follow", is_flag=True))
        return layers

    @property
    def log(self) -> CommitLog:
        return self._opened[0]

    @property
    def settings_reader(self) -> SettingsReader:
        return self._opened[1]

    @cached_property
    def settings(self) -> SettingsInForce:
        return self.settings_reader.current()

    @property
    def config(self) -> Config:
        return self.settings.config

    def crawl(
        self, *, create: bool = False, is_long: bool = False, fetches: bool = False
    ) -> "Crawl":
        """Starts Spark. `is_long` says that the command has much to do, however small the crawl."""
        _ = self.settings  # a bad one is refused before Spark starts
        state = self.log.latest() if create else self.log.read()
        self._is_small = not is_long and (state is None or state.total("urls") < SMALL_CRAWL_URLS)
        import pyspark.sql  # noqa: F401  # here, or two threads would import it at once

        with ThreadPoolExecutor(1) as thread:
            thread.submit(import_module, "pandas")  # while Java starts
            api = thread.submit(import_module, "sparkcrawl.crawl")
            spark = self.spark
        if fetches:
            from sparkcrawl.spark.session import warm_up_workers

            warm_up_workers(spark)
        given = self.arguments
        crawl_type: type[Crawl] = api.result().Crawl
        return crawl_type(spark, given.crawl, self.layers, now=given.now, run_id=given.run_id)

    def show(self, result: Any, as_text: Callable[[Any], str] = describe) -> None:
        """Prints a command's result, as JSON or for people."""
        if self.arguments.json:
            print_json(result)
        elif isinstance(result, dict) and result.get("already_done"):
            self.say(f"Run {self.arguments.run_id} has done this already.")
        else:
            self.say(as_text(result))

    def say(self, text: str) -> None:
        """Prints for people only."""
        if text and not self.arguments.json:
            with self._progress.paused():
                print_lines(text)

    @cached_property
    def _opened(self) -> tuple[CommitLog, SettingsReader]:
        paths = self.arguments.crawl, self.arguments.config or ""
        spark = None if all(is_local(locate(path)) for path in paths) else self.spark
        return open_crawl(spark, self.arguments.crawl, self.layers)


# § Helpers with which commands register their argument parsers.

# A command returns its exit status, or None for 0.
Command = Callable[[Invocation], int | None]


class CommandParser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that shortened a flag would break when another flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class Subcommands:
    def __init__(self, parser: ArgumentParser) -> None:
        self._choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def group(self, name: str, purpose: str) -> "Subcommands":
        return Subcommands(self._choices.add_parser(name, help=purpose, description=purpose))

    def add(self, name: str, purpose: str, run: Command, *, crawl: bool = True) -> ArgumentParser:
        """A command, by default with CRAWL as its first argument."""
        parser = self._choices.add_parser(name, help=purpose, description=purpose)
        parser.set_defaults(run=run)
        if crawl:
            parser.add_argument(
                "crawl", metavar="CRAWL", help="the crawl's folder: a path or a Hadoop URI"
            )
        common = parser.add_argument_group("for every command").add_argument
        common("--config", metavar="FILE", help="a TOML file of settings")
        common("--set", metavar="KEY=VALUE", action="append", default=[], help="one setting")
        common("--now", metavar="TIME", help="set the crawl's clock, as in 2026-01-31T12:00:00Z")
        common("--run-id", metavar="ID", help="under the same id, a command repeats nothing")
        common("--json", action="store_true", help="print the result as JSON")
        common("--verbose", action="store_true", help="log what happens to each URL")
        return parser
