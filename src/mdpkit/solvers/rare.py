"""Tiny probabilities, to within a small share of themselves.

A probability is a weighted mean of those downstream, so a relative error in them is no larger in it. Each pass freezes
the states that are known well enough, and solves the rest again on their own, smaller, scale.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats
from mdpkit.solvers.adaptive import Crawling, Engine, Guesser
from mdpkit.solvers.bellman import q_values
from mdpkit.solvers.certificate import Proof
from mdpkit.solvers.convergence import Target, Verdict, converge
from mdpkit.solvers.downstream import Downstream
from mdpkit.solvers.graph import Graph
from mdpkit.solvers.problem import Problem
from mdpkit.solvers.reduction import Reduced, without_certainties

AMPLE = 1e-11  # as a default bound on probabilities, of which half may be far smaller
_AT_THE_START = 5e-7
_FROZEN = 1e-9  # for each pass; double precision has room for about 60 of them


def sharpen(reduced: Reduced, proof: Proof, start: Floats, tolerance: float | None) -> Verdict:
    """`proof`, or a better one if its bound is more than a millionth of the probability at the start."""
    start = np.append(start, 0.0)
    if proof.bound <= _AT_THE_START * abs(float((start * proof.values).sum())):
        return Verdict(proof, True)
    reduced = without_certainties(reduced, Graph(reduced.problem))
    problem = reduced.problem
    if not start[problem.live].any():
        return Verdict(proof._replace(values=np.where(problem.live, proof.values, problem.zero())), True)
    first = part = _tightly(problem, proof.values)
    values, policy, unsure, owner = first.values, first.policy, problem.live, Graph(problem).owner
    while True:
        frozen = unsure & (part.bound <= _FROZEN * np.abs(values))
        unsure = unsure & ~frozen
        met = part.bound * start[unsure].sum() <= _AT_THE_START * abs((start * values).sum()) + 1e-280
        if met or not frozen.any():
            break
        paid = problem.with_rewards(q_values(problem, np.where(unsure, 0.0, values)))
        smaller, origin = paid.restricted(unsure[owner], None)
        part = _tightly(smaller, smaller.zero())
        values = np.where(unsure, part.values, values)
        policy = np.where(unsure[:-1], origin.view(np.int32)[part.policy], policy)
    earned = _tightly(problem.following(policy), values)  # a policy put together from parts needs its own check
    bound = max(each.bound + float(np.abs(each.values - values).max()) for each in (first, earned)) * (1 + 4 * EPSILON)
    return Verdict(
        Proof(values, reduced.lift(policy), bound), bool(met) and bound <= (tolerance or max(proof.bound, AMPLE))
    )


def _tightly(problem: Problem, guess: Floats) -> Proof:
    def attempt(engine: Guesser) -> tuple[Proof, float]:
        target, values = Target(problem, None, median_share=1e-15), np.where(problem.live, guess, problem.zero())
        proof = converge(engine, engine.rounds(values, target.aim), target, 1000).proof
        return proof, target.wanted(proof.values)

    with suppress(Crawling):
        proof, wanted = attempt(Downstream(problem))
        if proof.bound <= wanted:
            return proof
    return attempt(Engine(problem))[0]
