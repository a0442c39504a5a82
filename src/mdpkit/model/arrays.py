"""Models from arrays: a transition array with three axes, or a row for each feasible pair."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import Floats, Indices, floats, indices, owners
from mdpkit.foundations.errors import ModelError
from mdpkit.model.assembly import Draft, assemble
from mdpkit.model.labels import aligned
from mdpkit.model.matrices import as_rows, is_per_action, is_sparse, stack
from mdpkit.model.mdp import MDP
from mdpkit.model.names import Names, declared, encode
from mdpkit.model.rewards import check_state_rewards
from mdpkit.model.rows import outcomes_of
from mdpkit.model.settings import Settings
from mdpkit.model.storage import RewardLayout, Rows


def from_arrays(
    P: Any,
    R: Any,
    *,
    axes: str | None = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    durations: Any = None,
    **settings: Unpack[Settings],
) -> MDP:
    """Build a model from a transition array, or a dense or sparse matrix for each action.

    `axes` spells the order of `P` with a (action), s (state) and n (next state), and is needed only where the shape
    fits more than one. `R` is `(S,)`, `(S, A)` or shaped like `P`, and `durations` is `(S, A)`. A row of zeros, or a
    reward of `-inf`, marks an action as unavailable.

    >>> stay, swap = np.eye(2), np.eye(2)[::-1]
    >>> from_arrays([stay, swap], [[0, 1], [2, 0]], actions=["stay", "swap"], discount=0.9)
    <MDP: 2 states, 2 actions, discount 0.9, maximising reward>
    """
    transitions = stack(P, axes, "P")
    size = n_states, n_actions = transitions.n_states, transitions.n_actions
    rows, row = transitions.rows()
    layout = RewardLayout(axes=transitions.axes)
    del transitions
    state = np.repeat(np.arange(n_states, dtype=np.uint32), n_actions)
    action = np.tile(np.arange(n_actions, dtype=np.uint32), n_states)
    draft = Draft(declared(states, n_states, "state"), declared(actions, n_actions, "action"), state, action, rows, row)

    if not is_per_action(R):
        R = R.toarray() if is_sparse(R) and R.shape == size else aligned(R, draft.states, draft.actions)
        R = R if is_sparse(R) else floats(R, "R")
    shape = getattr(R, "shape", None)
    if is_per_action(R) or R.ndim == 3 or (n_actions == 1 < n_states and shape == (n_states, n_states)):
        pair = np.argsort(row)[owners(rows.first)]
        inside = np.minimum(rows.successor, n_states - 1)  # `assemble` refuses any other
        paid = stack(R, layout.axes, "R", size).at(state[pair], action[pair], inside)
        draft = dataclasses.replace(draft, outcome_reward=paid)
    elif shape in (size, (n_states,)):
        draft = dataclasses.replace(draft, reward=R.ravel() if R.ndim == 2 else np.repeat(R, n_actions))
    else:
        turned = " Is it transposed?" if shape == size[::-1] else ""
        raise ModelError(f"R has shape {shape}. It must be ({n_states},), {size}, or shaped like P.{turned}")
    if durations is not None:
        draft = _with_durations(draft, _shaped(durations, size, "durations").ravel())
    mdp = assemble(draft, settings)
    if shape == (n_states,) and not is_per_action(R):
        check_state_rewards(R, mdp.store, mdp.states)
    return dataclasses.replace(mdp, layout=layout)


def from_pairs(
    state: Any,
    action: Any,
    transitions: Any,
    rewards: Any,
    *,
    row: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    durations: Any = None,
    **settings: Unpack[Settings],
) -> MDP:
    """Build a model from its feasible (state, action) pairs, in any order. Choose it for large models.

    `transitions` is dense or sparse, with a column for each state and a row for each pair. With `row=`, pair `i` has
    row `row[i]`, so that many pairs can share one. `states` names the columns and `actions` orders the actions.

    >>> from_pairs([0, 0, 1], ["wait", "go", "wait"], [[1, 0], [0, 1]], [0, -1, 2], row=[0, 1, 1], discount=0.9)
    <MDP: 2 states, 2 actions, discount 0.9, maximising reward>
    """
    rows, n_states = as_rows(transitions, "transitions")
    states, actions = (
        _order_of(column) if given is None else given for column, given in ((state, states), (action, actions))
    )
    state, action = _column(state), _column(action)
    n_pairs, n_rows = len(state), len(rows.first) - 1
    if len(action) != n_pairs:
        raise ModelError(f"there are {n_pairs} states but {len(action)} actions. Give one of each for every pair.")
    if row is None and n_rows != n_pairs:
        raise ModelError(
            f"there are {n_pairs} pairs, but transitions has {n_rows} rows. Give a row for each pair, or pass row=."
        )
    state_names, state = _states_of_pairs(state, states, n_states)
    action_names, action = (
        encode(action, "action") if actions is None else _among(action, declared(actions, None, "action"))
    )
    reward = _shaped(rewards, (n_pairs,), "rewards")
    draft = Draft(state_names, action_names, state, action, rows, reward=reward, listed=True)
    if row is not None:
        draft = dataclasses.replace(draft, row=_row_numbers(np.asarray(row), draft, n_rows), shared=True)
    if durations is not None:
        draft = _with_durations(draft, _shaped(durations, (n_pairs,), "durations"))
    return assemble(draft, settings)


def _shaped(data: Any, shape: tuple[int, ...], what: str) -> Floats:
    array = floats(data, what)
    if array.shape != shape:
        raise ModelError(
            f"{what} has shape {array.shape}. It must be {shape}: a number for each state and action pair."
        )
    return array


def _with_durations(draft: Draft, durations: Floats) -> Draft:
    """Durations belong to outcomes, so each pair gets a row of its own."""
    first, kept = outcomes_of(
        draft.rows, np.arange(len(durations), dtype=np.uint32) if draft.row is None else draft.row
    )
    return dataclasses.replace(
        draft,
        rows=Rows(first, draft.rows.successor[kept], draft.rows.probability[kept]),
        row=None,
        shared=False,
        outcome_reward=None if draft.outcome_reward is None else draft.outcome_reward[kept],
        duration=np.repeat(durations, np.diff(first)),
    )


def _order_of(column: Any) -> Iterable[Any] | None:
    """An ordered pandas Categorical declares its order."""
    dtype = getattr(column, "dtype", None)
    return list(getattr(dtype, "categories", ())) if getattr(dtype, "ordered", False) else None


def _column(names: Any) -> NDArray[Any]:
    """A one-dimensional array of names, in which tuples and mixed types stay as they are."""
    if not isinstance(names, Iterable) or isinstance(names, str):
        raise ModelError(f"state and action must each list a name for every pair, not {names!r}.")
    if hasattr(names, "dtype") and getattr(names.dtype, "kind", "") not in "mM":  # NumPy lists times as integers
        array = np.asarray(names)
        if array.ndim == 1:
            return array
        names = map(tuple, array.tolist())
    items = list(names)
    if all(isinstance(item, np.integer) or (type(item) is int and abs(item) < 2**63) for item in items):
        return np.array(items, np.int64)
    return np.fromiter(items, object, len(items))


def _are_positions(column: NDArray[Any], count: int) -> bool:
    return column.dtype.kind in "iu" and (not len(column) or (column.min() >= 0 and column.max() < count))


def _among(column: NDArray[Any], names: Names) -> tuple[Names, Indices]:
    """The entries are names or, where no name is an integer out of place, positions."""
    if not names.confusable and _are_positions(column, len(names)):
        return names, indices(column)
    found, codes = encode(column, names.kind)
    return names, np.array([names.index(name) for name in found], np.uint32)[codes]


def _states_of_pairs(column: NDArray[Any], names: Iterable[Any] | None, count: int) -> tuple[Names, Indices]:
    if names is not None or _are_positions(column, count):
        return _among(column, declared(names, count, "state"))
    found, codes = encode(column, "state")
    if len(found) != count:
        raise ModelError(
            f"transitions has {count} columns, but the pairs name {len(found)} states, {found!r}. "
            f"Number the states from 0 to {count - 1}, or name every column with states=."
        )
    return found, codes


def _row_numbers(row: NDArray[Any], draft: Draft, n_rows: int) -> Indices:
    if row.shape != draft.state.shape or row.dtype.kind not in "iu":
        raise ModelError(f"row= must hold an integer for each of the {len(draft.state)} pairs.")
    for pair in np.flatnonzero((row < 0) | (row >= n_rows))[:1]:
        name = draft.describe(int(pair), 0)[1]
        raise ModelError(f"{name} has row {row[pair]}, but the rows of transitions are 0 to {n_rows - 1}.")
    return indices(row)
