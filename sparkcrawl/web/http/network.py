"""Builds what the HTTP clients of one task share from the `[fetch]` settings."""

import asyncio
import ssl
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from sparkcrawl.config import Fetch
from sparkcrawl.web.concurrency import Concurrency
from sparkcrawl.web.http import decoding, identity
from sparkcrawl.web.http.addresses import addresses_of, lookup_of, private_hosts
from sparkcrawl.web.http.cookies import Cookie, CookieJar
from sparkcrawl.web.http.proxies import Proxies
from sparkcrawl.web.http.result import DnsError
from sparkcrawl.web.http.slots import SLOW_PER_CONNECTION
from sparkcrawl.web.http.tls import check_authorities, tls_context
from sparkcrawl.web.urls.domains import is_address
from sparkcrawl.web.urls.logins import is_action
from sparkcrawl.web.urls.normalize import UrlParts


class Network:
    """A task's proxies, headers, cookies, TLS contexts and name lookups."""

    def __init__(
        self,
        settings: Fetch,
        cookies: Iterable[Cookie] = (),
        proxy_variables: Mapping[str, str] | None = None,
        is_denied: Callable[[str], bool] = lambda _host: False,
    ) -> None:
        """Takes `cookies` and `proxy_variables` from the driver. `is_denied` marks banned hosts."""
        self.settings = settings
        self.proxies = Proxies(settings, proxy_variables)
        self.private_hosts = private_hosts(settings)
        self.concurrency = Concurrency(settings)
        self.open_connections = 0
        self.is_denied = is_denied
        self.issuer_files: dict[str, bytes] = {}  # by URL
        self.site_headers = identity.site_headers(settings)
        self.headers = {
            "User-Agent": identity.user_agent(settings),
            "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
            "Accept-Encoding": decoding.ACCEPTED,
        }
        self.cookies = CookieJar(cookies)
        self._tls: dict[tuple[bool, bool], ssl.SSLContext] = {}
        self._lookup = lookup_of(settings)
        # One for each request in flight, so that no lookup queues behind those that hang.
        threads = settings.connections * (1 + SLOW_PER_CONNECTION)
        self._threads = ThreadPoolExecutor(threads, "lookup")

    def tls(self, *, http2: bool, checks_name: bool = True) -> ssl.SSLContext:
        """Returns a context that is made on first use, since loading the authorities is slow."""
        if (kind := (http2, checks_name)) not in self._tls:
            bundle = self.settings.ca_bundle
            self._tls[kind] = tls_context(bundle, http2=http2, checks_name=checks_name)
        return self._tls[kind]

    def is_action(self, target: UrlParts) -> bool:
        """Returns whether a request would carry the user's login to a logout or action link."""
        headers = self.site_headers.get(target.origin, {})
        is_logged_in = identity.has_login(headers) or self.cookies.has_login(target)
        return is_logged_in and is_action(target)

    async def addresses(self, host: str) -> list[str]:
        loop = asyncio.get_running_loop()
        try:
            if is_address(host):
                return addresses_of(self._lookup, host)
            return await loop.run_in_executor(self._threads, addresses_of, self._lookup, host)
        except OSError as error:
            raise DnsError(error.strerror or "") from None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def check_fetch_settings(settings: Fetch) -> None:
    """Raises `InputError` on the driver for a setting that would fail every task."""
    identity.user_agent(settings)
    identity.site_headers(settings)
    Proxies(settings)
    private_hosts(settings)
    Concurrency(settings)
    check_authorities(settings.ca_bundle)
    lookup_of(settings)
