"""Strongly connected components, and end components: the sets in which a policy can stay for ever."""

from __future__ import annotations

import numpy as np

from mdpkit.foundations.arrays import Indices, Marks, Mask, offsets
from mdpkit.foundations.compiling import kernel
from mdpkit.solvers.chain import Chain
from mdpkit.solvers.graph import Graph
from mdpkit.solvers.problem import Tables

_SHORT_ROW = 8  # outcomes: a longer row is a node of its own, so that it is read only once
_DONE = 2**32 - 1


def strong_components(tables: Tables, allowed: Mask) -> Marks:
    """A component number for each state, and -1 for the sink. A state leads only to numbers no greater than its own."""
    return _search(tables, allowed)[0]


def components_in_order(tables: Tables, allowed: Mask) -> tuple[Marks, Indices]:
    """Those numbers, and the states sorted by them. Within a component, a state tends to follow its successors."""
    component, finished = _search(tables, allowed)
    return component, finished[np.argsort(component[finished], kind="stable")]


def successors_first(chain: Chain) -> Indices:
    """The states of a chain in an order in which each follows its successors, except where it closes a loop."""
    live = chain.row >= 0
    tables = Tables(offsets(live.view(np.uint8)), chain.reward, chain.row[live].view(np.uint32), chain.rows, 1.0)
    return _search(tables, np.ones(len(tables.row), bool))[1]


def _search(tables: Tables, allowed: Mask) -> tuple[Marks, Indices]:
    n = len(tables.first_choice)
    component, order = np.full(n + len(tables.rows.first) - 1, -1, np.int32), np.empty(n - 1, np.uint32)
    sample = np.arange(0, len(tables.row), len(tables.row) // 64 + 1, dtype=np.uint32)
    rising = tables.rows.successor[tables.rows.first[tables.row[sample] + 1] - 1] >= tables.first_choice.searchsorted(
        sample, "right"
    )
    _tarjan(tables, allowed, 2 * int(rising.sum()) > len(sample), component, order)
    return component[:n].copy(), order


@kernel
def _tarjan(tables: Tables, allowed: Mask, downward: bool, component: Marks, order: Indices) -> None:
    """Tarjan's search, without recursion. The nodes are the states, the sink, and then the long rows.

    Where most moves go up, starting from the top and going `downward` keeps close to the order of memory.
    """
    sink, n_nodes, rows = len(tables.first_choice) - 1, len(component), tables.rows
    low = np.zeros(n_nodes, np.uint32)  # 0 until visited; then the lowest place in `waiting` reached, from 1
    waiting, path, cursor = np.empty(n_nodes, np.uint32), np.empty(n_nodes, np.uint32), np.empty(n_nodes, np.uint32)
    low[sink] = _DONE
    n_waiting = n_found = n_finished = 0
    for count in range(sink):
        root = sink - 1 - count if downward else count
        depth, entering = -1, root if low[root] == 0 else -1
        while depth >= 0 or entering >= 0:
            if entering >= 0:
                waiting[n_waiting] = entering
                depth, n_waiting = depth + 1, n_waiting + 1
                low[entering], path[depth] = n_waiting, entering
                cursor[depth] = tables.first_choice[entering] if entering < sink else rows.first[entering - sink - 1]
            node, entering = np.int64(path[depth]), -1
            at, last = (
                np.int64(cursor[depth]),
                tables.first_choice[node + 1] if node < sink else rows.first[node - sink],
            )
            lowest = low[node]
            while at < last and entering < 0:
                # The nodes that this edge leads to: a successor, a long row, or all the successors of a short one.
                begin, end, row_node = at, at + 1, np.int64(-1)
                if node < sink:
                    row = np.int64(tables.row[at])
                    begin, end = np.int64(rows.first[row]), np.int64(rows.first[row + 1 if allowed[at] else row])
                    if end - begin > _SHORT_ROW:
                        end, row_node = begin + 1, row + sink + 1
                for k in range(np.uint64(begin), np.uint64(end)):
                    other = np.uint32(rows.successor[k] if row_node < 0 else row_node)
                    if low[other] < lowest:
                        if low[other] == 0:
                            entering = int(np.int64(other))
                            break
                        lowest = low[other]
                at += int(entering < 0)
            low[node] = lowest
            cursor[depth] = at  # an edge that is entered is looked at again on the way back
            if entering < 0:
                depth -= 1
                if node < sink:
                    order[n_finished] = node
                    n_finished += 1
                if waiting[low[node] - 1] == node:
                    while n_waiting >= lowest:
                        n_waiting -= 1
                        component[waiting[n_waiting]], low[waiting[n_waiting]] = n_found, _DONE
                    n_found += 1


def end_components(graph: Graph, allowed: Mask) -> tuple[Marks, Mask]:
    """The maximal end components: each state's number, from 0, or -1; and the choices that stay in their own."""
    component = np.full(graph.n_states + 1, -1, np.int32)
    if not allowed.any():
        return component, allowed
    # Self-loops are set aside. Each would keep its state alive for a round, and a long chain would take quadratic time.
    loops = allowed & graph.self_loops
    inside, strong = allowed & ~loops, np.arange(graph.n_states + 1, dtype=np.int32)
    while inside.any():
        inside = graph.shun(~graph.states_of(inside), inside)[1]
        strong = strong_components(graph.tables, inside)
        staying = inside & graph.stays_in(strong)
        if np.array_equal(staying, inside):
            break
        inside, strong = staying, np.arange(graph.n_states + 1, dtype=np.int32)
    inside |= loops
    members = graph.states_of(inside)
    component[members] = np.unique(strong[members], return_inverse=True)[1]
    return component, inside
