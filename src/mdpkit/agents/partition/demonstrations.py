"""A log of demonstrations as a list of steps, whether an observation is one column, several, or text from a file."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mdpkit.foundations.errors import ModelError, suggest

Columns = Mapping[str, Hashable | list[Hashable]]

_ROLES = ("state", "action", "reward", "next_state", "terminated", "episode", "duration")
_USUAL = {"next_state": None, "episode": 0, "duration": 1.0}
_PUNCTUATION = str.maketrans("()[],", "     ")


class Step(NamedTuple):
    row: int
    state: Any
    action: Any
    reward: Any
    next_state: Any
    terminated: Any
    episode: Any
    duration: Any


def steps_in(log: Any, columns: Columns | None) -> list[Step]:
    """Without next states, each row leads to the next of its episode, and a last row counts only if it terminated."""
    if not hasattr(log, "iloc"):
        raise ModelError(f"the log is a {type(log).__name__}. Give a data frame, such as pandas.read_csv(path).")
    if not isinstance(columns := columns or {}, Mapping):
        raise ModelError(f"columns= must be a dict such as {{'state': ['x', 'y']}}, not {columns!r}.")
    for role in columns.keys() - _ROLES:
        raise ModelError(f"columns= takes a role and then your header, and {role!r} is none. {suggest(role, _ROLES)}")
    steps = [
        Step(row, *cells) for row, cells in enumerate(zip(*(_cells(log, it, columns) for it in _ROLES), strict=True))
    ]
    if "next_state" in columns or "next_state" in log.columns:
        return steps
    paired = []
    for step, after in zip(steps, [*steps[1:], None], strict=False):
        if step.terminated:
            paired.append(step._replace(next_state=step.state))
        elif after is not None and after.episode == step.episode:
            paired.append(step._replace(next_state=after.state))
    return paired


def _cells(log: Any, role: str, columns: Columns) -> list[Any]:
    header = columns.get(role, role)
    if role in _USUAL and role not in columns and role not in log.columns:
        return [_USUAL[role]] * len(log)
    for each in header if isinstance(header, list) else [header]:
        if each not in log.columns:
            raise ModelError(
                f"the log has no column {each!r}. Say which holds the {role}, with columns={{{role!r}: header}}, or "
                f"a list of headers. {suggest(each, log.columns)}"
            )
    return log[header].to_numpy().tolist()  # type: ignore[no-any-return]


def numbers_in(cell: Any) -> Any:
    """A file holds an array as text, such as "(0.5, 1.0)" or "[0.5 1. ]". Anything else is left as it is."""
    if isinstance(cell, str):
        with suppress(ValueError):
            return np.array(cell.translate(_PUNCTUATION).split(), float)
    return cell
