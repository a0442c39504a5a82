"""Models in table files, with a row for each outcome."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from mdpkit.formats.policy_table import write_policy
from mdpkit.formats.sheet_writing import write_table
from mdpkit.formats.sheets import read_table
from mdpkit.formats.spelling import Spelled, spell_exactly
from mdpkit.foundations.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.settings import Settings
from mdpkit.model.tables import model_columns, model_of, outcome_columns


def read(
    path: Path,
    *,
    columns: Mapping[str, Hashable] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    return model_of(read_table(path, model_columns(columns), sheet=sheet, decimal=decimal, encoding=encoding), settings)


def write(thing: Any, path: Path) -> None:
    """Write a model with a row for each outcome, or a solution as its policy and values."""
    if not isinstance(thing, MDP):
        if not all(hasattr(thing, part) for part in ("mdp", "policy", "values", "probabilities")):
            raise ModelError(f"cannot write {path}: a table holds a model or a solution, not {thing!r:.60}.")
        return write_policy(thing, path)
    if thing.observations is not None:
        raise ModelError(
            f"cannot write {path}: a table cannot hold observations. Save the model as .npz, which keeps everything."
        )
    columns: dict[str, Any] = outcome_columns(thing)
    for names, roles in ((thing.states, ("state", "next_state")), (thing.actions, ("action",))):
        texts = spell_exactly(names)
        if texts is None:
            odd = next((name for name in names if spell_exactly([name]) is None), names[0])
            raise ModelError(
                f"cannot write {path}: the {names.kind} {odd!r} would not be read back as itself. A table holds "
                "numbers, strings, booleans and tuples of them. Save the model as .npz, which also keeps None."
            )
        columns |= {role: Spelled(names, texts, columns[role].astype(np.int64)) for role in roles}
    return write_table(columns, path)
