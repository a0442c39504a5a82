"""The model that every builder returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.foundations.arrays import Floats, Mask, read_only
from mdpkit.model.names import Names
from mdpkit.model.rewards import check_rewards, with_rewards
from mdpkit.model.settings import check_discount, start_distribution
from mdpkit.model.storage import Observations, RewardLayout, Store

if TYPE_CHECKING:
    from mdpkit.model.grid import Grid


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """An immutable Markov decision process. Make one with `from_arrays`, `from_function`, `load` and the like."""

    states: Names
    actions: Names
    store: Store
    discount: float = 1.0
    minimize: bool = False
    given_start: Floats | None = None  # None stands for the default
    masks: Mapping[str, Mask] = field(default_factory=dict)
    rescaled: float = 0.0  # the largest correction to a row's sum
    layout: RewardLayout = field(default_factory=RewardLayout)
    notes: tuple[str, ...] = ()  # what the builder assumed, for the user to check
    unpicked_rewards: tuple[str, ...] = ()  # the file's reward models, if it has several and none was picked
    observations: Observations | None = None
    grid: Grid | None = None

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def labels(self) -> Mapping[str, Mask]:
        """Named sets of states, as boolean masks."""
        return MappingProxyType({name: read_only(mask) for name, mask in self.masks.items()})

    @property
    def terminal(self) -> Mask:
        """Which states are terminal."""
        return read_only(self.store.terminal)

    @cached_property
    def start(self) -> Floats:
        """The probability of starting in each state."""
        if self.given_start is not None:
            return read_only(self.given_start)
        live = ~self.terminal | self.terminal.all()
        return read_only(live / np.count_nonzero(live))

    @property
    def sign(self) -> float:
        """What turns the model's numbers into rewards to maximise, and back."""
        return -1.0 if self.minimize else 1.0

    def available(self, state: Any) -> list[Any]:
        """The actions that can be taken in `state`."""
        choices = self.choices(self.states.index(state))
        return [self.actions[action] for action in self.store.action[choices][np.isfinite(self.store.reward[choices])]]

    def choices(self, position: int) -> slice:
        """Where in `store` the choices of the state at `position` are."""
        return slice(int(self.store.first_choice[position]), int(self.store.first_choice[position + 1]))

    def describe_choice(self, choice: int) -> str:
        action, state = self.actions[self.store.action[choice]], self.states[self.store.state_of(choice)]
        return f"action {action!r} in state {state!r}"

    def replace(
        self, *, discount: float | None = None, rewards: Any = None, minimize: bool | None = None, start: Any = None
    ) -> MDP:
        """A model with the same transitions, which it shares, and other settings or rewards.

        `rewards` comes in the builder's shape and row order, as `(S, A)`, or as a function of the state, action and
        next state. `minimize` changes the aim and not the numbers; what was unavailable or ruin stays so.

        >>> import mdpkit as mk
        >>> mk.from_arrays([[[1.0]]], [[1.0]], discount=0.5).replace(discount=0.9, rewards=[[2.0]]).discount
        0.9
        """
        changes: dict[str, Any] = {
            "store": self.store,
            "minimize": self.minimize if minimize is None else bool(minimize),
        }
        if discount is not None:
            changes["discount"] = check_discount(discount)
        if start is not None:
            changes["given_start"] = start_distribution(self.states, start)
        if changes["minimize"] != self.minimize:
            changes["store"] = _with_infinities_reversed(self.store)
        if rewards is not None:
            changes["store"] = with_rewards(changes["store"], self.layout, self.states, self.actions, rewards)
            changes["unpicked_rewards"] = ()
            check_rewards(changes["store"].reward, changes["minimize"], lambda at: ("", self.describe_choice(at)))
        return dataclasses.replace(self, **changes)

    def __repr__(self) -> str:
        aim = "minimising cost" if self.minimize else "maximising reward"
        return f"<MDP: {self.n_states:,} states, {self.n_actions:,} actions, discount {self.discount}, {aim}>"


def _with_infinities_reversed(store: Store) -> Store:
    columns = {name: getattr(store, name) for name in ("reward", "outcome_reward", "terminal_value")}
    changes: dict[str, Any] = {
        name: np.where(np.isinf(column), -column, column) for name, column in columns.items() if column is not None
    }
    return dataclasses.replace(store, **changes)
