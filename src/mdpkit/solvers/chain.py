"""A problem with its policy fixed: a Markov chain with rewards, whose values solve a linear system."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import MOST_ENTRIES, Floats, Index, Marks
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.rows import fetch_row, outcomes_of
from mdpkit.model.storage import Rows
from mdpkit.solvers.bellman import NO_TABLE, lookahead, shared_table
from mdpkit.solvers.problem import Problem, Tables


class Chain(NamedTuple):
    row: Marks  # by state; -1 at an end
    reward: Floats  # by state
    rows: Rows
    discount: float
    width: int = 0  # if not 0, each state has a row of its own with so many outcomes, which may have probability 0


def follow(problem: Problem, policy: Marks) -> Chain:
    tables, n = problem.tables, len(policy)
    chain = Chain(np.empty(n, np.int32), np.empty(n), tables.rows, tables.discount)
    _follow.spread(n, 2 * n, tables, policy, chain, policy)
    return chain


class Packer:
    """Follows one policy after another, with its rows side by side if they lie far apart. Only changes are copied."""

    def __init__(self, problem: Problem) -> None:
        self.problem, tables, n, width = problem, problem.tables, problem.n_states, problem.longest_row
        self._chain = None
        scattered = len(tables.rows.first) > (1.5 if n * width < 8e6 else 2.5) * n
        even = width <= min(2 * problem.mean_row + 1, 64)
        if scattered and even and 10_000 < n * width <= MOST_ENTRIES:
            rows = Rows(
                np.arange(0, n * width + 1, width, dtype=np.uint32), np.zeros(n * width, np.uint32), np.zeros(n * width)
            )
            self._chain = Chain(np.full(n, -1, np.int32), np.zeros(n), rows, tables.discount, width)
            self._held = np.full(n, -1, np.int32)

    def __call__(self, policy: Marks) -> Chain:
        """The chain, which the next call overwrites."""
        if self._chain is None:
            return follow(self.problem, policy)
        _follow.spread(
            len(policy), len(self._chain.rows.successor), self.problem.tables, policy, self._chain, self._held
        )
        return self._chain


@kernel
def _follow(begin: int, end: int, tables: Tables, policy: Marks, chain: Chain, held: Marks) -> None:
    source, target, width = tables.rows, chain.rows, np.uint64(chain.width)
    for state in range(np.uint64(begin), np.uint64(end)):
        choice = policy[state]
        if width and choice == held[state]:
            continue
        chain.row[state], chain.reward[state] = -1, 0.0
        if choice >= 0:
            chain.row[state], chain.reward[state] = state if width else tables.row[choice], tables.reward[choice]
        if width:
            held[state] = choice
            fetch_row(source, tables.row[max(policy[min(int(np.int64(state)) + 12, end - 1)], 0)])
            row = tables.row[max(choice, 0)]
            first, last = np.uint64(source.first[row]), np.uint64(source.first[row + 1])
            for k in range(width):
                origin = min(first + k, last - np.uint64(1))
                target.successor[state * width + k] = source.successor[origin]
                target.probability[state * width + k] = source.probability[origin] if first + k < last else 0.0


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
def _ahead(chain: Chain, state: Index, values: Floats, table: Floats) -> float:
    return chain.discount * lookahead(chain.rows, np.uint32(chain.row[state]), values, table)


def step(chain: Chain, values: Floats, updated: Floats, times: int = 1) -> tuple[float, float]:
    """Back up every state into `updated`, and return the least and greatest residual of those that are not ends.

    A small chain may be swept an odd number of `times`, which overwrites `values`.
    """
    updated[-1] = 0.0
    if times > 1:
        return _step.spread(len(chain.row), len(chain.row), chain, values, NO_TABLE, updated, times)[0]
    table, work = shared_table(chain.rows, len(chain.row), values)
    lows, highs = zip(*_step.spread(len(chain.row), work, chain, values, table, updated, 1), strict=True)
    return float(min(lows)), float(max(highs))


@kernel
def _step(
    begin: int, end: int, chain: Chain, values: Floats, table: Floats, updated: Floats, times: int
) -> tuple[float, float]:
    for _ in range(times):
        low, high = np.inf, -np.inf
        for state in range(np.uint64(begin), np.uint64(end)):
            worth = old = values[state]
            if chain.row[state] >= 0:
                worth = chain.reward[state] + _ahead(chain, state, values, table)
                low, high = worth - old if worth - old < low else low, worth - old if worth - old > high else high
            updated[state] = worth
        values, updated = updated, values
    return low, high


def multiply(chain: Chain, vector: Floats, image: Floats, other: Floats, relative: bool) -> tuple[float, float]:
    """Set `image` to (I - discount P) `vector`, which is 0 at the ends. Return its products with `other` and itself.

    If `relative`, its first entry is taken from all of them.
    """
    table, work = shared_table(chain.rows, len(chain.row), vector)
    blocks = _multiply.spread(len(chain.row), work, chain, vector, table, image, other, relative)
    return float(sum(block[0] for block in blocks)), float(sum(block[1] for block in blocks))


@kernel
def _multiply(
    begin: int, end: int, chain: Chain, vector: Floats, table: Floats, image: Floats, other: Floats, relative: bool
) -> tuple[float, float]:
    product = square = 0.0
    level = vector[0] - _ahead(chain, 0, vector, table) if relative else 0.0
    for state in range(np.uint64(begin), np.uint64(end)):
        entry = vector[state] - _ahead(chain, state, vector, table) - level if chain.row[state] >= 0 else 0.0
        image[state] = entry
        product += entry * other[state]
        square += entry * entry
    return product, square
