"""The default method: inexact policy iteration, whose parts are picked by the progress that they make.

It only guesses. Nothing here needs to be right for the bound to hold.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks, indices
from mdpkit.solvers.bellman import Sweep, sweep, sweep_in_place
from mdpkit.solvers.chain import follow, step
from mdpkit.solvers.components import strong_components
from mdpkit.solvers.evaluator import Evaluator
from mdpkit.solvers.graph import Graph, Search
from mdpkit.solvers.problem import Problem
from mdpkit.solvers.renumbering import Numbering, is_tangled, numbering
from mdpkit.solvers.routes import Route, ends_under, route_to_ends, route_to_the_best

Aim = Callable[[Sweep], float]  # the gap that would be good enough
_ROUNDS_BEFORE_REORDERING = 8
_FEW = 1e-3  # of the states


class Guesser(Protocol):
    """What the certificate needs of a method, to solve problems of its own on the same graph."""

    problem: Problem

    def on(self, problem: Problem) -> Guesser: ...

    def rounds(self, values: Floats | None, aim: Aim, policy: Marks | None = None) -> Iterator[Sweep]: ...


class Engine:
    """What is learnt about a problem's structure while solving it. Other rewards on the same graph can reuse it."""

    def __init__(self, problem: Problem, route: Route | None = None, hasty: bool = False, exact: bool = False) -> None:
        """If `hasty`, it gives up once plain sweeps are seen to crawl. If `exact`, it evaluates by elimination."""
        self.problem = self.local = problem  # `local` is the same problem in `numbers`
        self.numbers = Numbering(problem.n_states)
        self._evaluator, self._hasty, self.exact = Evaluator(exact), hasty, exact
        self._ordered = self._renumbered = False
        self._route = route or (route_to_ends(Graph(problem)) if problem.tables.discount == 1 else None)
        self._sweeps_in_place = not problem.shares_long_rows

    def on(self, problem: Problem) -> Engine:
        """This engine, for a problem that differs only in its rewards, its discount and the values of its ends."""
        engine = copy.copy(self)
        engine.problem, engine.local = problem, self.numbers.problem(problem)
        engine._evaluator = self._evaluator.copy()
        return engine

    @property
    def slow(self) -> bool:
        return self._evaluator.slow

    @property
    def sure_policy(self) -> Marks | None:
        """At discount 1, a policy that surely ends."""
        return None if self._route is None else self._route.search.via

    def ending(self, policy: Marks, fallback: Marks | None = None) -> Marks:
        """`policy`, changed to `fallback` in the states from which it never ends. Discounting ends any policy."""
        if self._route is None:
            return policy
        ends = ends_under(self.local, self.numbers.policy(policy), self.numbers.order)
        if ends.all():
            return policy
        return np.where(
            self.numbers.old_values(ends)[:-1], policy, self._route.search.via if fallback is None else fallback
        )

    def evaluate(self, policy: Marks, values: Floats, goal: float, rough: float = 0.0, first: bool = False) -> Floats:
        """Values for a policy that ends, from the guess `values`, with a gap within `goal` if that can be had.

        A gap of `rough` will do while the chain mixes fast. A `first` guess at the policy may give way to a better one.
        """
        while True:
            local, done = self._evaluator(
                self.local,
                self.numbers.policy(policy),
                self.numbers.values(values),
                goal if self._evaluator.needs_order else max(goal, rough),
            )
            values = self.numbers.old_values(local)
            if done or self._hasty or not self._evaluator.step_down():
                return values
            if not self._renumbered and self._worth_renumbering():
                via = self._reorder(values, renumber=True)
                policy = np.where(via < 0, policy, via) if first else policy

    def _worth_renumbering(self) -> bool:
        """Once elimination has failed in the given order. Without ends to work from, BiCGSTAB is tried first."""
        return (
            self._evaluator.past_elimination if self._route else self._evaluator.needs_order and self._sweeps_in_place
        )

    def exact_values(self, policy: Marks, values: Floats) -> Floats:
        """The values of a policy that ends, to within rounding."""
        chain = self.problem.following(policy)
        for _ in range(6):
            result = sweep(chain, values)
            if not result.change > chain.allowance(result.size):
                break
            values = result.updated
            if chain.closed:
                values[:-1] += (result.low + result.high) / 2 * chain.tables.discount / (1 - chain.tables.discount)
            noise = chain.allowance(float(np.abs(values).max()))
            values = self.evaluate(policy, values, max(noise / 4, 1e-10 * result.change))
        return values

    def rounds(self, values: Floats | None, aim: Aim, policy: Marks | None = None) -> Iterator[Sweep]:
        """A sweep of each iterate in turn, until no more progress can be made. The next one reuses its arrays."""
        problem, route = self.problem, self._route if values is None else None
        if cold := values is None:
            values = problem.zero() if route is None or route.estimate is None else route.estimate
            policy = self.sure_policy
            if route is not None:
                route.estimate = None
        best: Floats | None = None
        proper, least_gap, most_worth, idle, count = None, np.inf, -np.inf, 0, 0
        while True:
            result = sweep(problem, values, policy)
            yield result
            gap, noise, enough = result.gap(problem), problem.allowance(result.size), aim(result)
            # Progress is a smaller gap or, since the gap of policy iteration can stall for long, higher values.
            worth = float(result.updated.sum()) / problem.n_states
            worth += result.low / (1 - problem.tables.discount) if problem.closed else 0.0
            idle = 0 if gap < 0.9 * least_gap or worth > most_worth + noise else idle + 1
            astray = (
                least_gap < 1e3 * noise and gap > 1e3 * least_gap
            )  # as good as it gets, and then spoilt by a slow policy
            if count:
                best = result.values if gap < least_gap else best
                least_gap, most_worth = min(least_gap, gap), max(most_worth, worth)
            if not noise < gap < np.inf or idle > 8 or self._evaluator.defeats > 1 or astray:
                if best is not None and best is not result.values:
                    yield sweep(problem, best)
                return
            values, policy, count = result.updated, result.policy, count + 1
            # Where steps can be free, a choice that wins by noise alone may make a policy that all but never ends.
            margin = max(noise, enough) / 2 if self._route is not None and problem.least_cost <= noise * 1e3 else 0.0
            if margin and proper is not None:
                step(follow(problem, proper), result.values, held := np.empty_like(values))
                policy = np.where((values - held > margin)[:-1], policy, proper)
            if route is not None and count == 1:
                policy = route.search.via
            elif self.slow:
                due = self._route is not None or count > _ROUNDS_BEFORE_REORDERING
                if due and not self._ordered and self._sweeps_in_place:
                    self._reorder(values, renumber=False)
                values, policy = self._relax(values, policy, margin)
            policy = proper = self.ending(policy, proper)
            # Evaluate more exactly as the policy settles, and when inexact values seem to be leading it astray.
            share = (
                0.05 if result.changed > _FEW * problem.n_states or count == 1 else 0.0025 if result.changed else 0.0
            )
            rough = share * min(gap, least_gap) * 0.01 ** min(idle, 5)
            values = self.evaluate(policy, values, max(rough * 0.3, enough / 2, noise / 4), rough, cold and count == 1)
            if self._hasty and self._evaluator.failed:
                return

    def _relax(self, values: Floats, policy: Marks, margin: float) -> tuple[Floats, Marks]:
        """Gauss-Seidel sweeps carry an improvement across the model, where a plain sweep carries it one step."""
        if not self._sweeps_in_place:
            return values, policy
        numbers = self.numbers
        values, policy = numbers.values(values), numbers.policy(policy)
        ways = [numbers.order] if self._route is not None else [numbers.order[::-1].copy(), numbers.order]
        for _ in range(3):
            changed = [sweep_in_place(self.local.tables, way, False, margin, values, policy)[1] for way in ways]
            if changed[-1] <= _FEW * len(policy):
                break
        return numbers.old_values(values), numbers.old_policy(policy)

    def _reorder(self, values: Floats, renumber: bool) -> Marks:
        """Work outward from the ends, so that each state follows those that it leads to. Returns the way there."""
        problem = self.problem
        search = route_to_the_best(Graph(problem), values) if self._route is None else self._route.search
        order, self._ordered, self._renumbered = _outward(problem, search), True, renumber
        if not renumber:
            self.numbers = Numbering(len(order), order)
        elif is_tangled(problem.tables, order):
            self._sweeps_in_place = False
            self._evaluator.put_off_elimination()
        else:
            self.numbers = numbering(problem.tables, order)
            self.local = self.numbers.problem(problem)
        if renumber and self._route is not None:
            self._evaluator.retry_elimination()
        return search.via


def _outward(problem: Problem, search: Search) -> Indices:
    n = problem.n_states
    order = np.append(search.order[search.order < n], indices(np.flatnonzero(~search.reached[:n])))
    component = strong_components(problem.tables, np.ones(len(problem.tables.row), bool))
    return order[np.argsort(component[order], kind="stable")]
