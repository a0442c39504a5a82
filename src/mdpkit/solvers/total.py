"""The expected total reward, discounted or not: reduce the problem, run a method, and lift its answer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, Marks
from mdpkit.model.mdp import MDP
from mdpkit.solvers.adaptive import Analysis, Crawling, Engine
from mdpkit.solvers.bellman import Sweep, sweep
from mdpkit.solvers.certificate import Proof
from mdpkit.solvers.convergence import Target, Verdict, check, converge
from mdpkit.solvers.downstream import Downstream
from mdpkit.solvers.graph import Graph, Search
from mdpkit.solvers.loops import refuse_endless, without_infinities, without_misses
from mdpkit.solvers.methods import Adaptive, Method, Start, Sweeping
from mdpkit.solvers.problem import Problem, problem_of
from mdpkit.solvers.rare import AMPLE, sharpen
from mdpkit.solvers.recording import Recorder
from mdpkit.solvers.reduction import (
    Reduced,
    ends_of,
    without_certainties,
    without_free_loops,
    without_ruin,
    without_sinks,
)
from mdpkit.solvers.routes import Route, ends_under, route_to_ends
from mdpkit.solvers.solution import Iteration


class Request(NamedTuple):
    method: Method = Adaptive()
    tolerance: float | None = None
    max_iterations: int | None = None
    keep_values: bool = False
    values: Floats | None = None  # to start from
    policy: Marks | None = None  # that policy iteration holds at the start
    known: Analysis | None = None  # from the solution that it starts from, in the choices of the model


class Answer(NamedTuple):
    verdict: Verdict  # its values and policy are those of the problem that was given
    history: tuple[Iteration, ...] = ()
    bias: Floats | None = None
    analysis: Analysis | None = None


def best_total(mdp: MDP, problem: Problem, request: Request) -> Answer:
    """Solve `problem`, which is the model's own or one made from it with the same states."""
    reduced = available = without_ruin(problem)
    if problem.tables.discount < 1:
        return solve_reduced(mdp, reduced, request)
    if isinstance(request.method, Adaptive):
        reduced = without_sinks(reduced, mdp.is_probability and mdp.minimize) if mdp.goal is None else reduced
        if request.known is None and (answer := _by_short_cut(mdp, reduced, request)) is not None:
            return _sharpened(mdp, reduced, answer, request)
    if mdp.goal is not None:
        reduced = without_misses(reduced, mdp.goal, mdp.minimize)
    reduced = without_free_loops(reduced, 0.0 if mdp.goal is None else -np.inf)
    graph = Graph(reduced.problem)
    if reduced.problem.closed and not _could_end(mdp):
        refuse_endless(graph, mdp.states)
    reduced = without_infinities(reduced, graph, mdp.states, _remembered(reduced, graph, request.known))
    graph = Graph.of(reduced.problem, graph)
    textbook = isinstance(request.method, Sweeping) and request.values is None and mdp.goal is None
    answer = solve_reduced(mdp, reduced, request, _unmerged(available, reduced) if textbook else None, graph)
    return _sharpened(mdp, reduced, answer, request)


def _sharpened(mdp: MDP, reduced: Reduced, answer: Answer, request: Request) -> Answer:
    if mdp.is_probability and answer.verdict.met and getattr(request.method, "stop_at_change", None) is None:
        return answer._replace(verdict=sharpen(reduced, answer.verdict.proof, mdp.start, request.tolerance))
    return answer


def _by_short_cut(mdp: MDP, reduced: Reduced, request: Request) -> Answer | None:
    """The answer, if it can be found and proven with no analysis of the loops."""
    problem = reduced.problem
    costly = problem.least_cost > 0
    if problem.closed or not len(problem.tables.row):
        return None
    if problem.longest_row == 1 if costly else problem.shares_long_rows:  # a search of the graph is then quicker
        return None
    if mdp.goal is not None:
        can_miss = (ends_of(reduced) & ~np.append(mdp.goal, False)).any()
        if can_miss or (not mdp.minimize and problem.tables.reward.min() < 0):  # a loop that loses would still miss
            return None
    engine, target = Engine(problem, hasty=True) if costly else Downstream(problem), _target(mdp, problem, request)
    limit = request.max_iterations or Adaptive.most_iterations
    with Recorder(mdp, request.keep_values) as record, suppress(Crawling):
        first = _first_values(engine, request) if isinstance(engine, Engine) else None
        verdict = converge(engine, record(engine.rounds(first, target.aim), reduced, limit, True), target, limit)
        values, _, bound = verdict.proof
        if bound <= max(target.wanted(values), target.ample) and values.any():
            return _lifted(reduced, verdict, record)
    return None


def _lifted(reduced: Reduced, verdict: Verdict, record: Recorder) -> Answer:
    proof = Proof(reduced.values(verdict.proof.values), reduced.lift(verdict.proof.policy), verdict.proof.bound)
    return Answer(verdict._replace(proof=proof), tuple(record.history))


def solve_reduced(
    mdp: MDP, reduced: Reduced, request: Request, working: Reduced | None = None, graph: Graph | None = None
) -> Answer:
    """Solve a problem whose Bellman equation has one solution. The method runs on `working`, if that is given."""
    method, graph = request.method, Graph.of(reduced.problem, graph)
    if reduced.problem.tables.discount == 1 and isinstance(method, Adaptive):
        reduced = without_certainties(reduced, graph)
    route = reduced.route
    if route is None and reduced.problem.tables.discount == 1:
        route = route_to_ends(Graph.of(reduced.problem, graph))
    graph.forget()
    engine, working = Engine(reduced.problem, route, known=request.known), working or reduced
    target = _target(mdp, reduced.problem, request)
    held = None if request.policy is None else _held(reduced, request.policy)
    start = Start(working.problem, engine, target.aim, _first_values(engine, request), held)
    provable, limit = method.provable and working is reduced, request.max_iterations or method.most_iterations
    with Recorder(mdp, request.keep_values) as record:
        iterates = record(method.iterates(start), working, limit, provable)
        if isinstance(method, Sweeping) and method.stop_at_change is not None:
            verdict = _stop_by_change(engine, iterates, method.stop_at_change, request.tolerance, provable)
        else:
            verdict = converge(engine, iterates, target, limit, provable)
            if route is not None and not verdict.exhausted and target.far_from(verdict.proof):
                verdict = _exactly_again(Engine(reduced.problem, route, exact=True), replace(target), verdict)
    if (analysis := engine.analysis) and route is not None:
        via = route.search.via
        analysis = analysis._replace(via=via if reduced.origin is None else reduced.traced(via))
    return _lifted(reduced, verdict, record)._replace(analysis=analysis)


def _remembered(reduced: Reduced, graph: Graph, known: Analysis | None) -> Route | None:
    """The earlier way to the ends, if it still is one and no state that it leaves out has one."""
    problem = reduced.problem
    if known is None or not known.routed or problem.least_cost <= 0:
        return None
    via = _held(reduced, known.via)
    reached = ~problem.live | np.append(via >= 0, True)
    if not (reached.all() or graph.stays_in(reached.astype(np.int32)).all()):
        return None
    order = known.order[reached[known.order]]
    return Route(Search(reached, via, order), None) if ends_under(problem, via, order)[reached].all() else None


def _exactly_again(engine: Engine, target: Target, failed: Verdict) -> Verdict:
    """Under a very slow policy, values can be far out with a tiny residual. Elimination is not fooled by that."""
    again = converge(engine, engine.rounds(None, target.aim), target, Adaptive.most_iterations)
    return again if again.proof.bound < failed.proof.bound else failed


def _could_end(mdp: MDP) -> bool:
    """A policy that never ends is worth inf or -inf, and is no error, if another could have ended."""
    return not without_free_loops(without_ruin(problem_of(mdp)), 0.0).problem.closed


def _unmerged(available: Reduced, reduced: Reduced) -> Reduced | None:
    """The problem with its free loops left in, on which sweeps from 0 are the textbook's.

    That is safe where all rewards have one sign. With both, a free loop can hold on to a value that was never earned.
    """
    problem = available.problem
    numbers = np.append(problem.tables.reward, problem.zero())
    if reduced.stop is None or numbers.min() < 0 < numbers.max():
        return None
    if reduced.infinite is None:
        return available
    finite = Graph(problem).shun(reduced.infinite != 0, np.ones(len(problem.tables.row), bool))[1]
    return available.keeping(finite, reduced.infinite)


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


def _held(reduced: Reduced, policy: Marks) -> Marks:
    """The model's choices as those of the reduced problem, or -1 where it no longer has them."""
    first = reduced.problem.tables.first_choice
    held = policy
    if reduced.origin is not None:
        position = np.full(max(int(policy.max()), int(reduced.origin.max(initial=0))) + 2, -1, np.int32)
        position[reduced.origin] = np.arange(len(reduced.origin))
        held = position[policy]
    return np.where((policy >= 0) & (first[:-1] <= held) & (held < first[1:]), held, np.int32(-1))


def _target(mdp: MDP, problem: Problem, request: Request) -> Target:
    def largest_reward() -> float:
        sizes = np.abs(mdp.store.reward)
        return float(sizes[sizes < np.inf].max(initial=0))

    ample = AMPLE if mdp.is_probability and request.tolerance is None else 0.0
    return Target(problem, request.tolerance, largest_reward, ample=ample)


def _stop_by_change(
    engine: Engine, iterates: Iterator[Sweep], change: float, tolerance: float | None, provable: bool
) -> Verdict:
    """Stop by the textbook's rule, and prove what can be proven of exactly those values."""
    for result in iterates:
        if stopped := result.change < change:
            break
    proof = check(engine, result, Target(engine.problem, tolerance or float(np.finfo(float).max)), provable)[0]
    bound = (proof.bound + float(np.abs(proof.values - result.updated).max())) * (1 + 4 * EPSILON)
    return Verdict(Proof(result.updated, proof.policy, bound), stopped and bound <= (tolerance or np.inf), not stopped)
