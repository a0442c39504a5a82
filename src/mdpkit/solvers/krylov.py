"""BiCGSTAB (van der Vorst, 1992) on a chain, with sums that do not depend on the number of threads."""

from __future__ import annotations

import numpy as np

from mdpkit.foundations.arrays import Floats
from mdpkit.foundations.compiling import kernel
from mdpkit.solvers.chain import Chain, multiply
from mdpkit.solvers.elimination import Factors, substitute


def correct(
    chain: Chain, factors: Factors | None, residual: Floats, goal: float, patience: int, relative: bool
) -> tuple[Floats, float]:
    """A correction that shrinks `residual`, which is used up, and the share of it that is left.

    `residual` has largest magnitude 1. The search stops at the share `goal`, or after `patience` iterations in which
    the residual did not fall tenfold. If `relative`, residuals are measured from that of the first state.
    """
    n = len(residual)
    correction, direction, image, other = np.zeros(n), residual.copy(), np.zeros(n), np.zeros(n)
    solved = direction if factors is None else np.zeros(n)
    shadow = _shadow(n)
    overlap, left = _advance(correction, residual, 0.0, direction, image, shadow)
    milestone, deadline, iterations = 0.1, patience, 0
    while iterations < deadline:
        iterations += 1
        if factors is not None:
            substitute(factors, direction, solved)
        slope = multiply(chain, solved, image, shadow, relative)[0]
        if not abs(overlap) < 1e100 * abs(slope):
            break
        left = _advance(correction, residual, overlap / slope, solved, image, shadow)[1]
        if left <= goal:
            break
        if factors is not None:
            substitute(factors, residual, solved)
        smoothed = residual if factors is None else solved
        product, square = multiply(chain, smoothed, other, residual, relative)
        if not 0 < abs(product) < 1e100 * square:
            break
        overlap, left = _advance(correction, residual, product / square, smoothed, other, shadow)
        # A residual may rise before it falls, but one that soars without a preconditioner is not worth waiting for.
        if not goal < left < 1e12:
            break
        if left <= milestone:
            milestone, deadline = left / 10, iterations + patience
        _turn.spread(n, 2 * n, direction, residual, image, overlap / slope * square / product, product / square)
    return correction, left


def _shadow(n: int) -> Floats:
    """A fixed vector with no pattern. The usual choice, the first residual, breaks down when that is sparse."""
    return np.resize(np.random.default_rng(0).random(min(n, 4093)), n)


def _advance(
    correction: Floats, residual: Floats, length: float, along: Floats, image: Floats, shadow: Floats
) -> tuple[float, float]:
    blocks = _move.spread(len(residual), 3 * len(residual), correction, residual, length, along, image, shadow)
    overlap = float(sum(block[0] for block in blocks))
    return overlap, float(max(block[1] for block in blocks)) if np.isfinite(overlap) else np.inf


@kernel
def _move(
    begin: int,
    end: int,
    correction: Floats,
    residual: Floats,
    length: float,
    along: Floats,
    image: Floats,
    shadow: Floats,
) -> tuple[float, float]:
    overlap = largest = 0.0
    for state in range(np.uint64(begin), np.uint64(end)):
        correction[state] += length * along[state]
        residual[state] = entry = residual[state] - length * image[state]
        overlap += entry * shadow[state]
        largest = max(largest, abs(entry))
    return overlap, largest


@kernel
def _turn(
    begin: int, end: int, direction: Floats, residual: Floats, image: Floats, memory: float, length: float
) -> None:
    for state in range(np.uint64(begin), np.uint64(end)):
        direction[state] = residual[state] + memory * (direction[state] - length * image[state])
