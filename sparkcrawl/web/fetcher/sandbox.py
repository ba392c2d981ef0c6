"""Runs the parser in a child process, which can be ended whatever it is doing.

Neither a signal handler nor a thread can interrupt C code, or cap the memory that it takes.
"""

import math
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from multiprocessing.connection import Connection, Pipe
from operator import attrgetter
from typing import NamedTuple

from sparkcrawl.config import Parse
from sparkcrawl.errors import CrawlError, InputError
from sparkcrawl.web.allocator import KEEP_FREED_MEMORY, collect_garbage_rarely
from sparkcrawl.web.extract.parser import Parser
from sparkcrawl.web.extract.records import ParsedPage, Response
from sparkcrawl.web.urls.policy import UrlPolicy

START_TIMEOUT = 300  # seconds; the user's function may load a model
_LEAST_MB = 384  # the language model would leave little of less for a page

PAGE_COLUMNS = tuple(field.name for field in fields(ParsedPage))
page_values = attrgetter(*PAGE_COLUMNS)  # a tuple pickles several times faster than the page


class ParseResult(NamedTuple):
    page: ParsedPage
    latency_ms: float
    size: int  # roughly the bytes that the page takes


class Sandbox:
    """The parser's child process. It starts on first use, and again after a page has killed it."""

    def __init__(self, settings: Parse, policy: UrlPolicy, agent: str) -> None:
        self._setup = (settings, policy, agent)
        self._timeout = settings.timeout
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._aborted = False

    def start(self) -> None:
        self._connect()

    def abort(self) -> None:
        """Ends, from another thread, whatever the child is doing. No new child is started."""
        self._aborted = True
        if child := self._child:
            child[0].kill()

    def parse(self, responses: Sequence[Response]) -> Iterator[ParseResult]:
        """Yields one result for each response, in order."""
        for position in range(len(responses)):
            if self._child is None or position == 0:
                connection = self._connect()
                connection.send(responses[position:])
            yield self._receive(connection)

    def close(self) -> None:
        if self._child:
            process, connection = self._child
            process.kill()
            process.wait()
            connection.close()
            self._child = None

    def _receive(self, connection: Connection) -> ParseResult:
        started = time.perf_counter()
        reason = "crashed"
        with suppress(EOFError, OSError):
            if _is_readable(connection, self._timeout):
                reply = connection.recv_bytes()
                values, latency_ms = pickle.loads(reply)
                return ParseResult(ParsedPage(*values), latency_ms, len(reply))
            reason = "timeout"
        self.close()
        return ParseResult(ParsedPage("failed", reason), _milliseconds_since(started), 0)

    def _connect(self) -> Connection:
        if self._child and self._child[0].poll() is None:
            return self._child[1]
        self.close()
        if self._aborted:
            raise CrawlError("the parser was stopped")
        ours, theirs = Pipe()
        with theirs:
            self._child = _spawn(theirs.fileno()), ours
        try:
            ours.send(self._setup)
            problem = ours.recv() if ours.poll(START_TIMEOUT) else "it did not answer"
        except (EOFError, OSError):
            problem = "it ended at once; is parse.memory_mb or the executor's overhead too low?"
        if problem:
            raise CrawlError(f"cannot start the parser's process: {problem}")
        return ours


def _is_readable(connection: Connection, timeout: float) -> bool:
    """Waits for a reply. `Connection.poll` is slower, as it builds a selector on each call."""
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    return bool(waiting.poll(timeout * 1000))


def _spawn(descriptor: int) -> subprocess.Popen[bytes]:
    # A fresh interpreter, since forking is unsafe beside threads. Spark adds the files that it
    # ships to `sys.path`, so the child needs ours.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({descriptor})"],
        env={**KEEP_FREED_MEMORY, **os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=2,  # what a user's function prints is no result
        pass_fds=[descriptor],
    )


def serve(descriptor: int) -> None:
    """Runs in the child, and parses responses until the parent hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    with Connection(descriptor) as connection, suppress(EOFError, OSError):
        settings, policy, agent = connection.recv()
        _cap_memory(max(settings.memory_mb, _LEAST_MB) * 2**20)
        try:
            parser = Parser(settings, policy, agent)
        except InputError as error:
            connection.send(str(error))
            return
        except OSError as error:
            connection.send(f"{error}; the language model needs 65 MB in TMPDIR while it loads")
            return
        collect_garbage_rarely()
        connection.send(None)
        while True:
            for response in connection.recv():
                connection.send_bytes(_timed_parse(parser, response, settings.timeout))


def _timed_parse(parser: Parser, response: Response, timeout: float) -> bytes:
    signal.alarm(math.ceil(timeout) + 2)  # ends a stalled child whose parent was killed
    started = time.perf_counter()
    page = parser.parse(response)
    signal.alarm(0)
    return pickle.dumps((page_values(page), _milliseconds_since(started)))


def _cap_memory(limit: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # a lower hard limit is in force, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _milliseconds_since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
