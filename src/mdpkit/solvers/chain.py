"""A problem with its policy fixed: a Markov chain with rewards, whose values solve a linear system."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Marks
from mdpkit.foundations.compiling import kernel
from mdpkit.model.rows import gathered
from mdpkit.model.storage import Rows
from mdpkit.solvers.bellman import lookahead, shared_table
from mdpkit.solvers.problem import Problem, Tables

_CACHED_OUTCOMES = 1_500_000


class Chain(NamedTuple):
    row: Marks  # by state; -1 at an end
    reward: Floats  # by state
    rows: Rows
    discount: float


def follow(problem: Problem, policy: Marks) -> Chain:
    tables, n = problem.tables, len(policy)
    chain = Chain(np.empty(n, np.int32), np.empty(n), tables.rows, tables.discount)
    _follow.spread(n, 2 * n, tables, policy, chain)
    return chain


@kernel
def _follow(begin: int, end: int, tables: Tables, policy: Marks, chain: Chain) -> None:
    for state in range(np.uint64(begin), np.uint64(end)):
        choice = policy[state]
        chain.row[state], chain.reward[state] = -1, 0.0
        if choice >= 0:
            chain.row[state], chain.reward[state] = tables.row[choice], tables.reward[choice]


def compacted(chain: Chain) -> Chain:
    """The chain with its own copy of its rows, if they lie far apart in more memory than the caches hold."""
    live = chain.row >= 0
    if len(chain.rows.first) < 3 * len(chain.row) or not _CACHED_OUTCOMES < len(chain.rows.successor) < 64 * len(
        chain.rows.first
    ):
        return chain
    rows = gathered(chain.rows, chain.row[live].view(np.uint32))
    return chain._replace(row=np.where(live, np.cumsum(live, dtype=np.int32) - np.int32(1), chain.row), rows=rows)


def step(chain: Chain, values: Floats, updated: Floats) -> tuple[float, float]:
    """Back up every state into `updated`, and return the least and greatest residual."""
    table, work = shared_table(chain.rows, len(chain.row), values)
    blocks = _step.spread(len(chain.row), work, chain, values, table, updated)
    updated[-1] = 0.0
    return float(min(block[0] for block in blocks)), float(max(block[1] for block in blocks))


@kernel
def _step(begin: int, end: int, chain: Chain, values: Floats, table: Floats, updated: Floats) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for state in range(np.uint64(begin), np.uint64(end)):
        worth = values[state]
        if chain.row[state] >= 0:
            worth = chain.reward[state] + chain.discount * lookahead(
                chain.rows, np.uint32(chain.row[state]), values, table
            )
        updated[state] = worth
        low, high = min(low, worth - values[state]), max(high, worth - values[state])
    return low, high


def multiply(chain: Chain, vector: Floats, image: Floats, other: Floats) -> tuple[float, float]:
    """Set `image` to (I - discount P) `vector`, which is 0 at the ends. Return its products with `other` and itself."""
    table, work = shared_table(chain.rows, len(chain.row), vector)
    blocks = _multiply.spread(len(chain.row), work, chain, vector, table, image, other)
    return float(sum(block[0] for block in blocks)), float(sum(block[1] for block in blocks))


@kernel
def _multiply(
    begin: int, end: int, chain: Chain, vector: Floats, table: Floats, image: Floats, other: Floats
) -> tuple[float, float]:
    product = square = 0.0
    for state in range(np.uint64(begin), np.uint64(end)):
        entry = 0.0
        if chain.row[state] >= 0:
            entry = vector[state] - chain.discount * lookahead(chain.rows, np.uint32(chain.row[state]), vector, table)
        image[state] = entry
        product += entry * other[state]
        square += entry * entry
    return product, square
