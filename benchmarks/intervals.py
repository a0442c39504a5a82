"""How often the intervals of `confidence` hold the truth. The table is in docs/logs.md.

python -m benchmarks.intervals [--logs 100] [--resamples 200] [--only NAME]
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd

import mdpkit as mk

DISCOUNT = 0.9


class Case(NamedTuple):
    states: int
    actions: int
    episodes: int
    spread: float  # of the actions' true mean rewards
    habit: float = 0.0  # how strongly the behaviour prefers actions that pay more
    steering: bool = True  # whether the action changes what comes next
    noise: float = 1.0  # in a reward
    longest: int = 1000  # steps, after which the log of an episode stops


CASES = {
    "plenty of data": Case(5, 2, 500, 0.5),
    "moderate data": Case(10, 4, 100, 0.5),
    "censored": Case(10, 4, 150, 0.5, longest=4),
    "many actions, all alike": Case(5, 20, 40, 0.0, steering=False),
    "many actions, little data": Case(5, 20, 40, 0.5),
    "a good habit, rare trials": Case(5, 20, 40, 0.5, habit=4.0),
    "most pairs seen once or never": Case(20, 20, 30, 0.5),
    "100 states, a good habit": Case(100, 10, 600, 0.5, habit=4.0),
    "100 states, exact rewards": Case(100, 10, 600, 1.0, noise=0.0),
    "one long run": Case(5, 3, 1, 0.5),
}


def trial(case, seed, resamples):
    """The intervals from one log of a random model, and the true figures, by plain linear algebra."""
    random, n = np.random.default_rng(seed), case.states
    ending = 0.15 if case.episodes > 1 else 0.0
    moves = random.dirichlet(np.full(n, 0.5), (n, case.actions if case.steering else 1))
    moves = np.broadcast_to(moves, (n, case.actions, n))
    mean = random.normal(size=(n, 1)) + case.spread * random.normal(size=(n, case.actions))
    habit = np.exp(case.habit * mean)
    habit /= habit.sum(axis=1, keepdims=True)
    rows = []
    for episode in range(case.episodes):
        state = 0
        for _ in range(case.longest):
            action = random.choice(case.actions, p=habit[state])
            after, ended = random.choice(n, p=moves[state, action]), random.random() < ending
            rows.append((episode, state, action, random.normal(mean[state, action], case.noise), after, ended))
            state = after
            if ended:
                break
    log = pd.DataFrame(rows, columns=["episode", "state", "action", "reward", "next_state", "terminated"])
    sure = mk.confidence(mk.estimate(log, discount=DISCOUNT), resamples=resamples, seed=seed)

    def worth(policy):
        chain = DISCOUNT * (1 - ending) * np.einsum("sa,san->sn", policy, moves)
        return np.linalg.solve(np.eye(n) - chain, (policy * mean).sum(axis=1))[0]

    chosen = habit.copy()  # where the log gave no advice, the habit goes on
    for state in sure.solution.mdp.states:
        if (action := sure.solution.action(state)) is not None:
            chosen[state] = np.arange(case.actions) == action
    return sure, worth(chosen), worth(habit)


def coverage(options):
    print("| log | value held | below the low end | gain held | behaviour held | bias | bias of the fit | width |")
    print("|---|---|---|---|---|---|---|---|")
    for name, case in CASES.items():
        if options.only and options.only not in name:
            continue
        figures = []
        for seed in range(options.logs):
            sure, value, observed = trial(case, seed, options.resamples)
            held = [
                sure.value.low <= value <= sure.value.high,
                value < sure.value.low,
                sure.gain.low <= value - observed <= sure.gain.high,
                sure.observed.low <= observed <= sure.observed.high,
            ]
            errors = [sure.value.estimate - value, sure.solution.start_value - value]
            figures.append([*held, *errors, sure.value.high - sure.value.low])
        mean = np.mean(figures, axis=0)
        cells = [
            name,
            *(f"{share:.0%}" for share in mean[:4]),
            *(f"{bias:+.2f}" for bias in mean[4:6]),
            f"{mean[6]:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=100, help="how many logs to simulate for each case")
    parser.add_argument("--resamples", type=int, default=200)
    parser.add_argument("--only", help="part of the name of a case")
    coverage(parser.parse_args())


if __name__ == "__main__":
    main()
