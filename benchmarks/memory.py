"""Peak memory on large sparse models, each in a process of its own.

    python benchmarks/memory.py [forest] [random_moves] [queue] [stages]

Linux only: the peak is reset once the input arrays exist, so that it counts what building and solving add.
"""

import multiprocessing
import re
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import mdpkit as mk


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def matrix(successor, probability):
    n_rows, width = successor.shape
    data = np.broadcast_to(probability, successor.shape).flatten()
    first = np.arange(n_rows + 1, dtype=np.int32) * np.int32(width)
    return sparse.csr_array((data, successor.astype(np.int32).ravel(), first), (n_rows, successor.max() + 1))


def forest(n):
    """A matrix for each action, discounted."""
    ages = np.arange(n)
    wait = matrix(np.column_stack([ages * 0, np.minimum(ages + 1, n - 1)]), [0.1, 0.9])
    cut = sparse.csr_array((np.ones(n), np.zeros(n, np.int32), np.arange(n + 1, dtype=np.int32)), (n, n))
    paid = np.column_stack([4.0 * (ages == n - 1), np.minimum(ages, 1) + 1.0 * (ages == n - 1)])
    return [wait, cut, paid], lambda: mk.solve(mk.from_arrays([wait, cut], paid, discount=0.99))


def pairs(n, successor, probability, paid, **settings):
    state, action = np.divmod(np.arange(len(paid)), len(paid) // n)
    moves = matrix(successor, probability)
    return [state, action, moves, paid], lambda: mk.solve(mk.from_pairs(state, action, moves, paid, **settings))


def random_moves(n):
    """Pairs, with outcomes anywhere."""
    random = np.random.default_rng(0)
    return pairs(n, random.integers(n, size=(2 * n, 4)), [0.4, 0.3, 0.2, 0.1], random.random(2 * n), discount=0.95)


def queue(n):
    """Pairs, undiscounted: empty a queue slowly and cheaply, or fast."""
    length = np.repeat(np.arange(n), 2)
    successor = np.column_stack([np.maximum(length - 1, 0), np.minimum(length + 1, n - 1)])
    cost = 1 + length / n + np.tile([0, 1.5], n)
    return pairs(n, successor, np.tile([[0.7, 0.3], [0.9, 0.1]], (n, 1)), cost, terminal=[0], minimize=True)


def stages(n):
    """1,000 steps of a tenth as many states, with a policy that changes at every step."""
    n //= 10
    random = np.random.default_rng(0)
    successor = (np.repeat(np.arange(n), 2)[:, None] + np.tile([[1], [2]], (n, 1))) % n
    state, action, moves, paid = inputs = pairs(n, successor, [1.0], random.random(2 * n))[0]
    return inputs, lambda: mk.solve(mk.from_pairs(state, action, moves, paid), horizon=1000)


def measure(family, n):
    family(200_000)[1]()  # loads the compiled code
    inputs, job = family(n)
    arrays = [part for x in inputs for part in ([x.data, x.indices, x.indptr] if sparse.issparse(x) else [x])]
    size, before = sum(array.nbytes for array in arrays), resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    began = time.perf_counter()
    best = job()
    seconds, added = time.perf_counter() - began, resident("VmHWM") - before
    print(
        f"{family.__name__:13}{best.mdp.n_states:11,} states {seconds:6.1f} s   input {size / 1e9:.2f} GB   "
        f"added {added / 1e9:.2f} GB, {added / size:.1f}x   process {resident('VmHWM') / 1e9:.2f} GB",
        flush=True,
    )


if __name__ == "__main__":
    for family in (forest, random_moves, queue, stages):
        if sys.argv[1:] and family.__name__ not in sys.argv[1:]:
            continue
        process = multiprocessing.Process(target=measure, args=(family, 10**7))
        process.start()
        process.join()
