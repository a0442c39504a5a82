"""A model as the solvers see it: rewards to maximise, and no names, endings or durations.

Vectors of values have one entry more than there are states. That is the sink, worth 0, where outcomes that end go.
A state with no choices is an end, and keeps its value. A policy holds a choice for each state, or -1 at an end.
"""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, Indices, Marks, Mask, offsets
from mdpkit.foundations.compiling import kernel
from mdpkit.model.mdp import MDP
from mdpkit.model.rows import expectations, find_repeats, outcomes_of
from mdpkit.model.storage import Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Tables(NamedTuple):
    """The part of a problem that kernels read."""

    first_choice: Indices
    reward: Floats
    row: Indices
    rows: Rows
    discount: float


@dataclass(frozen=True, eq=False)
class Problem:
    tables: Tables
    fixed: Floats | None = None  # the value of each end, and 0 elsewhere; None when all are 0
    has_sink: bool = False  # whether any outcome leads to the sink
    blur: float = 0.0  # how far, relatively, each probability may be from the true one
    fuzz: float = 0.0  # how far each reward may be from the true one

    @cached_property
    def n_states(self) -> int:
        return len(self.tables.first_choice) - 1

    @cached_property
    def live(self) -> Mask:
        """Which states have choices. The sink is included, and has none."""
        first = self.tables.first_choice
        return np.append(first[1:] != first[:-1], False)

    @cached_property
    def closed(self) -> bool:
        """Whether nothing ends, so that adding a constant to all values changes no decision."""
        return not self.has_sink and bool(self.live[:-1].all())

    @cached_property
    def longest_row(self) -> int:
        return int(np.diff(self.tables.rows.first).max(initial=0))

    @cached_property
    def least_cost(self) -> float:
        return -float(self.tables.reward.max(initial=-np.inf))

    @cached_property
    def mean_row(self) -> float:
        return len(self.tables.rows.successor) / max(len(self.tables.rows.first) - 1, 1)

    @cached_property
    def shares_long_rows(self) -> bool:
        """If so, a sweep in place would take each row's mean over and over."""
        return len(self.tables.row) * self.mean_row > 3 * self.work

    @cached_property
    def is_local(self) -> bool:
        """Whether states with neighbouring numbers lead to much the same place, as they do not if shuffled."""
        n, tables = self.n_states, self.tables
        if n < 1000 or not len(tables.row):
            return True
        sample = np.arange(0, n - 1, (n // 128) | 1) + np.array([[0], [1]])
        row = tables.row.take(tables.first_choice[sample], mode="clip")
        outcomes = np.stack([tables.rows.first[row], tables.rows.first[row + 1] - 1])
        reached = tables.rows.successor[outcomes].view(np.int32)
        return bool((np.abs(reached[:, 0] - reached[:, 1]).max(axis=0) < n // 32).mean() > 0.3)

    @cached_property
    def has_ends(self) -> bool:
        """Whether anything ends, if only in a state that cannot be left."""
        return not self.closed or _has_trap(self.tables)

    @cached_property
    def work(self) -> int:
        return len(self.tables.rows.successor) + len(self.tables.row)

    def zero(self) -> Floats:
        """A new vector of values: 0, except at the ends."""
        return np.zeros(self.n_states + 1) if self.fixed is None else self.fixed.copy()

    @cached_property
    def rounding(self) -> float:
        """A bound on the error of one backup, as a share of the largest value.

        A stored row of k outcomes sums to 1 within 1.5k units of EPSILON. Its dot product errs by 0.5k more, and the
        discount, the reward and the residual by a few.
        """
        return (2 * self.longest_row + 6) * EPSILON + 2 * self.blur

    def allowance(self, size: float) -> float:
        """A bound on the error of one backup among values no larger than `size`. The last term covers underflow."""
        return self.rounding * size + self.fuzz + min(size, 1e-300)

    def with_rewards(self, reward: Floats) -> Problem:
        return dataclasses.replace(self, tables=self.tables._replace(reward=reward))

    def restricted(self, kept: Mask, fixed: Floats | None) -> tuple[Problem, Indices]:
        """The problem with only some choices, and the old number of each of them."""
        old, n = self.tables, int(np.count_nonzero(kept))
        if kept[:n].all():  # as when the last state is the end, and then nothing need move
            origin, first = np.arange(n, dtype=np.uint32), np.minimum(old.first_choice, np.uint32(n))
            tables = Tables(first, old.reward[:n], old.row[:n], old.rows, old.discount)
        else:
            origin = np.empty(n, np.uint32)
            tables = Tables(np.empty_like(old.first_choice), np.empty(n), np.empty_like(origin), old.rows, old.discount)
            _keep(old, kept, tables, origin)
        return dataclasses.replace(self, tables=tables, fixed=fixed), origin

    def following(self, policy: Marks) -> Problem:
        """The problem with only the choices of `policy`."""
        old, live = self.tables, policy >= 0
        taken = policy[live]
        tables = Tables(offsets(live.view(np.uint8)), old.reward[taken], old.row[taken], old.rows, old.discount)
        return dataclasses.replace(self, tables=tables)

    def matrix(self) -> csr_array:
        """The rows, for SciPy, with a column for the sink."""
        from scipy import sparse

        first, successor, probability = self.tables.rows
        shape = (len(first) - 1, self.n_states + 1)
        return sparse.csr_array((probability, successor.view(np.int32), first.view(np.int32)), shape)


@kernel
def _keep(old: Tables, kept: Mask, new: Tables, origin: Indices) -> None:
    count = new.first_choice[0] = 0
    for state in range(1, len(old.first_choice)):
        for choice in range(np.uint64(old.first_choice[state - 1]), np.uint64(old.first_choice[state])):
            if kept[choice]:
                at = np.uint64(count)
                new.reward[at], new.row[at], origin[at] = old.reward[choice], old.row[choice], choice
                count += 1
        new.first_choice[state] = count


@kernel
def _has_trap(tables: Tables) -> bool:
    rows = tables.rows
    for state in range(len(tables.first_choice) - 1):
        for choice in range(tables.first_choice[state], tables.first_choice[state + 1]):
            first = rows.first[tables.row[choice]]
            if rows.successor[first] != state or rows.probability[first] < 1 - 1e-12:
                break
        else:
            return True
    return False


def mean_durations(mdp: MDP) -> Floats | None:
    """The mean duration of each choice, unless all are 1."""
    store = mdp.store
    return None if store.duration is None else expectations(store.rows, store.duration)[store.row]


def problem_of(mdp: MDP, discount: float | None = None) -> Problem:
    """The model's problem, with the same states and choices."""
    mdp.check_rewards_picked()
    store, discount, blur = mdp.store, mdp.discount if discount is None else discount, 0.0
    rows, row, has_sink = store.rows, store.row, store.ended is not None
    if store.ended is not None:
        rows = rows._replace(successor=np.where(store.ended, np.uint32(mdp.n_states), rows.successor))
    if store.duration is not None and discount < 1:
        rows, discount, blur = _folded_durations(rows, store.duration, discount, mdp.n_states)
        has_sink = True
    columns = (store.outcome_reward, store.ended, store.duration)
    kept_apart = any(column is not None for column in columns) and len(row) >= 3 * mdp.n_states
    if kept_apart and (repeats := find_repeats(rows, row)):
        first, kept = outcomes_of(rows, repeats[0])
        rows, row = Rows(first, rows.successor[kept], rows.probability[kept]), repeats[1]
    reward = -store.reward if mdp.minimize else store.reward
    fixed = None if store.terminal_value is None else np.append(mdp.sign * store.terminal_value, 0.0)
    return Problem(Tables(store.first_choice, reward, row, rows, discount), fixed, has_sink, blur)


def _folded_durations(rows: Rows, duration: Floats, discount: float, sink: int) -> tuple[Rows, float, float]:
    """Rows, one discount and the blur for a semi-Markov model: time past the shortest step is a chance of ending."""
    n_rows, shortest = len(rows.first) - 1, float(duration.min())
    common = discount**shortest
    if common == 1:
        shortest = 0.0
    rate, size = math.log(discount) if discount else -math.inf, len(duration) + n_rows
    folded = Rows(np.zeros(n_rows + 1, np.uint32), np.empty(size, np.uint32), np.empty(size))
    _fold(rows, duration, shortest, rate, sink, folded)
    extra = float(duration.max()) - shortest
    blur = (8 + int(np.diff(rows.first).max()) + 2 * min(-rate * extra if extra else 0.0, 750)) * EPSILON
    size = folded.first[-1]
    return Rows(folded.first, folded.successor[:size], folded.probability[:size]), common, blur


@kernel
def _fold(rows: Rows, duration: Floats, shortest: float, rate: float, sink: int, folded: Rows) -> None:
    count, last, kept, gone = 0, shortest, 1.0, 0.0
    for row in range(1, len(rows.first)):
        lost = 0.0
        for k in range(np.uint64(rows.first[row - 1]), np.uint64(rows.first[row])):
            if duration[k] != last:
                last = duration[k]
                decay = (last - shortest) * rate if last > shortest else 0.0
                kept, gone = math.exp(decay), -math.expm1(decay)
            folded.successor[count], folded.probability[count] = rows.successor[k], rows.probability[k] * kept
            count += int(rows.probability[k] * kept > 0)
            lost += rows.probability[k] * gone
        folded.successor[count], folded.probability[count] = sink, lost
        count += int(lost > 0)
        folded.first[row] = count
