"""Text maps with walls between the cells: lines of `+` and `-`, and between them lines of `|` and cells."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from mdpkit.formats.maps.drawing import PLAIN, Line, among, code_points, grid_of, indentation
from mdpkit.foundations.arrays import Indices, Integers, Mask
from mdpkit.foundations.errors import ModelError
from mdpkit.model.grid import Grid
from mdpkit.model.legend import Cell

EDGES, ROOMS = 0, 1  # the first line of corners, and the first line of cells


def recognises(lines: list[Line], legend: Mapping[str, Cell]) -> bool:
    top = next(line.text.strip() for line in lines if line.text.strip())
    if "+" in legend and not any("|" in line.text for line in lines):
        return False
    return re.fullmatch(r"\+[-+ ]+", top) is not None


class _Maze:
    """The drawing as two arrays of characters, and the columns that its corners are in."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = [line for line in lines if line.text.strip()]
        self.margin = indentation(self.lines)
        rows = [line.text[self.margin :].rstrip() for line in self.lines]
        text = code_points(rows, max(map(len, rows)))
        self.edges, self.rooms = text[EDGES::2], text[ROOMS::2]
        plus = among(self.edges, "+")
        self.is_corner: Mask = plus.max(axis=0) if plus[0].sum() == 2 else plus[0]  # the top may be one plain line
        self.corners = np.flatnonzero(self.is_corner)

    def place(self, first: int, row: int, column: int) -> str:
        return f"line {self.lines[first + 2 * row].number}, column {self.margin + column + 1}"

    def refuse(self, first: int, faults: Mask, cause: str) -> None:
        if faults.any():
            raise ModelError(f"{self.place(first, *divmod(int(faults.argmax()), faults.shape[1]))}: {cause}")

    def check_frame(self) -> None:
        edges, rooms, is_corner, columns = self.edges, self.rooms, self.is_corner, np.arange(len(self.is_corner))
        left, right = self.corners[[0, -1]]
        outside, squeezed = (columns < left) | (columns > right), np.isin(columns - 1, self.corners) & is_corner
        crooked, turns = "this does not line up with the corners.", "Lines of corners and of cells must take turns."
        self.refuse(EDGES, (outside | squeezed) & ~among(edges, " "), crooked)
        self.refuse(ROOMS, outside & ~among(rooms, " "), crooked)
        self.refuse(EDGES, (columns == left) & ~among(edges, "+|"), f"expected a '+'. {turns}")
        self.refuse(ROOMS, is_corner & among(rooms, "+"), f"expected a line of cells. {turns}")
        self.refuse(EDGES, ~among(edges, "- ") & ~(is_corner & among(edges, "+|")), "expected '-' or a space.")
        self.refuse(ROOMS, is_corner & ~among(rooms, "| "), "only '|' or a space may stand below a '+'.")
        self.refuse(ROOMS, ~is_corner & among(rooms, "|"), crooked)
        self.refuse(EDGES, (columns == right) & among(edges, " "), "the last corner is missing. Is the file cut?")
        if len(self.lines) % 2 == 0 or len(self.lines) < 3 or left == right:
            raise ModelError(f"line {self.lines[-1].number}: the maze has no bottom line of '+' and '-'. Is it cut?")

    def largest(self, by_column: Indices | Mask) -> Integers:
        """The largest entry between each corner and the next."""
        inside = (by_column * ~self.is_corner)[:, : self.corners[-1]]
        return np.maximum.reduceat(inside, self.corners[:-1], axis=1)

    def widened(self, by_cell: Indices | Mask) -> Indices | Mask:
        """Each cell's entry in every column of it."""
        return by_cell[:, np.clip(np.cumsum(self.is_corner) - 1, 0, len(self.corners) - 2)]


def parse(lines: list[Line], legend: Mapping[str, Cell]) -> Grid:
    maze = _Maze(lines)
    maze.check_frame()
    closed, inside = maze.largest(among(maze.edges, "-")) > 0, ~maze.is_corner
    inside[: maze.corners[0]] = inside[maze.corners[-1] :] = False
    maze.refuse(EDGES, inside & among(maze.edges, " ") & (maze.widened(closed) > 0), "the wall is only partly drawn.")
    if (~closed[-1]).sum() > max(2, closed.shape[1] // 2) and closed[0].any():
        raise ModelError(f"line {maze.lines[-1].number}: the bottom of the maze is mostly open. Is the file cut?")

    marked = inside & ~among(maze.rooms, " " if "." in legend else PLAIN.floor)
    symbols = np.maximum(maze.largest(maze.rooms * marked), ord(" ") * (maze.largest(marked) == 0)).astype(np.uint32)
    maze.refuse(ROOMS, marked & (maze.rooms != maze.widened(symbols)), "the cell holds two different marks. Keep one.")

    def place(row: int, column: int) -> str:
        return maze.place(ROOMS, row, maze.corners[column] + marked[row, maze.corners[column] :].argmax())

    grid = grid_of(symbols, PLAIN, legend, place)
    return dataclasses.replace(grid, wall_right=among(maze.rooms[:, maze.corners[1:]], "|"), wall_below=closed[1:])
