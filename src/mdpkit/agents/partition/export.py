"""The map as readable conditions, and the model as an `MDP`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.agents.partition.experience import CELL, FADE, FIRST, OPENS, PAID, SUCCESSOR, recalled
from mdpkit.agents.partition.maps import NEAREST, ORIGIN, PROTOTYPES, THRESHOLD, Cut, Map
from mdpkit.agents.partition.model import MOST_DISCOUNT, trace_runs
from mdpkit.agents.partition.scales import Scale
from mdpkit.agents.partition.structures import HANDICAP, Structures
from mdpkit.agents.tally import Tally
from mdpkit.foundations.dispatching import copied
from mdpkit.foundations.errors import ModelError
from mdpkit.model.functions import Outcome, from_function
from mdpkit.model.mdp import MDP
from mdpkit.model.names import Names


def worded(thing: Any) -> str:
    if isinstance(thing, tuple | list):
        return f"({', '.join(map(worded, thing))})"
    return f"{thing:.4g}" if isinstance(thing, float) else str(thing)


def conditions(own: Structures, slots: NDArray[np.int64], scale: Scale, names: Sequence[str] | None) -> list[str]:
    names = [f"x{axis}" for axis in range(scale.size)] if names is None else list(names)
    if len(names) != scale.size:
        raise ModelError(f"there are {len(names)} names, but an observation has {scale.size} numbers. Give one each.")
    graph = Map(own.state_map, 0)
    boxes = ([_condition(graph.path(leaf), scale, names) for leaf in graph.leaves(slot)] for slot in slots.tolist())
    return [each[0] if len(each) == 1 else " or ".join(f"({box})" for box in each) for each in boxes]


def _condition(path: Iterable[tuple[Cut, bool]], scale: Scale, names: Sequence[str]) -> str:
    low, high, others = np.full(scale.size, -np.inf), np.full(scale.size, np.inf), []
    for (axis, test), above in path:
        if axis == NEAREST:
            sides = [worded(side) for side in scale.numbers(test.reshape(2, PROTOTYPES, -1)).tolist()]
            others.append(f"nearer to one of {sides[above]} than to {sides[not above]}")
        elif scale.wraps[axis]:
            ends = scale.low[axis] + test[[ORIGIN, THRESHOLD]] % 1.0 * scale.span[axis]
            others.append(f"{names[axis]} from {ends[int(above)]:.4g} round to {ends[int(not above)]:.4g}")
        elif above:
            low[axis] = max(low[axis], test[THRESHOLD])
        else:
            high[axis] = min(high[axis], test[THRESHOLD])
    ranges = []
    for name, least, most in zip(names, scale.numbers(low), scale.numbers(high), strict=True):
        if most < np.inf:
            ranges.append(f"{least:.4g} <= {name} < {most:.4g}" if least > -np.inf else f"{name} < {most:.4g}")
        elif least > -np.inf:
            ranges.append(f"{name} >= {least:.4g}")
    return " and ".join(ranges + others) or "anywhere"


def model_of(own: Structures, slots: NDArray[np.int64], actions: Any, tally: Tally) -> MDP:
    """Each remembered run is an outcome. A cell that is not greedy keeps its handicap, so the optimum is the plan."""
    own, discount = own._replace(experience=copied(own.experience)), min(tally.discount, MOST_DISCOUNT)
    number = {slot: region for region, slot in enumerate(slots.tolist())}
    outcomes: list[dict[Any, list[Outcome]]] = []
    starts = np.zeros(len(slots))
    for slot, region in number.items():
        trace_runs.runner(own, slot, work=len(own.experience.rows[0]))(own, slot)
        rows, known = recalled(own.experience, slot), own.plan.allowed[slot]
        runs, starts[region] = rows[rows[:, OPENS] > 0], rows[:, FIRST].sum()
        outcomes.append({})
        for cell in np.unique(runs[:, CELL]).astype(int).tolist():
            if known[cell] or not known.any():
                its, handicap = runs[runs[:, CELL] == cell], own.model.cells[slot, cell, HANDICAP]
                outcomes[region][actions[cell] if isinstance(actions, Names) else cell] = [
                    Outcome(
                        1 / len(its),
                        number[int(successor)],
                        tally.sign * (paid + handicap),
                        fade == 0,
                        math.log(fade) / math.log(discount) if fade and discount else 1.0,
                    )
                    for paid, fade, successor in its[:, [PAID, FADE, SUCCESSOR]].tolist()
                ]
    shares = dict(enumerate((starts / starts.sum() if starts.any() else starts + 1 / len(starts)).tolist()))
    return from_function(
        lambda region, cell: outcomes[region][cell],
        actions=lambda region: list(outcomes[region]),
        start=shares,
        discount=discount,
        minimize=tally.sign < 0,
    )
