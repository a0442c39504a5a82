"""Warm solves of 100 states beside QuantEcon's best setting, and solving again after a change of rewards."""

import itertools
from functools import partial

import numpy as np

import mdpkit as mk
from benchmarks import peers, samples
from benchmarks.families import FAMILIES
from benchmarks.solving import build
from benchmarks.timing import duration, fastest, main, report, row


def often(prepare, run):
    """Runs this short need many tries."""
    return min((fastest(run, prepare) for _ in range(10)), key=lambda found: found[0])


def race(name, model):
    tolerance, held = 1e-6 * np.abs(mk.solve(build(model)).values).max(), []
    ours, best = often(lambda: held.append(build(model)), lambda: mk.solve(held.pop(), tolerance=tolerance))
    times = {}
    for method, dense in itertools.product(("mpi", "pi"), (False, True)):
        seconds, values = often(*peers.quantecon(model, tolerance, method, dense))
        np.testing.assert_allclose(values, best.values, rtol=0, atol=4 * tolerance)
        times[f"QuantEcon {method}, {'dense' if dense else 'sparse'}"] = seconds
    peer = min(times, key=times.get)
    report(name, peer, times[peer], ours, f"building takes {duration(often(peers.nothing, partial(build, model))[0])}")


def small(scale):
    mk.solve(build(samples.garnet(20_000)))  # warm: the kernels are compiled
    race("garnet, 4 actions of 5 outcomes", samples.garnet(100))
    race("garnet, 10 actions of full rows", samples.garnet(100, 10, 500))
    race("garnet, 50 actions of 2 outcomes, discount 0.999", samples.garnet(100, 50, 2, 0.999))
    race("forest", samples.of(mk.worlds.forest(100)))
    race("inventory", samples.of(mk.worlds.inventory(99)))
    race("pendulum", FAMILIES["pendulum"](1 / 400))
    race("growth", FAMILIES["growth"](1 / 225))


def repeat(name, model):
    """Each reward changes by about 1%. The cold solve builds its model too."""
    last = mk.solve(mdp := build(model))
    changed = model._replace(reward=model.reward * np.random.default_rng(0).uniform(0.99, 1.01, len(model.reward)))
    cold, expected = fastest(lambda: mk.solve(build(changed)))
    warm, found = fastest(lambda: mk.solve(mdp.replace(rewards=changed.reward), initial=last))
    np.testing.assert_allclose(found.values, expected.values, rtol=0, atol=found.error_bound + expected.error_bound)
    cells = {"model": f"{name}: {mdp.n_states:,} states", "from nothing": duration(cold)}
    row(cells | {"`replace` and `initial=`": duration(warm), "speed-up": f"{cold / warm:.2f}x"})


def again(scale):
    repeat("garnet", samples.garnet(100))
    for name in ("pendulum", "racetrack", "sailing", "bus_engines", "reentrant_line"):
        repeat(name, FAMILIES[name](scale))


if __name__ == "__main__":
    main(small, again)
