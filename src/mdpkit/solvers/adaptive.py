"""The default method: inexact policy iteration, whose parts are picked by the progress that they make.

It only guesses. Nothing here needs to be right for the bound to hold.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks, indices
from mdpkit.solvers.bellman import NO_LEADS, Leads, Sweep, sweep, sweep_in_place
from mdpkit.solvers.chain import follow, step
from mdpkit.solvers.components import strong_components
from mdpkit.solvers.evaluator import Evaluator
from mdpkit.solvers.graph import Graph, Search
from mdpkit.solvers.problem import Problem
from mdpkit.solvers.renumbering import Numbering, is_tangled, numbering
from mdpkit.solvers.routes import Route, ends_under, route_to_ends, route_to_the_best

Aim = Callable[[Sweep], float]  # the gap that would be good enough
_FEW = 1e-3  # of the states
_SWEEPS_A_ROUND = 20  # under one policy, while they crawl
_PRICE_OF_ORDER = (16, 400)  # about what a search of the graph costs, in greedy sweeps and in sweeps under a policy


class Crawling(Exception):
    """A hasty engine has come to where it would have to search the graph."""


class Guesser(Protocol):
    """What the certificate needs of a method, to solve problems of its own on the same graph."""

    problem: Problem
    hasty: bool  # whether it skips the analysis of the graph

    def on(self, problem: Problem) -> Guesser: ...

    def rounds(self, values: Floats | None, aim: Aim, policy: Marks | None = None) -> Iterator[Sweep]: ...


class Engine:
    """What is learnt about a problem's structure while solving it. Other rewards on the same graph can reuse it."""

    def __init__(self, problem: Problem, route: Route | None = None, hasty: bool = False, exact: bool = False) -> None:
        """If `hasty`, it never searches the graph, and raises `Crawling`. If `exact`, it evaluates by elimination."""
        self.problem = self.local = problem  # `local` is the same problem in `numbers`
        self.numbers = Numbering(problem.n_states)
        self.hasty, self.exact = hasty, exact
        self._order: tuple[Indices, Marks] | None = None  # outward from the ends, and the way there
        self._renumbered = False
        self._route = route or (route_to_ends(Graph(problem)) if problem.tables.discount == 1 and not hasty else None)
        self._sweeps_in_place = not problem.shares_long_rows
        self._evaluator = (
            Evaluator.exact() if exact else Evaluator.routed() if self._route else Evaluator.unaided(problem)
        )
        if self._route:
            self._evaluator.stop_waiting()

    def on(self, problem: Problem) -> Engine:
        """This engine, for a problem that differs only in its rewards, its discount and the values of its ends."""
        engine = copy.copy(self)
        engine.problem, engine.local = problem, self.numbers.problem(problem)
        engine._evaluator = self._evaluator.copy()
        return engine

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

    def evaluate(self, policy: Marks, values: Floats, goal: float) -> Floats:
        """Values for a policy that ends, from the guess `values`, with a gap within `goal` if that can be had."""
        self._evaluator.stop_waiting()
        return self._evaluate(policy, values, goal, goal, 0, False)

    def _evaluate(self, policy: Marks, values: Floats, goal: float, rough: float, most: int, first: bool) -> Floats:
        """A gap of `rough` will do while that is cheap to improve later, or `most` sweeps while dearer ways wait.

        A `first` guess at the policy may give way to a better one.
        """
        evaluator = self._evaluator
        while True:
            if evaluator.needs_order and not self._renumbered and (self._route or self._sweeps_in_place or self.hasty):
                via = self._reorder(values, renumber=True)
                policy = np.where(via < 0, policy, via) if first else policy
            numbers, waiting, aim = self.numbers, evaluator.waiting, goal if evaluator.needs_order else max(goal, rough)
            values = numbers.old_values(
                evaluator(self.local, numbers.policy(policy), numbers.values(values), aim, most)
            )
            if evaluator.settled or waiting or not evaluator.step_down():
                return values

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
        evaluator, progress, proper = self._evaluator, _Progress(problem), None
        leads = Leads(np.zeros(problem.n_states)) if len(problem.tables.row) > 3 * problem.n_states else NO_LEADS
        while True:
            result = sweep(problem, values, policy, leads=leads)
            yield result
            gap, noise, enough = result.gap(problem), problem.allowance(result.size), aim(result)
            if not progress.goes_on(result, evaluator.settled) or evaluator.defeats > 1:
                if progress.best is not None and progress.best is not result.values:
                    yield sweep(problem, progress.best)
                return
            values, policy, count = result.updated, result.policy, len(progress.gaps)
            unsettled = result.changed > _FEW * problem.n_states
            # Where steps can be free, a choice that wins by noise alone may make a policy that all but never ends.
            margin = max(noise, enough) / 2 if self._route is not None and problem.least_cost <= noise * 1e3 else 0.0
            if margin and proper is not None:
                step(follow(problem, proper), result.values, held := np.empty_like(values))
                policy = np.where((values - held > margin)[:-1], policy, proper)
            if route is not None and count == 1:
                policy = route.search.via
            else:
                if not self._order and self._worth_ordering(progress):
                    self._reorder(values, renumber=False)
                many = result.changed > (20 if count < 8 else 1) * _FEW * problem.n_states
                if self._order or (evaluator.in_place and many) or (evaluator.eliminates and result.changed):
                    values, policy = self._relax(values, policy.copy(), margin)
            policy = proper = self.ending(policy, proper)
            # Evaluate more exactly as the policy settles, and when inexact values seem to be leading it astray.
            share = 0.05 if unsettled or count == 1 else 0.0025 if result.changed else 0.0
            rough = share * min(gap, progress.least_gap) * 0.01 ** min(progress.idle, 5)
            goal, most = max(rough * 0.3, enough / 2, noise / 4), _SWEEPS_A_ROUND * (1 if unsettled else 3)
            values = self._evaluate(policy, values, goal, rough, most, cold and count == 1)
            leads = leads.toward(problem, result, values) if policy is result.policy and len(leads.until) else NO_LEADS

    def _worth_ordering(self, progress: _Progress) -> bool:
        """Whether improvements spread so slowly that sweeps in a good order would pay for finding one."""
        problem, gaps = self.problem, progress.gaps
        if not (self._sweeps_in_place or self.hasty):
            return False
        if self._route is not None:
            return self._evaluator.slow
        greedy, plain = problem.work, problem.n_states * (1 + problem.mean_row)
        spent = (len(gaps) - _PRICE_OF_ORDER[0]) * greedy + (self._evaluator.spent - _PRICE_OF_ORDER[1]) * plain
        return spent > 0 and len(gaps) > 4 and gaps[-1] > gaps[-4] / 10

    def _relax(self, values: Floats, policy: Marks, margin: float) -> tuple[Floats, Marks]:
        """Gauss-Seidel sweeps carry an improvement across the model, where a plain sweep carries it one step."""
        if not self._sweeps_in_place:
            return values, policy
        numbers = self.numbers
        values, policy = numbers.values(values), numbers.policy(policy)
        ways = [numbers.order] if self._route is not None else [numbers.order[::-1].copy(), numbers.order]
        for _ in range(3 if self._order else 1):
            changed = [sweep_in_place(self.local.tables, way, False, margin, values, policy)[1] for way in ways]
            if changed[-1] <= _FEW * len(policy):
                break
        return numbers.old_values(values), numbers.old_policy(policy)

    def _reorder(self, values: Floats, renumber: bool) -> Marks:
        """Work outward from the ends, so that each state follows those that it leads to. Returns the way there."""
        if self.hasty:
            raise Crawling
        self._evaluator.stop_waiting()
        problem = self.problem
        if self._order is None:
            search = route_to_the_best(Graph(problem), values) if self._route is None else self._route.search
            self._order = _outward(problem, search, self._evaluator.wandering), search.via
        (order, via), self._renumbered = self._order, renumber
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
        return via


class _Progress:
    """Progress is a smaller gap or, since the gap of policy iteration can stall for long, higher values."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._most_worth = problem, -np.inf
        self.gaps: list[float] = []
        self.best: Floats | None = None  # the values with the least gap
        self.least_gap, self.idle = np.inf, 0

    def goes_on(self, result: Sweep, evaluated: bool) -> bool:
        """Take note of a round. One whose values were not fully `evaluated` is not held against it."""
        problem = self._problem
        gap, noise = result.gap(problem), problem.allowance(result.size)
        worth = float(result.updated.sum()) / problem.n_states
        worth += result.low / (1 - problem.tables.discount) if problem.closed else 0.0
        self.idle = 0 if gap < 0.9 * self.least_gap or worth > self._most_worth + noise else self.idle + evaluated
        astray = self.least_gap < 1e3 * noise and gap > 1e3 * self.least_gap  # perfect, then spoilt by a slow policy
        if self.gaps and evaluated:
            self.best = result.values if gap < self.least_gap else self.best
            self.least_gap, self._most_worth = min(self.least_gap, gap), max(self._most_worth, worth)
        self.gaps.append(gap)
        return noise < gap < np.inf and self.idle <= 8 and not astray


def _outward(problem: Problem, search: Search, tangled: bool) -> Indices:
    """The order of the search, one strong component after another unless all are `tangled` together."""
    n = problem.n_states
    order = np.append(search.order[search.order < n], indices(np.flatnonzero(~search.reached[:n])))
    if tangled:
        return order
    component = strong_components(problem.tables, np.ones(len(problem.tables.row), bool))
    return order[np.argsort(component[order], kind="stable")]
