"""Finds in the commit log the versions from which a list of changes may start.

A copy that is "at round 5" was made at some moment when 5 was the last finished round. That may
have been before or after a takedown, or in a round 5 that a rollback has since undone. So changes
are taken from every such version, and vacuum records the rounds for which it has removed one.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Final

from sparkcrawl.errors import InputError
from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.state import State

# The tables that can be exported since a round, and those that say which pages opt out.
FED_TABLES: Final = ("documents", "chunks", "pages")
_SCREENING_TABLES: Final = ("robots", "pages")
_REARRANGING: Final = ("compact", "migrate")  # these give the same rows new files


def last_round(state: State) -> int:
    """Returns the round up to which all are finished."""
    unfinished = (segment.number for segment in state.segments if not segment.reparsed)
    return min(unfinished, default=state.last_segment + 1) - 1


def versions_at_round(log: CommitLog, newest: State, number: int, table: str) -> list[State]:
    """Returns the kept versions of a table that a copy at a round may have, oldest first.

    Of a run of commits with the same rows, the first and the last stand for all that a fetch has
    learnt of opt-outs in between. Round 0 is the empty crawl.
    """
    if number == 0:
        return [State()]
    found = sorted(_commits_at_round(log, newest, number), key=lambda state: state.version)
    if not found and not 0 <= number <= last_round(newest):
        raise InputError(
            f"--since must be from 0 to {last_round(newest)}, the last finished round, not {number}"
        )
    runs = [found[:1]] if found else []
    for before, state in pairwise(found):
        if _has_other_rows(before, state, table):
            runs.append([state])
        elif _changes_tables(before, state, _SCREENING_TABLES):
            runs[-1][1:] = [state]
    return [state for run in runs for state in run]


def _commits_at_round(log: CommitLog, newest: State, number: int) -> Iterator[State]:
    """Yields each commit in which a round was the last finished, or which leapt over it."""
    state: State | None = newest
    while state:
        if last_round(state) < number:  # as were all commits since the last rollback
            state = log.find(state.last_rollback - 1) if state.last_rollback else None
            continue
        before = log.find(state.version - 1)
        leapt = before and last_round(before) < number and state.action != "rollback"
        if leapt or last_round(state) == number:
            yield state
        state = before


def last_crawl_start(log: CommitLog, latest: State) -> State | None:
    """Returns the oldest kept commit of the last `crawl` command, which began with a claim.

    It returns None if another command has finished a round since.
    """
    last, first_of_crawl = last_round(latest), None
    for state in _ancestors(log, latest):
        if first_of_crawl and not _are_one_crawl(state, first_of_crawl):
            break
        if state.claim and state.claim.command == "crawl":
            first_of_crawl = state
        elif not first_of_crawl and last_round(state) < last:
            break
    return first_of_crawl


def _are_one_crawl(state: State, later: State) -> bool:
    """Returns whether two commits are of one command, or of its repeats under one run id."""
    if later.run_id and state.run_id == later.run_id:
        return not state.claim or state.claim.command in ("crawl", "inject")
    return bool(state.claim and later.claim and state.claim.token == later.claim.token)


def _ancestors(log: CommitLog, newest: State) -> Iterator[State]:
    """Yields the kept commits that led to one, newest first, less those that a rollback undid."""
    state: State | None = newest
    while state:
        yield state
        rolled_back = state.action == "rollback"
        state = log.find(state.summary["to_version"] if rolled_back else state.version - 1)


def first_whole_round(newest_first: Iterator[State]) -> int:
    """Returns the round from which on no version is lost, if all but the first commit go."""
    later = next(newest_first)
    for state in newest_first:
        differs = _has_other_rows(state, later, *FED_TABLES)
        differs = differs or _changes_tables(state, later, _SCREENING_TABLES)
        if differs or last_round(state) != last_round(later):
            return 1 + max(map(last_round, chain([state], newest_first)))
        later = state
    return 0


def _has_other_rows(before: State, state: State, *tables: str) -> bool:
    def rules(it: State) -> object:
        return it.takedowns or (), it.fields, url_lists(it), agent_of(it)

    return rules(before) != rules(state) or _changes_tables(before, state, tables)


def _changes_tables(before: State, state: State, tables: Sequence[str]) -> bool:
    if state.action in _REARRANGING and state.version == before.version + 1:
        return False
    return any(before.table(name).parts != state.table(name).parts for name in tables)


def url_lists(state: State) -> str:
    """Returns the `UrlPolicy.lists_hash` that the last generate before a commit went by."""
    lists, colon, _ = state.url_rules.partition(":")
    return lists if colon and " " not in lists else ""


def agent_of(state: State) -> str | None:
    """Returns the `fetch.agent` of the last generate before a commit, if that was recorded."""
    return state.url_rules.partition(" agent=")[2] or None
