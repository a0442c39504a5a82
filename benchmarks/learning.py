"""How fast agents learn, beside the same loop in JAX and in plain Python.

    python benchmarks/learning.py

Each figure is the best of several runs, in processor time, once compiled.
"""

import time

import gymnasium
import numpy as np

import mdpkit as mk

ALPHA, EPSILON, DISCOUNT = 0.1, 0.1, 0.99
AGENT = mk.QLearning(alpha=ALPHA, epsilon=EPSILON)


def seconds_a_step(run, steps, repeats=3):
    run(steps // 10)
    times = []
    for _ in range(repeats):
        began = time.process_time()
        run(steps)
        times.append(time.process_time() - began)
    return min(times) / steps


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


def ring(n_states):
    """Four actions, each with three outcomes nearby."""
    from scipy import sparse

    generator, pairs = np.random.default_rng(0), 4 * n_states
    state = np.repeat(np.arange(n_states), 4)
    successor = (state[:, None] + generator.integers(-20, 21, (pairs, 3))) % n_states
    rows = sparse.csr_array((np.full(3 * pairs, 1 / 3), successor.ravel(), np.arange(pairs + 1) * 3), (pairs, n_states))
    return mk.from_pairs(state, np.tile(np.arange(4), n_states), rows, generator.random(pairs), discount=DISCOUNT)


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


def added(name, steps=50_000):
    tape = Tape(name)
    ours(tape, AGENT)(steps)
    return seconds_a_step(lambda steps: ours(tape.rewind(), AGENT)(steps), steps, 5)


def main():
    lake = mk.from_gymnasium("FrozenLake8x8-v1", discount=DISCOUNT)
    own = seconds_a_step(ours(lake, AGENT), 10_000_000)
    print(f"Q-learning on FrozenLake8x8: {1e-6 / own:.1f} million steps a second")
    for name, run, steps in [("JAX's lax.scan", with_jax(), 2_000_000), ("plain Python", plain_python, 50_000)]:
        other = seconds_a_step(run, steps)
        print(f"  {name}: {1e-6 / other:.3g} million, so {other / own:.1f}x")
    traced = seconds_a_step(ours(lake, mk.Sarsa(alpha=ALPHA, epsilon=EPSILON, trace=0.9)), 5_000_000)
    print(f"  SARSA(0.9): {1e-6 / traced:.1f} million, {own / traced:.2f} of Q-learning's rate")

    print("What the agent adds to a step of a Python environment, in microseconds")
    for name in ("FrozenLake8x8-v1", "Taxi-v4", "Blackjack-v1"):
        print(f"  {name}: {1e6 * added(name):.2f}")

    print("Nanoseconds a step with 100, 10,000 and 1,000,000 states")
    worlds = [mk.worlds.from_model(ring(n_states)) for n_states in (100, 10_000, 1_000_000)]
    for agent, steps in [(AGENT, 10**7), (mk.Sarsa(trace=0.9), 5 * 10**6), (mk.PrioritizedSweeping(), 200_000)]:
        print(f"  {agent}:", *(f"{1e9 * seconds_a_step(ours(world, agent), steps, 1):.0f}" for world in worlds))


if __name__ == "__main__":
    main()
