"""Learn to chase on a robot that you drive yourself: its camera's blobs go in, and wheel commands come out.

    python examples/pursuit_robot.py

`chase` knows nothing of the simulator. For a real robot, give it an object with the same four methods:

    reset()                  waits until both robots are at a new start
    camera()                 the evader's distance and bearing, as from Blob.from_pixels, or None
    sonar()                  the range along each of the six beams, from right to left
    drive(speed, turn_rate)  sends the command, and returns a tick later
"""

import mdpkit as mk

TICKS_PER_DECISION, MOST_DECISIONS = 5, 240


def chase(robot, live):
    """One episode, from which the live agent learns."""
    pursuer, decisions = mk.worlds.Pursuer(), 0
    robot.reset()
    action = live.begin(pursuer.begin(robot.camera()))
    while action is not None:
        for _ in range(TICKS_PER_DECISION):
            robot.drive(*pursuer.wheels(action, robot.sonar()))
            blob = robot.camera()
            if pursuer.has_caught(blob):
                break
        reward, state, caught = pursuer.observe(action, blob)
        decisions += 1
        action = live.observe(reward, state, terminated=caught, truncated=decisions == MOST_DECISIONS)


def main():
    # Half an hour in the simulator first, so that the robot does not start from nothing.
    # States that show the evader on the same side share their experience.
    agent = mk.PrioritizedSweeping(groups=lambda state: state[1].split()[-1], borrow=100, hold=12, optimism=2)
    run = mk.learn(mk.worlds.Pursuit(obstacles=True), agent, steps=3600, seed=0)
    live = run.live()

    # This stands in for the hardware. Its sensors and wheels are not exact.
    noise = {"distance_noise": 0.05, "bearing_noise": 2, "sonar_noise": 0.02, "speed_noise": 0.1, "turn_noise": 3}
    robot = mk.worlds.Pursuit(obstacles=True, **noise).robot(seed=0)
    for number in range(1, 11):
        chase(robot, live)
        outcome = "caught" if live.terminated[-1] else "gave up"
        print(f"Chase {number}: {outcome} after {live.lengths[-1] / 2:.1f} s")


if __name__ == "__main__":
    main()
