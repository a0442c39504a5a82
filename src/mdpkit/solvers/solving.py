"""`solve` and `evaluate`: check the question, put it to the right criterion, and word the answer."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from mdpkit.foundations import threads as pool
from mdpkit.foundations.arrays import EPSILON, Floats, floats
from mdpkit.foundations.errors import ModelError, NotConverged, suggest
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy, actions_of, as_policy
from mdpkit.solvers.bellman import sweep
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
    check_count,
    check_positive,
)
from mdpkit.solvers.mixing import under_policy
from mdpkit.solvers.problem import Problem, problem_of
from mdpkit.solvers.solution import Iteration, Solution
from mdpkit.solvers.total import Answer, Request, best_total

METHODS: dict[str, type[Method]] = {
    "value-iteration": ValueIteration,
    "gauss-seidel": GaussSeidel,
    "policy-iteration": PolicyIteration,
    "modified-policy-iteration": ModifiedPolicyIteration,
    "linear-program": LinearProgram,
}


def solve(
    mdp: MDP,
    method: Method | str | None = None,
    *,
    tolerance: float | None = None,
    initial: Any = None,
    max_iterations: int | None = None,
    keep_values: bool = False,
    threads: int | None = None,
) -> Solution:
    """Find the optimal policy and values, with a proven `error_bound`.

    Leave `method` out for the fastest. `tolerance` is the bound wanted: by default 1e-8 of the median value. `initial`
    is a solution or values to start from. Raises `NotConverged` if the bound cannot be proven.

    >>> import mdpkit as mk
    >>> round(solve(mk.from_gymnasium("FrozenLake-v1", discount=0.99)).start_value, 6)
    0.542026
    """
    _check_model(mdp)
    method = _as_method(method)
    check_positive(tolerance, "tolerance")
    check_count(max_iterations, "max_iterations", 1)
    with pool.limited_to(threads):
        problem = problem_of(mdp)
        request = Request(method, tolerance, max_iterations, keep_values, _initial_values(mdp, initial))
        if isinstance(method, PolicyIteration) and method.policy is not None:
            request = _after_first_evaluation(mdp, problem, method, request)
        answer = best_total(mdp, problem, request)
    return _worded(mdp, answer, Policy(answer.verdict.proof.policy), method.name, tolerance)


def evaluate(
    mdp: MDP, policy: Any, *, tolerance: float | None = None, sweeps: int | None = None, threads: int | None = None
) -> Solution:
    """Find the values of a given policy, with a proven `error_bound`.

    `policy` is a solution, an array of action positions, a dict or function of names, an `(S, A)` array of
    probabilities, or "random". `sweeps` stops after that many textbook sweeps from 0.

    >>> import mdpkit as mk
    >>> round(evaluate(mk.from_gymnasium("FrozenLake-v1"), "random").start_value, 6)
    0.01394
    """
    _check_model(mdp)
    check_positive(tolerance, "tolerance")
    check_count(sweeps, "sweeps")
    with pool.limited_to(threads):
        policy = as_policy(mdp, policy)
        chain = under_policy(problem_of(mdp), policy)
        answer = best_total(mdp, chain, Request(tolerance=tolerance)) if sweeps is None else _swept(mdp, chain, sweeps)
    return _worded(mdp, answer, policy, "policy evaluation", tolerance)


def _check_model(mdp: object) -> None:
    if not isinstance(mdp, MDP):
        raise ModelError(
            f"the model is a {type(mdp).__name__}, not an MDP. Build one with from_arrays, from_gymnasium, load or the like."
        )


def _as_method(method: object) -> Method:
    if isinstance(method, str) and method.lower().replace("_", "-") in METHODS:
        method = METHODS[method.lower().replace("_", "-")]
    if isinstance(method, type) and method in METHODS.values():
        method = method()
    if method is not None and not isinstance(method, Method):
        raise ModelError(f"there is no method {method!r}. {suggest(method, METHODS)}")
    return method or Adaptive()


def _initial_values(mdp: MDP, initial: Any) -> Floats | None:
    if initial is None:
        return None
    if isinstance(initial, Solution):
        known = initial.mdp.states
        same = known == mdp.states
        initial = (
            initial.values if same else {s: v for s, v in zip(known, initial.values, strict=True) if s in mdp.states}
        )
    if isinstance(initial, dict):
        values = np.zeros(mdp.n_states)
        values[[mdp.states.index(state) for state in initial]] = floats(list(initial.values()), "initial=")
    else:
        values = floats(initial, "initial=")
    if values.shape not in ((), (mdp.n_states,)) or np.isnan(values).any():
        raise ModelError(f"initial= must be a solution, or a number (not NaN) for each of the {mdp.n_states} states.")
    return np.append(np.broadcast_to(mdp.sign * values, mdp.n_states), 0.0)


def _after_first_evaluation(mdp: MDP, problem: Problem, method: PolicyIteration, request: Request) -> Request:
    """The user's policy may be random, or never end, so it is evaluated as `evaluate` would."""
    policy = as_policy(mdp, method.policy)
    chain = under_policy(problem, policy)
    if method.evaluation_sweeps is not None:
        values = _sweeps(chain, request.values, method.evaluation_sweeps)[0]
    else:
        try:
            values = best_total(mdp, chain, Request()).verdict.proof.values
        except ModelError:  # its total is not defined, so any policy that ends is an improvement
            values = np.full(mdp.n_states + 1, -np.inf)
    return request._replace(values=values, policy=policy.choice if policy.weight is None else None)


def _sweeps(chain: Problem, values: Floats | None, count: int) -> tuple[Floats, tuple[Iteration, ...]]:
    values, history = chain.zero() if values is None else np.where(chain.live, values, chain.zero()), []
    for number in range(1, count + 1):
        result = sweep(chain, values)
        values = result.updated
        history.append(Iteration(number, result.change, 0, np.inf))
    return values, tuple(history)


def _swept(mdp: MDP, chain: Problem, count: int) -> Answer:
    """The values after some sweeps. Their bound is their distance from the policy's true values."""
    values, history = _sweeps(chain, None, count)
    bound, finite = np.inf, np.isfinite(values)
    with suppress(ModelError):
        truth = best_total(mdp, chain, Request()).verdict.proof
        bound = (truth.bound + float(np.abs(truth.values[finite] - values[finite]).max())) * (1 + 4 * EPSILON)
    return Answer(Verdict(Proof(values, np.empty(0, np.int32), bound), True), history)


def _worded(mdp: MDP, answer: Answer, policy: Policy, method: str, tolerance: float | None) -> Solution:
    proof, met, exhausted = answer.verdict
    probabilities = None
    if policy.weight is not None:
        probabilities = np.zeros((mdp.n_states, mdp.n_actions))
        probabilities[mdp.store.state, mdp.store.action] = policy.weight
    values = (-proof.values[:-1] if mdp.minimize else proof.values[:-1]) + 0.0
    solution = Solution(mdp, values, actions_of(mdp, policy.choice), proof.bound, method, answer.history, probabilities)
    if met:
        return solution
    reached = f"The best bound proven is {proof.bound:.2g}" + (f", not {tolerance:.2g}." if tolerance else ".")
    if exhausted:
        faster = "" if method == Adaptive.name else ", or leave out the method for a faster one"
        cause = f"{method} stopped at its limit of {solution.iterations:,} iterations. {reached} Raise max_iterations={faster}."
    else:
        mend = (
            "Ask for a larger tolerance="
            if proof.bound < np.inf
            else "Some policy takes too long to end: try discount="
        )
        cause = f"double precision is not enough for this model. {reached} {mend}."
    raise NotConverged(cause, solution)
