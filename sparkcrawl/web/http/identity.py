"""Builds the User-Agent and each site's own headers. No message here repeats a secret."""

import os
import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from sparkcrawl.config import Fetch
from sparkcrawl.errors import InputError
from sparkcrawl.web.urls.normalize import is_usable_host, parse

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PRODUCT_TOKEN = re.compile(r"[A-Za-z0-9_-]+")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_CREDENTIAL = re.compile(
    r"auth|cookie|token|key|secret|sess|pass|jwt|cred|login|access|user(?!-agent)", re.IGNORECASE
)
_OUR_HEADERS = {"host", "content-length", "transfer-encoding", "proxy-authorization"}


def user_agent(settings: Fetch) -> str:
    """Returns the User-Agent header. robots.txt goes by `fetch.agent`, whatever this says."""
    if not _PRODUCT_TOKEN.fullmatch(settings.agent):
        raise InputError(
            f"fetch.agent may hold only letters, digits, - and _, not {settings.agent!r}; "
            "an address belongs in fetch.contact"
        )
    if settings.contact and _CONTROL.search(settings.contact):
        raise InputError("fetch.contact must be one line of text")
    if own := (settings.user_agent or "").strip():
        if _CONTROL.search(own):
            raise InputError("fetch.user_agent must be one line of text")
        return own
    product = settings.agent + _version_suffix()
    return f"{product} (+{settings.contact})" if settings.contact else product


def site_headers(settings: Fetch) -> dict[str, dict[str, str]]:
    """Returns the extra headers of each origin. A name without a scheme means both schemes."""
    by_origin: dict[str, dict[str, str]] = {}
    for site in sorted(settings.headers, key=lambda site: "://" in site):
        for origin in _origins(site):
            by_origin.setdefault(origin, {}).update(_headers(site, settings.headers[site]))
    return by_origin


def has_login(headers: Mapping[str, str]) -> bool:
    """Returns whether one of a site's headers is a credential, to judge by its name."""
    return any(map(_CREDENTIAL.search, headers))


def sendable(headers: Mapping[str, str]) -> dict[str, str]:
    """Returns a caller's headers, less those that would change how the request is framed."""
    return {
        name.title(): value
        for name, value in headers.items()
        if _is_settable(name) and not _CONTROL.search(value)
    }


def _is_settable(name: str) -> bool:
    return _HEADER_NAME.fullmatch(name) is not None and name.lower() not in _OUR_HEADERS


@cache
def _version_suffix() -> str:
    try:
        return "/" + version("sparkcrawl")
    except PackageNotFoundError:  # shipped to executors as a plain zip
        return ""


def _origins(site: str) -> list[str]:
    if "@" in site:
        raise InputError("fetch.headers: a site's name cannot hold a user or password")
    urls = [site] if "://" in site else [f"http://{site}", f"https://{site}"]
    origins = [
        parts.origin
        for parts in map(parse, urls)
        if parts and is_usable_host(parts.host) and parts.url == f"{parts.origin}/"
    ]
    if not origins:
        raise InputError(f"fetch.headers: {site!r} is not a host, host:port or origin")
    return origins


def _headers(site: str, written: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for name, value in written.items():
        if not _is_settable(name):
            raise InputError(f"fetch.headers: {name!r} is not a header that can be set for {site}")
        setting = f"fetch.headers: {name} for {site}"
        text = with_secrets(setting, value).strip()
        if _CONTROL.search(text):
            raise InputError(f"{setting} must be one line of text")
        headers[name.title()] = text
    return headers


def with_secrets(setting: str, text: str) -> str:
    """Replaces each `${NAME}` in a setting with that environment variable."""
    try:
        return _VARIABLE.sub(lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise InputError(f"{setting} needs the environment variable {error.args[0]}") from None
