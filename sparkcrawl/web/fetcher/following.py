"""Follows a key's links within the round in which they are found.

Links are followed by generations. Each is what one more round would have fetched, so a followed URL
gets the depth that rounds would give it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Final, NamedTuple, Self

from sparkcrawl.config import Scope
from sparkcrawl.web.extract.records import WALLS, ParsedPage
from sparkcrawl.web.fetcher.context import FetchContext
from sparkcrawl.web.fetcher.job import FetchItem, FetchJob, FetchQueue, HostRow, Row
from sparkcrawl.web.traps import FRUITFUL, HostYield, notice_hash
from sparkcrawl.web.urls.logins import may_be_login
from sparkcrawl.web.urls.normalize import is_under, scope_name

_NO_LIMIT: Final = 2**31 - 1

# A row's `schema.LINK_CONTEXT`.
LinkContext = Mapping[str, Any]

_ENTRY_BYTES: Final = 600  # beside its URL
_SEEN_FACTOR: Final = 20  # a hash in a `dict`, against its four bytes


class _Entry(NamedTuple):
    host: HostRow
    domain: str
    inlink: "Inlink"


class Frontier:
    """The new URLs that one key has found in this round, in the order in which to follow them."""

    def __init__(self, context: FetchContext, queue: FetchQueue) -> None:
        assert context.job.follow
        self.left_links = False  # whether a cap or a lack of memory left any to the next round
        self._context, self._rules = context, context.job.follow
        self._bytes = 0
        self._full = False
        self._passed: set[str] = set()  # URLs that a further link changes nothing for
        self._found: dict[int, dict[str, _Entry]] = {}  # by generation
        self._current: list[tuple[str, _Entry]] = []  # the best is last
        self._taken: dict[str, _Entry] = {}  # of this generation, and not yet settled
        self._generation = 0
        self._changed: dict[str, list[str]] = {}  # new links, by their page's `gist`
        self._room: dict[str, dict[int, int]] = {}  # each host's `HostYield.room`
        rows = context.urls.hosts(queue)
        self._reserve(
            sum(len(row.known) + _SEEN_FACTOR * len(row.seen or b"") + _ENTRY_BYTES for row in rows)
        )
        self._hosts = KeyHosts(context.job, queue.key, [] if self._full else rows)
        for item in context.urls.carried(queue):
            self._carry_on(item)

    def __len__(self) -> int:
        return len(self._current) + len(self._taken) + sum(map(len, self._found.values()))

    def add_links(self, source: FetchItem, page: ParsedPage, gist: str) -> None:
        via, link_context = self._via_of_links(source, page), source.link_context or {}
        has_changed = link_context.get("copy_hash") not in (None, gist)
        if has_changed and self._may_be_wall(source, page, gist):
            return
        kept = [
            (target, host, domain, kind)
            for target, host, domain, _, kind, rejected in page.outlinks
            if rejected is None and target != source.url
        ]
        inlinks: dict[str | None, Inlink] = {}
        for target, host, domain, kind in kept:
            if host and domain and target not in self._passed:
                if kind not in inlinks:
                    inlinks[kind] = Inlink.of_link(link_context, kind, len(kept), via)
                self._add(source, target, host, domain, inlinks[kind])
        if has_changed:
            found = self._found.get((source.generation or 0) + 1, {})
            self._changed[gist] = [link[0] for link in kept if link[0] in found]

    def add_redirect(self, source: FetchItem, row: Row) -> None:
        """Adds a redirect's target, unless it may be a refusal, which only update can tell."""
        if row.get("location") in (None, source.url) or row["location_rejected"]:
            return
        link_context = source.link_context or {}
        if link_context.get("first_fetch") is not False and not may_be_login(row["location"]):
            target = row["location"], row["location_host"], row["location_domain"]
            self._add(source, *target, Inlink.of_redirect(link_context))

    def add_sitemaps(self, source: FetchItem, sitemaps: Sequence[Row]) -> None:
        inlink = Inlink.of_named_sitemap(source.link_context or {})
        for link in sitemaps:
            if not link["rejected"]:
                self._add(source, link["target"], link["host"], link["domain"], inlink)

    def next_generation(self) -> bool:
        """Moves on to the next generation, or returns False if there is none.

        Every page so far must have been parsed.
        """
        if not self._found:
            return False
        self._generation = min(self._found)
        entries = self._found.pop(self._generation)
        self._passed.update(entries)
        self._room = {}
        self._current = sorted(entries.items(), key=_nearest_first, reverse=True)
        return True

    def peek(self) -> FetchItem | None:
        """Returns this generation's best URL that the caps allow. It stays until `take`."""
        while self._current:
            url, entry = self._current[-1]
            is_trap = self._room_of(entry.host.host).get(entry.inlink.via) == 0
            if entry.inlink.score >= self._rules.min_score and not is_trap:
                if self._hosts.has_room(entry.host):
                    return _fetch_item(url, entry, self._generation)
                self.left_links = True
            self._current.pop()
        return None

    def take(self) -> None:
        """Counts the URL from `peek` against the caps at once, since others may start beside it."""
        url, entry = self._current.pop()
        self._taken[url] = entry
        self._count(entry, 1)

    def settle(self, url: str, *, tried: bool) -> None:
        """Drops a taken URL, which would otherwise be one of the `remaining`."""
        entry = self._taken.pop(url)
        if not tried:
            self._count(entry, -1)

    def remaining(self) -> Iterator[FetchItem]:
        """Yields the URLs to carry over to the next slice.

        That slice could not tell a trap, so the links of barren pages are left to update.
        """
        self._room, found = {}, ((it, entries.items()) for it, entries in self._found.items())
        current = [*self._current, *self._taken.items()]
        for generation, entries in ((self._generation, current), *found):
            for url, entry in entries:
                if entry.inlink.via not in self._room_of(entry.host.host):
                    yield _fetch_item(url, entry, generation)

    def close(self) -> None:
        self._context.frontier_bytes_left += self._bytes

    def _count(self, entry: _Entry, urls: int) -> None:
        self._hosts.count(entry.host.host, urls)
        if entry.inlink.via in (room := self._room_of(entry.host.host)):
            room[entry.inlink.via] -= urls

    def _may_be_wall(self, source: FetchItem, page: ParsedPage, gist: str) -> bool:
        """Returns whether a changed page may be a login or maintenance wall, and not the real page.

        It may be if it looks like one, if it is a notice unlike our copy, or if another page has
        changed to the same text. That page's links are then withdrawn too, and update decides.
        """
        for url in self._changed.get(gist, ()):
            for entries in self._found.values():
                entries.pop(url, None)
        stored = (source.link_context or {}).get("copy_notice_hash")
        is_unlike = notice_hash(page, source.url) not in (None, stored)
        return page.looks_like in WALLS or is_unlike or gist in self._changed

    def _via_of_links(self, source: FetchItem, page: ParsedPage) -> int:
        """Returns the `via` of a page's links."""
        if page.passages is None or source.host in self._rules.scope.allow_traps:
            return FRUITFUL
        record = self._hosts.yield_of(source.host)
        return record.judge(page.passages, page.pattern or "", source.link_context or {})

    def _room_of(self, host: str) -> dict[int, int]:
        if host not in self._room:
            is_allowed = host in self._rules.scope.allow_traps
            self._room[host] = {} if is_allowed else self._hosts.yield_of(host).room()
        return self._room[host]

    def _add(self, source: FetchItem, url: str, host: str, domain: str, inlink: "Inlink") -> None:
        if url in self._passed or not inlink.is_within(self._rules.scope):
            return
        generation = (source.generation or 0) + 1
        for entries in self._found.values():
            if entry := entries.get(url):
                entry.inlink.merge(inlink, self._rules.scope)
                return
        row = self._hosts.find(host, domain)
        if row is None:
            self._context.reporter.linked(host, domain)
            self.left_links |= inlink.depth == 0  # a seed's redirect is in scope wherever it leads
        elif row.knows(url):
            if self._reserve(len(url) + _ENTRY_BYTES):
                self._passed.add(url)
        elif self._hosts.admits(row, url, inlink.depth) and self._reserve(len(url) + _ENTRY_BYTES):
            self._found.setdefault(generation, {})[url] = _Entry(row, domain, inlink.copy())

    def _carry_on(self, item: FetchItem) -> None:
        """Takes over a URL that the last slice had found."""
        row = self._hosts.find(item.host, item.domain)
        if row and item.link_context and self._reserve(len(item.url) + _ENTRY_BYTES):
            inlink = Inlink.of_stored(item.link_context)
            entries = self._found.setdefault(item.generation or 1, {})
            entries[item.url] = _Entry(row, item.domain, inlink)

    def _reserve(self, size: int) -> bool:
        """Reserves memory for a link, or returns False if there is none left.

        After one refusal all links are refused, or a dropped URL could be found again too deep.
        """
        self._full |= size > self._context.frontier_bytes_left
        if self._full:
            self.left_links = True
            return False
        self._bytes += size
        self._context.frontier_bytes_left -= size
        return True


def _nearest_first(found: tuple[str, _Entry]) -> tuple[bool, int, float, str]:
    url, (_, _, inlink) = found
    return inlink.depth is None, inlink.depth or 0, -inlink.score, url


def _fetch_item(url: str, entry: _Entry, generation: int) -> FetchItem:
    host, domain, inlink = entry
    return FetchItem(
        url,
        host.host,
        domain,
        host.delay,
        inlink.sitemap,
        etag=None,
        last_modified=None,
        link_context=inlink.link_context(),
        seed=host.is_seeded(url),
        host_blocked_until=host.host_blocked_until,
        generation=generation,
    )


class KeyHosts:
    """The hosts of one key, with their scope and what is left of their caps."""

    def __init__(self, job: FetchJob, key: str, rows: list[HostRow]) -> None:
        assert job.follow
        self._job, self._rules, self._key = job, job.follow, key
        self._rows = {row.host: row for row in rows}
        self._taken: Counter[str] = Counter()
        self._yields: dict[str, HostYield] = {}
        self._in_scope = {self._scope_name(row.host) for row in rows if row.in_scope}
        cap = self._rules.key_cap
        self._key_room = float("inf") if cap is None else cap - sum(row.listed for row in rows)

    def find(self, host: str, domain: str) -> HostRow | None:
        """Returns a host's row, or None if it is another key's or must wait for generate."""
        cap = self._rules.new_host_cap
        if host not in self._rows and cap and self._job.mode == "domain" and domain == self._key:
            return HostRow(host, self._job.settings.delay, None, None, None, cap, 0, b"")
        return self._rows.get(host)

    def admits(self, row: HostRow, url: str, depth: int | None) -> bool:
        """Returns whether a new URL is in scope. Only update widens that for a seed's redirect."""
        if depth == 0 or self._rules.scope.mode == "web":
            return True
        is_whole = self._scope_name(row.host) in self._in_scope
        return is_whole or is_under(url, (row.paths or "").split())

    def yield_of(self, host: str) -> HostYield:
        if host not in self._yields:
            row = self._rows.get(host)
            self._yields[host] = HostYield(row.seen, row.accounts) if row else HostYield()
        return self._yields[host]

    def has_room(self, row: HostRow) -> bool:
        return self._taken[row.host] < row.room and self._key_room > 0

    def count(self, host: str, urls: int) -> None:
        self._taken[host] += urls
        self._key_room -= urls

    def _scope_name(self, host: str) -> str:
        # Only a key that is a domain has all of that domain's hosts.
        mode = self._rules.scope.mode if self._job.mode == "domain" else "seed-hosts"
        return scope_name(host, self._key, mode)


@dataclass(slots=True)
class Inlink:
    """What a link, a redirect or a named sitemap passes on to its target, or several merged.

    `stages/links.py` has the same rules in SQL, and a property test keeps the two alike.
    """

    share: float  # of the score of a page, which divides it among its links
    carried: float  # the whole score, which a redirect or a sitemap index hands on
    depth: int | None
    hops: int
    sitemap: bool
    max_depth: int | None
    metadata: Any
    via: int = FRUITFUL

    @classmethod
    def of_link(
        cls, source: LinkContext, kind: str | None, links_kept: int, via: int = FRUITFUL
    ) -> Self:
        score, depth = source.get("score") or 0, source.get("depth")
        if depth is not None and kind != "refresh":
            depth += depth == 0 or kind not in ("listed", "sitemap")
        if kind in ("refresh", "sitemap"):
            hops = (source.get("hops") or 0) + 1
            via = source.get("via") or FRUITFUL
            return cls(0, score, depth, hops, kind == "sitemap", *_inherited(source), via)
        return cls(score / links_kept, 0, depth, 0, False, *_inherited(source), via)

    @classmethod
    def of_redirect(cls, source: LinkContext) -> Self:
        inlink = cls.of_link(source, "refresh", 1)
        inlink.sitemap = bool(source.get("sitemap"))
        return inlink

    @classmethod
    def of_named_sitemap(cls, source: LinkContext) -> Self:
        depth = source.get("depth")
        deeper = None if depth is None else depth + 1
        return cls(0, source.get("score") or 0, deeper, 0, True, *_inherited(source))

    @classmethod
    def of_stored(cls, own: LinkContext) -> Self:
        """Rebuilds an inlink from the result of `link_context`."""
        place = own["depth"], own["hops"], own["sitemap"]
        return cls(own["score"], 0, *place, *_inherited(own), own.get("via") or FRUITFUL)

    @property
    def score(self) -> float:
        return max(self.share, self.carried)

    def copy(self) -> "Inlink":
        """Returns a copy, in a tenth of the time that `dataclasses.replace` takes."""
        return Inlink(*_inlink_values(self))

    def is_within(self, scope: Scope) -> bool:
        deep = self.depth is not None and self.depth > self._depth_limit(scope)
        return not deep and self.hops <= scope.max_hops

    def merge(self, other: "Inlink", scope: Scope) -> None:
        if other.score > self.score:
            self.metadata = other.metadata
        if other.depth is not None and (self.depth is None or other.depth < self.depth):
            self.depth = other.depth
        if other._depth_limit(scope) > self._depth_limit(scope):
            self.max_depth = other.max_depth
        self.share += other.share
        self.carried = max(self.carried, other.carried)
        self.hops = min(self.hops, other.hops)
        self.sitemap |= other.sitemap
        self.via = min(self.via, other.via)

    def link_context(self) -> dict[str, Any]:
        """Returns the link context of the target, which it passes on in its turn."""
        return {
            "score": self.score,
            "depth": self.depth,
            "max_depth": self.max_depth,
            "hops": self.hops,
            "first_fetch": True,
            "sitemap": self.sitemap,
            "metadata": self.metadata,
            "via": self.via or None,
        }

    def _depth_limit(self, scope: Scope) -> int:
        if self.max_depth is not None:
            return self.max_depth
        return _NO_LIMIT if scope.max_depth is None else scope.max_depth


_inlink_values = attrgetter(*Inlink.__slots__)


def _inherited(source: LinkContext) -> tuple[int | None, Any]:
    return source.get("max_depth"), source.get("metadata")
