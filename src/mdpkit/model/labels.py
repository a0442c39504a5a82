"""pandas objects, read by their labels and not by the order of their rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdpkit.foundations.errors import ModelError
from mdpkit.model.names import Names


def is_series(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 1


def by_state(data: Any, states: Names) -> Any:
    """A Series as a dict, or as an array if it has no labels of its own. Anything else is left as it is."""
    if not is_series(data):
        return data
    if _unlabelled(data.index, states):
        return data.to_numpy()
    if not data.index.is_unique:
        raise ModelError("the Series has a repeated label. Give each state once.")
    return data.to_dict()


def aligned(data: Any, *names: Names) -> Any:
    """A Series or data frame as an array in the order of `names`, one for each axis. Anything else is left as it is."""
    if not hasattr(data, "iloc") or data.shape != tuple(map(len, names[: data.ndim])):
        return data
    array = data.to_numpy()
    for axis, (labels, known) in enumerate(zip(data.axes, names, strict=False)):
        numbered = known == range(len(known)) and not all(label in known for label in labels)
        if not numbered and not _unlabelled(labels, known):
            position = [known.index(label) for label in labels]
            if len(set(position)) < len(position):
                raise ModelError(f"the labels name a {known.kind} twice. Give each {known.kind} once.")
            array = array.take(np.argsort(position), axis)
    return array


def states_or_values(series: Any, states: Names, what: str) -> Any:
    """A Series may be a mask, list states, or give states their values."""
    if series.dtype == bool:
        return np.asarray(aligned(series, states))
    lists, maps = (all(name in states for name in names) for names in (series, series.index))
    if lists and maps and list(series) != list(series.index):
        raise ModelError(
            f"{what} is a Series whose labels and entries could both be the states. Pass a list or a dict."
        )
    return series.to_dict() if maps and not lists else list(series)


def _unlabelled(labels: Any, names: Names) -> bool:
    return (
        len(labels) == len(names)
        and labels.dtype.kind == "i"
        and bool((labels == np.arange(len(names))).all())
        and not all(label in names for label in (0, len(names) - 1))
    )
