"""Keeps one key's connections for its next requests."""

import asyncio
from dataclasses import dataclass

from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.wire import HttpConnection

KEEP_ALIVE = 4  # seconds; just under the five that many servers allow
MAX_IDLE = 2  # a task has thousands of keys, and a limit on open files


@dataclass
class _Use:
    route: str
    requests: int = 1
    idle_since: float = 0


class ConnectionPool:
    """One key's open connections, each for a route, which is an origin or the proxy.

    A key that has had several in use at once may keep as many more idle, while its task has few.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._open: dict[HttpConnection, _Use] = {}  # the most recently used is last
        self._most_in_use = 0
        self._sweep: asyncio.TimerHandle | None = None  # one timer costs less than one a request

    def take(self, route: str) -> HttpConnection | None:
        """Returns a connection that has room for one more request, until its `release`."""
        for connection, use in reversed(self._open.items()):
            has_room = use.route == route and use.requests < connection.max_requests
            if has_room and connection.is_reusable():
                use.requests += 1
                return connection
        return None

    def add(self, route: str, connection: HttpConnection) -> None:
        """Takes in a new connection, with one request on it."""
        for idle in self._idle():
            if not idle.is_reusable():
                self._drop(idle)
        self._open[connection] = _Use(route)
        self._network.open_connections += 1
        self._most_in_use = max(self._most_in_use, len(self._open) - len(self._idle()))

    def release(self, connection: HttpConnection) -> None:
        """Keeps a connection that can carry another request, and closes any other."""
        self._open[connection] = use = self._open.pop(connection)
        use.requests -= 1
        if use.requests:
            return
        if not connection.is_reusable():
            self._drop(connection)
            return
        loop = asyncio.get_running_loop()
        use.idle_since = loop.time()
        self._sweep = self._sweep or loop.call_later(KEEP_ALIVE, self._drop_expired)
        if len(self._open) > (most := self._most_idle()):
            for idle in self._idle()[:-most]:
                self._drop(idle)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
            self._sweep = None
        for connection in list(self._open):
            self._drop(connection)

    def _idle(self) -> list[HttpConnection]:
        """Returns the connections that carry no request, the longest idle first."""
        return [connection for connection, use in self._open.items() if not use.requests]

    def _most_idle(self) -> int:
        has_few = self._network.open_connections <= 2 * self._network.settings.connections
        return MAX_IDLE + (self._most_in_use - 1 if has_few else 0)

    def _drop_expired(self) -> None:
        loop, self._sweep = asyncio.get_running_loop(), None
        for connection in self._idle():
            if (expiry := self._open[connection].idle_since + KEEP_ALIVE) > loop.time():
                self._sweep = loop.call_at(expiry, self._drop_expired)
                return
            self._drop(connection)

    def _drop(self, connection: HttpConnection) -> None:
        del self._open[connection]
        self._network.open_connections -= 1
        connection.close()
