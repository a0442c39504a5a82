"""The values of one policy after another, each by the cheapest way that is seen to work."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks
from mdpkit.solvers import krylov
from mdpkit.solvers.chain import Chain, follow, step
from mdpkit.solvers.elimination import Budget, Factors, eliminate, exact_values
from mdpkit.solvers.problem import Problem

E = lambda k, d: float(os.environ.get(k, d))
LOG = E("LOG", 0)


class Way(NamedTuple):
    drop: float | None  # for elimination: 0 is exact, and None eliminates nothing
    fill: float = 0  # entries that elimination may keep, for each outcome of the chain
    effort: float = 0  # its operations for each outcome
    patience: int = 0  # for BiCGSTAB


_SWEEPS = Way(None)  # best where the chain mixes fast
_LADDER = (
    _SWEEPS,
    Way(0.0, fill=2, effort=12),  # chains that are nearly acyclic, narrow or small
    Way(None, patience=4),  # a few slow modes, and the rest fast
    Way(E("DROP", 1e-2), fill=4, effort=40, patience=int(E("PAT", 20))),  # grids and queues
    Way(1e-3, fill=10, effort=200, patience=30),
    Way(1e-5, fill=30, effort=2000, patience=40),
    Way(0.0, fill=100, effort=20_000),
)
_LAST_RESORT = Way(None, patience=500)


class Evaluator:
    """Moves down a ladder of ways when one fails, and stays there, since the next policy is much like the last."""

    def __init__(self, order: Callable[[], Indices], hasty: bool) -> None:
        self._order, self.hasty = order, hasty
        self._ways = list(_LADDER)

    @property
    def slow(self) -> bool:
        """Whether plain sweeps have been seen to crawl."""
        return _SWEEPS not in self._ways

    @property
    def local(self) -> bool:
        """Whether nothing but an incomplete elimination has been seen to work."""
        return len(self._ways) < len(_LADDER) - 2

    def __call__(self, problem: Problem, policy: Marks, values: Floats, goal: float) -> tuple[Floats, bool]:
        """Values for `policy`, from the guess `values`, and whether their gap is within `goal`."""
        chain = follow(problem, policy)
        while self._ways:
            values, done = self._attempt(self._ways[0], problem, chain, values, goal)
            if LOG:
                print("   way", self._ways[0], done)
            if done:
                return values, True
            del self._ways[0]
            if self.hasty:
                return values, False
        return self._attempt(_LAST_RESORT, problem, chain, values, goal)

    def exactly(self, problem: Problem, policy: Marks, values: Floats) -> Floats:
        """Values for `policy` to within rounding."""
        chain, updated = follow(problem, policy), np.empty_like(values)
        for _ in range(6):
            low, high = step(chain, values, updated)
            gap, noise = max(high, -low), problem.allowance(float(np.abs(updated).max()))
            if not gap > noise:
                break
            if problem.closed:
                updated[:-1] += (low + high) / 2 * chain.discount / (1 - chain.discount)
                noise = problem.allowance(float(np.abs(updated).max()))
            values = self(problem, policy, updated.copy(), max(noise / 4, 1e-10 * gap))[0]
        return values

    def _attempt(self, way: Way, problem: Problem, chain: Chain, values: Floats, goal: float) -> tuple[Floats, bool]:
        if way is _SWEEPS:
            return _by_sweeps(problem, chain, values, goal)
        factors = None
        if way.drop is not None:
            n, stored = problem.n_states, len(chain.rows.successor)
            outcomes = min(stored, n * stored // max(len(chain.rows.first) - 1, 1)) + n
            entries = int(min(way.fill * (outcomes + 20_000), 3 * outcomes + 2e8))
            factors = eliminate(chain, self._order(), Budget(way.drop, entries, way.effort, way.effort * 20_000.0))
            if factors is None:
                return values, False
            if way.drop == 0:
                return exact_values(chain, factors, problem.fixed), True
        return _by_krylov(problem, chain, factors, values, goal, way.patience)


def _by_sweeps(problem: Problem, chain: Chain, values: Floats, goal: float) -> tuple[Floats, bool]:
    """Sweep until the goal is met, or until it is clear that it would take too many."""
    buffers, gaps = (np.empty_like(values), np.empty_like(values)), []
    while True:
        updated = buffers[len(gaps) % 2]
        low, high = step(chain, values, updated)
        values = updated
        gaps.append((high - low) / 2 if problem.closed else max(high, -low))
        if not gaps[-1] > goal:
            return values, True
        if len(gaps) > 3 and gaps[-1] > 0.6 * gaps[-4]:
            return values, False


def _by_krylov(
    problem: Problem, chain: Chain, factors: Factors | None, values: Floats, goal: float, patience: int
) -> tuple[Floats, bool]:
    residual = np.empty_like(values)
    low, high = step(chain, values, residual)
    residual -= values
    size = max(high, -low)
    if not size > goal:
        return values, True
    residual /= size
    correction, left, its = krylov.correct(chain, factors, residual, goal / size, patience)
    if LOG:
        print("   krylov", its, left, goal / size, factors and factors.first[-1] / len(values))
    if not left < 1:
        return values, False
    correction *= size
    correction += values
    return correction, left * size <= goal
