"""A small file in which a running command tells other processes how far it has come.

It is no part of any commit, and no command depends on it, so a fault in writing it is ignored.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final, NamedTuple

from sparkcrawl.errors import CrawlError
from sparkcrawl.store.log import LOG_FOLDER, CommitLog

PREFIX: Final = "progress-"
BEAT_SECONDS: Final = 2.0
# A claim outlives a writer that was killed on another machine, but its heartbeat stops.
SILENT_SECONDS: Final = 20

_READS: Final = 3
_SECONDS_BETWEEN_READS: Final = 0.05


class Heartbeat(NamedTuple):
    at: float  # by the real clock
    figures: dict[str, Any]

    @property
    def is_recent(self) -> bool:
        return time.time() - self.at < SILENT_SECONDS


@contextmanager
def beating(log: CommitLog, token: str, figures: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Writes the figures of the writer with this token again and again, until the block ends."""
    path, done = _path(log, token), threading.Event()

    def beat() -> None:
        if done.wait(BEAT_SECONDS):
            return
        while not done.is_set():
            with suppress(CrawlError):
                log.files.write(path, json.dumps(Heartbeat(time.time(), figures())).encode())
            done.wait(BEAT_SECONDS)
        with suppress(CrawlError):
            log.files.delete(path)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def last_heartbeat(log: CommitLog, token: str) -> Heartbeat | None:
    """Returns what a writer last wrote. A read that meets the next write is tried again."""
    for _ in range(_READS):
        with suppress(CrawlError, ValueError, TypeError):
            data = log.files.read(_path(log, token))
            return None if data is None else Heartbeat(*json.loads(data))
        time.sleep(_SECONDS_BETWEEN_READS)
    return None


def _path(log: CommitLog, token: str) -> str:
    return f"{log.root}/{LOG_FOLDER}/{PREFIX}{token}"
