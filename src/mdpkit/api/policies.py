"""A policy that comes from a table, or goes out as arrows or a route."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mdpkit.api.files import accessing
from mdpkit.display.arrows import Route, arrows, route
from mdpkit.model.mdp import MDP
from mdpkit.solvers.solution import Solution

__all__ = ["Route", "arrows", "read_policy", "route"]


def read_policy(path: str | os.PathLike[str], mdp: MDP | Sequence[MDP], **options: Any) -> Solution:
    r"""Read a table of state and action as a policy for `mdp`, to evaluate or simulate.

    It takes `columns=`, `sheet=`, `decimal=` and `encoding=`, as `load` does.

    >>> import pathlib, tempfile, mdpkit as mk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "habit.csv")).write_text("state,action\n0,wait\n1,cut\n2,cut")
    ...     read_policy(path, mk.worlds.forest()).action(1)
    'cut'
    """
    from mdpkit.formats import policy_table  # which imports pandas

    with accessing(path := Path(path).expanduser(), "read"):
        return policy_table.read_policy(path, mdp, **options)
