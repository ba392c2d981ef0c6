"""The driver's access to files: the interface, helpers for paths, and the local file system."""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from sparkcrawl.errors import InputError, StorageError

TEMPORARY_NAME = r"\.[0-9a-f]{32}\.tmp"

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_WEB_SCHEME = re.compile(r"(https?|s?ftps?|wss?):/", re.IGNORECASE)
_MISSING = (FileNotFoundError, NotADirectoryError)


class FileStatus(NamedTuple):
    name: str
    is_folder: bool
    size: int
    modified: float  # seconds since the epoch


class FileSystem(Protocol):
    """This is local or Hadoop storage. Paths come from `locate`; failures raise `StorageError`."""

    def uri(self, path: str) -> str:
        """Returns the path in the form that Spark needs."""

    def stat(self, path: str) -> FileStatus | None:
        """Returns the status of a file or folder, or None if it is missing."""

    def names(self, folder: str) -> list[str]:
        """Returns a folder's sorted names, or none if it is missing. This is the cheap listing."""

    def entries(self, folder: str) -> list[FileStatus]:
        """Returns a folder's entries, sorted by name, or none if it is missing."""

    def read(self, path: str) -> bytes | None:
        """Returns a small file's content, or None if it is missing."""

    def open(self, path: str) -> BinaryIO:
        """Opens a file as a seekable stream."""

    def write(self, path: str, data: bytes) -> None:
        """Creates or replaces a file, and the folders above it."""

    def publish(self, path: str, data: bytes) -> bool:
        """Creates a whole file in one step, or returns False if it exists already."""

    def sync(self, folder: str) -> None:
        """Makes the files that Spark wrote into a folder survive a power cut."""

    def rename(self, source: str, target: str) -> None:
        """Moves a file or folder to a name that is free."""

    def delete(self, path: str) -> None:
        """Removes a file, or a folder with all in it, if it exists."""


def is_local(path: str) -> bool:
    return path.startswith("file:") or not _SCHEME.match(path)


def is_web_address(text: str) -> bool:
    """Returns whether a path is a web URL. Hadoop opens some, but a typo must send no request."""
    return _WEB_SCHEME.match(text.strip()) is not None


def temporary_name() -> str:
    """Returns a hidden name for a file or folder that is still being written."""
    return f".{uuid.uuid4().hex}.tmp"


def locate(path: str | Path) -> str:
    """Returns a path as an absolute one on this machine, or as a Hadoop URI with no final slash."""
    text = str(path)
    if is_web_address(text):
        raise InputError("a web address was given in place of a path or a Hadoop URI")
    if not is_local(text):
        return text.rstrip("/")
    return str(Path(re.sub(r"^file:(//(localhost)?(?=/))?", "", text)).expanduser().resolve())


class LocalFileSystem:
    def uri(self, path: str) -> str:
        return f"file://{path}"

    def stat(self, path: str) -> FileStatus | None:
        with _as_storage_error("read", path), suppress(*_MISSING):
            found = Path(path).stat()
            is_folder = stat.S_ISDIR(found.st_mode)
            return FileStatus(Path(path).name, is_folder, found.st_size, found.st_mtime)
        return None

    def names(self, folder: str) -> list[str]:
        with _as_storage_error("list", folder), suppress(*_MISSING):
            return sorted(os.listdir(folder))  # noqa: PTH208 - a log has thousands of entries
        return []

    def entries(self, folder: str) -> list[FileStatus]:
        return [entry for name in self.names(folder) if (entry := self.stat(f"{folder}/{name}"))]

    def read(self, path: str) -> bytes | None:
        with _as_storage_error("read", path), suppress(*_MISSING):
            return Path(path).read_bytes()
        return None

    def open(self, path: str) -> BinaryIO:
        with _as_storage_error("read", path):
            return Path(path).open("rb")

    def write(self, path: str, data: bytes) -> None:
        with _as_storage_error("write", path):
            _write_durably(Path(path), data)

    def publish(self, path: str, data: bytes) -> bool:
        # Hadoop's local create(overwrite=false) checks and then creates, so two writers can win.
        target = Path(path)
        draft = target.with_name(temporary_name())
        with _as_storage_error("write", path):
            try:
                _write_durably(draft, data)
                try:
                    os.link(draft, target)
                except FileExistsError:
                    return False
                _fsync(target.parent)
            finally:
                with suppress(OSError):
                    draft.unlink()
        return True

    def sync(self, folder: str) -> None:
        with _as_storage_error("write", folder):
            for path in (*Path(folder).iterdir(), Path(folder), Path(folder).parent):
                _fsync(path)

    def rename(self, source: str, target: str) -> None:
        with _as_storage_error("rename", source):
            Path(source).rename(target)

    def delete(self, path: str) -> None:
        with _as_storage_error("delete", path), suppress(*_MISSING):
            if Path(path).is_dir() and not Path(path).is_symlink():
                shutil.rmtree(path)
            else:
                Path(path).unlink()


def _write_durably(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _as_storage_error(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot {verb} {path}: {error.strerror or error}") from error
