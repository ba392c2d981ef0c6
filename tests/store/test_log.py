import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from sparkcrawl import InputError, StorageError
from sparkcrawl.store.filesystem import LocalFileSystem
from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.state import FORMAT_VERSION, Block, Part, Segment


def add_one(state):
    return state.with_totals({"urls": 1})


def test_racing_writers_lose_no_commit(log):
    def write(_):
        own = CommitLog(log.files, log.root)
        return [own.append(add_one).version for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        versions = [version for each in pool.map(write, range(4)) for version in each]
    assert sorted(versions) == list(range(80))
    assert log.read().total("urls") == 80


def test_a_commit_whose_reply_is_lost_counts_once(log):
    class LosesReplies(LocalFileSystem):
        def publish(self, path, data):
            super().publish(path, data)
            raise StorageError("timed out")

    CommitLog(LosesReplies(), log.root).append(add_one)
    assert (log.versions(), log.read().total("urls")) == ([0], 1)


def test_a_commit_reads_back_as_it_was_written(log):
    parts = (Part("data/crawldb/1", {"bucket_00000.parquet": 7}, 4, 1.5),)
    segment = Segment(1, 2.5, 10, 2, "host").with_parts(fetches=parts).after("fetch", gone=1)

    def fill(state):
        state = state.with_table("crawldb", parts=parts, buckets=4).with_segment(segment)
        state = state.with_run("run", finished=("inject:1",), rounds=2)
        return replace(state, unindexed=parts, blocks={"a.test": Block("host", 9.0)})

    assert log.append(fill) == log.read()


def test_a_newer_format_or_a_damaged_commit_is_named(log):
    entry = Path(log.path(log.append(add_one).version))
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format": FORMAT_VERSION + 1}))
    with pytest.raises(StorageError, match=rf"format version {FORMAT_VERSION + 1}.*upgrade"):
        log.read()
    entry.write_text('{"format": 1, "tab')
    with pytest.raises(StorageError, match=r"0000000000\.json is damaged"):
        log.read()


@pytest.mark.parametrize(
    "damage",
    [
        {"tables": None},
        {"tables": {"crawldb": {"parts": [{"files": {}}]}}},
        {"totals": {"urls": "many"}},
        {"tabels": {}},
        {"claim": {"token": "a"}},
    ],
)
def test_a_commit_of_the_wrong_shape_is_damaged(log, damage):
    entry = Path(log.path(log.append(add_one).version))
    entry.write_text(json.dumps(json.loads(entry.read_text()) | damage))
    with pytest.raises(StorageError, match="is damaged"):
        log.read()


@pytest.mark.parametrize("text", ["{}", "[]", "null", '{"format": 1}', '{"format": "1"}'])
def test_json_that_is_no_commit_is_not_taken_for_an_empty_crawl(log, text):
    Path(log.path(log.append(add_one).version)).write_text(text)
    with pytest.raises(StorageError, match="is damaged"):
        log.read()


def test_a_commit_that_would_not_read_back_is_not_written(log):
    with pytest.raises(ValueError, match="totals"):
        log.append(lambda state: replace(state, totals={"urls": None}))
    assert log.versions() == []


def test_a_name_that_is_not_utf_8_survives(log):
    name = b"caf\xe9".decode(errors="surrogateescape")
    written = log.append(lambda s: replace(s.with_run(name), run_id=name, summary={name: name}))
    assert log.read() == written


def test_a_commit_states_the_format_that_it_was_written_in(log):
    entry = Path(log.path(log.append(add_one).version))
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format": 1}))
    released = log.read()
    assert released.format == 1
    assert log.append(add_one).format == FORMAT_VERSION
    assert log.append(lambda _: released).format == FORMAT_VERSION


def test_a_folder_with_no_log_is_not_a_crawl(log):
    with pytest.raises(InputError, match="is not a crawl"):
        log.read()
