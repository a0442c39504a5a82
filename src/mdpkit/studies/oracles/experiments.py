"""The talk's experiment, and the future work that it lists."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

import mdpkit.api as mk
from mdpkit.foundations.errors import check_count
from mdpkit.pages import Facts, Figure, Heading, Page, Panels, Table, palette
from mdpkit.studies.oracles.bench import FIRST_SEED, Bench, Contenders
from mdpkit.studies.oracles.quality import Classes

PRICES = (0.1, 0.25, 0.5, 1.0, 2.0)
_MOST_CELLS = 5000
_BEST = "best paid", "it consults"
TRACED = "SARSA(λ)"


def learners(steps: int) -> dict[str, mk.Agent]:
    """The talk's four. Its settings are lost, so these are ours."""
    settings: Any = {"alpha": mk.LinearDecay(0.1, over=steps), "epsilon": mk.LinearDecay(0.2, over=steps)}
    return {
        "Q-learning": mk.QLearning(**settings),
        "SARSA": mk.Sarsa(**settings),
        TRACED: mk.Sarsa(**settings, trace=0.9),
        "Watkins's Q(λ)": mk.QLearning(**settings, trace=0.9),
    }


def patient(steps: int) -> mk.Agent:
    """Small steps and much exploring, to tell apart policies whose values are close."""
    return mk.Sarsa(alpha=0.01, epsilon=mk.LinearDecay(0.4, over=steps), trace=0.93)


def crossed(worlds: Mapping[str, Any], agents: Mapping[str, mk.Agent]) -> Contenders:
    return {(name, learner): (world, agent) for name, world in worlds.items() for learner, agent in agents.items()}


def study(*, seeds: int = 100, maze: str | os.PathLike[str] | None = None, steps: int = 300_000) -> Page:
    """Can an agent with no memory learn when to consult an oracle, or to look? `maze` replaces Sutton's grid."""
    check_count(steps, "steps", 1)
    grid = None if maze is None else _read(maze)
    shortest = mk.worlds.SuttonGrid(grid=grid, discount=1).underlying
    distances = np.round(1 - mk.solve(shortest).values)[shortest.start > 0]
    discount = max(0.9, round(1 - 1.5 / distances.max(), 4))  # so that the goal shows from the farthest cell
    build = partial(mk.worlds.SuttonGrid, grid=grid, discount=discount)
    plain = build()
    best = mk.best_memoryless(plain, discount=1)
    bench = Bench(Classes(float(distances.sum()), best.score.total_steps), seeds, steps)

    agents, late = learners(steps), {"SARSA(λ), patient": patient(steps)}
    model = {"learnt model": mk.ModelBased(growth=2, epsilon=agents[TRACED].epsilon)}
    talk = {"no oracle": plain, "state oracle": build("state"), "action oracle": build("action")}
    beyond = {"looking": build(look=True), "memory of 1": build(memory=1)}
    further = {"memory of 2": build(memory=2), "observed advice": build("advice")}
    further |= {"looking at 0.1": build(look=True, price=0.1, duration=0)}
    parts = [
        *_opening(plain, best, bench.classes, maze is None),
        Heading("The talk: three agents by four learners"),
        *bench.section("Oracles", crossed(talk, agents), columns=4),
        Heading("What keeps the state oracle from the shortest paths"),
        *_reasons(bench, build, agents[TRACED], patient(steps)),
        Heading("Active perception and memory"),
        *bench.section(
            "Looking and remembering",
            {**crossed(beyond, agents), **crossed(further, {TRACED: agents[TRACED]})},
            columns=4,
        ),
        Heading("A learnt model"),
        "The agent counts what follows each observation and action, and solves that model as if it were the world.",
        *bench.section(
            "A learnt model",
            crossed(
                {"no memory": plain, "memory of 1": beyond["memory of 1"], "memory of 2": further["memory of 2"]}, model
            ),
            columns=3,
            checkpoints=4,
        ),
        Heading("The price of an oracle"),
        *_prices(bench, build, patient(steps)),
    ]
    settings = {"maze": "Sutton's grid" if maze is None else str(maze), "seeds": seeds, "first seed": FIRST_SEED}
    settings |= {"steps": steps, "discount": discount} | {
        name: repr(it) for name, it in (agents | late | model).items()
    }
    data = {
        "optimum": bench.classes.optimum,
        "best_memoryless": bench.classes.memoryless,
        "classes": bench.classes.names,
    }
    return Page("Oracles and active perception", parts, settings, data | {"runs_over_time": bench.over_time})


def _read(maze: str | os.PathLike[str]) -> mk.Grid:
    grid = mk.Grid.read(maze)
    if len(grid.cells) > _MOST_CELLS:
        raise mk.ModelError(f"{maze} has {len(grid.cells):,} free cells, and this study takes at most {_MOST_CELLS:,}.")
    if grid.goals is None or not grid.goals.any():
        raise mk.ModelError(f"{maze} has no goal. Give a text map with a G drawn in it.")
    return grid


def _opening(plain: Any, best: mk.BestMemoryless, classes: Classes, is_sutton: bool) -> list[Any]:
    torn = mk.aliasing(plain)
    found = (
        "none reaches the goal from every start" if classes.memoryless == np.inf else f"{classes.memoryless:.0f} steps"
    )
    facts = [
        (
            "Starts",
            f"{np.count_nonzero(plain.underlying.start)}, which show {len(plain.states)} observations with the goal",
        ),
        ("Seeing all", f"{classes.optimum:.0f} steps, summed over the starts"),
        (
            "Memoryless",
            f"{found} ({'the best found before the search was stopped' if best.gap else 'by exact search'})",
        ),
    ]
    rows = [
        [seen, len(cells), "; ".join(f"{cell} {' or '.join(moves)}" for cell, moves in islice(cells.items(), 4))]
        for seen, cells in torn.items()
    ]
    return [
        Facts(facts),
        "The agent sees only which of its eight neighbours are blocked. Each policy is classed by its physical steps, "
        "summed over all starts, and fails if it circles for ever from any."
        + " The talk's observations and rewards are kept. Its plots and most of its settings are lost, so every figure "
        "here is ours." * is_sutton,
        Panels(
            "The map",
            [
                Figure("What each cell shows", partial(mk.plot, plain)),
                Figure("The best memoryless policy", partial(mk.plot, best)),
            ],
            columns=2,
        ),
        Table("Observations that hide different needs", ["observation", "cells", "best moves, in up to four"], rows),
    ]


def _best(world: Any) -> list[Any]:
    """What the policy that earns the most does. It is left open if the search cannot prove it."""
    best = mk.best_memoryless(world, max_nodes=100)
    return [None, None] if best.gap else [best.score.total_steps, best.score.total_consultations]


def _reasons(bench: Bench, build: Any, usual: mk.Agent, careful: mk.Agent) -> list[Any]:
    def constant(alpha: float) -> mk.Agent:
        return mk.Sarsa(alpha=alpha, epsilon=mk.LinearDecay(0.2, over=bench.steps * 2 / 3), trace=0.9)

    full, cheap = build("state"), build("state", price=0.1, duration=0)
    contenders = {
        ("price 1", "alpha 0.1"): (full, constant(0.1)),
        ("price 1", "alpha 0.01"): (full, constant(0.01)),
        ("price 1", "patient"): (full, careful),
        ("price 0.1", "patient"): (build("state", price=0.1), careful),
        ("price 0.1 and no time", "as above"): (cheap, usual),
        ("price 0.1 and no time", "patient"): (cheap, careful),
    }
    best = {world: _best(world) for world, _ in contenders.values()}
    rows = [
        [*row, *best[world]] for row, (world, _) in zip(bench.final_rows(contenders), contenders.values(), strict=True)
    ]
    note = "The last two columns are the steps and consultations of the policy that earns the most, by exact search."
    return [
        "Runs are classed by physical steps, but the agent is paid for consultations too. Where the best paid policy "
        "does not take the shortest paths, a learner takes them only by error. A lower price alone need not help: "
        "while a question takes a step, asking for ever can cost less than walking.",
        Table(
            "The state oracle under SARSA(λ)", ["oracle", "learner", *bench.columns, *_BEST], rows, note, formats="g"
        ),
    ]


def _prices(bench: Bench, build: Any, careful: mk.Agent) -> list[Any]:
    contenders = {
        (f"{oracle} oracle", f"{price:g}"): (build(oracle, price=price, duration=0), careful)
        for oracle in ("state", "action")
        for price in PRICES
    }
    rows = [
        [*row, *_best(world)] for row, (world, _) in zip(bench.final_rows(contenders), contenders.values(), strict=True)
    ]

    def draw(ax: Any) -> None:
        for at in range(2):
            own = rows[at * len(PRICES) :][: len(PRICES)]
            ax.plot(PRICES, [row[2] for row in own], marker="o", label=own[0][0], clip_on=False, **palette.series(at))
        ax.set(xscale="log", ylim=(0, bench.seeds))
        ax.set_xticks(PRICES, [f"{price:g}" for price in PRICES])
        ax.minorticks_off()
        palette.tidy(ax, "price, in steps", f"runs that end at {bench.classes.names[0]}")
        palette.key(ax)

    note = "Patient SARSA(λ). Asking takes no time, and advice that is carried out costs the price on top of its move."
    return [
        Table("Prices", ["oracle", "price", *bench.columns, *_BEST], rows, note, formats="g"),
        Figure("Shortest paths by price", draw, size=(7, 3)),
    ]
