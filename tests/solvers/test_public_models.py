import json
import re

import numpy as np
import pandas as pd
import pytest

import mdpkit as mk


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


def questions(data):
    """Each model checker's question: its file, reward model, a function that asks it of a model, and its answer."""
    for entry in json.loads((data / "answers.json").read_text()):
        parts = re.fullmatch(r'([PR])(?:\{"(\w+)"\})?(min|max)?=\? \[(?:F|!"(\w+)" U) (.*)\]', entry["question"])
        if parts:
            yield entry, parts[2], lambda mdp, parts=parts: _asked(mdp, *parts.groups())


def _asked(mdp, kind, _, aim, avoid, formula):
    terms = re.findall(r'(!?)"(\w+)"', formula)
    goal = np.all([mdp.labels[name] != bool(negated) for negated, name in terms], axis=0)
    if kind == "R":
        return mdp.until(goal, minimize=aim == "min")
    return mdp.reach(goal, avoid=avoid, minimize=aim == "min")


def test_model_checking_benchmarks(data):
    asked = list(questions(data))
    assert len(asked) == 29
    for entry, reward, ask in asked:
        best = mk.solve(ask(mk.load(data / entry["file"], reward=reward)))
        assert best.start_value == pytest.approx(entry["answer"], rel=1e-6, abs=0), entry
