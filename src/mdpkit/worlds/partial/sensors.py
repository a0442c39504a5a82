"""A sensor in any of the forms that users give it, as rows of observations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import Indices, Mask, floats, indices, offsets
from mdpkit.foundations.errors import ModelError
from mdpkit.model.grid import Grid
from mdpkit.model.matrices import is_sparse
from mdpkit.model.names import Names, declared, encode
from mdpkit.model.rows import SUM_TOLERANCE
from mdpkit.model.storage import Observations, Rows

END = "end"  # seen in a terminal state that a dict leaves out
_AROUND = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))  # worth 1, 2, 4, ... if blocked


def eight_neighbours(grid: Grid) -> NDArray[np.int64]:
    r"""For each free cell, the sum over its blocked neighbours of NW 1, N 2, NE 4, W 8, E 16, SW 32, S 64 and SE 128.

    A wall between cells blocks the neighbour behind it, and a diagonal one if it cuts both ways round the corner.

    >>> eight_neighbours(Grid.parse("G.\n#.")).tolist()
    [111, 183, 252]
    """
    if not isinstance(grid, Grid):
        raise ModelError(f"the eight-neighbour sensor needs a Grid, not a {type(grid).__name__}.")
    free, (row, column) = np.pad(grid.free, 1), np.argwhere(grid.free).T + 1
    right, below = (np.zeros_like(free) if it is None else np.pad(it, 1) for it in (grid.wall_right, grid.wall_below))
    reading = np.zeros(len(row), np.int64)
    for bit, (down, across) in enumerate(_AROUND):
        top, left = row + min(down, 0), column + min(across, 0)
        across_first = right[row, left] & bool(across) | below[top, column + across] & bool(down)
        down_first = below[top, column] & bool(down) | right[row + down, left] & bool(across)
        reading += (~free[row + down, column + across] | across_first & down_first) * (1 << bit)
    return reading


def read_sensor(sensor: Any, states: Names, terminal: Mask) -> Observations:
    """A row for each of `states`."""
    names = None
    seen: Any
    if hasattr(sensor, "to_dict"):  # pandas goes by its labels
        sensor = sensor.to_dict("index") if sensor.ndim == 2 else sensor.to_dict()
    if isinstance(sensor, Mapping):
        given = {states.index(state): reading for state, reading in sensor.items()}
        for lost in (at for at in np.flatnonzero(~terminal).tolist() if at not in given):
            raise ModelError(f"the sensor has no observation for state {states[lost]!r}. Give one for every state.")
        sensor = [given.get(state, END) for state in range(len(states))]
    elif callable(sensor):
        sensor = [sensor(state) for state in states]
    elif isinstance(sensor, list) and all(isinstance(row, list) for row in sensor):
        sensor = floats(sensor, "the sensor's probabilities")
    elif isinstance(sensor, str) or not (isinstance(sensor, Sequence) or getattr(sensor, "ndim", 0) in (1, 2)):
        raise ModelError(f"the sensor is {sensor!r}. Give a function or dict of the state, or an entry for each state.")
    if (count := sensor.shape[0] if hasattr(sensor, "shape") else len(sensor)) != len(states):
        raise ModelError(f"the sensor has {count:,} entries. Give one for each of the {len(states):,} states.")

    if getattr(sensor, "ndim", 1) == 2:
        table = floats(sensor.toarray() if is_sparse(sensor) else sensor, "the sensor's probabilities")
        state, seen = np.nonzero(table)
        names, chance = declared(None, table.shape[1], "observation"), table[state, seen]
    elif isinstance(sensor, np.ndarray) and sensor.dtype != object:
        state, seen, chance = np.arange(len(states)), sensor, np.ones(len(states))
    else:
        state, seen, chance = _listed(sensor)
    if names is None:
        names, seen = encode(seen, "observation")
        for at in np.flatnonzero(np.array([name != name for name in names])[seen])[:1]:
            raise ModelError(f"the sensor gives nan in state {states[state[at]]!r}. Give a name, such as 'unknown'.")
    return Observations(names, _rows(states, indices(state), indices(seen), chance))


def _listed(readings: Any) -> tuple[Any, Any, Any]:
    """Each reading is an observation, or a dict of their probabilities."""
    entries = [
        (state, seen, chance)
        for state, reading in enumerate(readings)
        for seen, chance in (reading.items() if isinstance(reading, Mapping) else [(reading, 1.0)])
    ]
    state, seen, chance = (np.fromiter((entry[part] for entry in entries), object) for part in range(3))
    return state.astype(np.int64), seen, floats(chance.tolist(), "the sensor's probabilities")


def _rows(states: Names, state: Indices, seen: Indices, chance: Any) -> Rows:
    for at in np.flatnonzero(~(chance >= 0))[:1]:
        raise ModelError(
            f"the sensor has the probability {chance[at]:g} in state {states[state[at]]!r}. Give one from 0 to 1."
        )
    total = np.bincount(state, chance, len(states))
    for at in np.flatnonzero(~(np.abs(total - 1) <= SUM_TOLERANCE))[:1]:
        raise ModelError(
            f"the sensor's probabilities in state {states[at]!r} sum to {total[at]:.6g}, not 1. "
            "If a row is meant as one observation, give it as a tuple."
        )
    kept = chance > 0
    return Rows(offsets(np.bincount(state[kept], minlength=len(states))), seen[kept], (chance / total[state])[kept])
