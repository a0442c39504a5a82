import numpy as np
import pandas as pd
import pytest

import mdpkit as mk
from benchmarks.questions import questions


def test_icu_sepsis(data):
    def read(name):
        return pd.read_csv(data / "icu_sepsis" / name, header=None).to_numpy()

    moves = read("transitionFunction.csv.gz").reshape(716, 25, 716)
    paid, start = np.broadcast_to(read("rewardFunction.csv")[0], moves.shape), read("initialStateDistribution.csv")[0]
    mdp = mk.from_arrays(moves, paid, start=start)
    assert mk.solve(mdp).start_value == pytest.approx(0.875141699609933, abs=1e-8)
    clinicians = read("expertPolicy.csv.gz")
    clinicians[clinicians.sum(axis=1) == 0, 0] = 1
    assert mk.evaluate(mdp, clinicians).start_value == pytest.approx(0.7818448902556911, abs=1e-8)
    assert mk.evaluate(mdp, "random").start_value == pytest.approx(0.7800709046121405, abs=1e-8)


def test_model_checking_benchmarks(data):
    asked = list(questions(data))
    assert len(asked) == 29
    for entry, reward, ask in asked:
        best = mk.solve(ask(mk.load(data / entry["file"], reward=reward)))
        assert best.start_value == pytest.approx(entry["answer"], rel=1e-6, abs=0), entry
