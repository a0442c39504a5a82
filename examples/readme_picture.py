"""Draws docs/images/maze.png: a sure-footed robot takes the corridor, and a clumsy one goes round."""

from pathlib import Path

from matplotlib.figure import Figure

import mdpkit as mk

ROOM = mk.Grid.parse(
    """
    ..............
    ..............
    ..............
    ..............
    ....######....
    .S..........G.
    ....######....
    """
)

figure = Figure((9, 2.7), layout="compressed")
for ax, slip in zip(figure.subplots(1, 2), (0.01, 0.2), strict=True):
    mk.plot(mk.solve(ROOM.mdp(slip=slip, wall_penalty=50)), ax, route=True)
    ax.set(title=f"{slip:.0%} of moves slip", xticks=[], yticks=[], xlabel="", ylabel="")
    ax.get_legend().remove()
figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "maze.png", dpi=110, bbox_inches="tight")
