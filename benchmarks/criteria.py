"""Goals, horizons and averages, each beside its fastest peer, with the answers checked against each other.

    python benchmarks/criteria.py [goals] [horizon] [average]

Only solving is timed, best of up to five runs, except that `until` and `reach` count as part of mdpkit's time.
"""

import gzip
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import mdpkit as mk

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.solvers.test_public_models import questions

DATA = Path(__file__).parents[2] / "shared" / "data"


def fastest(job, prepare=lambda: None):
    times = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 3):
        prepare()
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def report(name, peer, theirs, ours):
    print(f"{name:62.62} {peer:10}{theirs:8.3f} s   mdpkit{ours:8.3f} s {theirs / ours:6.1f}x", flush=True)


def goals():
    """The QComp questions, against Storm's sound mode at its default precision of 1e-6."""
    import stormpy

    totals = np.zeros(2)
    for entry, reward, ask in questions(DATA):
        if "QComp" not in entry["source"] or "haddad" in entry["file"]:  # Storm's sound mode does not finish those
            continue
        path = DATA / entry["file"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.drn").write_bytes(
                gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            )
            model = stormpy.build_model_from_drn(str(Path(folder, "model.drn")))
        formula, sound, mdp = (
            stormpy.parse_properties(entry["question"])[0],
            stormpy.environments.sound(),
            mk.load(path, reward=reward),
        )
        theirs, found = fastest(lambda: stormpy.model_checking(model, formula, environment=sound))  # noqa: B023
        ours, best = fastest(lambda: mk.solve(ask(mdp)))  # noqa: B023
        np.testing.assert_allclose(
            [best.start_value, found.get_value_vector()[mdp.start.argmax()]], entry["answer"], rtol=2e-6
        )
        report(f"{path.name.split('.')[0]} {entry['question']}", "Storm", theirs, ours)
        totals += theirs, ours
    report("all goals", "Storm", *totals)


def models():
    yield "forest, 200,000 states", mk.worlds.forest(200_000)
    yield "garnet, 20,000 x 10 x 10", mk.worlds.garnet(20_000, 10, 10)
    yield "inventory, 300 levels", mk.worlds.inventory(300, demand=20)
    yield "machine replacement, 5,000 levels", mk.worlds.machine_replacement(5000, running_cost=0.001)


def as_pairs(mdp):
    store = mdp.store
    first, successor, probability = store.rows
    moves = sparse.csr_matrix(
        (probability, successor.astype(np.int32), first.astype(np.int32)), (len(first) - 1, mdp.n_states)
    )
    return store.state.astype(int), store.action.astype(int), moves[store.row], mdp.sign * store.reward


def horizon(steps=100):
    from quantecon.markov import DiscreteDP, backward_induction

    for name, mdp in models():
        state, action, moves, paid = as_pairs(mdp)
        problem = DiscreteDP(paid, moves, mdp.discount, state, action)
        same = mk.from_pairs(state, action, moves, paid, discount=mdp.discount)
        theirs, (values, _) = fastest(lambda: backward_induction(problem, steps))  # noqa: B023
        ours, best = fastest(lambda: mk.solve(same, horizon=steps))  # noqa: B023
        np.testing.assert_allclose(best.values, values[0], rtol=1e-9)
        report(f"horizon {steps}: {name}", "QuantEcon", theirs, ours)


def average():
    """Against each of mdpsolver's methods, with and without its threads, to 1e-6."""
    for name, mdp in itertools.islice(models(), 3):  # on the last, mdpsolver's six settings take many minutes
        state, action, moves, paid = as_pairs(mdp)
        same = mk.from_pairs(state, action, moves, paid)
        ours, best = fastest(lambda: mk.solve(same, average=True, tolerance=1e-6))  # noqa: B023
        timed = {}
        for method in ("mpi", "pi", "vi"):
            for parallel in (True, False):
                seconds, policy = _mdpsolver(state, moves, paid, method, parallel)
                earned = mk.evaluate(
                    same, action[np.searchsorted(state, np.arange(mdp.n_states)) + policy], average=True
                )
                np.testing.assert_allclose(earned.values, best.values, atol=1e-5)
                timed[f"{method}{', threads' * parallel}"] = seconds
        setting = min(timed, key=timed.get)
        report(f"average: {name} ({setting})", "mdpsolver", timed[setting], ours)


def _mdpsolver(state, moves, paid, method, parallel):
    import mdpsolver

    def by_state(items):
        first = np.searchsorted(state, np.arange(state[-1] + 2)).tolist()
        return [items[begin:end] for begin, end in itertools.pairwise(first)]

    def by_pair(entries):
        entries = entries.tolist()
        return by_state([entries[begin:end] for begin, end in itertools.pairwise(moves.indptr.tolist())])

    tables = {
        "rewards": by_state(paid.tolist()),
        "tranMatProbs": by_pair(moves.data),
        "tranMatColumns": by_pair(moves.indices),
    }
    solver = []

    def prepare():  # a model that has been solved would start from its answer
        solver[:] = [mdpsolver.model()]
        solver[0].mdp(discount=0.99, **tables)

    seconds, _ = fastest(
        lambda: solver[0].solve(algorithm=method, tolerance=1e-6, criterion="average", parallel=parallel), prepare
    )
    return seconds, np.array(solver[0].getPolicy())


if __name__ == "__main__":
    for part in sys.argv[1:] or ["goals", "horizon", "average"]:
        {"goals": goals, "horizon": horizon, "average": average}[part]()
