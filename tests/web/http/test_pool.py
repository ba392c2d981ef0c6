"""Which of a key's connections are kept, and for how long."""

import asyncio
from contextlib import closing

import pytest

from sparkcrawl.config import Fetch
from sparkcrawl.web.http import pool
from sparkcrawl.web.http.network import Network


class Connection:
    max_requests, is_open = 1, True

    def is_reusable(self):
        return self.is_open

    def close(self):
        self.is_open = False


def with_pool(use, **settings):
    with closing(Network(Fetch(**settings))) as network:
        asyncio.run(use(pool.ConnectionPool(network), [Connection() for _ in range(6)]))


@pytest.mark.parametrize(("together", "of_the_task", "kept"), [(1, 100, 2), (6, 100, 6), (6, 1, 2)])
def test_a_key_keeps_as_many_as_it_used_at_once_while_the_task_has_few(together, of_the_task, kept):
    async def use(connections, made):
        for start in range(0, 6, together):
            for each in made[start : start + together]:
                connections.add(f"route {start}", each)
            for each in made[start : start + together]:
                connections.release(each)
        assert [each.is_open for each in made] == [False] * (6 - kept) + [True] * kept

    with_pool(use, connections=of_the_task)


def test_only_idle_connections_expire(monkeypatch):
    monkeypatch.setattr(pool, "KEEP_ALIVE", 0.01)

    async def use(connections, made):
        for each in made[:2]:
            connections.add("route", each)
            connections.release(each)
        busy = connections.take("route")
        await asyncio.sleep(0.05)
        assert (busy, made[0].is_open, busy.is_open) == (made[1], False, True)
        connections.release(busy)
        await asyncio.sleep(0.05)
        assert not busy.is_open

    with_pool(use)
