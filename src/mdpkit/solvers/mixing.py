"""The problem in which a given policy is the only one."""

from __future__ import annotations

import dataclasses

import numpy as np

from mdpkit.foundations.arrays import EPSILON, Floats, floats, indices, offsets, owners
from mdpkit.model.mdp import MDP
from mdpkit.model.policies import Policy
from mdpkit.model.rows import expectations
from mdpkit.model.storage import Rows
from mdpkit.solvers.problem import Problem, Tables


def mixed(mdp: MDP, policy: Policy, by_choice: Floats) -> Floats:
    """A figure for each choice, as one for each choice of `under_policy`."""
    if policy.weight is None:
        return by_choice[policy.choice[policy.choice >= 0]]
    return floats(
        np.bincount(mdp.store.state, policy.weight * np.where(policy.weight > 0, by_choice, 0.0), mdp.n_states)[
            ~mdp.terminal
        ]
    )


def under_policy(problem: Problem, policy: Policy) -> Problem:
    """A problem with one choice in each state that has any: the policy's, or the mixture of them."""
    if policy.weight is None:
        return problem.following(policy.choice)
    from scipy import sparse

    taken = policy.weight > 0
    tables, weight = problem.restricted(taken, None)[0].tables, policy.weight[taken]
    live = problem.live[:-1]
    first = indices(np.append(tables.first_choice[:-1][live], len(weight)))
    mixture = sparse.csr_array((weight, tables.row, first), (len(first) - 1, len(tables.rows.first) - 1))
    rows = mixture @ problem.matrix()
    reward = expectations(Rows(first, tables.row, weight), tables.reward)

    # Both sums round, and the bound has to cover that too.
    most = int(np.diff(first).max())
    sizes = np.bincount(owners(first), weight * np.abs(np.nan_to_num(tables.reward, neginf=0.0)))
    return dataclasses.replace(
        problem,
        tables=Tables(
            offsets(live.view(np.uint8)),
            reward,
            np.arange(len(reward), dtype=np.uint32),
            Rows(indices(rows.indptr), indices(rows.indices), rows.data),
            tables.discount,
        ),
        blur=problem.blur + 2 * (most + problem.longest_row + 2) * EPSILON,
        fuzz=problem.fuzz + 2 * (most + 2) * EPSILON * float(sizes.max()),
    )
