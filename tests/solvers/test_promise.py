"""The promise, against every policy of small random models in exact fractions.

Set SEEDS in the environment to try more of them.
"""

import os
import random
from fractions import Fraction
from math import inf
from statistics import median_low

import pytest

import mdpkit as mk
from tests.exact import Model, Undefined

SEEDS = range(int(os.environ.get("SEEDS", 40)))
METHODS = [
    None,
    mk.ValueIteration(),
    mk.GaussSeidel(),
    mk.PolicyIteration(),
    mk.ModifiedPolicyIteration(),
    mk.LinearProgram(),
    mk.PolicyIteration(policy="random"),
    mk.PolicyIteration(policy="random", evaluation_sweeps=3),
]
FINITE_METHODS = [None, mk.PolicyIteration(), mk.LinearProgram()]
REWARDS = {
    "mixed": [0, 0, 1, -1, -2, -3.7, 0.3],
    "gains": [0, 0, 0, 0, 1],
    "costs": [0, -1, -1, -0.1, -5],
    "tiny": [0, 1e-12, -3e-12, -7e-12],
    "penalty": [-1, -0.3, 0, -1e10],
}


def build(model, **settings):
    starts = dict.fromkeys(model.table, 1 / model.n)
    return mk.from_function(
        lambda state, action: model.table[state][action],
        start=starts,
        actions=model.table.get,
        terminal=model.terminal,
        **settings,
    )


def best(model, value, pick=max):
    scores = [value(policy) for policy in model.policies()]
    return {state: pick(score[state] for score in scores) for state in model.table}


def policy_of(model, solution):
    """In a state that the question makes terminal, any action does."""
    actions = {state: solution.action(state) for state in model.table if model.table[state]}
    return {state: {min(model.table[state]) if a is None else a: 1} for state, a in actions.items()}


def random_policy(model, seed):
    draw, shares = random.Random(seed), {1: [1], 2: [0.25, 0.75], 3: [0.5, 0.125, 0.375]}
    picked = {s: draw.sample(list(offers), draw.randint(1, len(offers))) for s, offers in model.table.items() if offers}
    return {s: dict(zip(actions, map(Fraction, shares[len(actions)]), strict=True)) for s, actions in picked.items()}


def assert_near(values, truth, bound, states):
    for state in states:
        if inf in (abs(truth[state]), abs(values[state])):
            assert values[state] == truth[state]
        else:
            assert abs(Fraction(values[state]) - truth[state]) <= Fraction(bound)


def assert_promise(model, solution, truth, value):
    assert_near(solution.values, truth, solution.error_bound, model.table)
    assert_near(value(policy_of(model, solution)), truth, 2 * solution.error_bound, model.table)


def assert_default_bound(model, solution, truth):
    sizes = [abs(truth[state]) for state in model.table if 0 < abs(truth[state]) < inf]
    if sizes:
        assert solution.error_bound <= max(1e-8 * median_low(sizes), 1e-14 * max(sizes))


def refused_rightly(model, error):
    """An error is right if some policy has no total, or if none can end."""
    try:
        scores = [model.total(policy, 1) for policy in model.policies()]
    except Undefined:
        return True
    return "can ever end" in str(error) and all(abs(score[s]) == inf for score in scores for s in model.table)


@pytest.mark.parametrize("rewards", REWARDS)
@pytest.mark.parametrize("discount", [0, 0.5, 0.95, 0.999999, 1 - 2**-40])
def test_discounted(rewards, discount):
    for seed in SEEDS:
        model = Model(
            seed, REWARDS[rewards], durations=[1, 2, 3] if seed % 4 == 0 and discount < 0.99 else [1], may_end=seed % 3
        )
        mdp, value = build(model, discount=discount), lambda policy, model=model: model.total(policy, discount)
        truth = best(model, value)
        for method in METHODS if discount < 0.99 else FINITE_METHODS:
            solution = mk.solve(mdp, method)
            assert_promise(model, solution, truth, value)
            if mdp.store.duration is None:
                assert_default_bound(model, solution, truth)


@pytest.mark.parametrize("rewards", REWARDS)
def test_undiscounted(rewards):
    solved = 0
    for seed in range(3 * len(SEEDS)):
        model = Model(seed, REWARDS[rewards])
        mdp, value = build(model), lambda policy, model=model: model.total(policy, 1)
        try:
            mk.solve(mdp)
            truth = best(model, value)
        except mk.ModelError as error:
            assert refused_rightly(model, error)  # noqa: PT017
            continue
        except Undefined:  # a policy that is not the best has no total
            continue
        solved += 1
        for method in METHODS:
            try:
                solution = mk.solve(
                    mdp,
                    method,
                    initial=random.Random(seed).uniform(-9, 9) * abs(REWARDS[rewards][1]) if seed % 5 == 0 else None,
                    max_iterations=3000,
                )
                assert_default_bound(model, solution, truth)
            except mk.NotConverged as error:
                assert method not in FINITE_METHODS
                solution = error.solution
            if solution.error_bound < inf:
                assert_promise(model, solution, truth, value)
    assert solved > 2 * len(SEEDS)


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("method", [mk.ValueIteration, mk.GaussSeidel])
def test_a_loose_stop_still_has_a_true_bound(discount, method):
    proven = 0
    for seed in SEEDS:
        model = Model(seed, REWARDS["costs" if seed % 2 else "gains"])
        if discount == 1 and not model.terminal:
            continue
        value = lambda policy, model=model: model.total(policy, discount)  # noqa: E731
        solution = mk.solve(build(model, discount=discount), method(stop_at_change=0.03))
        if solution.error_bound < inf:
            proven += 1
            assert_promise(model, solution, best(model, value), value)
    assert proven > len(SEEDS) / 5


@pytest.mark.parametrize("rewards", REWARDS)
@pytest.mark.parametrize("durations", [[1], [1, 2, 5], [0, 1, 1, 3]])
def test_average(rewards, durations):
    for seed in SEEDS:
        model = Model(seed, REWARDS[rewards], durations, may_end=seed % 3 == 0)
        mdp = build(model)
        try:
            truth = best(model, model.average)
        except Undefined:
            with pytest.raises(mk.ModelError, match="takes no time"):
                mk.solve(mdp, average=True)
            continue
        for method in [*FINITE_METHODS, mk.ValueIteration(), mk.ModifiedPolicyIteration()][
            : 3 if rewards == "penalty" else 5
        ]:
            solution = mk.solve(mdp, method, average=True)
            assert_promise(model, solution, truth, model.average)
            assert solution.error_bound <= 1e-7 * max(map(abs, REWARDS[rewards]))
        policy = random_policy(model, seed)
        solution = mk.evaluate(mdp, policy, average=True)
        assert_near(solution.values, model.average(policy), solution.error_bound, model.table)


@pytest.mark.parametrize("discount", [0, 0.9, 1])
def test_horizon(discount):
    for seed in SEEDS:
        model = Model(seed, REWARDS["mixed"], durations=[1, 2] if seed % 2 else [1])
        mdp, everything = build(model, discount=discount), list(model.policies())
        solution, truth = mk.solve(mdp, horizon=4), model.steps([everything] * 4, discount)
        assert solution.error_bound < 1e-10
        assert_near(solution.values, truth, solution.error_bound, model.table)
        stages = [solution.stage(step) for step in range(4)]
        earned = model.steps([[policy_of(model, stage)] for stage in stages], discount)
        assert_near(earned, truth, 2 * solution.error_bound, model.table)
        assert_near(stages[2].values, model.steps([everything] * 2, discount), stages[2].error_bound, model.table)
        replayed = mk.evaluate(mdp, solution, horizon=4)
        assert_near(replayed.values, earned, replayed.error_bound, model.table)
        policy = random_policy(model, seed)
        solution = mk.evaluate(mdp, policy, horizon=3)
        assert_near(solution.values, model.steps([[policy]] * 3, discount), solution.error_bound, model.table)


@pytest.mark.parametrize("paid", [False, True])
@pytest.mark.parametrize("minimize", [False, True])
def test_goals(paid, minimize):
    for seed in range(2 * len(SEEDS)):
        model = Model(seed, [0, 0, 1, 2.5], may_end=False)
        goal, avoid = model.n - 1, 1 if model.n > 3 and not paid else None
        if model.n > 2 and seed % 2:
            model.terminal[0], model.table[0] = 0, {}
        mdp = build(model)
        mdp = (
            mdp.until([goal], minimize=minimize)
            if paid
            else mdp.reach([goal], avoid=avoid and [avoid], minimize=minimize)
        )
        value = lambda policy, model=model, goal=goal, avoid=avoid: model.to_goal(policy, goal, avoid, paid)  # noqa: E731
        truth = best(model, value, min if minimize else max)
        for method in METHODS:
            assert_promise(model, mk.solve(mdp, method), truth, value)


@pytest.mark.parametrize("rewards", REWARDS)
@pytest.mark.parametrize("discount", [0.9, 0.999999, 1])
def test_evaluating_a_random_policy(rewards, discount):
    for seed in SEEDS:
        model = Model(seed, REWARDS[rewards])
        mdp, policy = build(model, discount=discount), random_policy(model, seed)
        try:
            truth = model.total(policy, discount)
        except Undefined:
            with pytest.raises(mk.ModelError):
                mk.evaluate(mdp, policy)
            continue
        try:
            solution = mk.evaluate(mdp, policy)
        except mk.ModelError as error:
            assert refused_rightly(model, error)  # noqa: PT017
        else:
            assert_near(solution.values, truth, solution.error_bound, model.table)
