"""Which states, or pairs of state and action, a user says are alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdpkit.foundations.errors import ModelError
from mdpkit.model.names import Names


def _numbered(labels: Iterable[Any], what: str) -> tuple[int, ...]:
    numbers: dict[Any, int] = {}
    try:
        return tuple(numbers.setdefault(label, len(numbers)) for label in labels)
    except TypeError as error:
        raise ModelError(f"a group is named by a number, a string or a tuple, but {what}= gave an {error}.") from None


def checked_groups(groups: Any, what: str) -> Any:
    """What was given, in a form of the agent's own: a function, a dict, or numbers from 0 by position."""
    if groups is None or callable(groups):
        return groups
    if isinstance(groups, Mapping) or (hasattr(groups, "to_dict") and np.ndim(groups) == 1):
        return dict(groups.items())
    if isinstance(groups, np.ndarray):
        groups = groups.ravel().tolist()
    if not isinstance(groups, list | tuple | range):
        raise ModelError(
            f"{what}= is {groups!r:.60}. Give a function or a dict that names groups, or an array of them."
        )
    return _numbered(groups, what)


def by_position(groups: Any, states: Names, actions: Names | None = None) -> Any:
    """The group of each state or, given the actions, of each pair. What a dict leaves out is a group of its own."""
    width = 1 if actions is None else len(actions)
    if callable(groups):
        if actions is None:
            return [groups(state) for state in states]
        return [groups(state, action) for state in states for action in actions]
    if not isinstance(groups, Mapping):
        if len(groups) != len(states) * width:
            what, kind = ("groups", "states") if actions is None else ("pair_groups", "pairs of state and action")
            raise ModelError(
                f"{what}= has {len(groups):,} entries. Give one for each of the {len(states) * width:,} {kind}."
            )
        return groups
    labels = [object() for _ in range(len(states) * width)]
    for key, label in groups.items():
        if actions is None:
            labels[states.index(key)] = label
        elif isinstance(key, tuple) and len(key) == 2:
            labels[states.index(key[0]) * width + actions.index(key[1])] = label
        else:
            raise ModelError(f"pair_groups= has the key {key!r}. Give a state and an action, as a tuple.")
    return labels
