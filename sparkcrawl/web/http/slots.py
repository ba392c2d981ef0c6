"""Limits a task's requests in flight, so that dead and slow hosts cannot crowd out the others."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Self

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

    def take(self, *, slow: bool) -> "Slot":
        """Returns a slot to enter. After a `slow` request, a key tries the slow lane first."""
        return Slot(self, slow)

    def enter_slow_lane(self) -> bool:
        has_place = self.slow_left > 0
        self.slow_left -= has_place
        return has_place

    async def wait_for_room(self) -> None:
        """Lets one response through at a time, since each may fill the output again."""
        async with self._one_at_a_time:
            await self._has_room()


class Slot:
    """One request's place in a lane, and its time limit, which one timer watches together."""

    deadline: "Deadline"

    def __init__(self, slots: RequestSlots, prefers_slow_lane: bool) -> None:
        self.was_slow = False
        self.body = bytearray()  # as received
        self._slots = slots
        self._in_slow_lane = prefers_slow_lane
        self._has_body_place = False
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> Self:
        self._in_slow_lane = self._in_slow_lane and self._slots.enter_slow_lane()
        if not self._in_slow_lane:
            await self._slots.fast.acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stop_timer()
        self.body.clear()
        if self._has_body_place:
            self._slots.slow_bodies.release()
        if self._in_slow_lane:
            self._slots.slow_left += 1
        else:
            self._slots.fast.release()

    def timed(self, seconds: float) -> "Deadline":
        """Begins to time the request, until the slot is left."""
        now = self._loop.time()
        self.deadline = Deadline(now + seconds)
        self._start_timer(now)
        return self.deadline

    async def before_receive(self, inbox: Inbox) -> None:
        """Makes a large body in the slow lane wait for a place, which costs it none of its time."""
        if self._in_slow_lane and self._is_large() and not self._has_body_place:
            left, self.deadline.when = self.deadline.when - self._loop.time(), math.inf
            with inbox.paused():
                await self._slots.slow_bodies.acquire()
                self._has_body_place = True
            self.deadline.when = self._loop.time() + left

    async def before_decoding(self) -> None:
        """Waits for room in the output, since the slow lane's many bodies may each decode large."""
        self._stop_timer()  # all that follows the body is our own work
        if self._in_slow_lane:
            await self._slots.wait_for_room()

    def _is_large(self) -> bool:
        return len(self.body) > SMALL_BODY_BYTES

    def _start_timer(self, now: float) -> None:
        when = min(now + SLOW_SECONDS, self.deadline.when)
        self._timer = self._loop.call_at(when, self._on_timer, when)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _on_timer(self, when: float) -> None:
        if when >= self.deadline.when:
            self.deadline.expire()
            return
        now = self._loop.time()
        self.was_slow |= now - when < _BUSY_LOOP_SECONDS
        may_move = self.was_slow and not self._in_slow_lane and not self._is_large()
        if may_move and self._slots.enter_slow_lane():
            self._in_slow_lane = True
            self._slots.fast.release()
        self._start_timer(now)


class Deadline:
    """A request's time limit. Once it expires, the innermost `with` block raises `TimeoutError`.

    `asyncio.timeout` would need a timer of its own for each block, at a tenth of a request's cost.
    """

    def __init__(self, when: float) -> None:
        self.when = when  # on the loop's clock
        task = asyncio.current_task()
        assert task
        self._task, self._other_cancels = task, task.cancelling()
        self._has_expired = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._has_expired:
            self._has_expired = False
            if self._task.uncancel() <= self._other_cancels and kind is asyncio.CancelledError:
                raise TimeoutError

    def lift(self) -> None:
        self.when = math.inf

    def expire(self) -> None:
        self._has_expired = True
        self._task.cancel()
