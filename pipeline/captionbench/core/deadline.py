"""A limit on the time of any work that shows a progress bar, and the speed that it had."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic

SECONDS_TO_JUDGE_BY = 10
ROOM_FOR_ERROR = 0.9  # Work often speeds up after its start.


class OutOfTime(BaseException):
    """Like Ctrl-C, it is no error that the work could handle. What is finished stays stored."""


@dataclass
class Watch:
    """`busy` is the seconds that bars have run for, and `items` what they counted in them."""

    end: float
    busy: float = 0.0
    items: int = 0
    is_whole: bool = False

    def count(self, items: int, seconds: float, left: int) -> None:
        """Work is stopped as soon as it is clear that it would end too late."""
        self.items, self.busy = self.items + items, self.busy + seconds
        self.is_whole = not left
        is_judged = self.busy > SECONDS_TO_JUDGE_BY and self.items
        to_come = ROOM_FOR_ERROR * left * self.busy / self.items if is_judged else 0
        if left and monotonic() + to_come > self.end:
            raise OutOfTime


WATCH: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def until(end: float) -> Iterator[Watch]:
    """`end` is a time of `monotonic`. The block should have bars of one kind of work."""
    token = WATCH.set(watch := Watch(end))
    try:
        yield watch
    finally:
        WATCH.reset(token)


class Clock:
    def __init__(self, seconds: float, started: float) -> None:
        self.seconds, self.end = seconds, started + seconds

    @property
    def left(self) -> float:
        return self.end - monotonic()

    @property
    def used(self) -> float:
        return self.seconds - self.left

    @contextmanager
    def stopped(self) -> Iterator[None]:
        started = monotonic()
        try:
            yield
        finally:
            self.end += monotonic() - started
