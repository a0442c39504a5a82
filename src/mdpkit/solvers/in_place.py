"""Gauss-Seidel sweeps, in which each backup sees the ones before it. They only guess: no bound rests on them."""

from __future__ import annotations

import numpy as np

from mdpkit.foundations.arrays import Floats, Index, Indices, Marks
from mdpkit.foundations.compiling import inline, kernel
from mdpkit.model.storage import Rows
from mdpkit.solvers.chain import Chain
from mdpkit.solvers.problem import Tables
from mdpkit.solvers.tiles import Outcomes, is_tiled, outcomes_in


@inline
def _outcomes(rows: Rows, row: Index) -> Outcomes:
    return np.uint64(rows.first[row]), np.uint64(rows.first[np.uint64(row) + np.uint64(1)]), np.uint64(1)


@inline
def _repeated(rows: Rows, outcomes: Outcomes, reward: float, discount: float, state: Index, values: Floats) -> float:
    """The worth of a row and its reward, taken again for as long as it stays put."""
    (k, last, stride), total, stays = outcomes, 0.0, False
    while k < last:
        total += rows.probability[k] * values[rows.successor[k]]
        stays |= rows.successor[k] == np.uint32(state)
        k += stride
    if not stays:
        return reward + discount * total
    k, total, leaving = outcomes[0], 0.0, 0.0
    while k < last:
        probability = rows.probability[k] if rows.successor[k] != np.uint32(state) else 0.0
        total += probability * values[rows.successor[k]]
        leaving, k = leaving + probability, k + stride
    pivot = (1 - discount) + discount * leaving
    return (reward + discount * total) * (1 / pivot) if pivot > 1e-300 else -np.inf


@inline
def _worth(tables: Tables, choice: Index, state: Index, values: Floats) -> float:
    outcomes = _outcomes(tables.rows, tables.row[choice])
    return _repeated(tables.rows, outcomes, tables.reward[choice], tables.discount, state, values)


@inline
def best_in_place(tables: Tables, state: Index, values: Floats, textbook: bool) -> tuple[float, int]:
    """A state's greatest worth and the choice that has it, or -1. Unless `textbook`, each self-loop is solved."""
    best, chosen, own = -np.inf, -1, np.uint32(len(values) if textbook else state)
    for choice in range(np.uint64(tables.first_choice[state]), np.uint64(tables.first_choice[state + 1])):
        worth = _worth(tables, choice, own, values)
        chosen = int(np.int64(choice)) if worth > best else chosen
        best = worth if worth > best else best
    return best, chosen


@kernel
def sweep_in_place(
    tables: Tables, order: Indices, textbook: bool, margin: float, values: Floats, policy: Marks
) -> tuple[float, int]:
    """A Gauss-Seidel sweep. Returns the largest change, and how many states changed their choice.

    With a `margin`, a choice stays unless beaten by more.
    """
    change, changed = 0.0, 0
    for state in order:
        (best, chosen), held = best_in_place(tables, state, values, textbook), policy[state]
        if margin > 0 and chosen >= 0 and held >= 0 and chosen != held:
            kept = _worth(tables, held, state, values)
            if kept + margin >= best:
                best, chosen = kept, held
        if chosen >= 0:
            change = abs(best - values[state]) if abs(best - values[state]) > change else change
            changed += int(chosen != held)
            values[state], policy[state] = best, chosen
    return change, changed


@kernel
def step_in_place(chain: Chain, backward: bool, values: Floats) -> float:
    """The same under one policy. Returns the largest change."""
    n, rows, tiles, discount, change = len(chain.row), chain.rows, chain.tiles, chain.discount, 0.0
    for count in range(n):
        state = np.uint64(n - 1 - count if backward else count)
        row = chain.row[state]
        if row >= 0:
            if is_tiled(tiles, state):
                worth = _repeated(tiles, outcomes_in(tiles, state), chain.reward[state], discount, state, values)
            else:
                worth = _repeated(rows, _outcomes(rows, np.uint32(row)), chain.reward[state], discount, state, values)
            if worth > -np.inf:
                change, values[state] = max(change, abs(worth - values[state])), worth
    return change
