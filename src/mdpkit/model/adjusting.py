"""The options of a builder, applied to a model that is already built."""

from __future__ import annotations

import dataclasses
from typing import Any, Unpack

import numpy as np

from mdpkit.model.goals import layout_of, stopping_at
from mdpkit.model.mdp import MDP
from mdpkit.model.settings import Settings, state_mask, terminal_states


def adjust(mdp: MDP, **settings: Unpack[Settings]) -> MDP:
    """Terminal states and labels are added to those that the model has."""
    mdp = mdp.replace(discount=settings.get("discount"), minimize=settings.get("minimize"), start=settings.get("start"))
    labels = (settings.get("labels") or {}).items()
    masks = {name: state_mask(mdp.states, states, f"label {name!r}") for name, states in labels}
    mdp = dataclasses.replace(mdp, masks={**mdp.masks, **masks})
    return mdp if settings.get("terminal") is None else _with_terminal(mdp, settings["terminal"])


def _with_terminal(mdp: MDP, terminal: Any) -> MDP:
    mask, given = terminal_states(mdp.states, terminal, mdp.minimize)
    values = np.where(mask, *(0.0 if column is None else column for column in (given, mdp.store.terminal_value)))
    kept = ~mask[mdp.store.state]
    store = stopping_at(mdp.store, np.zeros_like(mask), kept, values)
    return dataclasses.replace(mdp, store=store, layout=layout_of(mdp.layout, kept))
