"""A short cut for undiscounted models with few loops: settle each component once those that it leads to are settled.

It skips the analysis of loops. A bracket can only be proven if every loop loses and the policy ends, so a proof also
shows that there was nothing for that analysis to find.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from mdpkit.foundations.arrays import Floats, Indices, Marks
from mdpkit.foundations.compiling import kernel
from mdpkit.solvers.adaptive import Aim, Crawling
from mdpkit.solvers.bellman import Sweep, sweep
from mdpkit.solvers.components import components_in_order
from mdpkit.solvers.in_place import best_in_place
from mdpkit.solvers.problem import Problem, Tables

_PASSES = 40  # over the whole model: past that, policy iteration is quicker


class Downstream:
    """Gauss-Seidel sweeps, one strongly connected component at a time. It raises `Crawling` if they crawl."""

    hasty = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._component, self._order = components_in_order(problem.tables, np.ones(len(problem.tables.row), bool))

    def on(self, problem: Problem) -> Downstream:
        engine = copy.copy(self)
        engine.problem = problem
        return engine

    def rounds(self, values: Floats | None, aim: Aim, policy: Marks | None = None) -> Iterator[Sweep]:
        problem, goal = self.problem, 0.0
        if values is not None:
            yield (result := sweep(problem, values, policy))
            goal = aim(result) / 2
        # From below, news of an end spreads at once. From above, it waits until every loop has been worn down.
        values = np.where(problem.live, problem.zero().min(), problem.zero()) if values is None else values.copy()
        budget = _PASSES * problem.n_states + 20_000
        if not _settle(
            problem.tables, self._component, self._order, max(goal, 0.0), problem.rounding / 4, budget, values
        ):
            raise Crawling
        yield sweep(problem, values, policy)


@kernel
def _settle(
    tables: Tables, component: Marks, order: Indices, goal: float, share: float, budget: int, values: Floats
) -> bool:
    """Sweep each component until no value moves by more than `goal`, or by more than `share` of the largest."""
    begin = 0
    while begin < len(order):
        end = begin + 1
        while end < len(order) and component[order[end]] == component[order[begin]]:
            end += 1
        count, earlier = 0, np.inf
        while True:
            change = size = 0.0
            for place in range(np.uint64(begin), np.uint64(end)):
                state = order[place]
                if tables.first_choice[state + 1] > tables.first_choice[state]:
                    best = best_in_place(tables, state, values, False)[0]
                    change = abs(best - values[state]) if abs(best - values[state]) > change else change
                    size, values[state] = abs(best) if abs(best) > size else size, best
            if not size < 1e300:
                return False
            enough, budget, count = max(goal, share * size), budget - (end - begin), count + 1
            if end == begin + 1 or change <= enough:
                break
            if count % 6 == 0:  # at this rate, would the budget last?
                if budget < 0 or change * min(change / earlier, 1.0) ** (budget / (6 * (end - begin))) > enough:
                    return False
                earlier = change
        begin = end
    return True
