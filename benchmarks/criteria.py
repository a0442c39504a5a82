"""Goals, horizons, averages, durations and fixed policies, each beside its fastest peer, whose answer must agree."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

import mdpkit as mk
from benchmarks import peers, samples, timing
from benchmarks.families import Model
from benchmarks.questions import questions
from benchmarks.solving import build
from benchmarks.timing import DATA, fastest, has_data, main, report
from mdpkit.foundations.files import read_bytes

LIMIT = 10.0  # seconds, after which a peer is stopped


def goal(entry, reward, ask):
    import stormpy

    Path("model.drn").write_bytes(read_bytes(DATA / entry["file"]))
    model, mdp = stormpy.build_model_from_drn("model.drn"), mk.load("model.drn", reward=reward)
    formula, sound = stormpy.parse_properties(entry["question"])[0], stormpy.environments.sound()
    theirs, found = fastest(lambda: stormpy.model_checking(model, formula, environment=sound), patience=0.5)
    ours, best = fastest(lambda: mk.solve(ask(mdp)), patience=0.5)
    answers = [best.start_value, found.get_value_vector()[mdp.start.argmax()]]
    np.testing.assert_allclose(answers, entry["answer"], rtol=2e-6)
    report(f"{Path(entry['file']).name.split('.')[0]} `{entry['question']}`", "Storm", theirs, ours)
    return theirs, ours


def goals(scale):
    """Storm's sound mode does not finish the Haddad-Monmege chains. mdpkit's time includes `until` and `reach`."""
    if has_data("drn"):
        asked = [each for each in questions(DATA) if "QComp" in each[0]["source"] and "haddad" not in each[0]["file"]]
        for entry, reward, ask in asked:  # compiles, which the small models alone would put off
            mk.solve(ask(mk.load(DATA / entry["file"], reward=reward)))
        report("all together", "Storm", *np.sum([goal(*each) for each in asked], axis=0))


def horizon(model):
    from quantecon.markov import backward_induction

    theirs, (values, _) = fastest(partial(backward_induction, peers.discrete_dp(model), 100))
    ours, best = fastest(partial(mk.solve, build(model), horizon=100))
    np.testing.assert_allclose(best.values, values[0], rtol=1e-9)
    return "QuantEcon", theirs, ours


def fresh(make, job):
    """The time and result of `job` on a model that no run has analysed."""
    held = []
    return fastest(lambda: job(held.pop()), lambda: held.append(make()))


def average(model):
    ours, best = fresh(partial(build, model), partial(mk.solve, average=True, tolerance=1e-6))
    mdp, first = best.mdp, np.searchsorted(model.state, np.arange(model.moves.shape[1]))
    load = partial(peers.mdpsolver, model, 1e-6, answer="getPolicy", criterion="average")
    settings = {
        f"mdpsolver {method}{' threads' * parallel}": partial(load, method, parallel=parallel)
        for method in ("mpi", "pi", "vi")
        for parallel in (True, False)
    }

    def right(policy):
        return np.allclose(mk.evaluate(mdp, model.action[first + policy], average=True).values, best.values, 0, 1e-5)

    return *peers.race(settings, right, LIMIT), ours


def durations(model):
    """Peers have no durations, so they get the same model with the extra discounting as a chance of ending."""
    lasts, n = np.random.default_rng(0).uniform(1, 3, len(model.state)), model.moves.shape[1]
    make = partial(mk.from_pairs, *model[:4], durations=lasts, discount=model.discount)
    tolerance = 1e-6 * np.abs(mk.solve(make()).values).max()
    ours, best = fresh(make, partial(mk.solve, tolerance=tolerance))
    kept = model.discount ** (lasts - 1)
    moves = sparse.bmat([[sparse.diags(kept) @ model.moves, (1 - kept)[:, None]], [None, sparse.eye(1)]], "csr")
    same = Model(
        np.append(model.state, n), np.append(model.action, 0), moves, np.append(model.reward, 0), model.discount
    )
    peers.quantecon(samples.garnet(100), 1.0, "mpi")[1]()  # compiles, here and not in each process that is raced
    settings = {name: partial(load, same, tolerance) for name, load in peers.settings(same).items() if " mpi " in name}
    return *peers.race(settings, lambda found: np.allclose(found[:n], best.values, 0, 4 * tolerance), LIMIT), ours


def evaluation(model):
    """Of the best policy. The peers' time includes picking its rows."""
    best = mk.solve(build(model))
    tolerance, chosen = 1e-6 * np.abs(best.values).max(), np.flatnonzero(model.action == best.policy[model.state])
    ours, found = fresh(partial(build, model), partial(mk.evaluate, policy=best.policy, tolerance=tolerance))

    def by(solver):
        def run():
            return solver(sparse.eye(len(chosen)) - model.discount * model.moves[chosen], model.reward[chosen])

        return peers.nothing, run

    solvers = {
        "SciPy bicgstab": lambda *system: linalg.bicgstab(*system, rtol=1e-7)[0],
        "SciPy gmres": lambda *system: linalg.gmres(*system, rtol=1e-7)[0],
        "SciPy spsolve": linalg.spsolve,
    }
    settings = {name: partial(by, solver) for name, solver in solvers.items()}
    return *peers.race(settings, lambda values: np.allclose(values, found.values, 0, 4 * tolerance), LIMIT), ours


def others(scale):
    models = {
        "forest": samples.of(mk.worlds.forest(round(200_000 * scale))),
        "garnet": samples.garnet(round(20_000 * scale), 10, 10),
        "inventory": samples.of(mk.worlds.inventory(round(300 * scale**0.5), demand=20)),
    }
    for criterion in (horizon, average, durations, evaluation):
        for name, model in models.items():
            peer, *times = criterion(model)
            report(f"{criterion.__name__}: {name}, {model.moves.shape[1]:,} states", peer or "none finished", *times)


def growth(scale):
    """Building and solving together."""

    def kind(model):
        return np.arange(model.moves.shape[1]) % 100

    jobs = {
        "discounted": lambda model: mk.solve(build(model)),
        "total until a goal": lambda model: mk.solve(
            build(model._replace(reward=np.abs(model.reward))).until(kind(model) == 0, minimize=True)
        ),
        "chance of a goal": lambda model: mk.solve(build(model).reach(kind(model) == 0, avoid=kind(model) > 95)),
        "horizon 100": lambda model: mk.solve(build(model), horizon=100),
        "average": lambda model: mk.solve(build(model), average=True),
        "durations": lambda model: mk.solve(mk.from_pairs(*model[:4], durations=1 + model.action, discount=0.95)),
        "evaluation": lambda model: mk.evaluate(build(model), "random"),
    }
    for name, job in jobs.items():
        timing.growth(name, lambda n, job=job: partial(job, samples.garnet(n)), round(100_000 * scale))


if __name__ == "__main__":
    main(goals, others, growth)
