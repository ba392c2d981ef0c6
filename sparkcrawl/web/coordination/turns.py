"""A task's side of `TurnTable`. A key that no other task asks never waits for the driver."""

import asyncio
from collections.abc import AsyncIterator, Callable, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Final
from weakref import WeakValueDictionary

from sparkcrawl.web.coordination.messages import PacingByKey, TaskAttempt
from sparkcrawl.web.pacing import Pacing

# § The driver's mutex for each key that several tasks ask, as rendered pages do a CDN or an API.
#
# A key becomes shared when a task first wants a turn at it. Every task is then told, since one may
# hold the key's queue. The first turn is granted once all have confirmed, and none is mid-request.


@dataclass
class TurnReport:
    """A task's whole state, so that a cancelled wish needs no message of its own."""

    seen: int = 0  # shared keys that it has been told of
    busy: list[str] = field(default_factory=list)  # in use since before they were shared
    wanted: list[str] = field(default_factory=list)  # or held
    returned: dict[str, list[Any] | None] = field(default_factory=dict)  # None: never used


@dataclass
class TurnReply:
    shared: list[str] = field(default_factory=list)  # those after `seen`
    granted: PacingByKey = field(default_factory=dict)


@dataclass
class _SharedKey:
    number: int
    holder: TaskAttempt | None = None
    waiting: list[TaskAttempt] = field(default_factory=list)
    knows_last_request: bool = False


class TurnTable:
    """Not thread-safe: the coordinator calls it under its lock."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._shared: dict[str, _SharedKey] = {}
        self._pacing: dict[str, Pacing] = {}
        self._reports: dict[TaskAttempt, TurnReport] = {}

    def reply_to(self, task: TaskAttempt, report: TurnReport, live: Set[TaskAttempt]) -> TurnReply:
        """`live` are the tasks that may start a request, this one among them."""
        self._reports[task] = report
        for key, values in report.returned.items():
            self._take_back(task, key, values)
        granted = {}
        for key in report.wanted:
            if key not in self._shared:
                self._shared[key] = _SharedKey(len(self._names))
                self._names.append(key)
            if self._grant(task, key, live):
                pacing, shared = self._pacing.get(key, Pacing()), self._shared[key]
                known = pacing if shared.knows_last_request else replace(pacing, last_request=None)
                granted[key] = list(astuple(known))
        return TurnReply(self._names[report.seen :], granted)

    def learn(self, key: str, values: list[Any]) -> None:
        self._pacing.setdefault(key, Pacing()).merge(Pacing(*values))

    def pacing(self) -> dict[str, Pacing]:
        """Where each shared key stands, by all tasks' accounts."""
        return {key: self._pacing[key] for key in self._shared if key in self._pacing}

    def _take_back(self, task: TaskAttempt, key: str, values: list[Any] | None) -> None:
        if values:
            self.learn(key, values)
        if shared := self._shared.get(key):
            shared.waiting = [each for each in shared.waiting if each != task]
            if shared.holder == task:
                shared.holder = None
                shared.knows_last_request |= bool(values)

    def _grant(self, task: TaskAttempt, key: str, live: Set[TaskAttempt]) -> bool:
        shared = self._shared[key]
        if shared.holder == task:
            return False
        if shared.holder is not None and shared.holder not in live:
            shared.holder, shared.knows_last_request = None, False
        shared.waiting = [each for each in dict.fromkeys([*shared.waiting, task]) if each in live]
        if shared.holder is not None or shared.waiting[0] != task:
            return False
        reports = (self._reports.get(each, TurnReport()) for each in live)
        if any(report.seen <= shared.number or key in report.busy for report in reports):
            return False
        shared.holder = shared.waiting.pop(0)
        return True


# § A task's side of `TurnTable`. A key that no other task asks never waits for the driver.

MAX_SHARED_KEYS: Final = 10_000

_POLL_SECONDS: Final = 0.05


class Turns:
    def __init__(self, report_soon: Callable[[], None]) -> None:
        self._report_soon = report_soon
        self._shared: set[str] = set()
        self._busy: set[str] = set()
        self._wanted: dict[str, asyncio.Future[Pacing]] = {}
        self._returned: dict[str, list[Any] | None] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def is_crowded(self) -> bool:
        """Every task is told of every shared key, so past a limit redirects share no more."""
        return len(self._shared) >= MAX_SHARED_KEYS

    @asynccontextmanager
    async def hold(
        self, key: str, pacing: Pacing, now: Callable[[], float], *, guest: bool
    ) -> AsyncIterator[None]:
        """Makes the caller the key's only user, and brings `pacing` up to date for it.

        A `guest` is one that does not hold the key's queue.
        """
        async with self._locks.setdefault(key, asyncio.Lock()):
            used = False
            try:
                if guest or key in self._shared:
                    granted = await self._wait_for_grant(key)
                    granted.last_request = granted.last_request or now()  # unknown: maybe just now
                    pacing.merge(granted)
                else:
                    self._busy.add(key)
                used = True
                yield
            finally:
                self._give_back(key, pacing if used else None)

    def report(self) -> TurnReport:
        returned, self._returned = self._returned, {}
        busy = [key for key in self._busy if key in self._shared]
        return TurnReport(len(self._shared), busy, list(self._wanted), returned)

    def receive(self, reply: TurnReply) -> None:
        self._shared.update(reply.shared)
        for key, values in reply.granted.items():
            # A key that was given back meanwhile was granted to a wish that is no more.
            if key not in self._returned and not (grant := self._wanted[key]).done():
                grant.set_result(Pacing(*values))
        if reply.shared:
            self._report_soon()

    async def _wait_for_grant(self, key: str) -> Pacing:
        grant: asyncio.Future[Pacing] = asyncio.Future()
        self._wanted[key] = grant
        while not grant.done():
            self._report_soon()
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(grant), _POLL_SECONDS)
        return grant.result()

    def _give_back(self, key: str, pacing: Pacing | None) -> None:
        self._busy.discard(key)
        is_shared = self._wanted.pop(key, None) is not None or key in self._shared
        if pacing is None:
            self._returned.setdefault(key, None)
        elif is_shared or pacing.crawl_delay:  # a guest may come after this task has ended
            self._returned[key] = list(astuple(pacing))
        if is_shared:
            self._report_soon()
