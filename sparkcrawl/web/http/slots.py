"""Limits a task's requests in flight, so that dead and slow hosts cannot crowd out the others."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from sparkcrawl.web.http.wire import Inbox

SLOW_SECONDS = 0.5
SLOW_PER_CONNECTION = 10
SMALL_BODY_BYTES = 64 * 1024

_BUSY_LOOP_SECONDS = 0.1  # a timer as late as this shows that we are slow, not the server


class RequestSlots:
    """A semaphore with two lanes.

    A request that only waits costs a socket and little else, so it moves to the wide slow lane.
    Large bodies are what cost memory and bandwidth, and each lane reads `connections` of them.
    """

    def __init__(self, connections: int, has_room: Callable[[], Awaitable[None]]) -> None:
        """Takes `has_room`, which waits while the task's output is backed up."""
        self.fast = asyncio.Semaphore(connections)
        self.slow_left = connections * SLOW_PER_CONNECTION
        self.slow_bodies = asyncio.Semaphore(connections)
        self._has_room = has_room
        self._one_at_a_time = asyncio.Lock()

    @asynccontextmanager
    async def take(self, *, slow: bool) -> AsyncIterator["Slot"]:
        """Waits for a slot. If the key's last request was `slow`, it tries the slow lane first."""
        in_slow_lane = slow and self.enter_slow_lane()
        if not in_slow_lane:
            await self.fast.acquire()
        slot = Slot(self, in_slow_lane)
        try:
            yield slot
        finally:
            slot.release()

    def enter_slow_lane(self) -> bool:
        has_place = self.slow_left > 0
        self.slow_left -= has_place
        return has_place

    async def wait_for_room(self) -> None:
        """Lets one response through at a time, since each may fill the output again."""
        async with self._one_at_a_time:
            await self._has_room()


class Slot:
    """One request's place in a lane."""

    deadline: asyncio.Timeout

    def __init__(self, slots: RequestSlots, in_slow_lane: bool) -> None:
        self.was_slow = False
        self.body = bytearray()  # as received
        self._slots = slots
        self._in_slow_lane = in_slow_lane
        self._has_body_place = False
        self._loop = asyncio.get_running_loop()

    @contextmanager
    def timed(self, deadline: asyncio.Timeout) -> Iterator[None]:
        """Times the request. Waits for our own side do not count towards `deadline`."""
        self.deadline = deadline
        self._timer = self._loop.call_later(SLOW_SECONDS, self._on_slow)
        try:
            yield
        finally:
            self._timer.cancel()

    @asynccontextmanager
    async def own_deadline(self) -> AsyncIterator[None]:
        """Raises the request's `TimeoutError` from this block, so that the request can go on."""
        whole, when = self.deadline, self.deadline.when()
        whole.reschedule(None)  # all that follows the body is our own work
        try:
            async with asyncio.timeout_at(when) as self.deadline:
                yield
        finally:
            self.deadline = whole

    async def before_receive(self, inbox: Inbox) -> None:
        """Makes a large body in the slow lane wait for a place among the large ones."""
        if self._in_slow_lane and self._is_large() and not self._has_body_place:
            with inbox.paused(), self._deadline_suspended():
                await self._slots.slow_bodies.acquire()
                self._has_body_place = True

    async def before_decoding(self) -> None:
        """Waits for room in the output, since the slow lane's many bodies may each decode large."""
        self._timer.cancel()
        if self._in_slow_lane:
            with self._deadline_suspended():
                await self._slots.wait_for_room()

    def release(self) -> None:
        self.body.clear()
        if self._has_body_place:
            self._slots.slow_bodies.release()
        if self._in_slow_lane:
            self._slots.slow_left += 1
        else:
            self._slots.fast.release()

    def _is_large(self) -> bool:
        return len(self.body) > SMALL_BODY_BYTES

    def _on_slow(self) -> None:
        self.was_slow |= self._loop.time() - self._timer.when() < _BUSY_LOOP_SECONDS
        may_move = self.was_slow and not self._in_slow_lane and not self._is_large()
        if may_move and self._slots.enter_slow_lane():
            self._in_slow_lane = True
            self._slots.fast.release()
        if not (self.was_slow and self._in_slow_lane):
            self._timer = self._loop.call_later(SLOW_SECONDS, self._on_slow)

    @contextmanager
    def _deadline_suspended(self) -> Iterator[None]:
        when, started = self.deadline.when(), self._loop.time()
        self.deadline.reschedule(None)
        yield
        self.deadline.reschedule(when and when + self._loop.time() - started)
