"""Text maps with walls between the cells: lines of `+` and `-`, and between them lines of `|` and cells."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from mdpkit.formats.maps.drawing import PLAIN, Line, among, code_points, grid_of, indentation
from mdpkit.foundations.arrays import Mask
from mdpkit.foundations.errors import ModelError
from mdpkit.model.grid import Grid
from mdpkit.model.legend import Cell


def recognises(lines: list[Line], legend: Mapping[str, Cell]) -> bool:
    top = next(line.text.strip() for line in lines if line.text.strip())
    if "+" in legend and not any("|" in line.text for line in lines):
        return False
    return re.fullmatch(r"\+[-+ ]+", top) is not None


def parse(lines: list[Line], legend: Mapping[str, Cell]) -> Grid:
    lines = [line for line in lines if line.text.strip()]
    margin = indentation(lines)
    rows = [line.text[margin:].rstrip() for line in lines]
    text = code_points(rows, max(map(len, rows)))

    def refuse(faults: Mask, first: int, cause: str) -> None:
        """`faults` covers every second line, from `first` on."""
        if faults.any():
            row, column = divmod(int(faults.argmax()), faults.shape[1])
            raise ModelError(f"line {lines[first + 2 * row].number}, column {margin + column + 1}: {cause}")

    edges, rooms = text[::2], text[1::2]
    corner = among(edges[0], "+")
    if corner.sum() == 2:  # the top may be one plain line
        corner = among(edges, "+").max(axis=0)
    corners, columns = np.flatnonzero(corner), np.arange(text.shape[1])
    outside = (columns < corners[0]) | (columns > corners[-1])
    refuse((outside | (corner & np.roll(corner, 1) & (columns > 0)))[None] & ~among(edges, " "), 0, _OUT_OF_LINE)
    refuse(outside & ~among(rooms, " "), 1, _OUT_OF_LINE)
    refuse((columns == corners[0]) & ~among(edges, "+") & ~among(edges, "|" if corner.sum() > 2 else ""), 0, _ALTERNATE)
    refuse(~np.where(corner, among(edges, "+-| "), among(edges, "- ")), 0, "expected '-' or a space between corners.")
    refuse(
        np.where(corner, ~among(rooms, "| "), among(rooms, "|")),
        1,
        "only '|' or a space may stand below a '+', and '|' nowhere else.",
    )
    refuse((columns == corners[-1]) & among(edges, " "), 0, "the line stops short of the last corner. Is the file cut?")
    if len(lines) % 2 == 0 or len(lines) < 3 or len(corners) < 2:
        raise ModelError(f"line {lines[-1].number}: the maze has no bottom line of '+' and '-'. Is the file cut?")

    def count(found: Mask) -> np.ndarray:
        """How many are found in each cell's width."""
        return np.add.reduceat((found & ~corner)[:, : corners[-1]], corners[:-1], axis=1, dtype=np.int32)

    def widened(by_cell: Mask) -> Mask:
        by_column = np.zeros((len(by_cell), len(columns)), bool)
        by_column[:, corners[:-1] + 1] = by_cell
        return by_column

    dashes, marked = count(among(edges, "-")), ~among(rooms, PLAIN.floor) & ~corner
    refuse(widened((dashes > 0) & (dashes < np.diff(corners) - 1)), 0, "the wall is only partly drawn.")
    gaps = int((dashes[-1] == 0).sum())
    if gaps > max(2, dashes.shape[1] // 2) and dashes[0].any():
        raise ModelError(f"line {lines[-1].number}: the bottom of the maze is mostly open. Is the file cut?")
    inside = np.where(marked, rooms, 0)[:, : corners[-1]]
    symbols = np.maximum.reduceat(inside, corners[:-1], axis=1)
    mixed = marked[:, : corners[-1]] & (inside != symbols[:, np.maximum(np.cumsum(corner)[: corners[-1]] - 1, 0)])
    refuse(mixed, 1, "the cell holds two different marks. Keep one.")

    def place(row: int, column: int) -> str:
        offset = int(marked[row, corners[column] :].argmax())
        return f"line {lines[2 * row + 1].number}, column {margin + corners[column] + offset + 1}"

    grid = grid_of(np.where(symbols == 0, np.uint32(ord(" ")), symbols), PLAIN, legend, place)
    return dataclasses.replace(grid, wall_right=among(rooms[:, corners[1:]], "|"), wall_below=dashes[1:] > 0)


_OUT_OF_LINE = "this does not line up with the corners in the top line."
_ALTERNATE = "expected a '+'. Lines of corners and lines of cells must take turns."
