"""The other solvers. Each setting loads a model, untimed, and returns what to do before a run and the run itself."""

import itertools
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import mdpkit as mk
from benchmarks.timing import apart, fastest, within


def nothing():
    pass


def discrete_dp(model, dense=False):
    """QuantEcon's model: its sparse form, or its dense one with three axes."""
    from quantecon.markov import DiscreteDP

    with warnings.catch_warnings(action="ignore"):
        problem = DiscreteDP(model.reward, model.moves, min(model.discount, 1 - 1e-12), model.state, model.action)
        return problem.to_product_form() if dense else problem


def quantecon(model, tolerance, method, dense=False, **options):
    problem = discrete_dp(model, dense)
    # It refuses a discount of 1, and then has no rule to stop by. So it is given one that is a little too lax.
    epsilon = 2 * tolerance if model.discount < 1 else 1e11 * tolerance
    return nothing, lambda: problem.solve(method, epsilon=epsilon, max_iter=10**7, **options).v


def check(model, values):
    """Raise unless these are QuantEcon's values, in some order: a builder or reader may sort the states by name."""
    expected = quantecon(model, 1e-7, "mpi")[1]()
    np.testing.assert_allclose(np.sort(values), np.sort(expected), rtol=1e-5, atol=1e-5)


def storm(model, tolerance):
    """Sound mode. Rewards must have one sign, and discounting becomes a chance of ending."""
    import stormpy
    from scipy import sparse

    n, (state, action, moves, reward, discount) = model.moves.shape[1], model
    shift, goal = (reward.max(), n) if discount < 1 else (0.0, n - 1)
    sign = -1 if (reward <= shift).all() else 1
    moves = sparse.hstack([discount * moves, np.full((len(state), 1), 1 - discount)], "csr")
    mdp = mk.from_pairs(state, action, moves, sign * (reward - shift), labels={"goal": [goal]}, start=0)
    with tempfile.TemporaryDirectory() as folder:
        mk.save(mdp, path := Path(folder, "model.drn"))
        loaded = stormpy.build_model_from_drn(str(path))
    question = stormpy.parse_properties(f'R{"min" if sign < 0 else "max"}=? [F "goal"]')[0]
    sound, offset = stormpy.environments.sound(), shift / (1 - discount) if discount < 1 else 0.0

    def run():
        return (
            offset + sign * np.array(stormpy.model_checking(loaded, question, environment=sound).get_value_vector())[:n]
        )

    return nothing, run


def mdpsolver(model, tolerance, algorithm, answer="getValueVector", **options):
    import mdpsolver

    def grouped(items, first):
        return [items[begin:end] for begin, end in itertools.pairwise(first.tolist())]

    moves, solver = model.moves, []
    first = np.searchsorted(model.state, np.arange(moves.shape[1] + 1))
    tables = {
        "rewards": grouped(model.reward.tolist(), first),
        "tranMatProbs": grouped(grouped(moves.data.tolist(), moves.indptr), first),
        "tranMatColumns": grouped(grouped(moves.indices.tolist(), moves.indptr), first),
    }

    def prepare():  # a model that has been solved would start from its answer
        solver[:] = [mdpsolver.model()]
        solver[0].mdp(discount=model.discount, **tables)

    def run():
        solver[0].solve(algorithm=algorithm, tolerance=tolerance, **options)
        return getattr(solver[0], answer)()

    return prepare, run


def pymdptoolbox(model, tolerance):
    """Exact policy iteration, since its other methods return values that are off by a constant."""
    from mdptoolbox.mdp import PolicyIteration

    n, n_actions, solver = model.moves.shape[1], model.action.max() + 1, []
    pair = np.repeat(np.searchsorted(model.state, np.arange(n))[:, None], n_actions, axis=1)
    pair[model.state, model.action] = np.arange(len(model.state))  # an unavailable action copies an available one
    moves = np.stack([model.moves[column].toarray() for column in pair.T])

    def prepare():
        solver[:] = [PolicyIteration(moves, model.reward[pair], model.discount)]

    return prepare, lambda: solver[0].run() or solver[0].V


def settings(model):
    """Those that can take the model, the likeliest to win first."""
    if model.discount == 1:
        return {"Storm": storm, "QuantEcon vi": partial(quantecon, method="vi")}
    found = {f"QuantEcon mpi {k}": partial(quantecon, method="mpi", k=k) for k in (20, 5, 100)}
    found |= {f"QuantEcon {method}": partial(quantecon, method=method) for method in ("pi", "vi")}
    for algorithm, parallel in itertools.product(("mpi", "pi"), (True, False)):
        found[f"mdpsolver {algorithm}{' threads' * parallel}"] = partial(
            mdpsolver, algorithm=algorithm, parallel=parallel
        )
    found["Storm"] = storm
    if model.moves.shape[1] ** 2 * (model.action.max() + 1) < 10**8:
        found["pymdptoolbox"] = pymdptoolbox
    return found


def race(contenders, right, limit=60.0):
    """The fastest of `contenders` whose answer is `right`, and its time. Each is stopped once it cannot win."""
    winner = None

    def attempt(load):
        prepare, run = load()
        return fastest(run, lambda: (prepare(), within(1.5 * limit + 0.05)()))

    for name, load in contenders.items():
        if (found := apart(partial(attempt, load))) and found[0] < limit and right(np.asarray(found[1])):
            winner, limit = name, found[0]
    return winner, limit
