"""Shows on standard error what is under way: one live line on a terminal, a few in a log."""

import logging
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Final, Self

from sparkcrawl.cli.output import printable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LOG_AFTER_SECONDS: Final = 10
_BAR_WIDTH: Final = 10
_ERASE_LINE: Final = "\r\x1b[K"


class Progress(logging.Handler):
    """A log handler that shows the current step as progress, and prints warnings at once."""

    def __init__(self, verbose: bool = False) -> None:
        super().__init__()
        self._live = sys.stderr.isatty()
        self._step, self._since, self._next_line = "", 0.0, 0.0
        self._printing = threading.RLock()
        self._levels = {"sparkcrawl": logging.INFO, "sparkcrawl.progress": logging.DEBUG}
        if verbose:
            self._levels["sparkcrawl.web"] = logging.DEBUG

    def __enter__(self) -> Self:
        logger = logging.getLogger("sparkcrawl")
        logger.addHandler(self)
        logger.propagate = False
        for name, level in self._levels.items():
            logging.getLogger(name).setLevel(level)
        return self

    def __exit__(self, *_: object) -> None:
        logger = logging.getLogger("sparkcrawl")
        logger.removeHandler(self)
        logger.propagate = True
        for name in self._levels:
            logging.getLogger(name).setLevel(logging.NOTSET)

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if progress := getattr(record, "progress", None):
            self._step = ""
            if self._live:
                self._print_live(f"{_bar(progress.share_done)} {progress.brief()}")
            elif record.levelno >= logging.INFO:
                self._print_line(message)
        elif record.levelno >= logging.WARNING:
            self._print_line(f"warning: {message}")
        elif record.name.startswith(("sparkcrawl.web", "sparkcrawl.settings")):
            self._print_line(message)
        else:
            self._step, self._since = message, time.monotonic()
            self._next_line = _LOG_AFTER_SECONDS

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Erases the live line, and keeps other threads from printing during the block."""
        with self._printing:
            if self._live:
                print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
            yield

    @contextmanager
    def watching(self, spark: "SparkSession") -> Iterator[None]:
        """Shows the current step with Spark's count of tasks, every second, during the block."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(1):
                with suppress(Exception):  # the JVM may be going down
                    self._show(spark)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            with self.paused():
                self._step = ""

    def _show(self, spark: "SparkSession") -> None:
        seconds = time.monotonic() - self._since
        if not self._step or (not self._live and seconds < self._next_line):
            return
        self._next_line = seconds + min(seconds, 300)
        tracker = spark.sparkContext.statusTracker()
        active = [
            info for each in tracker.getActiveStageIds() if (info := tracker.getStageInfo(each))
        ]
        done, total = sum(s.numCompletedTasks for s in active), sum(s.numTasks for s in active)
        with self.paused():
            if self._step:
                line = f"{self._step} ({f'task {done}/{total}, ' if total else ''}{seconds:.0f} s)"
                (self._print_live if self._live else self._print_line)(line)

    def _print_line(self, line: str) -> None:
        with self.paused():
            print(line, file=sys.stderr, flush=True)

    def _print_live(self, line: str) -> None:
        """Prints a line cut to the terminal's width, since one that wraps cannot be erased."""
        with self.paused():
            width = shutil.get_terminal_size().columns - 1
            print(line[:width], end="", file=sys.stderr, flush=True)


def _bar(share: float) -> str:
    return f"[{'#' * round(share * _BAR_WIDTH):.<{_BAR_WIDTH}}]"
