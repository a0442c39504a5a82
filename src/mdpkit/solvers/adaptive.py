"""The default method: inexact policy iteration, whose parts are picked by the progress that they make.

It only guesses. Nothing here needs to be right for the bound to hold.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks
from mdpkit.solvers import ways
from mdpkit.solvers.bellman import NO_LEADS, Leads, Sweep, sweep
from mdpkit.solvers.chain import follow, step
from mdpkit.solvers.evaluator import Evaluator
from mdpkit.solvers.graph import Graph
from mdpkit.solvers.headway import Headway
from mdpkit.solvers.in_place import sweep_in_place
from mdpkit.solvers.problem import Problem
from mdpkit.solvers.renumbering import Numbering, is_tangled, numbering, outward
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


class Analysis(NamedTuple):
    """What was found out about a graph at some cost. It only steers guesses, so any of the same size may use it."""

    order: Indices  # outward from the ends
    via: Marks  # the way there
    evaluator: Evaluator
    routed: bool  # whether that was at discount 1


class Engine:
    """What is learnt about a problem's structure while solving it. Other rewards on the same graph can reuse it."""

    def __init__(
        self,
        problem: Problem,
        route: Route | None = None,
        hasty: bool = False,
        exact: bool = False,
        known: Analysis | None = None,
    ) -> None:
        """If `hasty`, it never searches the graph, and raises `Crawling`. If `exact`, it evaluates by elimination."""
        self.problem = self.local = problem  # `local` is the same problem in `numbers`
        self.numbers = Numbering(problem.n_states)
        self.hasty, self.exact = hasty, exact
        self._ordered = self._renumbered = False
        self._route = route or (route_to_ends(Graph(problem)) if problem.tables.discount == 1 and not hasty else None)
        self._sweeps_in_place = not problem.shares_long_rows
        self._known = known if known and known.routed == bool(self._route) else None
        if self._known:
            self._evaluator = self._known.evaluator.copy()
        elif exact or self._route:
            self._evaluator = Evaluator(ways.exact() if exact else ways.routed())
        else:
            self._evaluator = Evaluator.unaided(problem)

    @property
    def analysis(self) -> Analysis | None:
        return self._known and self._known._replace(evaluator=self._evaluator.copy(factors=False))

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
                policy = np.where(via < 0, policy, via) if first and via is not None else policy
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
        evaluator, headway, proper = self._evaluator, Headway(problem), None
        leads = Leads(np.zeros(problem.n_states)) if len(problem.tables.row) > 3 * problem.n_states + 3000 else NO_LEADS
        while True:
            result = sweep(problem, values, policy, leads=leads)
            yield result
            gap, noise, enough = result.gap(problem), problem.allowance(result.size), aim(result)
            if not headway.goes_on(result, evaluator.settled) or evaluator.defeats > 1:
                if headway.best is not None and headway.best is not result.values:
                    yield sweep(problem, headway.best)
                return
            values, policy, count = result.updated, result.policy, len(headway.gaps)
            unsettled = result.changed > _FEW * problem.n_states
            # Where steps can be free, a choice that wins by noise alone may make a policy that all but never ends.
            margin = max(noise, enough) / 2 if self._route is not None and problem.least_cost <= noise * 1e3 else 0.0
            if margin and proper is not None:
                step(follow(problem, proper), result.values, held := np.empty_like(values))
                policy = np.where((values - held > margin)[:-1], policy, proper)
            if route is not None and count == 1:
                policy = route.search.via
            else:
                if not self._ordered and self._worth_ordering(headway):
                    self._reorder(values, renumber=evaluator.needs_order)
                if self._worth_relaxing(result.changed, count):
                    values, policy = self._relax(values, policy.copy(), margin)
            policy = proper = self.ending(policy, proper)
            # Evaluate more exactly as the policy settles, and when inexact values seem to be leading it astray.
            share = 0.05 if unsettled or count == 1 else 0.0025 if result.changed else 0.0
            rough = share * min(gap, headway.least_gap) * 0.01 ** min(headway.idle, 5)
            goal, most = max(rough * 0.3, enough / 2, noise / 4), _SWEEPS_A_ROUND * (1 if unsettled else 3)
            values = self._evaluate(policy, values, goal, rough, most, cold and count == 1)
            leads = leads.toward(problem, result, values) if policy is result.policy and len(leads.until) else NO_LEADS

    def _worth_ordering(self, headway: Headway) -> bool:
        """Whether improvements spread so slowly that sweeps in a good order would pay for finding one."""
        problem, gaps = self.problem, headway.gaps
        if not (self._sweeps_in_place or self.hasty):
            return False
        if self._route or self._known:
            return self._evaluator.slow
        greedy, plain = problem.work, problem.n_states * (1 + problem.mean_row)
        spent = (len(gaps) - _PRICE_OF_ORDER[0]) * greedy + (self._evaluator.spent - _PRICE_OF_ORDER[1]) * plain
        rounds, fall = (3, 10) if problem.tables.discount > ways.FAR_SIGHTED else (8, 2)
        stalled = len(gaps) > rounds and gaps[-1] * fall > gaps[-1 - rounds]
        return spent > 0 and stalled and (self.hasty or gaps[-1] > 5 * self._evaluator.gap)

    def _worth_relaxing(self, changed: int, count: int) -> bool:
        """In a good order it always is. In the given one, while the policy keeps changing and rows are short."""
        problem, evaluator = self.problem, self._evaluator
        many = changed > (20 if count < 8 else 1) * _FEW * problem.n_states
        exact = evaluator.eliminates and changed > 0 and problem.mean_row <= ways.LONG_ROW
        return self._sweeps_in_place and (self._ordered or exact or (evaluator.in_place and many))

    def _relax(self, values: Floats, policy: Marks, margin: float) -> tuple[Floats, Marks]:
        """Gauss-Seidel sweeps carry an improvement across the model, where a plain sweep carries it one step."""
        numbers = self.numbers
        values, policy = numbers.values(values), numbers.policy(policy)
        outward_only = self._ordered and self.problem.has_ends
        passes = [numbers.order] if outward_only else [numbers.order[::-1].copy(), numbers.order]
        for _ in range(3 if self._ordered else 1):
            changed = [sweep_in_place(self.local.tables, way, False, margin, values, policy)[1] for way in passes]
            if changed[-1] <= _FEW * len(policy):
                break
        return numbers.old_values(values), numbers.old_policy(policy)

    def _reorder(self, values: Floats, renumber: bool) -> Marks | None:
        """Work outward from the ends, so that each state follows those that it leads to. Returns the way, if new."""
        if self.hasty:
            raise Crawling
        self._evaluator.stop_waiting()
        problem, fresh = self.problem, self._known is None or self._ordered
        if self._known is None:
            search = route_to_the_best(Graph(problem), values) if self._route is None else self._route.search
            order = outward(problem, search, self._evaluator.wandering)
            self._known = Analysis(order, search.via, self._evaluator, bool(self._route))
        order, self._ordered, self._renumbered = self._known.order, True, renumber
        if not renumber:
            self.numbers = Numbering(len(order), order)
        elif is_tangled(problem.tables, order):
            self._sweeps_in_place = False
            self._evaluator.put_off_elimination()
        else:
            self.numbers = numbering(problem.tables, order)
            self.local = self.numbers.problem(problem)
        if renumber and fresh and self._route is not None:
            self._evaluator.retry_elimination()
        return self._known.via if fresh else None
