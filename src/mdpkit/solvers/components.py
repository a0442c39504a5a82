"""Strongly connected components, and end components: the sets in which a policy can stay for ever."""

from __future__ import annotations

import numpy as np

from mdpkit.foundations.arrays import Indices, Marks, Mask
from mdpkit.foundations.compiling import kernel
from mdpkit.solvers.graph import Graph
from mdpkit.solvers.problem import Tables


def strong_components(tables: Tables, allowed: Mask) -> Marks:
    """A component number for each state, and -1 for the sink. A state leads only to numbers no greater than its own."""
    return _search(tables, allowed)[0]


def components_in_order(tables: Tables, allowed: Mask) -> tuple[Marks, Indices]:
    """Those numbers, and the states sorted by them. Within a component, a state tends to follow its successors."""
    component, finished = _search(tables, allowed)
    return component, finished[np.argsort(component[finished], kind="stable")]


def _search(tables: Tables, allowed: Mask) -> tuple[Marks, Indices]:
    n = len(tables.first_choice)
    component, order = np.full(n + len(tables.rows.first) - 1, -1, np.int32), np.empty(n - 1, np.uint32)
    _tarjan(tables, allowed, component, order)
    component[n - 1] = -1
    return component[:n].copy(), order


@kernel
def _tarjan(tables: Tables, allowed: Mask, component: Marks, order: Indices) -> None:
    """Tarjan's search, without recursion. The nodes are the states, the sink, and then the rows."""
    sink, n_nodes, rows = len(tables.first_choice) - 1, len(component), tables.rows
    low = np.zeros(n_nodes, np.uint32)  # 0 until visited; then the lowest place in `waiting` reached, from 1
    waiting, path, cursor = np.empty(n_nodes, np.uint32), np.empty(n_nodes, np.uint32), np.empty(n_nodes, np.uint32)
    low[sink], component[sink] = 1, 0
    n_waiting = n_found = n_finished = 0
    for root in range(sink):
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
            while at < last:
                if node > sink or allowed[at]:
                    other = np.int64(rows.successor[at]) if node > sink else np.int64(tables.row[at]) + sink + 1
                    if low[other] == 0:
                        entering = int(other)
                        break
                    if component[other] < 0:
                        low[node] = min(low[node], low[other])
                at += 1
            cursor[depth] = at  # an edge that is entered is looked at again on the way back
            if entering < 0:
                depth -= 1
                if node < sink:
                    order[n_finished] = node
                    n_finished += 1
                if waiting[low[node] - 1] == node:
                    while n_waiting >= low[node]:
                        n_waiting -= 1
                        component[waiting[n_waiting]] = n_found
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
