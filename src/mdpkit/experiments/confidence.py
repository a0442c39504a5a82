"""How sure the best policy of an estimated model is, by a bootstrap that scores each choice on other episodes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpkit.experiments.resampling import Resampler, Sample
from mdpkit.foundations.arrays import Floats, Integers
from mdpkit.foundations.errors import ModelError, NotConverged, check_count
from mdpkit.foundations.progress import Progress
from mdpkit.foundations.randomness import check_seed
from mdpkit.model.evidence import shares
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solving import evaluate, solve

if TYPE_CHECKING:
    import pandas as pd

CONFOUNDING = (
    "Hidden confounding is not covered: if the logged actions depended on something that the state leaves out, "
    "the truth can lie outside these intervals."
)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.6g} ({self.low:.6g} to {self.high:.6g})"


@dataclass(frozen=True, eq=False, repr=False)
class Confidence:
    """What `confidence` returns. Print it for a summary."""

    solution: Solution  # of the whole log. Its own `start_value` is flattered by the choosing
    value: Interval  # of that policy, from the start
    observed: Interval  # the value of the logged behaviour
    gain: Interval  # of the policy over the logged behaviour: positive is better, for costs too
    wins: Floats  # (S, A): the share of resamples in which the action was chosen
    level: float
    resamples: int
    unscored: int  # resamples with too little data for a score, which count against both ends
    units: str  # what was resampled, such as "37 episodes"
    seed: int
    caveat: str = CONFOUNDING

    @property
    def agreement(self) -> Floats:
        """By state: how often the policy's action won. NaN in a terminal state."""
        policy = self.solution.policy
        return np.where(policy < 0, np.nan, self.wins[np.arange(len(policy)), policy])

    def to_frame(self) -> pd.DataFrame:
        """A row for each state: state, action, the fitted value, and how often that action `wins`."""
        return self.solution.to_frame().assign(wins=self.agreement)

    def __repr__(self) -> str:
        word = "Cost" if self.solution.mdp.minimize and not self.solution.mdp.is_probability else "Value"
        agreement = self.agreement[self.solution.policy >= 0]
        lines = [
            f"{100 * self.level:g}% intervals from {self.resamples:,} resamples of {self.units}, seed {self.seed}",
            f"{word} of the policy: {self.value}; on the data that chose it, {self.solution.start_value:.6g}",
            f"{word} of the logged behaviour: {self.observed}",
            f"Gain over the logged behaviour: {self.gain}",
            f"The action wins 90% of resamples or more in {(agreement >= 0.9).sum():,} of {len(agreement):,} states.",
        ]
        if self.unscored:
            lines.append(f"Resamples with too little data for a score, which widen the intervals: {self.unscored:,}.")
        return "\n".join([*lines, self.caveat])


def confidence(
    mdp: MDP, *, level: float = 0.95, resamples: int = 200, seed: int | None = 0, average: bool = False
) -> Confidence:
    """Solve a model that came from `estimate`, and say how sure the answer is.

    Each resample draws whole episodes, chooses a policy on them, and scores it on the episodes that were not drawn.
    That gives the estimate and the cautious end of each interval. Hidden confounding is not covered.

    >>> import mdpkit as mk
    >>> log = {"state": "ill", "action": ["rest", "pill"] * 30, "reward": [1, 3] * 30, "next": "well", "done": True}
    >>> confidence(mk.estimate(log), resamples=20).value
    Interval(estimate=3.0, low=3.0, high=3.0)
    """
    if not isinstance(mdp, MDP) or mdp.evidence is None:
        raise ModelError(f"confidence needs the counts of a log, and {mdp!r:.90} has none. Build it with estimate.")
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ModelError(f"the level must be between 0 and 1, such as 0.95, not {level!r}.")
    check_count("None" if resamples is None else resamples, "resamples", 20)
    seed, best = check_seed(seed), solve(mdp, average=average)
    source, random = Resampler(mdp, mdp.evidence), np.random.default_rng(seed)

    def score(sample: Sample, policy: Callable[[Sample], Policy]) -> float:
        """As a reward to maximise, or NaN."""
        with suppress(ModelError, NotConverged):  # at discount 1, a resample may have no way to end
            if sample.mdp.start.any():
                return mdp.sign * evaluate(sample.mdp, policy(sample), average=average).start_value
        return np.nan

    def following(actions: Integers) -> Callable[[Sample], Policy]:
        return lambda sample: _or_any(sample, actions, random)

    wins, scores = np.zeros((mdp.n_states, mdp.n_actions)), np.full((4, resamples), np.nan)
    with Progress() as progress:
        for number in range(resamples):
            progress.show("Resample {:,} of {:,}", number + 1, resamples)
            weight = np.bincount(random.integers(source.units, size=source.units), minlength=source.units) * 1.0
            drawn, rest = source.sample(weight, mdp.evidence.min_count), source.sample((weight == 0) * 1.0, 1)
            with suppress(ModelError, NotConverged):
                chosen = solve(drawn.mdp, average=average).policy
                wins[chosen >= 0, chosen[chosen >= 0]] += 1
                scores[:2, number] = score(rest, following(chosen)), score(rest, _behaviour)
            scores[2:, number] = score(drawn, following(best.policy)), score(drawn, _behaviour)

    held_out, fitted = scores[:2], scores[2:]
    value = _interval(held_out[0], fitted[0], level)
    observed = _interval(fitted[1], fitted[1], level)
    observed = observed._replace(estimate=score(source.sample(np.ones(source.units), 1), _behaviour))
    with np.errstate(invalid="ignore"):
        gain = _interval(held_out[0] - held_out[1], fitted[0] - fitted[1], level)
    if mdp.minimize:
        value, observed = (Interval(0 - each.estimate, 0 - each.high, 0 - each.low) for each in (value, observed))
    units = f"{source.units:,} {'episodes' if source.whole else 'stretches of rows (there are too few episodes)'}"
    unscored = int(np.isnan(scores).any(axis=0).sum())
    return Confidence(best, value, observed, gain, wins / resamples, float(level), resamples, unscored, units, seed)


def _behaviour(sample: Sample) -> Policy:
    store = sample.mdp.store
    return Policy(np.where(store.terminal, -1, store.first_choice[:-1].view(np.int32)), shares(store, sample.tried))


def _or_any(sample: Sample, actions: Integers, random: np.random.Generator) -> Policy:
    """`actions` where the sample has data on them. Elsewhere another stands in, likelier the more seldom it was tried.

    Falling back on the logged behaviour would flatter: a seldom tried action is often one that was avoided.
    """
    store, state = sample.mdp.store, sample.mdp.store.state
    rank = np.where(np.isfinite(store.reward), random.exponential(size=len(state)) * sample.tried, np.inf)
    rank[store.action == actions[state]] = -1.0
    choice, live = np.full(sample.mdp.n_states, -1, np.int32), ~store.terminal
    choice[live] = np.lexsort((rank, state))[store.first_choice[:-1][live]]
    return Policy(choice)


def _interval(held_out: Floats, fitted: Floats, level: float) -> Interval:
    """Held-out scores are of policies chosen on less data, so they lean low. The top end also allows for the fit."""

    def end(scores: Floats, share: float, unscored: float) -> float:
        ordered = np.sort(np.where(np.isnan(scores), unscored, scores))
        rank = max(int(share * (len(ordered) + 1) + 1e-9), 1)
        return float(ordered[rank - 1 if unscored < 0 else -rank])

    tail, scored = (1 - level) / 2, held_out[~np.isnan(held_out)]
    middle = float(np.quantile(scored, 0.5, method="lower")) if len(scored) else np.nan
    return Interval(middle, end(held_out, tail, -np.inf), max(end(held_out, tail, np.inf), end(fitted, tail, np.inf)))
