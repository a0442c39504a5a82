import math

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mdpkit as mk

SQUARE = [(0, 0), (4, 0), (4, 4), (0, 4)]


def test_a_good_line_takes_17_steps_of_a_metre():
    def steer(place):
        return [
            math.pi / 2 if place[0] > 8.05 and place[1] > 2 else math.atan2(2.05 - place[1], 8.4 - place[0]) % math.tau
        ]

    track = mk.worlds.Track.named("corner")
    world = mk.worlds.CornerWorld(mk.worlds.Track(track.walls, [(0, 0.4), (0, 0.5)], track.finish), noise=0)
    tried = mk.simulate(world, steer, episodes=3, seed=0)
    assert tried.lengths.tolist() == [17] * 3
    assert tried.returns == pytest.approx(0.98**16)


@pytest.mark.parametrize("heading", [math.pi, math.pi / 2])
def test_a_move_off_the_track_is_not_made_and_time_runs_out(heading):
    tried = mk.simulate(mk.worlds.CornerWorld(speed=15), lambda place: [heading], episodes=1, seed=0, trajectories=True)
    assert tried.lengths[0] == 500
    assert len({tuple(place) for place in tried.trajectories.next_state}) == 1


def test_a_thin_wall_cannot_be_jumped():
    corners = [(0, 0), (2, 0), (2, 3), (2.1, 3), (2.1, 0), (4, 0), (4, 4), (0, 4)]
    world = mk.worlds.CornerWorld(mk.worlds.Track(corners, [(0.5, 0.5), (0.5, 2)], [(4, 0), (4, 2)]), timeout=20)
    assert not mk.simulate(world, lambda place: [0.0], episodes=2, seed=0).terminated.any()
    assert mk.simulate(world, world.teacher, episodes=20, seed=0).terminated.all()


@pytest.mark.parametrize(("track", "metres"), [("corner", 18), ("u", 26), ("s", 34)])
def test_the_teacher_follows_the_middle_and_the_seed_repeats_it(track, metres):
    world = mk.worlds.CornerWorld(track)
    one, other = (mk.simulate(world, world.teacher, episodes=30, seed=0).lengths for _ in range(2))
    assert np.array_equal(one, other)
    assert metres < one.mean() < 1.15 * metres


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_is_a_gymnasium_environment():
    env = mk.to_gymnasium(mk.worlds.CornerWorld(), "rgb_array")
    check_env(env)
    assert env.render().shape == (400, 400, 3)


@pytest.mark.parametrize(
    ("corners", "start", "message"),
    [
        ([(0, 0), (4, 4), (4, 0), (0, 4)], [(0, 0), (0, 4)], "crosses"),
        (SQUARE, [(-1, 0), (-1, 4)], "start line leaves"),
        (SQUARE[:2], [(0, 0), (0, 4)], "3 to 200 points"),
    ],
)
def test_bad_tracks_are_refused(corners, start, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.worlds.Track(corners, start, [(4, 0), (4, 4)])


def test_a_heading_may_be_negative():
    env = mk.to_gymnasium(mk.worlds.CornerWorld(noise=0))
    before = env.reset(seed=0)[0]
    assert env.step([-0.5])[0] - before == pytest.approx([np.cos(0.5), -np.sin(0.5)])
    with pytest.raises(mk.ModelError, match="finite"):
        env.step([np.inf])
