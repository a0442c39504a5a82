"""Models from the literature, as plain arrays that every solver can take. Rewards are maximised.

Each takes `scale`, by which its number of outcomes grows. An undiscounted one ends in its last state, which stays put.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats


class Model(NamedTuple):
    state: np.ndarray  # by pair, sorted
    action: np.ndarray
    moves: sparse.csr_matrix
    reward: np.ndarray
    discount: float


def tabulated(successor, probability, reward, discount, allowed=True):
    """From arrays that broadcast to (states, actions, outcomes), and rewards by state and action."""
    shape = np.broadcast_shapes(np.shape(successor), np.shape(probability), (*np.shape(reward), 1))
    state, action = np.nonzero(np.broadcast_to(allowed, shape[:2]))
    columns = [np.broadcast_to(column, shape)[state, action].ravel() for column in (probability, successor)]
    moves = sparse.csr_matrix((*columns, np.arange(len(state) + 1) * shape[2]), (len(state), shape[0]), float)
    moves.sum_duplicates()
    moves.eliminate_zeros()
    return Model(state, action, moves, np.broadcast_to(reward, shape[:2])[state, action].astype(float), discount)


def ending(successor, probability, reward, discount=1.0, allowed=True):
    """The same, with one more state that stays put for nothing."""
    shape = np.broadcast_shapes(np.shape(successor), np.shape(probability), (*np.shape(reward), 1))

    def longer(table, last, shape):
        return np.concatenate([np.broadcast_to(table, shape), np.broadcast_to(last, (1, *shape[1:]))])

    return tabulated(
        longer(successor, shape[0], shape),
        longer(probability, np.arange(shape[2]) == 0, shape),
        longer(reward, 0.0, shape[:2]),
        discount,
        longer(allowed, np.arange(shape[1]) == 0, shape[:2]),
    )


def shuffled(model):
    """The same model with its states in random order, as a hash table or a simulator would number them."""
    new = np.random.default_rng(0).permutation(model.moves.shape[1])
    order = np.argsort(new[model.state], kind="stable")
    moves = model.moves[order][:, np.argsort(new)]
    moves.sort_indices()
    return Model(new[model.state][order], model.action[order], moves, model.reward[order], model.discount)


def interpolated(x, y, side):
    """The four grid points around each point of the unit square, and their bilinear weights."""
    x, y = (np.clip(z, 0, 1)[..., None] * (side - 1) for z in np.broadcast_arrays(x, y))
    i, j = (np.minimum(z.astype(int), side - 2) + step for z, step in ((x, [0, 0, 1, 1]), (y, [0, 1, 0, 1])))
    return i * side + j, (1 - np.abs(x - i)) * (1 - np.abs(y - j))


def unit_square(side):
    return (z[:, None] / (side - 1) for z in np.divmod(np.arange(side * side), side))


def mountain_car(scale=1.0):
    """Minimum time on a grid (Munos and Moore, 2002)."""
    side = round(300 * scale**0.5)
    x, y = unit_square(side)
    position = 1.8 * x - 1.2
    speed = np.clip(0.14 * y - 0.07 + 0.001 * np.array([-1, 0, 1]) - 0.0025 * np.cos(3 * position), -0.07, 0.07)
    position = position + speed
    successor, weight = interpolated((position + 1.2) / 1.8, (speed * (position > -1.2) + 0.07) / 0.14, side)
    return ending(np.where(position[..., None] >= 0.5, side * side, successor), weight, [[-1.0]])


def pendulum(scale=1.0):
    """Swinging up with a weak motor and quadratic costs (Doya, 2000)."""
    side = round(200 * scale**0.5)
    x, y = unit_square(side)
    angle, torque = np.pi * (2 * x - 1), np.linspace(-2, 2, 9)
    speed = np.clip(16 * y - 8 + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
    cost = angle**2 + 0.1 * (16 * y - 8) ** 2 + 0.001 * torque**2
    return tabulated(*interpolated((x + 0.05 * speed / (2 * np.pi)) % 1, (speed + 8) / 16, side), -cost, 0.99)


def racetrack(scale=1.0):
    """A quarter of a ring. One acceleration in ten fails, and a crash starts over (Barto, Bradtke and Singh, 1995)."""
    side, speeds = round(45 * scale**0.5), 9
    radius = np.pad(np.hypot(*np.mgrid[:side, :side]), 5)
    cell = np.where(track := (radius > 0.55 * side) & (radius < side - 1), track.cumsum().reshape(track.shape) - 1, -1)
    where, velocity = np.divmod(np.arange(track.sum() * speeds**2)[:, None, None], speeds**2)
    push = np.stack([np.arange(9), np.full(9, 4)], axis=1)
    down, right = (
        np.clip(v + a - 1, 0, speeds - 1) for v, a in zip(np.divmod(velocity, speeds), np.divmod(push, 3), strict=True)
    )
    row, column = (z[where] + v - speeds // 2 for z, v in zip(np.nonzero(track), (down, right), strict=True))
    start = cell[5, 5 + int(0.8 * side)] * speeds**2 + speeds**2 // 2
    successor = np.where(cell[row, column] < 0, start, (cell[row, column] * speeds + down) * speeds + right)
    return ending(np.where(column < 5, len(where), successor), [0.9, 0.1], [[-1.0]])


def sailing(scale=1.0):
    """Crossing a lake under a shifting wind (Vanderbei, 1996)."""
    side = round(90 * scale**0.5)
    x, y, wind = (z[:, None] for z in np.unravel_index(np.arange(side * side * 8), (side, side, 8)))
    east, north = np.array([[0, 1, 1, 1, 0, -1, -1, -1], [1, 1, 0, -1, -1, -1, 0, 1]])
    off, x, y = np.abs((np.arange(8) - wind + 4) % 8 - 4), x + east, y + north
    allowed = (off < 4) & (np.minimum(x, y) >= 0) & (np.maximum(x, y) < side)
    successor = (x * side + y)[..., None] * 8 + (wind[..., None] + [-1, 0, 1]) % 8
    successor[(x == side - 1) & (y == side - 1)] = len(wind)
    return ending(successor, [0.3, 0.4, 0.3], -(1 + off) * np.hypot(east, north), allowed=allowed)


def pig(scale=1.0):
    """The fewest turns to reach a score in the dice game, where a roll is free (Neller and Presser, 2004)."""
    goal = round(400 * scale**0.5)
    score, risked = (z[:, None] for z in np.nonzero(np.add.outer(np.arange(goal), np.arange(goal)) < goal))
    first = np.append(np.searchsorted(score[:, 0], np.arange(goal)), len(score))
    gained = risked + np.arange(1, 7)
    roll = np.where(score + gained >= goal, len(score), first[score] + gained)
    roll[:, 0] = first[score[:, 0]]
    successor = np.stack([roll, np.broadcast_to(first[score + risked], roll.shape)], axis=1)
    return ending(successor, np.full(6, 1 / 6), [[-1 / 6, -1.0]], allowed=(risked > 0) | [True, False])


def seats(scale=1.0):
    """Pricing a flight's seats as it nears, with no loops at all (Gallego and van Ryzin, 1994)."""
    days, room = round(500 * scale**0.5), round(150 * scale**0.5)
    state = np.arange(days * room)[:, None, None]
    price = np.linspace(50, 400, 12)
    sale = 0.9 * np.exp(-price / (100 + 100 * state[:, 0] / len(state)))
    sold_out = (state % room == room - 1) & np.array([False, True])
    successor = np.where(sold_out | (state >= len(state) - room), len(state), state + room + [0, 1])
    return ending(successor, np.stack([1 - sale, sale], axis=2), price * sale)


def car_rental(scale=1.0):
    """Moving cars overnight between two lots, with full rows (Sutton and Barto, 2018)."""
    size = round(26 * scale**0.25)
    cars, chains, takings = np.arange(size), [], []
    for asked, returned in ((3, 3), (4, 2)):
        rented, back = (stats.poisson.pmf(cars, mean) / stats.poisson.cdf(size - 1, mean) for mean in (asked, returned))
        left, chain = np.maximum(cars[:, None] - cars, 0), np.zeros((size, size))
        np.add.at(chain, (cars[:, None, None], np.minimum(left[..., None] + cars, size - 1)), np.outer(rented, back))
        chains.append(chain)
        takings.append(10 * (cars[:, None] - left) @ rented)
    moved = np.arange(-5, 6)
    one, two = (z[:, None] + sign * moved for z, sign in zip(np.divmod(np.arange(size**2), size), (-1, 1), strict=True))
    allowed, one, two = (one >= 0) & (two >= 0), one.clip(0, size - 1), two.clip(0, size - 1)
    reward = takings[0][one] + takings[1][two] - 2 * np.abs(moved)
    return tabulated(np.arange(size**2), np.kron(*chains)[one * size + two], reward, 0.9, allowed)


def system_administrator(scale=1.0):
    """Which computer of a ring to reboot, when faults spread (Guestrin, Koller and Parr, 2001)."""
    n = 10 + round(np.log(scale) / np.log(4.4))
    up = (np.arange(2**n)[:, None] >> np.arange(n)) & 1
    works = np.where(up, 0.67 + 0.28 * np.roll(up, 1, axis=1), 0.01 + 0.04 * np.roll(up, 1, axis=1))
    works, chance = np.where(np.eye(n + 1, n), 1.0, works[:, None]), np.ones((2**n, n + 1, 1))
    for machine in range(n):
        chance = np.concatenate([chance * (1 - works[..., [machine]]), chance * works[..., [machine]]], axis=2)
    return tabulated(np.arange(2**n), chance, (up @ np.append(2, np.ones(n - 1)))[:, None], 0.95)


def bus_engines(scale=1.0):
    """When to replace an engine, on a fine scale of mileage and at a discount of 0.9999 (Rust, 1987)."""
    n = round(20_000 * scale**0.5)
    driven, mileage = np.arange(round(20 * scale**0.5)), np.arange(n)[:, None] * [1, 0]
    chance = stats.binom.pmf(driven, len(driven) - 1, 0.4)
    return tabulated(np.minimum(mileage[..., None] + driven, n - 1), chance, -0.2 * mileage / n - [0, 10], 0.9999)


def growth(scale=1.0):
    """Choosing next year's capital, with no chance and many actions (Brock and Mirman, 1972)."""
    capital = np.linspace(0.01, 10, round(1500 * scale**0.5))
    eaten = (capital**0.36 + 0.92 * capital)[:, None] - capital
    return tabulated(np.arange(len(capital))[:, None], 1.0, np.log(np.maximum(eaten, 1e-9)), 0.98, eaten > 1e-9)


def job_search(scale=1.0):
    """Taking or refusing a wage offer, when offers persist and jobs end (McCall, 1970; Tauchen, 1986)."""
    n = round(800 * scale**0.5)
    level = np.linspace(-1.4, 1.4, n)
    offers = stats.norm.pdf(level, 0.9 * level[:, None], 0.2)
    offers /= offers.sum(axis=1, keepdims=True)
    refuse, work = np.hstack([offers, 0 * offers]), np.hstack([0.05 * offers, 0.95 * np.eye(n)])
    reward = np.tile(np.column_stack([np.ones(n), np.exp(level)]), (2, 1))
    allowed = (np.arange(2 * n)[:, None] < n) | [False, True]
    return tabulated(np.arange(2 * n), np.tile(np.stack([refuse, work], axis=1), (2, 1, 1)), reward, 0.99, allowed)


def reentrant_line(scale=1.0):
    """Three queues, of which the first and last share a machine (Chen and Meyn, 1999). States in random order."""
    side = round(40 * scale ** (1 / 3))
    state = np.arange(side**3)[:, None]
    one, two, three = state // side**2, state // side % side, state % side
    shared = np.hstack([(one > 0) * (two < side - 1) * (side - side**2), -1 * (three > 0)])
    steps = np.broadcast_arrays((one < side - 1) * side**2, shared, (two > 0) * (three < side - 1) * (1 - side))
    chance = np.array([0.1429, 0.3492, 0.1587])
    successor = state[..., None] + np.stack(steps, axis=2)
    return shuffled(tabulated(successor, chance / chance.sum(), -(one + two + three) * [1, 1], 0.995))


def frozen_lake(scale=1.0):
    """A slippery lake with holes, where only the far corner pays. States in random order."""
    side = round(250 * scale**0.5)
    hole = np.random.default_rng(0).random(side * side) < 0.02
    row, column = (z[:, None, None] for z in np.divmod(np.arange(side * side), side))
    way = (np.arange(4)[:, None] + [-1, 0, 1]) % 4
    down, right = np.array([[0, 1, 0, -1], [-1, 0, 1, 0]])[:, way]
    cell = (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
    won = cell == side * side - 1
    return shuffled(ending(np.where(hole[cell] | won, side * side, cell), [1 / 3], won.mean(axis=2), 0.999))


def thin_garnet(scale=1.0):
    """A random model with many actions of two outcomes each (Archibald, McKinnon and Thomas, 1995)."""
    random, n = np.random.default_rng(0), round(20_000 * scale)
    chance = random.dirichlet([1, 1], (n, 40))
    return tabulated(random.integers(n, size=chance.shape), chance, random.normal(size=(n, 40)), 0.999)


def sensors(scale=1.0):
    """Which of four sensors to poll, to keep their news fresh (Kadota and others, 2018)."""
    side = round(18 * scale**0.25)
    age = np.stack(np.unravel_index(np.arange(side**4), (side,) * 4), axis=1)
    older, place = np.minimum(age + 1, side - 1), side ** np.arange(3, -1, -1)
    successor = (older @ place)[:, None, None] - (older * place)[..., None] * [1, 0]
    heard = np.array([0.9, 0.7, 0.5, 0.3])
    return tabulated(successor, np.column_stack([heard, 1 - heard]), -(age @ [1, 2, 1, 3])[:, None], 0.9)


FAMILIES = {
    family.__name__: family
    for family in (
        *(mountain_car, racetrack, sailing, pig, seats, pendulum, car_rental, system_administrator),
        *(bus_engines, growth, job_search, reentrant_line, frozen_lake, thin_garnet, sensors),
    )
}
