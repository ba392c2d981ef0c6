"""Two webs behind nginx on loopback: real manuals, and small sites of awkward shapes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tests.support import installs
from tests.support.nginx import write_certificates
from tests.support.web import RESOLVER

MANUALS = {
    "django": ("python-django-doc", "python-django-doc/html"),
    "python": ("python3.11-doc", "python3.11/html"),
    "git": ("git-doc", "git-doc"),
    "postfix": ("postfix-doc", "postfix/html"),
    "sqlite": ("sqlite3-doc", "sqlite3"),
}
SHAPES = ("flat", "tree", "archive", "moved")
PAGES_PER_SITE = 200

_NGINX = """
daemon off;
user root;
pid {folder}/nginx.pid;
error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
  include /etc/nginx/mime.types;
  log_format requests '$msec $request_time $status $host $request_uri $sent_http_content_type';
  access_log {folder}/requests.log requests;
  keepalive_requests 100000;
  absolute_redirect off;
  sub_filter '<title>' '<title>$host: ';  # so that no page is another host's duplicate
  {certificate}
  server {{ listen 127.0.0.1:{port} default_server {protocols}; return 404; }}
  {servers}
}}
"""
_SERVER = "server {{ listen 127.0.0.1:{port}; server_name *.{name}.test; root {root}; {more} }}"
_CERTIFICATE = "ssl_certificate site.pem; ssl_certificate_key site.pem;"
_REDIRECTS = " ".join(
    f"location = {source} {{ return 301 {target}; }}"
    for source, target in (("/", "/a"), ("/a", "/b"), ("/b", "/index.html"))
)


class Request(NamedTuple):
    start: float
    end: float
    host: str
    path: str
    is_page: bool


@dataclass(frozen=True)
class Web:
    proxy: str  # empty over TLS, where each crawler takes every name to be on loopback
    log: Path
    seeds: Path
    authority: Path | None = None

    def settings(self) -> list[str]:
        """The options with which sparkcrawl reaches these sites."""
        if self.proxy:
            return ["--set", f"fetch.proxy={self.proxy}"]
        direct = f"resolver={RESOLVER}", "allow_private=true", f"ca_bundle={self.authority}"
        return [word for each in direct for word in ("--set", f"fetch.{each}")]

    def take_requests(self) -> list[Request]:
        """The server's log since the last call."""
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return [
            Request(float(end) - float(took), float(end), host, path, (status, kind) == _HTML)
            for end, took, status, host, path, kind, *_ in map(str.split, lines)
        ]


_HTML = ("200", "text/html")


def manuals(
    folder: Path, names_each: int, *, only: str | None = None, tls: bool = False
) -> AbstractContextManager[Web]:
    """Five of Debian's documentation packages, or `only` one, each under so many host names."""
    root = installs.debian_files("bench-manuals", *(package for package, _ in MANUALS.values()))
    roots = {name: root / "usr/share/doc" / path for name, (_, path) in MANUALS.items()}
    names = [only] if only else roots
    seeds = [f"http://h{n}.{name}.test/index.html" for name in names for n in range(names_each)]
    return served(folder, roots, seeds, tls=tls)


def small_sites(folder: Path, names_each: int) -> AbstractContextManager[Web]:
    """Flat lists, trees, paged archives and lists behind three redirects."""
    roots = {shape: folder / shape for shape in SHAPES}
    for shape, root in roots.items():
        root.mkdir()
        for name, links in _pages(shape).items():
            anchors = "".join(f'<li><a href="/{link}.html">{link}</a>' for link in links)
            page = f"<!doctype html><title>{name}</title><p>The page {name}.<ul>{anchors}</ul>"
            (root / f"{name}.html").write_text(page)
    seeds = [f"http://h{n}.{shape}.test/" for shape in SHAPES for n in range(names_each)]
    return served(folder, roots, seeds, moved=_REDIRECTS)


def _pages(shape: str) -> dict[str, list[str]]:
    names = ["index", *(f"p{number}" for number in range(1, PAGES_PER_SITE))]
    pages: dict[str, list[str]] = {name: [] for name in names}
    if shape == "tree":
        return {name: names[3 * n + 1 : 3 * n + 4] for n, name in enumerate(names)}
    if shape == "archive":  # every eighth page lists seven posts, and the next such page
        return pages | {names[n]: names[n + 1 : n + 9] for n in range(0, len(names), 8)}
    return pages | {"index": names[1:]}


@contextmanager
def served(
    folder: Path, roots: dict[str, Path], seeds: list[str], *, tls: bool = False, **directives: str
) -> Iterator[Web]:
    """Each root is the site of `*.NAME.test`, and may have further `directives` for nginx.

    With `tls`, nginx is no proxy, but serves HTTPS with HTTP/2 on offer.
    """
    nginx, port = installs.debian_program("nginx", "nginx-light"), installs.free_port()
    servers = (
        _SERVER.format(port=port, name=name, root=root, more=directives.get(name, ""))
        for name, root in roots.items()
    )
    web = Web(f"http://127.0.0.1:{port}", folder / "requests.log", folder / "seeds.txt")
    parts = {"servers": "\n".join(servers), "certificate": "", "protocols": ""}
    if tls:
        write_certificates(folder, *(f"*.{name}.test" for name in roots))
        parts |= {"certificate": _CERTIFICATE, "protocols": "ssl http2"}
        web = replace(web, proxy="", authority=folder / "ca.pem")
        seeds = [it.replace("http:", "https:").replace(".test/", f".test:{port}/") for it in seeds]
    settings = folder / "nginx.conf"
    settings.write_text(_NGINX.format(folder=folder, port=port, **parts))
    web.seeds.write_text("\n".join(seeds))
    with installs.server([nginx, "-c", settings], ready=port, log=folder / "nginx.log"):
        yield web
