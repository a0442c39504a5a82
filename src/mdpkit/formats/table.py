"""Models in table files, with a row for each outcome."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Unpack

from mdpkit.formats.sheets import read_table
from mdpkit.model.mdp import MDP
from mdpkit.model.settings import Settings
from mdpkit.model.tables import model_columns, model_of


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
