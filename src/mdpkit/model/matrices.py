"""Users' dense and sparse matrices, read as rows of outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.foundations.arrays import MOST_ENTRIES, Floats, Indices, floats, indices, offsets
from mdpkit.foundations.errors import ModelError
from mdpkit.model.storage import Rows

AXES = {"asn": "pymdptoolbox", "san": "QuantEcon", "sna": "MATLAB, R"}


def is_sparse(matrix: object) -> bool:
    return hasattr(matrix, "tocsr")


def is_per_action(data: Any) -> bool:
    """Whether `data` is a list of 2-D arrays or sparse matrices."""
    listed = isinstance(data, list | tuple) or (
        isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1
    )
    return listed and len(data) > 0 and all(getattr(item, "ndim", None) == 2 for item in data)


def as_rows(matrix: Any, what: str) -> tuple[Rows, int]:
    """A 2-D matrix as rows, which may share its memory, and its number of columns."""
    if not is_sparse(matrix):
        matrix = floats(matrix, what)
    if matrix.ndim != 2:
        raise ModelError(f"{what} must have two dimensions, rows and next states, not shape {matrix.shape}.")
    if not is_sparse(matrix):
        listed = matrix != 0
        first = offsets(np.count_nonzero(listed, axis=1))
        columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.uint32), matrix.shape)
        return Rows(first, columns[listed], matrix[listed]), matrix.shape[1]
    matrix = matrix.tocsr()
    if max(matrix.nnz, *matrix.shape) > MOST_ENTRIES:
        raise ModelError(f"{what} has more than {MOST_ENTRIES:,} rows, columns or entries, which is the limit.")
    if (np.diff(matrix.indptr) < 0).any() or matrix.nnz > min(len(matrix.data), len(matrix.indices)):
        raise ModelError(f"{what} is a damaged sparse matrix: its row pointers are out of order. Build it again.")
    return Rows(indices(matrix.indptr), indices(matrix.indices), floats(matrix.data, what)), matrix.shape[1]


@dataclass(frozen=True)
class Stack:
    """A number for each state, action and next state."""

    data: Any  # dense (S, A, S), or sparse with row `action * S + state`
    n_states: int
    n_actions: int
    axes: str

    def rows(self) -> tuple[Rows, Indices]:
        """The rows, and the row of each pair, by state and then action."""
        row = np.arange(self.n_states * self.n_actions, dtype=np.uint32)
        if is_sparse(self.data):
            matrix = self.data
        elif self.data.flags.c_contiguous:
            return as_rows(self.data.reshape(len(row), -1), "P")[0], row
        else:
            matrix = self.data.transpose(1, 0, 2).reshape(len(row), -1)
        return as_rows(matrix, "P")[0], row.reshape(self.n_actions, -1).T.ravel()

    def at(self, state: Indices, action: Indices, successor: Indices) -> Floats:
        if is_sparse(self.data):
            return floats(self.data[action.astype(np.int64) * self.n_states + state, successor.astype(np.int64)])
        return floats(self.data[state, action, successor])


def check_axes(axes: object) -> None:
    if not isinstance(axes, str) or sorted(axes) != ["a", "n", "s"]:
        raise ModelError(f"axes={axes!r} must order the letters a (action), s (state) and n (next state), as in 'asn'.")


def stack(data: Any, axes: str | None, what: str, size: tuple[int, int] | None = None) -> Stack:
    """Read an array of three axes, or a matrix for each action. `size` is the (S, A) that it must have."""
    if axes is not None:
        check_axes(axes)
    if is_sparse(data) and data.ndim == 2:
        data = [data]
    if is_sparse(data):
        found = _sparse_axes(data, axes, what)
    elif is_per_action(data) and any(map(is_sparse, data)):
        if size is None and axes not in (None, "asn"):
            raise ModelError(f"a list of sparse matrices is one per action, so axes={axes!r} cannot apply. Drop it.")
        found = _sparse_stack(list(data), what)
    elif is_per_action(data):
        found = _dense_stack(floats(list(data), what), "asn" if axes is None else axes, what)
    else:
        found = _dense_stack(floats(data, what), axes, what)
    if size is not None and (found.n_states, found.n_actions) != size:
        raise ModelError(
            f"{what} is for {found.n_states} states and {found.n_actions} actions, but P has {size[0]} and {size[1]}."
        )
    return found


def _sparse_stack(matrices: list[Any], what: str) -> Stack:
    from scipy import sparse

    n = matrices[0].shape[0]
    for action, matrix in enumerate(matrices):
        if matrix.shape != (n, n):
            raise ModelError(
                f"the matrix of action {action} in {what} has shape {matrix.shape}, not ({n}, {n}). "
                "Give a square matrix for each action, or use from_pairs for a row per pair."
            )
    return Stack(
        sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr"), n, len(matrices), "asn"
    )


def _sparse_axes(array: Any, axes: str | None, what: str) -> Stack:
    from scipy import sparse

    axes, array = _axes_of(array, axes, what), array.tocoo()
    state, action, after = (array.coords[axes.index(letter)] for letter in "san")
    n, n_actions = (array.shape[axes.index(letter)] for letter in "sa")
    matrix = sparse.csr_array((array.data, (action.astype(np.int64) * n + state, after)), (n_actions * n, n))
    return Stack(matrix, n, n_actions, axes)


def _dense_stack(array: Floats, axes: str | None, what: str) -> Stack:
    if array.ndim == 2 and array.shape[0] == array.shape[1]:  # a Markov chain: one action
        array, axes = array[None], "asn"
    axes = _axes_of(array, axes, what)
    ordered = array.transpose([axes.index(letter) for letter in "san"])
    return Stack(ordered, ordered.shape[0], ordered.shape[1], axes)


def _axes_of(array: Any, axes: str | None, what: str) -> str:
    """The one order of axes that fits the shape."""
    if array.ndim != 3 or 0 in array.shape:
        raise ModelError(f"{what} has shape {array.shape}. It needs three axes: action, state and next state.")
    fitting = [way for way in ([axes] if axes else AXES) if array.shape[way.index("s")] == array.shape[way.index("n")]]
    if not fitting:
        reading = f" read as axes={axes!r}" if axes else ""
        raise ModelError(f"{what} has shape {array.shape}{reading}, but its state and next-state axes must be equal.")
    if len(fitting) > 1 and max(array.shape) > 1:
        ways = ", ".join(f"axes={way!r} ({users})" for way, users in AXES.items())
        raise ModelError(
            f"{what} has shape {array.shape}, which fits more than one order of action, state and next state. "
            f"Say which: {ways}."
        )
    return fitting[0]
