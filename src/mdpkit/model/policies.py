"""A policy in any of the forms that users give it, as choices of a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, Integers, Marks, Mask, floats
from mdpkit.foundations.errors import ModelError, listing
from mdpkit.model.labels import aligned, by_state
from mdpkit.model.matrices import is_sparse
from mdpkit.model.mdp import MDP
from mdpkit.model.names import Names
from mdpkit.model.rows import SUM_TOLERANCE
from mdpkit.model.spaces import matching


class Policy(NamedTuple):
    choice: Marks  # by state: the likeliest choice, or -1 in a terminal state
    weight: Floats | None = None  # by choice: its probability; None when the policy is deterministic


def as_policy(mdp: MDP, policy: Any) -> Policy:
    """Read a solution, an array of action positions or probabilities, a dict or function of names, or "random"."""
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, str):
        if policy != "random":
            raise ModelError(f"{policy!r} is not a policy. Give 'random', a solution, a dict, a function or an array.")
        return _from_weights(mdp, _at_random(mdp))
    if hasattr(policy, "positions_in"):  # a run or a live agent
        return _from_positions(mdp, policy.positions_in(mdp))
    if is_estimated(policy) and policy.mdp.store is not mdp.store:
        return _from_estimate(mdp, policy)
    if hasattr(policy, "mdp") and hasattr(policy, "action"):
        if policy.mdp.states != mdp.states or policy.mdp.actions != mdp.actions:
            return _from_names(mdp, policy.action if policy.probabilities is None else policy.mixture)
        if policy.probabilities is None:
            return _from_positions(mdp, policy.policy)
        policy = policy.probabilities
    policy = policy.toarray() if is_sparse(policy) else aligned(by_state(policy, mdp.states), mdp.states, mdp.actions)
    if isinstance(policy, Mapping):
        for state in policy:
            mdp.states.index(state)
        return _from_names(mdp, policy.get)
    return _from_names(mdp, policy) if callable(policy) else _from_array(mdp, policy)


def is_estimated(policy: Any) -> bool:
    """Whether it is the solution of an estimated model. That acts at random in the states that its log never left."""
    return hasattr(policy, "mixture") and policy.mdp.evidence is not None


def translated(solution: Any, states: Names, actions: Names) -> Floats:
    """A solution's probabilities, for a world that may name or number things in its own way."""
    own = solution.probabilities
    if own is None:
        own = np.arange(solution.mdp.n_actions) == solution.policy[:, None]
    padded = np.pad(own.astype(float), ((0, 1), (0, 1)))  # -1 picks the zeros
    return padded[np.ix_(matching(states, solution.mdp.states), matching(actions, solution.mdp.actions))]


def _from_estimate(mdp: MDP, solution: Any) -> Policy:
    own, live = solution.mdp, ~mdp.terminal
    if own.states.observed and not (mdp.evidence or mdp.states.observed):
        raise ModelError("this solution acts on observations, not on states. Give its partly observed world.")
    known = np.append(solution.policy >= 0, False)[matching(mdp.states, own.states)]
    if not known.any():
        raise ModelError(f"the solution was estimated on the states {own.states!r}, but these are {mdp.states!r}.")
    if (own.states, own.actions) == (mdp.states, mdp.actions) and solution.probabilities is None and known[live].all():
        return _from_positions(mdp, solution.policy)
    shares = translated(solution, mdp.states, mdp.actions)
    for state in np.flatnonzero(known & live & ~shares.any(axis=1))[:1]:
        name = mdp.states[state]
        raise ModelError(f"in state {name!r} the solution takes an action that is not among {mdp.actions!r}.")
    unknown = ~known[mdp.store.state]
    shares[mdp.store.state[unknown], mdp.store.action[unknown]] = _at_random(mdp)[unknown]
    return _from_probabilities(mdp, shares)


def _at_random(mdp: MDP) -> Floats:
    allowed = _allowed(mdp)
    return allowed / np.bincount(mdp.store.state, allowed)[mdp.store.state]


def actions_of(mdp: MDP, choice: Marks) -> Integers:
    """Each state's action position. A state that has no choice but is not terminal takes its first."""
    store = mdp.store
    if not len(store.action):
        return np.full(mdp.n_states, -1)
    if choice.min() >= 0:
        return store.action[choice].astype(np.int64)
    choice = np.where(choice < 0, np.minimum(store.first_choice[:-1], len(store.action) - 1), choice)
    return np.where(store.terminal, -1, store.action[choice].astype(np.int64))


def probabilities_of(mdp: MDP, policy: Policy) -> Floats | None:
    """A random policy as an (S, A) array."""
    if policy.weight is None:
        return None
    probabilities = np.zeros((mdp.n_states, mdp.n_actions))
    probabilities[mdp.store.state, mdp.store.action] = policy.weight
    return probabilities


def _allowed(mdp: MDP) -> Mask:
    """The available choices, and all of them in a state where each is ruin."""
    available = np.isfinite(mdp.store.reward)
    if available.all():
        return available
    state = mdp.store.state
    return np.where(np.bincount(state, available)[state] == 0, True, available)


def _refuse(mdp: MDP, state: int, action: int) -> ModelError:
    name = mdp.states[state]
    return ModelError(
        f"the policy takes action {mdp.actions[action]!r} in state {name!r}, where it is not available. "
        f"Choose from {listing(mdp.available(name))}."
    )


def _from_array(mdp: MDP, policy: Any) -> Policy:
    size = (mdp.n_states, mdp.n_actions)
    array = np.asarray(policy, dtype=None if isinstance(policy, np.ndarray) else object)
    if array.shape == size:
        return _from_probabilities(mdp, floats(array, "the policy's probabilities"))
    if array.shape != size[:1]:
        raise ModelError(
            f"the policy has shape {array.shape}. Give an action position for each of the {size[0]} states, "
            f"probabilities of shape {size}, a dict or a function."
        )
    if array.dtype.kind in "OU":
        if not all(isinstance(entry, int | float | np.number) for entry in array):
            return _from_names(mdp, dict(zip(mdp.states, array.tolist(), strict=True)).get)
        array = array.astype(float)
    if mdp.actions.confusable:
        raise ModelError(
            f"the actions are named {mdp.actions!r}, so an array of integers could mean names or positions. "
            "Pass a solution, a dict from states to actions, or a function."
        )
    whole = (array >= 0) & (array < size[1]) & (np.floor(array) == array)
    for state in np.flatnonzero(~whole & ~mdp.terminal)[:1]:
        raise ModelError(
            f"the policy has {array[state]:g} for state {mdp.states[state]!r}. Give a position from 0 to {size[1] - 1}."
        )
    return _from_positions(mdp, np.where(whole, array, -1).astype(np.int64))


def _from_positions(mdp: MDP, action: Integers) -> Policy:
    state = mdp.store.state
    taken = np.flatnonzero((mdp.store.action == action[state]) & _allowed(mdp))
    choice = np.full(mdp.n_states, -1, np.int32)
    choice[state[taken]] = taken
    for missing in np.flatnonzero((choice < 0) & ~mdp.terminal)[:1]:
        if action[missing] < 0:
            raise ModelError(f"the policy has no action for state {mdp.states[missing]!r}, which is not terminal.")
        raise _refuse(mdp, int(missing), int(action[missing]))
    return Policy(choice)


def _from_names(mdp: MDP, pick: Callable[[Any], Any]) -> Policy:
    action, mixtures = np.full(mdp.n_states, -1), {}
    for state in np.flatnonzero(~mdp.terminal).tolist():
        name = mdp.states[state]
        picked = pick(name)
        try:
            if isinstance(picked, Mapping):
                mixtures[state] = {mdp.actions.index(key): share for key, share in picked.items()}
            elif picked is not None or None in mdp.actions:
                action[state] = mdp.actions.index(picked)
            elif len(offered := mdp.available(name)) == 1:
                action[state] = mdp.actions.index(offered[0])
        except ModelError as error:
            raise ModelError(f"in the policy for state {name!r}, {error}") from None
    if not mixtures:
        return _from_positions(mdp, action)
    probabilities = np.zeros((mdp.n_states, mdp.n_actions))
    probabilities[action >= 0, action[action >= 0]] = 1.0
    for state, mixture in mixtures.items():
        probabilities[state, list(mixture)] = floats(list(mixture.values()), "the policy's probabilities")
    return _from_probabilities(mdp, probabilities)


def _from_probabilities(mdp: MDP, given: Floats) -> Policy:
    state, action, allowed = mdp.store.state, mdp.store.action, _allowed(mdp)
    given = np.where(mdp.terminal[:, None], 0.0, given)
    for at, position in np.argwhere(~(given >= 0))[:1]:
        raise ModelError(
            f"the policy gives action {mdp.actions[position]!r} in state {mdp.states[at]!r} "
            f"the probability {given[at, position]:g}. Give a number from 0 to 1."
        )
    total = given.sum(axis=1)
    for at in np.flatnonzero(~(np.abs(total - 1) <= SUM_TOLERANCE) & ~mdp.terminal)[:1]:
        raise ModelError(f"the policy's probabilities in state {mdp.states[at]!r} sum to {total[at]:.6g}, not 1.")
    weight = np.where(allowed, given[state, action], 0.0)
    given[state[allowed], action[allowed]] = 0.0
    for at, position in np.argwhere(given)[:1]:
        raise _refuse(mdp, int(at), int(position))
    return _from_weights(mdp, weight / np.where(np.abs(total - 1) <= EPSILON, 1.0, total)[state])


def _from_weights(mdp: MDP, weight: Floats) -> Policy:
    state, largest = mdp.store.state, np.zeros(mdp.n_states)
    np.maximum.at(largest, state, weight)
    likeliest = np.flatnonzero(weight == largest[state])[::-1]
    choice = np.full(mdp.n_states, -1, np.int32)
    choice[state[likeliest]] = likeliest
    return Policy(choice, weight if np.count_nonzero(weight) > np.count_nonzero(choice >= 0) else None)
