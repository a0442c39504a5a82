"""A copy of a policy's rows, laid out so that a sweep takes four states at once.

Short rows spend most of a sweep starting and ending their loops, and those of one policy lie far apart. A tile holds
the rows of four neighbouring states, interleaved, and padded to one length with outcomes of probability 0.
"""

from __future__ import annotations

import numpy as np

from mdpkit.foundations.arrays import Floats, Index, Indices, offsets
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.storage import Rows
from mdpkit.solvers.problem import Problem, Tables

Outcomes = tuple[np.uint64, np.uint64, np.uint64]  # those of a row: the first, the limit and the stride
LANES = 4
NO_TILES = Rows(np.zeros(1, np.uint32), np.empty(0, np.uint32), np.empty(0))
_WIDEST = 32  # outcomes in the mean row: longer ones are as quick where they are


def room_for(problem: Problem) -> Rows:
    """Tiles that can hold any policy, or none where they would not pay. The last few states may be left over."""
    n, n_rows, outcomes = problem.n_states, len(problem.tables.rows.first) - 1, problem.n_states * problem.mean_row
    fewest_rows = 0.67 * n if outcomes < 8e6 else 2.5 * n  # fewer are shared, or would cost too much memory to copy
    if not 5000 < outcomes < 5e8 or problem.mean_row > _WIDEST or n_rows < fewest_rows:
        return NO_TILES
    widths = np.full(n // LANES, problem.longest_row, np.uint32)
    if problem.longest_row > problem.mean_row + 0.5:
        _measure.spread(len(widths), len(problem.tables.row), problem.tables, widths)
    if LANES * widths.sum(dtype=float) > 2 * outcomes + n:
        return NO_TILES
    first = offsets(LANES * widths)
    return Rows(first, np.zeros(first[-1], np.uint32), np.zeros(first[-1]))


@kernel
def _measure(begin: int, end: int, tables: Tables, widths: Indices) -> None:
    first_choice, first = tables.first_choice, tables.rows.first
    for tile in range(begin, end):
        width = np.uint32(0)
        for choice in range(np.uint64(first_choice[LANES * tile]), np.uint64(first_choice[LANES * tile + LANES])):
            row = tables.row[choice]
            width = max(width, np.uint32(first[row + np.uint32(1)] - first[row]))
        widths[tile] = width


@inline
def state_in(tile: Index, lane: int) -> np.uint64:
    return np.uint64(tile) * np.uint64(LANES) + np.uint64(lane)


@inline
def outcomes_in(tiles: Rows, state: Index) -> Outcomes:
    tile, lane = np.uint64(state) // np.uint64(LANES), np.uint64(state) % np.uint64(LANES)
    return np.uint64(tiles.first[tile]) + lane, np.uint64(tiles.first[tile + np.uint64(1)]), np.uint64(LANES)


@inline
def is_tiled(tiles: Rows, state: Index) -> bool:
    return bool(np.int64(state) < LANES * (len(tiles.first) - 1))


@inline
def copy_row(source: Rows, row: Index, tiles: Rows, state: Index) -> None:
    at, beyond, stride = outcomes_in(tiles, state)
    k, last = np.uint64(source.first[row]), np.uint64(source.first[row + 1])
    while at < beyond:
        origin = min(k, last - np.uint64(1))
        tiles.successor[at] = source.successor[origin]
        tiles.probability[at] = source.probability[origin] if k < last else 0.0
        at, k = at + stride, k + np.uint64(1)


@inline
def means(tiles: Rows, tile: Index, values: Floats) -> tuple[float, float, float, float]:
    """The mean of `values` over each of a tile's rows."""
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    k, last = np.uint64(tiles.first[tile]), np.uint64(tiles.first[np.uint64(tile) + one])
    a = b = c = d = 0.0
    while k < last:
        a += tiles.probability[k] * values[tiles.successor[k]]
        b += tiles.probability[k + one] * values[tiles.successor[k + one]]
        c += tiles.probability[k + two] * values[tiles.successor[k + two]]
        d += tiles.probability[k + three] * values[tiles.successor[k + three]]
        k += np.uint64(LANES)
    return a, b, c, d
