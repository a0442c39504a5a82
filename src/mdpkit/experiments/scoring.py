"""The usual scores of a policy: its exact value where there is a model, and fresh episodes otherwise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.experiments.contenders import Checkpoint
from mdpkit.experiments.simulating import simulate
from mdpkit.foundations.arrays import EPSILON, Mask
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy, as_policy
from mdpkit.model.spaces import matching
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solving import evaluate, solve


class Agreement(NamedTuple):
    """Counts of the states that are not terminal."""

    same: int
    different: int
    unvisited: int


def agreement(best: Solution, policy: Any) -> Agreement:
    """In how many states a policy takes one of a solution's best actions, takes another, or has never acted.

    Choose it to see where the value of a policy says too little: in the states that it seldom reaches.

    >>> import mdpkit as mk
    >>> forest = mk.worlds.forest()
    >>> agreement(mk.solve(forest), mk.learn(forest, mk.QLearning(), steps=0))
    Agreement(same=0, different=0, unvisited=3)
    """
    return _counted(best.mdp, _best_choices(best), *_read(best.mdp, policy))


def _best_choices(best: Solution) -> Mask:
    """By choice: what `best_actions` would say of it."""
    mdp, store, rows = best.mdp, best.mdp.store, best.mdp.store.rows
    state, table = store.state, mdp.sign * best.q_values
    top = table.max(axis=1, initial=-np.inf)[state]
    slack = 2 * best.error_bound + 8 * EPSILON * np.abs(np.where(np.isfinite(top), top, 0.0))
    tied = table[state, store.action] >= top - slack
    if mdp.discount == 1:  # standing still for nothing ties with the best, but never earns its value
        first = rows.first[store.row]
        idle = (rows.first[1:][store.row] == first + 1) & (rows.successor[first] == state) & (store.reward == 0)
        tied &= ~(idle & (np.abs(best.values[state]) > best.error_bound))
        tied |= idle & (top == table[state, store.action]) & (False if store.ended is None else store.ended[first])
    return tied | (store.action == best.policy[state])  # type: ignore[no-any-return]


def _read(mdp: MDP, policy: Any) -> tuple[Policy, Mask]:
    """The policy in the model's choices, and the states of which it knows anything."""
    known = np.ones(mdp.n_states, bool)
    if hasattr(policy, "visits"):
        known = np.append(policy.visits.any(axis=1), False)[matching(mdp.states, policy.states)]
    return as_policy(mdp, policy), known


def _counted(mdp: MDP, best: Mask, policy: Policy, known: Mask) -> Agreement:
    live = policy.choice >= 0
    if policy.weight is None:
        right = best[policy.choice[live & known]]
    else:
        right = np.bincount(mdp.store.state, policy.weight * ~best, mdp.n_states)[live & known] == 0
    same = int(np.count_nonzero(right))
    return Agreement(same, len(right) - same, int(np.count_nonzero(live)) - len(right))


class Exact:
    def __init__(self, mdp: MDP) -> None:
        best = solve(mdp)
        self.mdp, self.optimum, self._best = mdp, best.start_value, _best_choices(best)

    def __call__(self, at: Checkpoint) -> dict[str, float]:
        policy, known = _read(self.mdp, at.policy)
        value = evaluate(self.mdp, policy).start_value
        return {"value": value} | _counted(self.mdp, self._best, policy, known)._asdict()


@dataclass(frozen=True)
class Sampled:
    episodes: int
    discount: float | None
    max_steps: int | None

    def __call__(self, at: Checkpoint) -> dict[str, float]:
        tried = simulate(
            at.world, at.policy, episodes=self.episodes, seed=at.seed, max_steps=self.max_steps, discount=self.discount
        )
        means = {"value": tried.returns, "total": tried.totals, "length": tried.lengths, "terminated": tried.terminated}
        return {name: float(figures.mean()) for name, figures in means.items()}
