"""The questions of a model checker, as calls to mdpkit."""

import json
import re

import numpy as np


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
