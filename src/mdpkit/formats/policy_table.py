"""Policies in table files: a row for each state or, for a random policy, for each action that it may take."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.formats.sheet_writing import write_table
from mdpkit.formats.sheets import read_table
from mdpkit.formats.spelling import Spelled, read_name, spell, unmarked
from mdpkit.foundations.errors import ModelError, listing
from mdpkit.model.columns import Table
from mdpkit.model.headers import Wanted
from mdpkit.model.mdp import MDP
from mdpkit.model.names import Names, plain
from mdpkit.model.policies import Policy, as_policy

if TYPE_CHECKING:
    from mdpkit.solvers.solution import Solution


def write_policy(solution: Solution, path: Path) -> None:
    """A terminal state has a row too, with its value and no action."""
    mdp = solution.mdp
    state, action, shares = np.arange(mdp.n_states), solution.policy.astype(np.int64), {}
    if solution.probabilities is not None:
        listed = np.column_stack([mdp.terminal, (solution.probabilities > 0) & ~mdp.terminal[:, None]])
        state, action = np.nonzero(listed)
        action = action - 1
        shares = {"probability": np.where(action < 0, 0.0, solution.probabilities[state, action])}
    columns: dict[str, NDArray[Any] | Spelled] = {
        "state": Spelled(mdp.states, _distinct_texts(mdp.states, path), state),
        "action": Spelled(mdp.actions, _distinct_texts(mdp.actions, path), action),
    }
    write_table(columns | shares | {"value": solution.values[state] + 0.0}, path)


def _distinct_texts(names: Names, path: Path) -> list[str]:
    for marked in (False, True):
        texts = [spell(name, marked=marked) for name in names]
        if len(set(texts)) == len(texts):
            return texts
    raise ModelError(f"cannot write {path}: two {names.kind}s are spelled alike. Give them different names.")


def read_policy(path: Path | str, mdp: MDP, *, columns: Mapping[str, Hashable] | None = None, **options: Any) -> Policy:
    """Read a table of state, action and, for a random policy, probability. `evaluate` takes the result.

    Cells are matched with the model's own names. A state that is terminal, or has one action, may be left out.
    `options` are `sheet=`, `decimal=` and `encoding=`.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise ModelError(f"there is no file {path}. Check the path.")
    table = read_table(path, Wanted(("state", "action"), ("probability",), columns), spelled=True, **options)
    table.require("state")
    state = _positions(table, "state", mdp.states, np.arange(len(table.frame)), path)
    rows = np.flatnonzero(~table.blank("action") & ~mdp.terminal[state])
    state, action = state[rows], _positions(table, "action", mdp.actions, rows, path)
    random = "probability" in table
    _, first = np.unique(state * mdp.n_actions + action if random else state, return_index=True)
    for at in np.setdiff1d(np.arange(len(rows)), first)[:1]:
        mend = "Keep one row for each action." if random else "Keep one row, or add a probability column."
        raise ModelError(f"{table.place(rows[at])}: state {mdp.states[state[at]]!r} is listed again. {mend}")

    share = np.ones(len(rows))
    if random:
        table.require("probability", excused=~np.isin(np.arange(len(table.frame)), rows))
        share = table.numbers("probability")[rows]
    offered = mdp.store.state.astype(np.int64) * mdp.n_actions + mdp.store.action
    for at in np.flatnonzero(~np.isin(state * mdp.n_actions + action, offered) & (share != 0))[:1]:
        name = mdp.states[state[at]]
        raise ModelError(
            f"{table.place(rows[at])}: action {mdp.actions[action[at]]!r} is not available in state {name!r}. "
            f"Choose from {listing(mdp.available(name))}."
        )
    picks: dict[Any, Any] = {}
    for position, taken, probability in zip(state.tolist(), action.tolist(), share.tolist(), strict=True):
        if random:
            picks.setdefault(mdp.states[position], {})[mdp.actions[taken]] = probability
        else:
            picks[mdp.states[position]] = mdp.actions[taken]
    try:
        return as_policy(mdp, picks.get)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _positions(table: Table, role: str, names: Names, rows: NDArray[np.intp], path: Path) -> NDArray[np.intp]:
    """The model's position for each of these rows' cells: by the exact spelling, or else by a loose one."""
    codes, distinct = table[role].iloc[rows].factorize()
    cells = list(map(plain, distinct.tolist()))
    found = [names.find(cell) for cell in cells]
    as_written = role in table.spelled
    if None in found or as_written:
        exact = {text: at for at, text in enumerate(_distinct_texts(names, path))}
        loose: dict[str, int | None] = {}
        for code, cell in enumerate(cells):
            text = cell if as_written else spell(cell)
            at = exact.get(str(text), found[code])
            if at is None:
                at = names.find(read_name(str(cell)))
            if at is None:
                loose = loose or _by_loose_spelling(names)
                at = loose.get(_loosely(unmarked(str(cell))))
            try:
                found[code] = names.index(cell) if at is None else at
            except ModelError as error:
                raise ModelError(f"{table.place(rows[(codes == code).argmax()])}: {error}") from None
    return np.array(found, np.intp).take(codes)


def _loosely(text: str) -> str:
    """Without the case, spaces, brackets and quotes that people type as they please, and the zeros of `007`."""
    text = re.sub(r"""[\s()[\]'"]""", "", text.casefold())
    return text.lstrip("0") if text.isdigit() else text


def _by_loose_spelling(names: Names) -> dict[str, int | None]:
    """None marks a spelling that could be either of two names."""
    positions: dict[str, int | None] = {}
    for at, name in enumerate(names):
        key = _loosely(str(name))
        positions[key] = None if key in positions else at
    return positions
