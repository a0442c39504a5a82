"""How a comparison scales: over threads, and what a run costs to schedule on processes and on Dask.

python -m benchmarks.compare [threads] [scoring] [processes] [dask]
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import mdpkit as mk
from benchmarks.timing import fastest

LAKE = mk.from_gymnasium("FrozenLake8x8-v1", discount=0.99)
AGENTS = {"Q-learning": mk.QLearning()}


def seconds(*settings):
    return [fastest(partial(mk.compare, LAKE, AGENTS, **options))[0] for options in settings]


def threads():
    for steps in (100_000, 300_000, 1_000_000):
        one, two = seconds(*({"steps": steps, "seeds": 100, "threads": count} for count in (1, 2)))
        print(f"100 seeds of {steps:,} steps: {one:.2f} s on 1 thread, {two:.2f} s on 2, {one / two:.2f}x")


def scoring():
    few, many = seconds(*({"steps": at, "seeds": 100, "threads": 1} for at in ([10_100], range(100, 10_101, 100))))
    print(f"100 seeds, 101 checkpoints: {many:.2f} s, or {(many - few) / 10_000 * 1e6:.0f} µs a checkpoint")


def scheduling(name, executor):
    """Runs of one step, so that nearly all the time is overhead."""
    trivial = {"steps": [1], "seeds": 1000}
    mk.compare(LAKE, AGENTS, steps=100_000, seeds=20, executor=executor)
    local, away = seconds(trivial | {"threads": 1}, trivial | {"executor": executor})
    print(f"{name}, 2 workers: {away:.2f} ms for each empty run, against {local:.2f} ms on 1 thread")


def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        scheduling("Process pool", pool)


def dask():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        scheduling("Dask", client)


if __name__ == "__main__":
    mk.compare(LAKE, AGENTS, steps=100_000, seeds=100)  # compiles
    parts = {part.__name__: part for part in (threads, scoring, processes, dask)}
    for name in sys.argv[1:] or parts:
        parts[name]()
