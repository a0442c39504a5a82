"""`mdpkit simulate`."""

import dataclasses
import warnings
from pathlib import Path
from typing import Annotated

from mdpkit.cli import output, questions
from mdpkit.cli.options import (
    POLICY,
    Bins,
    Horizon,
    Json,
    MaxSteps,
    Reading,
    Seed,
    Source,
    Target,
    argument,
    count,
    showing,
)
from mdpkit.foundations.errors import ModelError, check_count


def simulate(
    source: Source,
    policy: Annotated[str | None, argument("[POLICY]", f"{POLICY} Default: the optimal one.")] = None,
    *,
    json: Json = False,
    out: Annotated[Path | None, showing("FILE", "Save every step, as a table.")] = None,
    episodes: Annotated[int, count("Default: 1000.")] = 1000,
    max_steps: MaxSteps = None,
    seed: Seed = None,
    bins: Bins = None,
    horizon: Horizon = None,
    target: Target,
    reading: Reading,
) -> None:
    """Follow a policy for many episodes."""
    from mdpkit import api
    from mdpkit.display import episodes as display
    from mdpkit.display import summary

    output.check_out(out, [source, policy], ("table",))
    check_count(horizon, "horizon", 1)
    check_count(max_steps, "max_steps", 1)
    world, mdp, _ = questions.world(source, reading, target, bins)
    if mdp is not None:
        followed = api.solve(mdp, horizon=horizon) if policy is None else questions.policy(policy, [mdp])
    elif policy is not None:
        followed = questions.policy(policy, [])
    else:
        raise ModelError(f"{source} has no model to solve. Give a POLICY: 'random', or an .npz file from learn.")
    own = getattr(followed, "horizon", None)
    if own is not None and horizon not in (None, own):
        raise ModelError(f"the policy is for {own} steps, not {horizon}. Leave out --horizon.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* were cut")  # the summary says so
        result = api.simulate(
            world,
            followed,
            episodes=episodes,
            seed=seed,
            max_steps=min(filter(None, (max_steps, horizon)), default=None),
            discount=reading.model.discount,
            trajectories=out is not None,
        )
    result = dataclasses.replace(result, horizon=own or horizon)
    if out is not None:
        output.save(result.trajectories, out)
    notes = [*([] if mdp is None else summary.model_notes(mdp)), *display.simulation_notes(result)]
    notes += summary.policy_notes(followed, result.discount)
    if json:
        return output.show_json(display.simulation_record(result), notes)
    lines = display.simulation_lines(result, mdp, source, policy or "the optimal one", questions.worded(target))
    return output.show(lines, notes, out)
