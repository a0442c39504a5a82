"""Random maps, and their walls as plain line segments."""

import numpy as np

import mdpkit as mk


def random_grid(generator):
    """About 10 m a side, with coarse or fine cells, blocks, specks and perhaps walls between cells."""
    resolution = generator.choice([0.1, 0.25, 1.0])
    shape = (generator.uniform(8, 12, 2) / resolution).astype(int)
    free = generator.random(shape) > 0.002
    for _ in range(4):
        (row, column), (height, width) = generator.integers(shape), generator.integers(1, shape // 4 + 1)
        free[row : row + height, column : column + width] = False
    thin = generator.random((2, *shape)) < 0.1 * resolution**2 if generator.random() < 0.5 else (None, None)
    return mk.Grid(np.where(free, 0, 100).astype(np.int8), free, *thin, resolution=resolution)


def segments_of(grid):
    """[segment, end, x or y], in metres from the bottom left."""
    rows, columns = grid.shape
    walls = []

    def add(row, column, sides):
        top, bottom, left, right = rows - row, rows - row - 1, column, column + 1
        ends = {
            "right": [(right, bottom), (right, top)],
            "below": [(left, bottom), (right, bottom)],
            "left": [(left, bottom), (left, top)],
            "above": [(left, top), (right, top)],
        }
        walls.extend(ends[side] for side in sides)

    for cell in np.argwhere(~grid.free):
        add(*cell, ["right", "below", "left", "above"])
    for side, layer in {"right": grid.wall_right, "below": grid.wall_below}.items():
        for cell in [] if layer is None else np.argwhere(layer):
            add(*cell, [side])
    corners = [(0, 0), (columns, 0), (columns, rows), (0, rows)]
    walls.extend([corners[at - 1], corners[at]] for at in range(4))
    return np.array(walls) * grid.resolution


def distance_to_walls(walls, points):
    low, high = walls.min(axis=1), walls.max(axis=1)
    return np.array([np.hypot(*(np.clip(point, low, high) - point).T).min() for point in points])
