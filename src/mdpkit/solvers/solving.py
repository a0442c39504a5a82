"""`solve` and `evaluate`: check the question, put it to the right criterion, and word the answer."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mdpkit.foundations import threads as pool
from mdpkit.foundations.arrays import EPSILON, Floats, floats
from mdpkit.foundations.checks import check_count, check_positive
from mdpkit.foundations.errors import ModelError, NotConverged, redirecting, suggest
from mdpkit.model.labels import by_state
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy, actions_of, as_policy, probabilities_of
from mdpkit.solvers import horizon as finite
from mdpkit.solvers.adaptive import Analysis
from mdpkit.solvers.average import best_average
from mdpkit.solvers.certificate import Proof
from mdpkit.solvers.convergence import Verdict
from mdpkit.solvers.linear_program import LinearProgram
from mdpkit.solvers.methods import (
    Adaptive,
    GaussSeidel,
    Method,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from mdpkit.solvers.mixing import mixed, under_policy
from mdpkit.solvers.problem import Problem, mean_durations, problem_of
from mdpkit.solvers.solution import Iteration, Solution
from mdpkit.solvers.stages import backward
from mdpkit.solvers.total import Answer, Request, best_total

METHODS: dict[str, type[Method]] = {
    "value-iteration": ValueIteration,
    "gauss-seidel": GaussSeidel,
    "policy-iteration": PolicyIteration,
    "modified-policy-iteration": ModifiedPolicyIteration,
    "linear-program": LinearProgram,
}
_SHORT = {"vi": ValueIteration, "pi": PolicyIteration, "mpi": ModifiedPolicyIteration, "lp": LinearProgram}
_migrating = redirecting(
    **dict.fromkeys(("discount", "gamma", "beta"), "It belongs to the model: give mdp.replace(discount=...)."),
    **dict.fromkeys(("epsilon", "tol"), "Give tolerance=, the greatest error allowed in any value."),
    max_iter="In solve, give max_iterations=.",
)
_analyses: WeakKeyDictionary[Solution, Analysis] = WeakKeyDictionary()  # for when one is given as `initial`


@_migrating
def solve(
    mdp: MDP | Sequence[MDP],
    method: Method | str | None = None,
    *,
    tolerance: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    initial: Any = None,
    terminal_values: Any = None,
    max_iterations: int | None = None,
    keep_values: bool = False,
    threads: int | None = None,
) -> Solution:
    """Find the optimal policy and values, with a proven `error_bound`, or raise `NotConverged`.

    Leave `method` out for the fastest. `tolerance` is the bound wanted: by default 1e-8 of the median value. `initial`
    is a solution or values to start from. `horizon=n` asks for the best total over n steps, followed by
    `terminal_values`; a list of models gives each step its own. `average=True` asks for the long-run average.

    >>> import mdpkit as mk
    >>> round(solve(mk.from_gymnasium("FrozenLake-v1", discount=0.99)).start_value, 6)
    0.542026
    """
    method = _as_method(method)
    check_count(max_iterations, "max_iterations", 1, optional=True)
    mdp, stages = _question(mdp, tolerance, horizon, average, terminal_values)
    with _computing(threads):
        if stages:
            if method not in (Adaptive(), ValueIteration()) or (max_iterations or len(stages)) < len(stages):
                raise ModelError(
                    "a horizon is solved by one sweep for each step. Leave out the method and max_iterations."
                )
            final = _values(mdp, initial if terminal_values is None else terminal_values, "terminal_values")
            return _within(finite.best_plan(stages, finite.final_values(stages[-1], final), keep_values), tolerance)
        request = Request(method, tolerance, max_iterations, keep_values, _values(mdp, initial, "initial"))
        known = _analyses.get(initial) if isinstance(initial, Solution) else None
        if average:
            _check_average_method(method)
            answer = best_average(mdp, problem_of(mdp, discount=1.0), mean_durations(mdp), request)
        else:
            problem = problem_of(mdp)
            if known and isinstance(method, Adaptive) and len(known.order) == mdp.n_states:
                request = request._replace(known=known)
            if isinstance(method, PolicyIteration) and method.policy is not None:
                request = _after_first_evaluation(mdp, problem, method, request)
            answer = best_total(mdp, problem, request)
    return _worded(mdp, answer, Policy(answer.verdict.proof.policy), method.name, tolerance)


@_migrating
def evaluate(
    mdp: MDP | Sequence[MDP],
    policy: Any,
    *,
    tolerance: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    sweeps: int | None = None,
    terminal_values: Any = None,
    threads: int | None = None,
) -> Solution:
    """Find the values of a given policy, with a proven `error_bound`, under any criterion of `solve`.

    `policy` is a solution, an array of action positions, a dict or function of names, an `(S, A)` array of
    probabilities, or "random". `sweeps` stops after that many textbook sweeps from 0. For a partly observed world the
    policy is one on observations, and the result is a `MemorylessScore`.

    >>> import mdpkit as mk
    >>> round(evaluate(mk.from_gymnasium("FrozenLake-v1"), "random").start_value, 6)
    0.01394
    """
    if hasattr(mdp, "underlying"):
        if average or any(option is not None for option in (horizon, sweeps, terminal_values)):
            raise ModelError(
                "a partly observed world is scored by its total reward. Of the options, give only tolerance=."
            )
        return mdp.evaluate(policy, tolerance=tolerance)  # type: ignore[no-any-return, union-attr]
    check_count(sweeps, "sweeps", optional=True)
    mdp, stages = _question(mdp, tolerance, horizon, average, terminal_values)
    if sweeps is not None and (stages or average):
        raise ModelError("sweeps= cuts short the endless total, so it cannot go with horizon= or average=. Drop one.")
    with _computing(threads):
        if stages:
            final = finite.final_values(stages[-1], _values(mdp, terminal_values, "terminal_values"))
            return _within(finite.value_of_plan(stages, final, policy), tolerance)
        policy, request = as_policy(mdp, policy), Request(tolerance=tolerance)
        chain = under_policy(problem_of(mdp, discount=1.0 if average else None), policy)
        if average:
            duration = mean_durations(mdp)
            answer = best_average(mdp, chain, None if duration is None else mixed(mdp, policy, duration), request)
        else:
            answer = best_total(mdp, chain, request) if sweeps is None else _swept(mdp, chain, sweeps)
    return _worded(mdp, answer, policy, "policy evaluation", tolerance)


@contextmanager
def _computing(threads: int | None) -> Iterator[None]:
    """A guess may overflow. That is harmless, since no bound can be proven for it."""
    with pool.limited_to(threads), np.errstate(over="ignore", invalid="ignore"):
        yield


def _question(
    given: MDP | Sequence[MDP], tolerance: float | None, horizon: int | None, average: bool, terminal_values: Any
) -> tuple[MDP, tuple[MDP, ...]]:
    """The model and, for a finite horizon, that of each step."""
    models: Sequence[Any] = given if isinstance(given, list | tuple) and given else [given]
    for mdp in models:
        if getattr(mdp, "underlying", None) is not None:
            raise ModelError(
                f"{mdp!r} is only partly observed. Use best_memoryless(world) for the best policy on its observations, "
                "or give world.underlying for an agent that knows its state."
            )
        if not isinstance(mdp, MDP):
            raise ModelError(
                f"the model is a {type(mdp).__name__}, not an MDP. Build one with from_arrays, from_gymnasium or load."
            )
    check_positive(tolerance, "tolerance")
    check_count(horizon, "horizon", 1, optional=True)
    staged = horizon is not None or models is given
    if average and staged:
        raise ModelError("a long-run average has no horizon. Give either horizon= or average=True.")
    if average and (models[0].goal is not None or models[0].is_probability):
        raise ModelError("until and reach stop at the goal, so they have no long-run average. Drop average=True.")
    if terminal_values is not None and not staged:
        raise ModelError("terminal_values= is paid after the last step, so it needs horizon=.")
    return models[0], finite.stage_models(models, horizon) if staged else ()


def _as_method(method: object) -> Method:
    if isinstance(method, str):
        method = (METHODS | _SHORT).get(method.lower().replace("_", "-"), method)
    if isinstance(method, type) and method in METHODS.values():
        method = method()
    if method is not None and not isinstance(method, Method):
        raise ModelError(f"there is no method {method!r}. {suggest(method, METHODS)}")
    return method or Adaptive()


def _check_average_method(method: Method) -> None:
    if getattr(method, "stop_at_change", None) is not None or getattr(method, "policy", None) is not None:
        raise ModelError("stop_at_change= and policy= are for total reward. Drop them with average=True.")
    if isinstance(method, GaussSeidel):
        raise ModelError("Gauss-Seidel sweeps need not converge to an average. Choose ValueIteration, or no method.")


def _values(mdp: MDP, given: Any, what: str) -> Floats | None:
    """A solution, dict, array or number, as the solvers' values."""
    if given is None:
        return None
    given = by_state(given, mdp.states)
    if isinstance(given, Solution):
        named = zip(given.mdp.states, given.values, strict=True)
        given = given.values if given.mdp.states == mdp.states else {s: v for s, v in named if s in mdp.states}
    if isinstance(given, Mapping):
        values = np.zeros(mdp.n_states)
        values[[mdp.states.index(state) for state in given]] = floats(list(given.values()), f"{what}=")
    else:
        values = floats(given, f"{what}=")
    if values.shape not in ((), (mdp.n_states,)) or np.isnan(values).any():
        raise ModelError(
            f"{what}= must be a solution, a dict, or a number (not NaN) for each of {mdp.n_states} states."
        )
    return np.append(np.broadcast_to(mdp.sign * values, mdp.n_states), 0.0)


def _after_first_evaluation(mdp: MDP, problem: Problem, method: PolicyIteration, request: Request) -> Request:
    """The user's policy may be random, or never end, so it is evaluated as `evaluate` would."""
    policy = as_policy(mdp, method.policy)
    chain = under_policy(problem, policy)
    if method.evaluation_sweeps is not None:
        first = chain.zero() if request.values is None else np.where(chain.live, request.values, chain.zero())
        values = deque(backward(lambda _: chain, method.evaluation_sweeps, first), 1)[0].sweep.updated
    else:
        try:
            values = best_total(mdp, chain, Request()).verdict.proof.values
        except ModelError:  # its total is not defined, so any policy that ends is an improvement
            values = np.full(mdp.n_states + 1, -np.inf)
    return request._replace(values=values, policy=policy.choice if policy.weight is None else None)


def _swept(mdp: MDP, chain: Problem, count: int) -> Answer:
    """The values after some sweeps. Their bound is their distance from the policy's true values."""
    values, history, bound = chain.zero(), [], np.inf
    for number, step in enumerate(backward(lambda _: chain, count, values), 1):
        values = step.sweep.updated
        history.append(Iteration(number, step.sweep.change, 0, np.inf))
    with suppress(ModelError):
        truth = best_total(mdp, chain, Request()).verdict.proof
        bound = (truth.bound + float(np.abs(truth.values - values)[np.isfinite(values)].max())) * (1 + 4 * EPSILON)
    return Answer(Verdict(Proof(values, np.empty(0, np.int32), bound), True), tuple(history))


def _within(solution: Solution, tolerance: float | None) -> Solution:
    if tolerance is not None and solution.error_bound > tolerance:
        raise NotConverged(_shortfall(solution, tolerance, False), solution)
    return solution


def _worded(mdp: MDP, answer: Answer, policy: Policy, method: str, tolerance: float | None) -> Solution:
    proof, met, exhausted = answer.verdict
    values = mdp.shown(proof.values)
    solution = Solution(
        mdp,
        np.clip(values, 0, 1) if mdp.is_probability else values,
        actions_of(mdp, policy.choice),
        proof.bound,
        method,
        answer.history,
        probabilities_of(mdp, policy),
        None if answer.bias is None else mdp.shown(answer.bias),
    )
    if answer.analysis:
        _analyses[solution] = answer.analysis
    if not met:
        raise NotConverged(_shortfall(solution, tolerance, exhausted), solution)
    return solution


def _shortfall(solution: Solution, tolerance: float | None, exhausted: bool) -> str:
    reached = f"The best bound proven is {solution.error_bound:.2g}" + (f", not {tolerance:.2g}." if tolerance else ".")
    if exhausted:
        faster = "" if solution.method == Adaptive.name else ", or leave out the method for a faster one"
        stopped = f"{solution.method} stopped at its limit of {solution.iterations:,} iterations."
        return f"{stopped} {reached} Raise max_iterations={faster}."
    mend = (
        "Ask for a larger tolerance="
        if solution.error_bound < np.inf
        else "Some policy is too slow to end: try discount="
    )
    return f"double precision is not enough for this model. {reached} {mend}."
