"""What building and solving add to the memory of their input arrays, at 10 million states."""

from functools import partial, update_wrapper

import numpy as np
from scipy import sparse

import mdpkit as mk
from benchmarks.timing import duration, main, measured, megabytes, row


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


def measure(family, scale):
    family(200_000)[1]()  # loads the compiled code
    inputs, job = family(round(10**7 * scale))
    arrays = [part for x in inputs for part in ([x.data, x.indices, x.indptr] if sparse.issparse(x) else [x])]
    size, (seconds, added, best) = sum(array.nbytes for array in arrays), measured(job)
    cells = {"model": family.__name__, "states": f"{best.mdp.n_states:,}", "time": duration(seconds)}
    row(cells | {"input": megabytes(size), "peak added": megabytes(added), "over the input": f"{added / size:.1f}x"})


if __name__ == "__main__":
    main(*(update_wrapper(partial(measure, family), family) for family in (forest, queue, stages, random_moves)))
