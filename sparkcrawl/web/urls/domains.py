"""Finds a host's registrable domain, and matches hosts against lists of domain names."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache, lru_cache
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tldextract import TLDExtract

CACHED_HOSTS = 2**17

_RULE = re.compile(r"^[^/\s]\S*", re.MULTILINE)
_PRIVATE_SUFFIXES = ("corp", "example", "internal", "invalid", "lan", "local", "localhost", "test")


@lru_cache(CACHED_HOSTS)
def domain_of(host: str) -> str:
    """Returns the registrable domain by the Public Suffix List, its private section included.

    An address, or a host with no domain, is its own domain.
    """
    labels = host.split(".")
    if len(labels) <= 2 or is_address(host):
        return host
    if is_own_domain(tail := ".".join(labels[-2:])):
        return tail
    suffix = _suffix_list().extract_str(host).suffix
    return ".".join(labels[-(suffix.count(".") + 2) :])


def is_own_domain(tail: str) -> bool:
    """Returns whether two labels are surely the domain of all hosts that end in them.

    That is true of most, since no suffix ends in them, and is ten times quicker than a look-up.
    """
    tails = _suffix_tails()
    return not (tail in tails or "*" + tail[tail.find(".") :] in tails or "xn--" in tail)


def has_known_suffix(host: str) -> bool:
    """Returns whether `host` is an address, or has a public or a reserved private suffix."""
    if is_address(host) or host.rpartition(".")[2] in _PRIVATE_SUFFIXES:
        return True
    return bool(_suffix_list().extract_str(host).suffix)


def is_address(host: str) -> bool:
    return host.startswith("[") or host.rpartition(".")[2].isdigit()


@cache
def _suffix_tails() -> frozenset[str]:
    """Reads the list from tldextract's file, so that most processes need not import the library."""
    package = find_spec("tldextract")
    assert package and package.origin
    text = Path(package.origin).with_name(".tld_set_snapshot").read_text("utf-8")
    return frozenset(".".join(rule.split(".")[-2:]) for rule in _RULE.findall(text))


@cache
def _suffix_list() -> "TLDExtract":
    from tldextract import TLDExtract  # takes 0.2 s, which many tasks never need

    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


class DomainSet:
    """Names that each cover all the hosts below them.

    They are kept as sorted 64-bit hashes, so a million unpickle as one block of 8 MB.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._hashes = array("Q", sorted(map(_hash, names)))

    def __bytes__(self) -> bytes:
        return self._hashes.tobytes()

    def covers(self, host: str) -> bool:
        if is_address(host):
            return self._has(host)
        while host:
            if self._has(host):
                return True
            host = host.partition(".")[2]
        return False

    def _has(self, name: str) -> bool:
        wanted = _hash(name)
        index = bisect_left(self._hashes, wanted)
        return index < len(self._hashes) and self._hashes[index] == wanted


def _hash(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest())
