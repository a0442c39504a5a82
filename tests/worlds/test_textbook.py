import numpy as np
import pytest

import mdpkit as mk
from mdpkit.worlds import textbook


@pytest.mark.parametrize(
    ("settings", "values"),
    [({}, [10, 9, 8]), ({"discount": 0.9}, [10, 8, 6.2]), ({"slip": 0.2}, [9.75, 8.777778, 7.774691])],
)
def test_hallway(settings, values):
    assert mk.solve(textbook.hallway(**settings)).values[4:] == pytest.approx(values, abs=1e-6)


def test_inventory_has_an_order_up_to_policy():
    best = mk.solve(textbook.inventory())
    ordering = [stock for stock in best.mdp.states if best.action(stock)]
    assert ordering == list(range(len(ordering)))
    assert len({stock + best.action(stock) for stock in ordering}) == 1


def test_a_shelf_of_one_has_a_closed_form():
    sale = 1 - np.exp(-4)
    best = mk.solve(textbook.inventory(1, order_cost=0), average=True)
    assert best.start_value == pytest.approx((8 - 3) * sale - 0.5 * (1 - sale))


def test_a_machine_that_always_wears_is_replaced_at_the_best_age():
    best = mk.solve(textbook.machine_replacement(wear=1), average=True)
    assert best.start_value == pytest.approx(min((12 + age * (age - 1) / 2) / age for age in range(1, 10)))


def test_the_swimmer_goes_upstream():
    time = np.cumprod([1, 0.6 / 0.05, 7, 7, 7, 0.35 / 0.4])
    assert mk.solve(textbook.river_swim(), average=True).start_value == pytest.approx(time[-1] / time.sum())


def test_garnet_is_repeatable():
    first, again, other = (mk.solve(textbook.garnet(seed=seed)).start_value for seed in (1, 1, 2))
    assert first == again != other
