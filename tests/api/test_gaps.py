from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import mdpkit as mk

OPTIONS = {"episode": "patient", "time": "visit", "terminal": [], "skip_missing": True}


def gappy_log(seed):
    random = np.random.default_rng(seed)
    rows = [
        [patient, visit, random.choice(["ill", "well"]), random.choice(["None", "pill"]), float(random.integers(5))]
        for patient in range(60)
        for visit in range(random.integers(1, 7))
    ]
    for row in rows:
        for at in (2, 3, 4):
            row[at] = None if random.random() < 0.2 else row[at]
    return rows, pd.DataFrame(rows, columns=["patient", "visit", "state", "action", "reward"])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("mark", [None, "", "NA"])
def test_only_whole_steps_between_neighbours_count(seed, mark, tmp_path):
    rows, log = gappy_log(seed)
    log = log.sample(frac=1, random_state=0) if seed % 2 else log
    if mark is not None:
        log.to_csv(tmp_path / "log.csv", index=False, na_rep=mark)
    mdp = mk.estimate(log if mark is None else tmp_path / "log.csv", **OPTIONS)

    steps = [(*row[2:], after[2]) for row, after in pairwise(rows) if row[0] == after[0]]
    whole = [step for step in steps if None not in step]
    seen = mdp.counts.to_frame().dropna()
    keys = zip(seen.state, seen.action, seen.next_state, strict=True)
    assert dict(zip(keys, seen["count"], strict=True)) == Counter((s, a, after) for s, a, _, after in whole)
    assert (seen["count"] * seen.reward).sum() == pytest.approx(sum(step[2] for step in whole))

    first = {row[0]: row[2] for row in reversed(rows) if row[2] is not None}
    assert mdp.coverage.episodes == len(first)
    assert mdp.start[0] == pytest.approx(list(first.values()).count("ill") / len(first))


def test_the_count_of_incomplete_rows_is_kept(tmp_path):
    log = {"patient": 1, "visit": range(5), "state": ["a", "a", None, "a", "a"], "action": "go", "cost": 1}
    mk.save(mk.estimate(log, **OPTIONS), tmp_path / "log.npz")
    both = mk.estimate(log, earlier=mk.load(tmp_path / "log.npz"), **OPTIONS)
    assert (both.coverage.incomplete, both.coverage.used, both.coverage.censored) == (2, 4, 4)
    assert "lack a cell: 2" in both.notes[0]


def test_intervals_from_a_log_with_gaps():
    value = mk.confidence(mk.estimate(gappy_log(0)[1], discount=0.5, **OPTIONS), resamples=39).value
    assert value.low < 2 / (1 - 0.5) < value.high


def test_gaps_are_refused_by_default_and_never_mended_by_deleting():
    with pytest.raises(mk.ModelError, match=r"row \d+: .* is empty or NaN\. Fill it in, or give skip_missing=True"):
        mk.estimate(gappy_log(0)[1], episode="patient", time="visit")
    with pytest.raises(mk.ModelError, match="no row of the log has a state"):
        mk.estimate({"patient": 1, "visit": [1, 2], "state": "NA", "action": "go", "cost": 1}, **OPTIONS)
    with pytest.raises(mk.ModelError, match="no row is complete"):
        mk.estimate({"state": [1, 2], "action": "go", "next": [2, 1], "cost": np.nan}, skip_missing=True)


def test_a_reward_in_a_last_state_is_not_skipped_unnoticed():
    log = {"patient": 1, "visit": [1, 2], "state": ["ill", "dead"], "action": ["go", None], "reward": [1, -9]}
    with pytest.raises(mk.ModelError, match="would never be paid"):
        mk.estimate(log, **OPTIONS)


def test_na_as_a_name_warns():
    with pytest.warns(UserWarning, match="'NA' counts as one of the log's states"):
        mdp = mk.estimate({"state": ["EU", "NA"], "action": "fly", "next": ["NA", "EU"], "cost": 1})
    assert list(mdp.states) == ["EU", "NA"]
