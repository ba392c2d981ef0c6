"""Lets fetch tasks and the driver talk while the tasks run, since rows arrive only at the end.

Each task's `Reporter` sends a line of JSON to the driver's `Coordinator` twice a second, and gets
one back. The task reports its progress and blocks. The reply renews its lease on its fetch list,
grants permits to add URLs to the round, and may order it to stop. Only a task that knows the
driver's secret is heard.

Several tasks may ask the same key, as rendered pages do a CDN. They then take turns: `Turns` is a
task's side of that, and `TurnTable` the driver's.
"""

import asyncio
import hmac
import json
import logging
import secrets
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Set
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import astuple, dataclass, field, fields, replace
from functools import lru_cache
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any, Final, Literal, NamedTuple
from weakref import WeakValueDictionary

from sparkcrawl.errors import CrawlError
from sparkcrawl.web.politeness import Pacing

# A task starts no request later than this after a report that the driver answered.
LEASE_SECONDS: Final = 5
MAX_MESSAGE_BYTES: Final = 64 * 2**20

# `end_round` defers what is left, `stop` leaves it for later, and `replaced` ends a task whose
# list has gone to a newer attempt.
Order = Literal["end_round", "stop", "replaced"]

# A key's `Pacing`, as a list of its fields.
PacingByKey = dict[str, list[Any]]

REPORT_SECONDS: Final = 0.5
CONNECT_SECONDS: Final = 20
MAX_LINKED_HOSTS_OF_A_TASK: Final = 10_000

_PERMITS_AT_ONCE: Final = 64

MAX_LINKED_HOSTS: Final = 100_000

_SHARES_PER_LIST: Final = 4  # no task takes more of the permits left than one such share

_HELLO_BYTES: Final = 1024
_HELLO_SECONDS: Final = 30
_SHUTDOWN_POLL_SECONDS: Final = 0.02

MAX_SHARED_KEYS: Final = 10_000

_TURN_POLL_SECONDS: Final = 0.05


@dataclass(frozen=True)
class DriverAddress:
    host: str
    port: int
    secret: str = field(repr=False)

    def unreachable(self) -> CrawlError:
        return CrawlError(
            f"an executor cannot reach the driver at {self.host}:{self.port}, so it made no "
            "request: open a port to the executors, and name it in fetch.driver_port"
        )


@lru_cache(maxsize=1)  # or each of a worker's tasks would wait for a silent firewall in turn
def answers(driver: DriverAddress) -> bool:
    with suppress(OSError), socket.create_connection((driver.host, driver.port), CONNECT_SECONDS):
        return True
    return False


class TaskAttempt(NamedTuple):
    partition: int = 0
    number: int = 0  # a later attempt has a higher one


@dataclass
class TaskCounts:
    """The progress of one task."""

    done: int = 0  # URLs
    errors: int = 0
    queued: int = 0
    open_keys: int = 0  # with URLs still to fetch
    active_keys: int = 0  # those of them that have begun
    finished_keys: int = 0
    blocked_keys: int = 0
    waiting_keys: int = 0  # finished, with work that only a new round can hand out
    longest_queue_seconds: float = 0


@dataclass
class Hello:
    secret: str
    partition: int
    attempt: int


@dataclass
class Welcome:
    """The reply to `Hello`. It says whether an earlier attempt had the list, and what it learnt."""

    order: Order | None
    retried: bool
    learnt: PacingByKey


@dataclass
class Report:
    """A task's current counts, and whatever else has happened since its last report."""

    counts: dict[str, Any]
    permits: int = 0  # asked for; or given back, if negative
    learnt: PacingByKey = field(default_factory=dict)
    linked_hosts: dict[str, str] = field(default_factory=dict)  # of other keys, with their domains
    log: list[tuple[str, int, str]] = field(default_factory=list)  # logger, level and message
    turns: dict[str, Any] | None = None  # a `TurnReport`


@dataclass
class DriverReply:
    order: Order | None
    permits: int = 0
    turns: dict[str, Any] | None = None  # a `TurnReply`
    tasks_nearby: int | None = None  # running at the task's address; None until all have begun


def encode(message: Hello | Welcome | Report | DriverReply) -> bytes:
    return json.dumps(vars(message)).encode() + b"\n"


class Reporter:
    """A task's connection to the driver. With no driver, the task has no limits.

    All methods run on the task's event loop.
    """

    def __init__(self, driver: DriverAddress | None, attempt: TaskAttempt) -> None:
        self.retried = False
        self.inherited: dict[str, Pacing] = {}  # what earlier attempts learnt
        self.tasks_nearby = None if driver else 1  # as in `DriverReply`
        self._driver, self._attempt = driver, attempt
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._news = Report({})
        self._linked_hosts: set[str] = set()
        self._lease_ends = 0.0
        self._permits = 0
        self._wants_permits = self._refused = self._closing = False
        self._urgent = asyncio.Event()
        self._replied = asyncio.Event()
        self.turns = Turns(self._urgent.set) if driver else None

    async def connect(self) -> Order | None:
        """Takes the list's lease, once any earlier attempt has lost it."""
        if not (driver := self._driver):
            return None
        try:
            async with asyncio.timeout(CONNECT_SECONDS + LEASE_SECONDS):
                self._streams = await asyncio.open_connection(
                    driver.host, driver.port, limit=MAX_MESSAGE_BYTES
                )
                hello = Hello(driver.secret, *self._attempt)
                welcome = Welcome(**await self._exchange(hello))
        except (OSError, ValueError, TypeError):
            raise driver.unreachable() from None
        self.retried = welcome.retried
        self.inherited = {key: Pacing(*values) for key, values in welcome.learnt.items()}
        return _unless_replaced(welcome.order)

    async def run(self, counts: Callable[[], TaskCounts], obey: Callable[[Order], None]) -> None:
        """Reports until `finish`. Raises `CrawlError` when the task may not go on."""
        while self._streams:
            last = self._closing
            self._urgent.clear()
            if order := await self._report(counts(), last):
                obey(order)
            if last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._urgent.wait(), REPORT_SECONDS)

    def finish(self) -> None:
        self._closing = True
        self._urgent.set()

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()

    async def leased(self) -> None:
        """Waits until this task is sure that it is the only one with its list."""
        while self._streams and time.monotonic() >= self._lease_ends:
            await self._next_reply()

    async def take_permit(self) -> bool:
        """Takes room for one more URL in the round, or returns False if the round is full."""
        while self._streams and not self._permits:
            if self._refused:
                return False
            self._wants_permits = True
            await self._next_reply()
        self._permits -= 1
        return True

    def return_permit(self) -> None:
        self._permits += 1

    def learnt(self, key: str, pacing: Pacing) -> None:
        """Passes on a block or a Crawl-delay at once, so that it outlives this task."""
        self._news.learnt[key] = list(astuple(pacing))
        self._urgent.set()

    def linked(self, host: str, domain: str) -> None:
        """Notes a link to a host that belongs to another key."""
        if host not in self._linked_hosts and len(self._linked_hosts) < MAX_LINKED_HOSTS_OF_A_TASK:
            self._linked_hosts.add(host)
            self._news.linked_hosts[host] = domain

    def log(self, record: logging.LogRecord) -> None:
        self._news.log.append((record.name, record.levelno, record.getMessage()))

    async def _next_reply(self) -> None:
        self._urgent.set()
        await self._replied.wait()

    async def _report(self, counts: TaskCounts, last: bool) -> Order | None:
        report, self._news = self._news, Report({})
        report.counts = vars(counts)
        report.turns = vars(self.turns.report()) if self.turns else None
        if last:
            report.permits = -self._permits
        elif self._wants_permits and not self._permits:
            report.permits = _PERMITS_AT_ONCE
        self._wants_permits, sent = False, time.monotonic()
        try:
            reply = DriverReply(**await self._exchange(report))
        except (OSError, ValueError):
            raise CrawlError("a fetch task lost its connection to the driver") from None
        order = _unless_replaced(reply.order)
        if self.turns and reply.turns:
            self.turns.receive(TurnReply(**reply.turns))
        self._lease_ends = sent + LEASE_SECONDS
        self.tasks_nearby = reply.tasks_nearby
        self._permits += reply.permits
        self._refused |= report.permits > 0 and not reply.permits
        self._replied.set()
        self._replied.clear()
        return order

    async def _exchange(self, message: Hello | Report) -> Any:
        assert self._streams
        reader, writer = self._streams
        writer.write(encode(message))
        return json.loads(await reader.readline())


class LogForwarder(logging.Handler):
    """Sends a task's log to the driver, since an executor's own is hard to come by."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self._reporter = reporter

    def emit(self, record: logging.LogRecord) -> None:
        self._reporter.log(record)


def _unless_replaced(order: Order | None) -> Order | None:
    if order == "replaced":
        raise CrawlError("a fetch task was given up for lost, and another has its list")
    return order


@dataclass
class Lease:
    """One attempt's right to work on a fetch list."""

    partition: int
    attempt: int
    address: str  # from which it connected
    ends: float = 0  # on the monotonic clock
    permits: int = 0
    counts: TaskCounts = field(default_factory=TaskCounts)
    released: threading.Event = field(default_factory=threading.Event)


class Coordinator:
    """The driver's record of a running fetch: each list's lease, and what the tasks report.

    Each task's connection calls it from a thread of its own.
    """

    def __init__(self, partitions: int, permits: float) -> None:
        """Starts with `permits` for that many more URLs, which the tasks may add to the round."""
        self.order: Order | None = None
        self._partitions = partitions
        self._permits = permits
        self._leases: dict[int, Lease] = {}
        self._all_leases: list[Lease] = []
        self._learnt: dict[int, PacingByKey] = {}
        self._has_news = False
        self._linked_hosts: dict[str, str] = {}
        self._turns = TurnTable()
        self._lock = threading.Lock()

    def admit(self, partition: int, attempt: int, address: str = "") -> tuple[Lease, Welcome]:
        """Gives a list to its newest attempt, once no older one can start another request."""
        lease = Lease(partition, attempt, address)
        with self._lock:
            earlier = [each for each in self._all_leases if each.partition == partition]
            if any(each.attempt > attempt for each in earlier):
                return lease, Welcome("replaced", False, {})
            self._leases[partition] = lease
            self._all_leases.append(lease)
        for each in earlier:
            each.released.wait(max(0, each.ends - time.monotonic()))
        with self._lock:
            learnt = dict(self._learnt.get(partition, {}))
        return lease, Welcome(self.order, bool(earlier), learnt)

    def reply_to(self, lease: Lease, report: Report) -> DriverReply:
        for name, level, message in report.log:
            logging.getLogger(name).log(level, "%s", message)
        with self._lock:
            self._learnt.setdefault(lease.partition, {}).update(report.learnt)
            self._has_news |= bool(report.learnt)
            if self._leases.get(lease.partition) is not lease:
                return DriverReply("replaced")
            if len(self._linked_hosts) < MAX_LINKED_HOSTS:
                self._linked_hosts |= report.linked_hosts
            lease.ends = time.monotonic() + LEASE_SECONDS
            lease.counts = TaskCounts(**report.counts)
            granted = self._grant(report.permits)
            lease.permits += granted
            turns = self._reply_on_turns(lease, report)
            return DriverReply(self.order, max(granted, 0), turns, self._tasks_at(lease.address))

    def counts(self) -> TaskCounts:
        """Returns the sum of all tasks' counts, and the longest of their queues."""
        with self._lock:
            tasks = [lease.counts for lease in self._leases.values()]
        total = TaskCounts(
            *(sum(getattr(task, each.name) for task in tasks) for each in fields(TaskCounts))
        )
        total.longest_queue_seconds = max((t.longest_queue_seconds for t in tasks), default=0)
        return total

    def all_started(self) -> bool:
        return len(self._leases) == self._partitions

    def linked_hosts(self) -> dict[str, str]:
        """Returns the hosts, with their domains, whose links the tasks could not follow."""
        with self._lock:
            return dict(self._linked_hosts)

    def take_news(self) -> bool:
        """Returns whether a block or a Crawl-delay was reported since the last call."""
        with self._lock:
            has_news, self._has_news = self._has_news, False
            return has_news

    def learnt(self) -> dict[str, Pacing]:
        """Returns the pacing of the keys that have a block or a new Crawl-delay."""
        merged: dict[str, Pacing] = {}
        with self._lock:
            for of_list in self._learnt.values():  # several lists may have asked one key
                for key, values in of_list.items():
                    merged.setdefault(key, Pacing()).merge(Pacing(*values))
        return merged

    def shared_pacing(self) -> dict[str, Pacing]:
        """Returns the pacing of the keys at which tasks took turns."""
        with self._lock:
            return self._turns.pacing()

    def _reply_on_turns(self, lease: Lease, report: Report) -> dict[str, Any] | None:
        if report.turns is None:
            return None
        for key, values in report.learnt.items():
            self._turns.learn(key, values)
        now = time.monotonic()
        live = {
            TaskAttempt(each.partition, each.attempt)
            for each in self._all_leases
            if each.ends > now and not each.released.is_set()
        }
        task = TaskAttempt(lease.partition, lease.attempt)
        return vars(self._turns.reply_to(task, TurnReport(**report.turns), live))

    def _tasks_at(self, address: str) -> int | None:
        if not self.all_started():
            return None
        leases = self._leases.values()
        return sum(it.address == address and not it.released.is_set() for it in leases)

    def _grant(self, wanted: int) -> int:
        left = self._permits - sum(lease.permits for lease in self._leases.values())
        share = max(1, left / (self._partitions * _SHARES_PER_LIST))
        return int(min(wanted, share, max(left, 0)))


@contextmanager
def serving(
    coordinator: Coordinator, bind_address: str, host: str, port: int
) -> Iterator[DriverAddress]:
    """Listens for tasks during the `with` block, and then hangs up, which ends any that live on."""
    try:
        server = _Server(coordinator, bind_address, port)
    except OSError as error:
        raise CrawlError(
            f"cannot listen for fetch tasks on {bind_address}:{port} (fetch.driver_port): "
            f"{error.strerror}"
        ) from error
    with server:
        threading.Thread(
            target=server.serve_forever, args=(_SHUTDOWN_POLL_SECONDS,), daemon=True
        ).start()
        try:
            yield DriverAddress(host, server.socket.getsockname()[1], server.secret)
        finally:
            server.shutdown()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 4096

    def __init__(self, coordinator: Coordinator, bind_address: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in bind_address else socket.AF_INET
        self.coordinator = coordinator
        self.secret = secrets.token_hex(32)
        self.connections: set[socket.socket] = set()
        super().__init__((bind_address, port), _Connection)


class _Connection(StreamRequestHandler):
    server: _Server
    timeout = _HELLO_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        # A stranger's bytes, or a task's death, end this connection and nothing else.
        with suppress(OSError, ValueError, TypeError, RecursionError):
            hello = Hello(**self._receive(_HELLO_BYTES))
            if hmac.compare_digest(hello.secret, self.server.secret):
                self.connection.settimeout(None)
                admit, address = self.server.coordinator.admit, self.client_address[0]
                self._serve(*admit(hello.partition, hello.attempt, address))
        self.server.connections.discard(self.connection)

    def _serve(self, lease: Lease, welcome: Welcome) -> None:
        self.wfile.write(encode(welcome))
        while line := self.rfile.readline(MAX_MESSAGE_BYTES):
            report = Report(**json.loads(line))
            self.wfile.write(encode(self.server.coordinator.reply_to(lease, report)))
        lease.released.set()  # after a broken connection, the lease must run out instead

    def _receive(self, limit: int) -> Any:
        return json.loads(self.rfile.readline(limit))


@dataclass
class TurnReport:
    """A task's whole state as to turns, so that a cancelled request needs no message of its own."""

    seen: int = 0  # shared keys that it has been told of
    busy: list[str] = field(default_factory=list)  # in use since before they were shared
    wanted: list[str] = field(default_factory=list)  # or in use
    returned: dict[str, list[Any] | None] = field(default_factory=dict)  # None: never used


@dataclass
class TurnReply:
    shared: list[str] = field(default_factory=list)  # those after `seen`
    granted: PacingByKey = field(default_factory=dict)
    awaited: list[str] = field(default_factory=list)  # by other tasks, of those that it wants


@dataclass
class _Turn:
    """One task's use of a key, by one request or by several of the owner's."""

    door: asyncio.Lock = field(default_factory=asyncio.Lock)  # requests enter in order
    over: asyncio.Event = field(default_factory=asyncio.Event)
    requests: int = 0
    is_joinable: bool = False


class Turns:
    """A task's side of `TurnTable`. A key that no other task asks never waits for the driver."""

    def __init__(self, report_soon: Callable[[], None]) -> None:
        self._report_soon = report_soon
        self._shared: set[str] = set()
        self._busy: set[str] = set()
        self._wanted: dict[str, asyncio.Future[Pacing]] = {}
        self._returned: dict[str, list[Any] | None] = {}
        self._awaited: Set[str] = frozenset()
        self._turns: WeakValueDictionary[str, _Turn] = WeakValueDictionary()

    @property
    def is_crowded(self) -> bool:
        """Says whether so many keys are shared that redirects should share no more."""
        return len(self._shared) >= MAX_SHARED_KEYS

    @asynccontextmanager
    async def take(
        self,
        key: str,
        pacing: Pacing,
        now: Callable[[], float],
        *,
        is_owner: bool,
        joins: bool = False,
    ) -> AsyncIterator[None]:
        """Makes the caller the key's only user, and brings `pacing` up to date for it.

        The owner is the worker that has the key's queue. It asks the driver only for a shared key.
        Its requests that `joins` marks share one turn, which takes no more once another user waits.
        """
        turn = self._turns.get(key) or self._turns.setdefault(key, _Turn())
        async with turn.door:
            if not (turn.requests and turn.is_joinable and joins and not self._is_awaited(key)):
                if turn.requests:
                    turn.over.clear()
                    await turn.over.wait()
                await self._begin(key, pacing, now, is_owner)
                turn.is_joinable = joins
            turn.requests += 1
        try:
            yield
        finally:
            turn.requests -= 1
            if not turn.requests:
                self._give_back(key, pacing)
                turn.over.set()

    def report(self) -> TurnReport:
        returned, self._returned = self._returned, {}
        busy = [key for key in self._busy if key in self._shared]
        return TurnReport(len(self._shared), busy, list(self._wanted), returned)

    def receive(self, reply: TurnReply) -> None:
        self._shared.update(reply.shared)
        self._awaited = frozenset(reply.awaited)
        for key, values in reply.granted.items():
            # If the key was given back meanwhile, the request for it has been cancelled.
            if key not in self._returned and not (grant := self._wanted[key]).done():
                grant.set_result(Pacing(*values))
        if reply.shared:
            self._report_soon()

    def _is_awaited(self, key: str) -> bool:
        """Returns whether another task waits for the end of this one's turn."""
        return key in self._awaited or (key in self._busy and key in self._shared)

    async def _begin(
        self, key: str, pacing: Pacing, now: Callable[[], float], is_owner: bool
    ) -> None:
        if is_owner and key not in self._shared:
            self._busy.add(key)
            return
        try:
            granted = await self._wait_for_grant(key)
        except BaseException:
            self._give_back(key, None)
            raise
        # If the last request's time is unknown, it may have been just now.
        granted.last_request = granted.last_request or now()
        pacing.merge(granted)

    async def _wait_for_grant(self, key: str) -> Pacing:
        grant: asyncio.Future[Pacing] = asyncio.Future()
        self._wanted[key] = grant
        while not grant.done():
            self._report_soon()
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(grant), _TURN_POLL_SECONDS)
        return grant.result()

    def _give_back(self, key: str, pacing: Pacing | None) -> None:
        self._busy.discard(key)
        is_shared = self._wanted.pop(key, None) is not None or key in self._shared
        if pacing is None:
            self._returned.setdefault(key, None)
        elif is_shared or pacing.crawl_delay:  # another task may ask after this task has ended
            self._returned[key] = list(astuple(pacing))
        if is_shared:
            self._report_soon()


@dataclass
class _SharedKey:
    number: int
    user: TaskAttempt | None = None
    waiting: list[TaskAttempt] = field(default_factory=list)
    knows_last_request: bool = False


class TurnTable:
    """The driver's mutex for each shared key. The coordinator calls it under its lock.

    A key becomes shared when a task first wants a turn at it. Every task is then told, since one
    may own the key. The first turn is granted once all have confirmed, and none is mid-request.
    """

    def __init__(self) -> None:
        self._names: list[str] = []
        self._shared: dict[str, _SharedKey] = {}
        self._pacing: dict[str, Pacing] = {}
        self._reports: dict[TaskAttempt, TurnReport] = {}

    def reply_to(self, task: TaskAttempt, report: TurnReport, live: Set[TaskAttempt]) -> TurnReply:
        """Answers a task's report. `live` are the tasks that may start a request, this one too."""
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
        awaited = [key for key in report.wanted if self._shared[key].waiting]
        return TurnReply(self._names[report.seen :], granted, awaited)

    def learn(self, key: str, values: list[Any]) -> None:
        self._pacing.setdefault(key, Pacing()).merge(Pacing(*values))

    def pacing(self) -> dict[str, Pacing]:
        """Returns each shared key's pacing, merged from all tasks' reports."""
        return {key: self._pacing[key] for key in self._shared if key in self._pacing}

    def _take_back(self, task: TaskAttempt, key: str, values: list[Any] | None) -> None:
        if values:
            self.learn(key, values)
        if shared := self._shared.get(key):
            shared.waiting = [each for each in shared.waiting if each != task]
            if shared.user == task:
                shared.user = None
                shared.knows_last_request |= bool(values)

    def _grant(self, task: TaskAttempt, key: str, live: Set[TaskAttempt]) -> bool:
        shared = self._shared[key]
        if shared.user == task:
            return False
        if shared.user is not None and shared.user not in live:
            shared.user, shared.knows_last_request = None, False
        shared.waiting = [each for each in dict.fromkeys([*shared.waiting, task]) if each in live]
        if shared.user is not None or shared.waiting[0] != task:
            return False
        reports = (self._reports.get(each, TurnReport()) for each in live)
        if any(report.seen <= shared.number or key in report.busy for report in reports):
            return False
        shared.user = shared.waiting.pop(0)
        return True
