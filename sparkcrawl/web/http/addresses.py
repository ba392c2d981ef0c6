"""Resolves host names, and refuses private addresses unless the user has allowed them."""

import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.plugins.loading import load_function
from sparkcrawl.web.http.result import PrivateAddressError
from sparkcrawl.web.urls.domains import has_known_suffix, is_address
from sparkcrawl.web.urls.normalize import UrlParts, clean_host, is_usable_host

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
_INTERNAL_SUFFIXES = (".arpa", ".corp", ".internal", ".lan", ".local")

Lookup = Callable[[str], Sequence[str]]


def private_hosts(settings: Fetch) -> frozenset[str]:
    """Returns the entries of `fetch.allow_private` as URLs spell a `host` or `host:port`."""
    listed = () if isinstance(settings.allow_private, bool) else settings.allow_private
    return frozenset(map(_private_host, listed))


class AddressGuard:
    """Decides which addresses one key's client may connect to."""

    def __init__(self, settings: Fetch, allowed: frozenset[str]) -> None:
        self._allows_all, self._allowed = settings.allow_private is True, allowed
        self._seed_origins: set[str] = set()
        self._passed_origin: str | None = None

    def trust_seed(self, seed: UrlParts) -> None:
        """Allows a seed's origin if it is private as written, and not merely by its DNS record."""
        if seed.origin != self._passed_origin and is_private_literal(seed.host):
            self._seed_origins.add(seed.origin)

    def allows_private(self, target: UrlParts) -> bool:
        return (
            self._allows_all
            or target.origin in self._seed_origins
            or not self._allowed.isdisjoint((target.host, f"{target.host}:{port_of(target)}"))
        )

    def check_name(self, target: UrlParts) -> None:
        """Refuses a private host by its name alone, which is all that is known behind a proxy."""
        if target.origin != self._passed_origin:
            if not self.allows_private(target) and is_private_literal(target.host):
                raise PrivateAddressError(target.host)
            self._passed_origin = target.origin

    def usable(self, target: UrlParts, addresses: list[str]) -> list[str]:
        """Returns the addresses that may be connected to, or raises `PrivateAddressError`."""
        usable = addresses if self.allows_private(target) else list(filter(is_public, addresses))
        if not usable:
            raise PrivateAddressError(target.host)
        return usable


def _private_host(entry: str) -> str:
    name, colon, port = entry.rpartition(":")
    has_port = colon and port.isdigit() and (":" not in name or name.endswith("]"))
    host = clean_host(name if has_port else entry)
    if not (host and is_usable_host(host)) or "/" in entry:
        raise InputError(f"fetch.allow_private: {entry!r} is not a host or host:port")
    return f"{host}:{port}" if has_port else host


def is_public(address: str) -> bool:
    """Returns False for private, loopback, link-local, shared, reserved and multicast addresses."""
    parsed = ip_address(address.partition("%")[0])
    if isinstance(parsed, IPv6Address):
        parsed = _carried_ipv4(parsed) or parsed
    if isinstance(parsed, IPv6Address) and parsed not in _GLOBAL_UNICAST:
        return False
    return parsed.is_global and not parsed.is_multicast


def is_private_literal(host: str) -> bool:
    """Returns whether a host is private as it is written, without resolving it."""
    try:
        return not is_public(host.strip("[]"))
    except ValueError:
        return _is_localhost(host)


def is_loopback_literal(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return _is_localhost(host)


def is_internal_name(host: str) -> bool:
    """Returns whether only a private DNS can know a name, such as `wiki` or `db.internal`."""
    name = host.rstrip(".")
    is_bare = "." not in name and not name.startswith("[")
    return is_bare or name.endswith(_INTERNAL_SUFFIXES) or not has_known_suffix(name)


def port_of(target: UrlParts) -> int:
    written = target.origin.rpartition(":")[2]
    if written.isdigit():
        return int(written)
    return 443 if target.origin.startswith("https:") else 80


def _is_localhost(host: str) -> bool:
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def _carried_ipv4(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def resolve_hosts(hosts: Sequence[str], settings: Fetch) -> list[str | None]:
    """Returns each host's lowest address, so that DNS's order does not matter, or else None."""
    with ThreadPoolExecutor(settings.connections) as pool:
        return list(pool.map(partial(_lowest_address, lookup_of(settings)), hosts))


def lookup_of(settings: Fetch) -> Lookup:
    if settings.resolver:
        return load_function("fetch.resolver", settings.resolver)
    return _system_lookup


def addresses_of(lookup: Lookup, host: str) -> list[str]:
    """Returns at least one address, or raises `OSError` for any kind of failure."""
    try:
        found = [host.strip("[]")] if is_address(host) else lookup(host)
        addresses = [str(ip_address(address)) for address in found or ()]
    except (ValueError, LookupError) as error:
        raise OSError(f"cannot resolve {host}") from error
    if not addresses:
        raise OSError(f"{host} has no address")
    return addresses


def _system_lookup(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def _lowest_address(lookup: Lookup, host: str) -> str | None:
    try:
        addresses = map(ip_address, addresses_of(lookup, host))
    except OSError:
        return None
    return str(min(addresses, key=lambda address: (address.version, address.packed)))
