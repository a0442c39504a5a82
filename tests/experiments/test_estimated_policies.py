"""Explore, estimate, solve, and then act in the world that was explored."""

import gymnasium
import numpy as np
import pytest

import mdpkit as mk

LOG = {"state": ["a"], "action": "go", "reward": [0], "next": ["end"], "terminated": [True]}


def outcomes(state, action):
    """In "b", which the log never saw, "go" pays 4 and "other" pays 0."""
    if state == "a":
        return [(0.5, "b", 0.0), (0.5, "end", 0.0)] if action == "go" else [(1.0, "end", 100.0)]
    return [(1.0, "end", 4.0 * (action == "go"))]


@pytest.fixture
def truth():
    return mk.from_function(outcomes, start="a", actions=["other", "go"], terminal=["end"])


def test_it_acts_at_random_where_the_log_never_was(truth):
    best = mk.solve(mk.estimate(LOG))
    assert mk.evaluate(truth, best).start_value == pytest.approx(1)
    for world in (truth, mk.worlds.from_model(truth)):
        assert mk.simulate(world, best, episodes=2000, seed=0).totals.mean() == pytest.approx(1, abs=0.15)


def test_random_actions_are_legal_ones():
    taxi = gymnasium.make("Taxi-v4")
    log = mk.learn(taxi, mk.QLearning(), steps=300, seed=0, discount=0.9, keep_experience=True)
    best = mk.solve(mk.estimate(log))
    steps = mk.simulate(taxi, best, episodes=5, seed=1, max_steps=30, trajectories=True).trajectories
    unknown = steps[[state not in best.mdp.states for state in steps.state]]
    assert unknown.action.nunique() > 1
    assert all(taxi.unwrapped.action_mask(step.state)[step.action] for step in unknown.itertuples())


@pytest.mark.parametrize(
    ("change", "words"), [({"state": ["A"]}, "estimated on the states"), ({"action": "Go"}, "not among")]
)
def test_a_log_of_another_world_is_refused(truth, change, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.simulate(truth, mk.solve(mk.estimate(LOG | change)))


def test_observations_and_states_of_the_same_names_stay_apart():
    forest = mk.worlds.forest()
    world = mk.worlds.Observed(forest, np.full((3, 3), 1 / 3))
    with pytest.raises(mk.ModelError, match="needs to know the state"):
        mk.simulate(world, mk.solve(forest))
    best = mk.solve(mk.estimate(mk.learn(world, mk.QLearning(epsilon=1), steps=500, seed=0, keep_experience=True)))
    by_hand = {seen: best.action(seen) for seen in world.states}
    assert mk.evaluate(world, best).start_value == mk.evaluate(world, by_hand).start_value
    assert len(mk.simulate(world, best, episodes=3, seed=0).totals) == 3
    with pytest.raises(mk.ModelError, match="acts on observations"):
        mk.evaluate(forest, best)


@pytest.mark.parametrize("call", [mk.MarkovChain, mk.loss])
def test_a_world_is_no_model(call, truth):
    for world, mend in [
        (mk.worlds.SuttonGrid(), "world.underlying"),
        (mk.worlds.Pursuit(), "simulate"),
        (mk.worlds.from_model(truth), "its .mdp"),
    ]:
        with pytest.raises(mk.ModelError, match=mend):
            call(world, "random")


def test_files_remember_that_names_are_observations(tmp_path):
    forest = mk.worlds.forest()
    world = mk.worlds.Observed(forest, np.full((3, 3), 1 / 3))
    mk.save(mk.learn(world, mk.QLearning(epsilon=1), steps=500, seed=0, keep_experience=True), tmp_path / "run.npz")
    mk.save(best := mk.solve(mk.estimate(mk.load(tmp_path / "run.npz"))), tmp_path / "best.npz")
    loaded = mk.load(tmp_path / "best.npz")
    assert mk.evaluate(world, loaded).start_value == mk.evaluate(world, best).start_value
    with pytest.raises(mk.ModelError, match="acts on observations"):
        mk.evaluate(forest, loaded)
