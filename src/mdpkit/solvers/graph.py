"""Searches backward through a problem's graph: what can, must or surely can reach a set of states.

Sets of states include the sink. `allowed` is a mask of the choices that may be used. A row is visited once however
many choices share it, so every search is linear in what is stored.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import Indices, Marks, Mask, offsets, owners
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.storage import Rows
from mdpkit.solvers.problem import Problem, Tables


class Reverse(NamedTuple):
    """From a state to the rows that enter it, and from a row to the choices that use it."""

    first_entry: Indices
    entry_row: Indices
    entry_probability: NDArray[np.float32]  # only ever steers a guess
    first_user: Indices
    user: Indices
    user_owner: Indices


class Search(NamedTuple):
    reached: Mask
    via: Marks  # for each state reached, a choice that may lead to one reached earlier; else -1
    order: Indices


class Graph:
    """A problem's reverse index, built on first use, and the searches on it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.tables, self.n_states = problem, problem.tables, problem.n_states

    @classmethod
    def of(cls, problem: Problem, known: Graph | None) -> Graph:
        """The problem's graph, which is `known` if the problem has not changed."""
        return known if known is not None and known.problem is problem else cls(problem)

    @cached_property
    def owner(self) -> Indices:
        return owners(self.tables.first_choice)

    @cached_property
    def reverse(self) -> Reverse:
        tables = self.tables
        entries, users = np.zeros(self.n_states + 1, np.uint32), np.zeros(len(tables.rows.first) - 1, np.uint32)
        _count(tables, entries, users)
        first_entry, first_user = offsets(entries), offsets(users)
        size, user = first_entry[-1], np.empty(len(tables.row), np.uint32)
        reverse = Reverse(
            first_entry, np.empty(size, np.uint32), np.empty(size, np.float32), first_user, user, np.empty_like(user)
        )
        _fill(tables, self.owner, reverse, entries, users)
        return reverse

    def forget(self) -> None:
        """Free the memory of the index, which is as large as the model."""
        for name in ("reverse", "owner"):
            vars(self).pop(name, None)

    def states_of(self, choices: Mask | Marks) -> Mask:
        """The states that own any of these choices."""
        states = np.zeros(self.n_states + 1, bool)
        states[self.owner[choices]] = True
        return states

    def any_of(self, choices: Mask) -> Marks:
        """For each state, the first of these choices that it owns, or -1."""
        first = np.full(self.n_states, -1, np.int32)
        first[self.owner[choices][::-1]] = np.flatnonzero(choices)[::-1]
        return first

    def can_reach(self, targets: Mask, allowed: Mask) -> Search:
        """The states that reach `targets` with some probability, nearest first."""
        search = Search(targets.copy(), np.full(self.n_states, -1, np.int32), np.empty(len(targets), np.uint32))
        count = _spread_back(self.reverse, allowed, search) if allowed.any() else 0
        return search._replace(order=search.order[:count])

    def shun(self, doomed: Mask, allowed: Mask, spared: Mask | None = None) -> tuple[Mask, Mask]:
        """Add to `doomed` the states that cannot keep clear of it, and return it with the choices that do.

        A state is doomed when it loses its last choice, unless it is `spared`.
        """
        doomed, allowed = doomed.copy(), allowed & ~doomed[self.owner]
        if doomed.any() and allowed.any():
            left = np.append(np.diff(offsets(allowed.view(np.uint8))[self.tables.first_choice]), np.uint32(0))
            _shun(self.reverse, left if spared is None else left + spared, doomed, allowed)
        return doomed, allowed

    def surely_reach(self, targets: Mask, allowed: Mask) -> tuple[Search, Mask]:
        """The states from which some policy reaches `targets` with probability 1, and the choices that keep to them."""
        allowed = allowed & ~targets[self.owner]
        lost = ~(self.states_of(allowed) | targets)
        lost[-1] &= self.problem.has_sink
        allowed, loops = self.shun(lost, allowed)[1], None
        while True:
            search = self.can_reach(targets, allowed)
            if not (self.states_of(allowed) & ~search.reached).any():
                return search, allowed if loops is None else allowed | (loops & search.reached[self.owner])
            if loops is None:  # a self-loop would keep a lost state alive for one more round, each time
                loops = allowed & self.self_loops
            allowed = self.shun(~search.reached, allowed & ~loops)[1]

    def stays_in(self, group: Marks) -> Mask:
        """The choices whose outcomes are all in their own state's group. Group -1 is none."""
        of_row = np.empty(len(self.tables.rows.first) - 1, np.int32)
        _group_of_rows.spread(len(of_row), len(self.tables.rows.successor), self.tables.rows, group, of_row)
        own = group[self.owner]
        return (of_row[self.tables.row] == own) & (own >= 0)  # type: ignore[no-any-return]

    @cached_property
    def self_loops(self) -> Mask:
        return self.stays_in(np.arange(self.n_states + 1, dtype=np.int32))


@kernel
def _count(tables: Tables, entries: Indices, users: Indices) -> None:
    rows = tables.rows
    for row in tables.row:
        if users[row] == 0:
            for k in range(np.uint64(rows.first[row]), np.uint64(rows.first[row + 1])):
                entries[rows.successor[k]] += 1
        users[row] += 1


@kernel
def _fill(tables: Tables, owner: Indices, reverse: Reverse, entries: Indices, users: Indices) -> None:
    """`entries` and `users` count down the places that are left."""
    rows = tables.rows
    for choice in range(len(tables.row)):
        row = tables.row[choice]
        place = reverse.first_user[row + 1] - users[row]
        reverse.user[place], reverse.user_owner[place] = choice, owner[choice]
        users[row] -= 1
        if users[row] == 0:
            for k in range(np.uint64(rows.first[row]), np.uint64(rows.first[row + 1])):
                state = rows.successor[k]
                place = reverse.first_entry[state + 1] - entries[state]
                reverse.entry_row[place], reverse.entry_probability[place] = row, rows.probability[k]
                entries[state] -= 1


@inline
def _enqueue(states: Mask, queue: Indices) -> int:
    count = 0
    for state in range(len(states)):
        if states[state]:
            queue[count] = state
            count += 1
    return count


@kernel
def _spread_back(reverse: Reverse, allowed: Mask, search: Search) -> int:
    seen = np.zeros(len(reverse.first_user), np.bool_)
    done, count = 0, _enqueue(search.reached, search.order)
    while done < count:
        state = search.order[done]
        done += 1
        for entry in range(reverse.first_entry[state], reverse.first_entry[state + 1]):
            row = reverse.entry_row[entry]
            if not seen[row]:
                seen[row] = True
                for place in range(reverse.first_user[row], reverse.first_user[row + 1]):
                    choice, owner = reverse.user[place], reverse.user_owner[place]
                    if not search.reached[owner] and allowed[choice]:
                        search.reached[owner], search.via[owner], search.order[count] = True, choice, owner
                        count += 1
    return count


@kernel
def _shun(reverse: Reverse, left: Indices, doomed: Mask, allowed: Mask) -> None:
    seen, queue = np.zeros(len(reverse.first_user), np.bool_), np.empty(len(doomed), np.uint32)
    done, count = 0, _enqueue(doomed, queue)
    while done < count:
        state = queue[done]
        done += 1
        for entry in range(reverse.first_entry[state], reverse.first_entry[state + 1]):
            row = reverse.entry_row[entry]
            if not seen[row]:
                seen[row] = True
                for place in range(reverse.first_user[row], reverse.first_user[row + 1]):
                    choice = reverse.user[place]
                    if allowed[choice]:
                        owner, allowed[choice] = reverse.user_owner[place], False
                        left[owner] -= 1
                        if left[owner] == 0:
                            doomed[owner], queue[count] = True, owner
                            count += 1


@kernel
def _group_of_rows(begin: int, end: int, rows: Rows, group: Marks, of_row: Marks) -> None:
    for row in range(begin, end):
        first, last = np.uint64(rows.first[row]), np.uint64(rows.first[row + 1])
        of_row[row] = group[rows.successor[first]] if last > first else -1
        for k in range(first, last):
            if group[rows.successor[k]] != of_row[row]:
                of_row[row] = -1
                break
