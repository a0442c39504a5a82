"""Undiscounted models in which ties, or the order of the states, can trap a solver."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse

import mdpkit as mk


def line(n, *moves):
    """A matrix for each action, from (probability, step) pairs."""
    at = np.arange(n)
    return [
        sum(sparse.csr_array((np.full(n, p), (at, np.clip(at + step, 0, n - 1))), (n, n)) for p, step in move)
        for move in moves
    ]


@pytest.mark.parametrize(("side", "seed"), [(50, 2), (60, 1), (80, 0)])
def test_a_large_lake_is_worth_its_chance_of_crossing(side, seed):
    lake = mk.from_gymnasium(gym.make("FrozenLake-v1", desc=generate_random_map(side, 0.9, seed=seed)))
    best = mk.solve(lake)
    assert best.error_bound < 1e-8
    assert best.start_value == pytest.approx(mk.solve(lake.reach([side * side - 1])).start_value, abs=2e-8)


@pytest.mark.parametrize("n", [100, 5000])
def test_stopping_ties_with_wandering_off(n):
    at = np.arange(n)
    stop = sparse.csr_array((np.ones(n), (at, at * 0)), (n, n))
    moves = [*line(n, [(0.6, 1), (0.4, -1)]), stop]
    best = mk.solve(mk.from_arrays(moves, np.column_stack([at * 0, np.minimum(at, 10)]), terminal=[0]))
    assert best.values == pytest.approx(10 * (1 - (2 / 3) ** np.minimum(at, 10)) / (1 - (2 / 3) ** 10), abs=1e-6)


def test_a_banded_chain_keeps_its_good_order():
    n = 20_000
    moves = line(n, [(0.5, 1), (0.5, -1)], [(0.5, 2), (0.5, -2)], [(1.0, 0)])
    mdp = mk.from_arrays(moves, np.zeros(n), terminal={0: 0, n - 1: 1})
    best = mk.solve(mdp)
    assert best.values == pytest.approx(np.arange(n) / (n - 1), abs=2 / n)
    assert mk.evaluate(mdp, best).values == pytest.approx(best.values, abs=3 * best.error_bound + 1e-8)


def test_a_walk_with_a_free_switch_of_lane():
    n = 6000
    switch = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) ^ 1)))
    ends = {0: 0, 1: 0, n - 2: 0, n - 1: 1}
    mdp = mk.from_arrays([switch, *line(n, [(0.5, 2), (0.5, -2)])], np.zeros(n), terminal=ends)
    best = mk.solve(mdp)
    assert best.values[2:-2] == pytest.approx((np.arange(n) // 2 / (n // 2 - 1))[2:-2], abs=1e-7)
    assert mk.evaluate(mdp, best).values == pytest.approx(best.values, abs=1e-7)
