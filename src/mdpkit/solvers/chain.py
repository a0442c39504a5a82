"""A problem with its policy fixed: a Markov chain with rewards, whose values solve a linear system."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Index, Marks
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.rows import fetch_row, outcomes_of
from mdpkit.model.storage import Rows
from mdpkit.solvers.bellman import NO_TABLE, lookahead, shared_table
from mdpkit.solvers.problem import Problem, Tables
from mdpkit.solvers.tiles import LANES, NO_TILES, copy_row, is_tiled, means, room_for, state_in

Pair = tuple[float, float]


class Chain(NamedTuple):
    row: Marks  # by state; -1 at an end
    reward: Floats  # by state
    rows: Rows
    discount: float
    tiles: Rows = NO_TILES  # the same rows, for sweeps


def follow(problem: Problem, policy: Marks) -> Chain:
    tables, n = problem.tables, len(policy)
    chain = Chain(np.empty(n, np.int32), np.empty(n), tables.rows, tables.discount)
    _follow.spread(n, 2 * n, tables, policy, chain, np.empty(0, np.int32))
    return chain


class Packer:
    """Follows one policy after another, with its rows in tiles where that pays. Only changes are copied."""

    def __init__(self, problem: Problem) -> None:
        self.problem, tables, tiles = problem, problem.tables, room_for(problem)
        n = 0 if tiles is NO_TILES else problem.n_states
        self._chain = Chain(np.full(n, -1, np.int32), np.zeros(n), tables.rows, tables.discount, tiles)
        self._held = np.full(n, -1, np.int32)

    def __call__(self, policy: Marks) -> Chain:
        """The chain, which the next call overwrites."""
        if self._chain.tiles is NO_TILES:
            return follow(self.problem, policy)
        work = len(policy) + len(self._chain.tiles.successor)
        _follow.spread(len(policy), work, self.problem.tables, policy, self._chain, self._held)
        return self._chain


@kernel
def _follow(begin: int, end: int, tables: Tables, policy: Marks, chain: Chain, held: Marks) -> None:
    """`held` is the policy that `chain` now follows, unless it is empty."""
    for state in range(np.uint64(begin), np.uint64(end)):
        choice = policy[state]
        if len(held):
            if choice == held[state]:
                continue
            held[state] = choice
        chain.row[state], chain.reward[state] = -1, 0.0
        if choice >= 0:
            chain.row[state], chain.reward[state] = tables.row[choice], tables.reward[choice]
            if is_tiled(chain.tiles, state):
                fetch_row(tables.rows, tables.row[max(policy[min(int(np.int64(state)) + 12, end - 1)], 0)])
                copy_row(tables.rows, tables.row[choice], chain.tiles, state)


def wanders(chain: Chain) -> bool:
    """Whether most states can come back to themselves within four moves, as in a random walk."""
    n = len(chain.row)
    origin = states = np.arange(n // 32, n, n // 16 + 1, dtype=np.uint32)
    returning, count = set[int](), len(origin)
    for moves in range(4):
        kept = (states < n) & (chain.row.take(states, mode="clip") >= 0) & ((states != origin) | (moves == 0))
        first, outcomes = outcomes_of(chain.rows, chain.row[states[kept]].view(np.uint32))
        origin, states = np.repeat(origin[kept], np.diff(first)), chain.rows.successor[outcomes]
        returning.update(origin[(states == origin) & (moves > 0)].tolist())
        if len(states) > 2000:
            break
    return 2 * len(returning) > count


@inline
def _mean(chain: Chain, state: Index, values: Floats, table: Floats) -> float:
    return lookahead(chain.rows, np.uint32(chain.row[state]), values, table) if chain.row[state] >= 0 else 0.0


@inline
def _parts(chain: Chain, begin: int, end: int) -> tuple[range, range]:
    """A block of whole tiles, as those that are stored and the states that are left over."""
    stored = min(max(len(chain.tiles.first) - 1, begin), end)
    left_over = range(np.uint64(LANES * stored), np.uint64(min(LANES * end, len(chain.row))))
    return range(np.uint64(begin), np.uint64(stored)), left_over


def _plan(chain: Chain, values: Floats) -> tuple[int, int, Floats]:
    """For a pass over a chain: its number of tiles, the work, and the table for `lookahead`."""
    count, tiled = -(-len(chain.row) // LANES), len(chain.tiles.successor)
    table, work = (NO_TABLE, len(chain.row) + tiled) if tiled else shared_table(chain.rows, len(chain.row), values)
    return count, work, table


def step(chain: Chain, values: Floats, updated: Floats, times: int = 1) -> tuple[float, float]:
    """Back up every state into `updated`, and return the least and greatest residual of those that are not ends.

    A small chain may be swept an odd number of `times`, which overwrites `values`.
    """
    updated[-1] = 0.0
    if times > 1:
        return _step.spread(-(-len(chain.row) // LANES), len(chain.row), chain, values, NO_TABLE, updated, times)[0]
    count, work, table = _plan(chain, values)
    lows, highs = zip(*_step.spread(count, work, chain, values, table, updated, 1), strict=True)
    return float(min(lows)), float(max(highs))


@inline
def _back_up(chain: Chain, state: Index, mean: float, values: Floats, updated: Floats, span: Pair) -> Pair:
    if chain.row[state] < 0:
        updated[state] = values[state]
        return span
    updated[state] = worth = chain.reward[state] + chain.discount * mean
    residual = worth - values[state]
    return residual if residual < span[0] else span[0], residual if residual > span[1] else span[1]


@kernel
def _step(begin: int, end: int, chain: Chain, values: Floats, table: Floats, updated: Floats, times: int) -> Pair:
    stored, left_over = _parts(chain, begin, end)
    for _ in range(times):
        span = np.inf, -np.inf
        for tile in stored:
            ahead = means(chain.tiles, tile, values)
            for lane in range(LANES):
                span = _back_up(chain, state_in(tile, lane), ahead[lane], values, updated, span)
        for state in left_over:
            span = _back_up(chain, state, _mean(chain, state, values, table), values, updated, span)
        values, updated = updated, values
    return span


def multiply(chain: Chain, vector: Floats, image: Floats, other: Floats, relative: bool) -> tuple[float, float]:
    """Set `image` to (I - discount P) `vector`, which is 0 at the ends. Return its products with `other` and itself.

    If `relative`, its first entry is taken from all of them.
    """
    count, work, table = _plan(chain, vector)
    blocks = _multiply.spread(count, work, chain, vector, table, image, other, relative)
    return float(sum(block[0] for block in blocks)), float(sum(block[1] for block in blocks))


@inline
def _enter(chain: Chain, state: Index, entry: float, image: Floats, other: Floats, sums: Pair) -> Pair:
    image[state] = entry = entry if chain.row[state] >= 0 else 0.0
    return sums[0] + entry * other[state], sums[1] + entry * entry


@kernel
def _multiply(
    begin: int, end: int, chain: Chain, vector: Floats, table: Floats, image: Floats, other: Floats, relative: bool
) -> Pair:
    (stored, left_over), discount, sums = _parts(chain, begin, end), chain.discount, (0.0, 0.0)
    level = vector[0] - discount * _mean(chain, 0, vector, table) if relative else 0.0
    for tile in stored:
        ahead = means(chain.tiles, tile, vector)
        for lane in range(LANES):
            at = state_in(tile, lane)
            sums = _enter(chain, at, vector[at] - discount * ahead[lane] - level, image, other, sums)
    for state in left_over:
        entry = vector[state] - discount * _mean(chain, state, vector, table) - level
        sums = _enter(chain, state, entry, image, other, sums)
    return sums
