import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import mdpkit as mk
from mdpkit.solvers.chain import Packer, multiply, step
from mdpkit.solvers.in_place import step_in_place
from mdpkit.solvers.problem import problem_of
from mdpkit.solvers.repeating import by_sweeps


def ragged(n, random):
    """Two actions with 1 to 5 outcomes, one long row, and some terminal states."""
    lengths = random.integers(1, 6, 2 * n)
    lengths[20] = 300
    rows = np.repeat(np.arange(2 * n), lengths)
    moves = sparse.csr_array((random.random(len(rows)), (rows, random.integers(n, size=len(rows)))), (2 * n, n))
    moves, reward = sparse.csr_array(moves / moves.sum(axis=1)[:, None]), random.random(2 * n)
    mdp = mk.from_pairs(*np.divmod(np.arange(2 * n), 2), moves, reward, discount=0.9, terminal=[0, 7, n - 1])
    return mdp, moves, reward


@pytest.mark.parametrize("n", [2000, 2001, 2003])
def test_tiles_follow_one_policy_after_another(n):
    random = np.random.default_rng(n)
    mdp, moves, reward = ragged(n, random)
    packer, live = Packer(problem_of(mdp)), ~mdp.terminal
    for _ in range(3):
        action = random.integers(2, size=n)
        chain = packer(np.where(live, mdp.store.first_choice[:-1] + action, -1).astype(np.int32))
        assert len(chain.tiles.successor)
        pairs, values, result = 2 * np.arange(n) + action, np.append(random.random(n), 0), np.zeros(n + 1)
        ahead = 0.9 * moves[pairs] @ values[:-1]
        residual = (reward[pairs] + ahead - values[:-1])[live]
        assert step(chain, values, result) == pytest.approx((residual.min(), residual.max()))
        assert result[:-1] == pytest.approx(np.where(live, reward[pairs] + ahead, values[:-1]))
        sums = multiply(chain, values, result, values, False)
        assert result[:-1] == pytest.approx((values[:-1] - ahead) * live)
        assert sums == pytest.approx((result @ values, result @ result))
        plain = values.copy()
        step_in_place(chain, True, values)
        step_in_place(type(chain)(*chain[:4]), True, plain)
        assert values == pytest.approx(plain)


def test_sweeps_leap_over_a_slow_mode():
    """Two rooms that pay differently. Plain sweeps would need 20,000 turns to find out by how much."""
    room = sparse.csr_array(np.random.default_rng(0).dirichlet(np.ones(30), 30))
    moves, reward = sparse.block_diag([room, room], "csr"), np.arange(60.0)
    problem = problem_of(mk.from_pairs(np.arange(60), np.zeros(60, int), moves, reward, discount=0.999))
    chain = Packer(problem)(np.arange(60, dtype=np.int32))
    values, gaps = by_sweeps(problem, chain, problem.zero(), 1e-7, 1000, False)
    assert len(gaps) < 100
    assert np.ptp(values[:-1] - spsolve(sparse.eye_array(60, format="csr") - 0.999 * moves, reward)) < 1e-3
