"""The values of one policy after another, each by the cheapest way that is seen to work.

A way that is dear to try waits until plain sweeps have used up about what it would cost. So no model loses much,
whichever way suits it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks
from mdpkit.solvers import krylov
from mdpkit.solvers.chain import Chain, Packer, follow, step, step_in_place, wanders
from mdpkit.solvers.components import successors_first
from mdpkit.solvers.elimination import Budget, Factors, eliminate, exact_values
from mdpkit.solvers.problem import Problem


class Way(NamedTuple):
    drop: float | None  # for elimination: 0 is exact, and None eliminates nothing
    fill: float = 0  # entries that elimination may keep, for each outcome of the chain
    effort: float = 0  # its operations for each outcome
    patience: int = 0  # for BiCGSTAB
    wait: int = 0  # the sweeps that must have crawled before it is tried
    order: Callable[[Chain], Indices] | None = None  # for exact elimination, if not as the states are numbered


def _backward(chain: Chain) -> Indices:
    return np.arange(len(chain.row), dtype=np.uint32)[::-1].copy()


_SWEEPS = Way(None)  # where the chain mixes fast
_EXACT = Way(0.0, fill=2, effort=12)  # chains that are nearly acyclic, narrow or small
_KRYLOV = Way(None, patience=16, wait=140)  # a few slow modes, or a random walk in many dimensions
_WIDER = Way(0.0, fill=5, effort=60, wait=110)
_TRACED = _WIDER._replace(order=successors_first, wait=140)
_HEAVY = (
    Way(3e-2, fill=4, effort=40, patience=20, wait=140),  # grids and queues
    Way(3e-3, fill=10, effort=200, patience=30),
    Way(1e-4, fill=30, effort=2000, patience=40),
    Way(0.0, fill=30, effort=2000, order=successors_first),
    Way(0.0, fill=100, effort=20_000),
    Way(None, patience=500),
)
FAR_SIGHTED = 0.992  # up to this discount, sweeps alone are done sooner than the heavy ways
_STALE = 0.01  # the share of states that may have changed their choice since factors that are used again


class Evaluator:
    """Stands on a ladder of ways. It never climbs back, since the next policy is much like the last."""

    def __init__(self, ways: list[Way], in_place: bool = False, leak: float = 0.0) -> None:
        self._ways, self._leak = ways, leak
        self.in_place = in_place  # whether its sweeps are Gauss-Seidel's, up and down in turn
        self._packer: Packer | None = None
        self._crawled = 0  # sweeps
        self.spent = 0.0  # about how many sweeps all its work has been worth
        self.settled = True  # whether the last attempt met its goal
        self.wandering = False  # whether the chain has been seen to be like a random walk
        self._factored: tuple[Problem, Way, Marks, Factors] | None = None  # the latest incomplete elimination
        self.gap = 0.0  # about what it left
        self.defeats = 0  # how often the last way has failed too

    @classmethod
    def exact(cls) -> Evaluator:
        return cls(list(_HEAVY[-2:]))

    @classmethod
    def routed(cls) -> Evaluator:
        """For a problem whose way to the ends is known, which is a good order to eliminate in."""
        ways = (_SWEEPS, _EXACT, _TRACED, _KRYLOV._replace(patience=6), *_HEAVY)
        return cls([way._replace(wait=0) for way in ways])

    @classmethod
    def unaided(cls, problem: Problem) -> Evaluator:
        """For a problem of which nothing is known. At discount 1 it bears with policies that never end."""
        long, local = problem.mean_row > 24, problem.is_local
        narrow, wider = ([way, way._replace(order=_backward)] * local for way in (_EXACT, _WIDER))
        ways = [*narrow, _KRYLOV, *wider, _TRACED] if long else [*narrow, *wider, _TRACED, _KRYLOV]
        if long or problem.work < 20_000:
            ways = [way._replace(wait=0) for way in ways]
        in_place = local and not (long or problem.shares_long_rows) and problem.has_ends
        ways.append(_HEAVY[0] if problem.tables.discount > FAR_SIGHTED else _HEAVY[0]._replace(wait=3000))
        return cls([_SWEEPS, *ways, *_HEAVY[1:]], in_place, 1e-12)

    def copy(self) -> Evaluator:
        """On the same rung, for another problem whose failures should not count against this one."""
        twin = Evaluator(list(self._ways), self.in_place, self._leak) if len(self._ways) > 1 else Evaluator.exact()
        twin._crawled = min(self._crawled, self._ways[0].wait)
        return twin

    @property
    def slow(self) -> bool:
        """Whether plain sweeps have been seen to crawl."""
        return self._ways[0] != _SWEEPS

    @property
    def waiting(self) -> bool:
        return self._crawled < self._ways[0].wait

    @property
    def eliminates(self) -> bool:
        return self._ways[0].drop == 0 and self.settled and not self.waiting

    @property
    def needs_order(self) -> bool:
        """Whether it has come to an incomplete elimination, which is only as good as the order of the states."""
        return bool(self._ways[0].drop) and not self.waiting

    def stop_waiting(self) -> None:
        self._ways = [way._replace(wait=0) for way in self._ways]

    def _allow_for_wandering(self, discount: float) -> None:
        """A random walk takes sweeps very long to settle, and fills in the factors of all but a narrow chain."""
        self.in_place, self.wandering = False, True
        self._ways = [way for way in self._ways if way.effort != _WIDER.effort]
        if discount > FAR_SIGHTED:
            self._ways = [way._replace(patience=6) if way.patience == _KRYLOV.patience else way for way in self._ways]
            self.stop_waiting()

    def step_down(self) -> bool:
        """Move on to the next way, if there is one."""
        if len(self._ways) == 1:
            self.defeats += 1
            return False
        del self._ways[0]
        return True

    def retry_elimination(self) -> None:
        self._ways.insert(0, _EXACT)

    def put_off_elimination(self) -> None:
        """Be patient with BiCGSTAB first."""
        self._ways.insert(0, Way(None, patience=100))

    def __call__(self, problem: Problem, policy: Marks, values: Floats, goal: float, most: int) -> Floats:
        """Values for `policy`, from the guess `values`, toward a gap of `goal`. While waiting, `most` sweeps."""
        way = self._ways[0]
        if way.drop == 0 and not (self.waiting or self.defeats):
            chain = follow(problem, policy)
        else:
            self._packer = self._packer if self._packer and self._packer.problem is problem else Packer(problem)
            chain = self._packer(policy)
        if self.defeats:  # sweeps may be slow, but they do not fail
            values, gaps = _by_sweeps(problem, chain, values, goal, 2000, False)
            self.settled = gaps[-1] <= max(0.99 * gaps[0], goal)
        elif way == _SWEEPS or self.waiting:
            values, gaps = _by_sweeps(problem, chain, values, goal, most * self.waiting, self.in_place)
            self.settled = not gaps[-1] > goal
            self._crawled += 0 if self.settled or gaps[-1] < gaps[0] * 0.92 ** len(gaps) else len(gaps)
            self.spent += len(gaps) * (3 if self.in_place else 1)
            self.gap = gaps[-1]
            if way == _SWEEPS and not self.settled and len(policy) > 1000 and wanders(chain):
                self._allow_for_wandering(chain.discount)
        else:
            values, self.settled = self._attempt(problem, policy, chain, values, goal)
            self.gap = goal
            self.spent += 20 + 3 * (way.patience or way.effort / 4)
        return values

    def _attempt(
        self, problem: Problem, policy: Marks, chain: Chain, values: Floats, goal: float
    ) -> tuple[Floats, bool]:
        way, old, self._factored = self._ways[0], self._factored, None
        if way.drop is None:
            return _by_krylov(problem, chain, None, values, goal, way.patience)
        if old and old[:2] == (problem, way) and np.count_nonzero(old[2] != policy) < _STALE * len(policy):
            values, done = _by_krylov(problem, chain, old[3], values, goal, 3)
            if done:
                self._factored = old
                return values, True
        del old
        outcomes = int(min(len(chain.rows.successor), problem.n_states * problem.mean_row))
        entries = int(min(way.fill * (outcomes + 20_000), 3 * outcomes + 2e8))
        slack = way.effort * max(20_000.0 - outcomes / 10, 4000.0)
        factors = eliminate(
            chain, Budget(way.drop, entries, way.effort, slack, self._leak), way.order and way.order(chain)
        )
        if factors is None:
            return values, False
        if way.drop == 0:
            return exact_values(chain, factors, problem.fixed), True
        self._factored = problem, way, policy.copy(), factors
        return _by_krylov(problem, chain, factors, values, goal, way.patience)


def _by_sweeps(
    problem: Problem, chain: Chain, values: Floats, goal: float, most: int, in_place: bool
) -> tuple[Floats, list[float]]:
    """Sweep until the goal is met, `most` times or, if that is 0, until they crawl. Also returns each sweep's gap."""
    values, spare, gaps = values.copy(), np.empty_like(values), list[float]()
    stride = 5 if len(values) * problem.mean_row < 3000 and not in_place else 1  # a call costs more than such a sweep
    while True:
        if in_place:
            gap = step_in_place(chain, len(gaps) % 2 == 0, values)
        else:
            low, high = step(chain, values, spare, stride)
            gap, values, spare = (high - low) / 2 if problem.closed else max(high, -low), spare, values
        gaps += [gap] * stride
        lag = max(stride, 3)
        if not gap > goal or (len(gaps) >= most if most else len(gaps) > lag and gap > 0.84**lag * gaps[-1 - lag]):
            return values, gaps


def _by_krylov(
    problem: Problem, chain: Chain, factors: Factors | None, values: Floats, goal: float, patience: int
) -> tuple[Floats, bool]:
    """Where nothing ends, it works up to a constant, which is the slowest mode, and adds that at the end."""
    residual = np.empty_like(values)
    step(chain, values, residual)
    residual -= values
    relative = factors is None and not problem.has_ends
    if relative:
        residual[:-1] -= residual[0]
    size = max(float(residual.max()), -float(residual.min()))
    left = 0.0
    if size > goal:
        residual /= size
        correction, left = krylov.correct(chain, factors, residual, goal / size, patience, relative)
        if not left < 1:
            return values, False
        values = values + size * correction
    if relative:
        low = step(chain, values, residual)[0]  # values that are too high would lure the next policy into loops
        residual[:-1] += low * chain.discount / (1 - chain.discount)
        values = residual
    return values, left * size <= goal
