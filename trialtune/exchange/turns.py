"""Long writing in short turns, between which everyone else's actions get the audit lock."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

from clinic import audit

T = TypeVar("T")

TURN_SECONDS = 0.1
# A writer that waits for SQLite tries again after about half of what it has waited, and after
# 0.1 s at most (sqliteDefaultBusyCallback). Without such a pause it would never get in.
LONGEST_PAUSE = 0.11


def in_turns(
    items: Iterable[T],
    write: Callable[[T], object],
    between: Callable[[float], None],
    first: Callable[[], None] = lambda: None,
) -> None:
    """`first` opens each turn. `between` gets the share that is done, outside the lock."""
    left = deque(items)
    count = len(left)
    while left:
        with audit.locked():
            start = time.perf_counter()
            first()
            write(left.popleft())
            while left and time.perf_counter() - start < TURN_SECONDS:
                write(left.popleft())
        if left:
            time.sleep(min((time.perf_counter() - start) / 2 + 0.01, LONGEST_PAUSE))
        between(1 - len(left) / count)
