"""Every way to build a model, small and large, and what `from_function` adds to the function that it is given."""

from functools import partial
from types import SimpleNamespace

import numpy as np

import mdpkit as mk
from benchmarks import peers, samples
from benchmarks.samples import garnet
from benchmarks.timing import duration, fastest, growth, main, row


def dense_arrays(model):
    moves = model.moves.toarray().reshape(-1, 4, model.moves.shape[1])
    return partial(mk.from_arrays, moves, model.reward.reshape(-1, 4), axes="san")


def sparse_arrays(model):
    return partial(mk.from_arrays, [model.moves[action::4] for action in range(4)], model.reward.reshape(-1, 4))


def shuffled_pairs(model):
    order = np.random.default_rng(0).permutation(len(model.state))
    return partial(mk.from_pairs, *(column[order] for column in model[:4]))


def function(model):
    table = samples.listed(model)
    start = dict.fromkeys(table, 1 / len(table))
    return partial(mk.from_function, lambda state, action: table[state][action], actions=range(4), start=start)


BUILDERS = {
    "`from_arrays`, dense": (dense_arrays, 3000),
    "`from_arrays`, sparse": (sparse_arrays, 500_000),
    "`from_pairs`": (lambda model: partial(mk.from_pairs, *model[:4]), 500_000),
    "`from_pairs`, shuffled": (shuffled_pairs, 500_000),
    "`from_table`": (lambda model: partial(mk.from_table, samples.table(model)), 500_000),
    "`from_table`, in words": (lambda model: partial(mk.from_table, samples.in_words(samples.table(model))), 500_000),
    "`from_function`": (function, 50_000),
    "`from_gymnasium`": (lambda model: partial(mk.from_gymnasium, SimpleNamespace(P=samples.listed(model))), 50_000),
}


def builder(name, make, states):
    def check(mdp):
        model = garnet(mdp.n_states)
        peers.check(model, mk.solve(mdp.replace(discount=model.discount)).values)

    growth(name, lambda n: make(garnet(n)), states, check)


def builders(scale):
    for name, (make, states) in BUILDERS.items():
        builder(name, make, round(states * scale))
    states = round(500_000 * scale)
    growth(
        "`Grid.mdp`, with slip",
        lambda n: partial(mk.Grid.parse(samples.drawing(samples.floor(n))).mdp, (0, 0), slip=0.2),
        states,
    )
    growth("`estimate`, 100 rows a state", lambda n: partial(mk.estimate, samples.log(n, 100 * n)), states // 10)


def overhead(kind, width, actions, n):
    """A walk round a ring, or a torus."""
    steps, side = [(1 / width, step + 1) for step in range(width)], round(n**0.5)

    def by_number(state, action):
        for chance, step in steps:
            yield chance, (state + step + action) % n, 1.0

    def by_tuple(state, action):
        for chance, step in steps:
            yield chance, ((state[0] + step) % side, (state[1] + action) % side), 1.0

    def alone():
        for state in states:
            for action in range(actions):
                for _ in outcomes(state, action):
                    pass

    outcomes, start = (by_number, 0) if kind == "integers" else (by_tuple, (0, 0))
    whole, mdp = fastest(lambda: mk.from_function(outcomes, actions=range(actions), start=start), patience=1)
    states, count = list(mdp.states), mdp.n_states * actions * width
    own = fastest(alone)[0]
    cells = {"states": kind, "actions": actions, "outcomes an action": width}
    row(cells | {"the function, an outcome": duration(own / count), "added": duration((whole - own) / count)})


def functions(scale):
    function(garnet(20_000))()  # compiles
    for kind in ("integers", "tuples"):
        for width, actions in [(1, 2), (1, 4), (2, 4), (3, 4), (10, 4)]:
            overhead(kind, width, actions, round(50_000 * scale))


if __name__ == "__main__":
    main(builders, functions)
