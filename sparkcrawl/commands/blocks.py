"""The commands hosts block and hosts unblock.

They need neither Spark nor the claim, so they can interrupt a fetch.
"""

import io
import json
import time
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import cast

from pyarrow.json import ParseOptions, read_json

from sparkcrawl.clock import UNTIL_LIFTED, Span, Time, iso, to_seconds, to_time
from sparkcrawl.errors import InputError
from sparkcrawl.results import Repeatable
from sparkcrawl.store import schema
from sparkcrawl.store.log import CommitLog, already_done
from sparkcrawl.store.parquet import write_small
from sparkcrawl.store.settings import SettingsInForce
from sparkcrawl.store.state import DATA_FOLDER, Block, Part, State
from sparkcrawl.store.upkeep import UNCLAIMED
from sparkcrawl.web.urls.domains import domain_of, is_address
from sparkcrawl.web.urls.normalize import clean_host


class BlockSummary(Repeatable):
    key: str
    mode: str
    blocked_until: str | None


@dataclass(frozen=True)
class BlockEditor:
    """Sets and lifts an operator's blocks, each in a commit of its own."""

    log: CommitLog
    settings: SettingsInForce
    now: datetime
    run_id: str | None

    def block(self, name: str, duration: Span | None, until: Time | None) -> BlockSummary:
        return self._commit(
            f"block:{duration}:{until}", name, _end_of_block(self.now, duration, until)
        )

    def unblock(self, name: str) -> BlockSummary:
        """Lifts the key's blocks: the operator's, and the site's own."""
        return self._commit("unblock", name, None)

    def _commit(self, command: str, name: str, until: datetime | None) -> BlockSummary:
        current, host = self.log.read(), clean_host(name)
        if host is None:
            raise InputError(f"{name!r} is not a host, a domain or an address")
        key, mode = _key_of(host, self.settings.config.partition.mode)
        signature, end = f"{command}:{key}", until.timestamp() if until else None
        if signature in current.run(self.run_id).finished:
            return cast(BlockSummary, already_done(self.log, self.run_id, signature))
        signal = self._write_signal(key, mode, until)
        summary = BlockSummary(key=key, mode=mode, blocked_until=iso(end) if end else None)

        def change(state: State) -> State:
            if end is None:  # it may have been blocked under another mode, and so as a host
                orders = dict.fromkeys((key, host), Block(mode, lifted=state.version + 1))
            else:
                orders = {key: replace(state.blocks.get(key, Block(mode)), mode=mode, until=end)}
            state = state.with_table("hostinfo", parts=(*state.table("hostinfo").parts, signal))
            return replace(
                self.settings.remember(state).with_run(self.run_id, finished=(signature,)),
                blocks={**state.blocks, **orders},
                action="unblock" if end is None else "block",
                summary=summary,
                run_id=self.run_id,
            )

        self.log.append(change)
        return summary

    def _write_signal(self, key: str, mode: str, until: datetime | None) -> Part:
        """Writes the row of `hostinfo` that records the order."""
        row = {"key": key, "mode": mode, "signal": "manual", "at": self.now, "blocked_until": until}
        # By way of JSON, since `Table.from_pylist` imports pandas, which takes half a second.
        line = io.BytesIO(json.dumps(row, default=datetime.isoformat).encode())
        rows = read_json(line, parse_options=ParseOptions(explicit_schema=schema.HOSTINFO))
        folder = f"{DATA_FOLDER}/hostinfo/{UNCLAIMED}-{int(time.time())}-{uuid.uuid4().hex[:12]}"
        return write_small(self.log.files, self.log.root, folder, rows)


def _end_of_block(now: datetime, duration: Span | None, until: Time | None) -> datetime:
    if duration is not None and until is not None:
        raise InputError("give a block a duration or an end, not both")
    if duration is not None:
        return datetime.fromtimestamp(now.timestamp() + to_seconds(duration, "--for"), UTC)
    end = UNTIL_LIFTED if until is None else to_time(until, "--until")
    if end <= now:
        raise InputError(f"--until {until} is in the past")
    return end


def _key_of(host: str, mode: str) -> tuple[str, str]:
    """Returns the key that a name stands for, and that key's mode."""
    if mode == "domain":
        return domain_of(host), mode
    if mode == "ip" and is_address(host):
        return host.strip("[]"), mode
    return host, "host"
