"""Worlds that users write themselves."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import mdpkit as mk


class Walk(NamedTuple):
    """Five cells. Action 1 goes right, half of the time, and the last cell pays `prize`."""

    cell: np.ndarray
    prize: float = 1.0
    shift: int = 0

    def reset(self, random):
        self.cell[0] = 0
        return 0

    def step(self, action, random):
        if action == 1 and mk.worlds.uniform(random) < 0.5:
            self.cell[0] += 1
        return self.cell[0] + self.shift, self.prize * (self.cell[0] == 4), self.cell[0] == 4, False


@mk.worlds.inline
def taxed(reward, toll):
    return reward - toll


class Toll(NamedTuple):
    inner: tuple
    toll: float

    def step(self, action, random):
        state, reward, terminated, truncated = mk.worlds.step(self.inner, action, random)
        return state, taxed(reward, self.toll), terminated, truncated


class Drift(NamedTuple):
    place: np.ndarray

    def reset(self, random):
        self.place[0] = 0.1 * mk.worlds.uniform(random)
        return (self.place[0],)

    def step(self, action, random):
        self.place[0] = min(max(self.place[0] + action[0], 0.0), 1.0)
        return (self.place[0],), -1.0, self.place[0] >= 1, False


def walk(**fields):
    return mk.worlds.World(Walk(np.zeros(1, np.int64), **fields), states=5, actions=["stay", "go"], discount=0.9)


def test_an_own_world_is_learnt_and_simulated_and_never_changed():
    world = walk()
    run = mk.learn(world, mk.QLearning(), steps=200_000, seed=0)
    exact = (0.45 / 0.55) ** 4 / 0.9
    assert run.q[0, 1] == pytest.approx(exact, abs=0.01)
    assert world.dynamics.cell.tolist() == [0]
    by_table, by_function = (mk.simulate(world, policy, seed=0) for policy in (run, lambda cell: "go"))
    np.testing.assert_array_equal(by_table.returns, by_function.returns)
    low, high = by_table.interval(0.999)
    assert low < exact < high
    with pytest.raises(mk.ModelError, match="no action for state 2"):
        mk.simulate(world, {0: "go", 1: "go"})


@pytest.mark.parametrize(
    ("fields", "message"), [({"shift": 9}, "observation (9|10)"), ({"prize": np.nan}, "reward nan")]
)
def test_a_world_that_misbehaves_is_named(fields, message):
    with pytest.raises(mk.ModelError, match=f"in state 0 .* {message}"):
        mk.learn(walk(**fields), mk.QLearning(), steps=100)


def test_wrappers_nest_and_pass_on_what_they_do_not_define():
    mdp = mk.from_arrays(np.ones((2, 1, 1)), [[-np.inf, 5.0]], axes="asn")
    inner = mk.worlds.from_model(mdp).dynamics
    world = mk.worlds.World(Toll(Toll(inner, 1.0), 2.0), states=1, actions=2, discount=0.5)
    assert mk.learn(world, mk.QLearning(), steps=1000).q[0].tolist() == pytest.approx([-np.inf, 4])


def test_a_continuous_world_is_simulated_and_binned():
    world = mk.worlds.World(Drift(np.zeros(1)), states=spaces.Box(0, 1, (1,)), actions=spaces.Box(-0.25, 0.25, (1,)))
    result = mk.simulate(world, lambda place: [9.0], episodes=3, trajectories=True)
    assert result.lengths.tolist() == [4] * 3
    assert result.trajectories.next_state[0] - result.trajectories.state[0] == pytest.approx(0.25)
    assert mk.worlds.Binned(world, bins=4).reset(seed=0)[0] == (0,)
    check_env(mk.to_gymnasium(world), skip_render_check=True)


def test_pickling_keeps_state_and_constants_apart():
    world = mk.worlds.from_model(mk.from_gymnasium("FrozenLake-v1"))
    twin = pickle.loads(pickle.dumps(world, protocol=4))
    runs = [mk.learn(each, mk.QLearning(), steps=1000, seed=0) for each in (world, twin)]
    np.testing.assert_equal(runs[0].bookmark, pickle.loads(pickle.dumps(runs[1])).bookmark)


def test_a_slip_in_an_own_world_raises():
    class Slip(NamedTuple):
        rewards: np.ndarray

        def reset(self, random):
            return 0

        def step(self, action, random):
            return 0, self.rewards[action], False, False

    class Wasteful(NamedTuple):
        size: int

        def reset(self, random):
            return len(np.zeros(self.size))

        def step(self, action, random):
            return 0, 0.0, False, False

    with pytest.raises(IndexError):
        mk.to_gymnasium(mk.worlds.World(Slip(np.ones(1)), states=1, actions=2))._stepper.step(1)
    with pytest.raises(mk.ModelError, match="cannot compile Wasteful"):
        mk.to_gymnasium(mk.worlds.World(Wasteful(0), states=1, actions=1)).reset()
    with pytest.raises(mk.ModelError, match="instance of a NamedTuple"):
        mk.worlds.World(object(), states=1, actions=1)
