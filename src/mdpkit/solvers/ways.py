"""The ways to evaluate a policy, and the order in which to try them.

A way that is dear to try waits until plain sweeps have used up about what it would cost. So no model loses much,
whichever way suits it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Indices
from mdpkit.solvers.chain import Chain
from mdpkit.solvers.components import successors_first
from mdpkit.solvers.elimination import Budget, sparing_order
from mdpkit.solvers.problem import Problem

FAR_SIGHTED = 0.992  # up to this discount, sweeps alone are done sooner than the heavy ways
LONG_ROW = 24  # outcomes: beside such rows, BiCGSTAB's own work costs next to nothing


class Way(NamedTuple):
    drop: float | None  # for elimination: 0 is exact, and None eliminates nothing
    fill: float = 0  # entries that elimination may keep, for each outcome of the chain
    effort: float = 0  # its operations for each outcome
    patience: int = 0  # for BiCGSTAB
    wait: int = 0  # the sweeps that must have crawled before it is tried
    order: Callable[[Chain], Indices] | None = None  # for exact elimination, if not as the states are numbered

    @property
    def sweeps(self) -> float:
        """About how many it is worth."""
        return 20 + 3 * (self.patience or self.effort / 4)

    def budget(self, problem: Problem, leak: float) -> Budget:
        assert self.drop is not None
        outcomes = problem.n_states * problem.mean_row
        entries = int(min(self.fill * (outcomes + 20_000), 3 * outcomes + 2e8, problem.n_states**2 + 1))
        slack = self.effort * max(20_000 - outcomes / 10, 4000)
        saved = slack + self.effort * problem.n_states / 8 if self.effort < 100 else np.inf  # a cheap try fails early
        return Budget(self.drop, entries, float(self.effort), float(slack), saved, leak)


def _backward(chain: Chain) -> Indices:
    return np.arange(len(chain.row), dtype=np.uint32)[::-1].copy()


SWEEPS = Way(None)  # where the chain mixes fast
NARROW = Way(0.0, fill=2, effort=12)  # chains that are nearly acyclic, narrow or small
BRIEF = Way(None, patience=6)  # one slow mode
PATIENT = Way(None, patience=100)  # random graphs
_WIDER = Way(0.0, fill=5, effort=60, wait=110)
_TRACED = _WIDER._replace(order=successors_first, wait=140)  # the same, with their states in any order
_KRYLOV = Way(None, patience=16, wait=140)  # a few slow modes, or a random walk in many dimensions
_INCOMPLETE = Way(3e-2, fill=4, effort=40, patience=20, wait=140)  # grids and queues
_FULLER = Way(3e-3, fill=10, effort=200, patience=30)
_SPARING = Way(0.0, fill=100, effort=20_000, order=sparing_order)  # aimless walks on maps
_LAST = [_SPARING._replace(order=None), Way(None, patience=500)]
_HEAVY = [_FULLER, _SPARING, Way(1e-4, fill=30, effort=2000, patience=40), *_LAST]


def at_once(ways: list[Way]) -> list[Way]:
    return [way._replace(wait=0) if way.wait else way for way in ways]


def exact() -> list[Way]:
    return [NARROW, _SPARING, *_LAST]


def routed() -> list[Way]:
    """For a problem whose way to the ends is known, which is a good order to eliminate in."""
    return at_once([SWEEPS, NARROW, _TRACED, BRIEF, _INCOMPLETE, *_HEAVY])


def unaided(problem: Problem) -> list[Way]:
    """For a problem of which nothing is known."""
    narrow, wider = ([way, way._replace(order=_backward)] * problem.is_local for way in (NARROW, _WIDER))
    if problem.mean_row > LONG_ROW:
        light = at_once([*narrow, _KRYLOV, *wider, _TRACED])
    else:
        light = [*narrow, *wider, _TRACED, _KRYLOV]
    incomplete = _INCOMPLETE if problem.tables.discount > FAR_SIGHTED else _INCOMPLETE._replace(wait=3000)
    return [SWEEPS, *(at_once(light) if problem.work < 20_000 else light), incomplete, *_HEAVY]


def for_wandering(ways: list[Way], discount: float) -> list[Way]:
    """A random walk takes sweeps very long to settle, and fills in the factors of all but a narrow chain."""
    ways = [way for way in ways if way.effort != _WIDER.effort]
    hurried = [way._replace(patience=BRIEF.patience) if way.patience == _KRYLOV.patience else way for way in ways]
    return at_once(hurried) if discount > FAR_SIGHTED else ways
