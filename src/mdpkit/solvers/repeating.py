"""The values of a policy by sweeps alone, with a leap ahead whenever one slow mode is all that is left."""

from __future__ import annotations

import numpy as np

from mdpkit.foundations.arrays import Floats
from mdpkit.foundations.compiling import kernel
from mdpkit.solvers.chain import Chain, step
from mdpkit.solvers.in_place import step_in_place
from mdpkit.solvers.problem import Problem

_STRETCH = 10  # sweeps


def by_sweeps(
    problem: Problem, chain: Chain, values: Floats, goal: float, most: int, in_place: bool
) -> tuple[Floats, list[float]]:
    """Sweep until the goal is met, `most` times or, if that is 0, until they crawl. Also returns each sweep's gap."""
    spare, gaps, marks = np.empty_like(values), list[float](), list[Floats]()
    stride = 5 if len(values) * problem.mean_row < 3000 and not in_place else 1  # a call costs more than such a sweep
    while True:
        if in_place:
            gap = step_in_place(chain, len(gaps) % 2 == 0, values)
        else:
            if most and len(gaps) % _STRETCH == 0:
                marks.append(values.copy())
            low, high = step(chain, values, spare, stride)
            gap, values, spare = (high - low) / 2 if problem.closed else max(high, -low, 0.0), spare, values
        gaps += [gap] * stride
        if len(marks) == 2 and len(gaps) % _STRETCH == 0 and gap > goal:
            _leap(marks.pop(0), marks.pop(), values, problem.closed)
        lag = max(stride, 3)
        rate = min(gap / gaps[-1 - lag], 1.0) ** (1 / lag) if len(gaps) > lag else 0.0
        if not gap > goal or (len(gaps) >= most if most else rate > 0.84 or gap * rate**40 > goal):
            return values, gaps


@kernel
def _leap(first: Floats, second: Floats, values: Floats, closed: bool) -> None:
    """Add the rest of a geometric series to `values`, if the moves from `first` and `second` look like its terms.

    This is Aitken's extrapolation, with the ratio that leaves the least residual. If `closed`, constants do not count.
    """
    n = len(values) - 1
    moved = slowed = product = square = 0.0
    for state in range(n):
        move = values[state] - second[state]
        slowing = second[state] - first[state] - move
        moved, slowed = moved + move, slowed + slowing
        product, square = product + move * slowing, square + slowing * slowing
    moved, slowed = (moved / n, slowed / n) if closed else (0.0, 0.0)
    product, square = product - n * moved * slowed, square - n * slowed * slowed
    if not 0 < product < 1e6 * square:
        return
    terms, before, after = product / square, 0.0, 0.0
    for state in range(n):
        move = values[state] - second[state]
        left = abs(move - moved - terms * (second[state] - first[state] - move - slowed))
        before, after = abs(move - moved) if abs(move - moved) > before else before, left if left > after else after
    if after < 0.7 * before:
        for state in range(n):
            values[state] += terms * (values[state] - second[state] - moved)
