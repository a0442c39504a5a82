"""Infinite values at discount 1: loops that pay for ever, and traps that cost for ever."""

from __future__ import annotations

import dataclasses
from itertools import islice

import numpy as np

from mdpkit.foundations.arrays import Floats, Marks, Mask
from mdpkit.foundations.errors import ModelError, listing
from mdpkit.model.names import Names
from mdpkit.solvers.adaptive import Engine
from mdpkit.solvers.bellman import sweep
from mdpkit.solvers.components import end_components
from mdpkit.solvers.graph import Graph
from mdpkit.solvers.reduction import Reduced, ends_of

_ADVICE = "Give discount= below 1, or ask for the long-run average with average=True."


def refuse_endless(graph: Graph, states: Names) -> None:
    component = end_components(graph, np.ones(len(graph.tables.row), bool))[0]
    raise ModelError(
        "no state of this model can ever end, so at discount 1 its total reward has no limit: it circles for ever "
        f"through {_named(component == 0, states)}. {_ADVICE}"
    )


def without_infinities(reduced: Reduced, graph: Graph, states: Names, loops_pay: bool = False) -> Reduced:
    """Settle the states worth inf or -inf. Loops at zero reward must be gone, unless all `loops_pay` infinitely."""
    everything, ends = np.ones(len(graph.tables.row), bool), ends_of(reduced)
    if loops_pay:
        component, inside = end_components(graph, everything)
        paying, via, doubtful = component >= 0, _any_of(graph, inside), np.zeros(len(ends), bool)
        paying |= ~reduced.problem.live & ~ends
    else:
        paying, via, doubtful = _paying_loops(graph)
    search, safe = graph.surely_reach(ends | paying | doubtful, everything)
    rich = (
        graph.can_reach(
            paying, safe | doubtful[graph.owner] & graph.stays_in(np.where(search.reached, 0, -1).astype(np.int32))
        )
        if paying.any()
        else None
    )
    winning = paying if rich is None else rich.reached
    if (doubtful & ~winning).any():
        raise ModelError(
            f"the loop through {_named(doubtful & ~winning, states)} pays both rewards and costs, and its best average "
            f"cannot be told from 0, so its total has no limit. {_ADVICE}"
        )
    if rich is not None:
        torn = graph.can_reach(paying, everything).reached & ~winning
        if torn.any():
            raise ModelError(
                f"from {_named(torn, states)}, one action may lead both to a loop that pays for ever and to one that "
                f"costs for ever, so the expected total is not defined. {_ADVICE}"
            )
        via = np.where(via < 0, rich.via, via)
    losing = reduced.problem.live & ~search.reached
    if rich is None and not losing.any() and safe.all():
        return reduced
    return reduced.keeping(safe & ~winning[graph.owner], np.where(winning, np.inf, np.where(losing, -np.inf, 0.0)), via)


def _named(mask: Mask, states: Names) -> str:
    found = np.flatnonzero(mask)
    return f"state{'s' * (len(found) > 1)} {listing(states[state] for state in found)}"


def _any_of(graph: Graph, choices: Mask) -> Marks:
    via = np.full(graph.n_states, -1, np.int32)
    via[graph.owner[choices]] = np.flatnonzero(choices)
    return via


def _paying_loops(graph: Graph) -> tuple[Mask, Marks, Mask]:
    """States in loops with a positive average, a policy that earns it, and states in loops that cannot be judged."""
    reward = graph.tables.reward
    paying, doubtful = np.zeros(graph.n_states + 1, bool), np.zeros(graph.n_states + 1, bool)
    via = np.full(graph.n_states, -1, np.int32)
    if not reward.max(initial=0) > 0:
        return paying, via, doubtful
    component, inside = end_components(graph, np.ones(len(reward), bool))
    if not (inside & (reward > 0)).any():
        return paying, via, doubtful

    # A loop that pays something and costs nothing needs no arithmetic, however rarely it pays.
    costless = end_components(graph, inside & (reward >= 0))[1]
    via = _any_of(graph, costless & (reward > 0))
    search = graph.can_reach(np.append(via >= 0, False), costless)
    paying, via = search.reached, np.where(via < 0, search.via, via)

    mixed = np.setdiff1d(component[graph.owner[inside & (reward > 0)]], component[paying])
    for shortfall in (1e-2, 1e-5, 1e-8, 1e-12):
        members = np.isin(component, mixed)
        if not members.any():
            break
        low, high, policy = _average_bounds(graph, inside & members[graph.owner], component, 1 - shortfall)
        won = members & (low > 0)[component]
        paying, via = paying | won, np.where(won[:-1], policy, via)
        mixed = mixed[~((low[mixed] > 0) | (high[mixed] < 0))]
    return paying, via, np.isin(component, mixed)


def _average_bounds(graph: Graph, choices: Mask, component: Marks, discount: float) -> tuple[Floats, Floats, Marks]:
    """Bounds on the best average reward in each end component, and a policy that earns the lower one.

    For any values, the average lies between the least and greatest residual. Nearly undiscounted values make that tight.
    """
    problem, origin = graph.problem.restricted(choices, None)
    members, group, n_groups = problem.live, component[problem.live], int(component.max()) + 1
    engine = Engine(dataclasses.replace(problem, tables=problem.tables._replace(discount=discount)))
    *_, last = islice(engine.rounds(problem.zero(), lambda _: 0.0), 200)
    result, size = sweep(problem, last.values), np.zeros(n_groups)
    np.maximum.at(size, group, np.maximum(np.abs(result.values), np.abs(result.updated))[members])
    allowance = np.array([problem.allowance(entry) for entry in size.tolist()])
    residual = (result.updated - result.values)[members]
    low, high = np.full(n_groups, np.inf), np.full(n_groups, -np.inf)
    np.minimum.at(low, group, residual)
    np.maximum.at(high, group, residual)
    return low - allowance, high + allowance, origin[result.policy].astype(np.int32)
