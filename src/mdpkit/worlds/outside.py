"""A Gymnasium environment, one step at a time, behind the same calls as a compiled world."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mdpkit.foundations import randomness
from mdpkit.foundations.errors import ModelError
from mdpkit.model.environments import make
from mdpkit.model.mdp import MDP
from mdpkit.model.spaces import is_box, names_of
from mdpkit.worlds.protocol import World
from mdpkit.worlds.sampling import from_model
from mdpkit.worlds.stepping import Answer

_NO_INFO: dict[str, Any] = {}
_FEWEST_MOVES = 32  # between two readings of the random state, which take microseconds


def as_world(world: Any) -> Any:
    """A `World` or a Gymnasium environment, from those, a model or an environment's id."""
    if isinstance(world, MDP):
        return from_model(world)
    if isinstance(world, str):
        return make(world.removeprefix("gym:"))
    if isinstance(world, World):
        return world
    if hasattr(world, "single_action_space"):
        raise ModelError("the world is a vector of environments. Give a single one, from gymnasium.make.")
    if not all(hasattr(world, name) for name in ("reset", "step", "observation_space", "action_space")):
        raise ModelError(
            f"the world is a {type(world).__name__}. Give an MDP, a Gymnasium environment or an mdpkit.worlds.World."
        )
    return world


def to_gymnasium(world: Any, render_mode: str | None = None) -> Any:
    """A model or compiled world as a Gymnasium environment. States and actions become positions, and costs rewards.

    >>> import mdpkit as mk
    >>> to_gymnasium(mk.from_arrays([[[1.0]]], [[2.0]], minimize=True)).reset(seed=0)
    (0, {})
    """
    from mdpkit.worlds.environment import WorldEnv

    world = as_world(world)
    return WorldEnv(world, render_mode) if isinstance(world, World) else world


def has_time_limit(env: Any) -> bool:
    """Whether an environment, or one that it wraps, is known to cut its episodes."""
    fields = getattr(env, "__dict__", {})
    if type(env).__name__ == "TimeLimit" or (isinstance(fields.get("world"), World) and env.world.max_steps):
        return True
    return "env" in fields and has_time_limit(fields["env"])


class Outside:
    """An environment's state cannot be saved. So a bookmark holds its random state at the start of a recent
    episode, and the actions since, to play again."""

    def __init__(self, env: Any, seed: int) -> None:
        self.env = env
        self._seed: int | None = seed  # until the first episode has begun
        self._start: Any = seed  # before the first of `_moves`: the seed, or the generator's state if there is one
        self._moves: list[Any] = []  # actions, and None for a reset
        self._core = getattr(env, "unwrapped", env)
        self._as_array = hasattr(env.action_space, "nvec") or type(env.action_space).__name__ == "MultiBinary"
        self._masks = None  # sb3-contrib's way to give a mask
        with suppress(AttributeError):
            self._masks = env.get_wrapper_attr("action_masks")

    def _random_state(self) -> Any:
        generator = getattr(self._core, "np_random", None)
        return generator.bit_generator.state if isinstance(generator, np.random.Generator) else None

    def reset(self) -> tuple[Any, Any]:
        if len(self._moves) > _FEWEST_MOVES:
            self._start, self._moves = self._random_state(), []
        self._moves.append(None)
        answer, self._seed = self.env.reset() if self._seed is None else self.env.reset(seed=self._seed), None
        try:
            observation, info = answer
            return observation, self._masks() if self._masks else (info or _NO_INFO).get("action_mask")
        except (TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"reset returned {answer!r}. Return the observation and a dict.") from error

    def step(self, action: Any) -> Answer:
        self._moves.append(action)
        answer = self.env.step(np.array(action, self.env.action_space.dtype) if self._as_array else action)
        if len(answer) != 5:
            raise ModelError(
                f"step returned {len(answer)} things. Return the observation, reward, terminated, truncated and a dict."
            )
        observation, reward, terminated, truncated, info = answer
        info = info or _NO_INFO
        mask = self._masks() if self._masks else info.get("action_mask")
        return observation, reward, terminated, truncated, mask, info.get("step_duration", 1.0), 0.0

    def bookmark(self) -> dict[str, Any]:
        """What `resume` needs to carry on from here."""
        states = {"start": self._start, "now": self._random_state() if self._seed is None else None}
        text = json.dumps(states, default=lambda array: array.tolist())
        return {"generator": np.frombuffer(text.encode(), np.uint8).copy(), "moves": self._written_moves()}

    def _written_moves(self) -> Any:
        """Positions, with -1 for a reset. Or in a Box, rows of numbers, with NaN for a reset."""
        space = self.env.action_space
        if is_box(space):
            rows = [np.full(space.shape, np.nan) if move is None else move for move in self._moves]
            return np.array(rows, float).reshape(len(rows), space.low.size)
        actions = names_of(space, "action")
        positions = {move: -1 if move is None else actions.index(move) for move in set(self._moves)}
        return np.array([positions[move] for move in self._moves], np.int64)

    def _read_moves(self, written: Any) -> list[Any]:
        space = self.env.action_space
        if is_box(space):
            return [None if np.isnan(row).any() else row.astype(space.dtype).reshape(space.shape) for row in written]
        actions = names_of(space, "action")
        return [None if position < 0 else actions[position] for position in written.tolist()]

    def _is_at(self, seen: Any, place: Any) -> bool:
        space = self.env.observation_space
        return bool(
            np.allclose(np.ravel(seen), place) if is_box(space) else names_of(space, "state").find(seen) == place
        )

    def resume(self, bookmark: Mapping[str, Any], under_way: tuple[Any, int] | None) -> bool:
        """Go to a bookmark, and say whether that worked. `under_way` is the state and action, within an episode."""
        try:
            states, moves = json.loads(bookmark["generator"].tobytes()), self._read_moves(bookmark["moves"])
            self._start = states["start" if under_way else "now"]
            if moves and states["now"] is None:
                return False  # its chance, if it has any, is out of our reach
            if type(self._start) is dict:
                self.reset()  # seeds whatever else the environment keeps, and makes its generator
                self._core.np_random.bit_generator.state, self._moves = self._start, []
            else:
                self._seed = self._start = randomness.check_seed(states["start"])
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            return False
        seen, over = None, True
        for move in moves if under_way else ():
            if move is None:
                seen, over = self.reset()[0], False
            elif over:
                return False
            else:
                seen, _, terminated, truncated, *_ = self.step(move)
                over = terminated or truncated
        return not under_way or (not over and self._is_at(seen, under_way[0]))
