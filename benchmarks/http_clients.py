"""Our HTTP client beside aiohttp and libcurl: requests a CPU second, and sloppy responses read.

pip install aiohttp pycurl
python -m benchmarks.http_clients
"""

import asyncio
import ssl
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

import aiohttp
import pycurl

from sparkcrawl.config import Fetch
from sparkcrawl.web.http.client import HttpClient
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.urls.normalize import UrlParts
from tests.support import sloppy
from tests.support.client import request
from tests.support.nginx import running_nginx, write_certificates
from tests.support.web import Web

PAGE = b"<p>Opening hours</p>\n" * 1000
KEYS, REQUESTS_OF_A_KEY, RUNS = 20, 100, 3
SERVERS = {"plain": ";", "TLS": "ssl;", "TLS with HTTP/2 on offer": "ssl http2;"}

# From a key's number, an origin and a path to the body.
Get = Callable[[int, str, str], Awaitable[bytes]]


@asynccontextmanager
async def ours(bundle: str) -> AsyncIterator[Get]:
    with closing(Network(Fetch(ca_bundle=bundle, allow_private=True))) as network:
        clients = [HttpClient(network, time.time) for _ in range(KEYS)]

        async def get(key: int, origin: str, path: str) -> bytes:
            target = UrlParts(origin, "127.0.0.1", path, "")
            return (await request(clients[key], target, 10**7)).body

        yield get
        await asyncio.gather(*(client.close() for client in clients))


@asynccontextmanager
async def with_aiohttp(bundle: str) -> AsyncIterator[Get]:
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=bundle))
    limits = {"max_field_size": 100_000, "max_headers": 5000}
    async with aiohttp.ClientSession(connector=connector, **limits) as session:

        async def get(key: int, origin: str, path: str) -> bytes:
            with suppress(aiohttp.ClientError):
                async with session.get(origin + path) as response:
                    return await response.read()
            return b""

        yield get


@asynccontextmanager
async def with_libcurl(bundle: str) -> AsyncIterator[Get]:
    options = {"CAINFO": bundle, "PROXY": "", "ACCEPT_ENCODING": "", "TRANSFER_ENCODING": 1}
    handles = [pycurl.Curl() for _ in range(KEYS)]
    for handle in handles:
        for name, value in (options | {"PIPEWAIT": 0, "HEADERFUNCTION": len}).items():
            handle.setopt(getattr(pycurl, name), value)
    async with pycurl.AsyncCurlMulti() as multi:
        multi.setopt(pycurl.M_PIPELINING, pycurl.PIPE_NOTHING)  # a connection for each key

        async def get(key: int, origin: str, path: str) -> bytes:
            pieces: list[bytes] = []
            handles[key].setopt(pycurl.URL, origin + path)
            handles[key].setopt(pycurl.WRITEFUNCTION, pieces.append)
            with suppress(pycurl.error):
                await multi.perform(handles[key])
            return b"".join(pieces)

        yield get


async def requests_a_cpu_second(client: Any, origin: str) -> float:
    async def work_through(get: Get, key: int) -> None:
        for _ in range(REQUESTS_OF_A_KEY):
            assert await get(key, origin, "/page") == PAGE

    async with client as get:
        started = time.process_time()
        await asyncio.gather(*(work_through(get, key) for key in range(KEYS)))
        return KEYS * REQUESTS_OF_A_KEY / (time.process_time() - started)


async def sloppy_pages_read(client: Callable[[], Any]) -> int:
    read = 0
    with Web() as web:
        for response in sloppy.single_flaws():
            web.reply("/", None, body=response)
            async with client() as get:
                read += await get(0, web.url, "/") == sloppy.PAGE
    return read


def main(folder: Path) -> None:
    write_certificates(folder, "127.0.0.1")
    (folder / "page").write_bytes(PAGE)
    bundle = str(folder / "ca.pem")
    with running_nginx(folder, SERVERS) as ports:
        for name, client in ("ours", ours), ("aiohttp", with_aiohttp), ("libcurl", with_libcurl):
            for server, port in ports.items():
                origin = f"{'http' if server == 'plain' else 'https'}://127.0.0.1:{port}"
                runs = [
                    asyncio.run(requests_a_cpu_second(client(bundle), origin)) for _ in range(RUNS)
                ]
                print(f"{name}, {server}: {statistics.median(runs):,.0f} requests a CPU second")
            read = asyncio.run(sloppy_pages_read(lambda client=client: client(bundle)))
            print(f"{name}: {read} of {len(sloppy.single_flaws())} sloppy responses")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
