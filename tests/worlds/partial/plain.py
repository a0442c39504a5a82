"""Partly observed worlds written out from their definitions, in plain Python, and random ones to try."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mdpkit as mk


class Plain(NamedTuple):
    """A situation is anything that can be hashed. `step` lists probability, situation, reward, ended and duration."""

    starts: list
    step: Any
    seen: Any
    state: Any


def random_model(rng, discount=0.9, certain=False, costs=False):
    """With terminal values, outcomes that end, durations and rewards by outcome, each now and then."""
    n, timed = int(rng.integers(3, 6)), rng.random() < 0.3
    table = {}
    for state in range(n - 1):
        for action in "ab":
            chances = rng.dirichlet(np.ones(1 if certain else rng.integers(1, 4)))
            table[state, action] = [
                (
                    chance,
                    int(rng.integers(n)),
                    float(rng.integers(1, 4) if costs else rng.integers(-3, 3) + 0.5),
                    bool(rng.random() < 0.1),
                    float(rng.integers(1, 3)) if timed else 1.0,
                )
                for chance in chances
            ]
    start, worth = dict(enumerate(rng.dirichlet(np.ones(n - 1)))), float(rng.integers(3))
    rows = [(*pair, *outcome) for pair, outcomes in table.items() for outcome in outcomes]
    columns = ["state", "action", "probability", "next_state", "reward", "terminated", "duration"]
    frame = pd.DataFrame([*rows, (n - 1, "a", 1.0, n - 1, 0.0, False, 1.0)], columns=columns)
    minimize = costs or bool(rng.random() < 0.5)
    mdp = mk.from_table(frame, discount=discount, start=start, terminal={n - 1: worth}, minimize=minimize)

    def step(state, action):
        for chance, after, reward, ended, took in table[state, action]:
            paid = reward + discount**took * worth * (after == n - 1 and not ended)
            yield chance, after, paid, ended or after == n - 1, took

    return mdp, Plain([(chance, state) for state, chance in start.items()], step, lambda it: it, lambda it: it)


def observed(inner, sensor):
    def step(now, action):
        for chance, after, *rest in inner.step(now[0], action):
            yield from ((chance * share, (after, seen), *rest) for seen, share in sensor(inner.seen(after)).items())

    starts = [(p * share, (it, seen)) for p, it in inner.starts for seen, share in sensor(inner.seen(it)).items()]
    return Plain(starts, step, lambda now: now[1], lambda now: inner.state(now[0]))


def asking(inner, name, answer, reward, took):
    def step(now, action):
        if action == name:
            return [(1.0, (now[0], True), reward, False, took)]
        return [(chance, (after, False), *rest) for chance, after, *rest in inner.step(now[0], action)]

    def seen(now):
        return answer(inner.state(now[0])) if now[1] else inner.seen(now[0])

    return Plain([(p, (it, False)) for p, it in inner.starts], step, seen, lambda now: inner.state(now[0]))


def guided(inner, advice, reward):
    def step(now, action):
        if action != "ask action":
            return inner.step(now, action)
        return [(p, after, paid + reward, *rest) for p, after, paid, *rest in inner.step(now, advice(inner.state(now)))]

    return inner._replace(step=step)


def remembering(inner, k):
    def step(now, action):
        for chance, after, *rest in inner.step(now[0], action):
            yield chance, (after, (*now[1], action, inner.seen(after))[-2 * k - 1 :]), *rest

    starts = [(chance, (it, (inner.seen(it),))) for chance, it in inner.starts]
    return Plain(starts, step, lambda now: now[1], lambda now: inner.state(now[0]))


def total(plain, policy, discount, counted=None):
    """The return by a linear system, or with `counted` the number of those actions. The policy gives probabilities."""
    found, entries = {it: None for _, it in plain.starts}, []
    order = list(found)
    for now in order:
        for action, share in policy(plain.seen(now)).items():
            for chance, after, reward, ended, took in plain.step(now, action):
                paid = reward if counted is None else action in counted
                entries.append((now, now if ended else after, share * chance, paid, 0 if ended else discount**took))
                if not ended and after not in found:
                    found[after] = None
                    order.append(after)
    place = {it: at for at, it in enumerate(order)}
    system, rewards = np.eye(len(order)), np.zeros(len(order))
    for now, after, chance, paid, weight in entries:
        system[place[now], place[after]] -= chance * weight
        rewards[place[now]] += chance * paid
    values = np.linalg.solve(system, rewards)
    return sum(chance * values[place[it]] for chance, it in plain.starts)


def random_sensor(rng, names, noisy, width=2):
    table = {
        name: dict(zip("xyz", rng.dirichlet(np.ones(width)), strict=False))
        if noisy and rng.random() < 0.7
        else {"xyz"[rng.integers(width)]: 1.0}
        for name in names
    }
    return table.get


def random_nesting(rng, discount=0.9):
    """A sensor, and then some of the other parts in any order."""
    mdp, plain = random_model(rng, discount, certain=rng.random() < 0.3)
    sensor = random_sensor(rng, mdp.states, rng.random() < 0.5)
    world, plain, advice = mk.worlds.Observed(mdp, sensor), observed(plain, sensor), mk.solve(mdp).action
    price, took = float(rng.integers(1, 3)), float(rng.integers(2))
    paid = price if mdp.minimize else -price
    for part in rng.permutation(["state", rng.choice(["action", "advice"]), "memory", "sensor"])[: rng.integers(4)]:
        if part == "state":
            world = mk.worlds.StateOracle(world, price, duration=took)
            plain = asking(plain, "ask state", lambda state: ("state", state), paid, took)
        elif part == "advice":
            world = mk.worlds.ActionOracle(world, price, carry_out=False, duration=took)
            plain = asking(plain, "ask action", lambda state: ("advice", advice(state)), paid, took)
        elif part == "action":
            world, plain = mk.worlds.ActionOracle(world, price), guided(plain, advice, paid)
        elif part == "memory":
            k = int(rng.integers(1, 3)) if len(world.states) * len(world.actions) < 7 else 1
            world, plain = mk.worlds.Memory(world, k), remembering(plain, k)
        else:
            sensor = random_sensor(rng, world.states, rng.random() < 0.5, 3)
            world, plain = mk.worlds.Observed(world, sensor), observed(plain, sensor)
    return world, plain
