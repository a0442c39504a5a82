"""Models from a table with a row for each outcome, and back."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import owners
from mdpkit.foundations.errors import ModelError
from mdpkit.model.assembly import assemble, draft_of_outcomes
from mdpkit.model.columns import Table, table_of
from mdpkit.model.headers import Wanted
from mdpkit.model.mdp import MDP
from mdpkit.model.plain import check_question
from mdpkit.model.rows import outcomes_of
from mdpkit.model.settings import Settings, state_mask, with_defaults
from mdpkit.model.slips import terminal_notes, twin_notes

if TYPE_CHECKING:
    import pandas as pd


def model_columns(columns: Mapping[str, Hashable] | None) -> Wanted:
    return Wanted(("state", "action", "next_state", "probability", "reward"), ("terminated", "duration"), columns)


def from_table(frame: Any, *, columns: Mapping[str, Hashable] | None = None, **settings: Unpack[Settings]) -> MDP:
    """Build a model from a data frame with a row for each outcome. For a file, use `load`.

    The columns are state, action, next state, probability and reward (or cost, to minimise), and optionally
    terminated and duration. Usual spellings are recognised, and `columns={"state": "my header"}` names any other.

    >>> rows = {"state": ["new", "new"], "action": "run", "next state": ["new", "scrap"], "p": [0.9, 0.1], "cost": 2}
    >>> from_table(rows, terminal=["scrap"])
    <MDP: 2 states, 1 actions, discount 1.0, minimising cost>
    """
    return model_of(table_of(frame, model_columns(columns)), settings)


def model_of(table: Table, settings: Settings) -> MDP:
    if not len(table.frame):
        raise ModelError("the table has a header but no rows. Give a row for each outcome.")
    payoff = "cost" if "cost" in table else "reward"
    ended = table.flags("terminated") if "terminated" in table else None
    for role in ("state", "action"):
        table.require(role, mend=f"Give every row its {role}. In a workbook, unmerge the cells and fill them down.")
    table.require("next_state", excused=ended)
    states, (state, successor) = table.names("state", "state", "next_state")
    actions, (action,) = table.names("action", "action")
    if ended is not None:  # an outcome that ends needs no next state
        successor = np.where(table.blank("next_state"), state, successor)
    probability = table.numbers("probability")
    for row in np.flatnonzero(np.isinf(probability))[:1]:
        table.refuse("probability", row, "is infinite. Give a number from 0 to 1.")
    if re.search(r"%|per ?cent", str(table.header["probability"]), re.IGNORECASE) and (probability > 1.001).any():
        probability = probability / 100  # a workbook's cell that only shows a per cent already holds the fraction
    duration = table.numbers("duration") if "duration" in table else None
    reward, place = table.numbers(payoff), table.place
    del table  # so that the memory of a file's name columns can be used again
    draft = draft_of_outcomes(
        states, actions, state, action, successor, probability, reward, ended=ended, duration=duration, place=place
    )
    mdp = assemble(draft, with_defaults(settings, {"minimize": payoff == "cost"}))

    notes = twin_notes(mdp, place, state, successor)
    assumed = mdp.terminal.copy()
    if assumed.any():
        assumed[state] = False
        if settings.get("terminal") is not None:
            assumed &= ~state_mask(states, settings["terminal"], "terminal=")
        entering = np.flatnonzero(assumed[successor] & (probability > 0) & (True if ended is None else ~ended))
        if len(entering):
            notes += terminal_notes(mdp, place, successor, entering)
    return dataclasses.replace(mdp, notes=tuple(notes))


def outcome_columns(mdp: MDP) -> dict[str, NDArray[Any]]:
    """The model's table, with positions in place of names."""
    store = mdp.store
    check_question(mdp, "a table")
    value = np.zeros(mdp.n_states) if store.terminal_value is None else store.terminal_value
    for state in np.flatnonzero(np.isfinite(value) & (value != 0))[:1]:
        raise ModelError(
            f"a table cannot hold the terminal value {value[state]:g} of state {mdp.states[state]!r}. "
            "Save the model as .npz, which keeps everything."
        )
    first, outcome = outcomes_of(store.rows, store.row)
    choice, payoff = owners(first), "cost" if mdp.minimize else "reward"
    columns: dict[str, NDArray[Any]] = {
        "state": store.state[choice],
        "action": store.action[choice],
        "next_state": store.rows.successor[outcome],
        "probability": store.rows.probability[outcome],
        payoff: store.reward[choice] if store.outcome_reward is None else store.outcome_reward[outcome],
    }
    for role, column in (("terminated", store.ended), ("duration", store.duration)):
        if column is not None:
            columns[role] = column[outcome]

    # A row of probability 0 offers nothing, but it keeps a name that no other row has. Ruin is a loop that pays -inf.
    unlisted = store.terminal
    unlisted[columns["next_state"]] = False
    lone = np.flatnonzero(unlisted | np.isinf(value))
    unused = np.flatnonzero(np.bincount(store.action, minlength=mdp.n_actions) == 0)
    if not mdp.n_actions:
        raise ModelError("a table cannot hold a model with no actions. Save it as .npz, which keeps everything.")
    if not len(lone) and not len(unused):
        return columns
    named = np.concatenate([lone, np.zeros_like(unused)])
    action = np.concatenate([np.zeros_like(lone), unused])
    named, action = np.unique([named, action], axis=1)
    extra = {"state": named, "action": action, "next_state": named, payoff: value[named], "duration": 1.0}
    extra["probability"] = np.isinf(value[named])
    return {
        role: np.append(column, np.broadcast_to(extra.get(role, 0), len(named)).astype(column.dtype))
        for role, column in columns.items()
    }


def to_table(mdp: MDP) -> pd.DataFrame:
    """A data frame with a row for each outcome, which `from_table` reads back.

    It does not hold the discount, the start, labels or a declared order of names.

    >>> import mdpkit as mk
    >>> to_table(mk.from_arrays([[[1.0]]], [[2.0]]))
       state  action  next_state  probability  reward
    0      0       0           0          1.0     2.0
    """
    import pandas as pd

    columns, states = outcome_columns(mdp), mdp.states.column()
    names = {"state": states, "action": mdp.actions.column(), "next_state": states}
    if None in mdp.states or None in mdp.actions:
        raise ModelError("a data frame takes the name None for an empty cell. Save the model as .npz, which keeps it.")
    return pd.DataFrame(columns | {role: column[columns[role]] for role, column in names.items()})
