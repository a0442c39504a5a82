"""Bounds at discount 1 where steps can be free: an upper and a lower vector, found by solving again, and verified."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import Floats, Marks, owners
from mdpkit.solvers.adaptive import Engine, Guesser
from mdpkit.solvers.bellman import Sweep, expectations, q_values, sweep
from mdpkit.solvers.chain import follow, step
from mdpkit.solvers.problem import Problem

_MOST_ROUNDS = 300


class Bracket(NamedTuple):
    lower: Floats  # `policy` earns at least this
    upper: Floats  # no policy earns more
    policy: Marks

    def around(self, values: Floats) -> float:
        return float(max((self.upper - values).max(), (values - self.lower).max()))


def mirrored(engine: Guesser, result: Sweep) -> Bracket | None:
    """The values with a small bonus on every step are an upper vector, and their mirror image is a lower one."""
    problem, values = engine.problem, result.values
    upper = _above(engine, values, result.policy, _bonus(problem, result))
    if upper is None:
        return None
    lower = np.where(problem.live, 2 * values - upper, values)
    return Bracket(lower, upper, result.policy) if _is_below(problem, lower, result.policy) else None


def capped(engine: Engine, result: Sweep, enough: float) -> Bracket | None:
    """For when ties hide a policy so slow that any bonus would pile up without limit.

    That happens among states that are all but sure of the best payment, and the payment itself bounds those. A small
    charge on every step gives the lower vector, and a policy that does not dawdle.
    """
    problem, bonus, ceiling = engine.problem, _bonus(engine.problem, result), _ceiling(engine.problem)
    plateau = problem.live & (result.values >= ceiling - max(enough / 2, bonus))
    if not plateau.any():
        return None
    rest = problem.restricted(
        ~plateau[owners(problem.tables.first_choice)], np.where(plateau, ceiling, problem.zero())
    )[0]
    upper = _above(Engine(rest, exact=engine.exact), np.where(plateau, ceiling, result.values), None, bonus)
    if upper is None:
        return None
    charged = _solved(engine, None, None, -bonus)
    return (
        Bracket(charged.values, upper, charged.policy) if _is_below(problem, charged.values, charged.policy) else None
    )


def _ceiling(problem: Problem) -> float:
    """The most that any ending pays, which bounds every value if nothing else pays. Otherwise inf."""
    tables = problem.tables
    ending = expectations(tables.rows, (~problem.live).astype(float))[tables.row]
    paid = q_values(problem, problem.zero())
    if (paid[ending == 0] > 0).any() or not ending.any() or problem.fuzz:
        return np.inf
    size = q_values(problem.with_rewards(np.abs(tables.reward)), np.abs(problem.zero()))
    return float(((paid + 4 * problem.rounding * size)[ending > 0] / ending[ending > 0]).max())


def _bonus(problem: Problem, result: Sweep) -> float:
    return 4 * (result.gap(problem) + problem.allowance(result.size))


def _solved(engine: Guesser, values: Floats | None, policy: Marks | None, bonus: float) -> Sweep:
    problem, aim = engine.problem.with_rewards(engine.problem.tables.reward + bonus), abs(bonus) / 4
    for attempt in islice(engine.on(problem).rounds(values, lambda _: aim, policy), _MOST_ROUNDS):
        if attempt.gap(problem) <= aim or (
            values is not None and attempt.size > 2 * np.abs(values).max() + 1e15 * bonus
        ):
            break
    return attempt


def _above(engine: Guesser, values: Floats, policy: Marks | None, bonus: float) -> Floats | None:
    problem, attempt = engine.problem, _solved(engine, values, policy, bonus)
    check = sweep(problem, attempt.values, attempt.policy)
    falls = (check.updated - check.values)[problem.live] <= -problem.allowance(check.size)
    return check.values if falls.all() else None


def _is_below(problem: Problem, lower: Floats, policy: Marks) -> bool:
    raised = np.empty_like(lower)
    step(follow(problem, policy), lower, raised)
    allowance = problem.allowance(max(float(np.abs(lower).max()), float(np.abs(raised).max())))
    return bool(((raised - lower)[problem.live] >= allowance).all())
