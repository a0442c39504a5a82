"""The paper's two methods, the controls that it lacks, and how each is scored."""

from __future__ import annotations

from typing import Any

import numpy as np

import mdpkit.api as mk
from mdpkit.worlds import Pursuit

MINUTES = (1, 2, 5, 10, 30, 60, 90, 120)
FIRST_SEED = 10_000  # the settings of BEYOND were chosen on lower ones
TEST_CHASES = 20  # for each seed, method and checkpoint

MODEL, Q_LEARNING = "Value iteration, guided", "Q-learning"
Q_ON_GUIDED, MODEL_ON_Q = "Q-learning on the guided data", "Value iteration on Q-learning's data"
SWEEPING, BACKING_OFF = "Prioritized sweeping", "Sweeping with back-off"
RANDOM, HAND = "Random", "Hand controller"

_MIRROR = {"left": "right", "right": "left"}
WATKINS = mk.QLearning(alpha=0.1, epsilon=0.1)


def alike(state: tuple[str, str], action: str) -> tuple[str, str]:
    """Keep only the side on which the evader is now, and take the right as the mirror image of the left."""
    side = state[1].split()[-1]
    if side == "right":
        return "left", " ".join(_MIRROR.get(word, word) for word in action.split())
    return side, action


BEYOND = mk.PrioritizedSweeping(pair_groups=alike, borrow=400, hold=12, optimism=5, epsilon=0.15, backups=4)


def race(world: Pursuit, seeds: int) -> mk.Comparison:
    """Contenders with the same agent, teacher and seed have the very same experience."""
    hand = world.hand_controller
    guide = np.array([[0.1 + 0.5 * (action == hand[state]) for action in world.actions] for state in world.states])
    guided: dict[str, Any] = {"teacher": guide, "taught_episodes": 10**9}
    modelling: dict[str, Any] = {"keep_experience": True, "then": plan}
    contenders = {
        MODEL: mk.Contender(WATKINS, **guided, **modelling, score=seconds_and_agreement),
        Q_LEARNING: WATKINS,
        Q_ON_GUIDED: mk.Contender(WATKINS, **guided),
        MODEL_ON_Q: mk.Contender(WATKINS, **modelling),
        SWEEPING: mk.PrioritizedSweeping(),
        BACKING_OFF: BEYOND,
        HAND: hand,
        RANDOM: "random",
    }
    steps = [decisions(world, minutes) for minutes in MINUTES]
    return mk.compare(
        world, contenders, steps=steps, seeds=range(FIRST_SEED, FIRST_SEED + seeds), score=seconds, minimize=True
    )


def decisions(world: Pursuit, minutes: float) -> int:
    return round(60 * minutes / world.physics.decision_time)


def plan(run: mk.Run) -> mk.Solution:
    return mk.solve(mk.estimate(run), mk.ValueIteration(), tolerance=1e-4)


def seconds(at: Any) -> dict[str, float]:
    chases = mk.simulate(at.world, at.policy, episodes=TEST_CHASES, seed=at.seed)
    return {"capture": float(chases.lengths.mean()) * at.world.physics.decision_time}


def seconds_and_agreement(at: Any) -> dict[str, float]:
    """Also the shares of all states in which Q-learning, after as long on its own, acts as the model says."""
    rival, n_states = mk.learn(at.world, WATKINS, steps=at.run.steps, seed=at.run.seed), len(at.world.states)
    same, different, _ = mk.agreement(at.policy, rival)
    counts = {"same": same, "different": different, "unvisited": n_states - same - different}
    return seconds(at) | {name: count / n_states for name, count in counts.items()}
