"""A clock that stands still while its thread compiles, or waits for another to, so that no method is charged for it."""

from __future__ import annotations

import threading
import time
from functools import cache
from typing import Any


class _Stops(threading.local):
    depth = 0
    seconds = 0.0


_stops = _Stops()


@cache
def listen() -> None:
    """Call it before the threads start: Numba deadlocks if two of them import it at once."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            _stops.seconds -= 0.0 if _stops.depth else time.perf_counter()
            _stops.depth += 1

        def on_end(self, _: Any) -> None:
            _stops.depth -= 1
            _stops.seconds += 0.0 if _stops.depth else time.perf_counter()

    event.register("numba:compiler_lock", Listener())


def clock() -> float:
    return time.perf_counter() - _stops.seconds
