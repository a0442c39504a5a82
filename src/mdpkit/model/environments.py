"""Models from Gymnasium environments that publish their transition table."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from mdpkit.foundations.errors import ModelError
from mdpkit.model.assembly import assemble
from mdpkit.model.functions import Search
from mdpkit.model.mdp import MDP
from mdpkit.model.settings import Settings, with_defaults

_CHECKED_STEPS = 1500
_LEARN = "Use mdpkit.learn, which needs no model."


def from_gymnasium(env: Any, **settings: Unpack[Settings]) -> MDP:
    """Build the model of an environment, or its id, from `env.unwrapped.P`. Time limits are not part of it.

    A copy of the environment is stepped, to check that the table tells the whole story.

    >>> from_gymnasium("FrozenLake-v1", discount=0.99)
    <MDP: 16 states, 4 actions, discount 0.99, maximising reward>
    """
    env = make(env) if isinstance(env, str) else env
    core = getattr(env, "unwrapped", env)
    name = getattr(getattr(env, "spec", None), "id", type(core).__name__)
    if not isinstance(getattr(core, "P", None), Mapping | list):
        raise ModelError(f"{name} has no transition table P, so there is no model to solve. {_LEARN}")
    if getattr(core, "fickle_passenger", False):
        raise ModelError(f"the table P of {name} leaves out the fickle passenger's change of mind. {_LEARN}")
    table = {state: _as_dict(offers) for state, offers in _as_dict(core.P).items()}
    search = Search(lambda state, action: table[state][action], lambda state: table.get(state, ()), 2**31, 2**31)
    search.run(table, lambda state: _is_over(state, table.get(state, {})))
    draft = search.draft()
    _check_against_steps(env, table, name)
    start = getattr(core, "initial_state_distrib", getattr(core, "isd", None))
    return assemble(draft, with_defaults(settings, {"start": start}))


def make(name: str, **options: Any) -> Any:
    import gymnasium

    try:
        return gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise ModelError(f"Gymnasium cannot make {name!r}: {error}") from None


def _as_dict(entries: Any) -> dict[Any, Any]:
    return dict(entries if isinstance(entries, Mapping) else enumerate(entries))


def _is_over(state: Any, offers: dict[Any, Any]) -> bool:
    """Tables mark a terminal state by ending again on the spot, for nothing."""
    return all(tuple(outcome[1:]) == (state, 0, True) for outcomes in offers.values() for outcome in outcomes)


def _check_against_steps(env: Any, table: dict[Any, dict[Any, Any]], name: str) -> None:
    """A wrapper, or `step` itself, may change rewards or states behind the table's back."""
    import gymnasium

    if not isinstance(env, gymnasium.Env) or type(env.unwrapped).step is gymnasium.Env.step:
        return
    core: Any = env.unwrapped
    shared = [core.P, *(value for value in vars(core).values() if type(value).__module__.startswith("pygame"))]
    twin = copy.deepcopy(env, {id(value): value for value in shared})
    twin.unwrapped.render_mode = None
    random = np.random.default_rng(0)
    state = twin.reset(seed=0)[0]
    for _ in range(_CHECKED_STEPS):
        if not isinstance(state, int | np.integer | tuple | str) or state not in table:
            raise ModelError(f"{name} gives observations that are not states of its table P. Pass env.unwrapped.")
        if not table[state]:
            state = twin.reset()[0]
            continue
        action = list(table[state])[random.integers(len(table[state]))]
        after, reward, terminated, truncated, _ = twin.step(action)
        if not any(
            np.array_equal(listed[1], after)
            and math.isclose(listed[2], float(reward), rel_tol=1e-6, abs_tol=1e-9)
            and (len(listed) == 3 or bool(listed[3]) == bool(terminated))
            for listed in table[state][action]
        ):
            raise ModelError(
                f"the table P of {name} leaves out some of its dynamics: action {action} in state {state} led to "
                f"{after} with reward {reward}, which P does not list. Is it wrapped? {_LEARN}"
            )
        state = twin.reset()[0] if terminated or truncated else after
