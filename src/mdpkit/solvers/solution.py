"""What `solve` and `evaluate` return."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, Integers
from mdpkit.model.mdp import MDP
from mdpkit.solvers.bellman import q_values
from mdpkit.solvers.problem import problem_of

if TYPE_CHECKING:
    import pandas as pd


class Iteration(NamedTuple):
    """One line of a history. `pandas.DataFrame(solution.history)` makes a table of them."""

    iteration: int  # from 1
    change: float  # the most that a backup moved any value
    changed_actions: int
    error_bound: float  # inf where this iteration alone proves none
    values: Floats | None = None  # with keep_values=True
    policy: Integers | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A policy and its values. Every finite value is within `error_bound` of the truth."""

    mdp: MDP
    values: Floats  # by state position
    policy: Integers  # by state position: a position in `mdp.actions`, or -1 in a terminal state
    error_bound: float
    method: str = ""
    history: tuple[Iteration, ...] = ()
    probabilities: Floats | None = None  # (S, A), when a random policy was evaluated; `policy` is then the likeliest

    @property
    def iterations(self) -> int:
        return len(self.history)

    @cached_property
    def start_value(self) -> float:
        """The expected value at the start."""
        possible = self.mdp.start > 0
        with np.errstate(invalid="ignore"):
            return float((self.mdp.start[possible] * self.values[possible]).sum())

    def value(self, state: Any) -> float:
        return float(self.values[self.mdp.states.index(state)])

    def action(self, state: Any) -> Any:
        """The policy's action, or None in a terminal state."""
        position = self.policy[self.mdp.states.index(state)]
        return None if position < 0 else self.mdp.actions[position]

    def mixture(self, state: Any) -> dict[Any, float]:
        """The probability of each action that the policy may take."""
        position = self.mdp.states.index(state)
        if self.probabilities is None:
            return {} if self.policy[position] < 0 else {self.action(state): 1.0}
        shares = self.probabilities[position]
        return {self.mdp.actions[action]: float(shares[action]) for action in np.flatnonzero(shares)}

    @cached_property
    def _worth(self) -> Floats:
        """By choice, as a reward to maximise."""
        with np.errstate(invalid="ignore"):
            worth = q_values(problem_of(self.mdp), np.append(self.mdp.sign * self.values, 0.0))
        return np.where(np.isnan(worth), -np.inf, worth)

    @cached_property
    def q_values(self) -> Floats:
        """(S, A): the value of taking each action once. An unavailable action is infinitely bad."""
        mdp = self.mdp
        table = np.full((mdp.n_states, mdp.n_actions), -mdp.sign * np.inf)
        table[mdp.store.state, mdp.store.action] = mdp.sign * self._worth + 0.0
        table[mdp.terminal] = self.values[mdp.terminal, None]
        return table

    def q(self, state: Any) -> dict[Any, float]:
        """The value of taking each available action once."""
        mdp, choices = self.mdp, self.mdp.choices(self.mdp.states.index(state))
        listed = zip(mdp.store.action[choices], mdp.store.reward[choices], self._worth[choices].tolist(), strict=True)
        return {mdp.actions[action]: mdp.sign * worth + 0.0 for action, reward, worth in listed if np.isfinite(reward)}

    def best_actions(self, state: Any) -> list[Any]:
        """The actions that the bound cannot tell from the best, leaving out any that would only stand still."""
        worth = {action: self.mdp.sign * value for action, value in self.q(state).items()}
        best = max(worth.values(), default=0.0)
        least = best - 2 * self.error_bound - 8 * EPSILON * abs(best) if np.isfinite(best) else best
        return [action for action in worth if worth[action] >= least and not self._idles(state, action)]

    def _idles(self, state: Any, action: Any) -> bool:
        """At discount 1, staying put for nothing ties with the best action, but never earns its value."""
        mdp, store, position = self.mdp, self.mdp.store, self.mdp.states.index(state)
        if mdp.discount < 1 or action == self.action(state) or abs(self.values[position]) <= self.error_bound:
            return False
        choices = mdp.choices(position)
        row = store.row[choices][store.action[choices] == mdp.actions.index(action)][0]
        outcomes = slice(store.rows.first[row], store.rows.first[row + 1])
        ends = store.ended is not None and store.ended[outcomes].any()
        return not ends and bool((store.rows.successor[outcomes] == position).all())

    def to_frame(self) -> pd.DataFrame:
        """A row for each state: state, action (None if terminal) and value."""
        import pandas as pd

        actions = np.append(self.mdp.actions.column().astype(object), [None])[self.policy]
        frame = pd.DataFrame({"state": self.mdp.states.column(), "action": pd.Series(actions, dtype=object)})
        return frame.assign(value=self.values)

    def __repr__(self) -> str:
        return f"<Solution: start value {self.start_value:.8g} ± {self.error_bound:.2g}, {self.mdp.n_states:,} states>"
