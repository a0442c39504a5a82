"""When to replace a bus engine: estimate wear from a real log, add costs, and find the threshold.

python examples/bus_engines.py LOG.csv

The log has a row for each bus and month, with the columns bus, period, state (mileage since the last replacement, in
bins of 5,000 miles), replace (0 or 1) and next_state. The data is group 4 of John Rust's "Optimal Replacement of GMC
Bus Engines" (Econometrica, 1987), which OpenSourceEconomics publishes in its zurcher-data repository (MIT licence).
"""

import argparse

import numpy as np

import mdpkit as mk

KEEP, REPLACE = 0, 1
BIN_MILES, BINS = 5_000, 90


def pooled(log, cost, discount):
    """A model that covers every mileage, by assuming that a month adds the same miles however old the engine is."""
    seen = log.counts.to_frame().query(f"action == {KEEP}")
    wear = seen["count"].groupby(seen["next_state"] - seen["state"]).sum()
    wear /= wear.sum()

    def outcomes(state, action):
        for added, probability in wear.items():
            yield probability, min((state if action == KEEP else 0) + added, BINS - 1), cost(state, action)

    return wear, mk.from_function(outcomes, start=0, actions=[KEEP, REPLACE], minimize=True, discount=discount)


def threshold(best):
    replaced = [state for state in best.mdp.states if best.action(state) == REPLACE]
    return f"replace from {min(replaced) * BIN_MILES:,} miles" if replaced else "never replace"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log")
    parser.add_argument("--engine", type=float, default=10.0, help="the cost of a new engine")
    parser.add_argument("--upkeep", type=float, default=0.0023, help="the cost a month of each bin of mileage")
    parser.add_argument("--discount", type=float, default=0.999, help="a month")
    parser.add_argument("--resamples", type=int, default=200)
    options = parser.parse_args()

    def cost(state, action):
        return options.engine if action == REPLACE else options.upkeep * state

    log = mk.estimate(
        options.log,
        episode="bus",
        time="period",
        columns={"action": "replace"},
        reward=cost,
        minimize=True,
        discount=options.discount,
        terminal=[],  # a bus's record stops, but the bus goes on
    )
    print(log.coverage, end="\n\n")

    sure = mk.confidence(log, resamples=options.resamples)
    print(f"From the counts alone, which offer a replacement only where one was seen: {threshold(sure.solution)}.")
    print(sure, end="\n\n")

    wear, model = pooled(log, cost, options.discount)
    print("Bins added in a month:", ", ".join(f"{added} with probability {share:.4f}" for added, share in wear.items()))
    print(f"With that wear at every mileage: {threshold(mk.solve(model))}.")
    replaced = log.coverage.to_frame().query(f"action == {REPLACE}")
    if len(replaced):
        usual = np.average(replaced["state"], weights=replaced["tried"]) * BIN_MILES
        print(f"The depot replaced {replaced['tried'].sum()} engines, at {usual:,.0f} miles on average.")


if __name__ == "__main__":
    main()
