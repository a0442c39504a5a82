"""Going past the rounding of one backup, for discounts near 1, very slow chains and huge penalties.

Give each choice its residual as its reward, and the values of that problem are exactly the error of the old ones. The
residuals are worked out in twice the precision, and being tiny, they round far less than the old rewards did.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.storage import Rows
from mdpkit.solvers.problem import Problem, Tables


def error_problem(problem: Problem, values: Floats) -> Problem:
    """The problem whose values, under any policy, are that policy's true values minus `values`."""
    tables = problem.tables
    means, residual = np.empty((len(tables.rows.first) - 1, 2)), np.empty(len(tables.row))
    _exact_means.spread(len(means), 8 * len(tables.rows.successor), tables.rows, values, means)
    _residuals.spread(problem.n_states, 8 * len(residual), tables, values, means, residual)
    size = float(np.abs(values).max())
    fuzz = problem.fuzz + (2 * problem.blur + (4 * (problem.longest_row + 4) * EPSILON) ** 2) * size + min(size, 1e-290)
    return dataclasses.replace(problem.with_rewards(residual), fixed=None, fuzz=fuzz)


@inline
def _sum(a: float, b: float) -> tuple[float, float]:
    """a + b, and what rounding took from it (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def _halves(a: float) -> tuple[float, float]:
    spread = 134217729.0 * a  # 2**27 + 1
    high = spread - (spread - a)
    return high, a - high


@inline
def _product(a: float, b: float) -> tuple[float, float]:
    """a * b, and what rounding took from it (Dekker)."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@kernel
def _exact_means(begin: int, end: int, rows: Rows, values: Floats, means: Floats) -> None:
    """Each row's mean as the sum of two numbers, with its probabilities scaled to sum to exactly 1."""
    for row in range(begin, end):
        total = total_rest = mass = mass_rest = 0.0
        for k in range(rows.first[row], rows.first[row + 1]):
            term, term_rest = _product(rows.probability[k], values[rows.successor[k]])
            total, rest = _sum(total, term)
            total_rest += rest + term_rest
            mass, rest = _sum(mass, rows.probability[k])
            mass_rest += rest
        means[row, 0], means[row, 1] = total, total_rest - total * ((mass - 1) + mass_rest)


@kernel
def _residuals(begin: int, end: int, tables: Tables, values: Floats, means: Floats, residual: Floats) -> None:
    for state in range(begin, end):
        for choice in range(tables.first_choice[state], tables.first_choice[state + 1]):
            ahead, rest = _product(tables.discount, means[tables.row[choice], 0])
            rest += tables.discount * means[tables.row[choice], 1]
            drift, drift_rest = _sum(ahead, -values[state])
            total, total_rest = _sum(drift, tables.reward[choice])
            residual[choice] = total + (total_rest + (drift_rest + rest))
