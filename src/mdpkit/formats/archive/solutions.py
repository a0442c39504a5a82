"""Solutions in an archive, each with its model."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.formats.archive import models
from mdpkit.formats.archive.records import Record, fields_of
from mdpkit.foundations.arrays import Integers
from mdpkit.model.mdp import MDP
from mdpkit.solvers.solution import Iteration, Solution

_SOLUTION = "mdp values policy error_bound method history probabilities"
_COLUMNS = {"iteration": np.int64, "change": np.float64, "changed_actions": np.int64, "error_bound": np.float64}


def encode(solution: Solution) -> dict[str, Any]:
    history: dict[str, Any] = {
        name: np.array([getattr(line, name) for line in solution.history], dtype) for name, dtype in _COLUMNS.items()
    }
    for name in ("values", "policy"):
        kept = [getattr(line, name) for line in solution.history]
        if any(vector is not None for vector in kept):
            history[f"has_{name}"] = np.array([vector is not None for vector in kept])
            history[name] = np.stack([vector for vector in kept if vector is not None])
    return fields_of(solution, _SOLUTION) | {"mdp": models.encode(solution.mdp), "history": history}


def decode(record: Record) -> Solution:
    mdp = models.decode(record.part("mdp"))
    probabilities = record.optional("probabilities", np.float64, mdp.n_states, mdp.n_actions)
    record.require(probabilities is None or probabilities >= 0, "probabilities", "has one that is negative or NaN")
    error_bound = record.value("error_bound", float)
    record.require(error_bound >= 0, "error_bound", "is negative or NaN")
    return Solution(
        mdp,
        values=record.array("values", np.float64, mdp.n_states),
        policy=_actions(record, "policy", mdp, mdp.n_states),
        error_bound=error_bound,
        method=record.value("method", str),
        history=_history(record.part("history"), mdp),
        probabilities=probabilities,
    )


def _actions(record: Record, key: str, mdp: MDP, *shape: int | None) -> Integers:
    """Positions of actions, or -1, in whichever type of integer they were saved."""
    dtype = record.value(key, np.ndarray).dtype
    policy = record.array(key, dtype if dtype.kind in "iu" else np.int32, *shape)
    record.require((policy >= -1) & (policy < mdp.n_actions), key, f"has an action outside 0 to {mdp.n_actions - 1}")
    return policy


def _history(record: Record, mdp: MDP) -> tuple[Iteration, ...]:
    length = len(record.array("iteration", np.int64, None))
    columns = [record.array(name, dtype, length).tolist() for name, dtype in _COLUMNS.items()]
    for name in ("values", "policy"):
        column: list[NDArray[Any] | None] = [None] * length
        if name in record:
            lines = np.flatnonzero(record.array(f"has_{name}", bool, length)).tolist()
            shape = (len(lines), mdp.n_states)
            table = _actions(record, name, mdp, *shape) if name == "policy" else record.array(name, np.float64, *shape)
            for line, vector in zip(lines, table, strict=True):
                column[line] = vector
        columns.append(column)
    return tuple(map(Iteration._make, zip(*columns, strict=True)))
