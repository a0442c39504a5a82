"""The prioritized sweeping agent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.agents.agent import MOST_PAIRS, Agent, Task
from mdpkit.agents.backoff import Borrower, blended, checked_groups, groups_by_position, with_more_room
from mdpkit.agents.counts import check_counts, new_counts, with_room
from mdpkit.agents.hope import HOPE, HopefulAgent, without_untried
from mdpkit.agents.live import Live
from mdpkit.agents.queue import check_queue, new_queue
from mdpkit.agents.schedules import check_number, check_whole
from mdpkit.agents.sweeper import Habit, Sweeper
from mdpkit.foundations.arrays import Floats, read_only
from mdpkit.foundations.errors import ModelError
from mdpkit.model.spaces import names_of


@dataclass(frozen=True, kw_only=True, repr=False)
class PrioritizedSweeping(HopefulAgent):
    """Counts what it sees, and after each step backs up the `backups` states whose values have changed most.

    The first choice when steps are dear. Changes below `threshold` of a value wait until the state is visited.
    `groups` says which states are alike: a function or dict from a state to its group, or a list by position. Each
    state then counts its group's experience as `borrow` tries of its own. While exploring, an action is kept for up
    to `hold` steps if the state stays the same, which helps where a state covers many situations.

    >>> import mdpkit as mk
    >>> cliff = mk.from_gymnasium("CliffWalking-v1")
    >>> round(mk.evaluate(cliff, mk.learn(cliff, PrioritizedSweeping(), steps=3000, seed=0)).start_value)
    -13
    """

    backups: int = 20
    threshold: float = 1e-4
    groups: Any = None
    borrow: float = 10.0
    hold: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self.backups, "backups", 1)
        check_number(self.threshold, "threshold", 0, 1)
        check_number(self.borrow, "borrow", 1e-3, 1e9)
        check_whole(self.hold, "hold", 1)
        object.__setattr__(self, "groups", checked_groups(self.groups))

    def fresh(self, states: Any, *others: Any, **named: Any) -> Live:
        """A run keeps its groups as numbers, so that it can be saved without any code."""
        if self.groups is None:
            return super().fresh(states, *others, **named)
        settled = replace(self, groups=groups_by_position(self.groups, names_of(states, "state")))
        return Agent.fresh(settled, states, *others, **named)

    def learner(self, task: Task) -> Sweeper | Borrower:
        if self.groups is None:
            return self._sweeper(task)
        group = np.array(self.groups, np.int64)
        n_nodes = task.n_states + (int(group.max()) + 1) * task.n_actions
        if n_nodes * task.n_actions > MOST_PAIRS:
            raise ModelError(f"{group.max() + 1:,} groups are too many for {task.n_actions:,} actions. Use fewer.")
        sweeper = self._sweeper(task._replace(n_states=n_nodes))
        sweeper.table.allowed[task.n_states :, 1:] = False
        table = self.table(task, sweeper.table.q[: task.n_states].copy())
        return Borrower(table, sweeper, read_only(task.n_states + group * task.n_actions), float(self.borrow))

    def _sweeper(self, task: Task) -> Sweeper:
        n, shape, hope = task.n_states, (task.n_states, task.n_actions), self.first_hope(task)
        hopeful = self.table(task, np.full(shape, hope[HOPE])), new_counts(*shape), np.full(n, hope[HOPE]), new_queue(n)
        plain, habit = (np.zeros(shape), np.zeros(n), new_queue(n)), Habit(int(self.hold), np.zeros(1, np.int64))
        return Sweeper(*hopeful, *plain, hope, int(self.backups), float(self.threshold), habit)

    def attend(self, learner: Sweeper | Borrower, step: int) -> Sweeper | Borrower:
        if isinstance(learner, Borrower):
            return with_more_room(learner)
        return learner._replace(counts=with_room(learner.counts))

    def estimates(self, learner: Sweeper | Borrower) -> Floats:
        if isinstance(learner, Borrower):
            return without_untried(*blended(learner))
        return without_untried(learner.plain_q, learner.counts.tries > 0)

    def check(self, learner: Sweeper | Borrower) -> None:
        sweeper = learner.sweeper if isinstance(learner, Borrower) else learner
        check_counts(sweeper.counts)
        check_queue(sweeper.hopeful_queue)
        check_queue(sweeper.plain_queue)
