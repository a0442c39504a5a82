import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import mdpkit as mk
from mdpkit.worlds import ActionOracle, Looking, Memory, Observed, StateOracle, SuttonGrid, eight_neighbours

TALK = """
 47 135  71  39   7   7 151
 41 144      40   0   0 148     189
 41 148      41   0   0  20     157
 41  20       9 128  64  36   2 149
 41   4   2   1  16       8   0 148
233 224 224 224 228 226 225 224 244
"""
TIGER = """
discount: 0.5
states: left right
actions: listen open
observations: left right
T: * identity
O: listen
0.8 0.2
0.2 0.8
O: open uniform
R: open : left : * : * 1
R: open : right : * : * -1
"""
AGENT = mk.Sarsa(alpha=0.1, epsilon=0.2, trace=0.9)


def test_suttons_grid_shows_what_the_talk_does():
    world, shown = SuttonGrid(), {}
    for row, line in enumerate(TALK.strip("\n").split("\n")):
        shown |= {(row, at // 4): int(line[at : at + 3]) for at in range(0, len(line), 4) if line[at : at + 3].strip()}
    assert len(shown) == 46
    for cell, reading in shown.items():
        env = mk.to_gymnasium(Observed(world.underlying.replace(start=cell)))
        assert world.states[env.reset(seed=0)[0]] == reading
    best = mk.solve(world.underlying.replace(discount=1))
    assert sum(1 - best.value(cell) for cell in shown) == pytest.approx(404)


def test_walls_between_cells_are_seen():
    grid = mk.Grid.parse("+-+-+\n|G| |\n+ + +\n|   |\n+-+-+")
    assert eight_neighbours(grid).tolist() == [47 + 16, 151 + 8, 233, 244]
    boxed = mk.Grid.parse("+-+-+\n|G| |\n+-+ +\n|   |\n+-+-+")
    assert eight_neighbours(boxed).tolist() == [255, 151 + 8, 233 + 2, 244 + 1]


def test_every_form_of_sensor_reads_the_same():
    mdp, codes = mk.worlds.forest(), [1, 0, 1]
    table = np.eye(2)[codes]
    forms = [codes, np.array(codes), dict(enumerate(codes)), codes.__getitem__, table, table.tolist()]
    forms += [pd.Series(codes)[::-1], pd.DataFrame(table)[::-1], lambda state: {codes[state]: 1.0}]
    truth = mk.evaluate(mdp, [mdp.actions[code] for code in codes]).start_value
    for sensor in forms:
        assert Observed(mdp, sensor).evaluate(mdp.actions.__getitem__).start_value == pytest.approx(truth)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda mdp: Observed(mdp), "Give a sensor"),
        (lambda mdp: Observed(mdp, [0, 1]), "has 2 entries"),
        (lambda mdp: Observed(mdp, "walls"), "Give a function"),
        (lambda mdp: Observed(mdp, {0: "a", 1: "b"}), "no observation for state 2"),
        (lambda mdp: Observed(mdp, np.ones((3, 2))), "sum to 2"),
        (lambda mdp: Observed(mdp, lambda state: {"a": 2, "b": -1}), "probability -1"),
        (lambda mdp: Observed(mdp, lambda state: [state]), "hashable"),
        (lambda mdp: Observed(mdp, lambda state: np.array([state, 1])), "hashable"),
        (lambda mdp: Observed(mdp, [0.0, float("nan"), 1.0]), "nan in state 1"),
        (lambda mdp: Observed("FrozenLake-v1", int), "from_gymnasium"),
        (lambda mdp: StateOracle(mdp, -1), "price"),
        (lambda mdp: StateOracle(StateOracle(mdp)), "only once"),
        (lambda mdp: ActionOracle(mdp, advice="random"), "advice is random"),
        (lambda mdp: Looking(mdp), "no map"),
        (lambda mdp: Looking(SuttonGrid(), directions=["upp"]), "Did you mean 'up'"),
        (lambda mdp: Memory(mdp, 0), "1 or more"),
        (lambda mdp: Memory(SuttonGrid(), 30), "Remember less"),
        (lambda mdp: SuttonGrid("stat"), "Did you mean 'state'"),
        (lambda mdp: SuttonGrid(price=2), "Add an oracle"),
    ],
)
def test_bad_input_is_refused(build, words):
    with pytest.raises(mk.ModelError, match=words):
        build(mk.worlds.forest())


def test_a_files_observations_follow_its_actions(tmp_path):
    (path := tmp_path / "tiger.pomdp").write_text(TIGER)
    mdp, policy = mk.load(path), {"left": "open", "right": "listen"}
    # For each side of the tiger, a system for the values after hearing left and right.
    systems = [np.array([[0.75, -0.25], [-0.5 * heard, 1 - 0.5 * (1 - heard)]]) for heard in (0.8, 0.2)]
    values = [np.linalg.solve(system, [paid, 0]) for system, paid in zip(systems, (1, -1), strict=True)]
    after_listening = (values[0] @ [0.8, 0.2] + values[1] @ [0.2, 0.8]) / 2
    assert Observed(mdp, after="listen").evaluate(policy).start_value == pytest.approx(after_listening)
    assert Observed(mdp).evaluate(policy | {"start": "listen"}).start_value == pytest.approx(after_listening / 2)
    assert ("start", "listen", "left") in Memory(mdp).states


@pytest.mark.parametrize("name", ["4x3.pomdp", "cheese.pomdp", "hallway.original.pomdp"])
def test_memoryless_sarsa_on_public_files(data, name):
    mdp = mk.load(data / "cassandra" / name)
    world, agent = Observed(mdp), mk.Sarsa(alpha=mk.LinearDecay(0.1, over=3e5), epsilon=0.1, trace=0.9)
    run = mk.learn(world, agent, steps=300_000, seed=0)
    value, tried = mk.evaluate(world, run).start_value, mk.simulate(world, run, episodes=1000, seed=0)
    assert abs(value - tried.mean) < 4.5 * tried.standard_error + 1e-6
    assert value <= mk.best_memoryless(world, max_nodes=5).bound + 1e-6 <= mk.solve(mdp).start_value


def test_a_look_returns_what_lies_there():
    mdp = SuttonGrid().underlying.replace(start=(4, 4))

    def seen(direction, **options):
        world = Looking(Observed(mdp), 0.5, directions=8, **options)
        env = mk.to_gymnasium(world)
        env.reset(seed=0)
        observation, reward, *_ = env.step(world.actions.index(f"look {direction}"))
        assert (reward, world.states[env.step(world.actions.index("left"))[0]]) == (-0.5, 1)
        return world.states[observation]

    assert [seen(way)[2] for way in ("up", "right", "down", "left", "up-left")] == [128, "wall", 228, 1, 9]
    assert seen("left", sees="distance") == ("look", "left", 4, 16)


def test_legal_actions_tell_states_apart():
    gambler = mk.worlds.gambler(4)
    with pytest.warns(UserWarning, match="different actions"):
        world = Observed(gambler, lambda capital: "any")
    run = mk.learn(world, AGENT, steps=5000, seed=0)
    assert len(world.states) == 3  # two sets of stakes, and the ends
    assert mk.best_memoryless(world).start_value == pytest.approx(mk.solve(gambler).start_value)
    assert world.evaluate(run).start_value <= mk.solve(gambler).start_value + 1e-9


@pytest.mark.parametrize("memory", [0, 1])
def test_runs_are_saved_carried_on_and_the_same_under_gymnasium(memory, tmp_path):
    world = SuttonGrid("state", look=True, memory=memory)
    whole = mk.learn(world, AGENT, steps=3000, seed=1)
    mk.save(mk.learn(world, AGENT, steps=1001, seed=1), tmp_path / "run.npz")
    later = mk.learn(pickle.loads(pickle.dumps(world)), mk.load(tmp_path / "run.npz"), steps=1999)
    outside = mk.learn(mk.to_gymnasium(world), AGENT, steps=3000, seed=1, discount=0.9)
    assert (later.q == whole.q).all()
    assert (outside.q == whole.q).all()
    assert world.evaluate(outside).start_value == world.evaluate(later).start_value


def test_memory_lets_a_learnt_model_find_the_goal():
    agent = mk.ModelBased(growth=2, epsilon=0.2)
    steps = [
        w.evaluate(mk.learn(w, agent, steps=100_000, seed=0)).total_steps for w in (SuttonGrid(), SuttonGrid(memory=2))
    ]
    assert steps[0] == np.inf
    assert steps[1] <= 420


class Ring(NamedTuple):
    place: np.ndarray

    def reset(self, random):
        self.place[0] = 0
        return 0

    def step(self, action, random):
        self.place[0] = (self.place[0] + 1) % 4
        return self.place[0], 0.0, False, False


def test_a_simulator_can_be_observed_and_remembered_but_not_scored():
    ring = mk.worlds.World(Ring(np.zeros(1, int)), states=4, actions=["go"], discount=0.9)
    world = Memory(Observed(ring, "aaab".__getitem__), 1)
    steps = mk.learn(world, AGENT, steps=4, keep_experience=True).experience
    assert steps.state.tolist() == [("a",), ("a", "go", "a"), ("a", "go", "a"), ("a", "go", "b")]
    for needs_a_model in (lambda: mk.evaluate(world, "random"), lambda: StateOracle(world), lambda: mk.aliasing(ring)):
        with pytest.raises(mk.ModelError, match="simulator"):
            needs_a_model()
