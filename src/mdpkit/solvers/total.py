"""The expected total reward, discounted or not: reduce the problem, run a method, and lift its answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, Marks
from mdpkit.foundations.errors import ModelError
from mdpkit.foundations.progress import Progress
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import actions_of
from mdpkit.solvers.adaptive import Engine
from mdpkit.solvers.bellman import Sweep, sweep
from mdpkit.solvers.certificate import Proof, quick_bound
from mdpkit.solvers.convergence import Target, Verdict, check, converge
from mdpkit.solvers.graph import Graph
from mdpkit.solvers.loops import refuse_endless, without_infinities
from mdpkit.solvers.methods import Adaptive, Method, Start, Sweeping
from mdpkit.solvers.problem import Problem, problem_of
from mdpkit.solvers.reduction import Reduced, without_certainties, without_free_loops, without_ruin
from mdpkit.solvers.solution import Iteration


class Request(NamedTuple):
    method: Method = Adaptive()
    tolerance: float | None = None
    max_iterations: int | None = None
    keep_values: bool = False
    values: Floats | None = None  # to start from
    policy: Marks | None = None  # that policy iteration holds at the start


class Answer(NamedTuple):
    verdict: Verdict  # its values and policy are those of the original problem
    history: tuple[Iteration, ...] = ()


def best_total(mdp: MDP, problem: Problem, request: Request) -> Answer:
    """Solve `problem`, which is the model's own or one made from it with the same states."""
    method = request.method
    ruined = without_ruin(problem)
    reduced, engine = _reduce(mdp, ruined, settle=isinstance(method, Adaptive))
    working = _unmerged(ruined, reduced) if isinstance(method, Sweeping) and request.values is None else reduced
    target = Target(reduced.problem, request.tolerance, lambda: _largest_reward(mdp))
    start = Start(working.problem, engine, target.aim, _first_values(engine, request), _held(reduced, request.policy))
    provable, limit = method.provable and working is reduced, request.max_iterations or method.most_iterations
    history: list[Iteration] = []
    with Progress() as progress, np.errstate(over="ignore", invalid="ignore"):

        def recorded() -> Iterator[Sweep]:
            for count, result in enumerate(method.iterates(start), 1):
                if not result.size < np.inf:
                    raise ModelError("the values are too large for double precision. Scale the rewards down.")
                bound = quick_bound(reduced.problem, result) if provable else np.inf
                line = Iteration(count, result.change, int(result.changed), bound)
                if request.keep_values:
                    values = mdp.sign * working.values(result.updated)[:-1] + 0.0
                    line = line._replace(values=values, policy=actions_of(mdp, working.lift(result.policy)))
                history.append(line)
                progress.show("Solving: iteration {:,}, largest change {:.2g}", count, result.change)
                yield result

        if isinstance(method, Sweeping) and method.stop_at_change is not None:
            verdict = _stop_by_change(engine, islice(recorded(), limit), method.stop_at_change, request, provable)
        else:
            verdict = converge(engine, recorded(), target, limit, provable)
    proof = verdict.proof
    proof = Proof(reduced.values(proof.values), reduced.lift(proof.policy), proof.bound)
    return Answer(verdict._replace(proof=proof), tuple(history))


def _reduce(mdp: MDP, reduced: Reduced, settle: bool) -> tuple[Reduced, Engine]:
    if reduced.problem.tables.discount < 1:
        return reduced, Engine(reduced.problem)
    reduced = without_free_loops(reduced)
    graph = Graph(reduced.problem)
    if reduced.problem.closed and not _has_a_way_to_end(mdp, reduced):
        refuse_endless(graph, mdp.states)
    steps: list[Callable[[Reduced, Graph], Reduced]] = [lambda *both: without_infinities(*both, mdp.states)]
    for simplify in [*steps, without_certainties] if settle else steps:
        reduced = simplify(reduced, graph)
        graph = graph if graph.problem is reduced.problem else Graph(reduced.problem)
    return reduced, Engine(reduced.problem, graph)


def _has_a_way_to_end(mdp: MDP, reduced: Reduced) -> bool:
    """A policy that never ends is worth inf or -inf, and not an error, if another could have ended."""
    return mdp.store.ended is not None or (
        len(reduced.problem.tables.row) < len(mdp.store.row)
        and not without_free_loops(without_ruin(problem_of(mdp))).problem.closed
    )


def _unmerged(ruined: Reduced, reduced: Reduced) -> Reduced:
    """The problem with its free loops left in, on which sweeps from 0 are the textbook's.

    That is safe where all rewards have one sign. With both, a free loop can hold on to a value that was never earned.
    """
    problem = ruined.problem
    if reduced.stop is None:
        return reduced
    numbers = np.append(problem.tables.reward, problem.zero())
    if numbers.min() < 0 < numbers.max():
        return reduced
    if reduced.infinite is None:
        return ruined
    finite = Graph(problem).shun(reduced.infinite != 0, np.ones(len(problem.tables.row), bool))[1]
    return ruined.keeping(finite, reduced.infinite)


def _first_values(engine: Engine, request: Request) -> Floats | None:
    problem = engine.problem
    if problem.fixed is None and problem.least_cost == 0 and not sweep(problem, problem.zero()).change:
        return problem.zero()  # every value is 0, which iterates from anywhere else would approach for ever
    if request.values is None:
        return None
    unknown = problem.live & ~np.isfinite(request.values)
    values = np.where(problem.live & ~unknown, request.values, problem.zero())
    if unknown.any() and engine.sure_policy is not None:
        values = np.where(unknown, engine.exact_values(engine.sure_policy, problem.zero()), values)
    return values


def _held(reduced: Reduced, policy: Marks | None) -> Marks | None:
    """The user's choices as those of the reduced problem, or -1 where it no longer has them."""
    if policy is None or reduced.origin is None:
        return policy
    first = reduced.problem.tables.first_choice
    position = np.full(max(int(policy.max()), int(reduced.origin.max(initial=0))) + 2, -1, np.int32)
    position[reduced.origin] = np.arange(len(reduced.origin))
    held = position[policy]
    return np.where((policy >= 0) & (first[:-1] <= held) & (held < first[1:]), held, np.int32(-1))


def _largest_reward(mdp: MDP) -> float:
    sizes = np.abs(mdp.store.reward)
    return float(sizes[sizes < np.inf].max(initial=0))


def _stop_by_change(
    engine: Engine, iterates: Iterator[Sweep], change: float, request: Request, provable: bool
) -> Verdict:
    """Stop by the textbook's rule, and prove what can be proven of exactly those values."""
    for result in iterates:
        if result.change < change:
            break
    proof = check(engine, result, Target(engine.problem, request.tolerance or np.finfo(float).max), provable)[0]
    bound = (proof.bound + float(np.abs(proof.values - result.updated).max())) * (1 + 4 * EPSILON)
    stopped = result.change < change
    return Verdict(
        Proof(result.updated, proof.policy, bound), stopped and bound <= (request.tolerance or np.inf), not stopped
    )
