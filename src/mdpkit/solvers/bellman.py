"""The Bellman operator, which every method and every bound uses."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, Index, Marks
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.rows import fetch_row
from mdpkit.model.storage import Rows
from mdpkit.solvers.problem import Problem, Tables

Best = tuple[float, float, np.uint64]  # the greatest worth, the next greatest, and the first choice with the greatest
NO_TABLE = np.empty(0)
_SOON = 6  # states


class Sweep(NamedTuple):
    """One backup of every state. The residual is `updated - values`, which is 0 at the ends."""

    values: Floats
    updated: Floats
    policy: Marks  # greedy for `values`
    low: float  # the least residual
    high: float  # the greatest residual
    size: float  # the largest magnitude in either vector
    changed: int  # states where `policy` differs from the one given
    top: float = np.inf  # the greatest entry of `updated`, if that is known

    @property
    def change(self) -> float:
        return max(self.high, -self.low)

    def gap(self, problem: Problem) -> float:
        """The part of the residual that adding a constant cannot remove."""
        return (self.high - self.low) / 2 if problem.closed else self.change


class Leads(NamedTuple):
    """For a run of sweeps, each given the last one's policy: how far each state's best choice was ahead.

    A lead shrinks by no more than the span of the change in the values. While it lasts, no other choice needs a look.
    """

    until: Floats  # by state: the `moved` at which its lead may be gone
    moved: float = 0.0  # the spans of all the changes so far, added up
    top: float = np.inf  # no value is greater

    def after(self, problem: Problem, result: Sweep) -> Leads:
        """For a sweep of the values that `result` gave."""
        return self._moving(problem, result.high - result.low, result.size, result.top)

    def toward(self, problem: Problem, result: Sweep, values: Floats) -> Leads:
        """For a sweep of any other values."""
        values = values[: problem.n_states + problem.has_sink]
        change, top = values - result.values[: len(values)], float(values.max())
        size = max(result.size, top, -float(values.min()))
        return self._moving(problem, float(change.max() - change.min()), 2 * size, top)

    def _moving(self, problem: Problem, span: float, size: float, top: float) -> Leads:
        step = problem.tables.discount * span + 4 * problem.allowance(size)
        return Leads(self.until, (self.moved + step) * (1 + 4 * EPSILON), top)


NO_LEADS = Leads(np.empty(0))


@inline
def expectation(rows: Rows, row: Index, values: Floats) -> float:
    """The mean of `values` over a row. In a long one, four running sums keep the processor busy without `fastmath`."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    k, last = np.uint64(rows.first[row]), np.uint64(rows.first[np.uint64(row) + one])
    a = 0.0
    if last - k >= np.uint64(8):
        b = c = d = 0.0
        while k + four <= last:
            a += rows.probability[k] * values[rows.successor[k]]
            b += rows.probability[k + one] * values[rows.successor[k + one]]
            c += rows.probability[k + two] * values[rows.successor[k + two]]
            d += rows.probability[k + three] * values[rows.successor[k + three]]
            k += four
        a = (a + b) + (c + d)
    while k < last:
        a += rows.probability[k] * values[rows.successor[k]]
        k += one
        if k == last:
            break
        a += rows.probability[k] * values[rows.successor[k]]
        k += one
    return a


@inline
def lookahead(rows: Rows, row: Index, values: Floats, table: Floats) -> float:
    return table[row] if len(table) else expectation(rows, row, values)


@kernel
def _expectations(begin: int, end: int, rows: Rows, values: Floats, table: Floats) -> None:
    for row in range(np.uint64(begin), np.uint64(end)):
        table[row] = expectation(rows, np.uint32(row), values)


def expectations(rows: Rows, values: Floats) -> Floats:
    """The mean of `values` over every row."""
    table = np.empty(len(rows.first) - 1)
    _expectations.spread(len(table), len(rows.successor), rows, values, table)
    return table


def shared_table(rows: Rows, n_users: int, values: Floats) -> tuple[Floats, int]:
    """For `lookahead`: every row's mean if rows are shared, else nothing. Also the work that is left to do."""
    n_rows = len(rows.first) - 1
    if n_users > 1.5 * n_rows:
        return expectations(rows, values), n_users
    return NO_TABLE, n_users + n_users * len(rows.successor) // max(n_rows, 1)


@inline
def _fetch_candidates(tables: Tables, state: Index, least_reward: float) -> None:
    """Start loading the rows that a state will probably need. Skipping the others defeats the processor's own guess."""
    for choice in range(np.uint64(tables.first_choice[state]), np.uint64(tables.first_choice[state + 1])):
        if tables.reward[choice] >= least_reward:
            fetch_row(tables.rows, tables.row[choice])


@inline
def _best_of_all(tables: Tables, first: Index, last: Index, values: Floats) -> Best:
    """Among these choices. It does not branch on their worth, which is hard to predict."""
    best, second, chosen = -np.inf, -np.inf, np.uint64(first)
    for choice in range(first, last):
        worth = tables.reward[choice] + tables.discount * expectation(tables.rows, tables.row[choice], values)
        less = best if worth > best else worth
        second = less if less > second else second
        chosen = np.uint64(choice) if worth > best else chosen
        best = worth if worth > best else best
    return best, second, chosen


@inline
def _best_paid(reward: Floats, first: Index, last: Index) -> np.uint64:
    chosen, best = np.uint64(first), reward[first]
    for choice in range(first, last):
        if reward[choice] > best:
            chosen, best = np.uint64(choice), reward[choice]
    return chosen


@inline
def _best_of_long(tables: Tables, first: Index, last: Index, values: Floats, held: Index, top: float) -> Best:
    """The same, skipping the rows that could not beat the choice `held` if they led to `top` (Hastings' test)."""
    reward, chosen, second = tables.reward, np.uint64(held), -np.inf
    best = reward[held] + tables.discount * expectation(tables.rows, tables.row[held], values)
    for choice in range(first, last):
        worth = reward[choice] + top if choice != held else -np.inf
        if worth >= best:
            worth = reward[choice] + tables.discount * expectation(tables.rows, tables.row[choice], values)
            if worth >= best and (worth > best or choice < chosen):
                best, worth, chosen = worth, best, np.uint64(choice)
        second = worth if worth > second else second
    return best, second, chosen


@inline
def _best_of_shared(tables: Tables, first: Index, last: Index, table: Floats, held: Index) -> Best:
    """The same from each row's mean. Against a good choice `held` and the one before it, most fail a single test."""
    reward, row, before, chosen = tables.reward, tables.row, np.uint64(held) - np.uint64(1), np.uint64(held)
    best = reward[held] + tables.discount * table[row[held]]
    second = min(best, reward[before] + tables.discount * table[row[before]]) if held > first else -np.inf
    for choice in range(first, last):
        worth = reward[choice] + tables.discount * table[row[choice]]
        if worth >= second and choice != held:
            if worth > best or (worth == best and choice < chosen):
                best, worth, chosen = worth, best, np.uint64(choice)
            second = worth
    return best, second, chosen


@kernel
def _sweep(
    begin: int,
    end: int,
    tables: Tables,
    values: Floats,
    table: Floats,
    top: float,
    margin: float,
    leads: Leads,
    given: Marks,
    policy: Marks,
    updated: Floats,
) -> tuple[float, float, float, int, float]:
    low, high, size, changed, greatest = np.inf, -np.inf, 0.0, 0, -np.inf
    reward, row, discount = tables.reward, tables.row, tables.discount
    scattered, drift = len(table) == 0 and len(tables.rows.successor) > 6 * len(row), 0.0
    for state in range(np.uint64(begin), np.uint64(end)):
        first, last = np.uint64(tables.first_choice[state]), np.uint64(tables.first_choice[state + np.uint64(1)])
        soon = np.int64(state) + _SOON
        if scattered and soon < end:
            if len(leads.until) and leads.until[soon] > leads.moved:
                fetch_row(tables.rows, row[max(given[soon], 0)])
            else:
                _fetch_candidates(tables, soon, values[soon] + drift - top)
        best, held = values[state], np.uint64(max(given[state], 0))
        policy[state] = -1
        if last > first:
            chosen = held
            if len(leads.until) and leads.until[state] > leads.moved:
                best = reward[held] + discount * lookahead(tables.rows, row[held], values, table)
            else:
                if given[state] < 0 and (scattered or len(table)):
                    chosen = _best_paid(reward, first, last)
                if scattered:
                    best, second, chosen = _best_of_long(tables, first, last, values, chosen, top)
                elif len(table):
                    best, second, chosen = _best_of_shared(tables, first, last, table, chosen)
                else:
                    best, second, chosen = _best_of_all(tables, first, last, values)
                if len(leads.until):
                    leads.until[state] = leads.moved + (best - second)
            if margin >= 0 and given[state] >= 0:
                kept = reward[held] + discount * lookahead(tables.rows, row[held], values, table)
                chosen = held if best <= kept + margin else chosen
            policy[state] = chosen
            changed += int(policy[state] != given[state])
        updated[state], drift = best, best - values[state]
        greatest = best if best > greatest else greatest
        low, high = drift if drift < low else low, drift if drift > high else high
        larger = abs(best) if abs(best) > abs(values[state]) else abs(values[state])
        larger = larger if drift == drift else np.inf
        size = larger if larger > size else size
    return low, high, size, changed, greatest


def sweep(
    problem: Problem, values: Floats, given: Marks | None = None, margin: float = -np.inf, leads: Leads = NO_LEADS
) -> Sweep:
    """Back up every state from `values`. A tie goes to the first choice.

    `given` is a guess at the greedy policy, which saves work. Its choices stay unless beaten by more than `margin`,
    and then the sweep is no basis for a bound.
    """
    tables, n = problem.tables, problem.n_states
    top = leads.top if leads.top < np.inf else float(values[: n + problem.has_sink].max())
    if top == 0 and not values.any():
        table, work = np.zeros(len(tables.rows.first)), len(tables.row)
    else:
        table, work = shared_table(tables.rows, len(tables.row), values)
    given = np.full(n, -1, np.int32) if given is None else given
    policy, updated = np.empty(n, np.int32), np.empty(n + 1)
    updated[n] = 0.0
    blocks = _sweep.spread(
        n, work + n, tables, values, table, tables.discount * top, margin, leads, given, policy, updated
    )
    lows, highs, sizes, changes, tops = zip(*blocks, strict=True)
    low, high, top = float(min(lows)), float(max(highs)), float(max(tops))
    if problem.has_sink:
        low, high, top = min(low, 0.0), max(high, 0.0), max(top, 0.0)
    return Sweep(values, updated, policy, low, high, float(max(sizes)), int(sum(changes)), top)


def q_values(problem: Problem, values: Floats) -> Floats:
    """The worth of every choice."""
    tables = problem.tables
    if tables.discount == 0:
        return tables.reward.copy()
    return tables.reward + tables.discount * expectations(tables.rows, values)[tables.row]
