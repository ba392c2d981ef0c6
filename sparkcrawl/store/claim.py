"""The writer's lock: taking, renewing and releasing the claim on a crawl."""

import itertools
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sparkcrawl.errors import CrawlBusyError, CrawlError
from sparkcrawl.store.log import Change, CommitLog
from sparkcrawl.store.state import Claim, State

# Commits that history leaves out: they change only the claim, settings, a fetch's pace, or what is
# known of the copies that others keep.
BOOKKEEPING = ("claim", "renew", "release", "unset", "start slice", "pacing", "feed")

_WATCH_SECONDS = 5


class LogWriter:
    """A writer makes one command's commits, for as long as the command has the claim."""

    def __init__(self, log: CommitLog, command: str, run_id: str | None, lease: float) -> None:
        self.log = log
        self.token = uuid.uuid4().hex[:12]
        self.next_write = itertools.count().__next__
        # This change joins the command's first commit, or its release if it succeeds without one.
        self.pending: Change | None = None
        self._lease = lease
        self._claim = Claim(self.token, command, run_id, _machine(), _process(os.getpid()) or "", 0)

    def commit(self, action: str, change: Change) -> State:
        pending = None if action == "renew" else self.pending

        def checked(state: State) -> State:
            self.check(state)
            state = pending(state) if pending else state
            claim = None if action == "release" else self._renewed()
            return replace(change(self._labelled(state, action)), claim=claim)

        committed = self.log.append(checked)
        if pending:
            self.pending = None
        return committed

    def check(self, state: State) -> None:
        if state.claim is None or state.claim.token != self.token:
            raise CrawlBusyError(f"another writer has taken over {self.log.root}")

    @contextmanager
    def claimed(self, on_lost: Callable[[], None]) -> Iterator[None]:
        self.log.append(self._take)
        done = threading.Event()
        threading.Thread(target=self._watch, args=(done, on_lost), daemon=True).start()
        try:
            yield
            if self.pending:  # unlike a bare release, this must not fail in silence
                self.commit("release", lambda state: state)
        except BaseException as error:
            self.pending = None
            # If `on_lost` cancelled the work, report the lost claim, not the error that followed.
            if isinstance(error, Exception):
                self.check(self.log.read())
            raise
        finally:
            done.set()
            with suppress(CrawlError):  # a claim that cannot be released ends by itself
                self.commit("release", lambda state: state)

    def _take(self, state: State) -> State:
        current, run_id = state.claim, self._claim.run_id
        if current and stands(current) and not (run_id and current.run_id == run_id):
            raise CrawlBusyError(f"another writer holds {self.log.root}: {describe(current)}")
        return replace(self._labelled(state, "claim"), claim=self._renewed())

    def _labelled(self, state: State, action: str) -> State:
        return replace(state, action=action, summary={}, run_id=self._claim.run_id)

    def _renewed(self) -> Claim:
        return replace(self._claim, expires=time.time() + self._lease)

    def _watch(self, done: threading.Event, on_lost: Callable[[], None]) -> None:
        while not done.wait(min(_WATCH_SECONDS, self._lease / 4)):
            try:
                state = self.log.read()
                self.check(state)
                if state.claim and state.claim.expires - time.time() < self._lease / 2:
                    self.commit("renew", lambda state: state)
            except CrawlBusyError:
                if not done.is_set():
                    on_lost()
            except CrawlError:
                continue  # the store may be back before the lease ends


def stands(claim: Claim) -> bool:
    """Returns whether a claim is in force: it has not expired, and its process may be alive."""
    if claim.expires < time.time():
        return False
    if claim.machine != _machine():
        return True
    return _process(int(claim.process.partition("@")[0])) == claim.process


def describe(claim: Claim) -> str:
    run = f", run {claim.run_id}" if claim.run_id else ""
    process, machine = claim.process.partition("@")[0], claim.machine.partition("@")[0]
    return f"{claim.command} (process {process} on {machine}{run})"


def _machine() -> str:
    """Returns an id for this machine's process namespace, as containers can share a host name."""
    with suppress(OSError):
        return f"{socket.gethostname()}@{Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def _process(pid: int) -> str | None:
    """Returns a process's id and start time, or None if it has ended.

    The start time, where it is known, tells apart two processes that got the same id.
    """
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return None
    except PermissionError:
        pass
    with suppress(OSError):
        status, *rest = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if status == "Z" else f"{pid}@{rest[18]}"
    return str(pid)
