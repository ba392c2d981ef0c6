"""Builds TLS contexts, and chooses the certificate authorities that a fetch trusts."""

import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import certifi

from sparkcrawl.errors import InputError
from sparkcrawl.web.http.result import WrongNameError

# A Python that was built elsewhere, or moved, does not know where this system keeps them.
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)

_LEGACY_SERVER_CONNECT = 0x4  # `ssl` names it from Python 3.12 on
_UNABLE_TO_GET_ISSUER_LOCALLY = 20


def tls_context(
    ca_bundle: str | None, *, http2: bool = False, checks_name: bool = True
) -> ssl.SSLContext:
    """Returns a context that verifies certificates. Without `checks_name`, call `check_name`."""
    context = _browser_like_context(http2, checks_name)
    if ca_bundle:
        _load_own_bundle(context, ca_bundle)
    else:
        _load_usual_authorities(context)
    return context


def context_trusting(issuers: bytes, *, http2: bool, checks_name: bool) -> ssl.SSLContext:
    """Returns a context for one origin, whose `issuers`, in DER, have been verified for it."""
    context = _browser_like_context(http2, checks_name)
    context.load_verify_locations(cadata=issuers)
    return context


def unverified_context() -> ssl.SSLContext:
    """Returns a context with which to read a certificate, and never to send a request."""
    context = _browser_like_context(http2=False, checks_name=False)
    context.verify_mode = ssl.CERT_NONE
    return context


def lacks_issuer(error: ssl.SSLCertVerificationError) -> bool:
    return error.verify_code == _UNABLE_TO_GET_ISSUER_LOCALLY


def openssl_can_match(host: str) -> bool:
    """Returns False for a host with an underscore, which OpenSSL matches to no wildcard."""
    return "_" not in host


def check_name(session: ssl.SSLObject, host: str) -> None:
    """Raises `WrongNameError` unless the verified certificate names the host."""
    from urllib3.util.ssl_match_hostname import CertificateError, match_hostname  # rarely needed

    try:
        match_hostname(cast(Any, session.getpeercert()), host)
    except (CertificateError, ValueError):
        raise WrongNameError(f"the certificate is not valid for {host}") from None


def check_authorities(ca_bundle: str | None) -> None:
    """Raises `InputError` if no authority would be trusted. It loads no more than it must."""
    if ca_bundle or not _has_certificates(certifi.where()):
        tls_context(ca_bundle)


def _browser_like_context(http2: bool, checks_name: bool) -> ssl.SSLContext:
    """Returns a context that accepts the old servers that browsers accept and Python does not."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = checks_name
    context.set_alpn_protocols(["h2", "http/1.1"] if http2 else ["http/1.1"])
    context.set_ciphers("DEFAULT")
    context.options |= _LEGACY_SERVER_CONNECT | ssl.OP_NO_RENEGOTIATION
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _load_own_bundle(context: ssl.SSLContext, path: str) -> None:
    try:
        context.load_verify_locations(path)
    except OSError as error:
        cause = "not a file of PEM certificates" if isinstance(error, ssl.SSLError) else None
        raise InputError(f"fetch.ca_bundle: {path}: {cause or error.strerror}") from None


def _load_usual_authorities(context: ssl.SSLContext) -> None:
    """Loads Mozilla's, the system's, and those under `SSL_CERT_FILE` and `SSL_CERT_DIR`."""
    defaults = ssl.get_default_verify_paths()
    system = next(filter(_has_certificates, SYSTEM_BUNDLES), None)
    files = filter(None, (certifi.where(), system, defaults.cafile))
    for path in dict.fromkeys(map(os.path.realpath, files)):
        with suppress(OSError):
            context.load_verify_locations(path)
    if defaults.capath and any(Path(defaults.capath).glob("*.[0-9]")):
        context.load_verify_locations(capath=defaults.capath)
    elif not context.cert_store_stats()["x509"]:
        raise InputError(
            "no certificate authority is trusted, so no HTTPS page could be fetched; "
            "reinstall certifi, or set fetch.ca_bundle"
        )


def _has_certificates(path: str) -> bool:
    try:
        return b"-----BEGIN CERTIFICATE-----" in Path(path).read_bytes()
    except OSError:
        return False
