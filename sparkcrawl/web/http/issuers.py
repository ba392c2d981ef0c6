"""Finds the intermediate certificates that a server leaves out, as browsers do (RFC 5280 4.2.2.1).

They come over plain HTTP, so none is used before the whole chain has been verified.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509 import verification
from cryptography.x509.oid import AuthorityInformationAccessOID

from sparkcrawl.web.urls.domains import is_address

MAX_ISSUERS = 3  # downloads for one chain

_MAX_IN_ONE_FILE = 10
_UNREADABLE = (
    *(ValueError, UnsupportedAlgorithm, x509.InvalidVersion),
    *(x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType),
)
# OpenSSL checks the other extensions in the handshake that follows, as for any other site.
_SITE_POLICY = verification.ExtensionPolicy.permit_all().require_present(
    x509.SubjectAlternativeName, verification.Criticality.AGNOSTIC, None
)
_AUTHORITY_POLICY = verification.ExtensionPolicy.permit_all().require_present(
    x509.BasicConstraints, verification.Criticality.AGNOSTIC, None
)


async def verified_issuers(
    host: str,
    certificate: bytes,
    authorities: Sequence[bytes],
    download: Callable[[str], Awaitable[bytes]],
) -> bytes | None:
    """Returns, in DER, the chain from a host's certificate to an authority, or None."""
    with suppress(*_UNREADABLE):
        leaf = last = x509.load_der_x509_certificate(certificate)
        issuers: list[x509.Certificate] = []
        for _ in range(MAX_ISSUERS):
            url = _issuer_url(last)
            found = _certificates(await download(url))[:_MAX_IN_ONE_FILE] if url else []
            issuers += found
            if chain := found and _chain(host, leaf, issuers, authorities):
                return b"".join(each.public_bytes(Encoding.DER) for each in chain[1:])
            if not (named := [each for each in found if each.subject == last.issuer]):
                break
            last = named[0]
    return None


def _issuer_url(certificate: x509.Certificate) -> str | None:
    access = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
    places = (
        str(each.access_location.value)
        for each in access.value
        if each.access_method == AuthorityInformationAccessOID.CA_ISSUERS
    )
    return next((place for place in places if place.startswith("http://")), None)


def _certificates(body: bytes) -> list[x509.Certificate]:
    """Reads certificates in any of the forms that authorities publish: DER, PKCS #7 and PEM."""
    with suppress(ValueError):
        return [x509.load_der_x509_certificate(body)]
    if b"-----BEGIN CERTIFICATE-----" in body:
        return x509.load_pem_x509_certificates(body)
    return pkcs7.load_der_pkcs7_certificates(body)


def _chain(
    host: str,
    leaf: x509.Certificate,
    issuers: list[x509.Certificate],
    authorities: Sequence[bytes],
) -> list[x509.Certificate] | None:
    names = [each.issuer.public_bytes() for each in (leaf, *issuers)]
    roots = [der for der in authorities if any(name in der for name in names)]
    if not roots:
        return None
    policy = (
        verification.PolicyBuilder()
        .store(verification.Store([x509.load_der_x509_certificate(der) for der in roots]))
        .extension_policies(ca_policy=_AUTHORITY_POLICY, ee_policy=_SITE_POLICY)
    )
    try:
        return policy.build_server_verifier(_subject(host)).verify(leaf, issuers)
    except verification.VerificationError:
        return None


def _subject(host: str) -> x509.DNSName | x509.IPAddress:
    if is_address(host):
        return x509.IPAddress(ip_address(host.strip("[]")))
    return x509.DNSName(host.replace("_", "-"))  # the library takes no underscore
