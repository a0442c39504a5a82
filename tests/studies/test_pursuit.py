import pytest

import mdpkit as mk
from mdpkit.pages import Animation
from mdpkit.studies.pursuit import findings


def test_the_study_on_a_map(tmp_path):
    (tmp_path / "room.txt").write_text("\n".join(["." * 8] * 8))
    page = mk.study("pursuit", seeds=3, maze=tmp_path / "room.txt", physics={"time_limit": 150})
    seconds = {row[0]: row[1:] for row in page.table("Seconds to capture: map").rows}
    assert seconds["Paper: Q-learning"] == [58.6, 50.5, 47.3, 35.2]
    assert seconds["Random"][-1].estimate > 125
    for method in ("Hand controller", "Value iteration, guided", "Prioritized sweeping", "Sweeping with back-off"):
        assert seconds[method][-1].estimate < 35
    shares = page.table("Agreement of the policies: map").rows[3:]
    assert sum(row[-1].estimate for row in shares) == pytest.approx(1)
    assert shares[2][1].estimate > shares[2][-1].estimate >= 21 / 121
    frames = list(next(part for part in page.parts if isinstance(part, Animation)).frames())
    assert frames[-1].label.endswith("→ caught.")
    mk.report(page, tmp_path / "page.html")
    assert "Chase 3" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("ends", "verdict"),
    [
        ([(1, 3), (2, 4)], "Holds."),
        ([(1, 3), (-1, 4)], "Holds in part."),
        ([(1, 3), (-4, -1)], "Does not hold."),
        ([(-1, 3)], "Not shown."),
    ],
)
def test_verdicts_follow_the_intervals(ends, verdict):
    assert findings._verdict([mk.Interval((low + high) / 2, low, high) for low, high in ends]) == verdict
