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
    expiry: asyncio.TimerHandle | None = None  # while it is idle


class ConnectionPool:
    """One key's open connections, each for a route, which is an origin or the proxy.

    A key that has had several in use at once may keep as many more idle, while its task has few.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._open: dict[HttpConnection, _Use] = {}  # the most recently used is last
        self._idle = self._most_in_use = 0

    def take(self, route: str) -> HttpConnection | None:
        """Returns a connection that has room for one more request, until its `release`."""
        for connection, use in reversed(self._open.items()):
            has_room = use.route == route and use.requests < connection.max_requests
            if has_room and connection.is_reusable():
                self._wake(use)
                use.requests += 1
                return connection
        return None

    def add(self, route: str, connection: HttpConnection) -> None:
        """Takes in a new connection, with one request on it."""
        for dead in [it for it, use in self._open.items() if use.expiry and not it.is_reusable()]:
            self._drop(dead)
        self._open[connection] = _Use(route)
        self._network.open_connections += 1
        self._most_in_use = max(self._most_in_use, len(self._open) - self._idle)

    def release(self, connection: HttpConnection) -> None:
        """Keeps a connection that can carry another request, and closes any other."""
        self._open[connection] = use = self._open.pop(connection)
        use.requests -= 1
        if use.requests:
            return
        if not connection.is_reusable():
            self._drop(connection)
            return
        use.expiry = asyncio.get_running_loop().call_later(KEEP_ALIVE, self._drop, connection)
        self._idle += 1
        if self._idle > self._most_idle():
            self._drop(next(it for it, use in self._open.items() if use.expiry))

    def close(self) -> None:
        for connection in list(self._open):
            self._drop(connection)

    def _most_idle(self) -> int:
        has_few = self._network.open_connections <= 2 * self._network.settings.connections
        return MAX_IDLE + (self._most_in_use - 1 if has_few else 0)

    def _wake(self, use: _Use) -> None:
        if use.expiry:
            use.expiry.cancel()
            use.expiry = None
            self._idle -= 1

    def _drop(self, connection: HttpConnection) -> None:
        self._wake(self._open.pop(connection))
        self._network.open_connections -= 1
        connection.close()
