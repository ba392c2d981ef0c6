"""HDFS, S3 and Hadoop's other file systems, reached through the driver's JVM."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any, BinaryIO, cast

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.store.filesystem import FileStatus, temporary_name

_CONDITIONAL_CREATE = "fs.option.create.conditional.overwrite"
_PASSWORD = re.compile(r"[^/]+//[^/@:]*:(?!\d+/)[^@]*@")
_READ_BYTES = 1 << 20


class _MissingError(StorageError):
    pass


class _TakenError(StorageError):
    pass


_ERRORS = {
    "FileNotFoundException": _MissingError,
    "FileAlreadyExistsException": _TakenError,
    "RemoteFileChangedException": _TakenError,  # S3A's name for a condition that failed
}


class HadoopFileSystem:
    def __init__(self, spark: SparkSession, uri: str, single_writer: bool = False) -> None:
        if _PASSWORD.match(uri):
            raise InputError("a URI must hold no password: give credentials to Hadoop instead")
        self._root = uri
        self._single_writer = single_writer
        self._gateway = cast(Any, spark.sparkContext._gateway)
        self._jvm = self._gateway.jvm
        self._fs: Any = self._jvm.org.apache.hadoop.fs
        self._path = self._fs.Path
        self._bytes = self._jvm.org.apache.commons.io.IOUtils.toByteArray
        # The session's view of Hadoop's settings, which is the one that table I/O has.
        self._settings = spark._jsparkSession.sessionState().newHadoopConf()
        with _as_storage_error("open", uri):
            self._store = self._path(uri).getFileSystem(self._settings)

    def uri(self, path: str) -> str:
        return path

    def stat(self, path: str) -> FileStatus | None:
        with suppress(_MissingError), _as_storage_error("read", path):
            return _entry(self._store.getFileStatus(self._path(path)))
        return None

    def names(self, folder: str) -> list[str]:
        # Joined in the JVM: a log has thousands of entries, and each call is a round trip.
        with suppress(_MissingError), _as_storage_error("list", folder):
            children = self._array_of(self._fs.FileStatus, self._children(folder))
            paths = self._array_of(self._jvm.Object, self._fs.FileUtil.stat2Paths(children))
            joined = self._jvm.org.apache.commons.lang3.StringUtils.join(paths, "\0")
            return sorted(path.rpartition("/")[2] for path in joined.split("\0") if path)
        return []

    def entries(self, folder: str) -> list[FileStatus]:
        with suppress(_MissingError), _as_storage_error("list", folder):
            return sorted(_entry(status) for status in self._children(folder))
        return []

    def read(self, path: str) -> bytes | None:
        with suppress(_MissingError), _as_storage_error("read", path):  # noqa: SIM117
            with closing(self._store.open(self._path(path))) as stream:
                return bytes(self._bytes(stream))
        return None

    def open(self, path: str) -> BinaryIO:
        with _as_storage_error("read", path):
            size = self._store.getFileStatus(self._path(path)).getLen()
            stream = self._store.open(self._path(path))
        return io.BufferedReader(_Stream(path, stream, size, self._bytes), _READ_BYTES)

    def write(self, path: str, data: bytes) -> None:
        with (
            _as_storage_error("write", path),
            closing(self._store.create(self._path(path))) as stream,
        ):
            stream.write(data)

    def publish(self, path: str, data: bytes) -> bool:
        with suppress(_TakenError), _as_storage_error("write", path):
            if self._store.getUri().getScheme() == "hdfs":
                self._rename_without_overwrite(path, data)
            elif self._creates_conditionally:
                self._create_conditionally(path, data)
            elif self._single_writer:
                with self._draft(path, data) as draft:
                    self.rename(draft, path)
            else:
                raise InputError(
                    f"{self._root} cannot keep two writers from making the same commit: if only "
                    "one ever runs at a time, set store.single_writer=true"
                )
            return True
        return False

    def sync(self, folder: str) -> None:
        """Does nothing, since a closed file has been replicated or uploaded already."""

    def rename(self, source: str, target: str) -> None:
        # Left to itself, Hadoop replaces the target on one store and moves into it on another.
        if self.stat(target):
            raise _TakenError(f"cannot rename {source}: {target} exists")
        with _as_storage_error("rename", source):
            if not self._store.rename(self._path(source), self._path(target)):
                raise StorageError(f"cannot rename {source} to {target}")

    def delete(self, path: str) -> None:
        with _as_storage_error("delete", path):
            if not self._store.delete(self._path(path), True) and self.stat(path):
                raise StorageError(f"cannot delete {path}")

    def _children(self, folder: str) -> Any:
        place = self._store.makeQualified(self._path(folder))
        children = self._store.listStatus(place)
        if len(children) == 1 and children[0].getPath().equals(place):
            raise _MissingError(f"{folder} is a file")  # which Hadoop lists as its own content
        return children

    def _array_of(self, kind: Any, items: Any) -> Any:
        """Copies items into a Java array of `kind`, since Py4J matches only the declared type."""
        array = self._gateway.new_array(kind, len(items))
        self._jvm.System.arraycopy(items, 0, array, 0, len(items))
        return array

    @contextmanager
    def _draft(self, beside: str, data: bytes) -> Iterator[str]:
        draft = f"{beside.rpartition('/')[0]}/{temporary_name()}"
        try:
            self.write(draft, data)
            yield draft
        finally:
            with suppress(StorageError):
                self.delete(draft)

    def _rename_without_overwrite(self, path: str, data: bytes) -> None:
        no_options = self._gateway.new_array(self._fs.Options.Rename, 0)
        with self._draft(path, data) as draft:
            self._context.rename(self._path(draft), self._path(path), no_options)

    @cached_property
    def _context(self) -> Any:
        return self._fs.FileContext.getFileContext(self._store.getUri(), self._settings)

    def _create_conditionally(self, path: str, data: bytes) -> None:
        builder = self._store.createFile(self._path(path)).must(_CONDITIONAL_CREATE, True)
        with closing(builder.build()) as stream:
            stream.write(data)

    @cached_property
    def _creates_conditionally(self) -> bool:
        """Returns whether the store refuses to overwrite a file when it is asked to refuse.

        This is tried out, because Hadoop's capability describes only the client, and some servers
        ignore the condition.
        """
        if not self._store.hasPathCapability(self._path(self._root), _CONDITIONAL_CREATE):
            return False
        with self._draft(f"{self._root}/", b"first") as draft:
            with suppress(_TakenError), _as_storage_error("write", self._root):
                self._create_conditionally(draft, b"second")
            return self.read(draft) == b"first"


class _Stream(io.RawIOBase):
    def __init__(self, path: str, stream: Any, size: int, read_exactly: Any) -> None:
        self._path, self._stream, self._size, self._read_exactly = path, stream, size, read_exactly
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position, _READ_BYTES)
        if count <= 0:
            return 0
        with _as_storage_error("read", self._path):
            self._stream.seek(self._position)
            buffer[:count] = self._read_exactly(self._stream, count)
        self._position += count
        return count

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_READ_BYTES), b""))

    def close(self) -> None:
        with suppress(Py4JError, OSError):  # the session may have ended first
            self._stream.close()
        super().close()


def _entry(status: Any) -> FileStatus:
    name, modified = status.getPath().getName(), status.getModificationTime() / 1000
    return FileStatus(name, status.isDirectory(), status.getLen(), modified)


@contextmanager
def _as_storage_error(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as error:
        thrown = getattr(error, "java_exception", None)
        kind = thrown.getClass().getSimpleName() if thrown else type(error).__name__
        cause = str(thrown.getMessage() or kind if thrown else error).strip().partition("\n")[0]
        raise _ERRORS.get(kind, StorageError)(f"cannot {verb} {path}: {cause}") from error
