"""Certificates that browsers accept and OpenSSL alone does not."""

import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs7,
)

from tests.support.client import get, get_all
from tests.support.web import Web


class Holder(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def der(self):
        return self.certificate.public_bytes(Encoding.DER)

    @property
    def pem(self):
        return self.certificate.public_bytes(Encoding.PEM)


def issue(name, by=None, issuer_at=None, days=1):
    """A name with a dot is a site's, and any other an authority's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        by.certificate.subject if by else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=2),
        now + timedelta(days=days),
    ).add_extension(x509.BasicConstraints("." not in name, None), critical=True)
    if "." in name:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    if issuer_at:
        access = x509.AccessDescription(
            x509.AuthorityInformationAccessOID.CA_ISSUERS, x509.UniformResourceIdentifier(issuer_at)
        )
        builder = builder.add_extension(x509.AuthorityInformationAccess([access]), False)
    return Holder(key, builder.sign(by.key if by else key, hashes.SHA256()))


ROOT = issue("Root")
MIDDLE = issue("Middle", ROOT)


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "root.pem").write_bytes(ROOT.pem)
    return str(tmp_path / "root.pem")


@pytest.fixture
def serving(tmp_path):
    """The TLS context of a server that sends its own certificate alone."""

    def context_of(site):
        key = site.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (tmp_path / "site.pem").write_bytes(key + site.pem)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "site.pem")
        return context

    return context_of


@pytest.fixture
def visit(serving, bundle):
    def status_or_failure(site, host="a.test", **settings):
        with Web(tls=serving(site)) as server:
            result = get(f"https://{host}:{server.port}/", ca_bundle=bundle, **settings)
        assert bool(server.log) == (result.failure is None)
        return result.failure or result.status

    return status_or_failure


@pytest.mark.parametrize(
    "file",
    [MIDDLE.der, MIDDLE.pem, pkcs7.serialize_certificates([MIDDLE.certificate], Encoding.DER)],
    ids=["der", "pem", "pkcs7"],
)
def test_missing_intermediate_is_downloaded_once_and_anonymously(web, serving, bundle, file):
    web.reply("http://ca.test/middle", body=file)
    site = issue("*.a.test", MIDDLE, f"http://ca.test:{web.port}/middle")
    headers = {f"ca.test:{web.port}": {"Authorization": "secret"}}
    with Web(tls=serving(site)) as server:
        urls = [f"https://{name}.a.test:{server.port}/" for name in ("www", "my_shop")]
        results = get_all(urls, ca_bundle=bundle, headers=headers)
    assert [each.status for each in results] == [404, 404]
    assert [each.headers.get("authorization") for each in web.log] == [None]


def test_two_missing_intermediates_are_found_through_a_redirect(web, visit):
    lower = issue("Lower", MIDDLE, f"{web.url}/moved")
    web.reply("/lower", body=lower.der)
    web.redirect("/moved", "/middle")
    web.reply("/middle", body=MIDDLE.der)
    assert visit(issue("a.test", lower, f"{web.url}/lower")) == 404


@pytest.mark.parametrize(
    "issuer",
    [
        issue("Self-made"),
        issue("Middle", issue("Root")),
        issue("Expired", ROOT, days=-1),
        issue("site.test", ROOT),
    ],
    ids=["self-signed", "false root", "expired", "no authority"],
)
def test_downloaded_certificate_earns_no_trust_of_its_own(web, visit, issuer):
    web.reply("/issuer", body=issuer.der)
    assert visit(issue("a.test", issuer, f"{web.url}/issuer")) == "tls"
    assert web.paths() == ["/issuer"]


@pytest.mark.parametrize(
    ("name", "file"),
    [("b.test", MIDDLE.der), ("a.test", b"<html>"), ("a.test", b"")],
    ids=["other host", "html", "empty"],
)
def test_chain_that_cannot_be_completed_for_the_host_fails(web, visit, name, file):
    web.reply("/middle", body=file)
    assert visit(issue(name, MIDDLE, f"{web.url}/middle")) == "tls"


def test_circle_of_issuers_ends(web, visit):
    circular = issue("Circle", issue("Circle"), f"{web.url}/issuer")
    web.reply("/issuer", body=circular.der)
    assert visit(issue("a.test", circular, f"{web.url}/issuer")) == "tls"
    assert web.paths() == ["/issuer"]


def test_issuer_is_not_downloaded_from_a_private_address(web, visit):
    web.reply("http://ca.test/middle", body=MIDDLE.der)
    site = issue("a.test", MIDDLE, f"http://ca.test:{web.port}/middle")
    assert (visit(site, allow_private=("a.test",)), web.log) == ("tls", [])


def test_issuer_is_downloaded_through_the_proxy(serving, bundle):
    context, asked = serving(issue("a.test", MIDDLE, "http://ca.test/middle")), []

    def be_proxy_and_sites(listener):
        for _ in range(4):
            with listener.accept()[0] as plain, suppress(OSError):
                asked.append(plain.recv(4096).split()[1].decode())
                if asked[-1] == "http://ca.test/middle":
                    plain.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + MIDDLE.der)
                    continue
                plain.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                with context.wrap_socket(plain, server_side=True) as tunnel:
                    tunnel.recv(4096)
                    tunnel.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=be_proxy_and_sites, args=[listener], daemon=True).start()
        proxy = f"127.0.0.1:{listener.getsockname()[1]}"
        result = get("https://a.test/", proxy=proxy, ca_bundle=bundle, allow_private=False)
    assert result.body == b"hi"
    assert asked == ["a.test:443", "a.test:443", "http://ca.test/middle", "a.test:443"]


@pytest.mark.parametrize(
    ("name", "issuer", "host", "answer"),
    [
        ("*.a.test", ROOT, "my_shop.a.test", 404),
        ("*.a.test", ROOT, "my_shop.b.test", "tls"),
        ("*.a.test", ROOT, "x.my_shop.a.test", "tls"),
        ("*.a.test", issue("Stranger"), "my_shop.a.test", "tls"),
    ],
)
def test_wildcard_covers_one_label_with_an_underscore(visit, name, issuer, host, answer):
    assert visit(issue(name, issuer), host) == answer
