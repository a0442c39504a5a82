"""Following a policy that changes with the step. All episodes advance together, so one stage is held at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.agents.following import Follower, follow
from mdpkit.agents.tally import STEP_COLUMNS
from mdpkit.experiments.followers import on_model
from mdpkit.foundations import randomness
from mdpkit.foundations.arrays import Floats
from mdpkit.foundations.dispatching import generic
from mdpkit.foundations.errors import ModelError
from mdpkit.foundations.randomness import Stream
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy, as_policy
from mdpkit.solvers.solution import Solution
from mdpkit.worlds.protocol import duration, final_value, step
from mdpkit.worlds.sampling import STATE, Sampler, choice_world


@generic
def _advance(model: Sampler, random: Stream, policy: Follower, states: NDArray[np.int64], answers: Floats) -> None:
    for episode in range(len(states)):
        model.now[STATE] = states[episode]
        choice = follow(policy, states[episode])
        states[episode], reward, terminated, _ = step(model, choice, random)
        row = answers[episode]
        row[0], row[1], row[2], row[3], row[4] = choice, reward, terminated, duration(model), final_value(model)


def in_lockstep(
    mdp: MDP, solution: Any, episodes: int, seed: int, max_steps: int, discount: float, keep: bool
) -> tuple[Floats, Floats]:
    """The rows of the episodes, and of the steps if they are kept."""
    if solution.mdp.states != mdp.states or solution.mdp.actions != mdp.actions:
        raise ModelError("a policy with a horizon needs a model with the states and actions that it was solved for.")
    model, random = choice_world(mdp).dynamics, randomness.stream(seed, randomness.WORLD)
    choosing = randomness.stream(seed, randomness.AGENT)
    states = np.random.default_rng(seed).choice(mdp.n_states, episodes, p=mdp.start)
    rows, weights, kept = np.zeros((episodes, 4)), np.ones(episodes), [np.empty((0, len(STEP_COLUMNS)))]
    rows[:, 3] = mdp.terminal[states]
    if mdp.store.terminal_value is not None:
        rows[:, 0] = rows[:, 1] = mdp.store.terminal_value[states]
    for stage in range(max_steps):
        if not len(live := np.flatnonzero(rows[:, 3] == 0)):
            break
        policy = _as_choices(mdp, solution.stage_policy(stage))
        arguments = (model, random, on_model(mdp, policy, choosing), after := states[live], np.empty((len(live), 5)))
        _advance.runner(*arguments)(*arguments)
        choice, reward, terminated, took, value = arguments[-1].T
        paid = reward + _weighted(discount**took, value)
        rows[live] += np.column_stack([_weighted(weights[live], paid), reward + value, np.ones(len(live)), terminated])
        if keep:
            action = mdp.store.action[choice.astype(np.int64)]
            kept.append(np.column_stack([states[live], action, paid, after, terminated, live, took]))
        states[live], weights[live] = after, weights[live] * discount**took
    steps = np.concatenate(kept)
    return rows, steps[np.argsort(steps[:, 5], kind="stable")]


def _as_choices(mdp: MDP, positions: NDArray[Any]) -> Policy:
    return as_policy(mdp, Solution(mdp, np.empty(0), positions, np.inf))


def _weighted(weights: Floats, amounts: Floats) -> Floats:
    """A weight of 0 cancels even an infinite amount."""
    return weights * np.where(weights > 0, amounts, 0.0)
