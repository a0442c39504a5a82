"""What docs/migrating.md says of pymdptoolbox and QuantEcon, where they are installed."""

import numpy as np
import pytest

import mdpkit as mk

R = [[5, 10], [-1, -np.inf]]
Q = [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]


def same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


@pytest.fixture
def toolbox():
    """Runs one of its solvers on its own forest."""
    solvers, example = pytest.importorskip("mdptoolbox.mdp"), pytest.importorskip("mdptoolbox.example")

    def run(name, *arguments, **options):
        solver = getattr(solvers, name)(*example.forest(3, 4, 2, 0.1), *arguments, **options)
        solver.run()
        return solver

    return run


@pytest.fixture
def markov():
    return pytest.importorskip("quantecon.markov")


def test_pymdptoolbox_call_for_call(toolbox):
    mdp = mk.worlds.forest(3, wait_reward=4, cut_reward=2, fire=0.1)
    theirs, ours = toolbox("PolicyIteration", 0.9, policy0=[1, 1, 1]), mk.solve(mdp, mk.PolicyIteration([1, 1, 1]))
    same(ours.values, theirs.V)
    assert (tuple(ours.policy), ours.iterations) == (theirs.policy, theirs.iter)

    theirs, ours = toolbox("FiniteHorizon", 0.9, 3, [9, 2, 3]), mk.solve(mdp, horizon=3, terminal_values=[9, 2, 3])
    for step in range(3):
        same(ours.stage(step).values, theirs.V[:, step])
        same(ours.stage_policy(step), theirs.policy[:, step])

    theirs, ours = toolbox("RelativeValueIteration"), mk.solve(mdp, average=True)
    same(ours.start_value, theirs.average_reward)
    same(np.diff(ours.bias), np.diff(theirs.V))


def test_pymdptoolbox_stops_short_of_the_values(toolbox):
    theirs = toolbox("ValueIteration", 0.9)
    assert theirs.iter == 4
    same(mk.solve(mk.worlds.forest(), mk.ValueIteration(), keep_values=True).history[3].values, theirs.V)
    names = "ValueIteration", "PolicyIterationModified", "ValueIterationGS"
    assert [round(toolbox(name, 0.9).V[0], 2) for name in names] == [5.05, 21.81, 25.58]


def test_quantecon_call_for_call(markov):
    ddp, mdp = markov.DiscreteDP(R, Q, 0.95), mk.from_arrays(Q, R, axes="san", discount=0.95)
    theirs, ours = ddp.solve(), mk.solve(mdp, "policy_iteration")
    same(ours.values, theirs.v)
    same(ours.policy, theirs.sigma)
    same(mk.MarkovChain(mdp, ours).matrix.toarray(), theirs.mc.P)
    same(mk.evaluate(mdp, [1, 0]).values, ddp.evaluate_policy([1, 0]))

    values = np.array([1.0, 2.0])
    step = mk.solve(mdp, horizon=1, terminal_values=values)
    same(step.values, ddp.bellman_operator(values))
    same(step.policy, ddp.compute_greedy(values))
    same(mk.solve(mdp, horizon=4, terminal_values=values).values, markov.backward_induction(ddp, 4, values)[0][0])


def test_quantecon_differences(markov):
    theirs = markov.DiscreteDP(R, Q, 0.95).solve("value_iteration", epsilon=0.01)
    rule = mk.ValueIteration(stop_at_change=0.01 * 0.05 / 1.9)
    ours = mk.solve(mk.from_arrays(Q, R, axes="san", discount=0.95), rule)
    same(ours.values, theirs.v)
    assert ours.iterations == theirs.num_iter + 1

    capped = markov.DiscreteDP(R, Q, 0.999).solve("value_iteration")
    assert (capped.num_iter, round(capped.v[1])) == (250, -222)

    gapped = [0, 0, 1], [1, 3, 1], [(0.5, 0.5), (0, 1), (0, 1)], [5, 10, -1]
    ours = mk.solve(mk.from_pairs(*gapped, discount=0.9))
    sigma = markov.DiscreteDP(gapped[3], gapped[2], 0.9, *gapped[:2]).solve().sigma
    assert [ours.action(0), ours.action(1)] == list(sigma) != list(ours.policy)
