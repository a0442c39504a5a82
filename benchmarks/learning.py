"""How fast agents learn and policies are simulated, once compiled."""

from functools import partial

import gymnasium
import numpy as np

import mdpkit as mk
from benchmarks.families import tabulated
from benchmarks.solving import build
from benchmarks.timing import duration, fastest, main, measured, megabytes, report, row

ALPHA, EPSILON, DISCOUNT = 0.1, 0.1, 0.99
AGENT = mk.QLearning(alpha=ALPHA, epsilon=EPSILON)


def seconds_a_step(run, steps):
    return fastest(partial(run, steps), patience=0.5)[0] / steps


def ours(world, agent):
    return lambda steps: mk.learn(world, agent, steps=steps, seed=0, discount=DISCOUNT)


def plain_python(steps):
    env, generator = gymnasium.make("FrozenLake8x8-v1"), np.random.default_rng(0)
    q, state = np.zeros((64, 4)), env.reset(seed=0)[0]
    for _ in range(steps):
        best = np.flatnonzero(q[state] == q[state].max())
        action = generator.integers(4) if generator.random() < EPSILON else best[generator.integers(len(best))]
        after, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += ALPHA * (reward + DISCOUNT * q[after].max() * (not terminated) - q[state, action])
        state = env.reset()[0] if terminated or truncated else after


def with_jax():
    """Random numbers are drawn in bulk outside the scan, which is several times faster than splitting keys in it."""
    import jax
    import jax.numpy as jnp

    table = gymnasium.make("FrozenLake8x8-v1").unwrapped.P
    listed = np.array([[(table[state][action] * 3)[:3] for action in range(4)] for state in range(64)], float)
    successor, reward, ended = jnp.array(listed[..., 1], int), jnp.array(listed[..., 2]), jnp.array(listed[..., 3] > 0)

    def step(carry, draws):
        q, state = carry
        ties = q[state] == q[state].max()
        greedy = jnp.argmax(jnp.cumsum(ties) > draws[1] * ties.sum())
        action = jnp.where(draws[0] < EPSILON, (draws[1] * 4).astype(int), greedy)
        outcome = state, action, (draws[2] * 3).astype(int)
        target = reward[outcome] + jnp.where(ended[outcome], 0.0, DISCOUNT * q[successor[outcome]].max())
        q = q.at[state, action].add(ALPHA * (target - q[state, action]))
        return (q, jnp.where(ended[outcome], 0, successor[outcome])), None

    block = 100_000
    scan = jax.jit(lambda carry, key: jax.lax.scan(step, carry, jax.random.uniform(key, (block, 3)))[0])

    def run(steps):
        carry = jnp.zeros((64, 4)), jnp.array(0)
        for key in jax.random.split(jax.random.key(0), steps // block):
            carry = scan(carry, key)
        carry[0].block_until_ready()

    return run


def ring(n):
    """Four actions, each with three outcomes nearby."""
    random = np.random.default_rng(0)
    successor = (np.arange(n)[:, None, None] + random.integers(-20, 21, (n, 4, 3))) % n
    return build(tabulated(successor, 1 / 3, random.random((n, 4)), DISCOUNT))


class Tape(gymnasium.Wrapper):
    """Records an environment's answers, then plays them back, so that its own time can be left out exactly."""

    def __init__(self, name):
        super().__init__(gymnasium.make(name))
        self.answers = []

    def reset(self, **options):
        self.answers.append(self.env.reset(**options))
        return self.answers[-1]

    def step(self, action):
        self.answers.append(self.env.step(action))
        return self.answers[-1]

    def rewind(self):
        answer = iter(self.answers).__next__
        self.reset, self.step = lambda seed=None: answer(), lambda action: answer()
        return self


def race(scale):
    """A step of Q-learning on FrozenLake8x8."""
    lake = mk.from_gymnasium("FrozenLake8x8-v1", discount=DISCOUNT)
    own = seconds_a_step(ours(lake, AGENT), 10_000_000)
    report("a step of Q-learning", "JAX's `lax.scan`", seconds_a_step(with_jax(), 2_000_000), own)
    report("a step of Q-learning", "Python and Gymnasium", seconds_a_step(plain_python, 30_000), own)
    traced = seconds_a_step(ours(lake, mk.Sarsa(alpha=ALPHA, epsilon=EPSILON, trace=0.9)), 5_000_000)
    report("a step of SARSA(0.9)", "mdpkit's Q-learning", own, traced)


def environments(scale, steps=50_000):
    for name in ("FrozenLake8x8-v1", "Taxi-v4", "Blackjack-v1"):
        tape = Tape(name)
        ours(tape, AGENT)(steps)
        added = fastest(partial(ours(tape, AGENT), steps), tape.rewind)[0] / steps
        row({"Python environment": name, "Q-learning adds to a step": duration(added)})


def agents(scale):
    """Each run's time includes setting up its tables."""
    sizes = (100, 10_000, round(1_000_000 * scale))
    worlds = [mk.worlds.from_model(ring(n)) for n in sizes]

    def simulated(world):
        return lambda steps: mk.simulate(world, "random", episodes=steps // 1000, max_steps=1000, seed=0)

    quick = [mk.QLearning(), mk.DoubleQLearning(), mk.Sarsa(), mk.ExpectedSarsa(), mk.Sarsa(trace=0.9)]
    jobs = {f"`{agent}`": (partial(ours, agent=agent), 5_000_000) for agent in quick}
    planners = [mk.DynaQ(), mk.PrioritizedSweeping(), mk.ModelBased()]
    jobs |= {f"`{agent}`": (partial(ours, agent=agent), 200_000) for agent in planners}
    for name, (job, steps) in (jobs | {"`simulate`": (simulated, 5_000_000)}).items():
        job(worlds[0])(steps)
        runs = [measured(partial(job(world), steps))[:2] for world in worlds]
        cells = {f"{n:,} states": duration(seconds / steps) for n, (seconds, _) in zip(sizes, runs, strict=True)}
        row({"a step of": name, **cells, "peak added": megabytes(runs[-1][1])})


if __name__ == "__main__":
    main(race, environments, agents)
