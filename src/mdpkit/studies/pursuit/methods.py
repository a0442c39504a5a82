"""The paper's two methods, the controls that it lacks, and how each is scored."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import mdpkit.api as mk
from mdpkit.worlds import Pursuit

MINUTES = (1, 2, 5, 10, 30, 60, 90, 120)
FIRST_SEED = 10_000  # the settings of BEYOND were chosen on lower ones
TEST_CHASES = 10  # for each seed, method and checkpoint; the paper has 10 in all

MODEL, Q_LEARNING = "Value iteration, guided", "Q-learning"
Q_ON_GUIDED, MODEL_ON_Q = "Q-learning on the guided data", "Value iteration on Q-learning's data"
SWEEPING, BACKING_OFF = "Prioritized sweeping", "Sweeping with back-off"
RANDOM, HAND = "Random", "Hand controller"

_Policies = dict[tuple[int, int], Any]  # by steps and seed
_MIRROR = {"left": "right", "right": "left"}
WATKINS = mk.QLearning(alpha=0.1, epsilon=0.1)


def alike(state: tuple[str, str], action: str) -> tuple[str, str]:
    """Keep only the side on which the evader is now, and take the right as the mirror image of the left."""
    side = state[1].split()[-1]
    if side == "right":
        return "left", " ".join(_MIRROR.get(word, word) for word in action.split())
    return side, action


BEYOND = mk.PrioritizedSweeping(pair_groups=alike, borrow=400, hold=12, optimism=5, epsilon=0.15, backups=4)


def race(world: Pursuit, seeds: int) -> tuple[mk.Comparison, dict[str, list[mk.Interval]]]:
    """The seconds to capture, and by checkpoint how far the policies of the paper's two methods agree.

    Contenders with the same agent, teacher and seed have the very same experience.
    """
    solved: _Policies = {}
    learnt: _Policies = {}
    hand = world.hand_controller
    guide = np.array([[0.1 + 0.5 * (action == hand[state]) for action in world.actions] for state in world.states])
    guided: dict[str, Any] = {"teacher": guide, "taught_episodes": 10**9}
    modelling: dict[str, Any] = {"keep_experience": True, "then": plan}
    contenders = {
        MODEL: mk.Contender(WATKINS, **guided, **modelling, score=partial(_keeping, solved)),
        Q_LEARNING: mk.Contender(WATKINS, score=partial(_keeping, learnt)),
        Q_ON_GUIDED: mk.Contender(WATKINS, **guided),
        MODEL_ON_Q: mk.Contender(WATKINS, **modelling),
        SWEEPING: mk.PrioritizedSweeping(),
        BACKING_OFF: BEYOND,
        HAND: hand,
        RANDOM: "random",
    }
    steps = [decisions(world, minutes) for minutes in MINUTES]
    result = mk.compare(
        world, contenders, steps=steps, seeds=range(FIRST_SEED, FIRST_SEED + seeds), score=seconds, minimize=True
    )
    return result, _agreement(solved, learnt, steps, len(world.states))


def decisions(world: Pursuit, minutes: float) -> int:
    return round(60 * minutes / world.physics.decision_time)


def plan(run: mk.Run) -> mk.Solution:
    return mk.solve(mk.estimate(run), mk.ValueIteration(), tolerance=1e-4)


def seconds(at: Any) -> dict[str, float]:
    chases = mk.simulate(at.world, at.policy, episodes=TEST_CHASES, seed=at.seed)
    return {"capture": float(chases.lengths.mean()) * at.world.physics.decision_time}


def _keeping(policies: _Policies, at: Any) -> dict[str, float]:
    policies[at.run.steps, at.run.seed] = at.policy
    return seconds(at)


def _agreement(solved: _Policies, learnt: _Policies, steps: list[int], n_states: int) -> dict[str, list[mk.Interval]]:
    """The shares of all states in which Q-learning, after as long on its own, acts as the model says or does not."""
    shares: dict[str, list[mk.Interval]] = {"same": [], "different": [], "unvisited": []}
    for checkpoint in steps:
        keys = sorted(key for key in solved.keys() & learnt.keys() if key[0] == checkpoint)
        same, different, _ = np.transpose([mk.agreement(solved[key], learnt[key]) for key in keys]) / n_states
        for intervals, figures in zip(shares.values(), (same, different, 1 - same - different), strict=True):
            intervals.append(mk.mean_interval(figures))
    return shares
