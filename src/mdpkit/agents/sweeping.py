"""The prioritized sweeping agent. It explores by a hopeful plan, and reports a plain one made from the same counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from mdpkit.agents.agent import Agent, Task
from mdpkit.agents.counts import Counts, check_counts, count, is_full, new_counts, with_room
from mdpkit.agents.planning import Plan, enqueue, revalue, sweep
from mdpkit.agents.protocol import Moment, Transition
from mdpkit.agents.queue import Queue, check_queue, new_queue
from mdpkit.agents.schedules import check_number, check_whole
from mdpkit.agents.table import Table, choose, visit
from mdpkit.foundations.arrays import Floats
from mdpkit.foundations.compiling import inline

HOPE, SCALE, IMAGINED, HASTE = range(4)
# By default a small share of a try is worth many times the scale. So what is untried draws the agent from afar, even
# past a small sure reward, and one real try takes most of that away.
BOLDNESS, _SHARE, _SHARE_WITH_ENDS = 20.0, 0.1, 0.025
# At discount 1, any hope at all would be collected by circling for nothing. So the hopeful plan discounts such steps.
_HASTE = 0.01


@dataclass(frozen=True, kw_only=True, repr=False)
class HopefulAgent(Agent):
    """Explores as if each pair had been tried once more, and that try had been worth `optimism`.

    By default the hope scales with the largest reward or value so far. What it reports holds no such hope.
    """

    optimism: float | None = None

    usual_epsilon: ClassVar[float] = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.optimism is not None:
            check_number(self.optimism, "optimism", -math.inf)

    def is_wary(self) -> bool:
        return True

    def first_hope(self, task: Task) -> Floats:
        """HOPE, the SCALE it was set for, the tries IMAGINED, and HASTE. At first any hope above 0 will do."""
        hope = [1.0, 0.0, _SHARE] if self.optimism is None else [task.sign * self.optimism, np.inf, 1.0]
        return np.array([*hope, _HASTE if task.discount == 1 else 0.0])


@inline
def tempered(hope: Floats, taken: Transition) -> bool:
    """Lower the default hope when an episode first terminates, since hope makes lingering look better than an end."""
    first = bool(taken.last and taken.discount == 0 and hope[IMAGINED] == _SHARE)
    if first:
        hope[IMAGINED] = _SHARE_WITH_ENDS
    return first


def without_untried(q: Floats, counts: Counts) -> Floats:
    """An untried action is not preferred to a tried one, however badly that went."""
    tried = counts.tries > 0
    return np.where(tried, q, np.where(tried.any(axis=1, keepdims=True), -np.inf, 0.0))


class Sweeper(NamedTuple):
    table: Table  # its q is the hopeful one
    counts: Counts
    hopeful_values: Floats
    hopeful_queue: Queue
    plain_q: Floats
    plain_values: Floats
    plain_queue: Queue
    hope: Floats
    backups: int
    threshold: float

    def begin(self, moment: Moment) -> int:
        return choose(self.table, moment)

    def observe(self, taken: Transition, moment: Moment) -> int:
        visit(self.table, taken)
        count(self.counts, taken, moment.state, 1.0)
        for hopeful in range(2):
            plan = _plan(self, hopeful == 1)
            revalue(plan, taken.state, taken.action)
            sweep(plan, taken.state, self.backups)
        scale = max(abs(taken.reward), self.plain_values[taken.state])
        raised = scale > 1.5 * self.hope[SCALE]  # in jumps, since each touches the whole table
        if raised:
            self.hope[HOPE], self.hope[SCALE] = BOLDNESS * scale, scale
        if tempered(self.hope, taken) or raised:
            _renew_hope(self)
        return -1 if taken.last else choose(self.table, moment)

    def needs_python(self, step: int) -> bool:
        return is_full(self.counts)


@inline
def _plan(own: Sweeper, hopeful: bool) -> Plan:
    q, values = (own.table.q, own.hopeful_values) if hopeful else (own.plain_q, own.plain_values)
    queue = own.hopeful_queue if hopeful else own.plain_queue
    imagined, haste = (own.hope[IMAGINED], own.hope[HASTE]) if hopeful else (0.0, 0.0)
    return Plan(own.counts, own.table.allowed, q, values, queue, imagined, own.hope[HOPE], own.threshold, haste)


@inline
def _renew_hope(own: Sweeper) -> None:
    """Every hopeful value starts again from the new hope, and the queue brings it down to what has been seen."""
    plan = _plan(own, True)
    for state in range(len(plan.values)):
        plan.values[state] = plan.hope
    for state in range(len(plan.values)):
        for action in range(plan.q.shape[1]):
            revalue(plan, state, action)
        enqueue(plan, state)


@dataclass(frozen=True, kw_only=True, repr=False)
class PrioritizedSweeping(HopefulAgent):
    """Counts what it sees, and after each step backs up the `backups` states whose values have changed most.

    The first choice when steps are dear. Changes below `threshold` of a value wait until the state is visited.

    >>> import mdpkit as mk
    >>> cliff = mk.from_gymnasium("CliffWalking-v1")
    >>> round(mk.evaluate(cliff, mk.learn(cliff, PrioritizedSweeping(), steps=3000, seed=0)).start_value)
    -13
    """

    backups: int = 20
    threshold: float = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self.backups, "backups", 1)
        check_number(self.threshold, "threshold", 0, 1)

    def learner(self, task: Task) -> Sweeper:
        n, shape, hope = task.n_states, (task.n_states, task.n_actions), self.first_hope(task)
        hopeful = self.table(task, np.full(shape, hope[HOPE])), new_counts(*shape), np.full(n, hope[HOPE]), new_queue(n)
        plain = np.zeros(shape), np.zeros(n), new_queue(n)
        return Sweeper(*hopeful, *plain, hope, int(self.backups), float(self.threshold))

    def attend(self, learner: Sweeper, step: int) -> Sweeper:
        return learner._replace(counts=with_room(learner.counts))

    def estimates(self, learner: Sweeper) -> Floats:
        return without_untried(learner.plain_q, learner.counts)

    def check(self, learner: Sweeper) -> None:
        check_counts(learner.counts)
        check_queue(learner.hopeful_queue)
        check_queue(learner.plain_queue)
