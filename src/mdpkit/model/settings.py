"""The options that every builder takes, checked and turned into arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from mdpkit.foundations.arrays import Floats, Mask, floats
from mdpkit.foundations.errors import ModelError
from mdpkit.model.labels import by_state, is_series, states_or_values
from mdpkit.model.names import Names
from mdpkit.model.rows import SUM_TOLERANCE


class Settings(TypedDict, total=False):
    """An option that is left out, or None, takes the source's value or the default."""

    discount: float | None  # from 0 to 1; default 1
    minimize: bool | None  # whether the rewards are costs
    start: Any  # a state, or a dict or array of probabilities; default uniform over states that are not terminal
    terminal: Any  # a list of states, worth 0, or a dict of their values
    labels: Mapping[str, Any] | None  # named sets of states: lists or boolean masks


def with_defaults(settings: Settings, defaults: Settings) -> Settings:
    """The user's settings, with the source's own wherever the user gave none."""
    given: Any = {key: value for key, value in settings.items() if value is not None}
    return defaults | given  # type: ignore[no-any-return]


def check_discount(discount: object) -> float:
    if isinstance(discount, bool) or not isinstance(discount, Real) or not 0 <= float(discount) <= 1:
        raise ModelError(f"the discount must be a number from 0 to 1, such as 0.95, not {discount!r}.")
    return float(discount)


def state_mask(states: Names, chosen: Any, what: str) -> Mask:
    """The states that a boolean mask, a list of states or a single state picks out."""
    if is_series(chosen):
        chosen = states_or_values(chosen, states, what)
    if isinstance(chosen, Mapping):
        return _listed_states(states, chosen, what)
    if chosen in states:
        chosen = [chosen]
    elif isinstance(chosen, str) or not isinstance(chosen, Iterable):
        states.index(chosen)
    if not isinstance(chosen, np.ndarray):
        chosen = list(chosen)
    flags = len(chosen) > 0 and all(isinstance(entry, bool | np.bool_) for entry in chosen[:2])
    if flags and (isinstance(chosen, np.ndarray) or not any(type(name) is bool for name in islice(states, 1000))):
        if np.shape(chosen) != (len(states),):
            raise ModelError(f"{what} is a mask of shape {np.shape(chosen)}, but there are {len(states)} states.")
        return np.array(chosen, bool)
    return _listed_states(states, chosen, what)


def _listed_states(states: Names, chosen: Iterable[Any], what: str) -> Mask:
    mask = np.zeros(len(states), bool)
    try:
        mask[[states.index(name) for name in chosen]] = True
    except ModelError as error:
        raise ModelError(f"in {what}, {error}") from None
    return mask


def terminal_states(states: Names, terminal: Any, minimize: bool) -> tuple[Mask, Floats | None]:
    """Which states are declared terminal, and their values unless all are 0."""
    if is_series(terminal):
        terminal = states_or_values(terminal, states, "terminal=")
    mask = np.zeros(len(states), bool) if terminal is None else state_mask(states, terminal, "terminal=")
    if not isinstance(terminal, Mapping):
        return mask, None
    values = np.zeros(len(states))
    values[[states.index(name) for name in terminal]] = floats(list(terminal.values()), "terminal values")
    for state in np.flatnonzero(np.isnan(values) | (values == (-np.inf if minimize else np.inf)))[:1]:
        raise ModelError(f"the terminal value of state {states[state]!r} is {values[state]}. Give a finite number.")
    return mask, values if values.any() else None


def start_distribution(states: Names, start: Any) -> Floats | None:
    if start is None:
        return None
    start, weights = by_state(start, states), np.zeros(len(states))
    try:
        if isinstance(start, Mapping):
            weights[[states.index(name) for name in start]] = floats(list(start.values()), "its probabilities")
        elif start in states or isinstance(start, str | tuple) or not isinstance(start, Iterable):
            weights[states.index(start)] = 1.0
        else:
            weights = floats(start, "its probabilities").copy()  # type: ignore[arg-type]
    except ModelError as error:
        raise ModelError(f"in start=, {error}") from None
    if weights.shape != (len(states),):
        raise ModelError(
            f"start= has shape {weights.shape}, but there are {len(states)} states. "
            "Give one state, a dict from states to probabilities, or a probability for every state."
        )
    for state in np.flatnonzero(~(weights >= 0))[:1]:
        raise ModelError(f"the start probability of state {states[state]!r} is {weights[state]}. It must be 0 to 1.")
    total = weights.sum()
    if not abs(total - 1) <= SUM_TOLERANCE:
        raise ModelError(f"the start probabilities sum to {total:.6g}, not 1. Divide them by their sum.")
    return weights if abs(total - 1) < 1e-13 else weights / total
