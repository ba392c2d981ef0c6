"""Sends one key's HTTP requests. Each is bounded in time and size, and never repeated here."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext, suppress
from functools import partial
from typing import NamedTuple

from sparkcrawl.web.http import identity, tls
from sparkcrawl.web.http.addresses import AddressGuard, is_internal_name, port_of
from sparkcrawl.web.http.challenges import MAX_CHALLENGE_BYTES, challenge_vendor
from sparkcrawl.web.http.decoding import decode
from sparkcrawl.web.http.http1 import Http1Connection
from sparkcrawl.web.http.http2 import Http2Connection
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.pool import ConnectionPool
from sparkcrawl.web.http.proxies import Proxy
from sparkcrawl.web.http.result import (
    CHALLENGE,
    THROTTLING,
    BadUrlError,
    EncodingError,
    FetchResult,
    Http2Error,
    IncompleteBodyError,
    NoResponseError,
    PrivateAddressError,
    ProxyStatusError,
    RefusedStreamError,
    RequestError,
    TurnedAwayError,
    describe,
)
from sparkcrawl.web.http.slots import Slot
from sparkcrawl.web.http.wire import HttpConnection, HttpExchange, HttpRequest, ResponseHead, Wire
from sparkcrawl.web.urls.normalize import UrlParts, is_usable_host, parse

logger = logging.getLogger(__name__)

_ERROR_PAGE_SECONDS = 1
_MAX_ISSUER_BYTES = 64 * 1024
_ISSUER_REDIRECTS = 2
_CACHED_ISSUERS = 256
_PROXY_ROUTE = "proxy"
_SENDABLE = re.compile(r"[!-~]+")

DNS_CACHE_SECONDS = 300

_DNS_CACHE_HOSTS = 256


class Watch(NamedTuple):
    """Lets the caller act within a request, for the sake of the others that it has in flight."""

    before_send: Callable[[], None] = lambda: None  # once connected; what it raises is passed on
    on_head: Callable[[FetchResult], None] = lambda _: None  # before the body is read


_UNWATCHED = Watch()


class HttpClient:
    """One key's client. It has a pool of its own, so its connections close when its queue ends."""

    def __init__(self, network: Network, clock: Callable[[], float]) -> None:
        self._network = network
        self._clock = clock
        self.guard = AddressGuard(network.settings, network.private_hosts)
        self._connector = Connector(network, self.guard)
        self._pool = ConnectionPool(network)
        self._connecting = asyncio.Lock()

    def hides_internal_name(self, target: UrlParts) -> bool:
        """Returns whether a proxy would take the request to an internal name, past the guard."""
        is_unchecked = self._network.proxies.of(target) and not self.guard.allows_private(target)
        return bool(is_unchecked) and is_internal_name(target.host)

    async def get(
        self,
        target: UrlParts,
        limit: int,
        extra_headers: Mapping[str, str],
        slot: Slot,
        post: bytes | None = None,
        anonymous: bool = False,
        watch: Watch = _UNWATCHED,
    ) -> FetchResult:
        """Sends one request, and keeps `limit` bytes of a 2xx body. A failure is not raised.

        `post` makes the request a POST with that body. An `anonymous` request has no cookie and
        nothing of `fetch.headers`, and sets no cookie.
        """
        result = FetchResult(started=self._clock())
        try:
            self.guard.check_name(target)
            with slot.timed(self._network.settings.timeout):
                request = self._request(target, extra_headers, post, anonymous)
                await self._exchange(target, request, limit, result, slot, anonymous, watch)
        except (RequestError, OSError) as error:
            result.failure, result.detail = describe(error)
        result.stale &= post is None  # the server may have acted on a POST
        result.ended = result.ended or self._clock()
        if logger.isEnabledFor(logging.DEBUG):
            self._log(target, _summary(result))
        return result

    async def close(self) -> None:
        self._pool.close()
        await asyncio.sleep(0)  # asyncio closes a socket in the loop's next turn

    def max_streams(self, origin: str) -> int | None:
        """Returns how many requests an origin takes at once over HTTP/2, if it has said."""
        return self._connector.http2_origins.get(origin)

    async def _exchange(
        self,
        target: UrlParts,
        request: HttpRequest,
        limit: int,
        result: FetchResult,
        slot: Slot,
        anonymous: bool,
        watch: Watch,
    ) -> None:
        connection, was_kept = await self._connection_for(target)
        exchange = connection.exchange()
        try:
            watch.before_send()
            head = await exchange.send(request)
            self._take_head(target, request, head, result, anonymous)
            watch.on_head(result)
            if result.is_success:
                is_whole = await self._read_body(target, connection, exchange, head, limit, slot)
                result.ended = self._clock()
                await slot.before_decoding()
                page = _decode_page(head, slot.body, limit, result, broke_off=not is_whole)
            else:
                slot.deadline.lift()  # the status counts, whatever becomes of the body
                page = await _read_error_page(exchange, head)
            if vendor := challenge_vendor(head.status, head.headers, page):
                result.failure, result.detail, result.body = CHALLENGE, vendor, b""
            if head.status == 408 and was_kept:  # it timed out while idle (RFC 9110 15.5.9)
                result.stale = True
                connection.retire()
        except Http2Error:
            self._connector.avoid_http2(target.origin)
            connection.retire()
            result.stale = True
            raise
        except NoResponseError as error:
            result.stale = was_kept or isinstance(error, RefusedStreamError)
            result.turned_away = isinstance(error, TurnedAwayError)
            raise
        finally:
            exchange.finish()
            self._pool.release(connection)

    async def _connection_for(self, target: UrlParts) -> tuple[HttpConnection, bool]:
        """Takes a connection from the pool, or else adds one. It says whether it was there."""
        route = _PROXY_ROUTE if self._forwarding_proxy(target) else target.origin
        if kept := self._pool.take(route):
            return kept, True
        # One new HTTP/2 connection will do for all the requests that find the last one gone.
        async with self._connecting if route in self._connector.http2_origins else nullcontext():
            if kept := self._pool.take(route):
                return kept, True
            connection = await self._connect(target)
            self._pool.add(route, connection)
            return connection, False

    async def _read_body(
        self,
        target: UrlParts,
        connection: HttpConnection,
        exchange: HttpExchange,
        head: ResponseHead,
        limit: int,
        slot: Slot,
    ) -> bool:
        """Reads into `slot.body`, and returns False if the body broke off or stalled."""
        inbox = exchange.inbox
        inbox.before_receive = slot.before_receive
        try:
            with slot.deadline:  # so that the request can go on with what has come
                await exchange.read_body(head, slot.body, _room(head, limit))
        except IncompleteBodyError:
            return False
        except Http2Error:
            if not slot.body:
                raise
            self._connector.avoid_http2(target.origin)
            return False
        except TimeoutError:
            connection.retire()  # it may be dead
            if not slot.body or inbox.silent_seconds() < self._network.settings.timeout / 2:
                raise
            return False
        finally:
            inbox.before_receive = None
        return True

    async def _connect(self, target: UrlParts) -> HttpConnection:
        try:
            connection = await self._connector.connect(target)
        except ssl.SSLCertVerificationError as error:
            if not (tls.lacks_issuer(error) and await self._find_issuers(target)):
                raise
            connection = await self._connector.connect(target)
        if logger.isEnabledFor(logging.DEBUG):
            self._log(target, f"opened an {connection.version} connection")
        return connection

    async def _find_issuers(self, target: UrlParts) -> bool:
        """Completes the chain of a server that sends too little of it."""
        from sparkcrawl.web.http.issuers import verified_issuers  # its library is slow to import

        self._connector.issuers.pop(target.origin, None)
        certificate = await self._connector.certificate_of(target)
        authorities = self._network.tls(http2=True).get_ca_certs(binary_form=True)
        if issuers := await verified_issuers(target.host, certificate, authorities, self._issuer):
            self._connector.issuers[target.origin] = issuers
        return bool(issuers)

    async def _issuer(self, url: str) -> bytes:
        """Downloads an issuer's certificate, or returns no bytes on any failure."""
        files, target = self._network.issuer_files, parse(url)
        if url in files:
            return files[url]
        with suppress(RequestError, OSError):
            for _ in range(1 + _ISSUER_REDIRECTS):
                if not target or self._network.is_denied(target.host):
                    break
                head, body = await self._download(target, _MAX_ISSUER_BYTES)
                if head.status == 200:
                    if len(files) < _CACHED_ISSUERS:
                        files[url] = body
                    return body
                target = parse(head.location, target.url) if head.location else None
        return b""

    async def _download(self, target: UrlParts, limit: int) -> tuple[ResponseHead, bytes]:
        """Makes an anonymous request within another, whose slot and timeout it shares."""
        self.guard.check_name(target)
        if self.hides_internal_name(target):
            raise PrivateAddressError(target.host)
        request, raw = self._request(target, {}, None, anonymous=True), bytearray()
        with closing(await self._connector.connect(target)) as connection:
            exchange = connection.exchange()
            head = await exchange.send(request)
            await exchange.read_body(head, raw, limit)
        return head, decode(bytes(raw), head.encodings, limit)[0]

    def _request(
        self,
        target: UrlParts,
        extra_headers: Mapping[str, str],
        post: bytes | None,
        anonymous: bool,
    ) -> HttpRequest:
        network, url = self._network, target.url
        if not (_SENDABLE.fullmatch(url) and is_usable_host(target.host)):
            raise BadUrlError
        own_headers = {} if anonymous else network.site_headers.get(target.origin, {})
        headers = network.headers | own_headers | identity.sendable(extra_headers)
        if not anonymous and (cookies := network.cookies.header(target, headers.get("Cookie", ""))):
            headers["Cookie"] = cookies
        if post is not None:
            headers["Content-Length"] = str(len(post))
        authority = target.origin.partition("://")[2]
        if proxy := self._forwarding_proxy(target):
            return HttpRequest(authority, url, headers | proxy.headers, post)
        return HttpRequest(authority, url.removeprefix(target.origin), headers, post)

    def _forwarding_proxy(self, target: UrlParts) -> Proxy | None:
        """Returns the proxy if it reads the request itself, rather than tunnelling it."""
        return self._network.proxies.of(target) if target.origin.startswith("http:") else None

    def _take_head(
        self,
        target: UrlParts,
        request: HttpRequest,
        head: ResponseHead,
        result: FetchResult,
        anonymous: bool,
    ) -> None:
        if _is_proxy_error(head) and self._forwarding_proxy(target):
            raise ProxyStatusError(head.status)
        jar = self._network.cookies
        if head.cookies and self._network.settings.cookies and not anonymous:
            # It is news to this request even if another in flight has just had the same cookie.
            sent = request.headers.get("Cookie", "")
            result.set_cookie = jar.store(target, head.cookies) or jar.header(target, sent) != sent
        result.status, result.headers = head.status, jar.without_echoes(target.host, head.headers)
        if not result.is_success:
            result.location = head.location

    def _log(self, target: UrlParts, event: str) -> None:
        logger.debug("%s: %s", self._network.cookies.masked(target.host, target.url), event)


def _room(head: ResponseHead, limit: int) -> int:
    """Returns the bytes to read for `limit` of content, as compression can lengthen a body."""
    return limit + limit // 100 + 64 if head.encodings.strip() else limit


def _decode_page(
    head: ResponseHead, raw: bytearray, limit: int, result: FetchResult, *, broke_off: bool
) -> bytes:
    body, cut = decode(bytes(raw), head.encodings, limit)
    if broke_off and len(body) == head.length:
        broke_off = False  # the server counted the body before compressing it
    is_at_limit = len(body) >= limit or len(raw) > _room(head, limit)
    result.body, result.truncated = body, cut or broke_off or head.status == 206
    result.broken = (cut or broke_off) and not is_at_limit
    return body


async def _read_error_page(exchange: HttpExchange, head: ResponseHead) -> bytes:
    """Reads what is cheap to read, to free the connection and to look for a challenge."""
    raw = bytearray()
    with suppress(RequestError, TimeoutError):
        async with asyncio.timeout(_ERROR_PAGE_SECONDS):
            await exchange.read_body(head, raw, MAX_CHALLENGE_BYTES)
    try:
        return decode(bytes(raw), head.encodings, MAX_CHALLENGE_BYTES)[0]
    except EncodingError:
        return b""


def _is_proxy_error(head: ResponseHead) -> bool:
    """Returns whether a proxy marks an error as its own. `Retry-After` counts from anyone."""
    if head.status < 400 or (head.status in THROTTLING and "retry-after" in head.headers):
        return False
    headers = head.headers
    return (
        not headers.keys().isdisjoint(("x-squid-error", "x-smokescreen-error", "proxy-agent"))
        or "error=" in headers.get("proxy-status", "")
        or headers.get("server", "").lower().startswith(("squid", "tinyproxy", "mitmproxy"))
    )


def _summary(result: FetchResult) -> str:
    facts = (
        result.status and f"status {result.status}",
        result.failure,
        result.detail,
        result.body and f"{len(result.body):,} bytes",
        result.truncated and ("broke off" if result.broken else "truncated"),
        result.set_cookie and "set a cookie",
        f"{(result.ended - result.started) * 1000:.0f} ms",
    )
    return ", ".join(map(str, filter(None, facts)))


class Connector:
    """Opens one key's connections, behind the guard against private addresses."""

    def __init__(self, network: Network, guard: AddressGuard) -> None:
        self.http2_origins: dict[str, int | None] = {}  # with the streams that each takes at once
        self._http1_origins: set[str] = set()  # where HTTP/2 has failed
        self.issuers: dict[str, bytes] = {}  # the verified chain of each origin that sends none
        self._network, self._guard = network, guard
        self._dns_cache: dict[str, tuple[list[str], float]] = {}

    async def connect(self, target: UrlParts) -> HttpConnection:
        is_tls = target.origin.startswith("https:")
        wire = await self._open(target, self._context(target) if is_tls else None)
        if wire.alpn != "h2":
            self.http2_origins.pop(target.origin, None)
            return Http1Connection(wire)
        self.http2_origins.setdefault(target.origin)
        return Http2Connection(wire, partial(self.http2_origins.__setitem__, target.origin))

    def avoid_http2(self, origin: str) -> None:
        self._http1_origins.add(origin)

    async def certificate_of(self, target: UrlParts) -> bytes:
        """Returns the site's unverified certificate in DER, without sending a request."""
        wire = await self._open(target, tls.unverified_context())
        wire.close()
        return wire.certificate

    def _context(self, target: UrlParts) -> ssl.SSLContext:
        http2 = target.origin not in self._http1_origins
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
