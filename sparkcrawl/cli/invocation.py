"""What a command gets from the command line: its arguments, a Spark session and an output."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Final, Self

from sparkcrawl.cli.output import print_json, print_lines
from sparkcrawl.cli.progress import Progress
from sparkcrawl.cli.summaries import Wording, wording_of
from sparkcrawl.clock import Clock
from sparkcrawl.commands.declarations import Command
from sparkcrawl.config import Config
from sparkcrawl.config_reader import parse_assignment
from sparkcrawl.crawl import Crawl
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


SMALL_CRAWL_URLS: Final = 1_000_000


class Invocation:
    """One run of a command. It starts Spark only when it must, and after the cheap checks."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.command: Command = arguments.command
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
        """The given settings, in rising order: `--config`, each `--set`, and `--follow`."""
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

    @property
    def row_format(self) -> str:
        return self.arguments.format or ("json" if self.arguments.json else "table")

    def crawl(self, *, create: bool = False, is_long: bool = False, fetches: bool = False) -> Crawl:
        """Starts Spark, and opens the crawl.

        Args:
            create: The crawl need not exist yet.
            is_long: The command has much to do, however small the crawl is.
            fetches: The command will fetch, so Python's workers are started early.
        """
        _ = self.settings  # a bad one is refused before Spark starts
        state = self.log.latest() if create else self.log.read()
        self._is_small = not is_long and (state is None or state.total("urls") < SMALL_CRAWL_URLS)
        import pyspark.sql  # noqa: F401  # here, or two threads would import it at once

        with ThreadPoolExecutor(1) as thread:
            thread.submit(import_module, "pandas")  # while Java starts
            thread.submit(import_module, "sparkcrawl.commands.rounds")
            spark = self.spark
        if fetches:
            from sparkcrawl.spark.session import warm_up_workers

            warm_up_workers(spark)
        given = self.arguments
        return Crawl(spark, given.crawl, self.layers, now=given.now, run_id=given.run_id)

    def run_method(self, crawl: Crawl, **more: Any) -> Any:
        """Calls the command's method with the arguments that were given, and any `more`."""
        names = filter(None, (each.parameter for each in self.command.arguments))
        given = {name: getattr(self.arguments, name) for name in names}
        return self.command.function(crawl, **given, **more)

    def show(self, result: Any, wording: Wording | None = None) -> None:
        """Prints the command's result, as JSON or in words."""
        if self.arguments.json:
            print_json(result)
        elif isinstance(result, dict) and result.get("already_done"):
            self.say(f"Run {self.arguments.run_id} has done this already.")
        else:
            self.say((wording or wording_of(self.command.function))(result))

    def say(self, text: str) -> None:
        """Prints text for people, and nothing under `--json`."""
        if text and not self.arguments.json:
            with self._progress.paused():
                print_lines(text)

    @cached_property
    def _opened(self) -> tuple[CommitLog, SettingsReader]:
        paths = self.arguments.crawl, self.arguments.config or ""
        spark = None if all(is_local(locate(path)) for path in paths) else self.spark
        return open_crawl(spark, self.arguments.crawl, self.layers)
