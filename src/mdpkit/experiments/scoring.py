"""The usual scores of a policy: its exact value where there is a model, and fresh episodes otherwise."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.agents.live import Live
from mdpkit.experiments.agreeing import best_choices, counted, read
from mdpkit.experiments.contenders import Checkpoint
from mdpkit.experiments.simulating import simulate
from mdpkit.foundations.arrays import Indices, Marks, indices
from mdpkit.foundations.compiling import kernel
from mdpkit.foundations.errors import NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy
from mdpkit.solvers.chain import Chain
from mdpkit.solvers.elimination import Budget, eliminate, exact_values
from mdpkit.solvers.problem import Tables, problem_of
from mdpkit.solvers.solving import evaluate, solve

_QUICK, _THOROUGH = 100.0, 10_000.0  # operations that elimination may spend on each outcome


class Exact:
    """`evaluate` spends most of its time on a small model in Python, where threads wait for each other.

    So the states that a policy reaches are eliminated first, and `evaluate` takes what that cannot.
    """

    def __init__(self, mdp: MDP) -> None:
        best = solve(mdp)
        self.mdp, self.optimum, self._slack, self._best = mdp, best.start_value, best.error_bound, best_choices(best)
        self._problem, self._starts = problem_of(mdp), indices(np.flatnonzero(mdp.start))
        self._shares = mdp.sign * mdp.start[self._starts]
        self._plain = mdp.goal is None and bool(np.isfinite(best.values).all())

    def __call__(self, at: Checkpoint) -> dict[str, float]:
        if isinstance(at.policy, Live) and self._plain:  # it is learning in this very model
            choice = self._slots[np.arange(self.mdp.n_states), at.policy.policy]
            policy, known = Policy(choice), np.asarray(at.policy.visits.any(axis=1))
        else:
            policy, known = read(self.mdp, at.policy)
        value = self._value(policy)
        value = self.optimum if abs(value - self.optimum) <= self._slack else value
        return {"value": value} | counted(self.mdp, self._best, policy, known)._asdict()

    def __str__(self) -> str:
        return "the exact value of the greedy policy, from the start"

    @cached_property
    def _slots(self) -> Marks:
        """[state, action]: the choice. The last column is for the action -1."""
        store, slots = self.mdp.store, np.full((self.mdp.n_states, self.mdp.n_actions + 1), -1, np.int32)
        slots[store.state, store.action] = np.arange(len(store.action))
        return slots

    def _value(self, policy: Policy) -> float:
        if (value := self._eliminated(policy, _QUICK)) is not None:
            return value
        try:
            return evaluate(self.mdp, policy).start_value
        except NotConverged:  # an untaught policy can take astronomically long to end
            if (value := self._eliminated(policy, _THOROUGH)) is None:
                raise
            return value

    def _eliminated(self, policy: Policy, effort: float) -> float | None:
        if policy.weight is not None or not self._plain:
            return None
        tables, n = self._problem.tables, self.mdp.n_states
        chain = Chain(np.full(n, -1, np.int32), np.zeros(n), tables.rows, tables.discount)
        room = 2000 + _follow_from(self._starts, tables, policy.choice, chain)
        factors = eliminate(chain, Budget(0.0, int(2 * effort**0.5 * room), effort, 2000 * effort))
        if factors is None:
            return None
        value = float((self._shares * exact_values(chain, factors, self._problem.fixed)[self._starts]).sum()) + 0.0
        return value if math.isfinite(value) else None


@kernel
def _follow_from(starts: Indices, tables: Tables, policy: Marks, chain: Chain) -> int:
    """Fill in the chain for the states that the policy reaches, and count their outcomes."""
    rows, seen, waiting = tables.rows, np.zeros(len(policy) + 1, np.bool_), np.empty(len(policy), np.uint32)
    size, outcomes, seen[-1] = len(starts), 0, True
    for at in range(size):
        waiting[at], seen[starts[at]] = starts[at], True
    while size:
        size -= 1
        state = waiting[size]
        if policy[state] >= 0:
            row = tables.row[policy[state]]
            chain.row[state], chain.reward[state] = row, tables.reward[policy[state]]
            for k in range(np.int64(rows.first[row]), np.int64(rows.first[row + 1])):
                outcomes += 1
                if not seen[rows.successor[k]]:
                    waiting[size], seen[rows.successor[k]] = rows.successor[k], True
                    size += 1
    return outcomes


@dataclass(frozen=True)
class Memoryless:
    """For a world that hides a model behind its observations."""

    def __call__(self, at: Checkpoint) -> dict[str, float]:
        return {"value": at.world.evaluate(at.policy).start_value}

    def __str__(self) -> str:
        return "the exact value of the greedy policy on its observations, from the start"


@dataclass(frozen=True)
class Sampled:
    episodes: int
    discount: float | None
    max_steps: int | None

    def __call__(self, at: Checkpoint) -> dict[str, float]:
        tried = simulate(
            at.world, at.policy, episodes=self.episodes, seed=at.seed, max_steps=self.max_steps, discount=self.discount
        )
        means: dict[str, Any] = {
            "value": tried.returns,
            "total": tried.totals,
            "length": tried.lengths,
            "terminated": tried.terminated,
        }
        return {name: float(figures.mean()) for name, figures in means.items()}

    def __str__(self) -> str:
        return f"the mean discounted return of the greedy policy in {self.episodes:,} fresh episodes"
