"""One random model, in each of the forms that users bring."""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.families import Model, tabulated


@lru_cache(3)
def garnet(n, actions=4, outcomes=5, discount=0.95):
    """Outcomes anywhere, and numbers of full precision (Archibald, McKinnon and Thomas, 1995)."""
    random = np.random.default_rng(0)
    chance = random.dirichlet(np.ones(outcomes), (n, actions))
    return tabulated(random.integers(n, size=chance.shape), chance, random.normal(size=(n, actions)), discount)


def of(mdp):
    """The arrays of a model in which every state offers an action, with rewards to maximise."""
    store, (first, successor, probability) = mdp.store, mdp.store.rows
    moves = sparse.csr_matrix((probability, successor.astype(np.int32), first.astype(np.int32)))
    moves.resize(len(first) - 1, mdp.n_states)
    return Model(
        store.state.astype(int), store.action.astype(int), moves[store.row], mdp.sign * store.reward, mdp.discount
    )


def table(model):
    moves = model.moves.tocoo()
    pair = {"state": model.state[moves.row], "action": model.action[moves.row]}
    return pd.DataFrame(pair | {"next_state": moves.col, "probability": moves.data, "reward": model.reward[moves.row]})


def listed(model):
    """Gymnasium's table: for each state and action, a list of (probability, next state, reward, terminated)."""
    found = {state: {} for state in range(model.moves.shape[1])}
    for state, action, after, chance, reward in table(model).itertuples(index=False):
        found[state].setdefault(action, []).append((chance, after, reward, False))
    return found


def log(n, rows):
    """Episodes of 100 steps among `n` states, with four actions a state and five outcomes an action."""
    random, episodes = np.random.default_rng(0), rows // 100
    successors = random.integers(n, size=(n, 4, 5))
    state, action = np.empty((episodes, 101), np.int64), random.integers(4, size=(episodes, 100))
    state[:, 0] = random.integers(n, size=episodes)
    for step in range(100):
        state[:, step + 1] = successors[state[:, step], action[:, step], random.integers(5, size=episodes)]
    episode, time = np.divmod(np.arange(action.size), 100)
    steps = {"state": state[:, :-1].ravel(), "action": action.ravel(), "reward": random.normal(size=action.size)}
    steps |= {"next_state": state[:, 1:].ravel(), "terminated": time == 99}
    return pd.DataFrame(steps | {"episode": episode, "time": time})


def in_words(frame):
    """The same rows, with states called s0, s1 and so on."""
    columns = [column for column in ("state", "next_state") if column in frame]
    words = pd.array([f"s{state}" for state in range(frame[columns].to_numpy().max() + 1)], "str")
    return frame.assign(**{column: words.take(frame[column].to_numpy()) for column in columns})


def shuffled(frame):
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def floor(n):
    """About `n` free cells in a square, of which a tenth is blocked."""
    free = np.random.default_rng(0).random((round((n / 0.9) ** 0.5),) * 2) > 0.1
    free[:2, :2] = True
    return free


def drawing(free, wall="#"):
    return "".join("".join(line) + "\n" for line in np.where(free, ".", wall))
