import asyncio
import os
from dataclasses import replace

from sparkcrawl.web.fetcher.rendering import ScriptCache
from sparkcrawl.web.render.interception import MAX_SCRIPT_AGE
from tests.support.rendering import response


def get(cache, keys, result):
    """What the cache gives for each key at once, and how often it had to fetch."""
    fetched = []

    async def fetch():
        fetched.append(result)
        await asyncio.sleep(0)
        return result

    async def all_keys():
        return await asyncio.gather(*(cache.get(key, fetch) for key in keys))

    return asyncio.run(all_keys()), len(fetched)


def test_script_is_fetched_once_for_all_pages_and_tasks_until_it_is_old(tmp_path):
    bundle = response("a\nb")
    assert get(ScriptCache(tmp_path), ["k"] * 3, bundle)[1] == 1
    assert get(ScriptCache(tmp_path), ["k"], None) == ([response("a\nb")], 0)
    [file] = tmp_path.iterdir()
    os.utime(file, (0, file.stat().st_mtime - MAX_SCRIPT_AGE - 1))
    assert get(ScriptCache(tmp_path), ["k"], bundle)[1] == 1


def test_refusals_cut_bodies_and_server_errors_are_not_kept(tmp_path):
    for result in (None, response(status=503), replace(response("half"), broken=True)):
        assert get(ScriptCache(tmp_path), ["k", "k"], result) == ([result, result], 2)


def test_size_is_bounded(tmp_path):
    get(ScriptCache(tmp_path, 100_000), list("abcdefghij"), response("x" * 25_000))
    assert len(list(tmp_path.iterdir())) == 3


def test_unwritable_folder_costs_only_requests(tmp_path):
    assert get(ScriptCache(tmp_path / "no" / "such"), ["k", "k"], response("x"))[1] == 2
