"""The socket on which fetch tasks reach the coordinator. Only a task that knows the secret can."""

import hmac
import json
import logging
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any, Final

from sparkcrawl.errors import CrawlError
from sparkcrawl.web.coordination import messages
from sparkcrawl.web.coordination.messages import Order, TaskAttempt, TaskCounts
from sparkcrawl.web.coordination.turns import TurnReport, TurnTable
from sparkcrawl.web.pacing import Pacing

# § The driver's side of a running fetch: a lease for each list, and what the tasks report.

MAX_LINKED_HOSTS: Final = 100_000

_SHARES_PER_LIST: Final = 4  # no task takes more of the permits left than one such share


@dataclass
class Lease:
    """One attempt's hold on a fetch list."""

    partition: int
    attempt: int
    ends: float = 0  # on the monotonic clock
    permits: int = 0
    counts: TaskCounts = field(default_factory=TaskCounts)
    released: threading.Event = field(default_factory=threading.Event)


class Coordinator:
    """Each task's connection calls it from a thread of its own."""

    def __init__(self, partitions: int, permits: float) -> None:
        """`permits` is how many more URLs the tasks may add to the round."""
        self.order: Order | None = None
        self._partitions = partitions
        self._permits = permits
        self._leases: dict[int, Lease] = {}
        self._all_leases: list[Lease] = []
        self._learnt: dict[int, messages.PacingByKey] = {}
        self._has_news = False
        self._linked_hosts: dict[str, str] = {}
        self._turns = TurnTable()
        self._lock = threading.Lock()

    def admit(self, partition: int, attempt: int) -> tuple[Lease, messages.Welcome]:
        """Gives a list to its newest attempt, once no older one can start another request."""
        lease = Lease(partition, attempt)
        with self._lock:
            earlier = [each for each in self._all_leases if each.partition == partition]
            if any(each.attempt > attempt for each in earlier):
                return lease, messages.Welcome("replaced", False, {})
            self._leases[partition] = lease
            self._all_leases.append(lease)
        for each in earlier:
            each.released.wait(max(0, each.ends - time.monotonic()))
        with self._lock:
            learnt = dict(self._learnt.get(partition, {}))
        return lease, messages.Welcome(self.order, bool(earlier), learnt)

    def reply_to(self, lease: Lease, report: messages.Report) -> messages.DriverReply:
        for name, level, message in report.log:
            logging.getLogger(name).log(level, "%s", message)
        with self._lock:
            self._learnt.setdefault(lease.partition, {}).update(report.learnt)
            self._has_news |= bool(report.learnt)
            if self._leases.get(lease.partition) is not lease:
                return messages.DriverReply("replaced")
            if len(self._linked_hosts) < MAX_LINKED_HOSTS:
                self._linked_hosts |= report.linked_hosts
            lease.ends = time.monotonic() + messages.LEASE_SECONDS
            lease.counts = TaskCounts(**report.counts)
            granted = self._grant(report.permits)
            lease.permits += granted
            return messages.DriverReply(
                self.order, max(granted, 0), self._reply_on_turns(lease, report)
            )

    def counts(self) -> TaskCounts:
        """The sum of all tasks' counts, and the longest of their queues."""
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
        """The hosts, with their domains, that tasks found links to and could not follow."""
        with self._lock:
            return dict(self._linked_hosts)

    def take_news(self) -> bool:
        """Whether a block or a Crawl-delay was reported since the last call."""
        with self._lock:
            has_news, self._has_news = self._has_news, False
            return has_news

    def learnt(self) -> dict[str, Pacing]:
        """The keys with a block or a new Crawl-delay."""
        merged: dict[str, Pacing] = {}
        with self._lock:
            for of_list in self._learnt.values():  # a key can be a guest of other lists
                for key, values in of_list.items():
                    merged.setdefault(key, Pacing()).merge(Pacing(*values))
        return merged

    def shared_pacing(self) -> dict[str, Pacing]:
        """The keys at which tasks took turns."""
        with self._lock:
            return self._turns.pacing()

    def _reply_on_turns(self, lease: Lease, report: messages.Report) -> dict[str, Any] | None:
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

    def _grant(self, wanted: int) -> int:
        left = self._permits - sum(lease.permits for lease in self._leases.values())
        share = max(1, left / (self._partitions * _SHARES_PER_LIST))
        return int(min(wanted, share, max(left, 0)))


# § The socket on which fetch tasks reach the coordinator. Only a task that knows the secret can.

_HELLO_BYTES: Final = 1024
_HELLO_SECONDS: Final = 30
_POLL_SECONDS: Final = 0.02


@contextmanager
def serving(
    coordinator: Coordinator, bind_address: str, host: str, port: int
) -> Iterator[messages.DriverAddress]:
    """Listens until the block ends, and then hangs up, which ends any task that lives on."""
    try:
        server = _Server(coordinator, bind_address, port)
    except OSError as error:
        raise CrawlError(
            f"cannot listen for fetch tasks on {bind_address}:{port} (fetch.driver_port): "
            f"{error.strerror}"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            yield messages.DriverAddress(host, server.socket.getsockname()[1], server.secret)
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
            hello = messages.Hello(**self._receive(_HELLO_BYTES))
            if hmac.compare_digest(hello.secret, self.server.secret):
                self.connection.settimeout(None)
                self._serve(*self.server.coordinator.admit(hello.partition, hello.attempt))
        self.server.connections.discard(self.connection)

    def _serve(self, lease: Lease, welcome: messages.Welcome) -> None:
        self.wfile.write(messages.encode(welcome))
        while line := self.rfile.readline(messages.MAX_MESSAGE_BYTES):
            report = messages.Report(**json.loads(line))
            self.wfile.write(messages.encode(self.server.coordinator.reply_to(lease, report)))
        lease.released.set()  # after a broken connection, the lease must run out instead

    def _receive(self, limit: int) -> Any:
        return json.loads(self.rfile.readline(limit))
