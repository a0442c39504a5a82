"""Ways toward the ends: a first policy, an order to work in, and the check that a policy ends."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import Floats, Index, Indices, Marks, Mask
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.foundations.prefetching import prefetch
from mdpkit.solvers.graph import Graph, Reverse, Search
from mdpkit.solvers.problem import Problem, Tables


@dataclass
class Route:
    search: Search  # its `via` is a policy that surely ends, if every live state was reached
    estimate: Floats | None  # of the values, where all rewards are costs; dropped once used


def route_to_ends(graph: Graph) -> Route:
    """Head for the best ends: cheaply where all rewards are costs, and otherwise quickly."""
    problem = graph.problem
    reward, fixed = problem.tables.reward, problem.zero()
    if problem.least_cost > 0 or (problem.least_cost == 0 and reward.any()):
        label = np.where(problem.live, np.inf, -fixed)
        if problem.longest_row == 1 and problem.fixed is None and reward.min(initial=0) == -problem.least_cost:
            return _breadth_first(graph)
        paid = reward if problem.least_cost > 0 else reward + 1e-3 * reward[reward < 0].max()
        return Route(approach(graph, label, paid), np.negative(label, out=label))
    label = np.where(problem.live, np.inf, (fixed.max() - fixed) / (np.ptp(fixed) or 1) * 1e3 * len(fixed))
    return Route(approach(graph, label, np.full(len(reward), -1.0)), None)


def _breadth_first(graph: Graph) -> Route:
    """Where moves are certain and all cost the same, the search needs no heap."""
    problem = graph.problem
    search = graph.can_reach(~problem.live, np.ones(len(problem.tables.row), bool))
    _add_up(problem.tables, search, values := np.where(search.reached, 0.0, -np.inf))
    return Route(search, values)


@kernel
def _add_up(tables: Tables, search: Search, values: Floats) -> None:
    rows = tables.rows
    for state in search.order:
        if state < len(search.via) and search.via[state] >= 0:
            choice = np.uint32(search.via[state])
            values[state] = tables.reward[choice] + values[rows.successor[rows.first[tables.row[choice]]]]


def route_to_the_best(graph: Graph, values: Floats) -> Search:
    """For a discounted problem, which needs no ends: head for the state that now looks best.

    Few states may lead there, so the next best come next, and then any end.
    """
    problem = graph.problem
    label = np.where(problem.live, np.inf, 1e3 * len(values))
    values = values[: problem.n_states + problem.has_sink]
    best = np.argpartition(values, max(len(values) - 100, 0))[-100:]
    label[best[np.argsort(-values[best], kind="stable")]] = 10.0 * len(values) * np.arange(len(best))
    reward = problem.tables.reward
    return approach(graph, label, (reward - reward.max()) / (np.ptp(reward) or 1) - 1e-3)


def quickest(graph: Graph, targets: Mask, allowed: Mask) -> Marks:
    """For each state that can reach `targets` by the choices `allowed`, one that does so soon; else -1."""
    return approach(graph, np.where(targets, 0.0, np.inf), np.where(allowed, -1.0, -np.inf)).via


def approach(graph: Graph, label: Floats, reward: Floats) -> Search:
    """Head for the states whose `label` is finite, and fill in `label` with the estimated costs. Rewards are below 0.

    This is Dijkstra's search, taking outcomes that are not yet reached to be no better or worse than staying put. It
    is exact where moves are certain.
    """
    n = len(label)
    search = Search(np.zeros(n, bool), np.full(n - 1, -1, np.int32), np.empty(n, np.uint32))
    heap = _Heap(np.empty(n), np.empty(n, np.uint32), np.full(n, -1, np.int32))
    n_rows = len(graph.reverse.first_user) if graph.problem.longest_row > 1 else 0
    count = _approach(graph.reverse, reward, label, heap, np.zeros((n_rows, 2)), search)
    return search._replace(order=search.order[:count])


def ends_under(problem: Problem, policy: Marks, order: Indices) -> Mask:
    """The states from which `policy` may end."""
    ending = ~problem.live
    for way in (order, order[::-1].copy(), order):  # in a good order, one pass nearly always settles it
        if not _mark_ending(problem.tables, policy, way, ending):
            return ending
    chain = problem.following(policy)
    return Graph(chain).can_reach(ending, np.ones(len(chain.tables.row), bool)).reached


@kernel
def _mark_ending(tables: Tables, policy: Marks, order: Indices, ending: Mask) -> int:
    rows, left = tables.rows, 0
    for state in order:
        if not ending[state] and policy[state] >= 0:
            row = tables.row[np.uint32(policy[state])]
            for k in range(np.uint64(rows.first[row]), np.uint64(rows.first[row + 1])):
                if ending[rows.successor[k]]:
                    ending[state] = True
                    break
            left += int(not ending[state])
    return left


class _Heap(NamedTuple):
    key: Floats
    item: Indices
    place: Marks  # by item; -1 before it is pushed


@inline
def _lift(heap: _Heap, place: Index, key: float, item: Index) -> None:
    """Put an item at the empty `place`, or above it."""
    at = np.uint64(place)
    while at > 0 and heap.key[(at - np.uint64(1)) >> np.uint64(1)] > key:
        parent = (at - np.uint64(1)) >> np.uint64(1)
        heap.key[at], heap.item[at] = heap.key[parent], heap.item[parent]
        heap.place[heap.item[at]] = at
        at = parent
    heap.key[at], heap.item[at], heap.place[item] = key, item, at


@inline
def _drop_least(heap: _Heap, size: int) -> None:
    """Remove the root, from a heap that has `size` items without it."""
    at, child, one, key = np.uint64(0), np.uint64(1), np.uint64(1), heap.key[size]
    while child < np.uint64(size):
        child += np.uint64(heap.key[child + one] < heap.key[child])
        if heap.key[child] >= key:
            break
        heap.key[at], heap.item[at] = heap.key[child], heap.item[child]
        heap.place[heap.item[at]] = at
        at, child = child, child + child + one
    heap.key[at], heap.item[at] = key, heap.item[size]
    heap.place[heap.item[at]] = at


@kernel
def _approach(
    reverse: Reverse, reward: Floats, label: Floats, heap: _Heap, seen: NDArray[np.float64], search: Search
) -> int:
    """`seen` holds, for each row, the probability of its outcomes that are reached, and their mean label."""
    size = count = 0
    for target in range(len(label)):
        if label[target] < np.inf:
            _lift(heap, size, label[target], np.uint32(target))
            size += 1
    while size:
        state = heap.item[0]
        size -= 1
        _drop_least(heap, size)
        search.reached[state], search.order[count] = True, state
        count += 1
        prefetch(reverse.entry_row, reverse.first_entry[heap.item[0]])
        for entry in range(np.uint64(reverse.first_entry[state]), np.uint64(reverse.first_entry[state + 1])):
            row, mean, scale = reverse.entry_row[entry], label[state], 1.0
            if len(seen):
                probability = max(np.float64(reverse.entry_probability[entry]), 1e-30)
                seen[row, 0] += probability
                scale = 1.0 / seen[row, 0]
                seen[row, 1] = mean = seen[row, 1] + (mean - seen[row, 1]) * (probability * scale)
            for place in range(np.uint64(reverse.first_user[row]), np.uint64(reverse.first_user[row + 1])):
                owner = reverse.user_owner[place]
                if not search.reached[owner] and reward[reverse.user[place]] > -np.inf:
                    key = min(mean - reward[reverse.user[place]] * scale, 1e300)
                    if key < label[owner]:
                        label[owner], search.via[owner] = key, reverse.user[place]
                        new = heap.place[owner] < 0
                        _lift(heap, size if new else np.int64(heap.place[owner]), key, owner)
                        size += int(new)
    return count
