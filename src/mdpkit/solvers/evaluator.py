"""The values of one policy after another, each by the cheapest way that is seen to work."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Marks
from mdpkit.solvers import krylov
from mdpkit.solvers.chain import Chain, compacted, follow, step
from mdpkit.solvers.elimination import Budget, Factors, eliminate, exact_values
from mdpkit.solvers.problem import Problem


class Way(NamedTuple):
    drop: float | None  # for elimination: 0 is exact, and None eliminates nothing
    fill: float = 0  # entries that elimination may keep, for each outcome of the chain
    effort: float = 0  # its operations for each outcome
    patience: int = 0  # for BiCGSTAB


_LADDER = (
    Way(None),  # plain sweeps, where the chain mixes fast
    Way(0.0, fill=2, effort=12),  # chains that are nearly acyclic, narrow or small
    Way(None, patience=6),  # a few slow modes, and the rest fast
    Way(3e-2, fill=4, effort=40, patience=20),  # grids and queues
    Way(3e-3, fill=10, effort=200, patience=30),
    Way(1e-4, fill=30, effort=2000, patience=40),
    Way(0.0, fill=100, effort=20_000),
    Way(None, patience=500),
)


class Evaluator:
    """Stands on a ladder of ways. It never climbs back, since the next policy is much like the last."""

    def __init__(self, exact: bool = False) -> None:
        self._ways = list(_LADDER[-2:] if exact else _LADDER)
        self.failed = False  # whether the last attempt did
        self.defeats = 0  # how often the last way has failed too

    def copy(self) -> Evaluator:
        """On the same rung, for another problem whose failures should not count against this one."""
        twin = Evaluator(exact=True)
        twin._ways = list(self._ways) if len(self._ways) > 1 else twin._ways
        return twin

    @property
    def slow(self) -> bool:
        """Whether plain sweeps have been seen to crawl."""
        return self._ways[0] != _LADDER[0] or self.failed

    @property
    def needs_order(self) -> bool:
        """Whether it has come to an incomplete elimination, which is only as good as the order of the states."""
        return bool(self._ways[0].drop)

    @property
    def past_elimination(self) -> bool:
        """Whether exact elimination has been seen to cost too much."""
        return _LADDER[1] not in self._ways

    def retry_elimination(self) -> None:
        self._ways.insert(0, _LADDER[1])

    def step_down(self) -> bool:
        """Move on to the next way, if there is one."""
        if len(self._ways) == 1:
            self.defeats += 1
            return False
        del self._ways[0]
        return True

    def put_off_elimination(self) -> None:
        """Be patient with BiCGSTAB first."""
        self._ways.insert(max(len(self._ways) - len(_LADDER) + 3, 0), Way(None, patience=100))

    def __call__(self, problem: Problem, policy: Marks, values: Floats, goal: float) -> tuple[Floats, bool]:
        """Values for `policy`, from the guess `values`, and whether their gap is within `goal`."""
        values, done = _attempt(self._ways[0], problem, follow(problem, policy), values, goal)
        self.failed = not done
        return values, done


def _attempt(way: Way, problem: Problem, chain: Chain, values: Floats, goal: float) -> tuple[Floats, bool]:
    if way.drop is None:
        chain = compacted(chain)
        return (
            _by_krylov(chain, None, values, goal, way.patience)
            if way.patience
            else _by_sweeps(problem, chain, values, goal)
        )
    n, stored = problem.n_states, len(chain.rows.successor)
    outcomes = min(stored, n * stored // max(len(chain.rows.first) - 1, 1))
    entries = int(min(way.fill * (outcomes + 20_000), 3 * outcomes + 2e8))
    factors = eliminate(chain, Budget(way.drop, entries, way.effort, way.effort * 20_000.0))
    if factors is None:
        return values, False
    if way.drop == 0:
        return exact_values(chain, factors, problem.fixed), True
    return _by_krylov(chain, factors, values, goal, way.patience)


def _by_sweeps(problem: Problem, chain: Chain, values: Floats, goal: float) -> tuple[Floats, bool]:
    """Sweep until the goal is met, or until it is clear that it would take too many."""
    buffers, gaps = (np.empty_like(values), np.empty_like(values)), list[float]()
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
    chain: Chain, factors: Factors | None, values: Floats, goal: float, patience: int
) -> tuple[Floats, bool]:
    residual = np.empty_like(values)
    low, high = step(chain, values, residual)
    residual -= values
    size = max(high, -low)
    if not size > goal:
        return values, True
    residual /= size
    correction, left = krylov.correct(chain, factors, residual, goal / size, patience)
    if not left < 1:
        return values, False
    correction *= size
    correction += values
    return correction, left * size <= goal
