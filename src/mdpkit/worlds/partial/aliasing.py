"""Which observations hide states that need different actions."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdpkit.foundations.arrays import EPSILON
from mdpkit.solvers.solving import solve
from mdpkit.worlds.partial.joint import distinct
from mdpkit.worlds.partial.observing import joint_of


def aliasing(world: Any) -> dict[Any, dict[Any, list[Any]]]:
    """The observations in which no one action is optimal for every state that an episode can reach.

    Each comes with its states, and their optimal actions in the underlying model.

    >>> import mdpkit as mk
    >>> aliasing(mk.worlds.Observed(mk.Grid.parse("..G..")))
    {231: {(0, 1): ['right'], (0, 3): ['left']}}
    """
    joint = joint_of(world)
    mdp, best = joint.underlying, solve(joint.underlying)
    worth, store = mdp.sign * best.q_values, mdp.store
    most = worth.max(axis=1, keepdims=True, initial=-np.inf)
    optimal = worth >= most - 2 * best.error_bound - 8 * EPSILON * np.abs(np.nan_to_num(most, posinf=0, neginf=0))
    if mdp.discount == 1:  # where standing still for nothing ties with the best action, but never earns its value
        leaves = store.rows.successor[store.rows.first[store.row]] != store.state
        for state in np.unique(store.state[~leaves & (store.reward == 0)]).tolist():
            named = best.best_actions(mdp.states[state])
            optimal[state] = [action in named for action in mdp.actions]

    live = joint.reached(np.ones(len(joint.owner), bool)) & ~joint.mdp.terminal
    seen, origin = joint.seen[live], joint.origin[live]
    pairs = distinct(seen, origin)[0]
    seen, origin, shared = seen[pairs], origin[pairs], np.ones((len(joint.names), mdp.n_actions), bool)
    np.logical_and.at(shared, seen, optimal[origin])
    torn = np.count_nonzero(shared, axis=1)[seen] == 0
    found: dict[Any, dict[Any, list[Any]]] = {}
    for at, state in zip(seen[torn].tolist(), origin[torn].tolist(), strict=True):
        actions = [action for action, good in zip(mdp.actions, optimal[state].tolist(), strict=True) if good]
        found.setdefault(joint.names[at], {})[mdp.states[state]] = actions
    return found
