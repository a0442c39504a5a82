"""A map's policy in plain text: arrows on the map, and the route from a start."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mdpkit.foundations.arrays import Mask
from mdpkit.foundations.errors import ModelError
from mdpkit.model.cells import Place
from mdpkit.model.grid import Grid
from mdpkit.model.moves import STEPS, neighbours, reaching
from mdpkit.solvers.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

MOST_DRAWN_CELLS = 1_000_000
_ARROWS, _ASCII_ARROWS = "↑→↓←↗↘↙↖", "^>v<9317"  # in ASCII the diagonals are those of a number pad
_ENDINGS = {
    "goal": "reaches the goal at {}",
    "end": "ends at {}",
    "restart": "is sent back to the start from {}",
    "blocked": "stops at {}, pushing against a wall,",
    "loop": "comes round to {} again",
    "unreachable": "has no way to a goal from {}",
}
Ending = Literal["goal", "end", "restart", "blocked", "loop", "unreachable"]


def _grid(solution: Solution) -> Grid:
    grid = solution.mdp.grid
    if grid is None or solution.mdp.states != grid.cells:
        raise ModelError("only the policy of a map can be drawn or followed. Make the model with Grid.mdp.")
    return grid


def _lost(solution: Solution, grid: Grid) -> Mask:
    """The states that are infinitely bad because of the map. Where a poor policy is the cause, its moves are shown."""
    mdp = solution.mdp
    infinite: Mask = (mdp.sign * solution.values == -np.inf) & ~mdp.terminal
    if infinite.any():
        infinite &= ~reaching(neighbours(grid, mdp.n_actions), mdp.terminal.copy(), mdp.terminal.copy())
    return infinite


def drawn_width(grid: Grid) -> int:
    """How many characters wide `arrows` draws this map, for choosing whether to show it."""
    return 2 * grid.shape[1] if grid.wall_right is None else 4 * grid.shape[1] + 1


def arrows(solution: Solution, *, ascii_only: bool = False, key: bool = True) -> str:
    r"""The map with the policy's move in each cell and, below it, a key to any marks that need one.

    >>> import mdpkit as mk
    >>> print(arrows(mk.solve(mk.Grid.parse("S#G\n...").mdp())))
    S↓## G
     → → ↑
    """
    grid = _grid(solution)
    if grid.free.size > MOST_DRAWN_CELLS:
        raise ModelError(f"the map has {grid.free.size:,} cells, and text can show {MOST_DRAWN_CELLS:,}. Use plot.")
    tiles, meanings = _tiles(solution, grid, ascii_only)
    lines = ["".join(row) for row in tiles] if grid.wall_right is None else _with_walls(tiles, grid)
    if key and meanings:
        lines += ["", "   ".join(meanings)]
    return "\n".join(line.rstrip() for line in lines)


def _tiles(solution: Solution, grid: Grid, ascii_only: bool) -> tuple[NDArray[np.str_], list[str]]:
    """Two characters for each cell, a mark and a move; and what the unusual ones mean."""
    mdp, meanings = solution.mdp, []
    move = np.array([*(_ASCII_ARROWS if ascii_only else _ARROWS), "*"])[solution.policy]
    mark = np.full(mdp.n_states, " ")
    lost = _lost(solution, grid)
    move[lost] = "x"
    explained = goal = mdp.terminal & mdp.labels.get("goal", False)
    for entry, (symbol, cell) in enumerate(grid.legend.items() if grid.kind is not None else [], 1):
        members = (np.asarray(grid.kind)[grid.free] == entry) & ~goal
        narrow = symbol.isascii() or not (ascii_only or unicodedata.east_asian_width(symbol) in "WF")
        left = members & (mdp.terminal | cell.restart)  # the robot never moves on from these
        move[left], mark[members & ~left] = (symbol if narrow else "%",) * 2
        explained = explained | left
    move[goal] = "G"
    if np.count_nonzero(mdp.start) == 1:
        mark[mdp.start > 0] = "S"
    elif grid.starts is not None:
        mark[grid.starts[grid.free] & (mdp.start > 0)] = "S"

    unknown, tight = ~grid.free & (grid.occupancy < 0), ~grid.free & (grid.occupancy == 0)
    tiles = np.select([unknown, tight], ["??", "::"], "##")
    tiles[grid.free] = np.strings.add(mark, move)
    for shown, meaning in (
        (lost & ~explained, "x cannot reach a goal"),
        (mdp.terminal & ~explained, "* an end"),
        (unknown, "?? unknown"),
        (tight, ":: no room for the robot"),
        (np.array(ascii_only and solution.policy.max() >= 4), "9 3 1 7 diagonals, as on a number pad"),
    ):
        if shown.any():
            meanings.append(meaning)
    return tiles, meanings


def _with_walls(tiles: NDArray[np.str_], grid: Grid) -> list[str]:
    right, below = np.array(grid.wall_right), np.array(grid.wall_below)
    right[:, -1] = below[-1] = True  # the edge blocks, even where the file has a gap in it
    lines = ["+" + "---+" * grid.shape[1]]
    for row, sides, floors in zip(tiles, right, below, strict=True):
        cells = (tile + (tile[1] if tile == "##" else " ") for tile in row)
        lines.append("|" + "".join(cell + ("|" if side else " ") for cell, side in zip(cells, sides, strict=True)))
        lines.append("+" + "".join("---+" if floor else "   +" for floor in floors))
    return lines


@dataclass(frozen=True)
class Route:
    """Where a policy leads if every move goes as meant."""

    grid: Grid
    cells: tuple[Place, ...]  # the start first
    actions: tuple[str, ...]  # one fewer than the cells
    ending: Ending

    @property
    def length(self) -> float:
        """The distance travelled, in map units."""
        return self.grid.resolution * math.fsum(math.hypot(*STEPS[action]) for action in self.actions)

    @property
    def points(self) -> tuple[tuple[float, float], ...]:
        """The `(x, y)` of each cell's centre in the map frame."""
        return tuple(map(self.grid.position, self.cells))

    def to_frame(self) -> pd.DataFrame:
        """A row for each cell: the step, where it is, and the action taken there, which is None in the last."""
        import pandas as pd

        (row, column), (x, y) = np.transpose(self.cells), np.round(self.points, 9).T + 0.0
        places = {"step": np.arange(len(row)), "row": row, "column": column, "x": x, "y": y}
        return pd.DataFrame(places | {"action": pd.Series([*self.actions, None], dtype=object)})

    def summary(self, most_legs: int = 12) -> str:
        """A line on where it goes, and a line of its straight legs with the middle left out if there are too many."""
        steps = f"{len(self.actions):,} step{'' if len(self.actions) == 1 else 's'}"
        if self.grid.origin is not None:
            steps += f" ({self.length:,.2f} m)"
        elif self.length != len(self.actions):
            steps += f" (length {self.length:,.6g})"
        ending = _ENDINGS[self.ending].format(self._spelled(self.cells[-1]))
        if not self.actions:
            already = f"starts at its end, {self._spelled(self.cells[0])}"
            return f"The route {already if self.ending in ('goal', 'end') else ending.rstrip(',')}."
        legs = [f"{action} {len(list(run))}" for action, run in groupby(self.actions)]
        if len(legs) > most_legs + 1:
            last = most_legs // 3
            legs[most_legs - last : len(legs) - last] = [f"... {len(legs) - most_legs:,} more legs ..."]
        return f"The route from {self._spelled(self.cells[0])} {ending} after {steps}:\n  {', '.join(legs)}"

    def _spelled(self, cell: Place) -> str:
        return (
            str(cell) if self.grid.origin is None else "{} [x {:.2f}, y {:.2f}]".format(cell, *self.grid.position(cell))
        )

    def __str__(self) -> str:
        return self.summary()


def route(solution: Solution, start: Any = None) -> Route:
    r"""Follow each action's intended move, until it ends, is blocked or comes round again.

    The default start is the model's; among several that are as likely, the one with the worst finite value.

    >>> import mdpkit as mk
    >>> print(route(mk.solve(mk.Grid.parse("S#G\n...").mdp())))
    The route from (0, 0) reaches the goal at (0, 2) after 4 steps:
      down 1, right 2, up 1
    """
    grid, mdp = _grid(solution), solution.mdp
    worth = mdp.sign * solution.values
    if start is None:
        likeliest = np.flatnonzero(mdp.start == mdp.start.max())
        state = int(likeliest[np.nan_to_num(worth[likeliest], neginf=np.inf).argmin()])
    else:
        state = mdp.states.index(tuple(start) if isinstance(start, list | np.ndarray) else start)
    table, terminal, lost = neighbours(grid, mdp.n_actions), mdp.terminal, _lost(solution, grid)
    restarts = [entry for entry, cell in enumerate(grid.legend.values(), 1) if cell.restart]
    states = [state]
    seen: set[int] = set()
    ending: Ending | None = None
    while ending is None:
        after = int(table[state, solution.policy[state]])
        if terminal[state]:
            ending = "goal" if "goal" in mdp.masks and mdp.masks["goal"][state] else "end"
        elif seen and grid.kind is not None and grid.kind[mdp.states[state]] in restarts:
            ending = "restart"
        elif lost[state]:
            ending = "unreachable"
        elif state in seen or after == state:
            ending = "loop" if state in seen else "blocked"
        else:
            seen.add(state)
            states.append(state := after)
    actions = tuple(mdp.actions[action] for action in solution.policy[states[:-1]])
    return Route(grid, tuple(mdp.states[state] for state in states), actions, ending)
