"""Rewards in the shapes that users give them, laid onto a model's choices or outcomes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from mdpkit.foundations.arrays import Floats, floats, owners
from mdpkit.foundations.errors import ModelError
from mdpkit.model.labels import aligned
from mdpkit.model.matrices import is_per_action, is_sparse, stack
from mdpkit.model.names import Names
from mdpkit.model.rows import expectations, outcomes_of
from mdpkit.model.storage import RewardLayout, Rows, Store


def check_rewards(rewards: Floats, minimize: bool, describe: Callable[[int], tuple[str, str]]) -> None:
    """Refuse NaN, and the infinity that would be infinitely good. `describe` gives an entry's place and pair."""
    sound = rewards > -np.inf if minimize else rewards < np.inf
    if not sound.all():
        entry = int(sound.argmin())
        place, pair = describe(entry)
        word, closed = ("cost", "inf") if minimize else ("reward", "-inf")
        raise ModelError(
            f"{place}the {word} of {pair} is {rewards[entry]}. "
            f"Give a finite number, or {closed} to mark the action as unavailable."
        )


def check_state_rewards(rewards: Floats, store: Store, states: Names) -> None:
    """A terminal state takes no action, so a reward for being there would be lost."""
    kept = 0.0 if store.terminal_value is None else store.terminal_value
    for state in np.flatnonzero(store.terminal & (rewards != 0) & (rewards != kept))[:1]:
        raise ModelError(
            f"state {states[state]!r} is terminal, so its reward of {rewards[state]:g} would never be paid. "
            f"Give it as the state's value: terminal={{{states[state]!r}: {rewards[state]:g}}}."
        )


def with_rewards(
    store: Store, layout: RewardLayout, states: Names, actions: Names, rewards: Any
) -> tuple[Store, RewardLayout]:
    """`store` with other rewards: in the builder's shape, `(S,)`, `(S, A)`, or a function of the three names."""
    size = (len(states), len(actions))
    if is_sparse(rewards) and rewards.shape == size:
        rewards = rewards.toarray()
    elif not layout.length or np.ndim(rewards) == 2:
        rewards = aligned(rewards, states, actions)
    square = len(actions) == 1 < len(states) and getattr(rewards, "shape", None) == (size[0], size[0])
    if callable(rewards) or (layout.axes and (square or is_per_action(rewards) or np.ndim(rewards) == 3)):
        store, layout = _unshared(store, layout)
        choice = owners(store.rows.first)
        triples = (store.state[choice], store.action[choice], store.rows.successor)
        if callable(rewards):
            named = zip(*(column.tolist() for column in triples), strict=True)
            paid = [rewards(states[state], actions[action], states[after]) for state, action, after in named]
            return _by_outcome(store, floats(paid, "the rewards")), layout
        return _by_outcome(store, stack(rewards, layout.axes, "R", size).at(*triples)), layout
    given = floats(rewards, "the rewards")
    if layout.length and given.shape == (layout.length,):
        given = given.copy() if layout.source is None else given[layout.source]
        return (_by_outcome if layout.by_outcome else _by_choice)(store, given), layout
    if given.shape == size:
        return _by_choice(store, given[store.state, store.action]), layout
    if given.shape == (len(states),) and not layout.length:
        check_state_rewards(given, store, states)
        return _by_choice(store, given[store.state]), layout
    own = (
        f"({layout.length},), in the order of the rows that built the model," if layout.length else f"({len(states)},)"
    )
    raise ModelError(f"the rewards have shape {given.shape}. Give {own} or ({len(states)}, {len(actions)}).")


def _by_choice(store: Store, rewards: Floats) -> Store:
    return dataclasses.replace(store, reward=rewards, outcome_reward=None)


def _by_outcome(store: Store, rewards: Floats) -> Store:
    return dataclasses.replace(store, reward=expectations(store.rows, rewards)[store.row], outcome_reward=rewards)


def _unshared(store: Store, layout: RewardLayout) -> tuple[Store, RewardLayout]:
    """The same model with a row of its own for each choice, in order."""
    first, kept = outcomes_of(store.rows, store.row)
    if layout.by_outcome:
        layout = dataclasses.replace(layout, source=kept if layout.source is None else layout.source[kept])
    unshared = dataclasses.replace(
        store,
        row=np.arange(len(store.row), dtype=np.uint32),
        rows=Rows(first, store.rows.successor[kept], store.rows.probability[kept]),
        ended=None if store.ended is None else store.ended[kept],
        duration=None if store.duration is None else store.duration[kept],
    )
    return unshared, layout
