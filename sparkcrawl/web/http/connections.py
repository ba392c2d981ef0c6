"""Opens one key's connections, behind the guard against private addresses."""

import asyncio
import ssl
import time

from sparkcrawl.web.http import tls
from sparkcrawl.web.http.addresses import AddressGuard, port_of
from sparkcrawl.web.http.http1 import Http1Connection
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.proxies import Proxy
from sparkcrawl.web.http.result import RequestError
from sparkcrawl.web.http.wire import HttpConnection, Wire
from sparkcrawl.web.urls.normalize import UrlParts

# § One key's idle connections.

KEEP_ALIVE = 4  # seconds; just under the five that many servers allow
MAX_IDLE = 2  # a task has thousands of keys, and a limit on open files


class ConnectionPool:
    """At most one connection for each route: an origin, or the proxy."""

    def __init__(self) -> None:
        self._idle: dict[str, tuple[HttpConnection, asyncio.TimerHandle]] = {}

    def take(self, route: str) -> HttpConnection | None:
        if route not in self._idle:
            return None
        connection, expiry = self._idle.pop(route)
        expiry.cancel()
        if connection.is_reusable():
            return connection
        connection.close()
        return None

    def release(self, route: str, connection: HttpConnection) -> None:
        """Keeps a connection that can carry another request, and closes any other."""
        if route in self._idle or not connection.is_reusable():
            connection.close()
            return
        if len(self._idle) >= MAX_IDLE:
            self._drop(next(iter(self._idle)))
        expiry = asyncio.get_running_loop().call_later(KEEP_ALIVE, self._drop, route)
        self._idle[route] = connection, expiry

    def close(self) -> None:
        for route in list(self._idle):
            self._drop(route)

    def _drop(self, route: str) -> None:
        connection, expiry = self._idle.pop(route)
        expiry.cancel()
        connection.close()


# § Opens one key's connections, behind the guard against private addresses.

DNS_CACHE_SECONDS = 300

_DNS_CACHE_HOSTS = 256


class Connector:
    def __init__(self, network: Network, guard: AddressGuard) -> None:
        self.http1_origins: set[str] = set()  # where HTTP/2 has failed
        self.issuers: dict[str, bytes] = {}  # the verified chain of each origin that sends none
        self._network, self._guard = network, guard
        self._dns_cache: dict[str, tuple[list[str], float]] = {}

    async def connect(self, target: UrlParts) -> HttpConnection:
        is_tls = target.origin.startswith("https:")
        wire = await self._open(target, self._context(target) if is_tls else None)
        if wire.alpn != "h2":
            return Http1Connection(wire)
        from sparkcrawl.web.http.http2 import Http2Connection  # h2 is slow to import

        return Http2Connection(wire)

    async def certificate_of(self, target: UrlParts) -> bytes:
        """The site's certificate in DER, unverified. Nothing is sent over that connection."""
        wire = await self._open(target, tls.unverified_context())
        wire.close()
        return wire.certificate

    def _context(self, target: UrlParts) -> ssl.SSLContext:
        http2 = target.origin not in self.http1_origins
        checks_name = tls.openssl_can_match(target.host)
        if issuers := self.issuers.get(target.origin):
            return tls.context_trusting(issuers, http2=http2, checks_name=checks_name)
        return self._network.tls(http2=http2, checks_name=checks_name)

    async def _open(self, target: UrlParts, context: ssl.SSLContext | None) -> Wire:
        proxy = self._network.proxies.of(target)
        wire = await (self._to_proxy(proxy) if proxy else self._to_site(target))
        try:
            if proxy and proxy.is_tls:
                await wire.start_tls(self._network.tls(http2=False), proxy.host)
            if context:
                await self._secure(wire, target, proxy, context)
        except BaseException:
            wire.close()
            raise
        return wire

    async def _to_site(self, target: UrlParts) -> Wire:
        """Connects to the very addresses that were checked, so DNS cannot change its mind."""
        addresses = self._guard.usable(target, await self._addresses(target.host))
        return await Wire.connect(addresses, port_of(target))

    async def _to_proxy(self, proxy: Proxy) -> Wire:
        addresses = await self._addresses(proxy.host)
        try:
            return await Wire.connect(addresses, proxy.port)
        except OSError:
            raise RequestError("the proxy cannot be reached") from None

    async def _secure(
        self, wire: Wire, target: UrlParts, proxy: Proxy | None, context: ssl.SSLContext
    ) -> None:
        if proxy:
            headers = {"User-Agent": self._network.headers["User-Agent"], **proxy.headers}
            await Http1Connection(wire).open_tunnel(f"{target.host}:{port_of(target)}", headers)
        session = await wire.start_tls(context, target.host)
        if context.verify_mode == ssl.CERT_REQUIRED and not context.check_hostname:
            tls.check_name(session, target.host)

    async def _addresses(self, host: str) -> list[str]:
        addresses, expiry = self._dns_cache.get(host, ([], 0))
        if not addresses or time.monotonic() >= expiry:
            addresses = await self._network.addresses(host)
            if len(self._dns_cache) >= _DNS_CACHE_HOSTS:
                self._dns_cache.clear()
            self._dns_cache[host] = addresses, time.monotonic() + DNS_CACHE_SECONDS
        return addresses
