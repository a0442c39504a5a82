"""The textbook methods. Each is immutable settings that yield iterates; `convergence` decides when to stop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mdpkit.foundations.arrays import Floats, Marks
from mdpkit.foundations.checks import check_count, check_options, check_positive
from mdpkit.foundations.errors import ModelError
from mdpkit.solvers.adaptive import Aim, Engine
from mdpkit.solvers.bellman import Sweep, sweep
from mdpkit.solvers.chain import follow, step
from mdpkit.solvers.in_place import sweep_in_place
from mdpkit.solvers.problem import Problem


class Start(NamedTuple):
    """What a method is given to begin with."""

    problem: Problem
    engine: Engine
    aim: Aim
    values: Floats | None = None  # None for the method's own choice
    policy: Marks | None = None
    damped: bool = False  # whether sweeps go half way, which stops a periodic chain from circling when undiscounted

    def onward(self, result: Sweep) -> Floats:
        return (result.values + result.updated) / 2 if self.damped else result.updated


@dataclass(frozen=True)
class Method(ABC):
    name: ClassVar[str]
    provable: ClassVar[bool] = True  # whether what it yields are true sweeps, from which a bound follows
    most_iterations: ClassVar[int] = 250_000

    def __new__(cls, *args: Any, **options: Any) -> Self:
        """Answer the keywords that users bring from textbooks and other libraries."""
        for key in options.keys() & {"theta", "epsilon", "tol", "tolerance"}:
            textbook = "stop_at_change= for the textbook's rule, or " if issubclass(cls, Sweeping) else ""
            raise ModelError(f"{cls.__name__} has no option {key}=. Give {textbook}tolerance= in solve.")
        check_options(f"the method is {cls.__name__}", options, [field.name for field in fields(cls)])
        return super().__new__(cls)

    @abstractmethod
    def iterates(self, start: Start) -> Iterator[Sweep]:
        """A record of each iteration, whose `updated` is the new values."""


@dataclass(frozen=True)
class Adaptive(Method):
    name: ClassVar[str] = "adaptive policy iteration"
    most_iterations: ClassVar[int] = 20_000

    def iterates(self, start: Start) -> Iterator[Sweep]:
        return start.engine.rounds(start.values, start.aim)


@dataclass(frozen=True)
class Sweeping(Method):
    stop_at_change: float | None = None

    def __post_init__(self) -> None:
        check_positive(self.stop_at_change, "stop_at_change")


@dataclass(frozen=True)
class ValueIteration(Sweeping):
    """Back up every state from the last sweep's values, starting from 0 (Bellman, 1957).

    `stop_at_change` stops at the first sweep whose largest change is less, and reports whatever bound then holds.
    """

    name: ClassVar[str] = "value iteration"

    def iterates(self, start: Start) -> Iterator[Sweep]:
        result = sweep(start.problem, start.problem.zero() if start.values is None else start.values)
        while True:
            yield result
            result = sweep(start.problem, start.onward(result), result.policy)


@dataclass(frozen=True)
class GaussSeidel(Sweeping):
    """Value iteration in place, in the order of the states, so that each backup sees the ones before it."""

    name: ClassVar[str] = "Gauss-Seidel value iteration"
    provable: ClassVar[bool] = False

    def iterates(self, start: Start) -> Iterator[Sweep]:
        problem, n = start.problem, start.problem.n_states
        values = problem.zero() if start.values is None else start.values
        order, policy = np.arange(n, dtype=np.uint32), np.full(n, -1, np.int32)
        while True:
            values, policy = values.copy(), policy.copy()
            change, changed = sweep_in_place(problem.tables, order, True, 0.0, values, policy)
            yield Sweep(values, values, policy, -float(change), float(change), float(np.abs(values).max()), changed)


@dataclass(frozen=True)
class PolicyIteration(Method):
    """Evaluate the policy, improve it, and stop when no action changes (Howard, 1960).

    `policy` is the first, in any form, "random" included. By default it is greedy for values of 0 or, at discount 1,
    one that surely ends. `evaluation_sweeps` evaluates by that many sweeps, and not exactly.
    """

    policy: Any = None
    evaluation_sweeps: int | None = None

    name: ClassVar[str] = "policy iteration"
    provable: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_count(self.evaluation_sweeps, "evaluation_sweeps", 1, optional=True)

    def iterates(self, start: Start) -> Iterator[Sweep]:
        problem, engine, policy = start.problem, start.engine, start.policy
        values = problem.zero() if start.values is None else start.values
        evaluated = self.policy is not None  # the values of the user's policy come with the start
        if not evaluated:
            own = engine.sure_policy if start.values is None else None
            policy = engine.ending(sweep(problem, values).policy) if own is None else own
        seen = set()
        while True:
            if not evaluated:
                assert policy is not None
                values = self._evaluate(start, policy, values)
            # Without a margin, rounding would flip tied actions for ever.
            result = sweep(problem, values, policy, problem.allowance(float(np.abs(values).max())))
            yield result._replace(updated=values)
            policy, evaluated = result.policy, False
            if self.evaluation_sweeps is None:
                policy = engine.ending(policy)
                if not result.changed or (key := hash(policy.tobytes())) in seen:
                    return
                seen.add(key)
            elif start.damped:
                values = start.onward(result)

    def _evaluate(self, start: Start, policy: Marks, values: Floats) -> Floats:
        if self.evaluation_sweeps is None:
            return start.engine.exact_values(policy, values)
        return repeat_policy(start.problem, policy, values, self.evaluation_sweeps)


@dataclass(frozen=True)
class ModifiedPolicyIteration(Method):
    """After each greedy sweep, back up under that policy `evaluation_sweeps` more times (Puterman and Shin, 1978).

    At discount 1 it starts from the values of a policy that surely ends, which makes it converge.
    """

    evaluation_sweeps: int = 20

    name: ClassVar[str] = "modified policy iteration"
    most_iterations: ClassVar[int] = 50_000

    def __post_init__(self) -> None:
        check_count(self.evaluation_sweeps, "evaluation_sweeps")

    def iterates(self, start: Start) -> Iterator[Sweep]:
        problem, values, policy = start.problem, start.values, start.engine.sure_policy
        if values is None:
            values = problem.zero() if policy is None else start.engine.exact_values(policy, problem.zero())
        while True:
            result = sweep(problem, values, policy)
            yield result
            values, policy = (
                repeat_policy(problem, result.policy, start.onward(result), self.evaluation_sweeps),
                result.policy,
            )


def repeat_policy(problem: Problem, policy: Marks, values: Floats, sweeps: int) -> Floats:
    chain = follow(problem, policy)
    for _ in range(sweeps):
        step(chain, values, values := np.empty_like(values))
    return values
