"""One contender, made ready to be run with any seed in any process."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.experiments.agreeing import read
from mdpkit.experiments.contenders import Checkpoint, Contender, Score
from mdpkit.experiments.learning import Lesson
from mdpkit.experiments.scoring import Exact, Memoryless
from mdpkit.experiments.timing import clock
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
_TIMING_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Entrant:
    contender: Contender
    world: Any  # a model, a compiled world, a Gymnasium environment or a function that makes one
    score: Score
    discount: float | None
    unit: str  # "steps" or "episodes"
    checkpoints: tuple[int, ...]

    @property
    def is_compiled(self) -> bool:
        """Whether its steps are taken without the GIL."""
        return isinstance(self.world, MDP) or (isinstance(self.world, World) and self.world.finite)

    def check(self) -> None:
        """Raise now what would make every run fail."""
        if self.contender.solves and not isinstance(self.world, MDP):
            raise ModelError(f"a solver needs a model, and {self.world!r:.80} is not one. Give it one as its world=.")
        with _own_copy(self._stepped if self.contender.learns else self.world) as world:
            if self.contender.learns:
                self._lesson(world, 0)
            elif not self.contender.solves and isinstance(self.score, Exact):
                read(self.score.mdp, self.contender.method)

    def run(self, seed: int, attend: Callable[[], None] = lambda: None) -> list[Figures]:
        """The figures at each checkpoint. `attend` is called now and then, and may raise to stop the run."""
        if not self.contender.learns and isinstance(self.score, Exact | Memoryless):
            return self._certain
        return self._figures(seed, attend)

    @cached_property
    def _certain(self) -> list[Figures]:
        return self._figures(0, lambda: None)

    def _figures(self, seed: int, attend: Callable[[], None]) -> list[Figures]:
        fresh = int(randomness.sequence(seed, _SCORING).generate_state(1, np.uint64)[0] >> np.uint64(1))
        with _own_copy(self.world) as world:

            def scored(policy: Any, run: Any, costs: Figures) -> Figures:
                return _checked(self.score(Checkpoint(policy, run, world, fresh))) | costs

            if not self.contender.learns:
                return [scored(*self._fixed)] * len(self.checkpoints)
            with _own_copy(self._stepped) as stepped:
                return [scored(*reached) for reached in self._learning(self._lesson(stepped, seed), attend)]

    @cached_property
    def _stepped(self) -> Any:
        return as_world(self.world) if isinstance(self.world, MDP) else self.world

    def _lesson(self, world: Any, seed: int) -> Lesson:
        options = {key: getattr(self.contender, key) for key in ("teacher", "taught_episodes", "max_steps")}
        keep = self.contender.keep_experience
        return Lesson(world, self.contender.method, seed=seed, discount=self.discount, keep_experience=keep, **options)

    def _learning(self, lesson: Lesson, attend: Callable[[], None]) -> Iterator[tuple[Any, Any, Figures]]:
        then, seconds, by_steps = self.contender.then, 0.0, self.unit == "steps"
        for checkpoint in self.checkpoints:
            began = clock()
            lesson.advance(checkpoint if by_steps else None, None if by_steps else checkpoint, attend)
            seconds += clock() - began
            # The user's functions get a copy, which they may keep.
            policy = run = lesson.live if then is None and isinstance(self.score, Exact) else lesson.run()
            planning = 0.0
            if then is not None:
                began = clock()
                policy, planning = then(run), clock() - began
            yield policy, run, {"steps": run.steps, "episodes": run.episodes, "seconds": seconds + planning}

    @cached_property
    def _fixed(self) -> tuple[Any, None, Figures]:
        """A solver's time is the best of a few, since its kernels are interpreted at first."""
        costs: Figures = {"steps": 0, "episodes": 0, "seconds": 0.0}
        if not self.contender.solves:
            return self.contender.method, None, costs
        times: list[float] = []
        while not times or (sum(times) < _TIMING_SECONDS and (len(times) < 5 or min(times) > 0.005)):
            began = clock()
            solution = solve(self.world, self.contender.method)
            times.append(clock() - began)
        return solution, None, costs | {"iterations": solution.iterations, "seconds": min(times)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if not name.startswith("_")}


@contextmanager
def _own_copy(world: Any) -> Iterator[Any]:
    with ExitStack() as stack:
        if not isinstance(world, MDP | World):
            world = as_world(world()) if makes_worlds(world) else _copied(world)
            stack.callback(getattr(world, "close", lambda: None))
        yield world


def makes_worlds(world: Any) -> bool:
    return isinstance(world, type) or (callable(world) and not hasattr(world, "step"))


def _copied(env: Any) -> Any:
    try:
        return copy.deepcopy(env)
    except Exception as error:  # an environment may hold anything
        raise ModelError(
            f"each run needs its own environment, and this one cannot be copied ({error}). "
            "Give a function that makes one, such as lambda: gymnasium.make(...)."
        ) from error


def _checked(score: Any) -> Figures:
    score = score._asdict() if isinstance(score, tuple) and hasattr(score, "_asdict") else score
    named = score if isinstance(score, Mapping) else {"value": score}
    figures = {
        name: float(figure)
        for name, figure in named.items()
        if isinstance(name, str) and isinstance(figure, float | int | Real | np.bool_)
    }
    if not 0 < len(figures) == len(named) or math.isnan(next(iter(figures.values()))):
        raise ModelError(f"the score is {score!r:.200}. Return a number, or a dict from names to numbers.")
    for name in figures.keys() & {*LABELS, *COSTS, "gap"}:
        raise ModelError(f"the score has a figure named {name!r}, which compare gives itself. Name it otherwise.")
    return figures
