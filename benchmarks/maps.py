"""The 1.4 million cells of a warehouse: with slip from file to certified policy, and without it beside Dijkstra."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import mdpkit as mk
from benchmarks.timing import DATA, duration, fastest, has_data, main, measured, megabytes, report, resident, row

WAREHOUSE, GOAL = DATA / "ros" / "warehouse" / "warehouse.yaml", (-15.025, 5.105)


def slippery(scale):
    if not has_data("ros"):
        return
    mk.solve(mk.Grid.parse(("." * 200 + "\n") * 200).mdp(goal=(0, 0), slip=0.2))  # loads the compiled code
    building, _, mdp = measured(lambda: mk.load(WAREHOUSE, goal_xy=GOAL, slip=0.2, wall_penalty=50))
    peak = resident("VmHWM")
    solving, _, best = measured(lambda: mk.solve(mdp))
    cells = {"job": f"slip 0.2, wall penalty 50: {mdp.n_states:,} states", "read and build": duration(building)}
    cells |= {"solve": duration(solving), "bound": f"{best.error_bound:.2g}"}
    row(cells | {"peak of the process": megabytes(max(peak, resident("VmHWM")))})


def graph_of(free, moves):
    """Built without mdpkit's help, so that it checks the values too."""
    index = np.full(np.add(free.shape, 2), -1, np.int32)
    index[1:-1, 1:-1][free] = np.arange(free.sum())

    def shifted(down, across):
        return np.roll(index, (-down, -across), (0, 1))[index >= 0]

    steps = [(-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)][:moves]
    target = np.stack([shifted(*step) for step in steps], axis=1)
    is_open = (target >= 0) & np.stack(
        [(shifted(down, 0) >= 0) & (shifted(0, across) >= 0) for down, across in steps], 1
    )
    lengths = np.broadcast_to(np.hypot(*np.transpose(steps)), target.shape)
    first = np.append(0, is_open.sum(axis=1).cumsum()).astype(np.int32)
    return csr_array((lengths[is_open], target[is_open], first), shape=(len(target), len(target)))


def shortest(scale):
    if not has_data("ros"):
        return
    grid = mk.Grid.read(WAREHOUSE)
    for moves in (4, 8):
        building, mdp = fastest(partial(grid.mdp, goal_xy=GOAL, moves=moves))
        their_building, graph = fastest(partial(graph_of, grid.free, moves))
        solving, best = fastest(partial(mk.solve, mdp))
        searching, distances = fastest(partial(dijkstra, graph, indices=mdp.states.index(grid.cell(*GOAL))))
        np.testing.assert_allclose(best.values, distances, rtol=1e-12, atol=best.error_bound)
        whole = (their_building + searching) / (building + solving)
        report(f"no slip, {moves} moves", "SciPy's Dijkstra", searching, solving, f"with building {whole:.2f}x")


if __name__ == "__main__":
    main(slippery, shortest)
