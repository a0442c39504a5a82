import pytest

import mdpkit as mk


def test_the_figures_are_those_worked_by_hand():
    page = mk.study("hallway")
    for row in page.table("The random policy's top row").rows:
        assert row[1:5] == pytest.approx([float(part) for part in row[5].split(",")], abs=0.0501)
    assert {row[-1] for row in page.table("Finding the optimum").rows} == {"0, -1, -2, -3"}
    # With noise, 1 tile away: v = 0.8 * 10 + 0.2 * (v - 1), since standing still and jumping over are alike.
    near = 7.8 / 0.8
    middle = (0.1 * 10 + 0.8 * (near - 1) - 0.1) / 0.9
    far = (0.1 * near + 0.8 * middle - 1) / 0.9
    answers = {"Sure moves": [8, 9, 10], "Discount 0.9": [6.2, 8, 10], "Moves of 0, 1 or 2 tiles": [far, middle, near]}
    for title, left in answers.items():
        for row in page.table(title).rows[-2:]:
            assert row[1:8] == pytest.approx([*left, 0, *left[::-1]], abs=1e-6)
