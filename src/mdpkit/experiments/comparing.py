from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from mdpkit.experiments.bootstrap import differences
from mdpkit.experiments.comparison import Comparison
from mdpkit.experiments.contenders import Contender, Score
from mdpkit.experiments.entrants import Entrant
from mdpkit.experiments.scoring import Exact, Sampled
from mdpkit.foundations import threads
from mdpkit.model.mdp import MDP
from mdpkit.worlds.outside import as_world


def compare(
    world: Any,
    contenders: Mapping[Any, Any],
    *,
    steps: Any = None,
    episodes: Any = None,
    seeds: Any = 20,
    discount: float | None = None,
    score: Score | None = None,
    minimize: bool | None = None,
    optimum: float | None = None,
    test_episodes: int = 100,
) -> Comparison:
    """Run agents, solvers and fixed policies over many seeds, and score them at checkpoints."""
    unit, budget = ("steps", steps) if episodes is None else ("episodes", episodes)
    if isinstance(budget, Integral):
        budget = np.unique(np.ceil(np.geomspace(budget / 100, budget, 15)))
    checkpoints = (0,) if budget is None else tuple(map(int, budget))
    seeds = tuple(range(seeds) if isinstance(seeds, Integral) else seeds)
    entrants = []
    for given in contenders.values():
        given = given if isinstance(given, Contender) else Contender(given)
        own = world if given.world is None else given.world
        own = own.replace(discount=discount) if isinstance(own, MDP) else as_world(own)
        usual = given.score or score
        usual = usual or (Exact(own) if isinstance(own, MDP) else Sampled(test_episodes, discount, given.max_steps))
        entrants.append(Entrant(given, own, usual, discount, unit, checkpoints))
    jobs = [(entrant, seed) for entrant in entrants for seed in seeds]
    runs = threads.each(lambda job: jobs[job][0].run(jobs[job][1]), len(jobs))
    names = dict.fromkeys(name for run in runs for row in run for name in row)
    shape = len(entrants), len(seeds), len(checkpoints)
    table = {name: np.reshape([[row.get(name, np.nan) for row in run] for run in runs], shape) for name in names}
    minimize = getattr(entrants[0].world, "minimize", False) if minimize is None else minimize
    best = np.array([getattr(each.score, "optimum", np.nan) if optimum is None else optimum for each in entrants])
    if not np.isnan(best).all():
        table["gap"] = differences(table[next(iter(names))], best[:, None, None]) * (1 if minimize else -1)
    return Comparison(tuple(contenders), seeds, unit, checkpoints, table, minimize)
