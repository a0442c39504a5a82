"""Models from a function that lists the outcomes of an action."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Unpack

import numpy as np

from mdpkit.foundations.arrays import floats
from mdpkit.foundations.errors import ModelError, suggest
from mdpkit.foundations.progress import Progress
from mdpkit.model.assembly import Draft, assemble
from mdpkit.model.labels import is_series
from mdpkit.model.mdp import MDP
from mdpkit.model.names import declared, in_order
from mdpkit.model.settings import Settings
from mdpkit.model.storage import Rows

MAX_STATES = 2_000_000
MAX_OUTCOMES = 30_000_000


class Outcome(NamedTuple):
    """One thing that can follow an action. A plain tuple of the first three or four fields does as well."""

    probability: float
    next_state: Any
    reward: float
    terminated: bool = False
    duration: float = 1.0


Outcomes = Callable[[Any, Any], Iterable[Sequence[Any]]]


def from_function(
    outcomes: Outcomes,
    *,
    actions: Iterable[Any] | Callable[[Any], Iterable[Any]],
    max_states: int = MAX_STATES,
    max_outcomes: int = MAX_OUTCOMES,
    **settings: Unpack[Settings],
) -> MDP:
    """Build the model of every state that can be reached from `start=`. Choose it when rules are easier than arrays.

    `outcomes(state, action)` yields `(probability, next_state, reward)`, the same with `terminated`, or `Outcome`s.
    `actions` is a list, or a function of the state. `terminal=` may also be a function of the state.

    >>> def bet(cash, stake):
    ...     yield 0.4, cash + stake, 0
    ...     yield 0.6, cash - stake, 0
    >>> from_function(bet, start=5, actions=lambda cash: range(1, min(cash, 10 - cash) + 1), terminal={0: 0, 10: 1})
    <MDP: 11 states, 5 actions, discount 1.0, maximising reward>
    """
    start, terminal = settings.get("start"), settings.get("terminal")
    if is_series(terminal):
        raise ModelError("terminal= is a Series, which could list states or give their values. Pass a list or a dict.")
    if "start" not in settings:
        raise ModelError("from_function needs start=: a state, or a dict from states to probabilities.")
    if not isinstance(start, Mapping | Hashable):
        raise ModelError(
            f"start= must be a hashable state, such as a tuple, or a dict of probabilities, not {start!r}."
        )
    settings["start"] = start = start if isinstance(start, Mapping) else {start: 1.0}
    search = Search(outcomes, actions, max_states, max_outcomes)
    if callable(terminal):
        search.run(start, terminal)
        settings["terminal"] = [state for state in search.number if terminal(state)]
    elif terminal is None:
        search.run(start)
    else:
        named = [terminal] if isinstance(terminal, str) or not isinstance(terminal, Iterable) else list(terminal)
        if (
            isinstance(terminal, tuple)
            and all(isinstance(state, tuple) for state in start)
            and not all(isinstance(state, tuple) for state in terminal)
        ):
            named = [terminal]  # one state, and not a list of them
        search.run(start, set(named).__contains__)
        reached = [state for state in named if state in search.number]
        if named and not reached:
            raise ModelError(f"the terminal state {named[0]!r} is never reached. {suggest(named[0], search.number)}")
        settings["terminal"] = {state: terminal[state] if isinstance(terminal, Mapping) else 0.0 for state in reached}
    return assemble(search.draft(), settings)


class Search:
    """A breadth-first walk that writes down every pair and outcome that it meets."""

    def __init__(self, outcomes: Outcomes, actions: Any, max_states: int, max_outcomes: int) -> None:
        self.outcomes, self.max_states, self.max_outcomes = outcomes, int(max_states), int(max_outcomes)
        self.listed = None if callable(actions) else declared(actions, None, "action")
        self.offered = actions if callable(actions) else lambda _: self.listed
        self.number: dict[Any, int] = {}  # of every state, in the order found
        self.live: dict[Any, int] = {}  # of the states that are entered without ending
        self.queue: list[Any] = []
        self.action_number = {action: position for position, action in enumerate(self.listed or ())}
        self.state, self.action, self.first = array("I"), array("I"), array("I", [0])
        self.successor, self.probability, self.reward = array("I"), array("d"), array("d")
        self.endings, self.timed, self.durations = array("I"), array("I"), array("d")

    def run(self, starts: Iterable[Any], is_terminal: Callable[[Any], bool] | None = None) -> None:
        for state in starts:
            self._enter(state)
        with Progress() as progress:
            for done, state in enumerate(self.queue):
                if is_terminal is None or not is_terminal(state):
                    self._expand(state)
                if not done & 255:
                    progress.show("Exploring: {:,} states, {:,} outcomes", len(self.number), len(self.successor))

    def _enter(self, state: Any) -> int:
        self.live[state] = number = self.number.setdefault(state, len(self.number))
        self.queue.append(state)
        return number

    def _expand(self, state: Any) -> None:
        number, live, successors = self.number[state], self.live.get, self.successor
        add_successor, add_probability, add_reward = successors.append, self.probability.append, self.reward.append
        for action in _iterable(self.offered(state), "actions", state):
            listed = _iterable(self.outcomes(state, action), "outcomes", state, action)
            remaining = iter(listed)
            for outcome in islice(remaining, self.max_outcomes + 1):
                try:
                    if len(outcome) == 3:
                        probability, after, reward = outcome
                        ends = False
                    else:
                        probability, after, reward, ends = self._long_form(outcome)
                    if probability == 0:  # it cannot happen, so its next state need not exist
                        continue
                    if ends:
                        self.endings.append(len(successors))
                        position = self.number.setdefault(after, len(self.number))
                    elif (position := live(after, -1)) < 0:
                        position = self._enter(after)
                    add_probability(probability)
                    add_reward(reward)
                    add_successor(position)
                except (TypeError, ValueError) as error:
                    raise ModelError(
                        f"action {action!r} in state {state!r} gave the outcome {outcome!r} ({error}). Yield "
                        "(probability, next_state, reward) with a hashable next state, such as a tuple."
                    ) from None
            self.state.append(number)
            self.action.append(self.action_number.setdefault(action, len(self.action_number)))
            self.first.append(len(successors))
            if (
                next(remaining, None)
                or len(self.number) > self.max_states
                or max(len(successors), len(self.first) - 1) > self.max_outcomes
            ):
                self._refuse(state)

    def _long_form(self, outcome: Sequence[Any]) -> Sequence[Any]:
        if len(outcome) != 5:
            return outcome
        if outcome[4] != 1 and outcome[0] != 0:
            self.durations.append(outcome[4])
            self.timed.append(len(self.successor))
        return outcome[:4]

    def _refuse(self, state: Any) -> None:
        what, limit = (
            ("states", self.max_states) if len(self.number) > self.max_states else ("outcomes", self.max_outcomes)
        )
        raise ModelError(
            f"the function gave more than {limit:,} {what}, the latest from state {state!r}. Does something grow "
            f"without limit? Cap it or, if the model really is that large, raise max_{what}=."
        )

    def draft(self) -> Draft:
        states, position = in_order(list(self.number), "state")
        actions, action = self.listed, np.array(self.action, np.uint32)
        if actions is None:
            actions, order = in_order(list(self.action_number), "action")
            action = order[action]
        rows = Rows(np.array(self.first, np.uint32), position[np.asarray(self.successor)], floats(self.probability))
        ended = duration = None
        if self.endings:
            ended = np.zeros(len(self.successor), bool)
            ended[np.asarray(self.endings)] = True
        if self.timed:
            duration = np.ones(len(self.successor))
            duration[np.asarray(self.timed)] = self.durations
        state, reward = position[np.asarray(self.state)], floats(self.reward)
        return Draft(states, actions, state, action, rows, outcome_reward=reward, ended=ended, duration=duration)


def _iterable(result: Any, function: str, *arguments: Any) -> Iterable[Any]:
    if not hasattr(result, "__iter__"):
        call = f"{function}({', '.join(map(repr, arguments))})"
        raise ModelError(f"{call} returned {result!r}. It must yield its {function}, or return a list of them.")
    return result  # type: ignore[no-any-return]
