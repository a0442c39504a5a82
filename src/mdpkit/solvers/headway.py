"""Whether policy iteration is still getting anywhere."""

from __future__ import annotations

import numpy as np

from mdpkit.foundations.arrays import Floats
from mdpkit.solvers.bellman import Sweep
from mdpkit.solvers.problem import Problem


class Headway:
    """A smaller gap or, since the gap of policy iteration can stall for long, higher values."""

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
