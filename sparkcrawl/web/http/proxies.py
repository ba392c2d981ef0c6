"""Chooses the proxy for a request. No message here repeats a proxy's login."""

from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit
from urllib.request import (  # type: ignore[attr-defined]
    getproxies_environment,
    proxy_bypass_environment,
)

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.http.addresses import is_loopback_literal, port_of
from sparkcrawl.web.http.identity import with_secrets
from sparkcrawl.web.urls.domains import is_address
from sparkcrawl.web.urls.normalize import UrlParts, clean_host

_SCHEMES = ("http", "https")


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    is_tls: bool
    headers: dict[str, str] = field(repr=False)  # its login


def proxy_variables() -> dict[str, str]:
    """Returns `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` by first word, if a proxy is set."""
    found = getproxies_environment()
    names = (*_SCHEMES, "no") if found.keys() & _SCHEMES else ()
    return {name: found[name].strip() for name in names if name in found}


class Proxies:
    """Uses `fetch.proxy` for every request, or else the proxies of the environment."""

    def __init__(self, settings: Fetch, variables: Mapping[str, str] | None = None) -> None:
        """Takes the driver's `variables`, or this process's own if the driver has none."""
        self._own: Proxy | None = None
        if settings.proxy:
            self._own = _proxy("fetch.proxy", with_secrets("fetch.proxy", settings.proxy))
        variables = {} if self._own else variables or proxy_variables()
        exempt = variables.get("no", "").replace(",", " ").split()
        self._exempt_names = {"no": ",".join(name.removeprefix("*") for name in exempt)}
        self._exempt_networks = _networks(exempt)
        self._by_scheme = {
            scheme: _proxy(f"{scheme.upper()}_PROXY", variables[scheme])
            for scheme in _SCHEMES
            if variables.get(scheme) and "*" not in exempt
        }

    def __bool__(self) -> bool:
        return bool(self._own or self._by_scheme)

    def of(self, target: UrlParts) -> Proxy | None:
        proxy = self._by_scheme.get(target.origin.partition(":")[0])
        return proxy if proxy and not self._is_exempt(target) else self._own

    def _is_exempt(self, target: UrlParts) -> bool:
        """Returns whether a URL bypasses the proxy. Loopback does, as a proxy has its own."""
        host = target.host
        with suppress(ValueError):
            if is_address(host) and any(
                ip_address(host.strip("[]")) in network for network in self._exempt_networks
            ):
                return True
        return is_loopback_literal(host) or bool(
            proxy_bypass_environment(f"{host}:{port_of(target)}", self._exempt_names)
        )


def _networks(names: list[str]) -> list[IPv4Network | IPv6Network]:
    networks = []
    for name in names:
        with suppress(ValueError):
            networks.append(ip_network(name.strip("[]"), strict=False))
    return networks


def _proxy(setting: str, address: str) -> Proxy:
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"http://{address}")
        host, is_tls = clean_host(url.hostname or ""), url.scheme == "https"
        if host and url.scheme in _SCHEMES and url.path in ("", "/") and not url.query:
            return Proxy(host, url.port or (443 if is_tls else 80), is_tls, _login(url))
    raise InputError(f"{setting} must look like http://[user:password@]host:port")


def _login(url: SplitResult) -> dict[str, str]:
    if not (url.username or url.password):
        return {}
    login = unquote_to_bytes(f"{url.username or ''}:{url.password or ''}")
    return {"Proxy-Authorization": f"Basic {b64encode(login).decode()}"}
