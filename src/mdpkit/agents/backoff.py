"""Backing off from states to groups of states, as language models back off from long contexts to short ones.

Each group has a pool for each action, which counts the steps of all its members. A pool is one more state of the
counted model, with a single action. A pair starts with `borrow` tries that lead to its pool for nothing, so it is
worth what the pool is until its own tries outweigh them. One sweeper plans over states and pools alike.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.agents.counts import LINKS, PAIRS, count
from mdpkit.agents.protocol import Moment, Transition
from mdpkit.agents.sweeper import Sweeper, adjust_hope, next_action, replan
from mdpkit.agents.table import Table, choose, visit
from mdpkit.agents.tally import doubled
from mdpkit.foundations.arrays import Floats, Mask
from mdpkit.foundations.compiling import inline
from mdpkit.foundations.errors import ModelError
from mdpkit.model.names import Names


class Borrower(NamedTuple):
    table: Table  # a row of q is copied from the sweeper's when its state is met
    sweeper: Sweeper
    first_pool: NDArray[np.int64]  # by state. The pools of the other actions follow it.
    borrow: float

    def begin(self, moment: Moment) -> int:
        self.sweeper.habit.kept[0] = 0
        _meet(self, moment.state)
        return choose(self.table, moment)

    def observe(self, taken: Transition, moment: Moment) -> int:
        sweeper, state, action = self.sweeper, taken.state, taken.action
        counts, pool = sweeper.counts, self.first_pool[state] + action
        visit(self.table, taken)
        borrowed = self.borrow if taken.stirred else 0.0  # these tries did not stand still, as all its own have
        counts.tries[state, action] -= borrowed
        count(counts, taken, moment.state, 1.0)
        counts.tries[state, action] += borrowed
        count(counts, _step(pool, 0, taken.reward, taken.discount), moment.state, 1.0)
        for node, choice, backups in ((state, action, 1), (pool, 0, sweeper.backups)):
            replan(sweeper, node, choice, backups)
        adjust_hope(sweeper, taken)
        for met in (state, moment.state):
            _meet(self, met)
        return -1 if taken.last else next_action(self.table, sweeper.habit, taken, moment)

    def needs_python(self, step: int) -> bool:
        return _is_full(self)


@inline
def _step(state: int, action: int, reward: float, discount: float) -> Transition:
    return Transition(state, action, reward, discount, False, 0, 0, False, 1.0)


@inline
def _meet(own: Borrower, state: int) -> None:
    """Join a state to the pools that have been tried since it was last met. States never met cost no time."""
    sweeper, counts = own.sweeper, own.sweeper.counts
    for action in range(own.table.q.shape[1]):
        sweeper.table.allowed[state, action] = own.table.allowed[state, action]
    for action in range(own.table.q.shape[1]):
        pool = own.first_pool[state] + action
        if counts.tries[state, action] == own.table.visits[state, action] and counts.tries[pool, 0] > 0:
            count(counts, _step(state, action, 0.0, 1.0), pool, own.borrow)
            replan(sweeper, state, action, 1)
    for action in range(own.table.q.shape[1]):
        own.table.q[state, action] = sweeper.table.q[state, action]


@inline
def _is_full(own: Borrower) -> bool:
    """The loop may begin an episode and take a step between two checks, and so meet three states."""
    counts, room = own.sweeper.counts, 3 * own.table.q.shape[1] + 3
    return bool(counts.used[PAIRS] + room > len(counts.pairs) or counts.used[LINKS] + room > len(counts.links))


def with_more_room(own: Borrower) -> Borrower:
    while _is_full(own):
        counts = own.sweeper.counts
        larger = {name: doubled(getattr(counts, name)) for name in ("pairs", "links", "weights")}
        own = own._replace(sweeper=own.sweeper._replace(counts=counts._replace(**larger)))  # type: ignore[arg-type]
    return own


def blended(own: Borrower) -> tuple[Floats, Mask]:
    """The plain action values, in which a pair that was never tried has its pool's, and where there is any value."""
    q, tries = own.sweeper.plain_q, own.sweeper.counts.tries
    pools = own.first_pool[:, None] + np.arange(q.shape[1])
    return np.where(own.table.visits > 0, q[: len(pools)], q[pools, 0]), tries[pools, 0] > 0


def checked_groups(groups: Any) -> Any:
    """What the user gave, in a form that the user cannot change: a function, a dict, or numbers from 0 by position."""
    if groups is None or callable(groups):
        return groups
    if isinstance(groups, Mapping) or (hasattr(groups, "to_dict") and np.ndim(groups) == 1):
        return dict(groups.items())
    if not (isinstance(groups, list | tuple | range) or (isinstance(groups, np.ndarray) and groups.ndim == 1)):
        raise ModelError(
            f"groups= is {groups!r:.60}. Give a function or a dict from each state to its group, or a list by position."
        )
    numbers: dict[Any, int] = {}
    try:
        labels = groups.tolist() if isinstance(groups, np.ndarray) else groups
        return tuple(numbers.setdefault(label, len(numbers)) for label in labels)
    except TypeError as error:
        raise ModelError(f"a group is named by a number, a string or a tuple, but groups= gave an {error}.") from None


def groups_by_position(groups: Any, states: Names) -> Any:
    """The name of each state's group. A state that a dict leaves out is a group of its own."""
    if callable(groups):
        return [groups(state) for state in states]
    if isinstance(groups, Mapping):
        labels = [object() for _ in range(len(states))]
        for state, label in groups.items():
            labels[states.index(state)] = label
        return labels
    if len(groups) != len(states):
        raise ModelError(f"groups= has {len(groups):,} entries. Give one for each of the {len(states):,} states.")
    return groups
