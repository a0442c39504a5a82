"""One contender, made ready to be run with any seed in any process."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.experiments.contenders import Checkpoint, Contender, Score
from mdpkit.experiments.learning import learn
from mdpkit.foundations import randomness
from mdpkit.foundations.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.solvers.solving import solve
from mdpkit.worlds.outside import as_world
from mdpkit.worlds.protocol import World

Figures = dict[str, float]
LABELS = ("agent", "seed", "checkpoint")
COSTS = ("steps", "episodes", "iterations", "seconds")
_SCORING = 2  # the stream after the world's and the agent's


@dataclass(frozen=True, eq=False)
class Entrant:
    contender: Contender
    world: Any
    score: Score
    discount: float | None
    unit: str  # "steps" or "episodes"
    checkpoints: tuple[int, ...]

    def run(self, seed: int) -> list[Figures]:
        """The figures at each checkpoint."""
        fresh = int(randomness.sequence(seed, _SCORING).generate_state(1, np.uint64)[0] >> np.uint64(1))
        world = _own_copy(self.world)

        def scored(policy: Any, run: Any, costs: Figures) -> Figures:
            return _checked(self.score(Checkpoint(policy, run, world, fresh))) | costs

        if self.contender.learns:
            return [scored(*reached) for reached in self._learning(seed)]
        policy, costs = self._fixed
        return [scored(policy, None, {"steps": 0, "episodes": 0} | costs)] * len(self.checkpoints)

    @cached_property
    def _stepped(self) -> Any:
        return as_world(self.world)

    def _learning(self, seed: int) -> Iterator[tuple[Any, Any, Figures]]:
        given, world, spent = self.contender, _own_copy(self._stepped), 0
        run = given.method
        for checkpoint in self.checkpoints:
            run = learn(
                world,
                run,
                **{self.unit: checkpoint - spent},
                seed=seed,
                discount=self.discount,
                teacher=given.teacher,
                taught_episodes=given.taught_episodes,
                max_steps=given.max_steps,
                keep_experience=given.keep_experience,
            )
            began, spent = time.perf_counter(), checkpoint
            policy = run if given.then is None else given.then(run)
            seconds = run.seconds + time.perf_counter() - began
            yield policy, run, {"steps": run.steps, "episodes": run.episodes, "seconds": seconds}

    @cached_property
    def _fixed(self) -> tuple[Any, Figures]:
        if not self.contender.solves:
            return self.contender.method, {"seconds": 0.0}
        times: list[float] = []
        while len(times) < 2 or (len(times) < 5 and sum(times) < 0.5):
            began = time.perf_counter()
            solution = solve(self.world, self.contender.method)
            times.append(time.perf_counter() - began)
        return solution, {"iterations": solution.iterations, "seconds": min(times)}


def _own_copy(world: Any) -> Any:
    return world if isinstance(world, MDP | World) else copy.deepcopy(world)


def _checked(score: Any) -> Figures:
    score = score._asdict() if hasattr(score, "_asdict") else score
    figures = dict(score) if isinstance(score, Mapping) else {"value": score}
    if not figures or not all(isinstance(k, str) and isinstance(v, Real | np.bool_) for k, v in figures.items()):
        raise ModelError(f"the score is {score!r:.200}. Return a number, or a dict from names to numbers.")
    for name in figures.keys() & {*LABELS, *COSTS, "gap"}:
        raise ModelError(f"the score has a figure named {name!r}, which compare gives itself. Name it otherwise.")
    return {name: float(figure) for name, figure in figures.items()}
