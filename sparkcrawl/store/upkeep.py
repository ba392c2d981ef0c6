"""Keeps a crawl's storage small: chooses the parts to compact, and deletes what is not needed."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Final

from sparkcrawl.errors import StorageError
from sparkcrawl.store import heartbeat
from sparkcrawl.store.claim import BOOKKEEPING, LogWriter
from sparkcrawl.store.filesystem import FileSystem
from sparkcrawl.store.history import first_whole_round
from sparkcrawl.store.log import LOG_FOLDER, CommitLog
from sparkcrawl.store.schema import CATALOG, TableSpec
from sparkcrawl.store.state import DATA_FOLDER, State, TableParts

# Compaction.

MAX_CHANGES: Final = 12
REWRITE_COST: Final = 2  # rewriting a byte of the base costs as much as reading 2 of changes
_MOST_REWRITTEN_IN_PASSING: Final = 12  # bytes of the base, for each byte of changes
MAX_SMALL_PARTS: Final = 24
SMALL_PART_BYTES: Final = 16 * 1024 * 1024


def due_for_merging(state: State) -> dict[str, TableParts]:
    """Returns the parts of each table that are worth rewriting as one."""
    chosen = {
        name: _parts_to_merge(CATALOG[name], table.parts) for name, table in state.tables.items()
    }
    return {name: parts for name, parts in chosen.items() if parts}


def is_worth_merging_in_passing(parts: TableParts) -> bool:
    """Returns whether a task that reads all these parts anyway should write them as a new base."""
    return sum(part.size for part in parts[1:]) * _MOST_REWRITTEN_IN_PASSING > parts[0].size


def _parts_to_merge(spec: TableSpec, parts: TableParts) -> TableParts:
    if not spec.key:
        return _small_parts(parts)
    # Where rows are large, a round reads only their primary keys, so only many parts slow it.
    if spec.weight == 1 or len(parts) > MAX_CHANGES + 1:
        return _versioned_parts_to_merge(parts)
    return ()


def _versioned_parts_to_merge(parts: TableParts) -> TableParts:
    """Returns the parts to merge of a table with a primary key.

    That is all of them once reading the changes has cost more than a rewrite would, unless the
    changes are few and small. Before then it is the changes alone, if they are many.
    """
    changes = parts[1:]
    read_so_far = sum(part.size * rounds for rounds, part in enumerate(reversed(changes), 1))
    pays = bool(changes) and read_so_far > REWRITE_COST * parts[0].size
    if len(changes) > MAX_CHANGES:
        return parts if pays else changes
    return parts if pays and read_so_far > SMALL_PART_BYTES else ()


def _small_parts(parts: TableParts) -> TableParts:
    small = tuple(part for part in parts if part.size < SMALL_PART_BYTES)
    return small if len(small) > MAX_SMALL_PARTS else ()


# Vacuum.

# An operator's block is written without the claim, so its files get this long to be committed.
UNCLAIMED: Final = "unclaimed"
_GRACE_SECONDS: Final = 3600

# Anything else under `data` is a user's own.
_OUR_FOLDER = re.compile(rf"/(\d{{7,}}-[0-9a-f]{{12}}-\d+|{UNCLAIMED}-\d+-[0-9a-f]{{12}})(/|$)")


def remove_old(writer: LogWriter, keep_seconds: float) -> dict[str, int]:
    """Deletes old commits, and files that no kept one names. The caller must have the claim."""
    log = writer.log
    kept, needed = _oldest_kept(log, time.time() - keep_seconds)
    expired = [version for version in log.versions() if version < kept]
    unneeded = list(_unneeded(log.files, log.root, DATA_FOLDER, _with_parents(needed)))
    writer.check(log.read())
    _record_lost_rounds(writer, kept, expired)
    for version in expired:  # before their files, so that every commit on record stays whole
        log.files.delete(log.path(version))
    sizes = []
    for folder in unneeded:
        sizes += _file_sizes(log.files, f"{log.root}/{folder}")
        log.files.delete(f"{log.root}/{folder}")
    _remove_unpublished(log)
    return {"versions": len(expired), "files": len(sizes), "bytes": sum(sizes)}


def _record_lost_rounds(writer: LogWriter, kept: int, expired: list[int]) -> None:
    """Commits which rounds `--since` can no longer start from, before their versions go."""
    log = writer.log
    first = first_whole_round(_readable(log, (kept, *reversed(expired))))
    if first > max(log.read().first_whole_round, 1):
        writer.commit("feed", lambda state: replace(state, first_whole_round=first))


def _readable(log: CommitLog, versions: Iterable[int]) -> Iterator[State]:
    for version in versions:
        with suppress(StorageError):
            if state := log.find(version):
                yield state


def _oldest_kept(log: CommitLog, since: float) -> tuple[int, set[str]]:
    """Returns the oldest version to keep, and the folders that it and later ones need.

    It is the one that was current at `since`, which a reader who began then is still using.
    """
    needed: set[str] = set()
    oldest = 0
    for state in log.newest_first():
        needed.update(part.folder for part in state.parts())
        oldest = state.version
        if state.committed_at <= since and state.action not in BOOKKEEPING:
            break
    return oldest, needed


def _with_parents(folders: set[str]) -> dict[str, bool]:
    """Maps each needed folder to True, and each folder above one to False."""
    steps = [folder.split("/") for folder in folders]
    parents = {"/".join(path[:length]) for path in steps for length in range(1, len(path))}
    return dict.fromkeys(parents, False) | dict.fromkeys(folders, True)


def _unneeded(files: FileSystem, root: str, folder: str, needed: dict[str, bool]) -> Iterator[str]:
    for name in files.names(f"{root}/{folder}"):
        path = f"{folder}/{name}"
        if folder == DATA_FOLDER or needed.get(path) is False:
            yield from _unneeded(files, root, path, needed)
        elif path not in needed and _OUR_FOLDER.search(path) and not _may_be_under_way(name):
            yield path


def _may_be_under_way(name: str) -> bool:
    kind, _, started = name.partition("-")
    seconds = started.partition("-")[0]
    return kind == UNCLAIMED and seconds.isdecimal() and time.time() - int(seconds) < _GRACE_SECONDS


def _file_sizes(files: FileSystem, folder: str) -> list[int]:
    return [
        size
        for entry in files.entries(folder)
        for size in (
            _file_sizes(files, f"{folder}/{entry.name}") if entry.is_folder else [entry.size]
        )
    ]


def _remove_unpublished(log: CommitLog) -> None:
    """Deletes the drafts that writers left when they were killed, and their heartbeats."""
    folder = f"{log.root}/{LOG_FOLDER}"
    for name in log.files.names(folder):
        is_left = name.endswith(".tmp") or name.startswith(heartbeat.PREFIX)
        entry = log.files.stat(f"{folder}/{name}") if is_left else None
        if entry and time.time() - entry.modified > _GRACE_SECONDS:
            log.files.delete(f"{folder}/{name}")
