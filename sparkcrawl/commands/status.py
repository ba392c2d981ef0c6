"""The commands status, history, rollback and config, which need only the commit log.

They start no Spark, and must import neither pyspark nor pyarrow.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import dropwhile, islice, pairwise
from typing import Any, Final, TypedDict, cast

from sparkcrawl.clock import iso
from sparkcrawl.config import masked
from sparkcrawl.config_reader import check_name
from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.metrics.notices import host_notices, notices
from sparkcrawl.results import Repeatable, Shutouts, Summary
from sparkcrawl.store.claim import BOOKKEEPING, LogWriter, describe, stands
from sparkcrawl.store.heartbeat import last_heartbeat
from sparkcrawl.store.log import CommitLog, already_done, faulty_files
from sparkcrawl.store.migrations import taken_down
from sparkcrawl.store.settings import SETTINGS_FILE, SettingsInForce, SettingsReader, unset_in
from sparkcrawl.store.state import Claim, Segment, Setting, State

# The totals of a commit that do not count URLs by status.
_NOT_STATUSES: Final = ("urls", "hosts", "throttled", "takedowns", "confined", "watched", "visits")
_STAGES: Final = ("fetch", "parse", "update", "index")
# These commands make one change in several commits, which a rollback undoes together.
_UNDONE_WHOLE: Final = ("hosts remove", "hosts confirm", "refilter")


class OpenSegment(TypedDict):
    segment: int
    urls: int
    generated_at: str
    waits_for: str  # a stage


class FetchStatus(TypedDict):
    """The last report of the writer's fetch. Its pages join the totals when its round ends."""

    running: bool  # false once the reports have stopped, though the claim has yet to expire
    reported_at: str
    round: int
    done: int  # URLs
    queued: int
    per_second: float
    active_keys: int
    blocked_keys: int
    errors: int
    seconds_left: float | None


class StatusSummary(Shutouts):
    crawl: str
    version: int
    changed_at: str
    writer: str | None
    fetch: FetchStatus | None
    rounds: int
    hosts: int
    urls: int
    statuses: dict[str, int]
    bytes: int
    open_segments: list[OpenSegment]
    operator_blocks: dict[str, str]  # when each key's block ends
    taken_down: list[str]


def status(log: CommitLog, now: datetime) -> StatusSummary:
    state = log.read()
    statuses = {name: n for name, n in state.totals.items() if n and name not in _NOT_STATUSES}
    claim = state.claim if state.claim and stands(state.claim) else None
    return {
        "crawl": log.root,
        "version": state.version,
        "changed_at": iso(state.committed_at),
        "writer": describe(claim) if claim else None,
        "fetch": _fetch_status(log, claim) if claim else None,
        "rounds": state.last_segment,
        "hosts": state.total("hosts"),
        "urls": state.total("urls"),
        "statuses": statuses,
        "bytes": sum(part.size for part in state.parts()),
        "open_segments": [_segment_status(segment) for segment in state.segments],
        "operator_blocks": {
            key: iso(block.until)
            for key, block in state.blocks.items()
            if block.until and block.until > now.timestamp()
        },
        "taken_down": list(taken_down(log, state)),
        "shutouts": notices(state.shutouts),
        "shutout_count": state.shutout_count,
        "notices": host_notices(state.notices),
        "notice_count": state.notice_count,
    }


def _fetch_status(log: CommitLog, claim: Claim) -> FetchStatus | None:
    if not (beat := last_heartbeat(log, claim.token)):
        return None
    found = {"running": beat.is_recent, "reported_at": iso(beat.at), **beat.figures}
    stopped = {"per_second": 0, "active_keys": 0, "seconds_left": None}
    return cast(FetchStatus, found if found["running"] else found | stopped)


def _segment_status(segment: Segment) -> OpenSegment:
    return {
        "segment": segment.number,
        "urls": segment.urls,
        "generated_at": iso(segment.generated_at),
        "waits_for": next(stage for stage in _STAGES if segment.waits_for(stage)),
    }


class CommitSummary(TypedDict):
    version: int
    at: str
    action: str
    run_id: str | None
    summary: Summary


def history(log: CommitLog, limit: int | None = None) -> list[CommitSummary]:
    """Lists the commits that changed something, oldest first. A limit keeps the latest."""
    if limit is not None and limit < 0:
        raise InputError("--limit must be 0 or more")
    log.read()
    newest_first: Iterator[CommitSummary] = (
        {
            "version": state.version,
            "at": iso(state.committed_at),
            "action": state.action,
            "run_id": state.run_id,
            "summary": dict(state.summary),
        }
        for state in log.newest_first()
        if state.action not in BOOKKEEPING
    )
    return list(islice(newest_first, limit))[::-1]


class RollbackSummary(Repeatable):
    to_version: int
    version: int  # of the new commit


def rollback(
    log: CommitLog, version: int | None, run_id: str | None, settings: SettingsInForce
) -> RollbackSummary:
    """Makes a new commit that names an old one's files. By default it undoes the latest change.

    Hosts that were taken down or restored since then are left `unsettled`.
    """
    signature = f"rollback:{version}"
    log.read(version)
    writer = LogWriter(log, "rollback", run_id, settings.config.store.claim_lease)
    with writer.claimed(on_lost=lambda: None):
        if signature in log.read().run(run_id).finished:
            return cast(RollbackSummary, already_done(log, run_id, signature))
        target = log.find(_before_latest(log) if version is None else version)
        assert target is not None
        if faults := faulty_files(log, target):
            raise StorageError(f"cannot return to version {target.version}: {faults[0]}")
        hosts = _current_takedowns(log)
        changed = hosts.symmetric_difference(taken_down(log, target))

        def restore(state: State) -> State:
            summary = RollbackSummary(to_version=target.version, version=state.version + 1)
            restored = replace(target, action=state.action, run_id=run_id, summary=summary)
            restored = replace(restored, last_rollback=state.version + 1)
            restored = replace(restored, settings=settings.remember(state).settings)
            restored = _with_current_copies(log, restored.with_takedowns(hosts, changed), state)
            return _with_current_pacing(log, restored, state).with_run(
                run_id, finished=(signature,)
            )

        return {"to_version": target.version, "version": writer.commit("rollback", restore).version}


def _current_takedowns(log: CommitLog) -> set[str]:
    """Returns the takedowns of the latest readable commit, as the newest may be damaged."""
    for state in log.newest_first():
        with suppress(StorageError):
            return set(taken_down(log, state))
    return set()


def _with_current_pacing(log: CommitLog, restored: State, current: State) -> State:
    """Returns a restored state with today's blocks and delays, which a rollback must not undo."""
    restored = replace(restored, blocks=current.blocks)
    pacing = {"pacing": current.table("pacing")}
    if faulty_files(log, State(tables=pacing)):
        return restored
    return replace(
        restored, tables={**restored.tables, **pacing}, pacing_modes=current.pacing_modes
    )


def _with_current_copies(log: CommitLog, restored: State, current: State) -> State:
    """Returns a restored state with what is known of others' copies, which no rollback undoes."""
    restored = replace(restored, first_whole_round=current.first_whole_round, function_at=None)
    handed = {name: table for name, table in current.tables.items() if name == "handed"}
    if faulty_files(log, State(tables=handed)):
        return replace(restored, function=None)
    return replace(restored, tables={**restored.tables, **handed}, function=current.function)


def _before_latest(log: CommitLog) -> int:
    """Returns the version before the latest change. Compactions and migrations are skipped."""
    commits = (state for state in log.newest_first() if state.action not in BOOKKEEPING)
    changes = dropwhile(lambda state: state.action in ("compact", "migrate"), commits)
    for later, earlier in pairwise(changes):
        if not earlier.unsettled and not _are_one_change(later.claim, earlier.claim):
            return earlier.version
    raise InputError("there is no earlier version to return to")


def _are_one_change(claim: Claim | None, other: Claim | None) -> bool:
    return bool(claim and other and claim.token == other.token and claim.command in _UNDONE_WHOLE)


class SettingSummary(TypedDict):
    key: str
    value: Any  # with `***` for a secret
    source: str  # `crawl.toml`, `--set`, `--config FILE`, `Python`, `Config` or a file's path
    remembered: bool  # from an earlier command
    lacks_secret: bool  # it must be given again


class ConfigSummary(TypedDict):
    settings: list[SettingSummary]


def config(
    log: CommitLog, reader: SettingsReader, unset: Sequence[str], run_id: str | None
) -> ConfigSummary:
    """Forgets some remembered settings, and lists all that are then in force."""
    if unset or not log.files.stat(f"{log.root}/{SETTINGS_FILE}"):
        log.read()
    for name in unset:
        check_name(name)
    settings = reader.current(without=unset)
    settings.announced = True  # the list says more

    def forget(state: State) -> State:
        state = settings.remember(state)
        kept = unset_in(state.settings, unset)
        return replace(state, settings=kept, action="unset", summary={}, run_id=run_id)

    if unset:
        log.append(forget)
        reader.forget(unset)
    listed = sorted(settings.listed(), key=lambda each: each.path)
    return {"settings": [_setting_summary(settings, each) for each in listed]}


def _setting_summary(settings: SettingsInForce, setting: Setting) -> SettingSummary:
    return {
        "key": ".".join(setting.path),
        "value": json.loads(json.dumps(masked(setting.path, settings.value_of(setting)))),
        "source": setting.source,
        "remembered": settings.is_remembered(setting),
        "lacks_secret": setting.is_masked,
    }
