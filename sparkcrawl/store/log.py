"""The commit log: numbered JSON files, each of which is published at most once.

The log also shows whether a command has finished under a run id, and what it then reported.
"""

import hashlib
import json
import re
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.results import Summary
from sparkcrawl.store.filesystem import FileSystem
from sparkcrawl.store.migrations import upgraded_commit
from sparkcrawl.store.state import FORMAT_VERSION, State, decode, encode

LOG_FOLDER = "_log"

Change = Callable[[State], State]

_ENTRY = re.compile(r"(\d{10})\.json")


class CommitLog:
    def __init__(self, files: FileSystem, root: str) -> None:
        self.files = files
        self.root = root
        self._seen: int | None = None

    def path(self, version: int) -> str:
        return f"{self.root}/{LOG_FOLDER}/{version:010}.json"

    def versions(self) -> list[int]:
        names = self.files.names(f"{self.root}/{LOG_FOLDER}")
        return [int(match[1]) for name in names if (match := _ENTRY.fullmatch(name))]

    def find(self, version: int) -> State | None:
        data = self.files.read(self.path(version))
        return None if data is None else decode(data, self.path(version), upgraded_commit)

    def read(self, version: int | None = None) -> State:
        """Returns a commit, by default the latest. An earlier one gets the latest's takedowns."""
        latest = self.latest()
        if latest is None:
            raise InputError(f"{self.root} is not a crawl: `sparkcrawl inject` creates one")
        state = latest if version is None else self.find(version)
        if state is None:
            raise InputError(f"no version {version}: `sparkcrawl history` lists those kept")
        if later := set(latest.takedowns or ()).difference(state.takedowns or ()):
            return state.with_takedowns({*later, *(state.takedowns or ())}, later)
        return state

    def latest(self) -> State | None:
        # Vacuum removes the oldest entries first, so while the one last seen exists, so do all
        # after it, and a look at the next name can stand in for a listing.
        if self._seen is not None and not self.files.stat(self.path(self._seen + 1)):
            state = self.find(self._seen)
            if state:
                return state
        while versions := self.versions():
            if state := self.find(versions[-1]):
                self._seen = state.version
                return state
        return None

    def newest_first(self) -> Iterator[State]:
        return (state for version in reversed(self.versions()) if (state := self.find(version)))

    def append(self, change: Change) -> State:
        """Commits a change, applying it afresh whenever another commit gets in first."""
        while True:
            before = self.latest() or State()
            after = replace(
                change(before),
                format=FORMAT_VERSION,  # also after a rollback to an older release's commit
                version=before.version + 1,
                commit_id=uuid.uuid4().hex,
                committed_at=time.time(),
            )
            if self._publish(after):
                self._seen = after.version
                return after

    def _publish(self, state: State) -> bool:
        path, data = self.path(state.version), encode(state)
        # Whatever the reply, the entry may be our own: a store can lose the answer to a write
        # that it carried out, and then refuse the client's retry.
        try:
            return self.files.publish(path, data) or self.files.read(path) == data
        except StorageError:
            found = self.files.read(path)
            if found is None:
                raise
            return found == data


def faulty_files(log: CommitLog, state: State) -> list[str]:
    """Returns a message for each file of a commit that is missing or has the wrong size."""
    faults = []
    for part in state.parts():
        folder = f"{log.root}/{part.folder}"
        sizes = {entry.name: entry.size for entry in log.files.entries(folder)}
        for name, size in part.files.items():
            if name not in sizes:
                faults.append(f"{folder}/{name} is missing")
            elif sizes[name] != size:
                faults.append(f"{folder}/{name} is damaged: it has {sizes[name]} bytes, not {size}")
    return faults


def fingerprint(arguments: object) -> str:
    """Returns the hash by which a run recognises a repeated command. A path counts as its text."""
    return short_hash(json.dumps(arguments, sort_keys=True, default=str))


def short_hash(text: str) -> str:
    """Returns a hash that is stored, and so must never change."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def already_done(log: CommitLog, run_id: str | None, signature: str) -> Summary:
    """Returns the summary of a repeated command, from its last commit if that is still kept."""
    for commit, before in pairwise(log.newest_first()):
        if signature not in before.run(run_id).finished:
            return {**(commit.summary if commit.run_id == run_id else {}), "already_done": True}
    return {"already_done": True}
