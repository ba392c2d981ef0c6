"""Runs the HTTP client alone, with no robots.txt and no pacing."""

import asyncio
import time
from contextlib import closing
from functools import partial

from sparkcrawl.config import Fetch
from sparkcrawl.web.http.client import HttpClient
from sparkcrawl.web.http.network import Network
from sparkcrawl.web.http.slots import RequestSlots
from sparkcrawl.web.urls.normalize import parse
from tests.support.web import RESOLVER


async def request(client, target, limit, post=None):
    """One request, which waits for no other."""
    async with RequestSlots(1, partial(asyncio.sleep, 0)).take(slow=False) as slot:
        return await client.get(target, limit, {}, slot, post)


def get_all(urls, limit=10**7, from_file=(), post=None, **settings):
    """The results of one client's requests, made one after another."""
    settings = Fetch(**{"resolver": RESOLVER, "allow_private": True, "timeout": 10, **settings})

    async def run():
        with closing(Network(settings, from_file)) as network:
            client = HttpClient(network, time.time)
            results = [await request(client, parse(url), limit, post) for url in urls]
            await client.close()
        return results

    return asyncio.run(run())


def get(url, **options):
    return get_all([url], **options)[0]
