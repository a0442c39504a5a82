import numpy as np
import pytest

import mdpkit as mk
from mdpkit.experiments import learning


def test_a_table_teaches_in_the_compiled_loop_as_it_does_step_by_step(monkeypatch):
    world = mk.worlds.Pursuit(time_limit=30)
    hand = world.hand_controller
    guide = np.array([[0.05 + 0.75 * (action == hand[state]) for action in world.actions] for state in world.states])

    def taught():
        return mk.learn(world, mk.QLearning(), episodes=12, seed=0, teacher=guide, taught_episodes=10)

    with monkeypatch.context() as patch:
        patch.setattr(learning, "_step_by_step", lambda *_: pytest.fail("it went step by step"))
        compiled = taught()
    monkeypatch.setattr(learning, "taught_pupil", lambda *_: None)
    assert (compiled.q == taught().q).all()
    assert 0 < compiled.terminated[:10].sum() < 10


def test_a_gap_in_the_table_is_still_an_error():
    world = mk.worlds.Pursuit()
    with pytest.raises(mk.ModelError, match="no action for state"):
        mk.learn(world, mk.QLearning(), episodes=1, seed=0, teacher={world.states[0]: "advance"}, taught_episodes=1)
