"""The values of one policy after another, each by the cheapest way that is seen to work."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks
from mdpkit.solvers import krylov, ways
from mdpkit.solvers.chain import Chain, Packer, follow, step, wanders
from mdpkit.solvers.elimination import Factors, eliminate, exact_values
from mdpkit.solvers.problem import Problem
from mdpkit.solvers.repeating import by_sweeps
from mdpkit.solvers.ways import SWEEPS, Way

_STALE = 0.01  # the share of states that may have changed their choice since incomplete factors that are used again


class _Factored(NamedTuple):
    """The latest elimination. It does not depend on the rewards."""

    way: Way
    row: Indices  # that of the problem's tables, which stands for its graph
    discount: float
    policy: Marks
    factors: Factors

    def suits(self, way: Way, problem: Problem, policy: Marks) -> bool:
        same = (self.way, self.discount) == (way, problem.tables.discount) and self.row is problem.tables.row
        return same and bool(np.count_nonzero(self.policy != policy) <= (_STALE * len(policy) if way.drop else 0))


class Evaluator:
    """Stands on a ladder of ways. It never climbs back, since the next policy is much like the last."""

    def __init__(self, ladder: list[Way], in_place: bool = False, leak: float = 0.0) -> None:
        self._ways, self._leak = ladder, leak
        self._packer: Packer | None = None
        self._factored: _Factored | None = None
        self._crawled = 0  # sweeps
        self.in_place = in_place  # whether its sweeps are Gauss-Seidel's, up and down in turn
        self.wandering = False  # whether the chain has been seen to be like a random walk
        self.spent = 0.0  # about how many sweeps all its work has been worth
        self.settled = True  # whether the last attempt met its goal
        self.gap = 0.0  # about what that left
        self.defeats = 0  # how often the last way has failed too

    @classmethod
    def unaided(cls, problem: Problem) -> Evaluator:
        """For a problem of which nothing is known. At discount 1 it bears with policies that never end."""
        short = problem.mean_row <= ways.LONG_ROW and not problem.shares_long_rows
        return cls(ways.unaided(problem), short and problem.is_local and problem.has_ends, 1e-12)

    def copy(self, factors: bool = True) -> Evaluator:
        """On the same rung, for another problem whose failures should not count against this one."""
        twin = Evaluator(list(self._ways) if len(self._ways) > 1 else ways.exact(), self.in_place, self._leak)
        twin._crawled, twin._factored = min(self._crawled, self._ways[0].wait), self._factored if factors else None
        return twin

    @property
    def slow(self) -> bool:
        """Whether plain sweeps have been seen to crawl."""
        return self._ways[0] != SWEEPS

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
        self._ways = ways.at_once(self._ways)

    def step_down(self) -> bool:
        """Move on to the next way, if there is one."""
        if len(self._ways) == 1:
            self.defeats += 1
            return False
        del self._ways[0]
        return True

    def retry_elimination(self) -> None:
        self._ways.insert(0, ways.NARROW)

    def put_off_elimination(self) -> None:
        """Be patient with BiCGSTAB first."""
        self._ways.insert(0, ways.PATIENT)

    def __call__(self, problem: Problem, policy: Marks, values: Floats, goal: float, most: int) -> Floats:
        """Values for `policy` with a gap of `goal`, or what `most` sweeps give while waiting. `values` is used up."""
        way = self._ways[0]
        if way.drop == 0 and not (self.waiting or self.defeats):
            chain = follow(problem, policy)
        else:
            self._packer = self._packer if self._packer and self._packer.problem is problem else Packer(problem)
            chain = self._packer(policy)
        if self.defeats:  # sweeps may be slow, but they do not fail
            values, gaps = by_sweeps(problem, chain, values, goal, 2000, False)
            self.settled = gaps[-1] <= max(0.99 * gaps[0], goal)
        elif way == SWEEPS or self.waiting:
            values, gaps = by_sweeps(problem, chain, values, goal, most * self.waiting, self.in_place)
            self.settled = not gaps[-1] > goal
            self._crawled += 0 if self.settled or gaps[-1] < gaps[0] * 0.92 ** len(gaps) else len(gaps)
            self.spent += len(gaps) * (3 if self.in_place else 1)
            self.gap = gaps[-1]
            if (
                way == SWEEPS
                and not self.settled
                and not (problem.closed or self.in_place)
                and _is_level(chain, values)
            ):
                self._ways.insert(1, ways.BRIEF)
            elif way == SWEEPS and not self.settled and len(policy) > 1000 and wanders(chain):
                self._ways, self.in_place, self.wandering = ways.for_wandering(self._ways, chain.discount), False, True
        else:
            values, self.settled = self._attempt(problem, policy, chain, values, goal)
            self.gap = goal
            self.spent += way.sweeps
        return values

    def _attempt(
        self, problem: Problem, policy: Marks, chain: Chain, values: Floats, goal: float
    ) -> tuple[Floats, bool]:
        way, old, self._factored = self._ways[0], self._factored, None
        if way.drop is None:
            return _by_krylov(problem, chain, None, values, goal, way.patience)
        if old and old.suits(way, problem, policy):
            values, done = _by_factors(problem, chain, old.factors, values, goal, min(way.patience, 3))
            if done:
                self._factored = old
                return values, True
        del old
        factors = eliminate(chain, way.budget(problem, self._leak), way.order and way.order(chain))
        if factors is None:
            return values, False
        if way.effort > ways.NARROW.effort:  # or else it is not worth the memory
            self._factored = _Factored(way, problem.tables.row, chain.discount, policy.copy(), factors)
        return _by_factors(problem, chain, factors, values, goal, way.patience)


def _is_level(chain: Chain, values: Floats) -> bool:
    """Whether all states have much the same residual, as they do when only ending is slow."""
    low, high = step(chain, values, np.empty_like(values))
    return high - low < abs(high + low) / 2


def _by_factors(
    problem: Problem, chain: Chain, factors: Factors, values: Floats, goal: float, patience: int
) -> tuple[Floats, bool]:
    """Whole factors need no `patience`."""
    if patience:
        return _by_krylov(problem, chain, factors, values, goal, patience)
    return exact_values(chain, factors, problem.fixed), True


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
