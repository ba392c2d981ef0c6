"""What every Hadoop store must do. A subclass supplies the fixtures `files` and `root`."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest

from sparkcrawl.errors import StorageError
from sparkcrawl.spark.hadoop import HadoopFileSystem
from sparkcrawl.store.log import CommitLog


class StoreContract:
    def test_what_is_missing_is_none_or_empty(self, files, root):
        path = f"{root}/missing"
        assert (files.stat(path), files.read(path)) == (None, None)
        assert (files.names(path), files.entries(path)) == ([], [])
        with pytest.raises(StorageError, match=r"cannot read .*missing"):
            files.open(path)

    def test_write_makes_folders_and_replaces(self, files, root):
        files.write(f"{root}/a/b/file", b"the first")
        files.write(f"{root}/a/b/file", b"\0\xff\n")
        assert files.read(f"{root}/a/b/file") == b"\0\xff\n"

    def test_folder_lists_its_files_and_folders_by_name(self, files, root):
        files.write(f"{root}/b 100%", b"abc")
        files.write(f"{root}/a, b/inner", b"")
        assert files.names(root) == ["a, b", "b 100%"]
        folder, file = files.entries(root)
        assert (folder.name, folder.is_folder) == ("a, b", True)
        assert file[:3] == files.stat(f"{root}/b 100%")[:3] == ("b 100%", False, 3)
        assert file.modified == pytest.approx(time.time(), abs=600)

    def test_file_holds_no_names(self, files, root):
        files.write(f"{root}/file", b"abc")
        assert files.names(f"{root}/file") == files.entries(f"{root}/file") == []

    def test_stream_seeks_and_reads_past_its_buffer(self, files, root):
        data = bytes(range(251)) * 5000
        files.write(f"{root}/file", data)
        with files.open(f"{root}/file") as stream:
            stream.seek(-4, io.SEEK_END)
            assert (stream.read(10), stream.read(1)) == (data[-4:], b"")
            stream.seek(7)
            assert (stream.read(3), stream.tell()) == (data[7:10], 10)
            assert stream.read() == data[10:]

    def test_file_is_published_once_and_leaves_no_draft(self, files, root):
        assert files.publish(f"{root}/log/0", b"first")
        assert not files.publish(f"{root}/log/0", b"second")
        assert files.read(f"{root}/log/0") == b"first"
        assert (files.names(root), files.names(f"{root}/log")) == (["log"], ["0"])

    def test_rename_moves_a_folder_to_a_free_name_only(self, files, root):
        files.write(f"{root}/a/file", b"a")
        files.write(f"{root}/b/file", b"b")
        with pytest.raises(StorageError, match="exists"):
            files.rename(f"{root}/a", f"{root}/b")
        files.rename(f"{root}/a", f"{root}/c")
        assert (files.names(root), files.read(f"{root}/c/file")) == (["b", "c"], b"a")

    def test_delete_removes_a_whole_folder_and_can_be_repeated(self, files, root):
        files.write(f"{root}/a/b/file", b"")
        files.delete(f"{root}/a")
        files.delete(f"{root}/a")
        assert files.names(root) == []


class SharedStoreContract(StoreContract):
    """For a store that two writers may use."""

    def test_one_of_two_racing_writers_wins(self, spark, files, root):
        start = Barrier(2, timeout=120)

        def race(name):
            own, won = HadoopFileSystem(spark, root), []
            for number in range(40):
                start.wait()
                won.append(own.publish(f"{root}/{number}", name))
            return won

        with ThreadPoolExecutor(2) as pool:
            results = list(zip(*pool.map(race, [b"a", b"b"]), strict=True))
        stored = [files.read(f"{root}/{number}") for number in range(40)]
        assert results == [(name == b"a", name == b"b") for name in stored]

    def test_racing_commits_lose_no_change(self, spark, files, root):
        def count(_):
            log = CommitLog(HadoopFileSystem(spark, root), root)
            for _ in range(10):
                log.append(lambda state: replace(state, last_segment=state.last_segment + 1))

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(count, range(2)))
        state = CommitLog(files, root).read()
        assert (state.version, state.last_segment) == (19, 20)
