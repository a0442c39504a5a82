"""Solving a chain by eliminating its states one at a time: an LU factorisation, whole or incomplete.

Each pivot is the sum of the ways to leave a state, never 1 minus the ways to stay (Grassmann, Taksar and Heyman).
Nothing cancels, so chains that take astronomically long to end still come out right.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import MOST_ENTRIES, Floats, Index, Indices, indices
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.rows import outcomes_of
from mdpkit.solvers.chain import Chain, step

# The share of dropped probability that is taken to end. The rest is taken to stay put, which is nearly right for
# errors that vary smoothly, and those are the ones that iteration is slow to remove.
_LOST_SHARE = 0.05
_AS_NUMBERED = np.empty(0, np.uint32)


class Factors(NamedTuple):
    """State i's moves to earlier states are first[2i]:first[2i + 1], and to later ones follow."""

    first: Indices
    state: Indices
    weight: Floats
    scale: Floats  # by state: 1 / pivot, or 0 at an end
    order: Indices  # the state at each of the positions above, unless they are the same


class Budget(NamedTuple):
    drop: float  # a move is dropped if it is less than this share of those that leave its state
    entries: int  # the most that may be kept
    effort: float  # the most operations for each outcome read so far
    slack: float  # operations allowed on top of those
    saved: float = np.inf  # the most operations that may be saved up for later states
    leak: float = 0.0  # the chance of ending that is given to a loop that has none


def eliminate(chain: Chain, budget: Budget, order: Indices | None = None) -> Factors | None:
    """The factors, or None if they pass the budget or some state never ends."""
    n, room, place = len(chain.row), min(budget.entries, MOST_ENTRIES), _AS_NUMBERED
    if order is not None:
        place = np.full(n + 1, n, np.uint32)
        place[order] = np.arange(n, dtype=np.uint32)
    first, order = np.zeros(2 * n + 1, np.uint32), _AS_NUMBERED if order is None else order
    factors = Factors(first, np.empty(room, np.uint32), np.empty(room), np.empty(n), order)
    return factors if _eliminate(chain, budget, place, factors) else None


def exact_values(chain: Chain, factors: Factors, fixed: Floats | None) -> Floats:
    """Solve from scratch with whole factors. A slow chain would magnify the rounding in a correction to a guess."""
    values, rewards = np.zeros(len(chain.row) + 1), chain.reward
    if fixed is not None:
        step(chain, fixed, rewards := np.empty_like(values))
    substitute(factors, rewards.take(factors.order) if len(factors.order) else rewards, values)
    if len(factors.order):
        values[factors.order] = values[:-1].copy()
    return values if fixed is None else values + fixed


def sparing_order(chain: Chain) -> Indices:
    """An order that keeps the factors small on maps: SuperLU's, by least degree. Its own factors are thrown away."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    n, live = len(chain.row), np.flatnonzero(chain.row >= 0)
    first, outcomes = outcomes_of(chain.rows, chain.row[live].view(np.uint32))
    places = np.repeat(live, np.diff(first)), chain.rows.successor[outcomes].astype(np.intp)
    moves = sparse.csc_array((np.ones(len(outcomes)), places), (n + 1, n + 1))[:n, :n]
    crowded = (np.diff(moves.indptr) + np.bincount(moves.indices, minlength=n)) > 50 + 10 * len(outcomes) / n
    rest = np.flatnonzero(~crowded)  # SuperLU takes quadratic time over the others, which belong last anyway
    pattern = sparse.csc_array(moves[rest][:, rest] * 1e-12 + sparse.eye_array(len(rest)))
    place = spilu(pattern, 1.0, 1.0, permc_spec="MMD_AT_PLUS_A").perm_c
    return indices(np.append(rest[np.argsort(place)], np.flatnonzero(crowded)))


@inline
def _push(heap: Indices, size: int, item: Index) -> None:
    while size > 0 and heap[(size - 1) >> 1] > item:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = item


@inline
def _drop_least(heap: Indices, size: int) -> None:
    """Remove the root, from a heap that has `size` items without it."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += int(child + 1 < size and heap[child + 1] < heap[child])
        heap[at], at = heap[child], child
    _push(heap, at, heap[size])


@inline
def _list_move(
    to: Index, state: Index, earlier: Indices, n_earlier: int, later: Indices, n_later: int
) -> tuple[int, int]:
    if to < state:
        _push(earlier, n_earlier, to)
        return n_earlier + 1, n_later
    later[n_later] = to
    return n_earlier, n_later + 1


@kernel
def _eliminate(chain: Chain, budget: Budget, place: Indices, factors: Factors) -> bool:
    n, rows = len(factors.scale), chain.rows
    moves, ending = np.zeros(n + 1), np.empty(n)  # by state: this row's probabilities; each earlier row's way out
    earlier, later = np.empty(n, np.uint32), np.empty(n, np.uint32)
    used, credit = 0, budget.slack
    for position in range(n):
        state = np.uint32(position)
        row = chain.row[factors.order[state] if len(place) else state]
        n_earlier = n_later = 0
        ends, lost, leaving = 1 - chain.discount, 0.0, 1 - chain.discount
        if row >= 0:
            credit = min(credit, budget.saved) + budget.effort * np.float64(rows.first[row + 1] - rows.first[row])
            for k in range(np.uint64(rows.first[row]), np.uint64(rows.first[row + 1])):
                to = place[rows.successor[k]] if len(place) else rows.successor[k]
                probability = chain.discount * rows.probability[k]
                if to == state or probability == 0:
                    continue
                leaving += probability
                if to == n:
                    ends += probability
                    continue
                if moves[to] == 0:
                    n_earlier, n_later = _list_move(to, state, earlier, n_earlier, later, n_later)
                moves[to] += probability
        least = budget.drop * leaving
        while n_earlier:
            through = earlier[0]
            n_earlier -= 1
            _drop_least(earlier, n_earlier)
            share, moves[through] = moves[through], 0.0
            if share < least:
                lost += share
                continue
            first, last = np.uint64(factors.first[2 * through + 1]), np.uint64(factors.first[2 * through + 2])
            credit -= 2.0 + np.float64(last - first)
            if used == len(factors.weight) or credit < 0:
                return False
            factors.state[used], factors.weight[used] = through, share
            used += 1
            ends += share * ending[through]
            for k in range(first, last):
                to, probability = factors.state[k], share * factors.weight[k]
                if to == state or probability == 0:
                    continue
                if moves[to] == 0:
                    n_earlier, n_later = _list_move(to, state, earlier, n_earlier, later, n_later)
                moves[to] += probability
        if used + n_later > len(factors.weight):
            return False
        factors.first[2 * state + 1], onward = used, 0.0
        for at in range(n_later):
            to = later[at]
            if moves[to] < least:
                lost += moves[to]
            else:
                factors.state[used], factors.weight[used] = to, moves[to]
                used += 1
                onward += moves[to]
            moves[to] = 0.0
        factors.first[2 * state + 2] = used
        ends += lost * (_LOST_SHARE if ends + onward > lost else 1.0)
        if row >= 0 and ends + onward < 1e-300:
            if not budget.leak:
                return False
            ends = budget.leak
        factors.scale[state] = scale = 1 / (ends + onward) if row >= 0 else 0.0
        ending[state] = ends * scale if row >= 0 else 1.0
        for k in range(np.uint64(factors.first[2 * state + 1]), np.uint64(used)):
            factors.weight[k] *= scale
    return True


@kernel
def substitute(factors: Factors, rewards: Floats, values: Floats) -> None:
    """Set `values` to those of the factored chain under `rewards`, with the ends worth 0."""
    n, one, two = np.uint64(len(factors.scale)), np.uint64(1), np.uint64(2)
    for state in range(n):
        total = rewards[state]
        for k in range(np.uint64(factors.first[two * state]), np.uint64(factors.first[two * state + one])):
            total += factors.weight[k] * values[factors.state[k]]
        values[state] = total * factors.scale[state]
    for back in range(n):
        at = n - one - np.uint64(back)
        total = values[at]
        for k in range(np.uint64(factors.first[two * at + one]), np.uint64(factors.first[two * at + two])):
            total += factors.weight[k] * values[factors.state[k]]
        values[at] = total
