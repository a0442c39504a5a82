"""Time and memory on a large map.

    python benchmarks/maps.py [MAP] [--goal-xy X Y]

With slip: from the file to a certified policy, in a process of its own. Without: against SciPy's Dijkstra on the
same graph, which is built here without mdpkit's help and also checks the values.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import mdpkit as mk

WAREHOUSE = Path(__file__).parents[2] / "shared" / "data" / "ros" / "warehouse" / "warehouse.yaml"


def timed(job: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """The result, and the best time."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return result, min(times)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def slippery(path: Path, goal: tuple[float, float]) -> None:
    grid, reading = timed(lambda: mk.Grid.read(path))
    mdp, building = timed(lambda: grid.mdp(goal_xy=goal, slip=0.2, wall_penalty=50))
    print(f"slip 0.2, wall penalty 50, {mdp.n_states:,} states (target: 30 s and 2 GB)")
    print(f"  read {reading:.2f} s, build {building:.2f} s, peak so far {peak_gigabytes():.2f} GB", flush=True)
    best, solving = timed(lambda: mk.solve(mdp))
    print(f"  solve {solving:.2f} s, bound {best.error_bound:.2g}")
    print(f"  in all {reading + building + solving:.2f} s, peak {peak_gigabytes():.2f} GB", flush=True)


def graph_of(free: np.ndarray, moves: int) -> Any:
    from scipy.sparse import csr_array

    index = np.full(np.add(free.shape, 2), -1, np.int32)
    index[1:-1, 1:-1][free] = np.arange(free.sum())

    def shifted(down: int, across: int) -> np.ndarray:
        return np.roll(index, (-down, -across), (0, 1))[index >= 0]

    steps = [(-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)][:moves]
    target = np.stack([shifted(*step) for step in steps], axis=1)
    is_open = (target >= 0) & np.stack(
        [(shifted(down, 0) >= 0) & (shifted(0, across) >= 0) for down, across in steps], 1
    )
    lengths = np.broadcast_to(np.hypot(*np.transpose(steps)), target.shape)
    first = np.append(0, is_open.sum(axis=1).cumsum()).astype(np.int32)
    return csr_array((lengths[is_open], target[is_open], first), shape=(len(target), len(target)))


def against_dijkstra(path: Path, goal: tuple[float, float], moves: int, repeats: int) -> None:
    from scipy.sparse.csgraph import dijkstra

    grid = mk.Grid.read(path)
    mdp, building = timed(lambda: grid.mdp(goal_xy=goal, moves=moves), repeats)
    graph, their_building = timed(lambda: graph_of(grid.free, moves), repeats)
    best, solving = timed(lambda: mk.solve(mdp), repeats)
    distances, searching = timed(lambda: dijkstra(graph, indices=mdp.states.index(grid.cell(*goal))), repeats)
    np.testing.assert_allclose(best.values, distances, rtol=1e-12, atol=best.error_bound)
    print(f"no slip, {moves} moves (target: within 2x of Dijkstra)")
    print(f"  build {building:.2f} s against {their_building:.2f} s for SciPy's graph")
    print(f"  solve {solving:.2f} s against {searching:.2f} s: {solving / searching:.1f}x")
    print(f"  both: {(building + solving) / (their_building + searching):.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("map", nargs="?", type=Path, default=WAREHOUSE)
    parser.add_argument("--goal-xy", nargs=2, type=float, default=(-15.025, 5.105), metavar=("X", "Y"))
    parser.add_argument("--only", choices=["slip", "dijkstra"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.only != "dijkstra":
        process = multiprocessing.get_context("spawn").Process(target=slippery, args=(options.map, options.goal_xy))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit("the run with slip failed")
    if options.only != "slip":
        for moves in (4, 8):
            against_dijkstra(options.map, options.goal_xy, moves, options.repeats)


if __name__ == "__main__":
    main()
