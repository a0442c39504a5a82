"""The default method: inexact policy iteration, whose parts are picked by the progress that they make.

It only guesses. Nothing here needs to be right for the bound to hold.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks
from mdpkit.solvers.bellman import Sweep, sweep, sweep_in_place
from mdpkit.solvers.components import strong_components
from mdpkit.solvers.evaluator import LOG, E, Evaluator
from mdpkit.solvers.graph import Graph, Search
from mdpkit.solvers.problem import Problem

Aim = Callable[[Sweep], float]  # the gap that would be good enough


class Engine:
    """What is learnt about a problem's structure while solving it. Other rewards on the same graph can reuse it."""

    def __init__(self, problem: Problem, graph: Graph | None = None, hasty: bool = False) -> None:
        self.problem = problem
        self.evaluate = Evaluator(lambda: self.order, hasty)
        self._route: Search | None = None
        self._estimate: Floats | None = None
        if problem.tables.discount == 1:
            self._route, self._estimate = _route_to_ends(graph or Graph(problem))

    def on(self, problem: Problem) -> Engine:
        """This engine, for a problem that differs only in its rewards and the values of its ends."""
        engine = copy.copy(self)
        engine.problem, engine._estimate = problem, None
        return engine

    @cached_property
    def order(self) -> Indices:
        """An order for sweeps and elimination, with states soon after those that they lead to."""
        n = self.problem.n_states
        if self._route is None:
            return np.arange(n, dtype=np.uint32)
        order = self._route.order[self._route.order < n]
        component = strong_components(self.problem.tables, np.ones(len(self.problem.tables.row), bool))
        return order[np.argsort(component[order], kind="stable")]

    def first_values(self) -> Floats:
        return self.problem.zero() if self._estimate is None else self._estimate

    def ending(self, policy: Marks, fallback: Marks | None = None) -> Marks:
        """`policy`, changed to `fallback` in the states from which it never ends. Discounting ends any policy."""
        if self._route is None:
            return policy
        problem = self.problem
        chain = problem.following(policy)
        ends = Graph(chain).can_reach(~problem.live, np.ones(len(chain.tables.row), bool)).reached
        return np.where(ends[:-1], policy, self._route.via if fallback is None else fallback)

    @property
    def sure_policy(self) -> Marks | None:
        """At discount 1, a policy that surely ends."""
        return None if self._route is None else self._route.via

    def exact_values(self, policy: Marks, guess: Floats) -> Floats:
        """The values of a policy that ends, to within rounding."""
        return self.evaluate.exactly(self.problem, policy, guess)

    def rounds(self, values: Floats | None, aim: Aim, policy: Marks | None = None) -> Iterator[Sweep]:
        """A sweep of each iterate in turn, until no more progress can be made."""
        problem, cold = self.problem, values is None
        values = self.first_values() if values is None else values
        proper, least_gap, most_worth, idle, count = None, np.inf, -np.inf, 0, 0
        while True:
            result = sweep(problem, values, policy)
            yield result
            gap, noise = result.gap(problem), problem.allowance(result.size)
            worth = float(result.updated.sum()) / problem.n_states
            if problem.closed:
                worth += result.low / (1 - problem.tables.discount)
            idle = 0 if gap < 0.9 * least_gap or worth > most_worth + noise else idle + 1
            if count:
                least_gap, most_worth = min(least_gap, gap), max(most_worth, worth)
            if LOG:
                print(count, gap, result.changed, worth, aim(result))
            if not noise < gap < np.inf or idle > 8 or (self.evaluate.hasty and self.evaluate.slow):
                return
            values, policy, count = result.updated, result.policy, count + 1
            if cold and count == 1 and self._route is not None:
                policy = self._route.via
            elif self.evaluate.slow and count > E("GSFROM", 1):
                values, policy = self._relax(values, policy)
            policy = proper = self.ending(policy, proper)
            share = (
                E("ETA", 0.05)
                * 0.01 ** min(idle, 5)
                * (1 if result.changed > problem.n_states * E("FEW", 1e-3) else E("ETA2", 0.05))
                if result.changed
                else 0
            )
            values = self.evaluate(problem, policy, values, max(share * gap, aim(result) / 2, noise / 4))[0]

    def _relax(self, values: Floats, policy: Marks) -> tuple[Floats, Marks]:
        """Gauss-Seidel sweeps carry an improvement across the model, where a plain sweep carries it one step."""
        tables = self.problem.tables
        if len(tables.row) > 4 * len(tables.rows.first) and len(tables.rows.successor) > 2 * len(tables.rows.first):
            return values, policy  # sweeping in place would take each shared row's mean over and over
        values, policy = values.copy(), policy.copy()
        for _ in range(int(E("GS", 1))):
            if self._route is None:
                sweep_in_place(tables, self.order[::-1].copy(), False, values, policy)
            sweep_in_place(tables, self.order, False, values, policy)
        return values, policy


def _route_to_ends(graph: Graph) -> tuple[Search, Floats | None]:
    """A policy that surely ends, heading for the best ends. Where all rewards are costs, also an estimate of values."""
    problem = graph.problem
    reward, fixed = problem.tables.reward, problem.zero()
    dearest = -float(reward.min(initial=0))
    if problem.least_cost >= 0 and dearest > 0:
        label = np.where(problem.live, np.inf, -fixed)
        cost = -reward if problem.least_cost > 0 else 1e-3 * float(-reward[reward < 0].max()) - reward
        route = graph.approach(label, np.ones(len(reward), bool), cost)
        return route, np.where(problem.live, -label, fixed)
    label = np.where(problem.live, np.inf, (fixed.max() - fixed) / (np.ptp(fixed) or 1) * 1e3 * len(fixed))
    return graph.approach(label, np.ones(len(reward), bool), np.ones(len(reward))), None
