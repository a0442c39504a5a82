"""Clocks that stand still while their thread compiles, or waits for another to, so that no method is charged for it."""

from __future__ import annotations

import threading
import time
from functools import cache
from typing import Any

from mdpkit.foundations.compiling import load_numba


class _Stops(threading.local):
    depth = 0
    wall = 0.0
    processor = 0.0

    def add_the_time(self, sign: int) -> None:
        self.wall += sign * time.perf_counter()
        self.processor += sign * time.thread_time()


_stops = _Stops()


@cache
def listen() -> None:
    event = load_numba().core.event

    class Listener(event.Listener):  # type: ignore[misc,name-defined]
        def on_start(self, _: Any) -> None:
            _stops.depth += 1
            if _stops.depth == 1:
                _stops.add_the_time(-1)

        def on_end(self, _: Any) -> None:
            _stops.depth -= 1
            if _stops.depth == 0:
                _stops.add_the_time(1)

    event.register("numba:compiler_lock", Listener())


def wall_clock() -> float:
    return time.perf_counter() - _stops.wall


def own_clock() -> float:
    """This thread's processor time, which the other runs and the machine's load do not add to."""
    return time.thread_time() - _stops.processor
