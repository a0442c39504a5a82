"""Infinite values at discount 1: loops that pay for ever, traps that cost for ever, and goals that are missed."""

from __future__ import annotations

import dataclasses

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Marks, Mask, offsets
from mdpkit.foundations.errors import ModelError, listing
from mdpkit.model.names import Names
from mdpkit.solvers.components import end_components
from mdpkit.solvers.gains import Loops, best_gains
from mdpkit.solvers.graph import Graph
from mdpkit.solvers.reduction import Reduced, ends_of
from mdpkit.solvers.routes import Route, route_to_ends

_ADVICE = "Give discount= below 1, or ask for the long-run average with average=True."


def named(mask: Mask, states: Names) -> str:
    found = np.flatnonzero(mask)
    return f"state{'s' * (len(found) > 1)} {listing(states[state] for state in found)}"


def refuse_endless(graph: Graph, states: Names) -> None:
    component = end_components(graph, np.ones(len(graph.tables.row), bool))[0]
    raise ModelError(
        "no state of this model can ever end, so at discount 1 its total reward has no limit: it circles for ever "
        f"through {named(component == 0, states)}. {_ADVICE}"
    )


def without_misses(reduced: Reduced, goal: Mask, minimize: bool) -> Reduced:
    """Settle the states whose best policy may miss the goal, which scores infinity: a cost, or else a reward."""
    graph, ends = Graph(reduced.problem), ends_of(reduced)
    everything, goal = np.ones(len(graph.tables.row), bool), np.append(goal, False) & ends
    if minimize:
        search, safe = graph.surely_reach(goal, everything)
        return reduced.keeping(safe, np.where(search.reached, 0.0, -np.inf))
    component, inside = end_components(graph, everything)
    search = graph.can_reach((component >= 0) | (ends & ~goal), everything)
    via = np.where(component[:-1] >= 0, graph.any_of(inside), search.via)
    return reduced.keeping(~search.reached[graph.owner], np.where(search.reached, np.inf, 0.0), via)


def without_infinities(reduced: Reduced, graph: Graph, states: Names, route: Route | None = None) -> Reduced:
    """Settle the states worth inf or -inf. Loops at zero reward must be gone. `route` saves a search."""
    everything = np.ones(len(graph.tables.row), bool)
    if reduced.problem.least_cost > 0 and (routed := _with_route(reduced, graph, route)) is not None:
        return routed
    winning, via, doubtful = _paying_loops(graph)
    search, safe = graph.surely_reach(ends_of(reduced) | winning | doubtful, everything)
    losing, torn = reduced.problem.live & ~search.reached, winning
    if winning.any():
        onward = graph.can_reach(winning, safe | (doubtful[graph.owner] & graph.stays_in(search.reached - np.int32(1))))
        torn = graph.can_reach(winning, everything).reached
        winning, via = onward.reached, np.where(via < 0, onward.via, via)
    if (doubtful & ~winning).any():
        raise ModelError(
            f"the loop through {named(doubtful & ~winning, states)} pays both rewards and costs, and its best average "
            f"cannot be told from 0, so its total has no limit. {_ADVICE}"
        )
    if (torn & ~winning).any():
        raise ModelError(
            f"from {named(torn & ~winning, states)}, one action may lead both to a loop that pays for ever and to one "
            f"that costs for ever, so the expected total is not defined. {_ADVICE}"
        )
    if not (winning | losing).any():
        return reduced
    return reduced.keeping(safe & ~winning[graph.owner], np.where(winning, np.inf, np.where(losing, -np.inf, 0.0)), via)


def _with_route(reduced: Reduced, graph: Graph, checked: Route | None) -> Reduced | None:
    """A short cut for costs: the search for a first policy settles it all, unless a choice risks being cut off."""
    route = checked or route_to_ends(graph)
    reached, via, first = route.search.reached, route.search.via, graph.tables.first_choice
    if reached.all():
        return dataclasses.replace(reduced, route=route)
    if not checked and (graph.can_reach(~reached, np.ones(len(graph.tables.row), bool)).reached & reached).any():
        return None
    kept = np.repeat(reached[:-1], np.diff(first))
    via = np.where(via < 0, via, via - offsets(np.diff(first) * ~reached[:-1])[:-1].view(np.int32))
    estimate = None if route.estimate is None else np.where(reached, route.estimate, 0.0)
    route = Route(route.search._replace(via=via), estimate)
    return dataclasses.replace(reduced.keeping(kept, np.where(reached, 0.0, -np.inf)), route=route)


def _paying_loops(graph: Graph) -> tuple[Mask, Marks, Mask]:
    """States in loops with a positive average, a policy that earns it, and states in loops that cannot be judged."""
    reward, nowhere = graph.tables.reward, np.zeros(graph.n_states + 1, bool)
    component, inside = end_components(graph, np.full(len(reward), graph.problem.least_cost < 0))
    if not (inside & (reward > 0)).any():
        return nowhere, np.full(graph.n_states, -1, np.int32), nowhere

    # A loop that pays something and costs nothing needs no arithmetic, however rarely it pays.
    costless = end_components(graph, inside & (reward >= 0))[1]
    via = graph.any_of(costless & (reward > 0))
    search = graph.can_reach(np.append(via >= 0, False), costless)
    paying, via = search.reached, np.where(via < 0, search.via, via)

    mixed = np.setdiff1d(component[graph.owner[inside & (reward > 0)]], component[paying])
    if not len(mixed):
        return paying, via, nowhere
    members = np.isin(component, mixed)
    component = np.where(members, np.searchsorted(mixed, component), -1).astype(np.int32)
    problem, origin = graph.problem.restricted(inside & members[graph.owner], None)
    precision = EPSILON * float(np.abs(problem.tables.reward).min(where=problem.tables.reward != 0, initial=np.inf))
    found = best_gains(Loops(problem, component), precision, lambda gain, bound: np.abs(gain) > bound)
    won = members & (found.gain > found.bound)[component]
    via = np.where(won[:-1], origin.view(np.int32)[found.policy], via)
    return paying | won, via, members & (np.abs(found.gain) <= found.bound)[component]
