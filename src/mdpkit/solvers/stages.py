"""Finite horizons: backward induction, and the policy for each step that it leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, Integers, Marks
from mdpkit.foundations.errors import ModelError
from mdpkit.foundations.progress import Progress
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy, as_policy
from mdpkit.solvers.bellman import Leads, Sweep, sweep
from mdpkit.solvers.mixing import under_policy
from mdpkit.solvers.problem import Problem, problem_of


class Step(NamedTuple):
    sweep: Sweep  # from the values of the next stage to those of this one
    bound: float


@dataclass(frozen=True, eq=False)
class Plan:
    """A policy for each step of a finite horizon, and what is needed to work out its values again."""

    models: tuple[MDP, ...]  # by step; usually all the same one
    policies: tuple[Integers, ...]  # by step: see `pack`; steps with the same policy share one array
    final: Floats  # by state, in the user's sign: what it is worth to be there after the last step

    def choices(self, step: int) -> Marks:
        store = self.models[step].store
        return np.where(
            store.terminal, np.int32(-1), store.first_choice[:-1].view(np.int32) + self.policies[step]
        ).astype(np.int32)

    def after(self, steps: int) -> Plan:
        return Plan(self.models[steps:], self.policies[steps:], self.final)

    def replay(self, probabilities: Floats | None) -> Iterator[Step]:
        """Backward induction under this plan, or under one random policy throughout."""
        whole = lru_cache(1)(problem_of)
        held: dict[tuple[int, int], Problem] = {}

        def problem_at(step: int) -> Problem:
            mdp, key = self.models[step], (id(self.models[step]), id(self.policies[step]))
            if key not in held:
                held.clear()
                policy = Policy(self.choices(step)) if probabilities is None else as_policy(mdp, probabilities)
                held[key] = under_policy(whole(mdp), policy)
            return held[key]

        return backward(problem_at, len(self.models), np.append(self.models[0].sign * self.final, 0.0))


def pack(mdp: MDP, choices: Marks) -> Integers:
    """Each state's choice, counted from its first: one byte a state, for up to 256 actions."""
    offset = choices - mdp.store.first_choice[:-1].view(np.int32)
    return np.maximum(offset, 0, out=offset).astype(np.min_scalar_type(max(mdp.n_actions - 1, 0)))


def backward(problem_at: Callable[[int], Problem], horizon: int, values: Floats) -> Iterator[Step]:
    """Each step from the last to the first. Only rounding separates its values from the truth."""
    bound, later, policy, leads = 0.0, None, None, Leads(np.empty(0))
    with Progress() as progress:
        for step in range(horizon - 1, -1, -1):
            problem = problem_at(step)
            # At discount 0, ruin tomorrow counts for nothing.
            ahead = values if problem.tables.discount else np.where(problem.live, 0.0, np.nan_to_num(values))
            if problem is not later or not problem.tables.discount:
                policy, leads = None, Leads(np.zeros(problem.n_states))
            result = sweep(problem, ahead, policy, leads=leads)
            if policy is None and not problem.closed:
                result.updated[~problem.live] = problem.zero()[~problem.live]
                leads = Leads(np.zeros(problem.n_states))  # the ends may have moved too
            else:
                leads = leads.after(problem, result)
            size = result.size if result.size < np.inf else _finite_size(result)
            bound = (problem.tables.discount * bound + problem.allowance(size)) * (1 + 4 * EPSILON)
            yield Step(result._replace(values=values), bound)
            values, later, policy = result.updated, problem, result.policy
            progress.show("Solving: step {:,} of {:,}", horizon - step, horizon)


def _finite_size(result: Sweep) -> float:
    both = np.append(result.values, result.updated)
    size = float(np.abs(both[both != -np.inf]).max())
    if not size < 1e300:
        raise ModelError("the values are too large for double precision. Scale the rewards down.")
    return size
