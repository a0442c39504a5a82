"""Equal rows of long columns of codes, found and summed in time proportional to their length."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import Floats, Indices
from mdpkit.foundations.compiling import kernel


def group(columns: list[tuple[Indices, int]]) -> tuple[Indices, Indices]:
    """An example of each distinct row, in sorted order, and which of them each row is.

    Each column comes with a number that all its codes are below.
    """
    keys, size = columns[0][0].astype(np.int64), columns[0][1]
    for codes, count in columns[1:]:
        if size * count >= 2**63:
            example, which = _ranked(keys, size)
            keys, size = which.astype(np.int64), len(example)
        keys *= count
        keys += codes
        size *= count
    return _ranked(keys, size)


def _ranked(keys: NDArray[np.int64], size: int) -> tuple[Indices, Indices]:
    import pandas as pd

    codes, found = pd.factorize(keys)
    rank = np.empty(len(found), np.uint32)
    rank[np.argsort(found)] = np.arange(len(found), dtype=np.uint32)
    which, example = rank[codes], np.empty(len(found), np.uint32)
    example[which] = np.arange(len(which), dtype=np.uint32)
    return example, which


def sums(which: Indices, values: Floats, n_groups: int) -> tuple[Floats, Floats]:
    """The size and the mean of each group. The mean of equal values is exactly that value."""
    table = np.zeros((n_groups, 3))
    _sums(which, values, table)
    count, base, excess = table.T
    return count.copy(), base + excess / np.maximum(count, 1)


@kernel
def _sums(which: Indices, values: Floats, table: Floats) -> None:
    for row in range(len(which)):
        at = which[row]
        if table[at, 0] == 0:
            table[at, 1] = values[row]
        table[at, 0] += 1
        table[at, 2] += values[row] - table[at, 1]
